"""Walk rows down trees, and find the leaves that they reach.

For one row in one tree, that is

    while is_split(nodes[index]):
        node = nodes[index]
        index = left_child(node, index) + goes_right(node, positions, row[feature_of(node)])

`walk_block` does it for a block of rows and trees, a batch at a time (see `cursors.py`).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import lowest_set_bit, prefetch
from bagwood.tables.matrix import Matrix, as_matrix, row_bytes
from bagwood.trees.format.nodes import NODE
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.category_lookup import CategoryLookup, write_positions
from bagwood.trees.predict.cursors import (
    BATCH_SIZE,
    BATCH_SIZE_IN_A_HUGE_TREE,
    LEAF,
    ROW,
    TREE,
    are_huge,
    descend,
    set_cursor,
    skip_shared_path,
    thread_batch,
)
from bagwood.trees.predict.row_blocks import run_in_blocks

_WORK_FOR_A_WALK = 15  # nanoseconds for one row in one tree
_BLOCK_BYTES = 1 << 19
# So that Ctrl-C is soon noticed, a block has at most max(walks / n_trees, rows) rows.
_WALKS_IN_A_BLOCK = 10_000_000
_ROWS_ALWAYS_ALLOWED = 50_000
_NODES_READ_FOR_A_ROW = 24
_NODES_IN_CACHE = 1 << 18
_NODES_IN_A_CACHE_LINE = 64 // NODE.itemsize

EVERY_ROW = np.empty((0, 0), np.uint64)


class RowsAndTrees(NamedTuple):
    """A block: some rows, to be walked down some trees."""

    first_row: int  # a multiple of 64
    stop_row: int
    first_tree: int
    stop_tree: int
    row_mask: Array  # by tree, a bit for each row that is to be walked; or EVERY_ROW


def in_all_trees(trees: Trees, start: int, stop: int, row_mask: Array = EVERY_ROW) -> RowsAndTrees:
    return RowsAndTrees(
        first_row=start, stop_row=stop, first_tree=0, stop_tree=count_trees(trees), row_mask=row_mask
    )


@inlined
def walk_block(
    trees: Trees,
    matrix: Matrix,
    block: RowsAndTrees,
    batch: Array,
    lookup: CategoryLookup | None,
    collect: Callable[..., None],
    arguments: tuple[Any, ...],
) -> None:
    """Call the step `collect(trees, batch, n_cursors, *arguments)` on each batch, once it is at its leaves.

    A tree is finished before the next is begun. So it stays in cache, and every row meets the trees in their
    order, which makes a sum's bits the same in any block.
    """
    tree = block.first_tree
    row = block.first_row
    while tree < block.stop_tree:
        stop_tree = block.stop_tree
        if lookup is not None:
            # The table holds one tree's positions at a time, so a batch cannot span two trees.
            stop_tree = tree + 1
            if row == block.first_row:
                write_positions(lookup, tree)
        n_cursors, tree, row = _fill_batch(trees, matrix, block, batch, tree, row, stop_tree)
        descend(trees, matrix, batch, n_cursors, None)
        collect(trees, batch, n_cursors, *arguments)


@inlined
def _fill_batch(
    trees: Trees, matrix: Matrix, block: RowsAndTrees, batch: Array, tree: int, row: int, stop_tree: int
) -> tuple[int, int, int]:
    """Set cursors for the block's next rows, 64 at a time, from this tree and row and up to `stop_tree`.

    Gives the number of cursors, and the tree and row to go on from.
    """
    size = BATCH_SIZE_IN_A_HUGE_TREE if are_huge(trees.node_starts) else BATCH_SIZE
    n_cursors = 0
    while n_cursors < size and tree < stop_tree:
        bits = ~unsigned(0) >> unsigned(64 - min(64, block.stop_row - row))
        if len(block.row_mask):
            bits &= block.row_mask[tree, row >> 6]
        root = trees.node_starts[tree]
        first_cursor = n_cursors
        _prefetch_next_tree(trees.nodes, trees.node_starts, block, tree, row)
        while bits:
            set_cursor(trees, matrix, batch, n_cursors, tree, row + lowest_set_bit(bits), root)
            bits &= bits - unsigned(1)
            n_cursors += 1
        skip_shared_path(trees, matrix, batch, first_cursor, n_cursors)
        row += 64
        if row >= block.stop_row:
            tree += 1
            row = block.first_row
    return n_cursors, tree, row


@inlined
def _prefetch_next_tree(nodes: Array, node_starts: Array, block: RowsAndTrees, tree: int, row: int) -> None:
    """Fetch a part of the next tree for each 64 rows, if the block is going to read most of it."""
    if tree + 1 < block.stop_tree:
        start, stop = node_starts[tree + 1], node_starts[tree + 2]
        n_rows = block.stop_row - block.first_row
        if stop - start < min(_NODES_READ_FOR_A_ROW * n_rows, _NODES_IN_CACHE):
            part_size = (stop - start) * 64 // n_rows + 1
            first = start + part_size * ((row - block.first_row) >> 6)
            for node in range(first, min(first + part_size, stop), _NODES_IN_A_CACHE_LINE):
                prefetch(nodes, node)


def walk_in_blocks(walk: Callable[[int, int], None], trees: Trees, values: Array, n_jobs: int | None) -> None:
    """Call `walk(start, stop)` on blocks of rows that suit a walk down all these trees."""
    if len(values) <= 64:  # For a few rows, working out the size of a block would be a noticeable cost.
        walk(0, len(values))
        return
    n_trees = count_trees(trees)
    # Each block reads every tree anew, and each tree reads the block anew. So a block stays in
    # cache unless the trees are larger still.
    block_bytes = max(_BLOCK_BYTES, 2 * trees.nodes.nbytes // n_trees)
    most_rows = min(block_bytes // row_bytes(values), max(_WALKS_IN_A_BLOCK // n_trees, _ROWS_ALWAYS_ALLOWED))
    run_in_blocks(
        walk, len(values), n_jobs, multiple=64, most_rows=most_rows, work_for_a_row=n_trees * _WORK_FOR_A_WALK
    )


@inlined
def _store_leaves(trees: Trees, batch: Array, n_cursors: int, leaves: Array) -> None:
    for cursor in range(n_cursors):
        tree = batch[TREE, cursor]
        leaves[batch[ROW, cursor], tree] = signed(batch[LEAF, cursor]) - trees.node_starts[tree]


@kernel
def _fill_leaves(trees: Trees, matrix: Matrix, block: RowsAndTrees, batch: Array, leaves: Array) -> None:
    walk_block(trees, matrix, block, batch, None, _store_leaves, (leaves,))


def find_leaves(trees: Trees, values: Array, n_jobs: int | None) -> Array:
    """The index of each row's leaf within each tree, as (n_rows, n_trees)."""
    matrix = as_matrix(values)
    leaves = np.empty((len(values), count_trees(trees)), np.intp)

    def walk(start: int, stop: int) -> None:
        _fill_leaves(trees, matrix, in_all_trees(trees, start, stop), thread_batch(), leaves)

    walk_in_blocks(walk, trees, values, n_jobs)
    return leaves
