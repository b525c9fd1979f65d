"""Take rows down a multiway tree.

One walk is a chain of loads that each wait for the last. So the walkers of many rows stand in one
queue, and each goes to its back after a step. A row that takes every branch gets a walker for each.
"""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import where
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.trees.multiway.tree import ABOVE, AT_MOST, MISSING, MultiwayTree

_ROWS_IN_A_TASK, _ROWS_IN_A_QUEUE = 8192, 128
_WORK_FOR_A_ROW = 40
_STEPS_IN_A_TASK, _LONGEST_QUEUE = 1 << 25, 1 << 20
_NO_CHILD = -1
_WALKER = np.dtype([("row", np.uint64), ("index", np.uint64), ("share", np.float64)], align=True)


def class_probabilities(tree: MultiwayTree, values: Array, n_jobs: int | None) -> Array:
    """The tree's answers, as rows by classes."""
    matrix, shares = as_matrix(values), np.zeros((len(values), tree.n_classes))
    # In C4.5 a row of gaps visits every node. Memory is spent only where it is written.
    most_walkers = len(tree.nodes) if tree.is_c45 else 1
    rows_at_once = max(1, min(len(values), _ROWS_IN_A_QUEUE, _LONGEST_QUEUE // most_walkers))

    def walk_span(span: tuple[int, int]) -> None:
        queues = np.empty((3, rows_at_once * most_walkers + 1), _WALKER)
        _walk(tree, matrix, *span, rows_at_once, queues, shares)

    rows_in_a_task = min(_ROWS_IN_A_TASK, _STEPS_IN_A_TASK // most_walkers)
    run_tasks(walk_span, spans(len(values), rows_in_a_task), n_jobs, len(values) * _WORK_FOR_A_ROW)
    return shares


@inlined
def _branch_of(tree: MultiwayTree, node: Any, value: float) -> int:
    if node.by_level:
        is_known = 0 < value < len(tree.known_levels) and tree.known_levels[unsigned(value)]
        return signed(value) if is_known else MISSING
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
def _add_tally(tree: MultiwayTree, node: Any, share: float, shares: Array) -> None:
    for i in range(unsigned(node.tally_start), unsigned(node.tally_start + node.tally_size)):
        shares[tree.tally_labels[i]] += share * (tree.tally_weights[i] / node.weight)


@inlined
def _put(queue: Array, place: int, row: int, index: int, share: float) -> None:
    walker = queue[unsigned(place)]
    walker.row, walker.index, walker.share = row, index, share


@inlined
def _set_aside(nodes: Array, walkers: Array, others: Array) -> int:
    """Keep at the front those at a two-way cut, and give their number. There is no branch to guess."""
    n_kept = 0
    for place in range(len(walkers)):
        row, index, share = walkers[place].row, walkers[place].index, walkers[place].share
        _put(walkers, n_kept, row, index, share)
        _put(others, place - n_kept, row, index, share)
        n_kept += nodes[index].is_two_way
    return n_kept


@inlined
def _pass_cuts(tree: MultiwayTree, matrix: Matrix, walkers: Array, queue: Array, shares: Array) -> int:
    """Move walkers at two-way cuts on into `queue`. Gives the number that go on."""
    n_queued = 0
    for walker in walkers:
        node, row, share = tree.nodes[walker.index], walker.row, walker.share
        value, left = np.float64(cell(matrix, row, node.feature)), unsigned(node.first_child)
        child, is_gap = left + unsigned(value > node.threshold), np.isnan(value)
        if tree.is_c45:
            # The second walker counts only for a gap, and is otherwise overwritten.
            _put(queue, n_queued, row, child, where(is_gap, share * tree.nodes[left].part, share))
            _put(queue, n_queued + 1, row, left + unsigned(1), share * tree.nodes[left + unsigned(1)].part)
            n_queued += 1 + is_gap
        elif is_gap:
            _add_tally(tree, node, share, shares[row])
        else:
            _put(queue, n_queued, row, child, share)
            n_queued += 1
    return n_queued


@inlined
def _pass_others(tree: MultiwayTree, matrix: Matrix, walkers: Array, queue: Array, shares: Array) -> int:
    """As `_pass_cuts`, for walkers at leaves and at any other test."""
    n_queued = 0
    for walker in walkers:
        node, row, share = tree.nodes[walker.index], walker.row, walker.share
        branch = (
            _branch_of(tree, node, np.float64(cell(matrix, row, node.feature)))
            if node.n_children
            else MISSING
        )
        child = _find_child(tree.nodes, node, branch) if node.n_children else _NO_CHILD
        if child != _NO_CHILD:
            _put(queue, n_queued, row, child, share)
            n_queued += 1
        elif node.n_children and tree.is_c45 and branch == MISSING:
            for child in range(node.first_child, node.first_child + node.n_children):
                _put(queue, n_queued, row, child, share * tree.nodes[unsigned(child)].part)
                n_queued += 1
        else:
            _add_tally(tree, node, share, shares[row])
    return n_queued


@kernel
def _walk(
    tree: MultiwayTree, matrix: Matrix, start: int, stop: int, rows_at_once: int, queues: Array, shares: Array
) -> None:
    """The order of a row's walkers does not depend on the other rows, so neither do the bits of its sum."""
    walkers, queue, others = queues[0], queues[1], queues[2]
    for first in range(start, stop, rows_at_once):
        n_walkers = min(rows_at_once, stop - first)
        for place in range(n_walkers):
            _put(walkers, place, first + place, 0, 1.0)
        while n_walkers:
            n_at_cuts = _set_aside(tree.nodes, walkers[:n_walkers], others)
            n_queued = _pass_cuts(tree, matrix, walkers[:n_at_cuts], queue, shares)
            n_queued += _pass_others(tree, matrix, others[: n_walkers - n_at_cuts], queue[n_queued:], shares)
            n_walkers, walkers, queue = n_queued, queue, walkers
