"""The shape of grown trees: parents, depths, and sums over subtrees from the leaves up.

A node always comes after its parent.
"""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.trees.format.leaves import add_leaf_value
from bagwood.trees.format.nodes import is_split, leaf_weight, left_child
from bagwood.trees.format.trees import Trees


def node_parents(nodes: Array) -> Array:
    """Each node's parent. A root has -1."""
    splits = np.flatnonzero(is_split(nodes))
    children = left_child(nodes.take(splits), splits)
    parents = np.full(len(nodes), -1)
    parents[children] = parents[children + 1] = splits
    return parents


@kernel
def _fill_depths(nodes: Array, depths: Array) -> None:
    for index in range(len(nodes)):
        if is_split(nodes[index]):
            left = left_child(nodes[index], index)
            depths[left] = depths[left + 1] = depths[index] + 1


def node_depths(nodes: Array) -> Array:
    """Each node's distance from its root."""
    depths = np.zeros(len(nodes), np.int32)
    _fill_depths(nodes, depths)
    return depths


@kernel
def _fill_post_order(nodes: Array, to_visit: Array, order: Array) -> None:
    """Visit a node, its right subtree and then its left, and write that down backwards."""
    to_visit[0] = 0
    n_to_visit = 1
    for place in range(len(nodes) - 1, -1, -1):
        n_to_visit -= 1
        index = to_visit[n_to_visit]
        order[place] = index
        if is_split(nodes[index]):
            left = left_child(nodes[index], index)
            to_visit[n_to_visit] = left
            to_visit[n_to_visit + 1] = left + 1
            n_to_visit += 2


def post_order(tree: Trees) -> tuple[Array, Array]:
    """One tree's nodes with children before their parent, and a stack for sums over its subtrees.

    In that order, call `push_leaf` at each leaf and `join_subtrees` at each split. A row of the stack holds
    the weighted sum of each of the `n_values`, and last the weight.
    """
    stack_size = int(node_depths(tree.nodes).max()) + 2
    order = np.empty(len(tree.nodes), np.int64)
    _fill_post_order(tree.nodes, np.empty(stack_size, np.int64), order)
    return order, np.zeros((stack_size, tree.n_values + 1))


@inlined
def push_leaf(tree: Trees, index: int, stack: Array, height: int) -> None:
    """Write a leaf's in-bag sums, divided by the tree's scale, to the empty row at `height`."""
    leaf = tree.nodes[index]
    weight = leaf_weight(leaf)
    add_leaf_value(tree.leaf_kind, leaf.value / tree.scale, tree.leaf_vectors, 0, weight, stack, height)
    stack[height, -1] = weight


@inlined
def join_subtrees(stack: Array, height: int) -> None:
    """Add the sums at `height` to those below, and clear them."""
    for column in range(stack.shape[1]):
        stack[height - 1, column] += stack[height, column]
        stack[height, column] = 0.0
