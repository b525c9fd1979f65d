"""Set a table's target and weights up for one of gradient boosting's losses."""

import math
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.simd import LANES, aligned_empty
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.boosting.losses import LOGISTIC, POISSON, QUANTILE, SOFTMAX, SQUARED, Objective

_KINDS = {"squared_error": SQUARED, "absolute_error": QUANTILE, "quantile": QUANTILE, "poisson": POISSON}
_LINKS = {SQUARED: "identity", QUANTILE: "identity", POISSON: "log", LOGISTIC: "logit", SOFTMAX: "softmax"}
# A leaf needs this much hessian, in rows of the mean weight and, for Poisson, of the mean target.
_LEAST_HESSIAN = 1e-3
# The least share that a class starts with, and the least weight beside the largest.
_RAREST, _LIGHTEST = 1e-15, 2.0**-120


class Problem(NamedTuple):
    """An objective whose targets and weights are near 1, and the way back to the table's units."""

    objective: Objective
    link: str
    initial_scores: Array  # in the table's units
    score_unit: float
    hessian_unit: float
    loss_factors: tuple[float, ...]  # turn a sum of held-out losses into their mean
    min_hessian: float


def check_counts(target: Array) -> None:
    if (negative := target < 0).any():
        raise ValueError(
            f"loss='poisson' needs a target of zero or more, but y is negative in {negative.sum()} of its "
            f"rows, first in row {negative.argmax()} ({target[negative.argmax()]}). Drop those rows or use "
            "another loss."
        )


def _best_constant(kind: int, quantile: float, targets: Array, weights: Array, n_classes: int) -> Array:
    if n_classes:
        shares = np.bincount(targets.astype(np.intp), weights, n_classes) / weights.sum()
        logs = np.log(np.maximum(shares, _RAREST))
        return np.diff(logs) if kind == LOGISTIC else logs - logs.mean()
    if kind == QUANTILE:
        return np.quantile(targets, [quantile], weights=weights, method="inverted_cdf")
    # Rounding must not carry the mean outside the values, least of all where they are equal.
    mean = np.clip(np.average(targets, weights=weights, keepdims=True), targets.min(), targets.max())
    if kind == POISSON and mean == 0:
        raise ValueError(
            "loss='poisson' needs a positive target in some row, but y is 0 in all that are trained on. Use "
            "another loss."
        )
    return np.log(mean) if kind == POISSON else mean


def pose_problem(table: TrainingTable, rows: Array, n_training: int, loss: str, quantile: float) -> Problem:
    """The problem on these rows, of which the first `n_training` are learnt from."""
    kind = _KINDS.get(loss, LOGISTIC if table.n_classes == 2 else SOFTMAX)
    quantile = quantile if loss == "quantile" else 0.5
    targets = table.target[rows]
    weights = np.ones(len(rows)) if table.weights is None else table.weights[rows]
    scale, weight_unit = 1.0 if table.n_classes else power_of_two_scale(targets), power_of_two_scale(weights)
    targets, weights = targets / scale, np.maximum(weights / weight_unit, _LIGHTEST)
    constant = _best_constant(kind, quantile, targets[:n_training], weights[:n_training], table.n_classes)
    scores = aligned_empty((len(constant), len(rows) + LANES), np.float64)
    scores[:] = constant[:, None]
    objective = Objective(
        kind,
        float(quantile),
        n_training,
        len(rows),
        np.pad(targets, (0, LANES)),
        np.pad(weights, (0, LANES)),
        scores,
        aligned_empty(scores.shape, np.float64),
    )
    per_weight = 1 / (weights[n_training:].sum() or 1.0)
    factors = (per_weight, scale, {"squared_error": scale, "absolute_error": 2.0}.get(loss, 1.0))
    least = _LEAST_HESSIAN * float(weights[:n_training].mean())
    if kind == POISSON:
        return Problem(
            objective,
            "log",
            constant + math.log(scale),
            1.0,
            weight_unit * scale,
            factors,
            least * math.exp(constant[0]),
        )
    return Problem(
        objective,
        _LINKS[kind],
        constant * scale,
        scale,
        weight_unit,
        factors,
        least if table.n_classes else 0.0,
    )
