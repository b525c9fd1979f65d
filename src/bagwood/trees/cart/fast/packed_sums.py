"""Sum a node's weight and its target as one number, which halves the additions of the search.

Without `sample_weight` a row's weight is the times that it was drawn, so every sum of weights is a whole
number. That leaves the digits after the point free for the target's channel:

    packed = weight + target / scale

`scale` is so large that no sum of `target / scale` reaches 1/2, so rounding a packed sum gives the weight
back. Classes lose nothing. A numeric target keeps about 50 - log2(the node's weight) bits.
"""

import numpy as np

from bagwood.runtime.arrays import Array, signed
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import LANES, Lanes, load, repeat, store, total, where, whole_lanes
from bagwood.trees.cart.criteria import NO_GAIN, variance_gain
from bagwood.trees.cart.node_stats import NodeStats, set_channel, sets_of
from bagwood.trees.cart.workspace import Record

PACKED = 2  # the packed channel's number

# A heavier node would keep too few bits.
_MOST_WEIGHT = 2.0**16
_LEAST_BOUND = 2.0**-800
_FRACTION_BITS = 52
_EXPONENT_BIAS = 1023
# From here on, floats are whole numbers.
_WHOLE = 2.0**_FRACTION_BITS


@inlined
def pack_channels(node: NodeStats, amounts: Array, channels: Array) -> NodeStats:
    """Add the packed channel, if the node has just two. Gives the node with that as the only one to sum."""
    first = channels[0]
    second = channels[1]
    # No sum of the second channel has a larger square. For numbers, that is the Cauchy-Schwarz inequality.
    bound = (
        node.weight * node.weight if node.by_class else node.weight * node.error + second.total * second.total
    )
    is_in_range = (node.weight <= _MOST_WEIGHT) & (bound > _LEAST_BOUND)
    if not ((node.n_channels == 2) & node.has_whole_weights & is_in_range):
        return node
    exponent = (_exponent_of(bound) >> 1) + 3  # so that scale > 4 * sqrt(bound)
    scale = _two_to_the(exponent)
    inverse_scale = _two_to_the(-exponent)
    second_weighs = np.float64(node.by_class)
    # Adding and subtracting this rounds a fraction so that its sums are exact, in whatever order.
    rounder = 2 * node.weight

    n_sets = whole_lanes(node.n_rows)
    offset = signed(second.offset) + n_sets * LANES
    for i in range(n_sets):
        store(amounts, offset + i * LANES, 0.0)
    for i in sets_of(first):
        store(amounts, offset + i * LANES, load(amounts, i * LANES))
    fractions = repeat(0.0)
    for i in sets_of(second):
        targets = load(amounts, second.offset + i * LANES)
        fraction = (targets * inverse_scale + rounder) - rounder
        weights = load(amounts, offset + i * LANES) + targets * second_weighs
        store(amounts, offset + i * LANES, weights + fraction)
        fractions += fraction

    packed = channels[PACKED]
    set_channel(packed, offset, 0, node.n_rows, node.weight + total(fractions))
    packed.scale = scale
    packed.mean = total(fractions) / node.weight
    return NodeStats(
        n_rows=node.n_rows,
        weight=node.weight,
        has_whole_weights=True,
        is_pure=node.is_pure,
        by_class=node.by_class,
        mean=node.mean,
        error=node.error,
        n_weight_channels=signed(1),
        first_scored=node.first_scored,
        stop_scored=node.stop_scored,
        first_summed=signed(PACKED),
        n_channels=signed(PACKED + 1),
    )


@inlined
def _exponent_of(number: float) -> int:
    """floor(log2(number))"""
    return signed(np.float64(number).view(np.int64) >> _FRACTION_BITS) - _EXPONENT_BIAS


@inlined
def _two_to_the(exponent: int) -> float:
    return signed((exponent + _EXPONENT_BIAS) << _FRACTION_BITS).view(np.float64)


@inlined
def is_packed(node: NodeStats) -> bool:
    return node.first_summed == PACKED


@inlined
def whole_part(packed: Lanes) -> Lanes:
    """The weight in a packed sum, or in eight."""
    return (packed + _WHOLE) - _WHOLE


@inlined
def unpack_sums(packed: Lanes, mean: float, scale: float) -> tuple[Lanes, Lanes]:
    """The weights in eight packed sums, and their excesses as in `variance_gain`."""
    weight = whole_part(packed)
    return weight, (packed - weight - weight * mean) * scale


@inlined
def score_packed(
    left_sums: Array,
    missing_sums: Lanes,
    keys: Array,
    channel: Record,
    node: NodeStats,
    n_cuts: int,
    key_limit: Lanes,
    gains: Array,
) -> Lanes:
    """What `score_cuts` gives. `missing_sums` are added to the left."""
    scale = channel.scale
    mean = channel.mean
    best = repeat(NO_GAIN)
    for i in range(whole_lanes(n_cuts)):
        packed = load(left_sums, i * LANES) + missing_sums
        left_weight, excess = unpack_sums(packed, mean, scale)
        gain = variance_gain(excess * excess, left_weight, node.weight)
        gain = where(load(keys, i * LANES) < key_limit, gain, NO_GAIN)
        store(gains, i * LANES, gain)
        best = max(gain, best)
    return best
