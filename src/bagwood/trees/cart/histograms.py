"""Gather a feature's ranks in a node, and sum each channel to the left of each cut.

There are four ways to tally. Each fills `work.keys` and `work.left`, and none knows the
criterion. A gap is never counted on the left.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import (
    LANES,
    count,
    counting_from,
    lane,
    largest,
    load,
    load_word,
    repeat,
    running_sum,
    smallest,
    store,
    total,
    where,
    whole_lanes,
    with_lane,
)
from bagwood.trees.cart.node_stats import NodeStats, sets_of
from bagwood.trees.cart.workspace import BUCKETS, GAP, HISTOGRAM_COPIES, HISTOGRAM_WIDTH, CartWorkspace
from bagwood.trees.ranks.table import Ranks, has_levels, locate_column

# A bucket is the top byte of a 32-bit product.
SCALE_BITS = 24


class Extent(NamedTuple):
    """A feature's ranks in a node. Where it has only gaps, `low` is above `high`."""

    low: int
    high: int
    has_gaps: bool
    n_rows: int  # in `work.ranks`


@overridable
def gather_ranks(work: CartWorkspace, table: Ranks, node: NodeStats, feature: int, may_fold: bool) -> Extent:
    """Fill `work.ranks`. A level's rank is its position in this tree's order.

    With `may_fold`, a sparse table may give one row for all those that are zero.
    """
    n_rows = node.n_rows
    start, stride, mask = locate_column(table, feature, n_rows)
    is_categorical = has_levels(table, feature)
    low = repeat(np.uint32(GAP))
    high = stored = repeat(np.uint32(0))
    has_gaps = low < high
    for i in range(whole_lanes(n_rows)):
        for j in range(LANES):
            stored = with_lane(stored, j, load_word(table.packed, start + work.rows[i * LANES + j] * stride))
        stored &= mask
        if is_categorical:
            levels = stored
            for j in range(LANES):
                stored = with_lane(stored, j, work.positions[lane(levels, j)])
        # The table stores a gap as 0, so this wraps it round to GAP.
        ranks = stored - 1
        store(work.ranks, i * LANES, ranks)
        low, high, has_gaps = min(low, ranks), max(high, stored), has_gaps | (stored == 0)
    return Extent(signed(smallest(low)), signed(largest(high)) - 1, count(has_gaps) > 0, n_rows)


@inlined
def tally_gaps(work: CartWorkspace, node: NodeStats) -> None:
    """Sum each channel over the rows with a gap."""
    for number in range(node.n_channels):
        channel, gaps = work.channels[number], repeat(0.0)
        for i in sets_of(channel):
            gaps += where(
                load(work.ranks, i * LANES) == GAP, load(work.amounts, channel.offset + i * LANES), 0.0
            )
        store(work.gaps, number * LANES, total(gaps))


@inlined
def tally_two_cuts(work: CartWorkspace, node: NodeStats) -> None:
    """Compare eight rows with a cut at a time. For a random cut, or a feature with two values."""
    for number in range(node.n_channels):
        channel, first, second = work.channels[number], repeat(0.0), repeat(0.0)
        for i in sets_of(channel):
            ranks, amounts = load(work.ranks, i * LANES), load(work.amounts, channel.offset + i * LANES)
            first = where(ranks <= work.keys[0], first + amounts, first)
            second = where(ranks <= work.keys[1], second + amounts, second)
        store(work.left, (number, 0), where(load(work.keys, 0) == work.keys[0], total(first), total(second)))


@inlined
def tally_by_comparing(work: CartWorkspace, node: NodeStats, n_cuts: int) -> None:
    """Compare every row with eight cuts at a time. Best where the rows or the cuts are few."""
    for cuts in range(whole_lanes(n_cuts)):
        keys = load(work.keys, cuts * LANES)
        for number in range(node.n_channels):
            channel, left = work.channels[number], repeat(0.0)
            for i in sets_of(channel):
                # A sum of its own for each set of rows, so that it need not wait for the last.
                part = repeat(-0.0)
                for j in range(LANES):
                    row = unsigned(i * LANES + j)
                    part = where(work.ranks[row] <= keys, part + work.amounts[channel.offset + row], part)
                left += part
            store(work.left, (number, cuts * LANES), left)


@inlined
def tally_by_histogram(work: CartWorkspace, node: NodeStats, extent: Extent, scale: int, n_cuts: int) -> None:
    """Sum into evenly spaced buckets over the node's own range, with a cut after each.

    The buckets take the place of the ranks in `work.ranks`.
    """
    # Adding to the bucket that was just added to waits for memory. Rows that take turns among
    # copies of the histogram do not, which pays once they outnumber the buckets.
    use_copies = extent.n_rows > 2 * n_cuts * node.n_weighing
    copy_starts = (counting_from(0) & (HISTOGRAM_COPIES - 1) * use_copies) * HISTOGRAM_WIDTH
    for i in range(whole_lanes(extent.n_rows)):
        ranks = load(work.ranks, i * LANES)
        buckets = (ranks - extent.low) * scale >> SCALE_BITS
        store(work.ranks, i * LANES, copy_starts + where(ranks == GAP, BUCKETS, buckets))
    for number in range(node.n_channels):
        channel = work.channels[number]
        offset = channel.offset
        for i in sets_of(channel):
            for j in range(LANES):
                row = unsigned(i * LANES + j)
                work.histogram[work.ranks[row]] += work.amounts[offset + row]
        before = repeat(0.0)
        for i in range(whole_lanes(n_cuts)):
            sums = load(work.histogram, i * LANES)
            store(work.histogram, i * LANES, 0.0)
            if use_copies:
                for copy in range(1, HISTOGRAM_COPIES):
                    sums += load(work.histogram, copy * HISTOGRAM_WIDTH + i * LANES)
                    store(work.histogram, copy * HISTOGRAM_WIDTH + i * LANES, 0.0)
            sums = running_sum(sums)
            store(work.left, (number, i * LANES), before + sums)
            store(work.keys, i * LANES, counting_from(i * LANES))
            before += lane(sums, LANES - 1)


@inlined
def tally_in_order(work: CartWorkspace, node: NodeStats, start: int, n_cuts: int) -> None:
    """Take the next sorted rows (rank << 32 | row), with a cut wherever the rank changes.

    The sums go on from the last cut of the call before, which must have had BUCKETS cuts.
    """
    ordered, half = work.sorting[0], unsigned(32)
    store(work.keys, (n_cuts - 1) // LANES * LANES, GAP)
    for i in range(n_cuts):
        rank = ordered[unsigned(start + i)] >> half
        work.keys[i] = where(rank != ordered[unsigned(start + i + 1)] >> half, rank, GAP)
    for number in range(node.n_channels):
        channel, before = work.channels[number], repeat(work.left[number, BUCKETS - 1] if start else 0.0)
        for i in range(whole_lanes(n_cuts)):
            rows = load(ordered, start + i * LANES) & GAP
            is_its = (rows >= channel.start) & (rows < channel.stop) & (counting_from(i * LANES) < n_cuts)
            sums = repeat(0.0)
            if count(is_its):  # Of many classes, most have no row in a set.
                places = channel.offset + where(is_its, rows, channel.start)
                for j in range(LANES):
                    sums = with_lane(sums, j, work.amounts[lane(places, j)])
                sums = running_sum(where(is_its, sums, 0.0))
            store(work.left, (number, i * LANES), before + sums)
            before += lane(sums, LANES - 1)
