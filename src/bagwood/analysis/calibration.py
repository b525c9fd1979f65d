"""Recalibrate a forest from its out-of-bag answers.

Averaging trees pulls answers toward the middle. One exponent on the class shares, or one
straight line for a number, undoes that, and is too little to overfit.
"""

import math

import numpy as np

from bagwood.runtime.compiling import Array, kernel
from bagwood.trees.planting import binary_unit

_LEAST_EXPONENT, _MOST_EXPONENT = 0.25, 6.0
_MOST_STEPS, _CLOSE_ENOUGH = 12, 0.01
# The pull toward an exponent of 1, as a loss in rows, which matters only where there are few.
_PULL = 0.5


@kernel
def _brier_terms(
    shares: Array, target: Array, weights: Array, exponent: float, room: Array
) -> tuple[float, float, float]:
    """The weighted Brier score of the shares to this power, and its slope and curvature in log(exponent)."""
    loss = slope = curvature = weight = 0.0
    logs, powers = room[0], room[1]
    for row in range(len(shares)):
        n_present, own, total, mean_log = 0, -1, 0.0, 0.0
        for label in range(shares.shape[1]):
            if shares[row, label] > 0:  # Most are 0, and all are NaN in a row with no answer.
                logs[n_present] = exponent * math.log(shares[row, label])
                powers[n_present] = math.exp(logs[n_present])
                total, mean_log = total + powers[n_present], mean_log + powers[n_present] * logs[n_present]
                own, n_present = n_present if label == target[row] else own, n_present + 1
        if n_present:
            weight, loss = weight + weights[row], loss + weights[row] * (own < 0)
        for i in range(n_present):
            share = powers[i] / total
            miss, change = share - (i == own), share * (logs[i] - mean_log / total)
            loss += weights[row] * miss * miss
            slope += 2 * weights[row] * miss * change
            curvature += 2 * weights[row] * change * change
    return loss / weight, slope / weight, curvature / weight


def _fit_exponent(shares: Array, target: Array, weights: Array) -> float:
    """Gauss-Newton steps on the logarithm of the exponent."""
    log_exponent, room, pull = 0.0, np.empty((2, shares.shape[1])), _PULL / np.count_nonzero(weights)
    for _ in range(_MOST_STEPS):
        _, slope, curvature = _brier_terms(shares, target, weights, math.exp(log_exponent), room)
        if math.isnan(slope):
            break
        step = min(max(-(slope + 2 * pull * log_exponent) / (curvature + 2 * pull), -0.7), 0.7)
        before = log_exponent
        log_exponent = min(max(log_exponent + step, math.log(_LEAST_EXPONENT)), math.log(_MOST_EXPONENT))
        if abs(log_exponent - before) < _CLOSE_ENOUGH:
            break
    return math.exp(log_exponent)


def _fit_line(predictions: Array, target: Array, weights: Array) -> tuple[float, float]:
    scored = (weights > 0) & ~np.isnan(predictions)
    if not scored.any():
        return 0.0, 1.0
    unit = binary_unit(target[scored])
    x, y, shares = predictions[scored] / unit, target[scored] / unit, weights[scored] / weights[scored].sum()
    mean_x, mean_y = (shares * x).sum(), (shares * y).sum()
    variance = (shares * (x - mean_x) ** 2).sum()
    # Leaving a row out pulls its prediction away from it, so on noise the slope can come out negative.
    slope = min(max((shares * (x - mean_x) * (y - mean_y)).sum() / variance, 0.0), 3.0) if variance else 1.0
    return (mean_y - slope * mean_x) * unit, slope


def fit_calibration(answers: Array, target: Array, weights: Array) -> Array:
    """[exponent] for class shares, or [intercept, slope] for predictions."""
    return np.array(
        [_fit_exponent(answers, target, weights)]
        if answers.ndim == 2
        else _fit_line(answers, target, weights)
    )


def calibrate(answers: Array, calibration: Array) -> Array:
    if answers.ndim == 1:
        return calibration[0] + calibration[1] * answers
    powers = answers ** calibration[0]
    return powers / powers.sum(axis=1, keepdims=True)


def calibrated_brier(shares: Array, target: Array, weights: Array, calibration: Array) -> float:
    return _brier_terms(shares, target, weights, float(calibration[0]), np.empty((2, shares.shape[1])))[0]
