"""Go back to the table on which a model drew its bags: make sure of it, and fit it again."""

from typing import Any

import numpy as np
from sklearn.base import clone

from bagwood.models.ensemble.base import Bagged
from bagwood.runtime.arrays import Array
from bagwood.sampling import draw_oob_mask
from bagwood.tables.training.fingerprint import fingerprint
from bagwood.tables.training.table import TrainingTable, read_labels, read_numbers


def require_bags(model: Any) -> None:
    """Every analysis of the training table passes here."""
    if not isinstance(model, Bagged):
        raise ValueError(
            f"A {type(model).__name__} has no bags, so no rows are out of bag. Pass one of bagwood's forests "
            "or bagging models."
        )
    model._require_one_output("out-of-bag analysis")
    if reason := model._why_no_bags:
        raise ValueError(reason)
    if model._fitted.training.share is None:
        raise ValueError(
            "This model was fitted with bootstrap=False, so it has no bags and no rows are out of bag. Fit "
            "it with bootstrap=True."
        )


def _another_table(difference: str) -> ValueError:
    return ValueError(
        f"This is not the model's training table: {difference}. Out-of-bag figures need the very rows "
        "that it was fitted on, in their order. To score new rows, use predict."
    )


def recall_training_table(model: Any, X: Any, y: Any) -> TrainingTable:
    """`X` and `y` as the fit read them, with its weights and groups."""
    require_bags(model)
    fitted = model._fitted
    training, values = fitted.training, model._align(X)
    if len(values) != training.n_rows:
        raise _another_table(f"it has {len(values):,} rows, and that had {training.n_rows:,}")
    if fitted.classes is None:
        target = read_numbers(y, len(values), "y")
    else:
        classes, target = read_labels(y, len(values), "y")
        if classes.tolist() != fitted.classes.tolist():
            raise _another_table("y holds other classes")
    found = fingerprint(values, target, model.n_jobs, like=training.fingerprint)
    if found != training.fingerprint:
        half = len(found) // 2
        raise _another_table(
            f"the values in {'y' if found[:half] == training.fingerprint[:half] else 'X'} differ"
        )
    return TrainingTable(fitted.schema, values, target, fitted.classes, training.weights, training.groups)


def refit(model: Bagged, table: TrainingTable, X: Any) -> Any:
    """A fit with the same settings and seed, to the training table with other weights or groups."""
    second = clone(model).set_params(random_state=model._fitted.training.seed, verbose=0)
    if "oob_score" in vars(second):
        second.oob_score = False
    return second._fit_table(table, None, X)


def mark_scored_rows(model: Bagged, table: TrainingTable) -> Array:
    """By member, a bit for each row of positive weight that its bag left out."""
    marks = draw_oob_mask(model._fitted.training.bags(), model._n_members, model.n_jobs)
    if table.weights is not None:
        has_weight = np.zeros(64 * marks.shape[1], bool)
        has_weight[: len(table.weights)] = table.weights > 0
        marks &= np.packbits(has_weight, bitorder="little").view(np.uint64)
    if not marks.any():
        raise ValueError(
            "Every row was in every bag, as with 1 sample or 1 group. Fit on more rows or groups, or raise "
            "n_estimators."
        )
    return marks
