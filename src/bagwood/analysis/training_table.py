"""The table on which a model drew its bags: check that it is the same, and replay the bags on it."""

from typing import Any

import numpy as np
from sklearn.base import clone

from bagwood.models.access import AnyModel, align_rows, fit_of, fit_table, require_one_output, set_fit
from bagwood.models.base import Model
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.sampling import draw_oob_mask
from bagwood.tables.training.columns import read_labels, read_numbers
from bagwood.tables.training.fingerprint import fingerprint
from bagwood.tables.training.survival_target import read_survival_target
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.votes import MemberVotes


def is_blend(model: Any) -> bool:
    """A blend has no bags of its own, but knows its training table and keeps held-out predictions."""
    return isinstance(model, Model) and fit_of(model).is_blend


def require_bags(model: Any) -> BaggedFit:
    fit = fit_of(model) if isinstance(model, Model) else None
    if not isinstance(fit, BaggedFit):
        raise ValueError(
            f"This {type(model).__name__} has no bags, so no rows are out of bag. Pass one of bagwood's "
            "forests, bags or blends. write_report cross-validates any other model."
        )
    require_one_output(model, "out-of-bag analysis")
    if fit.why_no_bags:
        raise ValueError(fit.why_no_bags)
    if not fit.bag_plan.has_bags:
        raise ArgumentError(
            "This model was fitted with ",
            argument("bootstrap", False),
            ", so it has no bags and no rows are out of bag. Fit it with ",
            argument("bootstrap", True),
            ".",
        )
    return fit


def _wrong_table_error(difference: str) -> ValueError:
    return ValueError(
        f"This is not the model's training table: {difference}. Out-of-bag figures need the very rows "
        "that it was fitted on, in their order. To score new rows, use predict."
    )


def verified_training_table(model: Any, X: Any, y: Any) -> TrainingTable:
    """`X` and `y` as the fit read them, with its weights and groups."""
    fit = fit_of(model) if is_blend(model) else require_bags(model)
    bag_plan = fit.bag_plan
    values = align_rows(model, X)
    if len(values) != bag_plan.n_rows:
        raise _wrong_table_error(f"it has {len(values):,} rows, and that had {bag_plan.n_rows:,}")
    if fit.is_survival:
        target = read_survival_target(y, len(values))
    elif fit.classes is None:
        target = read_numbers(y, len(values), "y")
    else:
        classes, target = read_labels(y, len(values), "y")
        if classes.tolist() != fit.classes.tolist():
            raise _wrong_table_error("y holds other classes")
    found = fingerprint(values, target, model.n_jobs, like=bag_plan.fingerprint)
    if found != bag_plan.fingerprint:
        half = len(found) // 2  # The first half is the hash of X.
        is_same_x = found[:half] == bag_plan.fingerprint[:half]
        raise _wrong_table_error(f"the values in {'y' if is_same_x else 'X'} differ")
    return TrainingTable(
        schema=fit.schema,
        values=values,
        target=target,
        classes=fit.classes,
        weights=bag_plan.weights,
        groups=bag_plan.groups,
        is_survival=fit.is_survival,
    )


def refit(model: AnyModel, table: TrainingTable, X: Any) -> AnyModel:
    """A fit with the same settings and seed, to the training table with other weights or groups."""
    copy = clone(model).set_params(random_state=fit_of(model).bag_plan.seed, verbose=0)
    if isinstance(copy, BaggedEnsemble):  # A tuned forest always scores itself.
        copy.oob_score = False
    return set_fit(copy, fit_table(copy, table, X=X))


def scored_oob_mask(fit: BaggedFit, table: TrainingTable, n_jobs: int | None) -> Array:
    """By member, a bit for each row of positive weight that its bag left out."""
    oob_mask = draw_oob_mask(fit.bag_plan.bags(), fit.n_members, n_jobs)
    if table.weights is not None:
        has_weight = np.zeros(64 * oob_mask.shape[1], bool)
        has_weight[: len(table.weights)] = table.weights > 0
        oob_mask &= np.packbits(has_weight, bitorder="little").view(np.uint64)
    if not oob_mask.any():
        raise ArgumentError(
            "Every row was in every bag, as with 1 sample or 1 group. Fit on more rows or groups, or raise ",
            argument("n_estimators"),
            ".",
        )
    return oob_mask


def scored_oob_votes(fit: BaggedFit, table: TrainingTable, X: Any, n_jobs: int | None) -> MemberVotes:
    """Each member's votes on the rows of `scored_oob_mask`."""
    return fit.oob_votes(table, scored_oob_mask(fit, table, n_jobs), X, n_jobs)
