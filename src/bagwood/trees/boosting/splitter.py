"""Find a node's best cut in its histogram.

A leaf with gradient G and hessian H takes the Newton step -G / (H + l2), which lowers the loss by
half of G**2 / (H + l2). A cut's gain is that term for its two sides, less the node's own.
"""

from typing import Any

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
from bagwood.trees.boosting.feature_bundling import Features
from bagwood.trees.boosting.histograms import count_in, hessian_in
from bagwood.trees.boosting.workspace import BoostedTree, BoostingParams, BoostingSearch
from bagwood.trees.cart.categorical import LEVEL_BITS, sortable
from bagwood.trees.ranks.radix_sort import sort_by_bits

# A level's step is shrunk as if it had this many more rows of no gradient, so that thin levels
# lie in the middle of the order, where no cut can pick them out.
_LEVEL_SMOOTHING = 10
# A gain this small beside the node's own term is rounding.
_LEAST_GAIN = 1e-12


@inlined
def may_split(node: Any, params: BoostingParams, plan: Any) -> bool:
    return (count_in(node.mass, plan) >= 2 * params.min_leaf) & (node.depth < params.max_depth)


@inlined
def order_levels(
    sums: Array, feature: Any, tree: BoostedTree, search: BoostingSearch, thread: int, plan: Any
) -> None:
    """Order a feature's levels by their steps at the root. The whole tree cuts that order."""
    root, sorting, n_bins = tree.nodes[0], search.sorting[thread], feature.n_bins
    smoothing = _LEVEL_SMOOTHING * (hessian_in(root.mass, plan) / count_in(root.mass, plan))
    for code in range(1, n_bins):
        step = -sums[2 * code] / (hessian_in(sums[2 * code + 1], plan) + smoothing)
        sorting[0, code - 1] = sortable(step) << unsigned(LEVEL_BITS) | unsigned(code)
    sort_by_bits(sorting, search.digit_counts[thread], n_bins - 1, 40, 64)
    for position in range(1, n_bins):
        tree.positions[feature.start + np.uint16(sorting[0, position - 1])] = position


@inlined
def by_position(
    sums: Array, feature: Any, features: Features, positions: Array, node: Any, room: Array
) -> Array:
    """A feature's histogram in the order in which it is cut, from that of its column."""
    if feature.usual_bin < 0 and not feature.is_categorical:
        return sums
    positions = positions[feature.start :]
    for at in range(2 * whole_lanes(feature.n_bins)):
        store(room, at * LANES, 0)
    if feature.is_categorical:
        for code in range(feature.n_bins):
            add_pair(room, 2 * positions[code], sums[2 * code], sums[2 * code + 1])
        return room
    gradient, mass = node.gradient, node.mass
    for code in features.unusual_codes[feature.unusual_start : feature.unusual_stop]:
        add_pair(room, 2 * positions[code], sums[2 * code], sums[2 * code + 1])
        gradient, mass = gradient - sums[2 * code], mass - sums[2 * code + 1]
    add_pair(room, 2 * feature.usual_bin, gradient, mass)
    return room


@inlined
def _scan(sums: Array, n_bins: int, gaps_right: int, node: Any, min_leaf: int, plan: Any, cut: Any) -> None:
    """Score eight cuts at a time, and put the first of the best in `cut` if it is better."""
    gradient, mass = repeat(-sums[0] * gaps_right), repeat(-sums[1] * gaps_right)
    best, best_position, best_gradient, best_mass = repeat(0.0), counting_from(0), gradient, mass
    for i in range(whole_lanes(n_bins)):
        gradients, masses = unzip_pairs(load(sums, 2 * i * LANES), load(sums, (2 * i + 1) * LANES))
        gradients, masses = running_sum(gradients), running_sum(masses)
        left_gradient, left_mass = gradient + gradients, mass + masses
        gradient, mass = gradient + lane(gradients, LANES - 1), mass + lane(masses, LANES - 1)
        right_mass = node.mass - left_mass
        if count_in(signed(lane(left_mass, LANES - 1)), plan) < min_leaf:
            continue
        if count_in(signed(lane(right_mass, 0)), plan) < min_leaf:
            break
        left_g, right_g = signed_floats(left_gradient), signed_floats(node.gradient - left_gradient)
        left_h = signed_floats(hessian_in(left_mass, plan))
        right_h = signed_floats(hessian_in(right_mass, plan))
        allowed = min(count_in(left_mass, plan), count_in(right_mass, plan)) >= min_leaf
        allowed &= min(left_h, right_h) >= plan.min_hessian
        left_h, right_h = left_h + plan.l2, right_h + plan.l2
        terms = (left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h)
        better = allowed & (terms > best)
        best = where(better, terms, best)
        best_position = where(better, counting_from(i * LANES), best_position)
        best_gradient = where(better, left_gradient, best_gradient)
        best_mass = where(better, left_mass, best_mass)
    top, own = largest(best), float(node.gradient) ** 2 / (hessian_in(node.mass, plan) + plan.l2)
    if top - own > max(cut.gain, _LEAST_GAIN * own):
        position = signed(smallest(where(best == top, best_position, n_bins + LANES)))
        cut.gain, cut.position, cut.gaps_right = top - own, position, gaps_right
        cut.gradient, cut.mass = lane(best_gradient, position % LANES), lane(best_mass, position % LANES)


@inlined
def find_cut(sums: Array, n_bins: int, node: Any, min_leaf: int, plan: Any, cut: Any) -> None:
    """Put a feature's best cut in `cut`. Its `gaps_right` is -1 if the node has no gap to go by."""
    cut.gain, gap_mass = 0.0, sums[1]
    for gaps_right in range(1 + (gap_mass != 0)):
        _scan(sums, n_bins, gaps_right, node, min_leaf, plan, cut)
    if gap_mass == 0:
        cut.gaps_right = -1
    elif gap_mass == (node.mass - cut.mass if cut.gaps_right else cut.mass):
        # Gaps against values. The format has one way to say so, and it holds for any value.
        cut.position, cut.gaps_right = n_bins - 1, 1
        cut.gradient, cut.mass = node.gradient - sums[0], node.mass - gap_mass


@inlined
def choose_feature(search: BoostingSearch, side: int, n_wanted: int) -> int:
    """The best of `n_wanted` features, drawn among those that have a cut. -1 if none has."""
    features, chosen, best_gain, n_seen = search.features, -1, 0.0, 0
    for place in range(len(features)):
        if n_wanted < len(features):
            drawn = place + draw_below(search.generator, len(features) - place)
            features[place], features[drawn] = features[drawn], features[place]
        gain = search.candidates[features[place], side].gain
        if gain > best_gain:
            chosen, best_gain = features[place], gain
        n_seen += gain > 0
        if n_seen == n_wanted:
            break
    return chosen
