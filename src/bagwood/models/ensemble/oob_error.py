"""The out-of-bag error (Breiman 1996).

A bootstrap bag misses about 37% of the rows. So each training row has members that never saw it, and their
mean prediction can be scored as if the row were new. The error is the mean of those scores over the rows.
"""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from bagwood.models.ensemble.oob_record import OutOfBag
from bagwood.models.held_out import baseline_error, row_errors, weighted_mean, weighted_sums
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentWarning, argument
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.tables.training.table import TrainingTable

_ROWS_IN_A_BLOCK = 1 << 18
# Below this scaled squared error, a constant target counts as predicted exactly.
_ROUNDING_ERROR = 2.0**-80


class UnscoredRowsWarning(ArgumentWarning):
    """Some rows were in every bag."""


def score_out_of_bag(
    table: TrainingTable, predictions: Any, spread: Array | None, oob_score: Any
) -> OutOfBag:
    """Score each row's mean prediction from the members that left it out. `oob_score` may be a metric."""
    if table.output_classes:
        scores = _score_outputs_of_classes(predictions, table.target, table.relative_weights)
    elif table.target.ndim == 2:
        scores = _score_outputs_of_numbers(predictions, table.target, table.relative_weights)
    elif table.n_classes:
        scores = score_classes(predictions, table.target, table.weights)
    else:
        scores = score_numbers(predictions, table.target, table.relative_weights, spread)
    return _with_own_score(scores, table, oob_score) if callable(oob_score) else scores


def score_classes(probabilities: Array, own_classes: Array, weights: Array | None) -> OutOfBag:
    """The error is the fraction misclassified, and the score is the accuracy."""
    n_rows = len(probabilities)
    weights = np.broadcast_to(1.0, n_rows) if weights is None else weights / weights.max()
    own_probabilities = np.empty(n_rows)
    wrong = total = 0.0
    for start in range(0, n_rows, _ROWS_IN_A_BLOCK):
        rows = slice(start, start + _ROWS_IN_A_BLOCK)
        target = own_classes[rows]
        own_probabilities[rows] = probabilities[rows][np.arange(len(target)), target]
        its_wrong, its_total = weighted_sums(row_errors(probabilities[rows], target), weights[rows])
        wrong += its_wrong
        total += its_total
    error = wrong / total if total else np.nan
    return OutOfBag(
        predictions=probabilities,
        row_scores=own_probabilities,
        error=error,
        score=1 - error,
        own_classes=own_classes,
    )


def score_numbers(predictions: Array, target: Array, weights: Array, spread: Array | None) -> OutOfBag:
    """The error is the mean squared error, and the score is R²."""
    weights = weights * ~np.isnan(predictions)
    scored = target[weights > 0]
    # R² has no units, so it must not suffer when the squares of the target would overflow.
    scale = power_of_two_scale(scored)
    with np.errstate(over="ignore", invalid="ignore"):
        target = target / scale
        residuals = target - predictions / scale
        error = weighted_mean(residuals**2, weights)
        variance = baseline_error(target, weights, 0)
        is_constant = variance == 0 or (len(scored) and scored.min() == scored.max())
        return OutOfBag(
            predictions=predictions,
            row_scores=residuals * scale,
            error=error * scale * scale,
            score=float(error <= _ROUNDING_ERROR) if is_constant else 1 - error / variance,
            spread=spread,
        )


def _score_outputs_of_numbers(predictions: Array, target: Array, weights: Array) -> OutOfBag:
    """The means of the outputs' figures."""
    by_output = [
        score_numbers(predictions[:, i], target[:, i], weights, None) for i in range(target.shape[1])
    ]
    error, score = np.mean([(one.error, one.score) for one in by_output], axis=0).tolist()
    largest_residuals = np.max([np.abs(one.row_scores) for one in by_output], axis=0)
    return OutOfBag(predictions=predictions, row_scores=largest_residuals, error=error, score=score)


def _score_outputs_of_classes(by_output: list[Array], target: Array, weights: Array) -> OutOfBag:
    """A row is right only if all of its outputs are."""
    # As in scikit-learn, the shape is (n_rows, n_classes, n_outputs).
    probabilities = np.zeros((len(target), max(one.shape[1] for one in by_output), len(by_output)))
    for output, one in enumerate(by_output):
        probabilities[:, : one.shape[1], output] = one
    error = weighted_mean(np.max(list(map(row_errors, by_output, target.T)), axis=0), weights)
    own_probabilities = np.take_along_axis(probabilities, target[:, None], axis=1)
    lowest = own_probabilities.min(axis=(1, 2))
    return OutOfBag(predictions=probabilities, row_scores=lowest, error=error, score=1 - error)


def _with_own_score(
    scores: OutOfBag, table: TrainingTable, metric: Callable[[Array, Array], Any]
) -> OutOfBag:
    """`metric` gets the scored rows that have weight. As in scikit-learn, a class is its position."""
    rows = (table.relative_weights > 0) & ~scores.is_unscored
    predictions = scores.predictions[rows]
    are_probabilities = predictions.ndim > table.target.ndim
    if are_probabilities:
        predictions = predictions.argmax(axis=1)
    score = float(metric(table.target[rows], predictions)) if rows.any() else np.nan
    return dataclasses.replace(scores, score=score)


def warn_of_unscored_rows(scores: OutOfBag | None) -> None:
    """For a public `fit` to call."""
    if scores is not None and scores.is_unscored.any():
        warning = UnscoredRowsWarning(
            f"{np.count_nonzero(scores.is_unscored)} of {len(scores.row_scores)} rows were in every bag, so "
            "they have no out-of-bag prediction and are left out of the out-of-bag error. Raise ",
            argument("n_estimators"),
            " to give them one.",
        )
        warnings.warn(warning, stacklevel=3)


def require_comparable_errors(table: TrainingTable, purpose: str) -> None:
    """Squared errors that are all infinite, or all zero, would make every choice a tie."""
    largest = np.abs(table.target[table.relative_weights > 0]).max()
    if largest and not 1e-140 < largest < 1e140:
        raise ValueError(
            f"{purpose} compares squared errors, which float64 cannot hold for a y of size {largest:.0e}. "
            "Give y in other units."
        )
