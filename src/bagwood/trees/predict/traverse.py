"""Walk rows down trees, and find the leaves that they reach.

For one row in one tree, that is

    while is_split(nodes[index]):
        node = nodes[index]
        index = left_child(node, index) + goes_right(node, positions, row[feature_of(node)])

`walk_block` does it for a block of rows and trees, a batch at a time. Near the root the rows
are partitioned together (`partition.py`), and further down each is a cursor of its own (`cursors.py`).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import prefetch
from bagwood.tables.matrix import Matrix, as_matrix, row_bytes
from bagwood.trees.format.nodes import NODE, is_split, left_child
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.cursors import (
    BATCH_SIZE,
    BATCH_SIZE_IN_A_HUGE_TREE,
    LEAF,
    ROW,
    RUN_STARTS,
    TREE,
    are_huge,
    descend,
    set_cursors,
    skip_shared_path,
    thread_batch,
)
from bagwood.trees.predict.partition import last_run, partition_last_run, rows_in_a_first_run, start_run
from bagwood.trees.predict.row_blocks import run_in_blocks

_WORK_FOR_A_WALK = 15  # nanoseconds for one row in one tree
_LEAST_BLOCK_BYTES = 1 << 19
_MOST_BLOCK_BYTES = 1 << 22
# So many rows are partitioned most of the way down.
_ROWS_THAT_REACH_DEEP = 500
# So that Ctrl-C is soon noticed, a block has at most max(walks / n_trees, rows) rows.
_WALKS_IN_A_BLOCK = 10_000_000
_ROWS_ALWAYS_ALLOWED = 50_000
_NODES_READ_FOR_A_ROW = 40
_NODES_AHEAD = 1024
_NODES_IN_A_CACHE_LINE = 64 // NODE.itemsize

EVERY_ROW = np.empty((0, 0), np.uint64)


class RowsAndTrees(NamedTuple):
    """A block: some rows, to be walked down some trees."""

    first_row: int  # a multiple of 64
    stop_row: int
    first_tree: int
    stop_tree: int
    row_mask: Array  # by tree, a bit for each row that is to be walked; or EVERY_ROW


class _Progress(NamedTuple):
    """How far the walk of a block has come."""

    tree: int
    next_row: int  # the first that has not started down that tree
    n_runs: int  # of rows that have started, and are not yet cursors
    fetched: int  # the nodes before this one have been prefetched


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
    collect: Callable[..., None],
    arguments: tuple[Any, ...],
) -> None:
    """Call the step `collect(trees, batch, n_cursors, *arguments)` on each batch, once it is at its leaves.

    A tree is finished before the next is begun. So it stays in cache, and every row meets the trees in their
    order, which makes a sum's bits the same in any block. Within a tree the rows come in any order.
    """
    n_rows_together = min(block.stop_row - block.first_row, rows_in_a_first_run(matrix))
    are_deep = n_rows_together > _ROWS_THAT_REACH_DEEP
    progress = _Progress(tree=block.first_tree, next_row=block.first_row, n_runs=signed(0), fetched=signed(0))
    while progress.tree < block.stop_tree:
        n_cursors, n_moving, progress = _fill_batch(trees, matrix, block, batch, progress)
        descend(trees, matrix, batch, n_moving, None, are_deep)
        collect(trees, batch, n_cursors, *arguments)


@inlined
def _fill_batch(
    trees: Trees, matrix: Matrix, block: RowsAndTrees, batch: Array, progress: _Progress
) -> tuple[int, int, _Progress]:
    """Set cursors for the block's next rows. Gives how many, and how many of them are not yet at a leaf."""
    tree, next_row, n_runs, fetched = progress
    size = BATCH_SIZE_IN_A_HUGE_TREE if are_huge(trees.node_starts) else BATCH_SIZE
    n_cursors = n_moving = 0
    while n_cursors < size and tree < block.stop_tree:
        if n_runs == 0:
            stop_row = min(next_row + rows_in_a_first_run(matrix), block.stop_row)
            start_run(batch, trees.node_starts[tree], next_row, stop_row, block.row_mask, tree)
            fetched = _first_to_fetch(trees, tree, stop_row - next_row, fetched)
            next_row = stop_row
            n_runs = 1
        n_runs = partition_last_run(trees, tree, matrix, batch, n_runs)

        index, start, stop = last_run(batch, n_runs)
        first = max(start, stop - BATCH_SIZE)  # A leaf's run may be too long for one batch.
        set_cursors(trees, matrix, batch, n_cursors, n_moving, tree, index, first, stop)
        n_cursors += stop - first
        if is_split(trees.nodes[unsigned(index)]):
            skip_shared_path(trees, matrix, batch, n_moving, n_moving + stop - first)
            n_moving += stop - first
            fetched = _prefetch_ahead(trees.nodes, left_child(trees.nodes[unsigned(index)], index), fetched)
        batch[RUN_STARTS, unsigned(n_runs)] = first
        n_runs -= first == start

        if n_runs == 0 and next_row == block.stop_row:
            tree += 1
            next_row = block.first_row
    return n_cursors, n_moving, _Progress(tree=tree, next_row=next_row, n_runs=n_runs, fetched=fetched)


@inlined
def _first_to_fetch(trees: Trees, tree: int, n_rows: int, fetched: int) -> int:
    """Where prefetching goes on as rows start down a tree. It stops if they will miss most of the nodes."""
    root = trees.node_starts[tree]
    if trees.node_starts[tree + 1] - root > _NODES_READ_FOR_A_ROW * n_rows:
        return len(trees.nodes)
    return min(fetched, root + _NODES_AHEAD)


@inlined
def _prefetch_ahead(nodes: Array, index: int, fetched: int) -> int:
    """Fetch the nodes that follow this one, beyond those before `fetched`. Gives the new `fetched`."""
    fetched = max(fetched, index)
    while fetched < min(index + _NODES_AHEAD, len(nodes)):
        prefetch(nodes, fetched)
        fetched += _NODES_IN_A_CACHE_LINE
    return fetched


def walk_in_blocks(walk: Callable[[int, int], None], trees: Trees, values: Array, n_jobs: int | None) -> None:
    """Call `walk(start, stop)` on blocks of rows that suit a walk down all these trees."""
    if len(values) <= 64:  # For a few rows, working out the size of a block would be a noticeable cost.
        walk(0, len(values))
        return
    n_trees = count_trees(trees)
    # Each tree reads the block anew, so it should stay in cache. But each block reads every tree anew, and a
    # larger one is partitioned further down.
    tree_bytes = trees.nodes.nbytes // n_trees
    cached_bytes = min(max(32 * tree_bytes, _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES)
    block_bytes = max(cached_bytes, 2 * tree_bytes)
    most_rows = min(block_bytes // row_bytes(values), max(_WALKS_IN_A_BLOCK // n_trees, _ROWS_ALWAYS_ALLOWED))
    run_in_blocks(
        walk, len(values), n_jobs, multiple=64, most_rows=most_rows, work_for_a_row=n_trees * _WORK_FOR_A_WALK
    )


@inlined
def store_by_row(trees: Trees, batch: Array, n_cursors: int, root: int, leaves: Array) -> None:
    """A `collect` for one tree: by row, the index of its leaf in that tree."""
    for cursor in range(n_cursors):
        leaves[batch[ROW, cursor]] = batch[LEAF, cursor] - unsigned(root)


@inlined
def _store_leaves(trees: Trees, batch: Array, n_cursors: int, leaves: Array) -> None:
    for cursor in range(n_cursors):
        tree = batch[TREE, cursor]
        leaves[batch[ROW, cursor], tree] = signed(batch[LEAF, cursor]) - trees.node_starts[tree]


@kernel
def _fill_leaves(trees: Trees, matrix: Matrix, block: RowsAndTrees, batch: Array, leaves: Array) -> None:
    walk_block(trees, matrix, block, batch, _store_leaves, (leaves,))


def find_leaves(trees: Trees, values: Array, n_jobs: int | None) -> Array:
    """The index of each row's leaf within each tree, as (n_rows, n_trees)."""
    matrix = as_matrix(values)
    leaves = np.empty((len(values), count_trees(trees)), np.intp)

    def walk(start: int, stop: int) -> None:
        _fill_leaves(trees, matrix, in_all_trees(trees, start, stop), thread_batch(), leaves)

    walk_in_blocks(walk, trees, values, n_jobs)
    return leaves
