"""Split a table's rows for cross-validation."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from bagwood.models.held_out import HeldOut, no_predictions, weighted_mean
from bagwood.models.params.constraints import is_whole
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.training.table import TrainingTable

Fold = tuple[Array, Array]  # the rows to learn, and the rows to hold out


def make_folds(table: TrainingTable, cv: Any, seed: int) -> list[Fold]:
    """`cv` is the number of folds, or scikit-learn's splitter.

    Rows, or whole groups, are shuffled, and the folds are stratified by class.
    """
    if not is_whole(cv):
        return list(check_cv(cv).split(table.values, table.target, table.groups))
    rows = np.flatnonzero(table.relative_weights)
    # A unit is a group, or a row if there are no groups.
    unit_labels = rows if table.groups is None else table.groups[rows]
    _, first_rows, units = np.unique(unit_labels, return_index=True, return_inverse=True)
    n_units = len(first_rows)
    if n_units < cv:
        unit = "sample" if table.groups is None else "group"
        raise ArgumentError(
            argument("cv", int(cv)), f" needs at least {cv} {unit}s, but the table has {n_units} {unit}(s)."
        )
    order = np.random.default_rng(seed).permutation(n_units)
    if table.n_classes:
        unit_classes = table.target[rows[first_rows]]
        order = order[np.argsort(unit_classes[order], kind="stable")]
    fold_of = (np.argsort(order) % cv)[units]
    return [(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(cv)]


def _baseline(table: TrainingTable, learnt: Array) -> Array | float:
    """The class frequencies, or the mean, of some rows."""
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
