"""Score each training row by the members that left it out (Breiman 1996)."""

import numpy as np

from bagwood.models.fitted import OutOfBag
from bagwood.runtime.compiling import Array
from bagwood.tables.training import TrainingTable
from bagwood.trees.planting import binary_unit


def weighted_mean(by_row: Array, weights: Array) -> float:
    """The mean over the rows that have a weight and a value. NaN if there are none."""
    counted = (weights > 0) & ~np.isnan(by_row)
    total = weights[counted].sum()
    return float((by_row[counted] * weights[counted]).sum() / total) if total else np.nan


def row_errors(answers: Array, target: Array) -> Array:
    """1 for a wrong class and 0 for a right one, or the squared error. NaN where there is no answer."""
    if answers.ndim == 2:
        return np.where(np.isnan(answers[:, 0]), np.nan, answers.argmax(axis=1) != target)
    return (target - answers) ** 2


def baseline_error(target: Array, weights: Array, n_classes: int) -> float:
    """The error of always guessing the commonest class, or the mean."""
    if n_classes:
        return float(1 - np.bincount(target, weights).max() / weights.sum())
    return weighted_mean((target - weighted_mean(target, weights)) ** 2, weights)


def score_numbers(predictions: Array, target: Array, weights: Array, spread: Array | None) -> OutOfBag:
    weights = weights * ~np.isnan(predictions)
    scored = target[weights > 0]
    # R² has no units, so it must not suffer when the squares of the target would overflow.
    unit = binary_unit(scored)
    with np.errstate(over="ignore", invalid="ignore"):
        target = target / unit
        residuals = target - predictions / unit
        error = weighted_mean(residuals**2, weights)
        variance = baseline_error(target, weights, 0)
        is_constant = variance == 0 or (len(scored) and scored.min() == scored.max())
        score = float(error <= 2.0**-80) if is_constant else 1 - error / variance
        return OutOfBag(predictions, residuals * unit, spread, error * unit * unit, score)


def score_out_of_bag(table: TrainingTable, answers: Array, spread: Array | None) -> OutOfBag:
    if table.classes is None:
        return score_numbers(answers, table.target, table.unit_weights, spread)
    error = weighted_mean(row_errors(answers, table.target), table.unit_weights)
    return OutOfBag(answers, answers[np.arange(len(answers)), table.target], None, error, 1 - error)
