"""Spare the grower the splits that pruning by worth, or to a number of leaves, is sure to undo.

A tree that always splits its most promising leaf reaches a split only after those above it. So it
takes splits in the order of their *grade*: the least gain on the way down, on a log scale. Once
enough splits have some grade, none of a lower grade will be taken.
"""

import numpy as np

from bagwood.runtime.arrays import signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import CartParams, uses_logarithms
from bagwood.trees.cart.workspace import GRADE_SHIFT, CartWorkspace

# Pruning works from the stored leaves, so its worths differ from the grower's by rounding.
_MARGIN = 0.999


@inlined
def _grade(gain: float) -> int:
    return signed(np.float64(abs(gain)).view(np.int64)) >> GRADE_SHIFT


@inlined
def has_budget(params: CartParams) -> bool:
    return (params.max_splits > 0) | (params.min_decrease > 0)


@inlined
def start_budget(work: CartWorkspace, params: CartParams, root: NodeStats) -> None:
    work.budget[0].least_grade, work.budget[0].n_splits = (
        _grade(params.min_decrease * root.weight * _MARGIN),
        0,
    )
    for grade in range(len(work.splits_by_grade) if params.max_splits else 0):
        work.splits_by_grade[grade] = 0


@inlined
def grade_of(params: CartParams, node: NodeStats, gain: float, grade_above: int) -> int:
    # Of two classes only one is scored, which gives half the fall in Gini.
    is_halved = (not uses_logarithms(params.criterion)) & (node.n_weighing == 2)
    return min(_grade(gain * (1 + is_halved)), signed(grade_above))


@inlined
def can_afford(work: CartWorkspace, grade: int) -> bool:
    return grade >= work.budget[0].least_grade


@inlined
def spend(work: CartWorkspace, params: CartParams, grade: int) -> None:
    """Count a split, and give up each lowest grade that the higher ones can do without."""
    if params.max_splits:
        budget, by_grade = work.budget[0], work.splits_by_grade
        by_grade[unsigned(grade)] += 1
        budget.n_splits += 1
        while budget.n_splits - by_grade[budget.least_grade] >= params.max_splits:
            budget.n_splits -= by_grade[budget.least_grade]
            budget.least_grade += 1
