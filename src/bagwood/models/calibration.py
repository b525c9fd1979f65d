"""Recalibrate a model from its held-out predictions.

Averaging trees pulls predictions toward the middle. For a number, one straight line undoes that. For classes,
a raw probability p becomes one in proportion to `factor * (p + floor) ** exponent`, with a factor for each
class. These are fitted by log loss, which punishes a rare event that was given no chance. The Brier score
hardly does.

With many classes most raw probabilities are 0. The fit visits only the others, and treats the zeros of a
row together, since they all have the power `floor ** exponent`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bagwood.models.held_out import HeldOut
from bagwood.models.probabilities import normalise
from bagwood.runtime.arrays import Array, starts_of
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
# A power is not rounded exactly, so it may swap the order of two numbers that differ in their last bits.
# Adding and subtracting this rounds probabilities to multiples of 2**-44, which lie far enough apart.
ROUNDER = 256.0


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


class SparseProbabilities(NamedTuple):
    """The probabilities above 0, row after row. A row without a prediction has none."""

    starts: Array  # (n_rows + 1,)
    labels: Array
    values: Array

    @classmethod
    def of(cls, probabilities: Array) -> "SparseProbabilities":
        n_rows, n_classes = probabilities.shape
        cells = np.flatnonzero(probabilities > 0)
        starts = cells.searchsorted(np.arange(n_rows + 1) * n_classes)
        return cls(starts, (cells % n_classes).astype(np.uint32), probabilities.take(cells))

    @classmethod
    def join(cls, parts: Sequence["SparseProbabilities"]) -> "SparseProbabilities":
        return cls(
            starts=starts_of(np.concatenate([np.diff(part.starts) for part in parts])),
            labels=np.concatenate([part.labels for part in parts]),
            values=np.concatenate([part.values for part in parts]),
        )


class _Sample(NamedTuple):
    """The rows to which a law is fitted."""

    raw: SparseProbabilities
    target: Array
    weights: Array  # 0 for a row that is left out

    @classmethod
    def of(cls, raw: SparseProbabilities, target: Array, weights: Array) -> "_Sample":
        has_prediction = np.diff(raw.starts) > 0
        return cls(raw, target, weights * has_prediction)


def is_calibration(stored: Array, n_classes: int) -> bool:
    """Whether numbers from a file give finite predictions."""
    if not n_classes:
        return len(stored) == 2
    if len(stored) not in (1, 2 + n_classes):
        return False
    exponent, floor, factors = PowerLaw.of(stored)
    are_factors_in_range = bool(((factors > 1e-100) & (factors < 1e100)).all())
    return 0.1 <= exponent <= 10 and 0 <= floor <= 1 and are_factors_in_range


def calibrate(predictions: Array, calibration: Array, is_monotone: bool = False) -> Array:
    """With `is_monotone`, rounding keeps the order of two classes' rows, as it always does for numbers."""
    if predictions.ndim == 1:
        intercept, slope = calibration
        return intercept + slope * predictions
    exponent, floor, factors = PowerLaw.of(calibration)
    if is_monotone:
        predictions = (predictions + ROUNDER) - ROUNDER
    powers = factors * (predictions + floor) ** exponent
    return normalise(powers, is_monotone)


def fit_calibration(held_out: HeldOut) -> Array:
    """[intercept, slope] for numbers, and [exponent, floor, *factors] for probabilities."""
    if held_out.classes is None:
        return np.array(_fit_line(held_out))
    sample = _Sample.of(
        SparseProbabilities.of(held_out.predictions), held_out.target, held_out.relative_weights
    )
    best = PowerLaw(1.0, _FLOORS[0], np.ones(len(held_out.classes)))
    least_loss = math.inf
    for floor in _FLOORS:
        law, loss = _fit_power_law(sample, best._replace(floor=floor), _TOLERANCE)
        if loss >= least_loss:
            break
        best = law
        least_loss = loss
    return np.array([best.exponent, best.floor, *best.factors])


def calibrated_log_losses(
    sets: Sequence[SparseProbabilities], target: Array, weights: Array, n_classes: int, floor: float
) -> list[float]:
    """Each set's loss under a law that roughly fits the first. NaN for a set without a prediction."""
    samples = [_Sample.of(raw, target, weights) for raw in sets]
    start = PowerLaw(_USUAL_EXPONENT, floor, np.ones(n_classes))
    law, _ = _fit_power_law(_stratified(samples[0]), start, _ROUGH_TOLERANCE)
    return [_mean_log_loss(sample, law, np.empty((2, n_classes))) for sample in samples]


def _stratified(sample: _Sample) -> _Sample:
    """About as many rows of each class. Where one row in k is kept, it weighs k times as much."""
    rows = np.flatnonzero(sample.weights)
    if len(rows) <= _ROWS_FOR_A_ROUGH_FIT:
        return sample
    labels = sample.target[rows]
    class_sizes = np.bincount(labels)
    k_by_class = -(-class_sizes * np.count_nonzero(class_sizes) // _ROWS_FOR_A_ROUGH_FIT)
    k = k_by_class[labels]
    is_kept = np.random.default_rng(0).random(len(rows)) * k < 1
    weights = sample.weights.copy()
    weights[rows] *= k * is_kept
    return sample._replace(weights=weights)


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
def _sum_factors(law: PowerLaw) -> float:
    total = 0.0
    for factor in law.factors:
        total += factor
    return total


@inlined
def _raise_row(
    sample: _Sample, row: int, law: PowerLaw, sum_of_factors: float, logs: Array, powers: Array
) -> tuple[float, float, float]:
    """For each raw probability p above 0, fill in log(1 + p / floor) and (1 + p / floor) ** exponent.

    In these units a class with p = 0 has the log 0 and the power 1. Gives the sum of factor * power over all
    the classes, and the log and the calibrated probability of the row's own class.
    """
    raw = sample.raw
    own = sample.target[row]
    total = sum_of_factors
    own_log = 0.0
    own_power = 1.0
    for i, entry in enumerate(range(raw.starts[row], raw.starts[row + 1])):
        logs[i] = math.log(1 + raw.values[entry] / law.floor)
        powers[i] = math.exp(law.exponent * logs[i])
        total += law.factors[raw.labels[entry]] * (powers[i] - 1)
        if raw.labels[entry] == own:
            own_log = logs[i]
            own_power = powers[i]
    return total, own_log, law.factors[own] * own_power / total


@kernel
def _mean_log_loss(sample: _Sample, law: PowerLaw, scratch: Array) -> float:
    sum_of_factors = _sum_factors(law)
    total_weight = log_loss = 0.0
    for row, weight in enumerate(sample.weights):
        if weight > 0:
            _, _, own_probability = _raise_row(sample, row, law, sum_of_factors, scratch[0], scratch[1])
            total_weight += weight
            log_loss -= weight * math.log(own_probability)
    return log_loss / total_weight


@kernel
def _sum_derivatives(
    sample: _Sample, law: PowerLaw, by_class: Array, scratch: Array
) -> tuple[float, float, float, float]:
    """Gives the first four fields of `_LossDerivatives`, and adds the other three to `by_class`.

    A class with p = 0 gets the probability factor / total, so its terms are the factor times sums that all
    classes share. Every class is given those at the end, and one with p > 0 adds only the difference.
    """
    gradients = by_class[0]
    hessians = by_class[1]
    cross_hessians = by_class[2]
    logs = scratch[0]
    powers = scratch[1]
    sum_of_factors = _sum_factors(law)
    total_weight = log_loss = exponent_gradient = exponent_hessian = 0.0
    shared_gradient = shared_square = shared_cross = 0.0
    for row, weight in enumerate(sample.weights):
        if weight == 0:
            continue
        total, own_log, own_probability = _raise_row(sample, row, law, sum_of_factors, logs, powers)
        labels = sample.raw.labels[sample.raw.starts[row] : sample.raw.starts[row + 1]]
        mean_log = mean_squared_log = 0.0
        for i, label in enumerate(labels):
            probability = law.factors[label] / total * powers[i]
            mean_log += probability * logs[i]
            mean_squared_log += probability * logs[i] ** 2
        for i, label in enumerate(labels):
            at_zero = law.factors[label] / total
            probability = at_zero * powers[i]
            gradients[label] += weight * (probability - at_zero)
            hessians[label] += weight * (probability * (1 - probability) - at_zero * (1 - at_zero))
            cross_hessians[label] += weight * (probability * (logs[i] - mean_log) + at_zero * mean_log)
        gradients[sample.target[row]] -= weight
        shared_gradient += weight / total
        shared_square += weight / total**2
        shared_cross -= weight / total * mean_log
        total_weight += weight
        log_loss -= weight * math.log(own_probability)
        exponent_gradient += weight * (mean_log - own_log)
        exponent_hessian += weight * (mean_squared_log - mean_log**2)
    for label, factor in enumerate(law.factors):
        gradients[label] += factor * shared_gradient
        hessians[label] += factor * shared_gradient - factor**2 * shared_square
        cross_hessians[label] += factor * shared_cross
    return total_weight, log_loss, exponent_gradient, exponent_hessian


def _loss_derivatives(sample: _Sample, law: PowerLaw) -> _LossDerivatives:
    by_class = np.zeros((3, len(law.factors)))
    sums = _sum_derivatives(sample, law, by_class, np.empty((2, len(law.factors))))
    return _LossDerivatives(*sums, *by_class)


def _fit_power_law(sample: _Sample, law: PowerLaw, tolerance: float) -> tuple[PowerLaw, float]:
    """Newton's method from `law`, with its floor kept. Gives the result and its log loss."""
    n_rows = int(np.count_nonzero(sample.weights))
    if not n_rows:
        return law, 0.0
    # NumPy's `log` and `exp` differ by processor in their last bit.
    log_factors = np.array(list(map(math.log, law.factors)))
    for _ in range(_MOST_STEPS):
        derivatives = _loss_derivatives(sample, law)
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
