"""Decide which cuts of a feature a node tries, and in which way they are tallied."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import LANES, counting_from, load, store, where, whole_lanes
from bagwood.trees.cart.histograms import (
    SCALE_BITS,
    Extent,
    tally_by_comparing,
    tally_by_histogram,
    tally_in_order,
    tally_two_cuts,
)
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import EVERY_CUT, RANDOM_CUT, CartParams
from bagwood.trees.cart.random_cuts import draw_cut
from bagwood.trees.cart.workspace import BUCKETS, FEW_ROWS, GAP, CartWorkspace
from bagwood.trees.ranks.radix_sort import sort_by_bits
from bagwood.trees.ranks.table import Ranks, has_levels

# A node that holds one of this many of the table's rows picks them from a sorted list faster than it sorts.
_WORTH_PICKING = 8
_COMPARING, _HISTOGRAM, _IN_ORDER = range(3)
_UNSCALED = 1 << SCALE_BITS


class Cuts(NamedTuple):
    """A key stands for the ranks up to `key_base + key`, or with a histogram for a bucket of them."""

    way: int
    n_cuts: int
    key_base: int
    scale: int  # buckets to a rank, in units of 2**-SCALE_BITS
    last_key: int
    threshold: float  # of a random cut


@inlined
def _labelled(work: CartWorkspace, extent: Extent, i: int) -> int:
    return unsigned(work.ranks[i] - extent.low) << unsigned(32) | unsigned(i)


@inlined
def _order_rows(work: CartWorkspace, extent: Extent) -> int:
    """Sort the rows that have a value, as (rank - low) << 32 | row, and end them with a gap."""
    n_present, bits = 0, 32
    for i in range(extent.n_rows):
        work.sorting[0, unsigned(n_present)] = _labelled(work, extent, i)
        n_present += work.ranks[i] != GAP
    while (extent.high - extent.low) >> (bits - 32):
        bits += 8
    sort_by_bits(work.sorting, work.digit_counts, n_present, 32, bits)
    work.sorting[0, n_present] = unsigned(GAP) << unsigned(32)
    return n_present


@inlined
def _pick_rows(work: CartWorkspace, feature: int, extent: Extent) -> int:
    """As `_order_rows`, by picking the node's rows out of the table's, which are already in order."""
    ordered, by_row, absent = work.sorting[0], work.sorting[1], unsigned(GAP) << unsigned(32)
    for row in range(len(by_row)):
        by_row[row] = absent
    for i in range(extent.n_rows):
        by_row[work.rows[i]] = where(work.ranks[i] == GAP, absent, _labelled(work, extent, i))
    n_present = 0
    for row in work.presorted[feature]:
        labelled = by_row[row]
        ordered[unsigned(n_present)] = labelled
        n_present += labelled != absent
    ordered[n_present] = absent
    return n_present


@inlined
def plan_cuts(
    work: CartWorkspace, table: Ranks, node: NodeStats, params: CartParams, feature: int, extent: Extent
) -> Cuts:
    """For the feature in `work.ranks`."""
    n_rows, span = extent.n_rows, extent.high - extent.low + 1
    if params.cuts == RANDOM_CUT:
        rank, threshold = draw_cut(work, table, feature, extent)
        store(work.keys, 0, where(counting_from(0) == 0, np.uint32(rank), extent.high))
        return Cuts(_COMPARING, 2, 0, _UNSCALED, extent.high, threshold)
    if n_rows <= FEW_ROWS and (n_rows <= LANES or span > LANES):
        for i in range(whole_lanes(n_rows)):
            store(work.keys, i * LANES, load(work.ranks, i * LANES))
        return Cuts(_COMPARING, n_rows, 0, _UNSCALED, extent.high, np.nan)
    if span <= LANES:
        store(work.keys, 0, counting_from(extent.low))
        return Cuts(_COMPARING, span, 0, _UNSCALED, extent.high, np.nan)
    if span <= BUCKETS:
        return Cuts(_HISTOGRAM, span, extent.low, _UNSCALED, span - 1, np.nan)
    if params.cuts != EVERY_CUT:
        # More buckets than rows would mostly be empty.
        scale = signed(unsigned(min(node.n_rows, BUCKETS) << SCALE_BITS) // unsigned(span))
        last_key = (span - 1) * scale >> SCALE_BITS
        return Cuts(_HISTOGRAM, last_key + 1, extent.low, scale, last_key, np.nan)
    can_pick = 0 < work.presorted.shape[1] < n_rows * _WORTH_PICKING and not has_levels(table, feature)
    n_present = _pick_rows(work, feature, extent) if can_pick else _order_rows(work, extent)
    return Cuts(_IN_ORDER, n_present, extent.low, _UNSCALED, span - 1, np.nan)


@inlined
def tally_cuts(work: CartWorkspace, node: NodeStats, extent: Extent, cuts: Cuts, start: int) -> int:
    """Tally the cuts from `start` on, as many as there is room for, and say how many."""
    n_cuts = min(cuts.n_cuts - start, BUCKETS)
    if cuts.way == _HISTOGRAM:
        tally_by_histogram(work, node, extent, cuts.scale, n_cuts)
    elif cuts.way == _IN_ORDER:
        tally_in_order(work, node, start, n_cuts)
    elif n_cuts == 2:
        tally_two_cuts(work, node)
    else:
        tally_by_comparing(work, node, n_cuts)
    return n_cuts


@inlined
def highest_rank(cuts: Cuts, key: int) -> int:
    """Of those that a key stands for."""
    if cuts.scale == _UNSCALED:
        return cuts.key_base + key
    return cuts.key_base + signed(unsigned(((key + 1) << SCALE_BITS) - 1) // unsigned(cuts.scale))
