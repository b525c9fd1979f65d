"""Take many rows down the top of a tree together, by partitioning them at each split as growth did.

The rows at a split all test one feature against one threshold, so a row's step loads no node of its own.
Once only a few rows are together, each goes on alone as a cursor (see `cursors.py`).

The rows lie in `batch[RUN_ROWS]` as a stack of *runs*. Run i waits at node `batch[RUN_NODES, i]`, and has the
rows from `batch[RUN_STARTS, i]` up to the next run's start.
"""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable, overrides
from bagwood.runtime.jit.simd import (
    LANES,
    convert,
    counting_from,
    first_lanes,
    lane,
    load,
    repeat,
    store,
    store_where,
    where,
    whole_lanes,
    with_lane,
)
from bagwood.tables.matrix import Matrix
from bagwood.tables.sparse import Entries
from bagwood.trees.format.nodes import feature_of, is_categorical, is_split, left_child
from bagwood.trees.format.packed_nodes import go_right
from bagwood.trees.format.trees import Trees
from bagwood.trees.predict.cursors import LEFT_ROWS, MOST_ROWS, RUN_NODES, RUN_ROWS, RUN_STARTS, SIDES

# A run of up to this many rows is faster as cursors.
_FEW_ROWS = 24


@overridable
def rows_in_a_first_run(matrix: Matrix) -> int:
    """The most rows that start at a root together."""
    return MOST_ROWS


@overrides(rows_in_a_first_run, Entries)
def _one_word_of_hints(matrix: Matrix) -> int:
    return 64


@inlined
def start_run(batch: Array, root: int, first_row: int, stop_row: int, row_mask: Array, tree: int) -> None:
    """Make the first run, of those rows that have a bit in the tree's mask. An empty mask has them all."""
    rows = batch[RUN_ROWS]
    n_rows = 0
    for i in range(whole_lanes(stop_row - first_row)):
        row = first_row + i * LANES
        chosen = first_lanes(stop_row - row)
        if len(row_mask):
            chosen &= signed(row_mask[tree, unsigned(row >> 6)] >> unsigned(row & 63))
        n_rows += store_where(rows.view(np.uint32), n_rows, chosen, counting_from(row))
    batch[RUN_NODES, 0] = root
    batch[RUN_STARTS, 0] = 0
    batch[RUN_STARTS, 1] = n_rows


@inlined
def last_run(batch: Array, n_runs: int) -> tuple[int, int, int]:
    """Its node, and where its rows start and stop."""
    last = unsigned(n_runs - 1)
    return (
        signed(batch[RUN_NODES, last]),
        signed(batch[RUN_STARTS, last]),
        signed(batch[RUN_STARTS, unsigned(n_runs)]),
    )


@overridable
def partition_last_run(trees: Trees, tree: int, matrix: Matrix, batch: Array, n_runs: int) -> int:
    """Split the last run until it has few rows or is at a leaf. Gives the number of runs.

    The left child's run goes last, so the nodes are met in the order in which they are stored.
    """
    index, start, stop = last_run(batch, n_runs)
    while is_split(trees.nodes[unsigned(index)]) & (stop - start > _FEW_ROWS):
        node = trees.nodes[unsigned(index)]
        _find_sides(node, trees.positions[tree], matrix, batch, start, stop)
        middle = _move_right_rows_first(batch, start, stop)
        index = left_child(node, index)
        batch[RUN_NODES, unsigned(n_runs - 1)] = index + 1
        # An empty right run is overwritten, so that there are never more runs than rows.
        n_runs += middle > start
        start = middle
        batch[RUN_NODES, unsigned(n_runs - 1)] = index
        batch[RUN_STARTS, unsigned(n_runs - 1)] = start
        batch[RUN_STARTS, unsigned(n_runs)] = stop
    return n_runs


@overrides(partition_last_run, Entries)
def _leave_sparse_rows_together(trees: Trees, tree: int, matrix: Matrix, batch: Array, n_runs: int) -> int:
    """They take `skip_shared_path` instead."""
    return n_runs


@inlined
def _find_sides(node: Any, positions: Array, matrix: Matrix, batch: Array, start: int, stop: int) -> None:
    """Fill `batch[SIDES]` with a bit for each row that goes right, eight to an item."""
    rows = batch[RUN_ROWS].view(np.uint32)
    store(rows, stop, rows[unsigned(start)])  # so that the spare lanes read cells that exist
    column_start = unsigned(feature_of(node)) * unsigned(matrix.column_step)
    for i in range(whole_lanes(stop - start)):
        values = repeat(0.0)
        for j in range(LANES):
            row = unsigned(rows[unsigned(start + i * LANES + j)])
            values = with_lane(values, j, matrix.cells[column_start + row * unsigned(matrix.row_step)])
        if is_categorical(node):
            levels = convert(values, np.uint32)
            for j in range(LANES):
                values = with_lane(values, j, positions[lane(levels, j)])
            values = where(values == 0.0, np.nan, values)
        batch[SIDES, i] = go_right(node, values)


@inlined
def _move_right_rows_first(batch: Array, start: int, stop: int) -> int:
    """Gives where the left rows then start."""
    rows = batch[RUN_ROWS].view(np.uint32)
    left_rows = batch[LEFT_ROWS].view(np.uint32)
    middle = start
    n_left = 0
    for i in range(whole_lanes(stop - start)):
        some_rows = load(rows, start + i * LANES)
        goes_right = signed(batch[SIDES, i])
        in_run = first_lanes(stop - start - i * LANES)
        middle += store_where(rows, middle, in_run & goes_right, some_rows)
        n_left += store_where(left_rows, n_left, in_run & ~goes_right, some_rows)
    for i in range(whole_lanes(n_left)):
        store(rows, middle + i * LANES, load(left_rows, i * LANES))
    return middle
