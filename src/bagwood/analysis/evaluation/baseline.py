"""What always guessing the same gives on held-out folds."""

import numpy as np

from bagwood.models.folds import Fold
from bagwood.models.held_out import HeldOut, no_predictions, weighted_mean
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable


def _baseline(table: TrainingTable, learnt: Array) -> Array | float:
    """The class frequencies, or the mean, of some rows. All have the same risk."""
    if table.is_survival:
        return 0.0
    target = table.target[learnt]
    weights = table.relative_weights[learnt]
    if table.n_classes:
        return np.bincount(target, weights, table.n_classes) / weights.sum()
    return weighted_mean(target, weights)


def baseline_predictions(table: TrainingTable, folds: list[Fold]) -> Array:
    """For each held-out row: the class frequencies, or the mean, of the rows that its fold learns from."""
    predictions = no_predictions(table)
    for learnt, held_out in folds:
        predictions[held_out] = _baseline(table, learnt)
    return predictions


def error_of_baseline(table: TrainingTable, fold: Fold) -> float:
    """The error of `baseline_predictions` on one fold, without a probability for each row and class."""
    if not table.n_classes:
        return HeldOut.of(table, baseline_predictions(table, [fold])).error
    learnt, held_out = fold
    errors = np.full(len(table.target), np.nan)
    errors[held_out] = table.target[held_out] != np.argmax(_baseline(table, learnt))
    return weighted_mean(errors, table.relative_weights)
