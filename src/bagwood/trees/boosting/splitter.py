"""Find a node's best cut in its histogram.

A leaf with gradient G and hessian H takes the Newton step -G / (H + l2), which lowers the loss by half
of its score, G**2 / (H + l2). A cut's gain is score(left) + score(right) - score(node).

A cut lies between two positions. A number's position is its bin, a level's is its place in the tree's
order of levels, and that of a missing value is 0.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import (
    LANES,
    add_pair,
    counting_from,
    largest,
    load,
    repeat,
    signed_floats,
    smallest,
    where,
)
from bagwood.runtime.random import draw_below
from bagwood.trees.boosting.histograms import as_floats, clear_bins, count_in, hessian_in
from bagwood.trees.boosting.monotonic import bounded_score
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
from bagwood.trees.boosting.workspace import BoostingParams, BoostingSearch

NO_FEATURE = -1
# A gain below this fraction of the node's score is rounding error.
_LEAST_GAIN = 1e-12


class _LeftSums(NamedTuple):
    """The sums to the left of the cut after a position are `gradients[position] - skipped_gradient`, etc."""

    gradients: Array  # running sums, which begin with the missing values' bin
    packed: Array
    skipped_gradient: int  # that bin if the missing values go right, and else 0
    skipped_packed: int


@inlined
def may_split(node: BoostingNode, params: BoostingParams, state: RoundState) -> bool:
    return (count_in(node.packed, state) >= 2 * params.min_leaf) & (node.depth < params.max_depth)


@inlined
def is_nearly_constant(
    column_sums: Array, feature: BinnedFeature, unusual_codes: Array, min_leaf: int, state: RoundState
) -> bool:
    """Whether too few of a node's rows lie outside a feature's usual bin to make a leaf.

    That holds for most one-hot features in most nodes, and is far quicker to find than a cut.
    """
    if feature.usual_bin == NOT_BUNDLED:
        return False
    packed = 0
    for place in range(unsigned(feature.unusual_start), unsigned(feature.unusual_stop)):
        packed += column_sums[unsigned(2 * unusual_codes[place] + 1)]
    return count_in(packed, state) < min_leaf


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
    clear_bins(scratch, feature.n_bins)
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
    sums: Array,
    running: Array,
    feature: BinnedFeature,
    node: BoostingNode,
    fraction: float,
    params: BoostingParams,
    state: RoundState,
    cut: BoostingCut,
) -> None:
    """Put a feature's best cut in `cut`. A random cut lies `fraction` of the way through the allowed ones."""
    n_bins = feature.n_bins
    gradients, packed = running[0], running[1]
    _accumulate(sums, n_bins, gradients, packed)
    missing_gradient, missing_packed = sums[0], sums[1]
    has_missing = missing_packed != 0
    cut.gain = 0.0
    # A loop rather than two calls, so that `_scan` is compiled once.
    for missing_side in range(LEFT, RIGHT + 1):
        skips = missing_side == RIGHT
        left = _LeftSums(gradients, packed, missing_gradient * skips, missing_packed * skips)
        first, stop = _allowed_positions(left, n_bins, node, params.min_leaf, state)
        if first < stop:
            if params.has_random_cuts:
                first += signed(fraction * (stop - first))
                stop = first + 1
            gain, position = _scan(left, first, stop, feature.direction, node, params, state)
            if gain > cut.gain:
                cut.gain = gain
                cut.position = position
                cut.missing_side = missing_side
                cut.left_gradient = gradients[position] - left.skipped_gradient
                cut.left_packed = packed[position] - left.skipped_packed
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
def _accumulate(sums: Array, n_bins: int, gradients: Array, packed: Array) -> None:
    gradient_sum = packed_sum = 0
    for position in range(n_bins):
        gradient_sum += sums[2 * position]
        packed_sum += sums[2 * position + 1]
        gradients[position] = gradient_sum
        packed[position] = packed_sum


@inlined
def _may_be_leaf(packed: int, min_leaf: int, state: RoundState) -> bool:
    return (count_in(packed, state) >= min_leaf) & (hessian_in(packed, state) >= state.min_hessian)


@inlined
def _allowed_positions(
    left: _LeftSums, n_bins: int, node: BoostingNode, min_leaf: int, state: RoundState
) -> tuple[int, int]:
    """The range of the cuts that leave enough on both sides. Each end is found by bisection."""
    first = stop = 0
    span = n_bins + 1
    while span > 1:
        half = span >> 1
        on_left = left.packed[unsigned(first + half - 1)] - left.skipped_packed
        on_right = node.packed - left.packed[unsigned(stop + half - 1)] + left.skipped_packed
        first = where(_may_be_leaf(on_left, min_leaf, state), first, first + half)
        stop = where(_may_be_leaf(on_right, min_leaf, state), stop + half, stop)
        span -= half
    return first, stop


@inlined
def _scan(
    left: _LeftSums,
    first: int,
    stop: int,
    direction: int,
    node: BoostingNode,
    params: BoostingParams,
    state: RoundState,
) -> tuple[float, int]:
    """Score a range of cuts, one in each lane at a time. Gives the first best one's gain and position."""
    node_g = float(node.gradient)
    node_h = hessian_in(node.packed, state) + state.l2
    positions = signed_floats(counting_from(first))
    best_score = repeat(-np.inf)
    best_position = positions
    for at in range(unsigned(first), unsigned(stop), unsigned(LANES)):
        left_g = as_floats(load(left.gradients, at) - left.skipped_gradient)
        left_h = as_floats(hessian_in(load(left.packed, at) - left.skipped_packed, state))
        right_g = node_g - left_g
        right_h = node_h - left_h
        left_h = left_h + state.l2
        if params.is_constrained:
            left_score, left_step = bounded_score(left_g, left_h, node)
            right_score, right_step = bounded_score(right_g, right_h, node)
            score = where(
                (right_step - left_step) * float(direction) >= 0.0, left_score + right_score, -np.inf
            )
        else:
            # left_g**2 / left_h + right_g**2 / right_h, with one division.
            score = (left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h)
        score = where(positions < float(stop), score, -np.inf)
        best_position = where(score > best_score, positions, best_position)
        best_score = max(score, best_score)
        positions += float(LANES)

    top_score = largest(best_score)
    node_score = bounded_score(node_g, node_h, node)[0] if params.is_constrained else node_g * node_g / node_h
    gain = top_score - node_score
    position = smallest(where(best_score == top_score, best_position, float(stop)))
    return where(gain > _LEAST_GAIN * abs(node_score), gain, 0.0), signed(position)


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
