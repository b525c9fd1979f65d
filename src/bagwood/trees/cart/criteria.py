"""Score tallied cuts, eight at a time. A gain is the fall in the node's weighted impurity."""

import math

import numpy as np

from bagwood.runtime.arrays import unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    convert,
    load,
    reinterpret,
    repeat,
    store,
    where,
    whole_lanes,
)
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import CartParams, Criterion, uses_logarithms
from bagwood.trees.cart.workspace import CartWorkspace

NO_GAIN = -1.0
_EPSILON = 2.0**-52
# A side that holds less than this share of a node's counts holds only what rounding left.
_NO_COUNTS = 2.0**-44
_TINY = float(np.finfo(np.float64).tiny)
_BITS_OF_ONE = 0x3FF << 52
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


@inlined
def _log(x: Lanes) -> Lanes:
    """For positive x. The C library's log would take one lane at a time."""
    # Write x as 2**e * m with m near 1. Then log m = 2 (z + z**3 / 3 + ...), z = (m - 1) / (m + 1).
    bits = reinterpret(x, np.uint64)
    exponent = (bits + (_BITS_OF_ONE - _BITS_OF_ROOT_HALF)) >> 52
    mantissa = reinterpret(bits - (exponent << 52) + _BITS_OF_ONE, np.float64)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    series = repeat(0.0)
    for term in range(10):
        series = series * (z * z) + 2.0 / (19 - 2 * term)
    return (convert(exponent, np.float64) - 1023.0) * math.log(2.0) + z * series


@inlined
def _x_log_x(x: Lanes) -> Lanes:
    """As 0 where x is not positive."""
    x = max(x, _TINY)
    return x * _log(x)


@inlined
def impurity(work: CartWorkspace, node: NodeStats, params: CartParams) -> float:
    """The node's weighted impurity, which is the gain of a perfect split."""
    if (not uses_logarithms(params.criterion)) | (node.n_weighing < node.n_scored):
        return node.error
    entropy = 0.0
    for number in range(node.n_scored):
        entropy += work.channels[number].total * math.log(node.weight / work.channels[number].total)
    return entropy


@inlined
def split_information(left_weight: float, weight: float) -> float:
    """The entropy of the two sides' weights, by which gain ratio divides."""
    share = min(max(left_weight / weight, _EPSILON), 1 - _EPSILON)
    return -share * math.log(share) - (1 - share) * math.log(1 - share)


@inlined
def _left_sum(work: CartWorkspace, number: int, cut: int, gaps_left: bool) -> Lanes:
    sums = load(work.left, (number, cut))
    return sums + load(work.gaps, number * LANES) if gaps_left else sums


@inlined
def _fall_in_squared_error(squared_excess: Lanes, left_weight: Lanes, weight: float) -> Lanes:
    """If the left side sums to `excess` more than the node's mean would give it, the right sums
    to as much less, and the error falls by excess**2 * (1 / left_weight + 1 / right_weight)."""
    # A side too light to survive the subtraction must not be divided by.
    return squared_excess * weight / max(left_weight * (weight - left_weight), weight * weight * _EPSILON)


@inlined
def _fall_in_deviance(
    work: CartWorkspace, node: NodeStats, params: CartParams, cut: int, gaps_left: bool, left_weight: Lanes
) -> Lanes:
    """Each side adds its sum times log(its mean / the node's), for counts and class indicators alike."""
    gains, least_count = repeat(0.0), repeat(np.inf)
    for number in range(node.first_scored, node.n_scored):
        channel, sums, weights = work.channels[number], _left_sum(work, number, cut, gaps_left), left_weight
        for _ in range(2):
            gains += sums * _log(max(sums / max(weights, node.weight * _EPSILON) / channel.mean, _TINY))
            least_count = min(least_count, sums / channel.total)
            sums, weights = channel.total - sums, node.weight - weights
    gains = max(gains, 0.0)
    # A leaf that predicts 0 would have an infinite Poisson loss on any other count.
    return where(least_count > _NO_COUNTS, gains, NO_GAIN) if params.criterion == Criterion.POISSON else gains


@inlined
def _score_two_channels(work: CartWorkspace, node: NodeStats, n_cuts: int, key_limit: Lanes) -> Lanes:
    """`score_cuts` for most nodes: numbers or two classes, with nothing to loop over or allow for."""
    best, mean, both = repeat(NO_GAIN), work.channels[1].mean, np.float64(node.n_weighing - 1)
    for i in range(whole_lanes(n_cuts)):
        second = load(work.left, (1, i * LANES))
        left_weight = load(work.left, (0, i * LANES)) + second * both
        excess = second - left_weight * mean
        gains = _fall_in_squared_error(excess * excess, left_weight, node.weight)
        gains = where(load(work.keys, i * LANES) < key_limit, gains, NO_GAIN)
        store(work.gains, i * LANES, gains)
        best = max(gains, best)
    return best


@inlined
def score_cuts(
    work: CartWorkspace,
    node: NodeStats,
    params: CartParams,
    node_impurity: float,
    n_cuts: int,
    key_limit: Lanes,
    gaps_left: bool,
) -> Lanes:
    """Fill `work.gains`, and give the best in each lane. Only keys below `key_limit` are cuts."""
    if (
        (node.n_channels == 2)
        & (not uses_logarithms(params.criterion))
        & (params.min_leaf_fraction == 0)
        & (not gaps_left)
    ):
        return _score_two_channels(work, node, n_cuts, key_limit)
    best = repeat(NO_GAIN)
    for i in range(whole_lanes(n_cuts)):
        cut = i * LANES
        left_weight = _left_sum(work, 0, cut, gaps_left)
        for number in range(1, node.n_weighing):
            left_weight += _left_sum(work, number, cut, gaps_left)
        gains = repeat(0.0)
        if not uses_logarithms(params.criterion):
            for number in range(node.first_scored, node.n_scored):
                excess = (
                    _left_sum(work, number, cut, gaps_left)
                    - left_weight * work.channels[unsigned(number)].mean
                )
                gains += excess * excess
            gains = _fall_in_squared_error(gains, left_weight, node.weight)
        elif node.n_weighing < node.n_scored:
            gains = _fall_in_deviance(work, node, params, cut, gaps_left, left_weight)
        else:
            # A side's weighted entropy is w log w, less the sum of c log c over its classes.
            for number in range(node.n_scored):
                left = _left_sum(work, number, cut, gaps_left)
                gains += _x_log_x(left) + _x_log_x(work.channels[number].total - left)
            gains = max(
                gains + node_impurity - _x_log_x(left_weight) - _x_log_x(node.weight - left_weight), 0.0
            )
        is_cut = load(work.keys, cut) < key_limit
        if params.min_leaf > 1:
            n_left = _left_sum(work, node.n_scored, cut, gaps_left)
            is_cut &= min(n_left, node.n_rows - n_left) >= params.min_leaf
        if params.min_leaf_fraction > 0:
            is_cut &= (
                min(left_weight, node.weight - left_weight) >= params.min_leaf_fraction * work.root_weight[0]
            )
        gains = where(is_cut, gains, NO_GAIN)
        store(work.gains, cut, gains)
        best = max(gains, best)
    return best
