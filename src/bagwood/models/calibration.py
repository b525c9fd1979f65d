"""Recalibrate a model from its held-out predictions.

Averaging trees pulls predictions toward the middle. For a number, one straight line undoes that. For classes,
a raw probability p becomes one in proportion to `factor * (p + floor) ** exponent`, with a factor for each
class. These are fitted by log loss, which punishes a rare event that was given no chance. The Brier score
hardly does.
"""

import math
from typing import NamedTuple

import numpy as np

from bagwood.models.held_out import HeldOut
from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.scaling import power_of_two_scale

_LEAST_EXPONENT = 0.25
_USUAL_EXPONENT = 1.5
_MOST_EXPONENT = 8.0
_FLOORS = (0.001, 0.004, 0.016, 0.064, 0.256)
_STEEPEST_LINE = 3.0
_MOST_STEPS = 20
_LONGEST_STEP = 1.0
# Newton's method stops once a step gains less than this fraction of the loss.
_TOLERANCE = 1e-5
_ROUGH_TOLERANCE = 1e-2
_ROWS_FOR_A_ROUGH_FIT = 2000
# Ridge penalties on (exponent - 1) and on log(factors), in units of one row's loss.
_EXPONENT_PENALTY = 0.5
_FACTOR_PENALTY = 2.0


class PowerLaw(NamedTuple):
    exponent: float
    floor: float
    factors: Array

    @classmethod
    def of(cls, calibration: Array) -> "PowerLaw":
        """Format version 1 has only the exponent."""
        if len(calibration) == 1:
            return cls(float(calibration[0]), 0.0, np.ones(1))
        return cls(float(calibration[0]), float(calibration[1]), calibration[2:])


def is_calibration(stored: Array, n_classes: int) -> bool:
    """Whether numbers from a file give finite predictions."""
    if not n_classes:
        return len(stored) == 2
    if len(stored) not in (1, 2 + n_classes):
        return False
    exponent, floor, factors = PowerLaw.of(stored)
    are_factors_in_range = bool(((factors > 1e-100) & (factors < 1e100)).all())
    return 0.1 <= exponent <= 10 and 0 <= floor <= 1 and are_factors_in_range


def calibrate(predictions: Array, calibration: Array) -> Array:
    if predictions.ndim == 1:
        intercept, slope = calibration
        return intercept + slope * predictions
    exponent, floor, factors = PowerLaw.of(calibration)
    powers = factors * (predictions + floor) ** exponent
    return powers / powers.sum(axis=1, keepdims=True)


def fit_calibration(held_out: HeldOut) -> Array:
    """[intercept, slope] for numbers, and [exponent, floor, *factors] for probabilities."""
    if held_out.classes is None:
        return np.array(_fit_line(held_out))
    best = PowerLaw(1.0, _FLOORS[0], np.ones(len(held_out.classes)))
    least_loss = math.inf
    for floor in _FLOORS:
        law, loss = _fit_power_law(held_out, best._replace(floor=floor), _TOLERANCE)
        if loss >= least_loss:
            break
        best = law
        least_loss = loss
    return np.array([best.exponent, best.floor, *best.factors])


def fit_rough_power_law(held_out: HeldOut, floor: float) -> PowerLaw:
    """Near enough to compare the losses of models."""
    start = PowerLaw(_USUAL_EXPONENT, floor, np.ones(held_out.predictions.shape[1]))
    law, _ = _fit_power_law(_stratified_sample(held_out), start, _ROUGH_TOLERANCE)
    return law


def _stratified_sample(held_out: HeldOut) -> HeldOut:
    """About as many rows of each class. Where one row in k is kept, it weighs k times as much."""
    rows = np.flatnonzero(held_out.is_scored)
    if len(rows) <= _ROWS_FOR_A_ROUGH_FIT:
        return held_out
    labels = held_out.target[rows]
    class_sizes = np.bincount(labels)
    k_by_class = -(-class_sizes * np.count_nonzero(class_sizes) // _ROWS_FOR_A_ROUGH_FIT)
    k = k_by_class[labels]
    is_kept = np.random.default_rng(0).random(len(rows)) * k < 1
    kept = rows[is_kept]
    return HeldOut(
        predictions=held_out.predictions[kept],
        target=held_out.target[kept],
        classes=held_out.classes,
        weights=held_out.relative_weights[kept] * k[is_kept],
        groups=None,
    )


def calibrated_log_loss(held_out: HeldOut, law: PowerLaw) -> float:
    """NaN if no row has a prediction."""
    scratch = np.empty((2, len(law.factors)))
    return _mean_log_loss(held_out.predictions, held_out.target, held_out.relative_weights, law, scratch)


def _fit_line(held_out: HeldOut) -> tuple[float, float]:
    """Weighted least squares of the target on the prediction. Gives the intercept and the slope."""
    scored = held_out.is_scored
    if not scored.any():
        return 0.0, 1.0
    scale = power_of_two_scale(held_out.target[scored])
    x = held_out.predictions[scored] / scale
    y = held_out.target[scored] / scale
    weights = held_out.relative_weights[scored]
    weights = weights / weights.sum()
    mean_x = (weights * x).sum()
    mean_y = (weights * y).sum()
    variance = (weights * (x - mean_x) ** 2).sum()
    covariance = (weights * (x - mean_x) * (y - mean_y)).sum()
    # Leaving a row out moves its prediction away from it, so on noise the slope can come out negative.
    slope = _clip(covariance / variance, 0.0, _STEEPEST_LINE) if variance else 1.0
    return (mean_y - slope * mean_x) * scale, slope


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


class _LossDerivatives(NamedTuple):
    """The log loss and its derivatives in the exponent and in log(factors), summed over weighted rows."""

    weight: float
    log_loss: float
    exponent_gradient: float
    exponent_hessian: float
    class_gradients: Array
    class_hessians: Array
    cross_hessians: Array  # in the exponent and one class's factor


@inlined
def _calibrate_row(raw: Array, law: PowerLaw, logs: Array, probabilities: Array) -> None:
    """Fill in each class's log(raw + floor), and its calibrated probability."""
    log_floor = math.log(law.floor)
    power_of_floor = math.exp(law.exponent * log_floor)
    total = 0.0
    for label in range(len(raw)):
        logs[label] = log_floor
        power = power_of_floor
        if raw[label] > 0:  # With many classes most are 0, and need no log or exp of their own.
            logs[label] = math.log(raw[label] + law.floor)
            power = math.exp(law.exponent * logs[label])
        probabilities[label] = law.factors[label] * power
        total += probabilities[label]
    for label in range(len(raw)):
        probabilities[label] /= total


@kernel
def _mean_log_loss(raw: Array, target: Array, weights: Array, law: PowerLaw, scratch: Array) -> float:
    logs = scratch[0]
    probabilities = scratch[1]
    total_weight = log_loss = 0.0
    for row in range(len(raw)):
        if weights[row] > 0 and not np.isnan(raw[row, 0]):
            _calibrate_row(raw[row], law, logs, probabilities)
            total_weight += weights[row]
            log_loss -= weights[row] * math.log(probabilities[target[row]])
    return log_loss / total_weight


@kernel
def _sum_derivatives(
    raw: Array, target: Array, weights: Array, law: PowerLaw, by_class: Array, scratch: Array
) -> tuple[float, float, float, float]:
    """Gives the first four fields of `_LossDerivatives`, and adds the other three to `by_class`."""
    gradients = by_class[0]
    hessians = by_class[1]
    cross_hessians = by_class[2]
    logs = scratch[0]
    probabilities = scratch[1]
    total_weight = log_loss = exponent_gradient = exponent_hessian = 0.0
    for row in range(len(raw)):
        weight = weights[row]
        own = target[row]
        if weight == 0 or np.isnan(raw[row, 0]):
            continue
        _calibrate_row(raw[row], law, logs, probabilities)
        mean_log = 0.0
        for label in range(len(logs)):
            mean_log += probabilities[label] * logs[label]
        for label in range(len(logs)):
            probability = probabilities[label]
            gradients[label] += weight * (probability - (label == own))
            hessians[label] += weight * probability * (1 - probability)
            cross_hessians[label] += weight * probability * (logs[label] - mean_log)
            exponent_hessian += weight * probability * (logs[label] - mean_log) ** 2
        total_weight += weight
        log_loss -= weight * math.log(probabilities[own])
        exponent_gradient += weight * (mean_log - logs[own])
    return total_weight, log_loss, exponent_gradient, exponent_hessian


def _loss_derivatives(held_out: HeldOut, law: PowerLaw) -> _LossDerivatives:
    by_class = np.zeros((3, len(law.factors)))
    scratch = np.empty((2, len(law.factors)))
    weights = held_out.relative_weights
    sums = _sum_derivatives(held_out.predictions, held_out.target, weights, law, by_class, scratch)
    return _LossDerivatives(*sums, *by_class)


def _fit_power_law(held_out: HeldOut, law: PowerLaw, tolerance: float) -> tuple[PowerLaw, float]:
    """Newton's method from `law`, with its floor kept. Gives the result and its log loss."""
    n_rows = int(np.count_nonzero(held_out.is_scored))
    if not n_rows:
        return law, 0.0
    # NumPy's `log` and `exp` differ by processor in their last bit.
    log_factors = np.array(list(map(math.log, law.factors)))
    for _ in range(_MOST_STEPS):
        derivatives = _loss_derivatives(held_out, law)
        exponent_step, factor_steps, gain = _newton_step(derivatives, law.exponent, log_factors, n_rows)
        log_factors = log_factors + factor_steps
        law = PowerLaw(law.exponent + exponent_step, law.floor, np.array(list(map(math.exp, log_factors))))
        if gain < tolerance * derivatives.log_loss:
            break
    return law, derivatives.log_loss


def _newton_step(
    sums: _LossDerivatives, exponent: float, log_factors: Array, n_rows: int
) -> tuple[float, Array, float]:
    """The steps in the exponent and in log(factors), and the fall in the loss that they should bring."""
    n_classes = len(log_factors)
    exponent_penalty = _EXPONENT_PENALTY * sums.weight / n_rows
    factor_penalty = _FACTOR_PENALTY * sums.weight / n_rows
    gradients = sums.class_gradients + factor_penalty * log_factors
    # The factors' Hessian is taken as diagonal, times n / (n - 1). With two classes that is exact.
    hessians = sums.class_hessians * n_classes / max(n_classes - 1, 1) + factor_penalty
    cross = sums.cross_hessians

    # Solve for the exponent first, with the factors eliminated (the Schur complement).
    gradient = sums.exponent_gradient + exponent_penalty * (exponent - 1)
    gradient -= (cross * gradients / hessians).sum()
    hessian = max(sums.exponent_hessian - (cross**2 / hessians).sum(), 0.0) + exponent_penalty
    wanted = exponent - _clip(gradient / hessian, -_LONGEST_STEP, exponent / 2)
    exponent_step = _clip(wanted, _LEAST_EXPONENT, _MOST_EXPONENT) - exponent

    factor_steps = (-(gradients + cross * exponent_step) / hessians).clip(-_LONGEST_STEP, _LONGEST_STEP)
    gain = (abs(gradient * exponent_step) + (gradients**2 / hessians).sum()) / 2
    return exponent_step, factor_steps, gain
