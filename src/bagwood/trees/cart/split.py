"""A node's split, and the steps that every way of searching for it shares."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    counting_from,
    load,
    repeat,
    store,
    where,
    whole_lanes,
)
from bagwood.runtime.random import draw_below
from bagwood.trees.cart.criteria import NO_GAIN, EightCuts, gain, left_sum
from bagwood.trees.cart.fast.packed_sums import PACKED, is_packed, score_packed, whole_part
from bagwood.trees.cart.fast.two_channels import score_two_channels
from bagwood.trees.cart.missing_values import LEFT
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import CartParams
from bagwood.trees.cart.workspace import CartWorkspace
from bagwood.trees.ranks.ranked_rows import MISSING

# Gains closer than this fraction of the node's impurity differ only by rounding, and count as equal.
TIE = 2.0**-40


class Split(NamedTuple):
    feature: int  # -1: there is no split
    gain: float
    rank: int  # the highest that goes left
    missing_left: bool
    left_weight: float
    threshold: float  # of a random cut; else NaN, and the cut lies midway between two of the node's values


@inlined
def no_split() -> Split:
    return Split(
        feature=signed(-1),
        gain=NO_GAIN,
        rank=signed(0),
        missing_left=False,
        left_weight=0.0,
        threshold=np.nan,
    )


@inlined
def is_found(split: Split) -> bool:
    return split.feature >= 0


@inlined
def is_perfect(split: Split, node_impurity: float) -> bool:
    """Whether it removes all the impurity, so that no other feature can beat it."""
    return split.gain >= max(node_impurity * (1 - TIE), 0.0)


@inlined
def swap(features: Array, first: int, second: int) -> None:
    i, j = unsigned(first), unsigned(second)
    features[i], features[j] = features[j], features[i]


@inlined
def draw_feature(generator: Array, features: Array, place: int, stop: int) -> int:
    """Draw one of `features[place:stop]`, and bring it to `place`: a step of a Fisher-Yates shuffle."""
    swap(features, place, place + draw_below(generator, stop - place))
    return signed(features[unsigned(place)])


@inlined
def score_cuts(
    work: CartWorkspace,
    node: NodeStats,
    params: CartParams,
    node_impurity: float,
    n_cuts: int,
    key_limit: Lanes,
    missing_side: int,
) -> Lanes:
    """Fill `work.gains` from the left sums, and give the best gain in each lane.

    A key that is not below `key_limit`, or that leaves too little on one side, gets NO_GAIN.
    """
    missing_left = missing_side == LEFT
    if is_packed(node):
        missing = load(work.missing_sums, PACKED * LANES) if missing_left else repeat(0.0)
        return score_packed(
            work.left_sums[PACKED],
            missing,
            work.keys,
            work.channels[PACKED],
            node,
            n_cuts,
            key_limit,
            work.gains,
        )
    if work.shortcuts.two_channels & (node.n_channels == 2) & (not missing_left):
        return score_two_channels(
            work.left_sums, work.keys, work.channels, node, n_cuts, key_limit, work.gains
        )
    best = repeat(NO_GAIN)
    for i in range(whole_lanes(n_cuts)):
        cuts = EightCuts(
            first=i * LANES,
            missing_left=missing_left,
            left_sums=work.left_sums,
            missing_sums=work.missing_sums,
            channels=work.channels,
        )
        left_weight = left_sum(cuts, 0)
        for number in range(1, node.n_weight_channels):
            left_weight += left_sum(cuts, number)
        gains = gain(work, params.criterion, node, node_impurity, cuts, left_weight)

        is_allowed = load(work.keys, cuts.first) < key_limit
        if params.min_leaf > 1:
            n_left = left_sum(cuts, node.stop_scored)
            is_allowed &= min(n_left, node.n_rows - n_left) >= params.min_leaf
        if params.min_leaf_fraction > 0:
            least_weight = params.min_leaf_fraction * work.tree.root_weight
            is_allowed &= min(left_weight, node.weight - left_weight) >= least_weight
        gains = where(is_allowed, gains, NO_GAIN)
        store(work.gains, cuts.first, gains)
        best = max(gains, best)
    return best


@overridable
def apply_constraints(
    work: CartWorkspace,
    node: NodeStats,
    tie: float,
    features: Lanes,
    last_keys: Lanes,
    n_cuts: int,
    missing_side: int,
    best_gains: Lanes,
) -> Lanes:
    """Follows `score_cuts`, and gives the best gain that remains in each lane.

    Under monotone constraints, monotone/search.py replaces this step, and gives NO_GAIN to the cuts that
    would break one. Each lane has its feature, and the key that has all that feature's values on its left.
    """
    return best_gains


@inlined
def first_best_cuts(keys: Array, gains: Array, n_cuts: int, least_gain: float) -> tuple[Lanes, Lanes]:
    """In each lane, the lowest key of the cuts that reach `least_gain`, and the first cut that has it."""
    lowest_keys = cuts = repeat(np.uint32(MISSING))
    for i in range(whole_lanes(n_cuts)):
        good_keys = where(load(gains, i * LANES) >= least_gain, load(keys, i * LANES), MISSING)
        cuts = where(lowest_keys <= good_keys, cuts, counting_from(i * LANES))
        lowest_keys = min(lowest_keys, good_keys)
    return lowest_keys, cuts


@inlined
def weight_on_left(
    left_sums: Array, missing_sums: Array, node: NodeStats, cut: int, missing_side: int
) -> float:
    """The weight of the rows that one cut sends left."""
    weight = 0.0
    for number in range(node.first_summed, node.first_summed + node.n_weight_channels):
        missing = missing_sums[number * LANES + cut % LANES] if missing_side == LEFT else 0.0
        weight += left_sums[number, cut] + missing
    return whole_part(weight) if is_packed(node) else weight
