"""Gather a feature's ranks in a node, and sum each channel to the left of each cut.

There are four ways to sum, among which `candidates.py` chooses. Each leaves its cuts in `work.keys` and
their sums in `work.left_sums`. None knows the criterion, and none counts a missing value on the left.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    add_where,
    count,
    counting_from,
    lane,
    largest,
    load,
    load_word,
    repeat,
    running_sum,
    signed_floats,
    smallest,
    store,
    total,
    where,
    whole_lanes,
    with_lane,
)
from bagwood.trees.cart.node_stats import NodeStats, sets_of, summed_channels
from bagwood.trees.cart.workspace import (
    BUCKETS,
    FIRST_BUCKET_COPIES,
    HISTOGRAM_COPIES,
    HISTOGRAM_WIDTH,
    CartWorkspace,
)
from bagwood.trees.ranks.ranked_rows import MISSING, ROW_MASK, rank_of
from bagwood.trees.ranks.table import Ranks, has_levels, locate_column

# A rank's bucket is (rank - low) * scale >> SCALE_BITS: the top byte of a 32-bit product.
SCALE_BITS = 24


class RankExtent(NamedTuple):
    """A feature's ranks in a node. Where every value is missing, `low` is above `high`."""

    low: int
    high: int
    has_missing: bool
    n_rows: int  # in `work.ranks`


@overridable
def gather_ranks(
    work: CartWorkspace, table: Ranks, node: NodeStats, feature: int, may_merge_zeros: bool
) -> RankExtent:
    """Fill `work.ranks` for the node's rows. They count from 0, and a level's follows this tree's order.

    For a sparse table, fast/sparse.py replaces this step. With `may_merge_zeros` it may give one row for
    all those that are zero.
    """
    start, stride, mask = locate_column(table, feature, node.n_rows)
    is_categorical = has_levels(table, feature)
    stored = repeat(np.uint32(0))
    lowest_rank = repeat(np.uint32(MISSING))
    highest_stored = repeat(np.uint32(0))
    highest_rank = repeat(np.uint32(0))
    for i in range(whole_lanes(node.n_rows)):
        for j in range(LANES):
            stored = with_lane(stored, j, load_word(table.packed, start + work.rows[i * LANES + j] * stride))
        stored &= mask
        if is_categorical:
            levels = stored
            for j in range(LANES):
                stored = with_lane(stored, j, work.positions[lane(levels, j)])
        # Stored ranks count from 1, and a missing value is 0, which wraps round to MISSING.
        ranks = stored - 1
        store(work.ranks, i * LANES, ranks)
        lowest_rank = min(lowest_rank, ranks)
        highest_stored = max(highest_stored, stored)
        highest_rank = max(highest_rank, ranks)
    return RankExtent(
        low=signed(smallest(lowest_rank)),
        high=signed(largest(highest_stored)) - 1,
        has_missing=count(highest_rank == MISSING) > 0,
        n_rows=node.n_rows,
    )


@inlined
def sum_left_by_histogram(
    work: CartWorkspace, node: NodeStats, extent: RankExtent, scale: int, n_cuts: int
) -> None:
    """Sum into evenly spaced buckets over the node's own range, with a cut after each.

    The buckets overwrite the ranks in `work.ranks`, and the histogram is left all zero.
    """
    # Adding to the bucket that was just added to waits for memory. Rows that take turns among
    # copies of the histogram do not wait, which pays once they outnumber the buckets.
    # The first bucket always has a copy for each lane, since many columns are mostly their lowest value.
    use_copies = extent.n_rows > 2 * n_cuts * node.n_weight_channels
    last_copy = HISTOGRAM_COPIES - 1 if use_copies else 0
    copy_starts = (counting_from(0) & last_copy) * HISTOGRAM_WIDTH
    for i in range(whole_lanes(extent.n_rows)):
        ranks = load(work.ranks, i * LANES)
        buckets = (ranks - extent.low) * scale >> SCALE_BITS
        places = where(buckets == 0, counting_from(FIRST_BUCKET_COPIES), copy_starts + buckets)
        store(work.ranks, i * LANES, where(ranks == MISSING, counting_from(BUCKETS), places))

    for number in summed_channels(node):
        channel = work.channels[number]
        offset = channel.offset
        for i in sets_of(channel):
            for j in range(LANES):
                row = unsigned(i * LANES + j)
                work.histogram[work.ranks[row]] += work.amounts[offset + row]

        before = repeat(total(load(work.histogram, FIRST_BUCKET_COPIES)))
        store(work.histogram, FIRST_BUCKET_COPIES, 0.0)
        for i in range(whole_lanes(n_cuts)):
            sums = load(work.histogram, i * LANES)
            store(work.histogram, i * LANES, 0.0)
            if use_copies:
                for copy in range(1, HISTOGRAM_COPIES):
                    sums += load(work.histogram, copy * HISTOGRAM_WIDTH + i * LANES)
                    store(work.histogram, copy * HISTOGRAM_WIDTH + i * LANES, 0.0)
            sums = running_sum(sums)
            store(work.left_sums, (number, i * LANES), before + sums)
            store(work.keys, i * LANES, counting_from(i * LANES))
            before += lane(sums, LANES - 1)


@inlined
def as_floats(ranks: Lanes) -> Lanes:
    """Floats in the same order. Comparing those gives a mask as wide as the amounts that it picks from."""
    return signed_floats(ranks ^ 0x80000000)


@inlined
def sum_left_by_comparing(work: CartWorkspace, node: NodeStats, n_rows: int, n_cuts: int) -> None:
    """Compare every row with eight cuts at a time. Best where the rows or the cuts are few."""
    float_ranks = work.sorting[0].view(np.float64)  # borrowed, since nothing is being sorted
    for i in range(whole_lanes(n_rows)):
        store(float_ranks, i * LANES, as_floats(load(work.ranks, i * LANES)))
    for cut_set in range(whole_lanes(n_cuts)):
        keys = as_floats(load(work.keys, cut_set * LANES))
        for number in summed_channels(node):
            channel = work.channels[number]
            left = repeat(0.0)
            for i in sets_of(channel):
                # Each set of rows has a sum of its own, which need not wait for the one before.
                # It starts from -0.0, since LLVM may leave out an addition to that, but not one to 0.0.
                part = repeat(-0.0)
                for j in range(LANES):
                    row = unsigned(i * LANES + j)
                    part = add_where(float_ranks[row] <= keys, part, work.amounts[channel.offset + row])
                left += part
            store(work.left_sums, (number, cut_set * LANES), left)


@inlined
def sum_left_of_two_cuts(work: CartWorkspace, node: NodeStats) -> None:
    """Compare eight rows at a time with each cut. For a random cut, or a feature with two values."""
    for number in summed_channels(node):
        channel = work.channels[number]
        first = second = repeat(0.0)
        for i in sets_of(channel):
            ranks = load(work.ranks, i * LANES)
            amounts = load(work.amounts, channel.offset + i * LANES)
            first = add_where(ranks <= work.keys[0], first, amounts)
            second = add_where(ranks <= work.keys[1], second, amounts)
        is_first = load(work.keys, 0) == work.keys[0]
        store(work.left_sums, (number, 0), where(is_first, total(first), total(second)))


@inlined
def sum_left_in_order(work: CartWorkspace, node: NodeStats, start: int, n_cuts: int) -> None:
    """Take the sorted rows in `work.sorting[0]` from `start` on, with a cut wherever the rank changes.

    The sums go on from the last cut of the call before, which must have had BUCKETS cuts.
    """
    ordered = work.sorting[0]
    # The key MISSING is above every limit. It fills the spare lanes, and the places between equal ranks.
    store(work.keys, (n_cuts - 1) // LANES * LANES, MISSING)
    for i in range(n_cuts):
        rank = rank_of(ordered[unsigned(start + i)])
        next_rank = rank_of(ordered[unsigned(start + i + 1)])
        work.keys[i] = where(rank != next_rank, rank, MISSING)

    for number in summed_channels(node):
        channel = work.channels[number]
        before = repeat(work.left_sums[number, BUCKETS - 1] if start else 0.0)
        for i in range(whole_lanes(n_cuts)):
            rows = load(ordered, start + i * LANES) & ROW_MASK
            in_channel = (rows >= channel.start) & (rows < channel.stop) & (counting_from(i * LANES) < n_cuts)
            sums = repeat(0.0)
            if count(in_channel):  # Of many classes, most have no row in a set.
                places = channel.offset + where(in_channel, rows, channel.start)
                for j in range(LANES):
                    sums = with_lane(sums, j, work.amounts[lane(places, j)])
                sums = running_sum(where(in_channel, sums, 0.0))
            store(work.left_sums, (number, i * LANES), before + sums)
            before += lane(sums, LANES - 1)
