"""Combine members of unequal weight: classes by a weighted vote, and numbers by a weighted median.

A member's prediction for a row is hard: a number, or the index of the one class that it votes for.
"""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, Lanes, count, lane, load, repeat, where
from bagwood.trees.format.leaves import NUMBER, hard_prediction
from bagwood.trees.format.nodes import is_leaf
from bagwood.trees.format.trees import Trees
from bagwood.trees.predict.leaf_values import visit_leaf_values


@kernel
def _harden(trees: Trees, nodes: Array) -> None:
    for tree in range(len(trees.node_starts) - 1):
        tree_start = trees.leaf_vector_starts[tree]
        for node in nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]:
            if is_leaf(node):
                node.value = hard_prediction(trees.leaf_kind, node.value, trees.leaf_vectors, tree_start)


def with_hard_predictions(trees: Trees) -> Trees:
    """The trees with a hard prediction in each leaf, as the functions below take them."""
    if trees.leaf_kind == NUMBER:
        return trees
    nodes = trees.nodes.copy()
    _harden(trees, nodes)
    return trees._replace(nodes=nodes)


def hard_predictions(tree: Trees, values: Array, n_jobs: int | None) -> Array:
    """One tree's prediction for each row."""
    predictions = np.empty(len(values))

    def copy_block(leaf_values: Array, rows: slice) -> None:
        predictions[rows] = leaf_values[0, :-LANES]

    visit_leaf_values(copy_block, tree, values, n_jobs)
    return predictions


@kernel
def _add_weights(predictions: Array, weights: Array, votes: Array) -> None:
    for member in range(len(weights)):
        classes = predictions[member]
        weight = weights[member]
        for row in range(len(votes)):
            votes[row, np.uint32(classes[row])] += weight


def weighted_votes(trees: Trees, weights: Array, values: Array, n_jobs: int | None) -> Array:
    """The weight of the trees that vote for each class, as (n_rows, n_classes)."""
    votes = np.zeros((len(values), trees.n_values))
    visit_leaf_values(lambda block, rows: _add_weights(block, weights, votes[rows]), trees, values, n_jobs)
    return votes


@inlined
def _weigh_up_to(predictions: Array, row: int, weights: Array, limits: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """For eight rows: the weight at or below a limit, and the nearest prediction on each side of it."""
    weight = repeat(0.0)
    below = repeat(-np.inf)
    above = repeat(np.inf)
    for member in range(len(weights)):
        own = load(predictions, (member, row))
        weight = where(own <= limits, weight + weights[member], weight)
        below = where(own <= limits, max(own, below), below)
        above = where(own > limits, min(own, above), above)
    return weight, below, above


@kernel
def fill_medians(predictions: Array, weights: Array, medians: Array) -> None:
    """By row, the least prediction with half the weight at or below it, among the first len(weights).

    `predictions` is (n_members, n_rows + LANES). Halving the range in which the median lies needs no sort and
    no branch, and so eight rows go at once.
    """
    for row in range(0, len(medians), LANES):
        total_weight, high, _ = _weigh_up_to(predictions, row, weights, repeat(np.inf))
        low = repeat(np.inf)
        for member in range(len(weights)):
            low = min(load(predictions, (member, row)), low)
        while count(low < high):
            # The limit must be in [low, high), even if the midpoint rounds or is NaN.
            middle = max(low * 0.5 + high * 0.5, low)
            limit = where(middle < high, middle, low)
            weight, below, above = _weigh_up_to(predictions, row, weights, limit)
            is_enough = weight >= total_weight * 0.5
            low = where(is_enough, low, above)
            high = where(is_enough, below, high)
        for place in range(min(LANES, len(medians) - row)):
            medians[row + place] = lane(low, place)


def weighted_medians(trees: Trees, weights: Array, values: Array, n_jobs: int | None) -> Array:
    """By row, the weighted median of the trees' numbers."""
    medians = np.empty(len(values))
    visit_leaf_values(lambda block, rows: fill_medians(block, weights, medians[rows]), trees, values, n_jobs)
    return medians
