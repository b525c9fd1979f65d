"""C4.5's error-based pruning (Quinlan 1993).

From the bottom up, each subtree becomes whichever of these has the fewest estimated errors:

    a leaf                   subtree replacement
    its heaviest branch      subtree raising: that branch then gets all of the node's cases
    itself
"""

import math
from typing import Any, NamedTuple

from bagwood.runtime.arrays import signed
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.trees.multiway.partition import (
    enter,
    enter_child,
    enter_next,
    store_class_weights,
    sum_class_weights,
)
from bagwood.trees.multiway.workspace import NONE, TOLERANCE, MultiwayWorkspace, is_halted
from bagwood.trees.ranks.table import Ranks

# A larger tree is preferred to a smaller only if it saves this many estimated errors.
_LEAST_SAVING = 0.1 + TOLERANCE


class ConfidenceFactor(NamedTuple):
    probability: float  # that a leaf's true error rate is above its estimate
    z: float  # the standard normal distribution has that probability above this


@kernel
def prune(work: MultiwayWorkspace, table: Ranks, confidence: ConfidenceFactor) -> None:
    """Send the cases down again, and prune each node on the way back up."""
    index = signed(0)
    is_descending = True
    while not is_halted(work):
        node = work.nodes[index]
        if is_descending:
            store_class_weights(work, node, sum_class_weights(work, index))
            node.subtree_errors = 0.0
            child = enter_child(work, table, index, True)
            is_descending = child != NONE
            if is_descending:
                index = child
            continue

        was_raised = _prune_node(work, table, node, confidence)
        if was_raised:
            # The raised subtree has new cases, and is pruned again.
            is_descending = True
        elif index == 0:
            return
        else:
            work.nodes[node.parent].subtree_errors += node.subtree_errors
            sibling = enter(work, signed(node.sibling))
            is_descending = sibling != NONE
            index = sibling if is_descending else signed(node.parent)


@inlined
def _prune_node(work: MultiwayWorkspace, table: Ranks, node: Any, confidence: ConfidenceFactor) -> bool:
    """Prune a node whose children are done. Says whether a subtree was raised into its place."""
    errors_as_leaf = estimated_errors(node.weight, node.leaf_errors, confidence)
    heaviest = NONE if node.feature == NONE else _heaviest_child(work, node)
    if heaviest != NONE:
        errors_if_raised = _errors_if_raised(work, table, node, heaviest, confidence)
        beats_leaf = errors_as_leaf >= min(node.subtree_errors, errors_if_raised) + _LEAST_SAVING
        beats_raising = errors_if_raised >= node.subtree_errors + _LEAST_SAVING
        if beats_leaf and beats_raising:
            return False
        if beats_leaf:
            raised = work.nodes[heaviest]
            node.feature = raised.feature
            node.cut = raised.cut
            node.threshold = raised.threshold
            node.first_child = raised.first_child
            return True
    node.feature = NONE
    node.subtree_errors = errors_as_leaf
    return False


@inlined
def _heaviest_child(work: MultiwayWorkspace, node: Any) -> int:
    """Of children that weigh the same, the last."""
    heaviest = NONE
    child = signed(node.first_child)
    while child != NONE:
        child_node = work.nodes[child]
        has_cases = child_node.start != child_node.stop
        if has_cases and (heaviest == NONE or child_node.weight > work.nodes[heaviest].weight - TOLERANCE):
            heaviest = child
        child = child_node.sibling
    return heaviest


@inlined
def _errors_if_raised(
    work: MultiwayWorkspace, table: Ranks, node: Any, child: int, confidence: ConfidenceFactor
) -> float:
    """The estimated errors of a child's subtree on all of the node's cases. Stops once they are too many."""
    child_node = work.nodes[child]
    child_node.start, child_node.stop = node.start, node.stop
    child_node.first_free = node.first_free
    errors = 0.0
    index = child
    while index != NONE and errors <= node.subtree_errors + _LEAST_SAVING:
        reached = work.nodes[index]
        if reached.feature == NONE:
            sum_class_weights(work, index)
            errors += estimated_errors(reached.weight, reached.leaf_errors, confidence)
        index = enter_next(work, table, index, child, True)
    return errors


@kernel
def estimated_errors(weight: float, errors: float, confidence: ConfidenceFactor) -> float:
    """A leaf's estimated errors: its weight times an upper confidence bound on its error rate."""
    if weight < TOLERANCE:
        return 0.0
    extra = _extra_errors(weight, max(errors, 1.0), confidence.z)
    if errors < 1:
        # The normal approximation is poor here, so interpolate between no error and one. With none, the
        # binomial bound p is exact: (1 - p)**weight = confidence.probability.
        extra_at_zero = -weight * math.expm1(math.log(confidence.probability) / weight)
        extra = extra_at_zero + errors * (extra - extra_at_zero)
    return errors + extra


@inlined
def _extra_errors(weight: float, errors: float, z: float) -> float:
    """How far the upper Wilson bound, with a continuity correction, lies above the errors seen."""
    if errors + 0.5 >= weight:
        return max(weight - errors, 0.0)
    rate = (errors + 0.5) / weight
    shrinkage = z * z / weight
    half_width = z * math.sqrt((rate * (1 - rate) + shrinkage / 4) / weight)
    bound = (rate + shrinkage / 2 + half_width) / (1 + shrinkage)
    return bound * weight - errors
