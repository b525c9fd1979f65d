"""Gradient boosting's losses, and a table's target and weights set up for one of them.

The kernels get targets and weights divided by powers of two, so that they are near 1 and no sum can
overflow. Each loss says how to bring its results back to the table's units.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.simd import LANES, aligned_empty
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.boosting.losses import LOGISTIC, POISSON, QUANTILE, SOFTMAX, SQUARED, Objective

# A leaf needs this fraction of a typical row's hessian.
_LEAST_HESSIAN = 1e-3
# The least probability that a class starts with.
_LEAST_PROBABILITY = 1e-15
# The least weight, as a fraction of the largest.
_LEAST_WEIGHT = 2.0**-120


class Problem(NamedTuple):
    """An objective whose targets and weights are near 1, and the way back to the table's units."""

    objective: Objective
    link: str
    initial_scores: Array  # in the table's units
    score_unit: float  # a leaf's value in the table's units is the kernel's times this
    hessian_unit: float  # likewise for a hessian
    loss_factors: tuple[float, ...]  # applied in turn, they make a sum of held-out losses their mean
    min_hessian: float


class _ScaledTarget(NamedTuple):
    """The training rows, from which the best constant score is found."""

    values: Array
    weights: Array
    n_classes: int
    quantile: float


class _ScoreUnits(NamedTuple):
    """What dividing the target by its scale did to a loss's scores and hessians."""

    initial_scores: Array  # in the table's units
    score_scale: float
    hessian_scale: float
    typical_hessian: float  # of a row of weight 1; 0 where hessians cannot vanish, and so need no floor


class _BoostingLoss(NamedTuple):
    code: int  # picks the branches in `trees/boosting/losses.py`
    link: str
    best_constant: Callable[[_ScaledTarget], Array]  # the raw score of each output
    units: Callable[[Array, float], _ScoreUnits]  # given the best constant and the target's scale
    scale_power: int  # the loss is proportional to this power of the target's scale
    multiple: float = 1.0  # of the kernel's loss
    quantile: float | None = 0.5  # read only by QUANTILE; None to take the estimator's


def _mean(target: _ScaledTarget) -> Array:
    mean = np.average(target.values, weights=target.weights, keepdims=True)
    # Rounding must not carry the mean outside the values, least of all where they are equal.
    return np.clip(mean, target.values.min(), target.values.max())


def _quantile(target: _ScaledTarget) -> Array:
    return np.quantile(target.values, [target.quantile], weights=target.weights, method="inverted_cdf")


def _log_mean(target: _ScaledTarget) -> Array:
    mean = _mean(target)
    if mean == 0:
        raise ValueError(
            "loss='poisson' needs a positive target in some row, but y is 0 in all that are trained on. Use "
            "another loss."
        )
    return np.log(mean)


def _log_priors(target: _ScaledTarget) -> Array:
    class_weights = np.bincount(target.values.astype(np.intp), target.weights, target.n_classes)
    return np.log(np.maximum(class_weights / target.weights.sum(), _LEAST_PROBABILITY))


def _log_odds(target: _ScaledTarget) -> Array:
    return np.diff(_log_priors(target))


def _centred_log_priors(target: _ScaledTarget) -> Array:
    log_priors = _log_priors(target)
    return log_priors - log_priors.mean()


def _linear_units(constant: Array, scale: float) -> _ScoreUnits:
    """Scores are on the target's scale, and every row's hessian is its weight."""
    return _ScoreUnits(
        initial_scores=constant * scale, score_scale=scale, hessian_scale=1.0, typical_hessian=0.0
    )


def _log_units(constant: Array, scale: float) -> _ScoreUnits:
    """The target's scale shifts the scores, and a row's hessian is its predicted mean."""
    return _ScoreUnits(
        initial_scores=constant + math.log(scale),
        score_scale=1.0,
        hessian_scale=scale,
        typical_hessian=math.exp(constant[0]),
    )


def _class_units(constant: Array, _: float) -> _ScoreUnits:
    """Classes have no scale."""
    return _ScoreUnits(initial_scores=constant, score_scale=1.0, hessian_scale=1.0, typical_hessian=1.0)


_LOSSES = {
    "squared_error": _BoostingLoss(
        code=SQUARED, link="identity", best_constant=_mean, units=_linear_units, scale_power=2
    ),
    "absolute_error": _BoostingLoss(
        code=QUANTILE,
        link="identity",
        best_constant=_quantile,
        units=_linear_units,
        scale_power=1,
        multiple=2.0,
        quantile=0.5,
    ),
    "quantile": _BoostingLoss(
        code=QUANTILE,
        link="identity",
        best_constant=_quantile,
        units=_linear_units,
        scale_power=1,
        quantile=None,
    ),
    "poisson": _BoostingLoss(
        code=POISSON, link="log", best_constant=_log_mean, units=_log_units, scale_power=1
    ),
    "binary_log_loss": _BoostingLoss(
        code=LOGISTIC, link="logit", best_constant=_log_odds, units=_class_units, scale_power=0
    ),
    "multiclass_log_loss": _BoostingLoss(
        code=SOFTMAX, link="softmax", best_constant=_centred_log_priors, units=_class_units, scale_power=0
    ),
}


def _find_loss(name: str, n_classes: int) -> _BoostingLoss:
    if name == "log_loss":
        name = "binary_log_loss" if n_classes == 2 else "multiclass_log_loss"
    return _LOSSES[name]


def check_counts(target: Array) -> None:
    is_negative = target < 0
    if is_negative.any():
        first = is_negative.argmax()
        raise ValueError(
            f"loss='poisson' needs a target of zero or more, but y is negative in {is_negative.sum()} of its "
            f"rows, first in row {first} ({target[first]}). Drop those rows or use another loss."
        )


def pose_problem(table: TrainingTable, rows: Array, n_training: int, loss: str, quantile: float) -> Problem:
    """The problem on these rows, of which the first `n_training` are learnt from."""
    definition = _find_loss(loss, table.n_classes)
    if definition.quantile is not None:
        quantile = definition.quantile

    targets = table.target[rows]
    target_scale = 1.0 if table.n_classes else power_of_two_scale(targets)
    targets = targets / target_scale
    weights = np.ones(len(rows)) if table.weights is None else table.weights[rows]
    weight_scale = power_of_two_scale(weights)
    weights = np.maximum(weights / weight_scale, _LEAST_WEIGHT)

    training = _ScaledTarget(
        values=targets[:n_training],
        weights=weights[:n_training],
        n_classes=table.n_classes,
        quantile=quantile,
    )
    constant = definition.best_constant(training)
    scores = aligned_empty((len(constant), len(rows) + LANES), np.float64)
    scores[:] = constant[:, None]
    objective = Objective(
        loss=definition.code,
        quantile=float(quantile),
        n_training=n_training,
        n_rows=len(rows),
        targets=np.pad(targets, (0, LANES)),
        weights=np.pad(weights, (0, LANES)),
        scores=scores,
        probabilities=aligned_empty(scores.shape, np.float64),
    )

    units = definition.units(constant, target_scale)
    held_out_weight = weights[n_training:].sum() or 1.0
    scale_factors = [target_scale] * definition.scale_power
    return Problem(
        objective=objective,
        link=definition.link,
        initial_scores=units.initial_scores,
        score_unit=units.score_scale,
        hessian_unit=weight_scale * units.hessian_scale,
        loss_factors=(1 / held_out_weight, *scale_factors, definition.multiple),
        min_hessian=_LEAST_HESSIAN * float(training.weights.mean()) * units.typical_hessian,
    )
