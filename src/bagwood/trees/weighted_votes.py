"""Combine members of unequal weight: classes by a weighted vote, and numbers by a weighted median.

A member's verdict on a row is a number, or the position of the one class that it votes for.
"""

from collections.abc import Callable

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel, unsigned
from bagwood.runtime.lanes import LANES, load, repeat, total, where
from bagwood.runtime.threads import run_tasks
from bagwood.tables.matrix import Matrix, as_matrix
from bagwood.trees.nodes import Trees, count_trees, top_class
from bagwood.trees.walk import EVERY_ROW, LEAF, ROW, TREE, Block, own_crowd, walk_crowd

_WORK_FOR_A_WALK = 6
_VERDICTS_IN_A_BLOCK = 1 << 16


@kernel
def _note_verdicts(trees: Trees, matrix: Matrix, block: Block, crowd: Array, verdicts: Array) -> None:
    tree, next_row = block.first_tree, block.first_row
    while tree < block.stop_tree:
        n_walkers, tree, next_row = walk_crowd(trees, matrix, block, crowd, tree, next_row)
        for walker in range(n_walkers):
            its_tree, answer = crowd[TREE, walker], trees.nodes[crowd[LEAF, walker]].value
            verdicts[crowd[ROW, walker] - unsigned(block.first_row), its_tree] = answer


@kernel
def _harden(trees: Trees, nodes: Array) -> None:
    for tree in range(len(trees.node_starts) - 1):
        for node in nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]:
            if node.step < 0 and trees.n_classes > 2:
                node.value = top_class(node.value, trees.mixtures, trees.mixture_starts[tree])
            elif node.step < 0:
                node.value = node.value > 0.5


def with_verdicts(trees: Trees) -> Trees:
    """The trees with a verdict in each leaf, as the functions below take them."""
    if trees.n_classes == 0:
        return trees
    nodes = trees.nodes.copy()
    _harden(trees, nodes)
    return trees._replace(nodes=nodes)


@kernel
def _add_weights(verdicts: Array, weights: Array, votes: Array) -> None:
    for member in range(len(weights)):
        for row in range(len(votes)):
            votes[row, np.uint32(verdicts[row, member])] += weights[member]


@inlined
def _weight_up_to(verdicts: Array, row: int, weights: Array, limit: float) -> float:
    sums, n_whole = repeat(0.0), len(weights) // LANES * LANES
    for first in range(0, n_whole, LANES):
        sums += where(load(verdicts, (row, first)) <= limit, load(weights, first), 0.0)
    weight = total(sums)
    for member in range(n_whole, len(weights)):
        weight += where(verdicts[row, unsigned(member)] <= limit, weights[unsigned(member)], 0.0)
    return weight


@kernel
def fill_medians(verdicts: Array, weights: Array, medians: Array) -> None:
    """By row, the least verdict with half the weight at or below it, among the first len(weights)."""
    for row in range(len(medians)):
        half, too_low, median = _weight_up_to(verdicts, row, weights, np.inf) / 2, -np.inf, np.inf
        # Each verdict that is tried narrows the range, so about 2 log(members) are, with no sort.
        for member in range(len(weights)):
            verdict = verdicts[row, member]
            if (too_low < verdict) & (verdict < median):
                is_enough = _weight_up_to(verdicts, row, weights, verdict) >= half
                too_low, median = where(is_enough, too_low, verdict), where(is_enough, verdict, median)
        medians[row] = median


def _by_blocks(take: Callable[[Array, slice], None], trees: Trees, values: Array, n_jobs: int | None) -> None:
    """Hand over the verdicts, as rows by trees, for as many rows at a time as stay in cache."""
    matrix, n_rows, n_trees = as_matrix(values), len(values), count_trees(trees)
    block_rows = 64 * max(1, _VERDICTS_IN_A_BLOCK // (64 * n_trees))

    def walk(first: int) -> None:
        stop = min(first + block_rows, n_rows)
        verdicts = np.empty((stop - first, n_trees))
        _note_verdicts(trees, matrix, Block(first, stop, 0, n_trees, EVERY_ROW), own_crowd(), verdicts)
        take(verdicts, slice(first, stop))

    run_tasks(walk, range(0, n_rows, block_rows), n_jobs, n_rows * n_trees * _WORK_FOR_A_WALK)


def tree_verdicts(tree: Trees, values: Array, n_jobs: int | None) -> Array:
    """One tree's verdict on each row."""
    verdicts = np.empty((len(values), 1))
    _by_blocks(lambda block, rows: np.copyto(verdicts[rows], block), tree, values, n_jobs)
    return verdicts[:, 0]


def weighted_votes(trees: Trees, weights: Array, values: Array, n_jobs: int | None) -> Array:
    """By row and class, the weight of the trees that vote for it."""
    votes = np.zeros((len(values), trees.n_classes))
    _by_blocks(lambda block, rows: _add_weights(block, weights, votes[rows]), trees, values, n_jobs)
    return votes


def weighted_medians(trees: Trees, weights: Array, values: Array, n_jobs: int | None) -> Array:
    """By row, the weighted median of the trees' numbers."""
    medians = np.empty(len(values))
    _by_blocks(lambda block, rows: fill_medians(block, weights, medians[rows]), trees, values, n_jobs)
    return medians
