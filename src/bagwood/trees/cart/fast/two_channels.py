"""Score the cuts of the commonest nodes: numbers or two classes, with no limit on the size of a leaf."""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import LANES, Lanes, load, repeat, store, where, whole_lanes
from bagwood.trees.cart.criteria import NO_GAIN, variance_gain
from bagwood.trees.cart.node_stats import NodeStats


@inlined
def score_two_channels(
    left_sums: Array,
    keys: Array,
    channels: Array,
    node: NodeStats,
    n_cuts: int,
    key_limit: Lanes,
    gains: Array,
) -> Lanes:
    """What `score_cuts` gives with missing values on the right, without its loops over the channels."""
    mean = channels[1].mean
    # Branch-free: the second channel is part of the weight if it is a class.
    second_weighs = np.float64(node.by_class)
    best = repeat(NO_GAIN)
    for i in range(whole_lanes(n_cuts)):
        second = load(left_sums, (1, i * LANES))
        left_weight = load(left_sums, (0, i * LANES)) + second * second_weighs
        excess = second - left_weight * mean
        gain = variance_gain(excess * excess, left_weight, node.weight)
        gain = where(load(keys, i * LANES) < key_limit, gain, NO_GAIN)
        store(gains, i * LANES, gain)
        best = max(gain, best)
    return best
