"""The impurity that each split removed from its in-bag rows, and each feature's part of it."""

import math
from typing import Any

import numpy as np
from scipy.special import xlogy

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.threads import run_tasks
from bagwood.trees.cart.params import Criterion, uses_logarithms
from bagwood.trees.format.nodes import FLAG_BITS
from bagwood.trees.format.topology import join_subtrees, post_order, push_leaf
from bagwood.trees.format.trees import Trees, count_trees, slice_trees


def impurity_importances(trees: Trees, n_features: int, criterion: Criterion, n_jobs: int | None) -> Array:
    """Each feature's share of a tree's impurity decrease, averaged over the trees that have any."""

    def shares(number: int) -> tuple[Array, Array]:
        tree = slice_trees(trees, number, number + 1)
        by_feature = _as_shares(
            np.bincount(
                tree.nodes["feature_and_flags"] >> FLAG_BITS, impurity_decreases(tree, criterion), n_features
            )
        )
        # A tree tests few of a wide table's features, and only those are kept.
        return (tested := np.flatnonzero(by_feature)), by_feature[tested]

    totals = np.zeros(n_features)
    for tested, found in run_tasks(shares, range(count_trees(trees)), n_jobs, 10 * len(trees.nodes)):
        totals[tested] += found
    return _as_shares(totals)


@inlined
def _decrease(left: Array, right: Array, by_entropy: bool) -> float:
    """The weighted impurity of two sides together, less that of each."""
    weight, decrease = left[-1] + right[-1], 0.0
    for column in range(len(left) - 1):
        left_mean, right_mean = left[column] / left[-1], right[column] / right[-1]
        if by_entropy:
            mean = (left[column] + right[column]) / weight
            decrease += left[column] * math.log(left_mean / mean) if left_mean > 0 else 0.0
            decrease += right[column] * math.log(right_mean / mean) if right_mean > 0 else 0.0
        else:
            decrease += (left_mean - right_mean) ** 2 * left[-1] * right[-1] / weight
    return max(decrease, 0.0)


@kernel
def _fill_decreases(tree: Trees, by_entropy: bool, order: Array, stack: Array, decreases: Array) -> None:
    height = 0
    for index in order:
        if tree.nodes[index].left_offset > 0:
            height -= 1
            decreases[index] = _decrease(stack[height - 1], stack[height], by_entropy)
            join_subtrees(stack, height)
        else:
            push_leaf(tree, index, stack, height)
            height += 1


def impurity_decreases(tree: Trees, criterion: Criterion) -> Array:
    """By node of one tree, the weighted impurity that its split removed, in the tree's unit."""
    decreases = np.zeros(len(tree.nodes))
    _fill_decreases(tree, uses_logarithms(criterion), *post_order(tree), decreases)
    return decreases


def _as_shares(amounts: Array) -> Array:
    return amounts / (amounts.sum() or 1.0)


def root_impurity(
    target: Array, weights: Array, are_classes: bool, criterion: Criterion, scale: float
) -> float:
    """For each unit of weight, and summed over the outputs, as the trees measure it."""
    weights = weights / weights.sum()
    impurity: Any = 0.0
    for output in target.reshape(len(weights), -1).T:
        if are_classes:
            shares = np.bincount(output, weights)
            impurity += -xlogy(shares, shares).sum() if uses_logarithms(criterion) else 1 - shares @ shares
        else:
            values = np.where(weights > 0, output, 0) / scale
            mean = weights @ values
            impurity += weights @ (
                xlogy(values, values / (mean or 1)) if uses_logarithms(criterion) else (values - mean) ** 2
            )
    return float(impurity)
