"""Find a node's split: the best cut of each drawn feature, then the best of those."""

import numpy as np

from bagwood.runtime.arrays import Array, low_half, signed
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import count, largest, repeat, smallest
from bagwood.trees.cart.candidates import highest_rank, plan_cuts, tally_cuts
from bagwood.trees.cart.criteria import NO_GAIN, impurity, score_cuts, split_information
from bagwood.trees.cart.fast.small_nodes import find_split_abreast
from bagwood.trees.cart.histograms import Extent, gather_ranks, tally_gaps
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import RANDOM_CUT, CartParams, Criterion
from bagwood.trees.cart.split import (
    TIE,
    Split,
    draw_feature,
    first_best_cuts,
    is_perfect,
    no_split,
    swap,
    weigh_cut,
)
from bagwood.trees.cart.workspace import FEW_ROWS, CartWorkspace
from bagwood.trees.ranks.table import Ranks

# A node is searched abreast if it has no more than this many rows for each feature wanted.
_ROWS_FOR_A_LANE = 5


@inlined
def _improve_split(
    work: CartWorkspace,
    table: Ranks,
    node: NodeStats,
    params: CartParams,
    node_impurity: float,
    feature: int,
    extent: Extent,
    best: Split,
) -> Split:
    """The best cut of the feature in `work.ranks` if it beats `best`, and else `best`."""
    cuts, tie, n_tallied = plan_cuts(work, table, node, params, feature, extent), node_impurity * TIE, 0
    if extent.has_gaps:
        tally_gaps(work, node)
    while n_tallied < cuts.n_cuts:
        n_cuts = tally_cuts(work, node, extent, cuts, n_tallied)
        n_tallied += n_cuts
        for side in range(1 + extent.has_gaps):
            # With the gaps on the right, the last key is a cut too: values against gaps.
            key_limit = repeat(np.uint32(cuts.last_key + extent.has_gaps - side))
            gains = score_cuts(work, node, params, node_impurity, n_cuts, key_limit, side == 1)
            if count((best.gain + tie < gains) & (gains >= 0.0)):
                gain = largest(gains)
                cut = low_half(smallest(first_best_cuts(work, n_cuts, max(gain - tie, 0.0))))
                gaps_left, left_weight = weigh_cut(work, node, cut, extent.has_gaps, side == 1)
                rank = highest_rank(cuts, signed(work.keys[cut]))
                best = Split(feature, gain, rank, gaps_left, left_weight, cuts.threshold)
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


@overridable
def offer_features(
    work: CartWorkspace, table: Ranks, node: NodeStats, params: CartParams, n_constant: int
) -> tuple[int, int]:
    """The range of `work.features` from which a node draws."""
    return n_constant, params.features_per_tree


@inlined
def find_split_in_turn(
    work: CartWorkspace,
    table: Ranks,
    node: NodeStats,
    params: CartParams,
    node_impurity: float,
    n_constant: int,
) -> tuple[Split, int]:
    """Draw features until enough have been tried and one of them splits the node.

    A constant feature does not count as tried. It joins the first `n_constant` of
    `work.features`, which no node below this one draws. Their new number is returned too.
    """
    best = no_split()
    n_constant, stop = offer_features(work, table, node, params, n_constant)
    n_candidates, place = 0, n_constant
    while place < stop:
        feature = draw_feature(work, place, stop)
        place += 1
        extent = gather_ranks(work, table, node, feature, True)
        if extent.low + (not extent.has_gaps) > extent.high:
            swap(work.features, place - 1, n_constant)
            n_constant += 1
            continue
        best = _improve_split(work, table, node, params, node_impurity, feature, extent, best)
        if params.criterion == Criterion.GAIN_RATIO and best.feature >= 0:
            kept = work.candidates[n_candidates]
            kept.feature, kept.gain, kept.rank, kept.gaps_left, kept.left_weight, kept.threshold = best
            best, n_candidates = no_split(), n_candidates + 1
        if is_perfect(best, node_impurity) or (
            place - n_constant >= params.features_per_node and (best.feature >= 0 or n_candidates > 0)
        ):
            break
    return _best_by_ratio(work.candidates, n_candidates, node.weight, best), n_constant


@overridable
def find_split(
    work: CartWorkspace, table: Ranks, node: NodeStats, params: CartParams, n_constant: int
) -> tuple[Split, int]:
    node_impurity = impurity(work, node, params)
    is_plain = (params.cuts != RANDOM_CUT) & (params.criterion != Criterion.GAIN_RATIO) & (table.few_rows > 0)
    if node.n_rows <= min(FEW_ROWS, _ROWS_FOR_A_LANE * params.features_per_node) and is_plain:
        return find_split_abreast(work, table, node, params, node_impurity, n_constant)
    return find_split_in_turn(work, table, node, params, node_impurity, n_constant)
