"""What can be read off grown trees without any rows: depths, and the impurity that splits removed."""

import math

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel
from bagwood.runtime.threads import run_tasks
from bagwood.trees.nodes import FLAG_BITS, Trees, add_answer, count_trees, leaf_weight, slice_trees


@kernel
def _fill_depths(nodes: Array, depths: Array) -> None:
    for index in range(len(nodes)):
        if nodes[index].step > 0:
            child = index + nodes[index].step
            depths[child] = depths[child + 1] = depths[index] + 1


def node_parents(nodes: Array) -> Array:
    """Each node's parent. A root has -1."""
    parents, splits = np.full(len(nodes), -1), np.flatnonzero(nodes["step"] > 0)
    children = splits + nodes["step"][splits]
    parents[children] = parents[children + 1] = splits
    return parents


def node_depths(nodes: Array) -> Array:
    """Each node's distance from its root."""
    depths = np.zeros(len(nodes), np.int32)
    _fill_depths(nodes, depths)
    return depths


@kernel
def _fill_post_order(nodes: Array, to_visit: Array, order: Array) -> None:
    """Visit a node, its right subtree and then its left, and write that down backwards."""
    to_visit[0], n_to_visit = 0, 1
    for place in range(len(nodes) - 1, -1, -1):
        n_to_visit -= 1
        order[place] = index = to_visit[n_to_visit]
        if nodes[index].step > 0:
            to_visit[n_to_visit] = index + nodes[index].step
            to_visit[n_to_visit + 1] = to_visit[n_to_visit] + 1
            n_to_visit += 2


def post_order(tree: Trees) -> tuple[Array, Array]:
    """One tree's nodes with children before their parent, and a stack for sums over its subtrees.

    A row of the stack has a column for each class, or one for a number, and last one for the weight.
    """
    depth, order = int(node_depths(tree.nodes).max()), np.empty(len(tree.nodes), np.int64)
    _fill_post_order(tree.nodes, np.empty(depth + 2, np.int64), order)
    return order, np.zeros((depth + 2, max(tree.n_classes, 1) + 1))


@inlined
def push_leaf(tree: Trees, index: int, stack: Array, height: int) -> None:
    weight, answer = leaf_weight(tree.nodes[index]), tree.nodes[index].value / tree.unit
    add_answer(tree.n_classes, answer, tree.mixtures, 0, weight, stack, height)
    stack[height, -1] = weight


@inlined
def join_subtrees(stack: Array, height: int) -> None:
    """Add the sums at `height` to those below, and clear them."""
    for column in range(stack.shape[1]):
        stack[height - 1, column] += stack[height, column]
        stack[height, column] = 0.0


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
        if tree.nodes[index].step > 0:
            height -= 1
            decreases[index] = _decrease(stack[height - 1], stack[height], by_entropy)
            join_subtrees(stack, height)
        else:
            push_leaf(tree, index, stack, height)
            height += 1


def impurity_decreases(tree: Trees, by_entropy: bool) -> Array:
    """By node of one tree, the weighted impurity that its split removed, in the tree's unit."""
    decreases = np.zeros(len(tree.nodes))
    _fill_decreases(tree, by_entropy, *post_order(tree), decreases)
    return decreases


def impurity_importances(trees: Trees, n_features: int, by_entropy: bool, n_jobs: int | None) -> Array:
    """Each feature's share of a tree's impurity decrease, averaged over the trees that have any."""

    def shares(number: int) -> tuple[Array, Array]:
        tree = slice_trees(trees, number, number + 1)
        by_feature = _as_shares(
            np.bincount(tree.nodes["test"] >> FLAG_BITS, impurity_decreases(tree, by_entropy), n_features)
        )
        # A tree tests few of a wide table's features, and only those are kept.
        return (tested := np.flatnonzero(by_feature)), by_feature[tested]

    totals = np.zeros(n_features)
    for tested, found in run_tasks(shares, range(count_trees(trees)), n_jobs, 10 * len(trees.nodes)):
        totals[tested] += found
    return _as_shares(totals)


def _as_shares(amounts: Array) -> Array:
    return amounts / (amounts.sum() or 1.0)
