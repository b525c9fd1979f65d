"""Combine members of unequal weight: classes by a weighted vote, and numbers by a weighted median.

A member's verdict on a row is a number, or the position of the one class that it votes for.
"""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, Lanes, count, lane, load, repeat, where
from bagwood.trees.format.leaves import top_class
from bagwood.trees.format.trees import Trees
from bagwood.trees.predict.leaf_values import hand_over_answers


@kernel
def _harden(trees: Trees, nodes: Array) -> None:
    for tree in range(len(trees.node_starts) - 1):
        for node in nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]:
            if node.left_offset < 0 and trees.n_classes > 2:
                node.value = top_class(node.value, trees.leaf_vectors, trees.leaf_vector_starts[tree])
            elif node.left_offset < 0:
                node.value = node.value > 0.5


def with_hard_predictions(trees: Trees) -> Trees:
    """The trees with a verdict in each leaf, as the functions below take them."""
    if trees.n_classes == 0:
        return trees
    nodes = trees.nodes.copy()
    _harden(trees, nodes)
    return trees._replace(nodes=nodes)


@kernel
def _add_weights(verdicts: Array, weights: Array, votes: Array) -> None:
    for member in range(len(weights)):
        own, weight = verdicts[member], weights[member]
        for row in range(len(votes)):
            votes[row, np.uint32(own[row])] += weight


@inlined
def _weigh_up_to(verdicts: Array, row: int, weights: Array, limits: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """For eight rows: the weight at or below a limit, and the nearest verdict on each side of it."""
    weight, below, above = repeat(0.0), repeat(-np.inf), repeat(np.inf)
    for member in range(len(weights)):
        own = load(verdicts, (member, row))
        weight = where(own <= limits, weight + weights[member], weight)
        below = where(own <= limits, max(own, below), below)
        above = where(own > limits, min(own, above), above)
    return weight, below, above


@kernel
def fill_medians(verdicts: Array, weights: Array, medians: Array) -> None:
    """By row, the least verdict with half the weight at or below it, among the first len(weights).

    `verdicts` is by member and row, with lanes to spare. Halving the range in which the median lies
    needs no sort and no branch, and so eight rows go at once.
    """
    for row in range(0, len(medians), LANES):
        whole, high, _ = _weigh_up_to(verdicts, row, weights, repeat(np.inf))
        low = repeat(np.inf)
        for member in range(len(weights)):
            low = min(load(verdicts, (member, row)), low)
        while count(low < high):
            middle = max(low * 0.5 + high * 0.5, low)
            weight, below, above = _weigh_up_to(verdicts, row, weights, where(middle < high, middle, low))
            is_enough = weight >= whole * 0.5
            low, high = where(is_enough, low, above), where(is_enough, below, high)
        for place in range(min(LANES, len(medians) - row)):
            medians[row + place] = lane(low, place)


def hard_predictions(tree: Trees, values: Array, n_jobs: int | None) -> Array:
    """One tree's verdict on each row."""
    verdicts = np.empty(len(values))
    hand_over_answers(lambda block, rows: np.copyto(verdicts[rows], block[0, :-LANES]), tree, values, n_jobs)
    return verdicts


def weighted_votes(trees: Trees, weights: Array, values: Array, n_jobs: int | None) -> Array:
    """By row and class, the weight of the trees that vote for it."""
    votes = np.zeros((len(values), trees.n_classes))
    hand_over_answers(lambda block, rows: _add_weights(block, weights, votes[rows]), trees, values, n_jobs)
    return votes


def weighted_medians(trees: Trees, weights: Array, values: Array, n_jobs: int | None) -> Array:
    """By row, the weighted median of the trees' numbers."""
    medians = np.empty(len(values))
    hand_over_answers(lambda block, rows: fill_medians(block, weights, medians[rows]), trees, values, n_jobs)
    return medians
