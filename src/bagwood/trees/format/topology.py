"""What can be read off grown trees without any rows: depths, and the impurity that splits removed."""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.trees.format.leaves import add_leaf_value
from bagwood.trees.format.nodes import leaf_weight
from bagwood.trees.format.trees import Trees


@kernel
def _fill_depths(nodes: Array, depths: Array) -> None:
    for index in range(len(nodes)):
        if nodes[index].left_offset > 0:
            child = index + nodes[index].left_offset
            depths[child] = depths[child + 1] = depths[index] + 1


def node_parents(nodes: Array) -> Array:
    """Each node's parent. A root has -1."""
    parents, splits = np.full(len(nodes), -1), np.flatnonzero(nodes["left_offset"] > 0)
    children = splits + nodes["left_offset"][splits]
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
        if nodes[index].left_offset > 0:
            to_visit[n_to_visit] = index + nodes[index].left_offset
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
    weight, answer = leaf_weight(tree.nodes[index]), tree.nodes[index].value / tree.scale
    add_leaf_value(tree.n_classes, answer, tree.leaf_vectors, 0, weight, stack, height)
    stack[height, -1] = weight


@inlined
def join_subtrees(stack: Array, height: int) -> None:
    """Add the sums at `height` to those below, and clear them."""
    for column in range(stack.shape[1]):
        stack[height - 1, column] += stack[height, column]
        stack[height, column] = 0.0
