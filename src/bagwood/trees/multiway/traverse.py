"""Take rows down a multiway tree.

One row's path is a chain of loads that each wait for the last. So a batch of rows goes down together, one
step at a time, and their loads overlap. A cursor is a row's place in the tree. A row that goes down every
branch gets a cursor in each, with a fraction of its weight.
"""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import where
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.trees.multiway.tree import ABOVE, AT_MOST, MISSING, MultiwayTree

_WORK_FOR_A_ROW = 40  # nanoseconds to take one row down the tree
_ROWS_IN_A_TASK = 8192
_ROWS_IN_A_BATCH = 128
# These bound a task's time and a batch's memory, should every row visit every node.
_STEPS_IN_A_TASK = 1 << 25
_CURSORS_IN_A_BATCH = 1 << 20
_NO_CHILD = -1
_CURSOR = np.dtype([("row", np.uint64), ("index", np.uint64), ("weight", np.float64)], align=True)


def class_probabilities(tree: MultiwayTree, values: Array, n_jobs: int | None) -> Array:
    """The tree's predictions, of shape (n_rows, n_classes)."""
    n_rows = len(values)
    matrix = as_matrix(values)
    probabilities = np.zeros((n_rows, tree.n_classes))
    # In C4.5 a row of missing values visits every node. Memory is spent only where it is written.
    cursors_for_a_row = len(tree.nodes) if tree.is_c45 else 1
    batch_size = max(1, min(n_rows, _ROWS_IN_A_BATCH, _CURSORS_IN_A_BATCH // cursors_for_a_row))

    def traverse_span(span: tuple[int, int]) -> None:
        scratch = np.empty((3, batch_size * cursors_for_a_row + 1), _CURSOR)
        _traverse(tree, matrix, *span, batch_size, scratch, probabilities)

    rows_in_a_task = min(_ROWS_IN_A_TASK, _STEPS_IN_A_TASK // cursors_for_a_row)
    run_tasks(traverse_span, spans(n_rows, rows_in_a_task), n_jobs, n_rows * _WORK_FOR_A_ROW)
    return probabilities


@kernel
def _traverse(
    tree: MultiwayTree,
    matrix: Matrix,
    start: int,
    stop: int,
    batch_size: int,
    scratch: Array,
    probabilities: Array,
) -> None:
    """The order of a row's cursors does not depend on the other rows, so neither do the bits of its sums."""
    cursors = scratch[0]
    moved = scratch[1]
    others = scratch[2]
    for first in range(start, stop, batch_size):
        n_cursors = min(batch_size, stop - first)
        for place in range(n_cursors):
            _put(cursors, place, first + place, 0, 1.0)
        while n_cursors:
            n_two_way = _separate_two_way(tree.nodes, cursors[:n_cursors], others)
            n_others = n_cursors - n_two_way
            n_moved = _step_two_way(tree, matrix, cursors[:n_two_way], moved, probabilities)
            n_moved += _step_others(tree, matrix, others[:n_others], moved[n_moved:], probabilities)
            cursors, moved = moved, cursors
            n_cursors = n_moved


@inlined
def _separate_two_way(nodes: Array, cursors: Array, others: Array) -> int:
    """Keep the cursors at two-way cuts in front, and give their number. The rest go to `others`."""
    n_kept = 0
    for place in range(len(cursors)):
        row = cursors[place].row
        index = cursors[place].index
        weight = cursors[place].weight
        # Branch-free: the cursor is written to both lists, and only its own list moves on.
        _put(cursors, n_kept, row, index, weight)
        _put(others, place - n_kept, row, index, weight)
        n_kept += nodes[index].is_two_way
    return n_kept


@inlined
def _step_two_way(
    tree: MultiwayTree, matrix: Matrix, cursors: Array, moved: Array, probabilities: Array
) -> int:
    """Move cursors at two-way cuts down, into `moved`. Gives the number there."""
    n_moved = 0
    for cursor in cursors:
        node = tree.nodes[cursor.index]
        row = cursor.row
        weight = cursor.weight
        value = np.float64(cell(matrix, row, node.feature))
        is_missing = np.isnan(value)
        left = unsigned(node.first_child)
        right = left + unsigned(1)
        child = left + unsigned(value > node.threshold)
        if tree.is_c45:
            # Branch-free: for a missing value `child` is the left one, and the second cursor is kept.
            _put(moved, n_moved, row, child, where(is_missing, weight * tree.nodes[left].fraction, weight))
            _put(moved, n_moved + 1, row, right, weight * tree.nodes[right].fraction)
            n_moved += 1 + is_missing
        elif is_missing:
            _add_prediction(tree, node, weight, probabilities[row])
        else:
            _put(moved, n_moved, row, child, weight)
            n_moved += 1
    return n_moved


@inlined
def _step_others(
    tree: MultiwayTree, matrix: Matrix, cursors: Array, moved: Array, probabilities: Array
) -> int:
    """As `_step_two_way`, for cursors at leaves and at any other test."""
    n_moved = 0
    for cursor in cursors:
        node = tree.nodes[cursor.index]
        row = cursor.row
        weight = cursor.weight
        if node.n_children:
            branch = _branch_of(tree, node, np.float64(cell(matrix, row, node.feature)))
            child = _find_child(tree.nodes, node, branch)
            if child != _NO_CHILD:
                _put(moved, n_moved, row, child, weight)
                n_moved += 1
                continue
            if tree.is_c45 and branch == MISSING:
                for child in range(node.first_child, node.first_child + node.n_children):
                    _put(moved, n_moved, row, child, weight * tree.nodes[unsigned(child)].fraction)
                    n_moved += 1
                continue
        # This is a leaf, or no training case took the row's branch.
        _add_prediction(tree, node, weight, probabilities[row])
    return n_moved


@inlined
def _branch_of(tree: MultiwayTree, node: Any, value: float) -> int:
    if node.by_level:
        is_known = 0 < value < len(tree.known_levels) and tree.known_levels[unsigned(value)]
        return signed(value) if is_known else MISSING
    # Branch-free. Both comparisons are false for NaN, which gives MISSING.
    return AT_MOST * (value <= node.threshold) + ABOVE * (value > node.threshold)


@inlined
def _find_child(nodes: Array, node: Any, branch: int) -> int:
    low = signed(node.first_child)
    count = signed(node.n_children)
    # Where no branch is left out, the child's place follows from the first one's branch.
    place = branch - nodes[unsigned(low)].branch
    if 0 <= place < count and nodes[unsigned(low + place)].branch == branch:
        return low + place
    # A branch-free binary search.
    while count > 1:
        half = count >> 1
        low += half * (nodes[unsigned(low + half)].branch <= branch)
        count -= half
    return low if nodes[unsigned(low)].branch == branch else _NO_CHILD


@inlined
def _add_prediction(tree: MultiwayTree, node: Any, weight: float, probabilities: Array) -> None:
    for i in range(unsigned(node.class_start), unsigned(node.class_start + node.class_count)):
        probabilities[tree.node_classes[i]] += weight * (tree.node_class_weights[i] / node.weight)


@inlined
def _put(cursors: Array, place: int, row: int, index: int, weight: float) -> None:
    cursor = cursors[unsigned(place)]
    cursor.row = row
    cursor.index = index
    cursor.weight = weight
