"""Score each training row by the members that left it out (Breiman 1996)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from bagwood.models.held_out import baseline_error, row_errors, weighted_mean, weighted_sums
from bagwood.models.tree.fit import OutOfBag
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.tables.training.table import TrainingTable

_ROWS_IN_A_BLOCK = 1 << 18


def require_comparable_errors(table: TrainingTable, purpose: str) -> None:
    """Squared errors that are all infinite, or all zero, would make every choice a tie."""
    largest = np.abs(table.target).max()
    if largest and not 1e-140 < largest < 1e140:
        raise ValueError(
            f"{purpose} compares squared errors, which float64 cannot hold for a y of size {largest:.0e}. "
            "Give y in other units."
        )


def score_numbers(predictions: Array, target: Array, weights: Array, spread: Array | None) -> OutOfBag:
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
        score = float(error <= 2.0**-80) if is_constant else 1 - error / variance
        return OutOfBag(predictions, residuals * scale, spread, error * scale * scale, score)


def score_classes(shares: Array, own_classes: Array, weights: Array | None) -> OutOfBag:
    own_shares, wrong, total = np.empty(len(shares)), 0.0, 0.0
    weights = np.broadcast_to(1.0, len(shares)) if weights is None else weights / weights.max()
    for start in range(0, len(shares), _ROWS_IN_A_BLOCK):
        rows = slice(start, start + _ROWS_IN_A_BLOCK)
        target = own_classes[rows]
        own_shares[rows] = shares[rows][np.arange(len(target)), target]
        its_wrong, its_total = weighted_sums(row_errors(shares[rows], target), weights[rows])
        wrong, total = wrong + its_wrong, total + its_total
    error = wrong / total if total else np.nan
    return OutOfBag(shares, own_shares, None, error, 1 - error, own_classes=own_classes)


def _score_outputs(table: TrainingTable, answers: Any) -> OutOfBag:
    """Numbers get the means of their figures. A row of classes is right only if all of them are."""
    weights, targets = table.relative_weights, table.target.T
    if table.output_classes is None:
        each = [
            score_numbers(its, target, weights, None) for its, target in zip(answers.T, targets, strict=True)
        ]
        error, score = np.mean([(its.error, its.score) for its in each], axis=0).tolist()
        return OutOfBag(answers, np.max([np.abs(its.fit) for its in each], axis=0), None, error, score)
    # As in scikit-learn, the shares are rows by classes by outputs.
    shares = np.zeros((len(weights), max(map(len, table.output_classes)), len(targets)))
    for output, its in enumerate(answers):
        shares[:, : its.shape[1], output] = its
    error = weighted_mean(np.max(list(map(row_errors, answers, targets)), axis=0), weights)
    own_shares = np.take_along_axis(shares, table.target[:, None], axis=1)
    return OutOfBag(shares, own_shares.min(axis=(1, 2)), None, error, 1 - error)


def with_own_score(scores: OutOfBag, table: TrainingTable, metric: Callable[[Array, Array], Any]) -> OutOfBag:
    """`metric` gets the rows with a weight and an answer. As in scikit-learn, a class is its position."""
    rows = (table.relative_weights > 0) & ~np.isnan(scores.fit)
    answers = scores.answers[rows]
    predictions = answers.argmax(axis=1) if answers.ndim > table.target.ndim else answers
    return dataclasses.replace(
        scores, score=float(metric(table.target[rows], predictions)) if rows.any() else np.nan
    )


def score_out_of_bag(table: TrainingTable, answers: Any, spread: Array | None) -> OutOfBag:
    if table.target.ndim == 2:
        return _score_outputs(table, answers)
    if table.classes is None:
        return score_numbers(answers, table.target, table.relative_weights, spread)
    return score_classes(answers, table.target, table.weights)
