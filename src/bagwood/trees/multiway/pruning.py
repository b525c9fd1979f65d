"""C4.5's error-based pruning: replace a subtree by a leaf, or by its heaviest branch."""

import math
from typing import Any, NamedTuple

from bagwood.runtime.arrays import signed
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.trees.multiway.partition import count_classes, enter, enter_child, enter_next, keep_tally
from bagwood.trees.multiway.workspace import NONE, TOLERANCE, Draft, is_halted
from bagwood.trees.ranks.table import Ranks

# The smaller tree is kept unless it is charged more than this many errors extra.
_PREFERENCE = 0.1 + TOLERANCE


class Confidence(NamedTuple):
    level: float
    z: float  # the normal distribution has `level` above this


@inlined
def _added_by_wilson(weight: float, errors: float, z: float) -> float:
    """How far the upper Wilson bound, with a continuity correction, lies above the errors seen."""
    if errors + 0.5 >= weight:
        return max(weight - errors, 0.0)
    rate, pull = (errors + 0.5) / weight, z * z / weight
    bound = (rate + pull / 2 + z * math.sqrt((rate * (1 - rate) + pull / 4) / weight)) / (1 + pull)
    return bound * weight - errors


@kernel
def charge(weight: float, errors: float, confidence: Confidence) -> float:
    """A pessimistic estimate of a leaf's errors."""
    if weight < TOLERANCE:
        return 0.0
    added = _added_by_wilson(weight, max(errors, 1.0), confidence.z)
    if errors < 1:
        # The normal approximation is poor here. With no error, the binomial bound has a closed form.
        exact = -weight * math.expm1(math.log(confidence.level) / weight)
        added = exact + errors * (added - exact)
    return errors + added


@inlined
def _heaviest_child(draft: Draft, node: Any) -> int:
    heaviest, child = NONE, signed(node.first_child)
    while child != NONE:
        rival = draft.nodes[child]
        if rival.start != rival.stop and (
            heaviest == NONE or rival.weight > draft.nodes[heaviest].weight - TOLERANCE
        ):
            heaviest = child
        child = rival.sibling
    return heaviest


@inlined
def _charge_if_raised(draft: Draft, table: Ranks, node: Any, branch: int, confidence: Confidence) -> float:
    """A branch's charge given all its parent's cases. Counting stops once it has clearly lost."""
    top = draft.nodes[branch]
    top.start, top.stop, top.free = node.start, node.stop, node.free
    index, total = branch, 0.0
    while index != NONE and total <= node.cost + _PREFERENCE:
        reached = draft.nodes[index]
        if reached.feature == NONE:
            count_classes(draft, index)
            total += charge(reached.weight, reached.errors, confidence)
        index = enter_next(draft, table, index, branch, True)
    return total


@inlined
def _settle(draft: Draft, table: Ranks, node: Any, confidence: Confidence) -> bool:
    """Prune a node whose children are done. True means that it took a branch's place and must be redone."""
    as_leaf = charge(node.weight, node.errors, confidence)
    branch = NONE if node.feature == NONE else _heaviest_child(draft, node)
    if branch != NONE:
        raised = _charge_if_raised(draft, table, node, branch, confidence)
        if as_leaf >= min(node.cost, raised) + _PREFERENCE:
            if raised >= node.cost + _PREFERENCE:
                return False
            top = draft.nodes[branch]
            node.feature, node.cut, node.threshold = top.feature, top.cut, top.threshold
            node.first_child = top.first_child
            return True
    node.feature, node.cost = NONE, as_leaf
    return False


@kernel
def prune(draft: Draft, table: Ranks, confidence: Confidence) -> None:
    """Send the cases down again, and settle each node on the way back up."""
    index, is_arriving = signed(0), True
    while not is_halted(draft):
        node = draft.nodes[index]
        if is_arriving:
            keep_tally(draft, node, count_classes(draft, index))
            node.cost = 0.0
            child = enter_child(draft, table, index, True)
            index, is_arriving = (index, False) if child == NONE else (child, True)
        elif _settle(draft, table, node, confidence):
            is_arriving = True
        elif index == 0:
            return
        else:
            draft.nodes[node.parent].cost += node.cost
            sibling = enter(draft, signed(node.sibling))
            index, is_arriving = (signed(node.parent), False) if sibling == NONE else (sibling, True)
