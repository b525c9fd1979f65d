"""Permutation importance on rows that came after the fit."""

import dataclasses
from typing import Any

import numpy as np

from bagwood.analysis.importance.impurity import impurity_importances
from bagwood.analysis.importance.in_folds import FoldModel, permute_each_feature, pooled_importance
from bagwood.analysis.importance.result import Importance
from bagwood.models.access import fit_of
from bagwood.models.held_out import with_plain_target
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable


def importance_on_rows(model: Any, table: TrainingTable) -> Importance:
    """They count as one held-out fold. For survival it is the fall in a correlation, as out of bag."""
    fit = fit_of(model)
    table = with_plain_target(table)

    def predict(values: Array) -> Array:
        predictions = fit.predict(values, model.n_jobs)
        n_new_classes = table.n_classes - fit.n_classes
        return np.pad(predictions, ((0, 0), (0, n_new_classes))) if n_new_classes else predictions

    rows = np.flatnonzero(table.relative_weights)
    as_a_fold = FoldModel(table.values.__getitem__, predict, impurity_importances(model))
    sample = permute_each_feature(as_a_fold, table, rows, np.random.default_rng(0))
    importance = pooled_importance([sample], table, table.schema.display_names)
    if not fit.is_survival:
        return importance
    # The rise is twice the fall in the covariance.
    scale = 2 * predict(table.values[sample.rows]).std() * table.target[sample.rows].std() or 1.0
    return dataclasses.replace(
        importance,
        basis="risks",
        is_squared=False,
        mean=importance.mean / scale,
        standard_error=importance.standard_error / scale,
    )
