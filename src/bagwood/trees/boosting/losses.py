"""The losses: each row's gradient and hessian at its raw score, and the loss of held-out rows.

A new loss needs a code here, a branch in `_derivatives` and in `_loss_of_row`, and a record in
`models/boosting/losses.py`.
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

SQUARED, QUANTILE, POISSON, LOGISTIC, SOFTMAX = range(5)
# Floats are summed a chunk of rows at a time, so that the number of threads does not change the order.
CHUNK = 2048

# log(2) as a sum, whose first term has few enough bits for its product with an exponent to be exact.
_LOG_2_HIGH = 0.6931471803691238
_LOG_2_LOW = 1.9082149292705877e-10
# Adding this rounds a float to a whole number k, and leaves the exponent of 2.0**k in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


class Objective(NamedTuple):
    """What boosting minimises. The training rows come first, and then the held-out rows.

    Each array is `LANES` longer than `n_rows`, so that the last rows can be loaded as whole lanes.
    """

    loss: int  # one of the codes above
    quantile: float
    n_training: int
    n_rows: int
    targets: Array  # (n_rows,)
    weights: Array  # (n_rows,)
    scores: Array  # (n_outputs, n_rows)
    probabilities: Array  # (n_outputs, n_rows): the softmax of the scores as the round began


@inlined
def count_chunks(n_rows: int) -> int:
    return (n_rows + CHUNK - 1) // CHUNK


@inlined
def _lane_starts(objective: Objective, chunk: int) -> range:
    """The first row of each set of lanes in a chunk of the training rows."""
    return range(chunk * CHUNK, min((chunk + 1) * CHUNK, objective.n_training), LANES)


@inlined
def _exp(x: Lanes) -> Lanes:
    """e**x as 2**k * e**r, where r = x - k * log(2) is small enough for a short Taylor series."""
    x = min(max(x, -700.0), 700.0)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    series = repeat(0.0)
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    two_to_the_k = reinterpret(reinterpret(rounded, np.uint64) << 52, np.float64)
    return series * two_to_the_k


@inlined
def _softmax(scores: Array, probabilities: Array, row: int) -> None:
    top = repeat(-np.inf)
    for output in range(len(scores)):
        top = max(top, load(scores, (output, row)))
    summed = repeat(0.0)
    for output in range(len(scores)):
        odds = _exp(load(scores, (output, row)) - top)
        store(probabilities, (output, row), odds)
        summed += odds
    inverse = 1.0 / summed
    for output in range(len(scores)):
        store(probabilities, (output, row), load(probabilities, (output, row)) * inverse)


@inlined
def find_probabilities(objective: Objective, chunk: int) -> None:
    for row in _lane_starts(objective, chunk):
        _softmax(objective.scores, objective.probabilities, row)


@inlined
def _derivatives(objective: Objective, output: int, row: int) -> tuple[Lanes, Lanes]:
    """The gradients and hessians of the rows from `row` on."""
    targets = load(objective.targets, row)
    scores = load(objective.scores, (output, row))
    if objective.loss == SQUARED:
        return scores - targets, repeat(1.0)
    if objective.loss == QUANTILE:
        # The loss has no curvature. The tree is fitted to its slopes, and the leaves are set later.
        slopes = where(scores < targets, -objective.quantile, 1 - objective.quantile)
        return where(scores == targets, 0.0, slopes), repeat(1.0)
    if objective.loss == POISSON:
        means = _exp(scores)
        return means - targets, means
    if objective.loss == LOGISTIC:
        # p - target and p * (1 - p). Finding 1 - p first keeps its precision where p is near 1.
        odds = _exp(scores)
        complement = 1.0 / (1.0 + odds)
        probability = odds * complement
        return where(targets == 0.0, probability, 0.0 - complement), probability * complement
    if objective.loss == SOFTMAX:
        probability = load(objective.probabilities, (output, row))
        return probability - where(targets == output, 1.0, 0.0), probability * (1.0 - probability)
    # A loss with no branch ends the fit as diverged in round 0. A `raise` here would slow the loop.
    return repeat(np.nan), repeat(np.nan)


@inlined
def find_gradients(objective: Objective, output: int, chunk: int, pairs: Array, chunk_sums: Array) -> None:
    """Write a chunk's pairs of weighted gradient and hessian, and the sums of their absolute values."""
    gradient_sum = hessian_sum = repeat(0.0)
    for row in _lane_starts(objective, chunk):
        gradients, hessians = _derivatives(objective, output, row)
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
def _loss_of_row(objective: Objective, row: int) -> float:
    scores = objective.scores
    score = scores[0, row]
    target = objective.targets[row]
    if objective.loss == SQUARED:
        return (score - target) ** 2 / 2
    if objective.loss == QUANTILE:
        slope = objective.quantile - 1 if target < score else objective.quantile
        return (target - score) * slope
    if objective.loss == POISSON:
        # Half the deviance.
        target_term = target * (math.log(target) - score - 1) if target > 0 else 0.0
        return math.exp(score) + target_term
    if objective.loss == LOGISTIC:
        # log(1 + exp(x)), in a form that cannot overflow, where x is the log odds of the wrong class.
        wrong_log_odds = -score if target else score
        return max(wrong_log_odds, 0.0) + math.log1p(math.exp(-abs(wrong_log_odds)))
    if objective.loss == SOFTMAX:
        top = score
        for output in range(len(scores)):
            top = max(top, scores[output, row])
        summed = 0.0
        for output in range(len(scores)):
            summed += math.exp(scores[output, row] - top)
        return top + math.log(summed) - scores[int(target), row]
    raise NotImplementedError("This loss has no branch in _loss_of_row.")


@inlined
def held_out_loss(objective: Objective, chunk: int) -> float:
    """The weighted sum of the losses in a chunk of the held-out rows."""
    first = objective.n_training + chunk * CHUNK
    summed = 0.0
    for row in range(first, min(first + CHUNK, objective.n_rows)):
        summed += objective.weights[row] * _loss_of_row(objective, row)
    return summed
