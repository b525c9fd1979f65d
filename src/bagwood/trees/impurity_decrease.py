"""The impurity that each split of a grown tree removed from its in-bag rows, and each feature's part of it.

Trees do not store their gains, so these are worked out again from the leaves. `cart/criteria.py` derives
the formulas. They take two forms: variance, which serves Gini too, and deviance, which serves entropy too.
"""

import math

import numpy as np
from scipy.special import xlogy

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.threads import run_tasks
from bagwood.trees.cart.params import Criterion, uses_logarithms
from bagwood.trees.format.nodes import feature_of, is_split
from bagwood.trees.format.topology import join_subtrees, post_order, push_leaf
from bagwood.trees.format.trees import Trees, count_trees, slice_trees

_WORK_FOR_A_NODE = 10  # nanoseconds


def impurity_importances(trees: Trees, n_features: int, criterion: Criterion, n_jobs: int | None) -> Array:
    """Each feature's fraction of a tree's impurity decrease, averaged over the trees that have any."""

    def fractions_in_tree(number: int) -> tuple[Array, Array]:
        tree = slice_trees(trees, number, number + 1)
        decreases = np.bincount(feature_of(tree.nodes), impurity_decreases(tree, criterion), n_features)
        fractions = _as_fractions(decreases)
        # A tree tests few of a wide table's features, and only those are kept.
        tested = np.flatnonzero(fractions)
        return tested, fractions[tested]

    work = _WORK_FOR_A_NODE * len(trees.nodes)
    totals = np.zeros(n_features)
    for tested, fractions in run_tasks(fractions_in_tree, range(count_trees(trees)), n_jobs, work):
        totals[tested] += fractions
    return _as_fractions(totals)


def _as_fractions(amounts: Array) -> Array:
    return amounts / (amounts.sum() or 1.0)


def impurity_decreases(tree: Trees, criterion: Criterion) -> Array:
    """By node of one tree, the weighted impurity that its split removed, for targets divided by the scale."""
    order, stack = post_order(tree)
    decreases = np.zeros(len(tree.nodes))
    _fill_decreases(tree, int(criterion), order, stack, decreases)
    return decreases


@kernel
def _fill_decreases(tree: Trees, criterion: int, order: Array, stack: Array, decreases: Array) -> None:
    is_deviance = uses_logarithms(criterion)
    height = 0
    for index in order:
        if is_split(tree.nodes[index]):
            height -= 1
            left, right = stack[height - 1], stack[height]
            decrease = _deviance_decrease(left, right) if is_deviance else _variance_decrease(left, right)
            decreases[index] = max(decrease, 0.0)
            join_subtrees(stack, height)
        else:
            push_leaf(tree, index, stack, height)
            height += 1


@inlined
def _variance_decrease(left: Array, right: Array) -> float:
    """Each side holds the weighted sum of each column, and last its weight."""
    left_weight, right_weight = left[-1], right[-1]
    decrease = 0.0
    for column in range(len(left) - 1):
        difference = left[column] / left_weight - right[column] / right_weight
        decrease += difference**2 * left_weight * right_weight / (left_weight + right_weight)
    return decrease


@inlined
def _deviance_decrease(left: Array, right: Array) -> float:
    """Each side holds the weighted sum of each column, and last its weight."""
    left_weight, right_weight = left[-1], right[-1]
    decrease = 0.0
    for column in range(len(left) - 1):
        mean = (left[column] + right[column]) / (left_weight + right_weight)
        left_mean, right_mean = left[column] / left_weight, right[column] / right_weight
        if left_mean > 0:
            decrease += left[column] * math.log(left_mean / mean)
        if right_mean > 0:
            decrease += right[column] * math.log(right_mean / mean)
    return decrease


def root_impurity(
    target: Array, weights: Array, are_classes: bool, criterion: Criterion, scale: float
) -> float:
    """The impurity of all the rows, for each unit of weight and summed over the outputs.

    The leaves of a tree give only the decreases, so this takes the targets.
    """
    weights = weights / weights.sum()
    impurity = 0.0
    for output in target.reshape(len(weights), -1).T:
        if are_classes:
            impurity += _class_impurity(np.bincount(output, weights), criterion)
        else:
            impurity += _numeric_impurity(np.where(weights > 0, output, 0) / scale, weights, criterion)
    return impurity


def _class_impurity(probabilities: Array, criterion: Criterion) -> float:
    """Entropy, or Gini."""
    if uses_logarithms(criterion):
        return float(-xlogy(probabilities, probabilities).sum())
    return float(1 - probabilities @ probabilities)


def _numeric_impurity(values: Array, weights: Array, criterion: Criterion) -> float:
    """Half the Poisson deviance, or the variance. The weights sum to 1."""
    mean = weights @ values
    if uses_logarithms(criterion):
        return float(weights @ xlogy(values, values / (mean or 1)))
    return float(weights @ (values - mean) ** 2)
