"""Gradient boosting's losses, and a table's target and weights set up for one of them.

The kernels get the target divided by a power of two, and the weights by their largest, so that no sum can
overflow. Each loss says how to bring its results back to the table's units.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.simd import LANES, aligned_zeros
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.boosting.leaves import JUST_UNDER
from bagwood.trees.boosting.losses import HUBER, LOGISTIC, QUANTILE, SOFTMAX, SQUARED, TWEEDIE, Objective

# A leaf needs this fraction of a row's mean hessian.
_LEAST_HESSIAN = 1e-3
# The least probability that a class starts with.
_LEAST_PROBABILITY = 1e-15
# The least weight, as a fraction of the largest.
_LEAST_WEIGHT = 2.0**-120
_HUBER_QUANTILE = 0.9
_BISECTIONS = 60
_WIDEST_LOG_OFFSETS = 50


class _ScaledRows(NamedTuple):
    """The training rows, from which the best constant score is found."""

    targets: Array
    weights: Array
    offsets: Array | None
    n_classes: int


class Loss(NamedTuple):
    name: str
    code: int  # picks its function in `trees/boosting/losses.py`
    link: str
    best_constant: Callable[[_ScaledRows, float], Array]  # each output's raw score, given `parameter`
    scale_power: float  # the loss is proportional to this power of the target's scale
    parameter: float = 0.5  # the quantile, or Tweedie's power
    multiple: float = 1.0  # of the kernel's loss


class Problem(NamedTuple):
    """An objective whose targets and weights are near 1, and the way back to the table's units."""

    objective: Objective
    initial_scores: Array  # in the table's units
    score_unit: float  # a leaf's value in the table's units is the kernel's times this
    hessian_unit: float  # likewise for a hessian
    loss_factors: tuple[float, ...]  # likewise for a mean loss, applied in turn so as not to overflow
    held_out_weight: float
    typical_hessian: float  # of a row of the mean weight; on a log scale, of one whose target is not 0
    min_hessian: float


def _mean(rows: _ScaledRows, _: float) -> Array:
    mean = np.average(rows.targets, weights=rows.weights, keepdims=True)
    # Rounding must not carry the mean outside the values, least of all where they are equal.
    return np.clip(mean, rows.targets.min(), rows.targets.max())


def weighted_quantile(values: Array, weights: Array, quantile: float) -> float:
    return float(np.quantile(values, quantile * JUST_UNDER, weights=weights, method="inverted_cdf"))


def _quantile(rows: _ScaledRows, quantile: float) -> Array:
    return np.array([weighted_quantile(rows.targets, rows.weights, quantile)])


def _median(rows: _ScaledRows, _: float) -> Array:
    return _quantile(rows, 0.5)


def _log_mean(rows: _ScaledRows, power: float) -> Array:
    """With offsets, the mean of target / exposure, in which a row weighs exposure**(2 - power)."""
    if not rows.targets.any():
        raise ValueError(
            "A loss on a log scale needs a positive target in some row, but y is 0 in all that are trained "
            "on. Use another loss."
        )
    if rows.offsets is None:
        return np.log(_mean(rows, power))
    centre = rows.offsets.mean()
    exposures = np.exp(rows.offsets - centre)
    rates = rows._replace(targets=rows.targets / exposures, weights=rows.weights * exposures ** (2 - power))
    return np.log(_mean(rates, power)) - centre


def _log_priors(rows: _ScaledRows) -> Array:
    class_weights = np.bincount(rows.targets.astype(np.intp), rows.weights, rows.n_classes)
    return np.log(np.maximum(class_weights / rows.weights.sum(), _LEAST_PROBABILITY))


def _log_odds(rows: _ScaledRows, _: float) -> Array:
    """With offsets, the score at which the mean probability is the class's share, by bisection."""
    log_odds = np.diff(_log_priors(rows))
    if rows.offsets is None:
        return log_odds
    low, high = log_odds - rows.offsets.max(), log_odds - rows.offsets.min()
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_too_high = np.average(expit(middle + rows.offsets), weights=rows.weights) > expit(log_odds)
        low, high = (low, middle) if is_too_high else (middle, high)
    return low


def _centred_log_priors(rows: _ScaledRows, _: float) -> Array:
    log_priors = _log_priors(rows)
    return log_priors - log_priors.mean()


def loss_for_classes(n_classes: int) -> Loss:
    if n_classes == 2:
        return Loss("log_loss", LOGISTIC, "logit", _log_odds, scale_power=0)
    return Loss("log_loss", SOFTMAX, "softmax", _centred_log_priors, scale_power=0)


def losses_for_numbers(quantile: float | None = None, power: float = 1.5) -> dict[str, Loss]:
    """By name. Each reads only the argument that it has a use for."""
    losses = [
        Loss("squared_error", SQUARED, "identity", _mean, scale_power=2),
        Loss("absolute_error", QUANTILE, "identity", _quantile, scale_power=1, parameter=0.5, multiple=2),
        Loss("quantile", QUANTILE, "identity", _quantile, scale_power=1, parameter=quantile or 0.5),
        Loss("huber", HUBER, "identity", _median, scale_power=2, parameter=quantile or _HUBER_QUANTILE),
        Loss("poisson", TWEEDIE, "log", _log_mean, scale_power=1, parameter=1),
        Loss("gamma", TWEEDIE, "log", _log_mean, scale_power=0, parameter=2),
        Loss("tweedie", TWEEDIE, "log", _log_mean, scale_power=2 - power, parameter=power),
    ]
    return {loss.name: loss for loss in losses}


def check_target(loss: Loss, target: Array, name: str) -> None:
    """A loss on a log scale takes no negative target, and the gamma's no 0 either."""
    if loss.code != TWEEDIE:
        return
    if loss.parameter == 2:
        is_refused, needed, found = target <= 0, "above zero, as its power is 2", "zero or less"
    else:
        is_refused, needed, found = target < 0, "of zero or more", "negative"
    if is_refused.any():
        first = is_refused.argmax()
        raise ValueError(
            f"loss={loss.name!r} needs a target {needed}, but {name} is {found} in {is_refused.sum()} of its "
            f"rows, first in row {first} ({target[first]}). Drop those rows or use another loss."
        )


def check_offsets(loss: Loss, offsets: Array | None) -> None:
    """Exposures that were given without their logarithm would overflow."""
    if loss.link == "log" and offsets is not None and np.ptp(offsets) > _WIDEST_LOG_OFFSETS:
        raise ValueError(
            f"With loss={loss.name!r}, offset is the logarithm of an exposure, but it runs from "
            f"{offsets.min():g} to {offsets.max():g}. Pass numpy.log(exposure)."
        )


def pose_problem(
    table: TrainingTable, offsets: Array | None, rows: Array, n_training: int, loss: Loss
) -> Problem:
    """The problem on these rows, of which the first `n_training` are learnt from."""
    targets = table.target[rows]
    offsets = None if offsets is None else offsets[rows]
    if offsets is not None and loss.link == "identity":  # Such a loss reads only the residuals.
        targets, offsets = targets - offsets, None
    target_scale = 1.0 if table.n_classes else power_of_two_scale(targets)
    targets = targets / target_scale
    weights = np.ones(len(rows)) if table.weights is None else table.weights[rows]
    weight_scale = float(weights.max())
    weights = np.maximum(weights / weight_scale, _LEAST_WEIGHT)

    training = _ScaledRows(
        targets=targets[:n_training],
        weights=weights[:n_training],
        offsets=None if offsets is None else offsets[:n_training],
        n_classes=table.n_classes,
    )
    constant = loss.best_constant(training, loss.parameter)
    scores = aligned_zeros((len(constant), len(rows) + LANES), np.float64)
    scores[:, : len(rows)] = constant[:, None] + (0 if offsets is None else offsets)
    objective = Objective(
        loss=loss.code,
        parameter=_first_threshold(training, constant, loss) if loss.code == HUBER else float(loss.parameter),
        quantile=float(loss.parameter),
        n_training=n_training,
        n_rows=len(rows),
        targets=np.pad(targets, (0, LANES)),
        weights=np.pad(weights, (0, LANES)),
        scores=scores,
        probabilities=aligned_zeros(scores.shape, np.float64),
    )

    # On a log scale the target's scale shifts the scores, and a row's hessian grows with its mean.
    is_log = loss.link == "log"
    hessian_power = loss.scale_power if is_log else 0
    mean_weight = float(training.weights.mean())
    mean_hessian = mean_weight * float(_mean(training, 0)[0]) ** hessian_power
    typical_target = float(training.targets[training.targets > 0].mean()) if is_log else 1.0
    return Problem(
        objective=objective,
        initial_scores=constant + math.log(target_scale) if is_log else constant * target_scale,
        score_unit=1.0 if is_log else target_scale,
        hessian_unit=weight_scale * target_scale**hessian_power,
        loss_factors=(loss.multiple, *[target_scale ** (loss.scale_power / 2)] * 2),
        held_out_weight=float(weights[n_training:].sum()),
        typical_hessian=mean_weight * typical_target**hessian_power,
        min_hessian=0.0 if loss.link == "identity" else _LEAST_HESSIAN * mean_hessian,
    )


def _first_threshold(rows: _ScaledRows, median: Array, loss: Loss) -> float:
    """Huber's threshold before any round. The held-out loss keeps it, so that rounds can be compared."""
    sizes = np.abs(rows.targets - median)
    if not sizes.any():
        return 1.0
    return weighted_quantile(sizes[sizes > 0], rows.weights[sizes > 0], loss.parameter)
