"""A node's split, and the steps that every way of searching for it shares."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import LANES, Lanes, convert, counting_from, load, repeat, where, whole_lanes
from bagwood.runtime.random import draw_below
from bagwood.trees.cart.criteria import NO_GAIN
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.workspace import GAP, CartWorkspace

# Gains closer than this share of the node's impurity differ only by rounding, and count as equal.
TIE = 2.0**-40


class Split(NamedTuple):
    feature: int  # -1: there is no split
    gain: float
    rank: int  # the highest that goes left
    gaps_left: bool
    left_weight: float
    threshold: float  # of a random cut; any other cut lies midway between two of the node's values


@inlined
def no_split() -> Split:
    return Split(signed(-1), NO_GAIN, signed(0), False, 0.0, np.nan)


@inlined
def swap(features: Array, first: int, second: int) -> None:
    features[unsigned(first)], features[unsigned(second)] = (
        features[unsigned(second)],
        features[unsigned(first)],
    )


@inlined
def draw_feature(work: CartWorkspace, place: int, stop: int) -> int:
    """Bring one of `work.features[place:stop]` to `place`."""
    swap(work.features, place, place + draw_below(work.generator, stop - place))
    return signed(work.features[unsigned(place)])


@inlined
def first_best_cuts(work: CartWorkspace, n_cuts: int, least_gain: float) -> Lanes:
    """In each lane, the cut with the lowest key among those that reach `least_gain`, as key << 32 | cut."""
    first = repeat(unsigned(GAP) << unsigned(32))
    for i in range(whole_lanes(n_cuts)):
        keys, cuts = (
            convert(load(work.keys, i * LANES), np.uint64),
            convert(counting_from(i * LANES), np.uint64),
        )
        first = where(load(work.gains, i * LANES) >= least_gain, min(first, keys << 32 | cuts), first)
    return first


@inlined
def weigh_cut(
    work: CartWorkspace, node: NodeStats, cut: int, has_gaps: bool, gaps_left: bool
) -> tuple[bool, float]:
    """Whether gaps go left, and the weight on the left."""
    left_weight = 0.0
    for number in range(node.n_weighing):
        left_weight += work.left[number, cut] + (work.gaps[number * LANES] if gaps_left else 0.0)
    # A gap that first turns up in prediction follows the heavier branch.
    return where(has_gaps, gaps_left, 2 * left_weight > node.weight), left_weight


@inlined
def is_perfect(best: Split, node_impurity: float) -> bool:
    return best.gain >= max(node_impurity * (1 - TIE), 0.0)
