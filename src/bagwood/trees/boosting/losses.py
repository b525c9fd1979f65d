"""The losses: at a row's raw score, its loss and that loss's gradient and hessian.

A new loss needs a function here with its code in `_terms`, and a record in `models/boosting/losses.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    counting_from,
    load,
    reinterpret,
    repeat,
    store,
    total,
    where,
    zip_pairs,
)
from bagwood.trees.cart.fast.vector_log import TINY, log

SQUARED, QUANTILE, HUBER, TWEEDIE, LOGISTIC, SOFTMAX = range(6)
# Floats are summed a chunk of rows at a time, so that the number of threads does not change the order.
CHUNK = 2048

# log(2) as a sum, whose first term has few enough bits for its product with an exponent to be exact.
_LOG_2_HIGH = 0.6931471803691238
_LOG_2_LOW = 1.9082149292705877e-10
# Adding this rounds a float to a whole number k, and leaves the exponent of 2.0**k in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
# The coefficients of each even power and the next, from the highest.
_EXP_SERIES = tuple((1 / math.factorial(power), 1 / math.factorial(power + 1)) for power in range(12, -1, -2))

# The loss, the gradient and the hessian of eight rows. LLVM drops the work for any that is not used.
Terms = tuple[Lanes, Lanes, Lanes]


class Objective(NamedTuple):
    """What boosting minimises. The training rows come first, and then the held-out rows.

    Each array is `LANES` longer than `n_rows`, so that the last rows can be loaded as whole lanes.
    """

    loss: int  # one of the codes above
    parameter: float  # the quantile, Tweedie's power, or Huber's first threshold
    quantile: float  # of the sizes of the residuals, at which Huber's threshold lies in each round
    n_training: int
    n_rows: int
    targets: Array  # (n_rows,)
    weights: Array  # (n_rows,)
    scores: Array  # (n_outputs, n_rows)
    probabilities: Array  # (n_outputs, n_rows): the softmax of the scores as the round began


@inlined
def _squared(residuals: Lanes) -> Terms:
    return residuals * residuals * 0.5, 0.0 - residuals, repeat(1.0)


@inlined
def _pinball(residuals: Lanes, quantile: float) -> Terms:
    """It has no curvature. The tree is fitted to its slopes, and the leaves are set later."""
    slopes = where(residuals > 0.0, -quantile, 1 - quantile)
    return 0.0 - residuals * slopes, where(residuals == 0.0, 0.0, slopes), repeat(1.0)


@inlined
def _huber(residuals: Lanes, threshold: float) -> Terms:
    """Squared up to the threshold, and linear beyond. As for a quantile, the leaves are set later."""
    clipped = min(max(residuals, -threshold), threshold)
    return clipped * (residuals - clipped * 0.5), 0.0 - clipped, repeat(1.0)


@inlined
def _tweedie(targets: Lanes, scores: Lanes, power: float) -> Terms:
    """Half the deviance, where the variance is the mean to this power. 1 is Poisson's, and 2 the gamma's."""
    means = exponential(scores)
    log_targets = log(max(targets, TINY))
    if power == 1:
        return means + targets * (log_targets - scores - 1.0), means - targets, means
    ratios = exponential(scores * (1 - power))
    if power == 2:
        losses = targets * ratios + scores - log_targets - 1.0
    else:
        at_the_target = targets * exponential(log_targets * (1 - power)) * (1 / (2 - power) / (1 - power))
        losses = at_the_target + ratios * (means * (1 / (2 - power)) - targets * (1 / (1 - power)))
    return losses, (means - targets) * ratios, (means * (2 - power) + targets * (power - 1)) * ratios


@inlined
def _logistic(targets: Lanes, scores: Lanes) -> Terms:
    # Finding 1 - p first keeps its precision where p is near 1.
    odds = exponential(scores)
    complements = 1.0 / (1.0 + odds)
    probabilities = odds * complements
    losses = 0.0 - log(where(targets == 0.0, complements, probabilities))
    return losses, where(targets == 0.0, probabilities, 0.0 - complements), probabilities * complements


@inlined
def _one_of_softmax(is_own_class: Lanes, probabilities: Lanes) -> Terms:
    """A row's whole loss is counted under its own class."""
    losses = where(is_own_class, 0.0 - log(max(probabilities, TINY)), 0.0)
    return losses, probabilities - where(is_own_class, 1.0, 0.0), probabilities * (1.0 - probabilities)


@inlined
def _terms(objective: Objective, parameter: float, output: int, row: int) -> Terms:
    """Of the rows from `row` on."""
    targets = load(objective.targets, row)
    scores = load(objective.scores, (output, row))
    if objective.loss == SQUARED:
        return _squared(targets - scores)
    if objective.loss == QUANTILE:
        return _pinball(targets - scores, parameter)
    if objective.loss == HUBER:
        return _huber(targets - scores, parameter)
    if objective.loss == TWEEDIE:
        return _tweedie(targets, scores, parameter)
    if objective.loss == LOGISTIC:
        return _logistic(targets, scores)
    if objective.loss == SOFTMAX:
        return _one_of_softmax(targets == output, load(objective.probabilities, (output, row)))
    # A loss with no branch ends the fit as diverged in round 0. A `raise` here would slow the loop.
    return repeat(np.nan), repeat(np.nan), repeat(np.nan)


@inlined
def hessian_is_weight(objective: Objective) -> bool:
    return objective.loss in (SQUARED, QUANTILE, HUBER)


@inlined
def count_chunks(n_rows: int) -> int:
    return (n_rows + CHUNK - 1) // CHUNK


@inlined
def _lane_starts(first: int, stop: int, chunk: int) -> range:
    """The first row of each set of lanes, in one chunk of the rows from `first` up to `stop`."""
    return range(first + chunk * CHUNK, min(first + (chunk + 1) * CHUNK, stop), LANES)


@inlined
def exponential(x: Lanes) -> Lanes:
    """e**x as 2**k * e**r, where r = x - k * log(2) is small enough for a short Taylor series."""
    x = min(max(x, -700.0), 700.0)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    # Two terms at a time, which halves the steps that must wait for each other.
    square = r * r
    series = repeat(0.0)
    for even, odd in _EXP_SERIES:
        series = series * square + (r * odd + even)
    two_to_the_k = reinterpret(reinterpret(rounded, np.uint64) << 52, np.float64)
    return series * two_to_the_k


@inlined
def _softmax(scores: Array, probabilities: Array, row: int) -> None:
    top = repeat(-np.inf)
    for output in range(len(scores)):
        top = max(top, load(scores, (output, row)))
    summed = repeat(0.0)
    for output in range(len(scores)):
        odds = exponential(load(scores, (output, row)) - top)
        store(probabilities, (output, row), odds)
        summed += odds
    inverse = 1.0 / summed
    for output in range(len(scores)):
        store(probabilities, (output, row), load(probabilities, (output, row)) * inverse)


@inlined
def find_probabilities(objective: Objective, chunk: int) -> None:
    for row in _lane_starts(0, objective.n_training, chunk):
        _softmax(objective.scores, objective.probabilities, row)


@inlined
def find_gradients(
    objective: Objective, parameter: float, output: int, chunk: int, pairs: Array, chunk_sums: Array
) -> None:
    """Write a chunk's pairs of weighted gradient and hessian, and the sums of their absolute values."""
    gradient_sum = hessian_sum = repeat(0.0)
    for row in _lane_starts(0, objective.n_training, chunk):
        _, gradients, hessians = _terms(objective, parameter, output, row)
        is_training = counting_from(row) < objective.n_training
        weights = where(is_training, load(objective.weights, row), 0.0)
        gradients = gradients * weights
        hessians = hessians * weights
        first_half, second_half = zip_pairs(gradients, hessians)
        store(pairs, 2 * row, first_half)
        store(pairs, 2 * row + LANES, second_half)
        gradient_sum = gradient_sum + max(gradients, 0.0 - gradients)
        hessian_sum = hessian_sum + hessians
    chunk_sums[chunk, 0] = total(gradient_sum)
    chunk_sums[chunk, 1] = total(hessian_sum)


@inlined
def held_out_loss(objective: Objective, chunk: int) -> float:
    """The weighted sum of the losses in a chunk of the held-out rows. Those past the last have no weight."""
    summed = repeat(0.0)
    for row in _lane_starts(objective.n_training, objective.n_rows, chunk):
        if objective.loss == SOFTMAX:
            _softmax(objective.scores, objective.probabilities, row)
        for output in range(len(objective.scores)):
            losses, _, _ = _terms(objective, objective.parameter, output, row)
            summed += losses * load(objective.weights, row)
    return total(summed)
