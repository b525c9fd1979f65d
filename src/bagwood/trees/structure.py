"""What can be read off grown trees without any rows: depths, and the impurity that splits removed."""

import math

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel
from bagwood.runtime.threads import run_tasks
from bagwood.trees.nodes import FLAG_BITS, Trees, add_class_shares, count_trees, leaf_weight, slice_trees


@kernel
def _fill_depths(nodes: Array, depths: Array) -> None:
    for index in range(len(nodes)):
        if nodes[index].step > 0:
            child = index + nodes[index].step
            depths[child] = depths[child + 1] = depths[index] + 1


def node_depths(nodes: Array) -> Array:
    """Each node's distance from its root."""
    depths = np.zeros(len(nodes), np.int32)
    _fill_depths(nodes, depths)
    return depths


@inlined
def _load_leaf(tree: Trees, index: int, sums: Array, row: int) -> None:
    """Fill a row of `sums` with a leaf's weighted class shares or answer, and last its weight."""
    weight, answer = leaf_weight(tree.nodes[index]), tree.nodes[index].value
    for column in range(sums.shape[1]):
        sums[row, column] = 0.0
    if tree.n_classes > 2:
        add_class_shares(answer, tree.mixtures, 0, weight, sums, row)
    elif tree.n_classes == 2:
        sums[row, 0], sums[row, 1] = weight * (1 - answer), weight * answer
    else:
        sums[row, 0] = weight * (answer / tree.unit)
    sums[row, -1] = weight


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
def _fill_decreases(tree: Trees, by_entropy: bool, to_visit: Array, sums: Array, decreases: Array) -> None:
    """Visit children before their parent, with the sums of finished subtrees on a stack."""
    to_visit[0], n_to_visit, n_finished = 0, 1, 0
    while n_to_visit:
        n_to_visit -= 1
        index = to_visit[n_to_visit]
        if index < 0:  # ~index is a split whose two subtrees are finished
            n_finished -= 1
            decreases[~index] = _decrease(sums[n_finished - 1], sums[n_finished], by_entropy)
            for column in range(sums.shape[1]):
                sums[n_finished - 1, column] += sums[n_finished, column]
        elif tree.nodes[index].step > 0:
            child = index + tree.nodes[index].step
            to_visit[n_to_visit], to_visit[n_to_visit + 1], to_visit[n_to_visit + 2] = (
                ~index,
                child + 1,
                child,
            )
            n_to_visit += 3
        else:
            _load_leaf(tree, index, sums, n_finished)
            n_finished += 1


def impurity_decreases(tree: Trees, by_entropy: bool) -> Array:
    """By node of one tree, the weighted impurity that its split removed, in the tree's unit."""
    depth, decreases = int(node_depths(tree.nodes).max()), np.zeros(len(tree.nodes))
    sums = np.empty((depth + 2, max(tree.n_classes, 1) + 1))
    _fill_decreases(tree, by_entropy, np.empty(2 * depth + 3, np.int64), sums, decreases)
    return decreases


def impurity_importances(trees: Trees, n_features: int, by_entropy: bool, n_jobs: int | None) -> Array:
    """Each feature's share of a tree's impurity decrease, averaged over the trees that have any."""

    def shares(number: int) -> Array:
        tree = slice_trees(trees, number, number + 1)
        return _as_shares(
            np.bincount(tree.nodes["test"] >> FLAG_BITS, impurity_decreases(tree, by_entropy), n_features)
        )

    return _as_shares(
        sum(run_tasks(shares, range(count_trees(trees)), n_jobs, 10 * len(trees.nodes)), np.zeros(n_features))
    )


def _as_shares(amounts: Array) -> Array:
    return amounts / (amounts.sum() or 1.0)
