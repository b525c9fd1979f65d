"""Find a node's split: the best cut of each drawn feature, then the best of those."""

import numpy as np

from bagwood.runtime.compiling import Array, inlined, low_half, signed, unsigned
from bagwood.runtime.lanes import (
    LANES,
    count,
    counting_from,
    largest,
    load,
    repeat,
    smallest,
    store,
    where,
    whole_lanes,
)
from bagwood.runtime.random_bits import draw_unit
from bagwood.trees.abreast import find_split_abreast
from bagwood.trees.criteria import NO_GAIN, impurity, score_cuts, split_information
from bagwood.trees.nodes import LARGEST
from bagwood.trees.ranking import Ranks, has_levels, value_of_rank
from bagwood.trees.sorting import sort_by_bits
from bagwood.trees.splits import (
    TIE,
    Split,
    draw_feature,
    first_best_cuts,
    is_perfect,
    no_split,
    swap,
    weigh_cut,
)
from bagwood.trees.summary import Summary
from bagwood.trees.tallies import (
    SCALE_BITS,
    Extent,
    gather_ranks,
    tally_by_comparing,
    tally_by_histogram,
    tally_gaps,
    tally_in_order,
    tally_two_cuts,
)
from bagwood.trees.workspace import (
    BUCKETS,
    EVERY_CUT,
    FEW_ROWS,
    GAIN_RATIO,
    GAP,
    RANDOM_CUT,
    Rules,
    Workspace,
)

# A node is searched abreast if it has no more than this many rows for each feature wanted.
_ROWS_FOR_A_LANE = 5
# A node that holds one of this many of the table's rows picks them from a sorted list faster than it sorts.
_WORTH_PICKING = 8
_COMPARING, _HISTOGRAM, _IN_ORDER = range(3)


@inlined
def cut_between(low: float, high: float, share: float) -> float:
    """A threshold `share` of the way from one finite value to a higher one, which separates the two."""
    threshold = (1 - share) * low + share * high
    return threshold if low <= threshold < high else low


@inlined
def _draw_cut(work: Workspace, table: Ranks, feature: int, extent: Extent, n_rows: int) -> tuple[int, float]:
    """Draw a threshold between the node's extreme finite values, and find the last rank below it."""
    low, high, share = extent.low, extent.high, draw_unit(work.generator)
    if has_levels(table, feature):
        rank = low + int(share * (high - low))
        return rank, rank + 1.5
    if value_of_rank(table, feature, low) == -np.inf or value_of_rank(table, feature, high) == np.inf:
        low, high = extent.high, extent.low
        for i in range(n_rows):
            if work.ranks[i] != GAP and np.isfinite(value_of_rank(table, feature, signed(work.ranks[i]))):
                low, high = min(low, work.ranks[i]), max(high, work.ranks[i])
    if low >= high:
        return extent.low, LARGEST if value_of_rank(table, feature, extent.low) > -np.inf else -np.inf
    threshold = cut_between(value_of_rank(table, feature, low), value_of_rank(table, feature, high), share)
    span = high - low
    while span > 1:
        half = span >> 1
        low = where(value_of_rank(table, feature, low + half) <= threshold, low + half, low)
        span -= half
    return low, threshold


@inlined
def _order_rows(work: Workspace, extent: Extent, n_rows: int) -> int:
    """Sort the rows that have a value, as (rank - low) << 32 | row, and end them with a gap."""
    n_present, bits = 0, 32
    for i in range(n_rows):
        work.sorting[0, unsigned(n_present)] = unsigned(work.ranks[i] - extent.low) << unsigned(
            32
        ) | unsigned(i)
        n_present += work.ranks[i] != GAP
    while (extent.high - extent.low) >> (bits - 32):
        bits += 8
    sort_by_bits(work.sorting, work.digit_counts, n_present, 32, bits)
    work.sorting[0, n_present] = unsigned(GAP) << unsigned(32)
    return n_present


@inlined
def _pick_rows(work: Workspace, feature: int, extent: Extent, n_rows: int) -> int:
    """As `_order_rows`, by picking the node's rows out of the table's, which are already in order."""
    ordered, by_row, absent = work.sorting[0], work.sorting[1], unsigned(GAP) << unsigned(32)
    for row in range(len(by_row)):
        by_row[row] = absent
    for i in range(n_rows):
        labelled = unsigned(work.ranks[i] - extent.low) << unsigned(32) | unsigned(i)
        by_row[work.rows[i]] = where(work.ranks[i] == GAP, absent, labelled)
    n_present = 0
    for row in work.presorted[feature]:
        labelled = by_row[row]
        ordered[unsigned(n_present)] = labelled
        n_present += labelled != absent
    ordered[n_present] = absent
    return n_present


@inlined
def _improve_split(
    work: Workspace,
    table: Ranks,
    node: Summary,
    rules: Rules,
    node_impurity: float,
    feature: int,
    extent: Extent,
    best: Split,
) -> Split:
    """The best cut of the feature in `work.ranks` if it beats `best`, and else `best`."""
    span = extent.high - extent.low + 1
    # A key stands for the ranks up to `key_base + key`, or with a histogram for a bucket of them.
    way, key_base, scale, last_key, threshold = _COMPARING, 0, 1 << SCALE_BITS, extent.high, np.nan
    if rules.cuts == RANDOM_CUT:
        rank, threshold = _draw_cut(work, table, feature, extent, extent.n_rows)
        store(work.keys, 0, where(counting_from(0) == 0, np.uint32(rank), extent.high))
        n_cuts = 2
    elif extent.n_rows <= FEW_ROWS and (extent.n_rows <= LANES or span > LANES):
        n_cuts = extent.n_rows
        for i in range(whole_lanes(n_cuts)):
            store(work.keys, i * LANES, load(work.ranks, i * LANES))
    elif span <= LANES:
        store(work.keys, 0, counting_from(extent.low))
        n_cuts = span
    elif span <= BUCKETS or rules.cuts != EVERY_CUT:
        way = _HISTOGRAM
        key_base = extent.low
        if span > BUCKETS:
            # More buckets than rows would mostly be empty.
            scale = signed(unsigned(min(extent.n_rows, BUCKETS) << SCALE_BITS) // unsigned(span))
        last_key = (span - 1) * scale >> SCALE_BITS
        n_cuts = last_key + 1
    else:
        way, key_base, last_key = _IN_ORDER, extent.low, span - 1
        if 0 < work.presorted.shape[1] < extent.n_rows * _WORTH_PICKING and not has_levels(table, feature):
            n_cuts = _pick_rows(work, feature, extent, extent.n_rows)
        else:
            n_cuts = _order_rows(work, extent, extent.n_rows)
    if extent.has_gaps:
        tally_gaps(work, node)
    tie, start = node_impurity * TIE, 0
    while start < n_cuts:
        n_now = min(n_cuts - start, BUCKETS)
        if n_cuts == 2 and way == _COMPARING:
            tally_two_cuts(work, node)
        elif way == _COMPARING:
            tally_by_comparing(work, node, n_now)
        elif way == _HISTOGRAM:
            tally_by_histogram(work, node, extent, scale, n_now)
        else:
            tally_in_order(work, node, start, n_now)
        start += n_now
        for side in range(1 + extent.has_gaps):
            # With the gaps on the right, the last key is a cut too: values against gaps.
            gaps_left = side == 1
            gains = score_cuts(
                work,
                node,
                rules,
                node_impurity,
                n_now,
                repeat(np.uint32(last_key + extent.has_gaps - side)),
                gaps_left,
            )
            if count((best.gain + tie < gains) & (gains >= 0.0)):
                gain = largest(gains)
                cut = low_half(smallest(first_best_cuts(work, n_now, max(gain - tie, 0.0))))
                key = signed(work.keys[cut])
                rank = key_base + key
                if scale != 1 << SCALE_BITS:
                    rank = key_base + signed(unsigned(((key + 1) << SCALE_BITS) - 1) // unsigned(scale))
                gaps_left, left_weight = weigh_cut(work, node, cut, extent.has_gaps, gaps_left)
                best = Split(feature, gain, rank, gaps_left, left_weight, threshold)
    return best


@inlined
def _best_by_ratio(candidates: Array, n_candidates: int, weight: float, best: Split) -> Split:
    """The best gain ratio among the features with at least the average gain (Quinlan 1993)."""
    average, best_ratio = 0.0, NO_GAIN
    for i in range(n_candidates):
        average += candidates[i].gain / n_candidates
    for i in range(n_candidates):
        found = candidates[i]
        ratio = found.gain / split_information(found.left_weight, weight)
        if found.gain >= average * (1 - TIE) and ratio > best_ratio * (1 + TIE):
            best_ratio = ratio
            best = Split(
                found.feature, found.gain, found.rank, found.gaps_left, found.left_weight, found.threshold
            )
    return best


@inlined
def offer_features(
    work: Workspace, table: Ranks, node: Summary, rules: Rules, n_constant: int
) -> tuple[int, int]:
    """The range of `work.features` from which a node draws."""
    return n_constant, rules.features_per_tree


@inlined
def find_split_in_turn(
    work: Workspace, table: Ranks, node: Summary, rules: Rules, node_impurity: float, n_constant: int
) -> tuple[Split, int]:
    """Draw features until enough have been tried and one of them splits the node.

    A constant feature does not count as tried. It joins the first `n_constant` of
    `work.features`, which no node below this one draws. Their new number is returned too.
    """
    best = no_split()
    n_constant, stop = offer_features(work, table, node, rules, n_constant)
    n_candidates, place = 0, n_constant
    while place < stop:
        feature = draw_feature(work, place, stop)
        place += 1
        extent = gather_ranks(work, table, node, feature, True)
        if extent.low + (not extent.has_gaps) > extent.high:
            swap(work.features, place - 1, n_constant)
            n_constant += 1
            continue
        best = _improve_split(work, table, node, rules, node_impurity, feature, extent, best)
        if rules.criterion == GAIN_RATIO and best.feature >= 0:
            kept = work.candidates[n_candidates]
            kept.feature, kept.gain, kept.rank, kept.gaps_left, kept.left_weight, kept.threshold = best
            best, n_candidates = no_split(), n_candidates + 1
        if is_perfect(best, node_impurity) or (
            place - n_constant >= rules.features_per_node and (best.feature >= 0 or n_candidates > 0)
        ):
            break
    return _best_by_ratio(work.candidates, n_candidates, node.weight, best), n_constant


@inlined
def find_split(
    work: Workspace, table: Ranks, node: Summary, rules: Rules, n_constant: int
) -> tuple[Split, int]:
    node_impurity = impurity(work, node, rules)
    is_plain = (rules.cuts != RANDOM_CUT) & (rules.criterion != GAIN_RATIO) & (table.few_rows > 0)
    if node.n_rows <= min(FEW_ROWS, _ROWS_FOR_A_LANE * rules.features_per_node) and is_plain:
        return find_split_abreast(work, table, node, rules, node_impurity, n_constant)
    return find_split_in_turn(work, table, node, rules, node_impurity, n_constant)
