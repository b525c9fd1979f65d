"""The losses: each row's gradient and hessian at its raw score, and the loss of held-out rows."""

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
# Floats are summed a chunk of rows at a time, so that the threads do not change the order.
CHUNK = 2048

_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds to a whole number, and leaves that number's float exponent in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


class Objective(NamedTuple):
    """By row, the training rows and then the held-out ones, with a set of lanes to spare."""

    loss: int
    quantile: float
    n_training: int
    n_rows: int
    targets: Array
    weights: Array
    scores: Array  # by output and row
    shares: Array  # the softmax of the scores as the round began


@inlined
def count_chunks(n_rows: int) -> int:
    return (n_rows + CHUNK - 1) // CHUNK


@inlined
def _training_rows(objective: Objective, chunk: int) -> range:
    return range(chunk * CHUNK, min((chunk + 1) * CHUNK, objective.n_training), LANES)


@inlined
def _exp(x: Lanes) -> Lanes:
    """e**x as 2**k * e**r, with r small enough for a short series."""
    x = min(max(x, -700.0), 700.0)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    r, series = x - k * _LOG_2_HIGH - k * _LOG_2_LOW, repeat(0.0)
    for coefficient in _SERIES:
        series = series * r + coefficient
    return series * reinterpret(reinterpret(rounded, np.uint64) << 52, np.float64)


@inlined
def _softmax(scores: Array, shares: Array, row: int) -> None:
    top, summed = repeat(-np.inf), repeat(0.0)
    for output in range(len(scores)):
        top = max(top, load(scores, (output, row)))
    for output in range(len(scores)):
        odds = _exp(load(scores, (output, row)) - top)
        store(shares, (output, row), odds)
        summed += odds
    inverse = 1.0 / summed
    for output in range(len(scores)):
        store(shares, (output, row), load(shares, (output, row)) * inverse)


@inlined
def _derivatives(objective: Objective, output: int, row: int) -> tuple[Lanes, Lanes]:
    targets, scores = load(objective.targets, row), load(objective.scores, (output, row))
    if objective.loss == SQUARED:
        return scores - targets, repeat(1.0)
    if objective.loss == QUANTILE:
        # The loss has no curvature. The tree is fitted to its slopes, and the leaves are set later.
        slopes = where(scores < targets, -objective.quantile, 1 - objective.quantile)
        return where(scores == targets, 0.0, slopes), repeat(1.0)
    if objective.loss == SOFTMAX:
        shares = load(objective.shares, (output, row))
        return shares - where(targets == output, 1.0, 0.0), shares * (1.0 - shares)
    means = _exp(scores)
    if objective.loss == POISSON:
        return means - targets, means
    against = 1.0 / (1.0 + means)
    return where(targets == 0.0, means * against, 0.0 - against), means * against * against


@inlined
def find_shares(objective: Objective, chunk: int) -> None:
    for row in _training_rows(objective, chunk):
        _softmax(objective.scores, objective.shares, row)


@inlined
def find_gradients(objective: Objective, output: int, chunk: int, pairs: Array) -> tuple[float, float]:
    """Fill a chunk of `pairs`. Gives the sums of the gradients' sizes and of the hessians."""
    gradient_sum = hessian_sum = repeat(0.0)
    for row in _training_rows(objective, chunk):
        gradients, hessians = _derivatives(objective, output, row)
        weights = where(counting_from(row) < objective.n_training, load(objective.weights, row), 0.0)
        gradients, hessians = gradients * weights, hessians * weights
        first, second = zip_pairs(gradients, hessians)
        store(pairs, 2 * row, first)
        store(pairs, 2 * row + LANES, second)
        gradient_sum, hessian_sum = gradient_sum + max(gradients, 0.0 - gradients), hessian_sum + hessians
    return total(gradient_sum), total(hessian_sum)


@inlined
def _loss_of_row(objective: Objective, row: int) -> float:
    scores, target = objective.scores, objective.targets[row]
    score = scores[0, row]
    if objective.loss == SQUARED:
        return (score - target) ** 2 / 2
    if objective.loss == QUANTILE:
        return (target - score) * (objective.quantile - (target < score))
    if objective.loss == POISSON:
        return math.exp(score) + (target * (math.log(target) - score - 1) if target > 0 else 0.0)
    if objective.loss == LOGISTIC:
        against = -score if target else score
        return max(against, 0.0) + math.log1p(math.exp(-abs(against)))
    top, odds = score, 0.0
    for output in range(len(scores)):
        top = max(top, scores[output, row])
    for output in range(len(scores)):
        odds += math.exp(scores[output, row] - top)
    return top + math.log(odds) - scores[int(target), row]


@inlined
def held_out_loss(objective: Objective, chunk: int) -> float:
    """The weighted sum of the losses in a chunk of the held-out rows."""
    first, summed = objective.n_training + chunk * CHUNK, 0.0
    for row in range(first, min(first + CHUNK, objective.n_rows)):
        summed += objective.weights[row] * _loss_of_row(objective, row)
    return summed
