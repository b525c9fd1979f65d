"""Find a node's best cut in its histogram.

A leaf with gradient G and hessian H takes the Newton step -G / (H + l2), which lowers the loss by half
of its score, G**2 / (H + l2). A cut's gain is score(left) + score(right) - score(node).

A cut lies between two positions. A number's position is its bin, a level's is its place in the tree's
order of levels, and that of a missing value is 0.
"""

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import (
    LANES,
    add_pair,
    counting_from,
    lane,
    largest,
    load,
    repeat,
    running_sum,
    signed_floats,
    smallest,
    store,
    unzip_pairs,
    where,
    whole_lanes,
)
from bagwood.runtime.random import draw_below
from bagwood.trees.boosting.histograms import count_in, hessian_in
from bagwood.trees.boosting.records import (
    LEFT,
    NOT_BUNDLED,
    RIGHT,
    UNDECIDED,
    BinnedFeature,
    BoostingCut,
    BoostingNode,
    RoundState,
)
from bagwood.trees.boosting.workspace import BoostedTree, BoostingParams, BoostingSearch
from bagwood.trees.cart.categorical import LEVEL_BITS, sortable
from bagwood.trees.ranks.radix_sort import sort_by_bits

NO_FEATURE = -1
# A level's step is shrunk as if it had this many more rows of no gradient, so that rare levels
# lie in the middle of the order, where no cut can pick them out.
_LEVEL_SMOOTHING = 10
# Steps are sorted by their sign, their exponent and 12 bits of their fraction.
_LOWEST_SORTED_BIT = 40
# A gain below this fraction of the node's score is rounding error.
_LEAST_GAIN = 1e-12


@inlined
def may_split(node: BoostingNode, params: BoostingParams, state: RoundState) -> bool:
    return (count_in(node.packed, state) >= 2 * params.min_leaf) & (node.depth < params.max_depth)


@inlined
def order_levels(
    sums: Array,
    feature: BinnedFeature,
    tree: BoostedTree,
    search: BoostingSearch,
    thread: int,
    state: RoundState,
) -> None:
    """Order a feature's levels by their Newton steps at the root. The whole tree cuts that order."""
    root: BoostingNode = tree.nodes[0]
    mean_hessian = hessian_in(root.packed, state) / count_in(root.packed, state)
    smoothing = _LEVEL_SMOOTHING * mean_hessian
    sorting = search.sorting[thread]
    n_bins = feature.n_bins
    for code in range(1, n_bins):
        step = -sums[2 * code] / (hessian_in(sums[2 * code + 1], state) + smoothing)
        sorting[0, code - 1] = sortable(step) << unsigned(LEVEL_BITS) | unsigned(code)
    sort_by_bits(sorting, search.digit_counts[thread], n_bins - 1, _LOWEST_SORTED_BIT, 64)
    for position in range(1, n_bins):
        sorted_code = np.uint16(sorting[0, position - 1])
        tree.positions[feature.start + sorted_code] = position


@inlined
def feature_histogram(
    column_sums: Array,
    feature: BinnedFeature,
    unusual_codes: Array,
    positions: Array,
    node: BoostingNode,
    scratch: Array,
) -> Array:
    """A feature's histogram by position, from its column's histogram by code."""
    codes_are_positions = feature.usual_bin == NOT_BUNDLED and not feature.is_categorical
    if codes_are_positions:
        return column_sums
    positions = positions[feature.start :]
    for i in range(2 * whole_lanes(feature.n_bins)):
        store(scratch, i * LANES, 0)
    if feature.is_categorical:
        for code in range(feature.n_bins):
            add_pair(scratch, 2 * positions[code], column_sums[2 * code], column_sums[2 * code + 1])
        return scratch
    # Most of a bundle's codes stand for the usual bin. It gets what the others leave of the node's sums.
    usual_gradient = node.gradient
    usual_packed = node.packed
    for code in unusual_codes[feature.unusual_start : feature.unusual_stop]:
        gradient, packed = column_sums[2 * code], column_sums[2 * code + 1]
        add_pair(scratch, 2 * positions[code], gradient, packed)
        usual_gradient -= gradient
        usual_packed -= packed
    add_pair(scratch, 2 * feature.usual_bin, usual_gradient, usual_packed)
    return scratch


@inlined
def find_cut(
    sums: Array, n_bins: int, node: BoostingNode, min_leaf: int, state: RoundState, cut: BoostingCut
) -> None:
    """Put a feature's best cut in `cut`."""
    missing_gradient, missing_packed = sums[0], sums[1]
    has_missing = missing_packed != 0
    cut.gain = 0.0
    # A loop rather than two calls, so that `_scan` is compiled once.
    for missing_side in range(LEFT, RIGHT + 1):
        _scan(sums, n_bins, missing_side, node, min_leaf, state, cut)
        if not has_missing:
            cut.missing_side = UNDECIDED
            return
    packed_with_missing = node.packed - cut.left_packed if cut.missing_side == RIGHT else cut.left_packed
    separates_only_missing = packed_with_missing == missing_packed
    if separates_only_missing:
        # Write it as the cut past the last bin, which also holds for values that this node never saw.
        cut.position = n_bins - 1
        cut.missing_side = RIGHT
        cut.left_gradient = node.gradient - missing_gradient
        cut.left_packed = node.packed - missing_packed


@inlined
def _scan(
    sums: Array,
    n_bins: int,
    missing_side: int,
    node: BoostingNode,
    min_leaf: int,
    state: RoundState,
    cut: BoostingCut,
) -> None:
    """Score every cut, one in each lane at a time. The first of the best replaces `cut` if it is better."""
    # The running sums begin with the missing values' bin. To send those right, start by cancelling it.
    passed_gradient = repeat(-sums[0] if missing_side == RIGHT else 0)
    passed_packed = repeat(-sums[1] if missing_side == RIGHT else 0)
    best_score = repeat(0.0)
    best_position = counting_from(0)
    best_gradient = passed_gradient
    best_packed = passed_packed
    for i in range(whole_lanes(n_bins)):
        gradients, packed = unzip_pairs(load(sums, 2 * i * LANES), load(sums, (2 * i + 1) * LANES))
        gradients = running_sum(gradients)
        packed = running_sum(packed)
        left_gradient = passed_gradient + gradients
        left_packed = passed_packed + packed
        right_packed = node.packed - left_packed
        passed_gradient = passed_gradient + lane(gradients, LANES - 1)
        passed_packed = passed_packed + lane(packed, LANES - 1)
        # The last lane has the most rows on the left, and the first lane the most on the right.
        if count_in(signed(lane(left_packed, LANES - 1)), state) < min_leaf:
            continue
        if count_in(signed(lane(right_packed, 0)), state) < min_leaf:
            break

        left_g = signed_floats(left_gradient)
        right_g = signed_floats(node.gradient - left_gradient)
        left_h = signed_floats(hessian_in(left_packed, state))
        right_h = signed_floats(hessian_in(right_packed, state))
        is_allowed = min(count_in(left_packed, state), count_in(right_packed, state)) >= min_leaf
        is_allowed &= min(left_h, right_h) >= state.min_hessian
        left_h = left_h + state.l2
        right_h = right_h + state.l2
        # left_g**2 / left_h + right_g**2 / right_h, with one division.
        score = (left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h)

        is_better = is_allowed & (score > best_score)
        best_score = where(is_better, score, best_score)
        best_position = where(is_better, counting_from(i * LANES), best_position)
        best_gradient = where(is_better, left_gradient, best_gradient)
        best_packed = where(is_better, left_packed, best_packed)

    top_score = largest(best_score)
    node_score = float(node.gradient) ** 2 / (hessian_in(node.packed, state) + state.l2)
    gain = top_score - node_score
    if gain > max(cut.gain, _LEAST_GAIN * node_score):
        position = signed(smallest(where(best_score == top_score, best_position, n_bins + LANES)))
        cut.gain = gain
        cut.position = position
        cut.missing_side = missing_side
        cut.left_gradient = lane(best_gradient, position % LANES)
        cut.left_packed = lane(best_packed, position % LANES)


@inlined
def choose_feature(search: BoostingSearch, which_leaf: int, n_wanted: int) -> int:
    """The best of `n_wanted` features, drawn among those that have a cut; or NO_FEATURE."""
    features = search.features
    chosen = NO_FEATURE
    best_gain = 0.0
    n_with_cut = 0
    for place in range(len(features)):
        # One draw at a time, since the number needed is not known beforehand.
        if n_wanted < len(features):
            drawn = place + draw_below(search.generator, len(features) - place)
            features[place], features[drawn] = features[drawn], features[place]
        gain = search.candidates[features[place], which_leaf].gain
        if gain > best_gain:
            chosen = features[place]
            best_gain = gain
        n_with_cut += gain > 0
        if n_with_cut == n_wanted:
            break
    return chosen
