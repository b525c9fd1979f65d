"""Find a node's split: the best cut of each drawn feature, and then the best of those."""

import numpy as np

from bagwood.runtime.arrays import Array, signed
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import count, largest, repeat, smallest, where
from bagwood.trees.cart.candidates import choose_cuts, highest_rank, sum_left_of_cuts
from bagwood.trees.cart.criteria import NO_GAIN, impurity, split_information
from bagwood.trees.cart.fast.packed_sums import pack_channels
from bagwood.trees.cart.fast.small_nodes import find_split_in_small_node, is_small_node
from bagwood.trees.cart.histograms import RankExtent, gather_ranks
from bagwood.trees.cart.missing_values import key_limit, missing_goes_left, sides_to_try, sum_missing
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import CartParams, Criterion
from bagwood.trees.cart.split import (
    TIE,
    Split,
    apply_constraints,
    draw_feature,
    first_best_cuts,
    is_found,
    is_perfect,
    no_split,
    score_cuts,
    swap,
    weight_on_left,
)
from bagwood.trees.cart.workspace import CartWorkspace, Record
from bagwood.trees.ranks.ranked_rows import MISSING
from bagwood.trees.ranks.table import Ranks


@inlined
def find_split(
    work: CartWorkspace, table: Ranks, node: NodeStats, params: CartParams, n_constant: int
) -> tuple[Split, int]:
    """Draw features until `features_per_node` have been tried and one of them splits the node.

    A constant feature does not count as tried. It joins the first `n_constant` of `work.features`, which
    no node below this one draws. Gives the best split, and the new `n_constant`.
    """
    node_impurity = impurity(params.criterion, node, work.channels)
    if work.shortcuts.packed_sums:
        node = pack_channels(node, work.amounts, work.channels)
    if work.shortcuts.small_nodes and is_small_node(node, params.features_per_node, table.few_rows):
        return find_split_in_small_node(work, table, node, params, node_impurity, n_constant)
    best = no_split()
    n_kept = 0
    n_constant, stop = features_to_draw(work, table, node, params, n_constant)
    for place in range(n_constant, stop):
        feature = draw_feature(work.generator, work.features, place, stop)
        extent = gather_ranks(work, table, node, feature, True)
        if _is_constant(extent):
            swap(work.features, place, n_constant)
            n_constant += 1
            continue
        best = _try_feature(work, table, node, params, node_impurity, feature, extent, best)
        if params.criterion == Criterion.GAIN_RATIO and is_found(best):
            # The features compete only once all are tried.
            _keep_split(best, work.splits[n_kept])
            n_kept += 1
            best = no_split()
        n_tried = place + 1 - n_constant
        has_split = is_found(best) or n_kept > 0
        if is_perfect(best, node_impurity) or (has_split and n_tried >= params.features_per_node):
            break
    if n_kept > 0:
        best = _best_gain_ratio(work.splits[:n_kept], node.weight)
    return best, n_constant


@overridable
def features_to_draw(
    work: CartWorkspace, table: Ranks, node: NodeStats, params: CartParams, n_constant: int
) -> tuple[int, int]:
    """The range of `work.features` from which a node draws.

    For a sparse table, fast/sparse.py replaces this step, and may list only the columns that the node holds.
    """
    return n_constant, params.features_per_tree


@inlined
def _is_constant(extent: RankExtent) -> bool:
    """Being missing counts as one more value."""
    is_all_missing = extent.low > extent.high
    has_one_value = (extent.low == extent.high) & (not extent.has_missing)
    return is_all_missing | has_one_value


@inlined
def _try_feature(
    work: CartWorkspace,
    table: Ranks,
    node: NodeStats,
    params: CartParams,
    node_impurity: float,
    feature: int,
    extent: RankExtent,
    best: Split,
) -> Split:
    """The best cut of the feature in `work.ranks` if it beats `best`, and else `best`."""
    tie = node_impurity * TIE
    cuts = choose_cuts(work, table, node, params, feature, extent)
    if extent.has_missing:
        sum_missing(work.ranks, work.amounts, work.channels, node, work.missing_sums)
    features = repeat(np.uint32(feature))
    last_keys = repeat(np.uint32(cuts.last_key))
    n_done = 0
    while n_done < cuts.n_cuts:
        n_cuts = sum_left_of_cuts(work, node, extent, cuts, n_done)
        n_done += n_cuts
        for side in sides_to_try(extent.has_missing):
            limit = repeat(np.uint32(key_limit(cuts.last_key, extent.has_missing, side)))
            gains = score_cuts(work, node, params, node_impurity, n_cuts, limit, side)
            gains = apply_constraints(work, node, tie, features, last_keys, n_cuts, side, gains)
            # A gain of 0 is accepted, since the first split of an XOR pattern gains nothing.
            is_better = (gains > best.gain + tie) & (gains >= 0.0)
            if count(is_better):
                gain = largest(gains)
                keys, best_cuts = first_best_cuts(work.keys, work.gains, n_cuts, max(gain - tie, 0.0))
                cut = smallest(where(keys == smallest(keys), best_cuts, MISSING))
                left_weight = weight_on_left(work.left_sums, work.missing_sums, node, cut, side)
                best = Split(
                    feature=feature,
                    gain=gain,
                    rank=highest_rank(cuts, signed(work.keys[cut])),
                    missing_left=missing_goes_left(extent.has_missing, side, left_weight, node.weight),
                    left_weight=left_weight,
                    threshold=cuts.threshold,
                )
    return best


@inlined
def _keep_split(split: Split, kept: Record) -> None:
    kept.feature = split.feature
    kept.gain = split.gain
    kept.rank = split.rank
    kept.missing_left = split.missing_left
    kept.left_weight = split.left_weight
    kept.threshold = split.threshold


@inlined
def _best_gain_ratio(splits: Array, weight: float) -> Split:
    """The split with the best gain ratio, among those with at least the average gain (Quinlan 1993)."""
    average = 0.0
    for i in range(len(splits)):
        average += splits[i].gain / len(splits)
    best = no_split()
    best_ratio = NO_GAIN
    for i in range(len(splits)):
        kept = splits[i]
        ratio = kept.gain / split_information(kept.left_weight, weight)
        if kept.gain >= average * (1 - TIE) and ratio > best_ratio * (1 + TIE):
            best_ratio = ratio
            best = Split(
                feature=kept.feature,
                gain=kept.gain,
                rank=kept.rank,
                missing_left=kept.missing_left,
                left_weight=kept.left_weight,
                threshold=kept.threshold,
            )
    return best
