"""Take rows down a multiway tree."""

from typing import Any

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel, signed, unsigned
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.trees.multiway.tree import ABOVE, AT_MOST, GAP, MultiwayTree

_ROWS_IN_A_TASK = 8192
_WORK_FOR_A_ROW = 60
_STEPS_IN_A_TASK = 1 << 25
_NO_CHILD = -1
_PENDING = np.dtype([("index", np.int64), ("share", np.float64)])


def class_shares(tree: MultiwayTree, values: Array, n_jobs: int | None) -> Array:
    """The tree's answers, as rows by classes."""
    matrix, shares = as_matrix(values), np.zeros((len(values), tree.n_classes))

    def walk_span(span: tuple[int, int]) -> None:
        _walk(tree, matrix, *span, np.empty(len(tree.nodes), _PENDING), shares)

    # A row of gaps visits every node.
    rows_in_a_task = min(_ROWS_IN_A_TASK, _STEPS_IN_A_TASK // len(tree.nodes))
    run_tasks(walk_span, spans(len(values), rows_in_a_task), n_jobs, len(values) * _WORK_FOR_A_ROW)
    return shares


@inlined
def _branch_of(tree: MultiwayTree, node: Any, value: float) -> int:
    if node.by_level:
        is_known = 0 < value < len(tree.known_levels) and tree.known_levels[unsigned(value)]
        return signed(value) if is_known else GAP
    return AT_MOST * (value <= node.threshold) + ABOVE * (value > node.threshold)


@inlined
def _find_child(nodes: Array, node: Any, branch: int) -> int:
    low, count = signed(node.first_child), signed(node.n_children)
    # Where no branch is left out, the child's place follows from the first one's branch.
    place = branch - nodes[unsigned(low)].branch
    if 0 <= place < count and nodes[unsigned(low + place)].branch == branch:
        return low + place
    while count > 1:
        half = count >> 1
        low += half * (nodes[unsigned(low + half)].branch <= branch)
        count -= half
    return low if nodes[unsigned(low)].branch == branch else _NO_CHILD


@inlined
def _descend(tree: MultiwayTree, matrix: Matrix, row: int, index: int) -> tuple[int, bool]:
    """Follow a row while it has one way to go. Gives the node, and whether it takes every branch there."""
    node = tree.nodes[unsigned(index)]
    while node.n_children:
        branch = _branch_of(tree, node, np.float64(cell(matrix, row, node.feature)))
        child = _find_child(tree.nodes, node, branch)
        if child == _NO_CHILD:
            return index, tree.is_c45 and branch == GAP
        index, node = child, tree.nodes[unsigned(child)]
    return index, False


@kernel
def _walk(tree: MultiwayTree, matrix: Matrix, start: int, stop: int, pending: Array, shares: Array) -> None:
    for row in range(start, stop):
        pending[0].index, pending[0].share, n_pending = 0, 1.0, 1
        while n_pending:
            n_pending -= 1
            index, spreads = _descend(tree, matrix, row, pending[n_pending].index)
            node, share = tree.nodes[index], pending[n_pending].share
            if spreads:
                for child in range(node.first_child, node.first_child + node.n_children):
                    pending[n_pending].index = child
                    pending[n_pending].share = share * (tree.nodes[child].weight / node.weight)
                    n_pending += 1
            else:
                for i in range(node.tally_start, node.tally_start + node.tally_size):
                    shares[row, tree.tally_labels[i]] += share * (tree.tally_weights[i] / node.weight)
