"""Choose which cuts of a feature a node tries, and which of the ways in `histograms.py` sums them."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import LANES, counting_from, load, store, where, whole_lanes
from bagwood.runtime.random import draw_uniform
from bagwood.runtime.scaling import LARGEST
from bagwood.trees.cart.fast.presorted import can_pick_presorted, pick_presorted
from bagwood.trees.cart.histograms import (
    SCALE_BITS,
    RankExtent,
    sum_left_by_comparing,
    sum_left_by_histogram,
    sum_left_in_order,
    sum_left_of_two_cuts,
)
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import EVERY_CUT, RANDOM_CUT, CartParams
from bagwood.trees.cart.workspace import BUCKETS, CartWorkspace
from bagwood.trees.format.nodes import cut_between
from bagwood.trees.ranks.radix_sort import DIGIT_BITS, sort_by_bits
from bagwood.trees.ranks.ranked_rows import MISSING, MISSING_ROW, RANK_SHIFT, ranked_row
from bagwood.trees.ranks.table import FEW_ROWS, Ranks, has_levels, value_of_rank

_COMPARING, _HISTOGRAM, _IN_ORDER = range(3)
_UNSCALED = 1 << SCALE_BITS
_SEARCH_WAYS = 8


class CandidateCuts(NamedTuple):
    """A feature's cuts. A cut's key is the highest rank, or bucket of ranks, that goes left of it.

    A rank's bucket is (rank - key_base) * scale >> SCALE_BITS.
    """

    method: int  # of summing
    n_cuts: int
    last_key: int  # that of the node's highest rank
    key_base: int
    scale: int  # buckets to a rank, times 2**SCALE_BITS
    threshold: float  # of a random cut; else NaN


@inlined
def choose_cuts(
    work: CartWorkspace, table: Ranks, node: NodeStats, params: CartParams, feature: int, extent: RankExtent
) -> CandidateCuts:
    """The cuts to try for the feature in `work.ranks`."""
    n_rows = extent.n_rows
    span = extent.high - extent.low + 1
    if params.cut_strategy == RANDOM_CUT:
        rank, threshold = draw_cut(work.generator, work.ranks, table, feature, extent)
        # The second key, the highest rank, parts present from missing values.
        store(work.keys, 0, where(counting_from(0) == 0, np.uint32(rank), extent.high))
        return _cuts_at_keys(2, extent, threshold)
    if n_rows <= LANES or (n_rows <= FEW_ROWS and span > LANES):  # a cut at each row
        for i in range(whole_lanes(n_rows)):
            store(work.keys, i * LANES, load(work.ranks, i * LANES))
        return _cuts_at_keys(n_rows, extent, np.nan)
    if span <= 2 or n_rows <= FEW_ROWS:  # a cut at each rank
        store(work.keys, 0, counting_from(extent.low))
        return _cuts_at_keys(span, extent, np.nan)
    if span <= BUCKETS:  # a bucket for each rank
        return _cuts_from_low(_HISTOGRAM, span, extent, _UNSCALED)
    if params.cut_strategy != EVERY_CUT:  # several ranks to a bucket
        n_buckets = min(node.n_rows, BUCKETS)  # More buckets than rows would mostly be empty.
        scale = signed(unsigned(n_buckets << SCALE_BITS) // unsigned(span))
        return _cuts_from_low(_HISTOGRAM, ((span - 1) * scale >> SCALE_BITS) + 1, extent, scale)
    if can_pick_presorted(work.presorted, n_rows) and not has_levels(table, feature):
        n_present = pick_presorted(work.presorted[feature], work.rows, work.ranks, extent, work.sorting)
    else:
        n_present = _sort_rows(work.ranks, extent, work.sorting, work.digit_counts)
    return _cuts_from_low(_IN_ORDER, n_present, extent, _UNSCALED)


@inlined
def _cuts_at_keys(n_cuts: int, extent: RankExtent, threshold: float) -> CandidateCuts:
    """Cuts whose keys are ranks, and stand in `work.keys` already."""
    return CandidateCuts(
        method=_COMPARING,
        n_cuts=n_cuts,
        last_key=extent.high,
        key_base=0,
        scale=_UNSCALED,
        threshold=threshold,
    )


@inlined
def _cuts_from_low(method: int, n_cuts: int, extent: RankExtent, scale: int) -> CandidateCuts:
    """Cuts whose keys count from the node's lowest rank."""
    last_key = (extent.high - extent.low) * scale >> SCALE_BITS
    return CandidateCuts(
        method=method, n_cuts=n_cuts, last_key=last_key, key_base=extent.low, scale=scale, threshold=np.nan
    )


@inlined
def _sort_rows(ranks: Array, extent: RankExtent, sorting: Array, digit_counts: Array) -> int:
    """Sort the rows that have a value into `sorting[0]`, and count them. MISSING_ROW ends the list.

    Each is a ranked row of its rank less `extent.low`, and its place in the node.
    """
    n_present = 0
    for i in range(extent.n_rows):
        # Branch-free: a row whose value is missing is overwritten by the next row.
        sorting[0, unsigned(n_present)] = ranked_row(ranks[i] - extent.low, i)
        n_present += ranks[i] != MISSING
    n_bits = 0
    while (extent.high - extent.low) >> n_bits:
        n_bits += DIGIT_BITS
    sort_by_bits(sorting, digit_counts, n_present, RANK_SHIFT, RANK_SHIFT + n_bits)
    sorting[0, n_present] = MISSING_ROW
    return n_present


@inlined
def sum_left_of_cuts(
    work: CartWorkspace, node: NodeStats, extent: RankExtent, cuts: CandidateCuts, start: int
) -> int:
    """Fill `work.left_sums` for the cuts from `start` on, as many as there is room for. Gives how many."""
    n_cuts = min(cuts.n_cuts - start, BUCKETS)
    if cuts.method == _HISTOGRAM:
        sum_left_by_histogram(work, node, extent, cuts.scale, n_cuts)
    elif cuts.method == _IN_ORDER:
        sum_left_in_order(work, node, start, n_cuts)
    elif n_cuts == 2:
        sum_left_of_two_cuts(work, node)
    else:
        sum_left_by_comparing(work, node, extent.n_rows, n_cuts)
    return n_cuts


@inlined
def highest_rank(cuts: CandidateCuts, key: int) -> int:
    """The highest rank that goes left of the cut with this key."""
    if cuts.scale == _UNSCALED:
        return cuts.key_base + key
    return cuts.key_base + signed(unsigned(((key + 1) << SCALE_BITS) - 1) // unsigned(cuts.scale))


# Extra trees have one cut for each feature, drawn uniformly between a node's extreme values.


@inlined
def draw_cut(
    generator: Array, ranks: Array, table: Ranks, feature: int, extent: RankExtent
) -> tuple[int, float]:
    """Draw a threshold for a node's `ranks`. Gives a rank that parts them alike, and the threshold."""
    low, high = extent.low, extent.high
    fraction = draw_uniform(generator)
    if has_levels(table, feature):
        rank = low + int(fraction * (high - low))
        return rank, rank + 1.5  # midway between the positions rank + 1 and rank + 2
    starts_infinite = value_of_rank(table, feature, low) == -np.inf
    if starts_infinite or value_of_rank(table, feature, high) == np.inf:
        # Narrow the range to the finite values.
        low, high = extent.high, extent.low
        for i in range(extent.n_rows):
            if ranks[i] != MISSING and np.isfinite(value_of_rank(table, feature, signed(ranks[i]))):
                low, high = min(low, ranks[i]), max(high, ranks[i])
    if low >= high:  # With one finite value at most, the cut follows the lowest value.
        return extent.low, -np.inf if starts_infinite else LARGEST
    threshold = cut_between(value_of_rank(table, feature, low), value_of_rank(table, feature, high), fraction)
    return _last_rank_up_to(ranks, table, feature, extent, threshold), threshold


@inlined
def _last_rank_up_to(ranks: Array, table: Ranks, feature: int, extent: RankExtent, threshold: float) -> int:
    """Each value is likely to miss the cache, so both searches are branch-free and load many at once."""
    last = extent.low
    if extent.n_rows <= FEW_ROWS:
        for i in range(extent.n_rows):
            rank = min(signed(ranks[i]), extent.high)
            last = max(last, rank * (value_of_rank(table, feature, rank) <= threshold))
        return last
    step = extent.high - last
    while step > 1:
        step = (step + _SEARCH_WAYS - 1) // _SEARCH_WAYS
        n_passed = 0
        for way in range(1, _SEARCH_WAYS):
            n_passed += value_of_rank(table, feature, min(last + way * step, extent.high)) <= threshold
        last += n_passed * step
    return last
