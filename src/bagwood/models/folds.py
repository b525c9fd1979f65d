"""Split a table's rows for cross-validation."""

from typing import Any

import numpy as np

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
        from sklearn.model_selection import check_cv  # Slow to import.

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
