"""The error and importances of a model without bags, from clones that each miss a fold of the rows."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from bagwood.analysis.evaluation.error_estimate import Estimate, estimate_error
from bagwood.analysis.evaluation.metrics import Evaluation, predictions_of, units_of
from bagwood.analysis.evaluation.warnings import evaluate_estimate
from bagwood.analysis.importance.impurity import impurity_importances
from bagwood.analysis.importance.in_folds import (
    FoldModel,
    choose_folds,
    permute_each_feature,
    pooled_importance,
)
from bagwood.analysis.importance.result import Importance
from bagwood.models.access import fit_of, fit_table, has_foreign_members, read_for, set_fit
from bagwood.models.adaboost.fit import AdaBoostFit
from bagwood.models.boosting.fit import BoostingFit
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.models.fit import Fit
from bagwood.models.folds import Fold
from bagwood.models.foreign.inputs import training_columns
from bagwood.models.held_out import (
    no_predictions,
    row_errors,
    weighted_mean,
)
from bagwood.runtime.arrays import Array
from bagwood.tables.edit import take
from bagwood.tables.rereading import Rereading
from bagwood.tables.training.table import TrainingTable
from bagwood.views import charts


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CrossValidation(Evaluation):
    """An `Evaluation` from held-out folds."""

    n_folds: int
    n_folds_scored: int
    curve: Array | None  # for boosting, curve[i] is the error after i + 1 rounds

    def plot(self, ax: Any = None) -> Any:
        """For boosting, the error against the number of members. Otherwise the predictions."""
        if self.curve is None:
            return self.plot_predictions(ax)
        interval = None if self.decision else self.error_interval  # The curve is of the likeliest class.
        return charts.error_curve(ax, self.curve, interval, self.baseline_error, units_of(self), "Held-out")


class _FoldResults(NamedTuple):
    """What the clones say of the rows that they did not learn."""

    predictions: Array
    n_folds: int
    n_folds_scored: int
    curve: Array | None
    importance: Importance | None  # not for later rows, whose dates are all past the last that was learnt


def cross_validate(
    model: Any, X: Any, y: Any, sample_weight: Any, groups: Any, seed: int, *, permutes: bool = True
) -> Estimate[_FoldResults]:
    """Refit a fitted model's settings on folds of a table, with groups kept whole.

    `permutes` says whether to measure the importances too.
    """
    fit = fit_of(model)
    fit.require_no_offset()
    X = training_columns(fit.schema, X, type(model).__name__)
    with Rereading(fit.schema):
        table = read_for(model, X, y, sample_weight, groups)
    table = _with_weights_and_groups_of(fit, table)
    measure = functools.partial(_run_folds, model, X, seed, permutes)
    return estimate_error(table, measure(table, None), "cross-validated", measure, model.n_jobs)


def evaluate_folds(model: Any, estimate: Estimate[_FoldResults]) -> CrossValidation:
    believed = estimate.believed.result
    return CrossValidation(
        **vars(evaluate_estimate(estimate.with_decision(fit_of(model).decision), model.n_jobs)),
        n_folds=believed.n_folds,
        n_folds_scored=believed.n_folds_scored,
        curve=believed.curve,
    )


def _with_weights_and_groups_of(fit: Fit, table: TrainingTable) -> TrainingTable:
    """A forest or a bag keeps those of its fit, even if it drew no bags."""
    if not isinstance(fit, BaggedFit) or fit.bag_plan.n_rows != len(table.target):
        return table
    return dataclasses.replace(
        table,
        weights=fit.bag_plan.weights if table.weights is None else table.weights,
        groups=fit.bag_plan.groups if table.groups is None else table.groups,
    )


def _run_folds(
    model: Any, X: Any, seed: int, permutes: bool, table: TrainingTable, only_fold: Fold | None
) -> _FoldResults:
    folds, n_folds = choose_folds(table, seed) if only_fold is None else ([only_fold], 1)
    is_boosted = isinstance(fit_of(model), AdaBoostFit | BoostingFit)
    rng = np.random.default_rng(seed)
    predictions = no_predictions(table)
    samples = []
    curves = []
    for learnt, held_out in folds:
        fitted = _fit_clone(model, table, X, learnt, seed)
        fold_model = _as_fold_model(fitted, table, X)
        predictions[held_out] = fold_model.predict(fold_model.features_of(held_out))
        if permutes and only_fold is None:
            samples.append(permute_each_feature(fold_model, table, held_out, rng))
        if is_boosted:
            curves.append(_staged_errors(fitted, table, X, held_out))
    return _FoldResults(
        predictions=predictions,
        n_folds=n_folds,
        n_folds_scored=len(folds),
        curve=_mean_curve(curves, folds, table) if curves else None,
        importance=pooled_importance(samples, table, table.schema.display_names) if samples else None,
    )


def _fit_clone(model: Any, table: TrainingTable, X: Any, learnt: Array, seed: int) -> Any:
    model = clone(model)
    model.verbose = 0
    if model.random_state is None:
        model.random_state = seed
    part_as_it_came = take(X, learnt, axis=0) if has_foreign_members(model) else None
    return set_fit(model, fit_table(model, table.take_rows(learnt), X=part_as_it_came))


def importance_in_folds(models: list[Any], folds: list[Fold], table: TrainingTable, seed: int) -> Importance:
    """Permutation importance, from our own models that each missed a fold."""
    rng = np.random.default_rng(seed)
    samples = [
        permute_each_feature(_as_fold_model(model, table, None), table, held_out, rng)
        for model, (_, held_out) in zip(models, folds, strict=True)
    ]
    return pooled_importance(samples, table, table.schema.display_names)


def _as_fold_model(model: Any, table: TrainingTable, X: Any) -> FoldModel:
    """Members from other libraries need the table as it came. Aligned numbers are quicker for the rest."""
    screening = impurity_importances(model)
    if has_foreign_members(model):
        return FoldModel(
            lambda rows: take(X, rows, axis=0), functools.partial(predictions_of, model), screening
        )
    predict = functools.partial(fit_of(model).predict, n_jobs=model.n_jobs)
    return FoldModel(lambda rows: table.values[rows], predict, screening)


def _staged_errors(model: Any, table: TrainingTable, X: Any, rows: Array) -> Array:
    """After each round of boosting, the mean error on some rows."""
    target = table.target[rows]
    weights = table.relative_weights[rows]
    stages = model.staged_predict(take(X, rows, axis=0))
    if table.classes is None:
        return np.array([weighted_mean(row_errors(stage, target), weights) for stage in stages])
    labels = table.classes[target]
    return np.array([np.average(stage != labels, weights=weights) for stage in stages])


def _mean_curve(curves: list[Array], folds: list[Fold], table: TrainingTable) -> Array:
    """A clone that stopped early keeps its last error."""
    longest = max(map(len, curves))
    padded = [np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves]
    fold_weights = [table.relative_weights[held_out].sum() for _, held_out in folds]
    return np.average(padded, axis=0, weights=fold_weights)
