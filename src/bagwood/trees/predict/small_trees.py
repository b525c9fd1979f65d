"""Take many rows down small trees by a scan: one split at a time, over all the rows.

A walk visits only the splits on a row's path, but waits for memory at each. A scan lays some rows out by
column, and every split tests all of them, eight at once, and moves those that are at that split. That is more
tests and no waiting, which wins up to about a hundred splits a tree.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, aligned_empty, load, repeat, store, where, whole_lanes
from bagwood.runtime.threads import per_thread
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.trees.format.nodes import feature_of, is_categorical, is_split, left_child, missing_goes_right
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.row_blocks import run_in_blocks

SCAN_ROWS = 256  # laid out at a time
_FEWEST_ROWS = 48
_MOST_NODES_IN_A_TREE = 300

# Nanoseconds for one row, by which a scan is chosen over a walk. Each is for one:
_WORK_FOR_A_SPLIT = 0.09  # split that is scanned
_WORK_FOR_A_COLUMN = 1.0  # column that is laid out
_WORK_FOR_A_LOOKUP = 0.5  # categorical column in one tree
_WORK_FOR_A_LEAF = 0.5  # leaf value that is added
_WORK_FOR_A_STEP = 1.1  # step of a walk
_WORK_IN_A_TASK = 2_000_000
# This many results stay in cache until they are used.
_NUMBERS_IN_A_BLOCK = 1 << 16

# A column is laid out as the table's values, and if it is categorical, also as positions in one tree's order.
_VALUES, _POSITIONS = range(2)


class ScanPlan(NamedTuple):
    """Trees, and the features that they test."""

    trees: Trees
    features: Array
    places: Array  # by feature, its place among `features`
    work_for_a_row: float


class ScanWorkspace(NamedTuple):
    """One thread's scratch memory."""

    columns: Array  # by _VALUES or _POSITIONS, place and row
    positions_tree: Array  # by place, the tree whose positions it holds
    node_of_row: Array  # within the tree


@kernel
def _find_tested(trees: Trees, last_tree: Array) -> int:
    """Store the last tree that tests each feature. Gives the number of (tree, categorical feature) pairs."""
    n_lookups = 0
    for tree in range(len(trees.node_starts) - 1):
        for node in trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]:
            if is_split(node):
                feature = feature_of(node)
                n_lookups += is_categorical(node) & (last_tree[feature] != tree)
                last_tree[feature] = tree
    return n_lookups


def plan_scan(trees: Trees, values: Array) -> ScanPlan | None:
    """None where a walk is faster. The two give the same bits."""
    if len(values) < _FEWEST_ROWS or not isinstance(values, np.ndarray):
        return None
    n_nodes = len(trees.nodes)
    n_trees = count_trees(trees)
    if n_nodes > _MOST_NODES_IN_A_TREE * n_trees:
        return None
    last_tree = np.full(values.shape[1], -1)
    n_lookups = _find_tested(trees, last_tree)
    is_tested = last_tree >= 0
    features = np.flatnonzero(is_tested)
    scan_work = (
        _WORK_FOR_A_SPLIT * n_nodes / 2 + _WORK_FOR_A_COLUMN * len(features) + _WORK_FOR_A_LOOKUP * n_lookups
    )
    walk_work = _WORK_FOR_A_STEP * n_trees * math.log2(1 + n_nodes / n_trees)
    if scan_work >= walk_work:
        return None
    return ScanPlan(
        trees=trees,
        features=features,
        places=is_tested.cumsum() - 1,
        work_for_a_row=scan_work + _WORK_FOR_A_LEAF * n_trees,
    )


def new_scan_workspace(plan: ScanPlan) -> ScanWorkspace:
    n_places = max(len(plan.features), 1)
    return ScanWorkspace(
        # Columns that lie a power of two apart would compete for the same few cache lines.
        columns=aligned_empty((2, n_places, SCAN_ROWS + LANES), np.float64),
        positions_tree=np.empty(n_places, np.int64),
        node_of_row=aligned_empty((SCAN_ROWS,), np.uint32),
    )


@inlined
def _lay_out(matrix: Matrix, first_row: int, n_rows: int, features: Array, work: ScanWorkspace) -> None:
    for place in range(len(features)):
        column = work.columns[_VALUES, place]
        feature = features[place]
        work.positions_tree[place] = -1
        # Spare lanes must not hold subnormal numbers, which are slow to compare.
        store(column, n_rows, 0.0)
        for row in range(n_rows):
            column[row] = cell(matrix, first_row + row, feature)


@inlined
def _find_positions(levels: Array, position_of_level: Array, positions: Array) -> None:
    """A level that has no position in the tree's order counts as missing."""
    store(positions, len(levels), 0.0)
    for row in range(len(levels)):
        positions[row] = position_of_level[np.uint32(levels[row])]
    for i in range(whole_lanes(len(levels))):
        found = load(positions, i * LANES)
        store(positions, i * LANES, where(found == 0.0, np.nan, found))


@inlined
def _apply_split(column: Array, n_rows: int, index: int, node: Any, node_of_row: Array) -> None:
    """Move the rows that are at this split to its children. NaN fails either comparison."""
    threshold = node.value
    left = repeat(np.uint32(left_child(node, index)))
    # Two loops, since LLVM leaves such a branch inside a loop of a large kernel.
    if missing_goes_right(node):
        for i in range(whole_lanes(n_rows)):
            _move_rows(node_of_row, i, index, where(load(column, i * LANES) <= threshold, left, left + 1))
    else:
        for i in range(whole_lanes(n_rows)):
            _move_rows(node_of_row, i, index, where(load(column, i * LANES) > threshold, left + 1, left))


@inlined
def _move_rows(node_of_row: Array, i: int, parent: int, children: Any) -> None:
    nodes = load(node_of_row, i * LANES)
    store(node_of_row, i * LANES, where(nodes == parent, children, nodes))


@inlined
def _scan_tree(plan: ScanPlan, tree: int, nodes: Array, n_rows: int, work: ScanWorkspace) -> None:
    """A node comes after its parent, so one pass over the nodes takes every row to its leaf."""
    for i in range(whole_lanes(n_rows)):
        store(work.node_of_row, i * LANES, 0)
    for index in range(len(nodes)):
        node = nodes[index]
        if is_split(node):
            place = unsigned(plan.places[feature_of(node)])
            form = _POSITIONS if is_categorical(node) else _VALUES
            if form == _POSITIONS and work.positions_tree[place] != tree:
                levels = work.columns[_VALUES, place, :n_rows]
                _find_positions(levels, plan.trees.positions[tree], work.columns[_POSITIONS, place])
                work.positions_tree[place] = tree
            _apply_split(work.columns[form, place], n_rows, index, node, work.node_of_row)


@kernel
def scan_rows(
    plan: ScanPlan,
    matrix: Matrix,
    first_row: int,
    stop_row: int,
    work: ScanWorkspace,
    outputs: Array,
    sums: Array,
) -> None:
    """For each row and tree, add `leaf value / scale` to `sums[outputs[tree], row - first_row]`."""
    trees = plan.trees
    inverse_scale = 1 / trees.scale
    for start in range(first_row, stop_row, SCAN_ROWS):
        n_rows = min(SCAN_ROWS, stop_row - start)
        _lay_out(matrix, start, n_rows, plan.features, work)
        for tree in range(len(trees.node_starts) - 1):
            nodes = trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]
            _scan_tree(plan, tree, nodes, n_rows, work)
            its_sums = sums[outputs[tree], start - first_row :]
            for row in range(n_rows):
                its_sums[row] += nodes[work.node_of_row[row]].value * inverse_scale


def most_rows_for_outputs(n_outputs: int, work_for_a_row: float) -> int:
    """The size of a block whose results are (n_outputs, n_rows), in whole multiples of SCAN_ROWS."""
    n_rows = min(_NUMBERS_IN_A_BLOCK // n_outputs, int(_WORK_IN_A_TASK // work_for_a_row))
    return n_rows - n_rows % SCAN_ROWS


def add_by_scan(plan: ScanPlan, values: Array, outputs: Array, sums: Array, n_jobs: int | None) -> None:
    """For each row and tree, add `leaf value / scale` to `sums[row, outputs[tree]]`."""
    matrix = as_matrix(values)
    workspace = per_thread(partial(new_scan_workspace, plan))

    def add_block(start: int, stop: int) -> None:
        by_output = np.ascontiguousarray(sums[start:stop].T)
        scan_rows(plan, matrix, start, stop, workspace(), outputs, by_output)
        sums[start:stop] = by_output.T

    run_in_blocks(
        add_block,
        len(values),
        n_jobs,
        multiple=SCAN_ROWS,
        most_rows=most_rows_for_outputs(sums.shape[1], plan.work_for_a_row),
        work_for_a_row=plan.work_for_a_row,
    )
