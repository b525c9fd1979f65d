"""Split a table's rows for cross-validation."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from bagwood.models.held_out import no_answers, weighted_mean
from bagwood.models.params.constraints import is_whole
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.training.table import TrainingTable

Fold = tuple[Array, Array]  # the rows to learn, and the rows to hold out


def make_folds(table: TrainingTable, cv: Any, seed: int) -> list[Fold]:
    """`cv` is the number of folds, or scikit-learn's splitter.

    Rows, or whole groups, are shuffled and dealt out class by class, so that each fold gets its share.
    """
    if not is_whole(cv):
        return list(check_cv(cv).split(table.values, table.target, table.groups))
    rows = np.flatnonzero(table.relative_weights)
    _, first_rows, units = np.unique(
        rows if table.groups is None else table.groups[rows], return_index=True, return_inverse=True
    )
    if len(first_rows) < cv:
        what = "sample" if table.groups is None else "group"
        raise ArgumentError(
            argument("cv", int(cv))
            + f" needs at least {cv} {what}s, but the table has {len(first_rows)} {what}(s)."
        )
    order = np.random.default_rng(seed).permutation(len(first_rows))
    if table.n_classes:
        order = order[np.argsort(table.target[rows[first_rows[order]]], kind="stable")]
    fold_of = (np.argsort(order) % cv)[units]
    return [(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(cv)]


def baseline_answers(table: TrainingTable, folds: list[Fold]) -> Array:
    """For each held-out row: the class shares, or the mean, of the rows that its fold learns from."""
    answers = no_answers(table)
    for learnt, held_out in folds:
        target, weights = table.target[learnt], table.relative_weights[learnt]
        answers[held_out] = (
            np.bincount(target, weights, table.n_classes) / weights.sum()
            if table.n_classes
            else weighted_mean(target, weights)
        )
    return answers
