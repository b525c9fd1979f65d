"""Monotone constraints.

A cut on a constrained feature must order its children's steps. The midpoint of those then bounds every
leaf below: from above on one side, and from below on the other. So no later split can undo the order.
"""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import Lanes
from bagwood.trees.boosting.histograms import hessian_in
from bagwood.trees.boosting.records import NO_CHILD, BinnedFeature, BoostingCut, BoostingNode, RoundState


@inlined
def bounded(steps: Lanes, node: BoostingNode) -> Lanes:
    """Steps, or one step, brought within a node's bounds."""
    return min(max(steps, node.lowest), node.highest)


@inlined
def bounded_score(gradients: Lanes, hessians: Lanes, node: BoostingNode) -> tuple[Lanes, Lanes]:
    """Twice the fall in the loss from the best step within a node's bounds, and that step.

    Where no bound is met, the step is -G / H and the score is the usual G**2 / H.
    """
    steps = bounded((0.0 - gradients) / hessians, node)
    return (0.0 - steps) * (gradients * 2.0 + hessians * steps), steps


@inlined
def pass_bounds_down(
    nodes: Array, index: int, cut: BoostingCut, feature: BinnedFeature, left_step: float, right_step: float
) -> None:
    """Give the children of a split their bounds."""
    parent: BoostingNode = nodes[index]
    left: BoostingNode = nodes[parent.left_child]
    right: BoostingNode = nodes[parent.left_child + 1]
    left.lowest = right.lowest = parent.lowest
    left.highest = right.highest = parent.highest
    only_missing_go_right = cut.position == feature.n_bins - 1
    if only_missing_go_right:
        return
    middle = bounded((bounded(left_step, parent) + bounded(right_step, parent)) / 2, parent)
    if feature.direction > 0:
        left.highest = right.lowest = middle
    elif feature.direction < 0:
        left.lowest = right.highest = middle


@inlined
def remove_bounds(root: BoostingNode) -> None:
    root.lowest = -np.inf
    root.highest = np.inf


@inlined
def bound_leaf_values(nodes: Array, cuts: Array, features: Array, state: RoundState) -> None:
    """Bound a grown tree's values. The bounds are found again, since a leaf need not take Newton's step."""
    # A child comes after its parent, so going backwards gives each split the mean of its leaves.
    for index in range(len(nodes) - 1, -1, -1):
        node: BoostingNode = nodes[index]
        if node.left_child != NO_CHILD:
            left, right = nodes[node.left_child], nodes[node.left_child + 1]
            right_share = hessian_in(right.packed, state) / hessian_in(node.packed, state)
            node.value = left.value + right_share * (right.value - left.value)
    for index in range(len(nodes)):
        node = nodes[index]
        if node.left_child == NO_CHILD:
            node.value = bounded(node.value, node)
        else:
            left, right = nodes[node.left_child], nodes[node.left_child + 1]
            pass_bounds_down(
                nodes, index, cuts[index], features[cuts[index].feature], left.value, right.value
            )
