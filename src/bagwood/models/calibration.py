"""Recalibrate a model from its held-out answers.

Averaging trees pulls answers toward the middle. For a number, one straight line undoes that. For classes,
a probability is in proportion to `factor * (share + floor) ** exponent`, with a factor for each class. These
are fitted by log loss, which minds a rare event that was called impossible as the Brier score does not.
"""

import math
from typing import NamedTuple

import numpy as np

from bagwood.models.held_out import HeldOut
from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.scaling import power_of_two_scale

_LEAST_EXPONENT, _USUAL_EXPONENT, _MOST_EXPONENT = 0.25, 1.5, 8.0
_FLOORS = (0.001, 0.004, 0.016, 0.064, 0.256)
_MOST_STEPS, _LONGEST_STEP = 20, 1.0
# Newton's method stops once its next step would gain less than this share of the loss.
_TOLERANCE, _ROUGH_TOLERANCE = 1e-5, 1e-2
_ROWS_FOR_A_ROUGH_FIT = 2000
# The pulls toward an exponent of 1 and equal factors, as losses in rows. They matter where there are few.
_PULL_ON_EXPONENT, _PULL_ON_FACTORS = 0.5, 2.0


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
    """Whether numbers from a file give finite answers."""
    if not n_classes:
        return len(stored) == 2
    if len(stored) not in (1, 2 + n_classes):
        return False
    exponent, floor, factors = PowerLaw.of(stored)
    return 0.1 <= exponent <= 10 and 0 <= floor <= 1 and bool(((factors > 1e-100) & (factors < 1e100)).all())


def calibrate(answers: Array, calibration: Array) -> Array:
    if answers.ndim == 1:
        return calibration[0] + calibration[1] * answers
    exponent, floor, factors = PowerLaw.of(calibration)
    powers = factors * (answers + floor) ** exponent
    return powers / powers.sum(axis=1, keepdims=True)


def fit_calibration(held_out: HeldOut) -> Array:
    """[intercept, slope] for predictions. For class shares, [exponent, floor] and then the factors."""
    if held_out.classes is None:
        return np.array(_fit_line(held_out))
    best, least_loss = PowerLaw(1.0, _FLOORS[0], np.ones(held_out.answers.shape[1])), math.inf
    for floor in _FLOORS:
        law, loss = _fit_power_law(held_out, best._replace(floor=floor), _TOLERANCE)
        if loss >= least_loss:
            break
        best, least_loss = law, loss
    return np.array([best.exponent, best.floor, *best.factors])


def fit_rough_power_law(held_out: HeldOut, floor: float) -> PowerLaw:
    """Near enough to compare the losses of models, and from a sample of the rows."""
    rows = np.flatnonzero(held_out.is_scored)
    if len(rows) > _ROWS_FOR_A_ROUGH_FIT:
        # The rows of a rare class are all kept, and the others stand for those that are not.
        sizes = np.bincount(held_out.target[rows], minlength=held_out.answers.shape[1])
        steps = -(-sizes * np.count_nonzero(sizes) // _ROWS_FOR_A_ROUGH_FIT)[held_out.target[rows]]
        steps = np.maximum(steps, 1)
        is_kept = np.random.default_rng(0).random(len(rows)) * steps < 1
        rows = rows[is_kept]
        held_out = HeldOut(
            answers=held_out.answers[rows],
            target=held_out.target[rows],
            classes=held_out.classes,
            weights=held_out.relative_weights[rows] * steps[is_kept],
            groups=None,
        )
    start = PowerLaw(_USUAL_EXPONENT, floor, np.ones(held_out.answers.shape[1]))
    return _fit_power_law(held_out, start, _ROUGH_TOLERANCE)[0]


def calibrated_log_loss(held_out: HeldOut, law: PowerLaw) -> float:
    """NaN if no row has an answer."""
    room = np.empty((2, len(law.factors)))
    return _mean_log_loss(held_out.answers, held_out.target, held_out.relative_weights, law, room)


def _fit_line(held_out: HeldOut) -> tuple[float, float]:
    scored = held_out.is_scored
    if not scored.any():
        return 0.0, 1.0
    target, weights = held_out.target[scored], held_out.relative_weights[scored]
    scale = power_of_two_scale(target)
    x, y, shares = held_out.answers[scored] / scale, target / scale, weights / weights.sum()
    mean_x, mean_y = (shares * x).sum(), (shares * y).sum()
    variance = (shares * (x - mean_x) ** 2).sum()
    # Leaving a row out pulls its prediction away from it, so on noise the slope can come out negative.
    slope = min(max((shares * (x - mean_x) * (y - mean_y)).sum() / variance, 0.0), 3.0) if variance else 1.0
    return (mean_y - slope * mean_x) * scale, slope


class _Terms(NamedTuple):
    """Weighted sums over the rows. The derivatives are of the log loss, in the exponent and log(factors)."""

    weight: float
    log_loss: float
    slope: float
    curvature: float
    class_slopes: Array
    class_curvatures: Array
    cross_curvatures: Array


@inlined
def _calibrate_row(shares: Array, law: PowerLaw, logs: Array, probabilities: Array) -> None:
    """Fill in each class's log(share + floor), and its probability."""
    log_floor = math.log(law.floor)
    power_of_floor, total = math.exp(law.exponent * log_floor), 0.0
    for label in range(len(shares)):
        logs[label], power = log_floor, power_of_floor
        if shares[label] > 0:  # Of many classes, most have none.
            logs[label] = math.log(shares[label] + law.floor)
            power = math.exp(law.exponent * logs[label])
        probabilities[label] = law.factors[label] * power
        total += probabilities[label]
    for label in range(len(shares)):
        probabilities[label] /= total


@kernel
def _mean_log_loss(shares: Array, target: Array, weights: Array, law: PowerLaw, room: Array) -> float:
    logs, probabilities = room[0], room[1]
    total_weight = log_loss = 0.0
    for row in range(len(shares)):
        if weights[row] > 0 and not np.isnan(shares[row, 0]):
            _calibrate_row(shares[row], law, logs, probabilities)
            total_weight += weights[row]
            log_loss -= weights[row] * math.log(probabilities[target[row]])
    return log_loss / total_weight


@kernel
def _sum_terms(
    shares: Array, target: Array, weights: Array, law: PowerLaw, by_class: Array
) -> tuple[float, float, float, float]:
    slopes, curvatures, crosses = by_class[0], by_class[1], by_class[2]
    logs, probabilities = by_class[3], by_class[4]
    total_weight = log_loss = slope = curvature = 0.0
    for row in range(len(shares)):
        weight, own = weights[row], target[row]
        if weight == 0 or np.isnan(shares[row, 0]):
            continue
        _calibrate_row(shares[row], law, logs, probabilities)
        mean_log = 0.0
        for label in range(len(logs)):
            mean_log += probabilities[label] * logs[label]
        for label in range(len(logs)):
            probability = probabilities[label]
            slopes[label] += weight * (probability - (label == own))
            curvatures[label] += weight * probability * (1 - probability)
            crosses[label] += weight * probability * (logs[label] - mean_log)
            curvature += weight * probability * (logs[label] - mean_log) ** 2
        total_weight += weight
        log_loss -= weight * math.log(probabilities[own])
        slope += weight * (mean_log - logs[own])
    return total_weight, log_loss, slope, curvature


def _find_terms(held_out: HeldOut, law: PowerLaw) -> _Terms:
    by_class = np.zeros((5, len(law.factors)))
    sums = _sum_terms(held_out.answers, held_out.target, held_out.relative_weights, law, by_class)
    return _Terms(*sums, *by_class[:3])


def _fit_power_law(held_out: HeldOut, law: PowerLaw, tolerance: float) -> tuple[PowerLaw, float]:
    """Newton's method from `law`, with its floor kept. Gives the result and its log loss."""
    n_classes, n_rows = len(law.factors), np.count_nonzero(held_out.is_scored)
    if not n_rows:
        return law, 0.0
    log_factors = np.array(list(map(math.log, law.factors)))
    for _ in range(_MOST_STEPS):
        terms = _find_terms(held_out, law)
        pull, class_pull = (size * terms.weight / n_rows for size in (_PULL_ON_EXPONENT, _PULL_ON_FACTORS))
        # What one class's factor gains the others lose. With two classes, this stands in for that exactly.
        curvatures = terms.class_curvatures * n_classes / max(n_classes - 1, 1) + class_pull
        slopes, crosses = terms.class_slopes + class_pull * log_factors, terms.cross_curvatures
        # The exponent's step, given that the factors follow it.
        slope = terms.slope + pull * (law.exponent - 1) - (crosses * slopes / curvatures).sum()
        curvature = max(terms.curvature - (crosses**2 / curvatures).sum(), 0.0) + pull
        wanted = law.exponent - min(max(slope / curvature, -_LONGEST_STEP), law.exponent / 2)
        step = min(max(wanted, _LEAST_EXPONENT), _MOST_EXPONENT) - law.exponent
        steps = (-(slopes + crosses * step) / curvatures).clip(-_LONGEST_STEP, _LONGEST_STEP)
        log_factors = log_factors + steps
        law = PowerLaw(law.exponent + step, law.floor, np.array(list(map(math.exp, log_factors))))
        gain = (abs(slope * step) + (slopes**2 / curvatures).sum()) / 2
        if gain < tolerance * terms.log_loss:
            break
    return law, terms.log_loss
