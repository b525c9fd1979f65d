"""Skip the splits that pruning by impurity decrease, or to a number of leaves, is sure to undo.

A tree that always splits its most promising leaf reaches a split only after those above it. So it takes
splits in the order of their *priority*: the least gain on the way down, on a log scale. Once `max_splits`
splits have some priority or more, none of a lower priority will be taken.

A search that is skipped draws no features, so a tree that draws them goes on with other random numbers.
"""

import numpy as np

from bagwood.runtime.arrays import signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.cart.fast.applicability import Shortcuts
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import CartParams, Criterion
from bagwood.trees.cart.workspace import PRIORITY_SHIFT, Record

# Pruning works from the stored leaves, so its decreases differ from the grower's gains by rounding.
_MARGIN = 0.999


@inlined
def is_within_budget(budget: Record, pending: Record) -> bool:
    """Whether pruning may yet keep a split of this node. That is always so for a root."""
    return pending.priority >= budget.least_priority


@inlined
def admit_split(
    shortcuts: Shortcuts, budget: Record, params: CartParams, pending: Record, node: NodeStats, gain: float
) -> bool:
    """Whether pruning may keep this split. If so it is counted, and its children inherit its priority."""
    will_be_pruned = (params.max_splits > 0) | (params.min_decrease > 0)
    if not (will_be_pruned & shortcuts.pre_pruning):
        return True
    if pending.depth == 0:
        _start_budget(budget, params.max_splits, params.min_decrease * node.weight)
    # Of two classes only one is scored, which gives half the decrease in Gini.
    is_halved = (params.criterion == Criterion.GINI) & (node.n_weight_channels == 2)
    decrease = 2 * gain if is_halved else gain
    pending.priority = min(_priority(decrease), signed(pending.priority))
    if not is_within_budget(budget, pending):
        return False
    if params.max_splits:
        _count_split(budget, params.max_splits, signed(pending.priority))
    return True


@inlined
def _priority(decrease: float) -> int:
    return signed(np.float64(abs(decrease)).view(np.int64)) >> PRIORITY_SHIFT


@inlined
def _start_budget(budget: Record, max_splits: int, least_decrease: float) -> None:
    budget.least_priority = _priority(least_decrease * _MARGIN)
    budget.n_splits = 0
    if max_splits:
        counts = budget.splits_by_priority
        for priority in range(len(counts)):
            counts[priority] = 0


@inlined
def _count_split(budget: Record, max_splits: int, priority: int) -> None:
    """Then raise `least_priority` for as long as `max_splits` splits remain at or above it."""
    counts = budget.splits_by_priority
    counts[unsigned(priority)] += 1
    budget.n_splits += 1
    while budget.n_splits - counts[budget.least_priority] >= max_splits:
        budget.n_splits -= counts[budget.least_priority]
        budget.least_priority += 1
