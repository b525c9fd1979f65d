"""The cuts of extra trees: one for each feature, drawn evenly between a node's extreme values."""

import numpy as np

from bagwood.runtime.arrays import signed
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.random import draw_unit
from bagwood.runtime.scaling import LARGEST
from bagwood.trees.cart.histograms import Extent
from bagwood.trees.cart.workspace import FEW_ROWS, GAP, CartWorkspace
from bagwood.trees.ranks.table import Ranks, has_levels, value_of_rank

_WAYS = 8


@inlined
def cut_between(low: float, high: float, share: float) -> float:
    """A threshold `share` of the way from one finite value to a higher one, which separates the two."""
    threshold = (1 - share) * low + share * high
    return threshold if low <= threshold < high else low


@inlined
def _last_rank_up_to(
    work: CartWorkspace, table: Ranks, feature: int, extent: Extent, threshold: float
) -> int:
    """Each load is likely to miss the cache, so as many as can be are made at once."""
    last = extent.low
    if extent.n_rows <= FEW_ROWS:
        for i in range(extent.n_rows):
            rank = min(signed(work.ranks[i]), extent.high)
            last = max(last, rank * (value_of_rank(table, feature, rank) <= threshold))
        return last
    step = extent.high - last
    while step > 1:
        step, n_passed = (step + _WAYS - 1) // _WAYS, 0
        for way in range(1, _WAYS):
            n_passed += value_of_rank(table, feature, min(last + way * step, extent.high)) <= threshold
        last += n_passed * step
    return last


@inlined
def draw_cut(work: CartWorkspace, table: Ranks, feature: int, extent: Extent) -> tuple[int, float]:
    """Draw a threshold for the feature in `work.ranks`, and find a rank that parts the rows as it does."""
    low, high, share = extent.low, extent.high, draw_unit(work.generator)
    if has_levels(table, feature):
        rank = low + int(share * (high - low))
        return rank, rank + 1.5
    if value_of_rank(table, feature, low) == -np.inf or value_of_rank(table, feature, high) == np.inf:
        low, high = extent.high, extent.low
        for i in range(extent.n_rows):
            if work.ranks[i] != GAP and np.isfinite(value_of_rank(table, feature, signed(work.ranks[i]))):
                low, high = min(low, work.ranks[i]), max(high, work.ranks[i])
    if low >= high:
        return extent.low, LARGEST if value_of_rank(table, feature, extent.low) > -np.inf else -np.inf
    threshold = cut_between(value_of_rank(table, feature, low), value_of_rank(table, feature, high), share)
    return _last_rank_up_to(work, table, feature, extent, threshold), threshold
