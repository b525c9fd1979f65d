"""The criteria: Gini, variance, entropy and Poisson deviance.

An impurity here is weighted: the usual one times the node's weight w. A cut's gain is the decrease

    gain = impurity(node) - impurity(left) - impurity(right)

Each gain needs only the sums to the left of the cut, and is worked out for eight cuts at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import LANES, Lanes, load, repeat, where
from bagwood.trees.cart.fast.vector_log import TINY, log, x_log_x
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import Criterion, uses_logarithms
from bagwood.trees.cart.workspace import CartWorkspace

NO_GAIN = -1.0  # that of a cut which is not allowed
_EPSILON = 2.0**-52
# A side with less than this fraction of a node's counts holds only what rounding left.
_NO_COUNTS = 2.0**-44


class EightCuts(NamedTuple):
    """The cuts from `first` on, with the workspace's sums for them."""

    first: int
    missing_left: bool
    left_sums: Array
    missing_sums: Array
    channels: Array


@inlined
def left_sum(cuts: EightCuts, channel_number: int) -> Lanes:
    """A channel's sum over the rows that each cut sends left."""
    sums = load(cuts.left_sums, (channel_number, cuts.first))
    return sums + load(cuts.missing_sums, channel_number * LANES) if cuts.missing_left else sums


@inlined
def impurity(criterion: int, node: NodeStats, channels: Array) -> float:
    """The node's impurity, which is the gain of a perfect split."""
    if not node.by_class:
        return node.error  # `compute_node_stats` found the squared error or the deviance.
    return entropy(node, channels) if uses_logarithms(criterion) else gini(node, channels)


@overridable
def gain(
    work: CartWorkspace,
    criterion: int,
    node: NodeStats,
    node_impurity: float,
    cuts: EightCuts,
    left_weight: Lanes,
) -> Lanes:
    """For times to an event, survival/log_rank.py replaces this step."""
    if not uses_logarithms(criterion):
        return gini_or_variance_gain(node, cuts, left_weight)
    if node.by_class:
        return entropy_gain(node, node_impurity, cuts, left_weight)
    # The entropy of several outputs is the Poisson deviance of their classes' 0/1 indicators.
    return poisson_gain(node, cuts, left_weight, criterion == Criterion.POISSON)


@inlined
def gini(node: NodeStats, channels: Array) -> float:
    """w * sum(p * (1 - p)) over the classes' probabilities p.

    Two classes have equal terms and only one is scored, which halves this impurity and every gain alike.
    """
    result = 0.0
    for number in range(unsigned(node.first_scored), unsigned(node.stop_scored)):
        result += channels[number].mean * (node.weight - channels[number].total)
    return result


@inlined
def gini_or_variance_gain(node: NodeStats, cuts: EightCuts, left_weight: Lanes) -> Lanes:
    """The `variance_gain` of each scored channel, summed. Where the channels are classes, that is Gini's.

    p * (1 - p) is the variance of a class's 0/1 indicator, whose weighted sum is the class's weight. So

        Gini gain = sum((class weight on the left - w_left * p)**2) * w / (w_left * w_right)

    As in `gini`, it is halved in a node that holds exactly two classes.
    """
    squared_excess = repeat(0.0)
    for number in range(node.first_scored, node.stop_scored):
        excess = left_sum(cuts, number) - left_weight * cuts.channels[unsigned(number)].mean
        squared_excess += excess * excess
    return variance_gain(squared_excess, left_weight, node.weight)


@inlined
def variance_gain(squared_excess: Lanes, left_weight: Lanes, weight: float) -> Lanes:
    """The decrease in squared error, if the left side sums to `excess` more than w_left * mean.

    The right side then sums to as much less than w_right * mean, and so

        gain = w_left * (mean_left - mean)**2 + w_right * (mean_right - mean)**2
             = excess**2 / w_left + excess**2 / w_right
             = excess**2 * w / (w_left * w_right)
    """
    # Rounding may make a very light side's weight 0, so the divisor has a floor.
    return squared_excess * weight / max(left_weight * (weight - left_weight), weight * weight * _EPSILON)


@inlined
def entropy(node: NodeStats, channels: Array) -> float:
    """w * sum(-p * log(p)) = sum(c * log(w / c)) over the classes' weights c."""
    result = 0.0
    for number in range(node.stop_scored):
        result += channels[number].total * math.log(node.weight / channels[number].total)
    return result


@inlined
def entropy_gain(node: NodeStats, node_entropy: float, cuts: EightCuts, left_weight: Lanes) -> Lanes:
    """The information gain. A side's entropy is w_side * log(w_side) - sum(c * log(c)) over its classes."""
    class_terms = repeat(0.0)
    for number in range(node.stop_scored):
        left = left_sum(cuts, number)
        class_terms += x_log_x(left) + x_log_x(cuts.channels[number].total - left)
    return max(class_terms + node_entropy - x_log_x(left_weight) - x_log_x(node.weight - left_weight), 0.0)


@inlined
def split_information(left_weight: float, weight: float) -> float:
    """The entropy of the two sides' weights, by which gain ratio divides the information gain."""
    fraction = min(max(left_weight / weight, _EPSILON), 1 - _EPSILON)
    return -fraction * math.log(fraction) - (1 - fraction) * math.log(1 - fraction)


@inlined
def poisson_gain(node: NodeStats, cuts: EightCuts, left_weight: Lanes, needs_counts: bool) -> Lanes:
    """Half the Poisson deviance is sum(y * log(y / mean)) over the rows. In the decrease y * log(y) cancels:

        gain = sum_left * log(mean_left / mean) + sum_right * log(mean_right / mean)

    With `needs_counts` no side may sum to 0: a leaf that predicts 0 has an infinite loss on any other count.
    """
    gains = repeat(0.0)
    least_fraction = repeat(np.inf)
    for number in range(node.first_scored, node.stop_scored):
        channel = cuts.channels[number]
        side_sum = left_sum(cuts, number)
        side_weight = left_weight
        for _ in range(2):  # the left side, and then the right
            side_mean = side_sum / max(side_weight, node.weight * _EPSILON)
            gains += side_sum * log(max(side_mean / channel.mean, TINY))
            least_fraction = min(least_fraction, side_sum / channel.total)
            side_sum = channel.total - side_sum
            side_weight = node.weight - side_weight
    gains = max(gains, 0.0)
    return where(least_fraction > _NO_COUNTS, gains, NO_GAIN) if needs_counts else gains
