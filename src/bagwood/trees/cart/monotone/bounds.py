"""Pass bounds down a tree, and clip its leaves to them. Bounds and means are divided by the trees' scale."""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.threads import run_tasks
from bagwood.trees.cart.missing_values import PRESENT_VERSUS_MISSING
from bagwood.trees.format.nodes import feature_of, is_split, leaf_weight, left_child
from bagwood.trees.format.trees import Trees, count_trees, slice_trees

LOW, HIGH = range(2)
_WORK_FOR_A_NODE = 15  # nanoseconds


def new_bounds(n_nodes: int) -> Array:
    """By node, its LOW and HIGH bound. Only the root's are written."""
    bounds = np.empty((n_nodes, 2))
    bounds[0] = -np.inf, np.inf
    return bounds


@inlined
def bound_children(bounds: Array, parent: int, left: int, direction: int, middle: float) -> None:
    """Give a split's children its bounds, which they divide at `middle` unless `direction` is 0."""
    low, high = bounds[parent, LOW], bounds[parent, HIGH]
    middle = min(max(middle, low), high)
    bounds[left, LOW] = middle if direction < 0 else low
    bounds[left, HIGH] = middle if direction > 0 else high
    bounds[left + 1, LOW] = middle if direction > 0 else low
    bounds[left + 1, HIGH] = middle if direction < 0 else high


def clip_leaves(trees: Trees, directions: Array | None, n_jobs: int | None) -> None:
    """Make trees of numbers or of two classes monotone, in place. Without `directions`, do nothing."""
    if directions is None:
        return

    def clip_tree(number: int) -> None:
        nodes = slice_trees(trees, number, number + 1).nodes
        means, weights = np.empty((2, len(nodes)))
        _fill_means(nodes, trees.scale, means, weights)
        _clip_to_bounds(nodes, trees.scale, directions, means, new_bounds(len(nodes)))

    run_tasks(clip_tree, range(count_trees(trees)), n_jobs, _WORK_FOR_A_NODE * len(trees.nodes))


@kernel
def _fill_means(nodes: Array, scale: float, means: Array, weights: Array) -> None:
    for index in range(len(nodes) - 1, -1, -1):  # children before their parents
        node = nodes[index]
        if is_split(node):
            left = left_child(node, index)
            right = left + 1
            weights[index] = weights[left] + weights[right]
            means[index] = (means[left] * weights[left] + means[right] * weights[right]) / weights[index]
        else:
            weights[index] = leaf_weight(node)
            means[index] = node.value / scale


@kernel
def _clip_to_bounds(nodes: Array, scale: float, directions: Array, means: Array, bounds: Array) -> None:
    for index in range(len(nodes)):
        node = nodes[index]
        if is_split(node):
            left = left_child(node, index)
            direction = 0 if node.value == PRESENT_VERSUS_MISSING else directions[feature_of(node)]
            bound_children(bounds, index, left, direction, (means[left] + means[left + 1]) / 2)
        else:
            node.value = min(max(node.value, bounds[index, LOW] * scale), bounds[index, HIGH] * scale)
