"""The error and importances of a model without bags, from clones that each miss a fold of the rows."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from bagwood.analysis.evaluation.error_estimate import estimate_error
from bagwood.analysis.evaluation.metrics import Evaluation, predictions_of
from bagwood.analysis.evaluation.warnings import evaluate_estimate
from bagwood.analysis.importance.impurity import impurity_importances
from bagwood.analysis.importance.oob_importance import Importance
from bagwood.models.access import fit_of, fit_table, has_foreign_members, read_for, set_fit
from bagwood.models.adaboost.fit import AdaBoostFit
from bagwood.models.boosting.fit import BoostingFit
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.models.fit import Fit
from bagwood.models.folds import Fold, make_folds
from bagwood.models.foreign.inputs import training_columns
from bagwood.models.held_out import (
    errors_less_chance,
    no_predictions,
    row_errors,
    standard_error,
    weighted_mean,
)
from bagwood.runtime.arrays import Array
from bagwood.tables.edit import permute_columns, take
from bagwood.tables.rereading import Rereading
from bagwood.tables.training.table import TrainingTable
from bagwood.views import charts

_FOLDS = 5
# With this many rows or groups scored, a further fold would cost a fit and barely narrow the interval.
_ENOUGH_UNITS = 30_000
# The bounds on one fold's permutations.
_MOST_COLUMNS = 200
_MOST_PREDICTIONS = 100_000
_MOST_CELLS = 200_000_000
_FEWEST_ROWS = 100
_MOST_ROWS = 5000
_MOST_REPEATS = 10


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
        return charts.error_curve(
            ax, self.curve, self.error_interval, self.baseline_error, self.classes is not None, "Held-out"
        )


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class HeldOutImportance(Importance):
    """Its standard errors are over the held-out rows, or their groups."""

    _SOURCE = "Held-out"

    def _heading(self) -> str:
        return "Rise in the error on held-out rows when the feature is permuted, corrected for chance."


class _FoldResults(NamedTuple):
    """What the clones say of the rows that they did not learn."""

    predictions: Array
    n_folds: int
    n_folds_scored: int
    curve: Array | None
    importance: Importance | None  # not for later rows, whose dates are all past the last that was learnt


class _PermutedSample(NamedTuple):
    """Some of one fold's held-out rows."""

    rows: Array
    rises: dict[int, Array]  # by permuted column, the rise in each row's error less its chance error


def cross_validate(
    model: Any, X: Any, y: Any, sample_weight: Any, groups: Any, seed: int
) -> tuple[CrossValidation, Importance, Array | None]:
    """Refit a fitted model's settings on folds of a table, with groups kept whole. Gives the weights too."""
    fit = fit_of(model)
    fit.require_no_offset()
    X = training_columns(fit.schema, X, type(model).__name__)
    with Rereading(fit.schema):
        table = read_for(model, X, y, sample_weight, groups)
    table = _with_weights_and_groups_of(fit, table)

    measure = functools.partial(_run_folds, model, X, seed)
    estimate = estimate_error(table, measure(table, None), "cross-validated", measure, model.n_jobs)

    believed = estimate.believed.result
    evaluation = CrossValidation(
        **vars(evaluate_estimate(estimate, model.n_jobs)),
        n_folds=believed.n_folds,
        n_folds_scored=believed.n_folds_scored,
        curve=believed.curve,
    )
    importance = estimate.of_all_rows.result.importance
    assert importance is not None
    return evaluation, importance, table.weights


def _with_weights_and_groups_of(fit: Fit, table: TrainingTable) -> TrainingTable:
    """A forest or a bag keeps those of its fit, even if it drew no bags."""
    if not isinstance(fit, BaggedFit) or fit.bag_plan.n_rows != len(table.target):
        return table
    return dataclasses.replace(
        table,
        weights=fit.bag_plan.weights if table.weights is None else table.weights,
        groups=fit.bag_plan.groups if table.groups is None else table.groups,
    )


def _run_folds(model: Any, X: Any, seed: int, table: TrainingTable, only_fold: Fold | None) -> _FoldResults:
    folds, n_folds = _choose_folds(table, seed) if only_fold is None else ([only_fold], 1)
    is_boosted = isinstance(fit_of(model), AdaBoostFit | BoostingFit)
    rng = np.random.default_rng(seed)
    predictions = no_predictions(table)
    samples = []
    curves = []
    for learnt, held_out in folds:
        fold_model = _FoldModel(_fit_clone(model, table, X, learnt, seed), table, X)
        predictions[held_out] = fold_model.predictions(held_out)
        if only_fold is None:
            samples.append(fold_model.permute_each_column(held_out, rng))
        if is_boosted:
            curves.append(fold_model.staged_errors(held_out))
    return _FoldResults(
        predictions=predictions,
        n_folds=n_folds,
        n_folds_scored=len(folds),
        curve=_mean_curve(curves, folds, table) if curves else None,
        importance=_pooled_importance(samples, table) if samples else None,
    )


def _choose_folds(table: TrainingTable, seed: int) -> tuple[list[Fold], int]:
    """The folds to score, and the number that the table was cut into."""
    n_units = table.n_units
    if n_units < 2:
        unit = "row" if table.groups is None else "group"
        raise ValueError(
            f"An honest error needs at least 2 {unit}s, so that one can be held out. There is 1."
        )
    n_folds = min(_FOLDS, n_units)
    n_needed = math.ceil(_ENOUGH_UNITS * n_folds / n_units)
    return make_folds(table, n_folds, seed)[:n_needed], n_folds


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
        _FoldModel(model, table, None).permute_each_column(held_out, rng)
        for model, (_, held_out) in zip(models, folds, strict=True)
    ]
    return _pooled_importance(samples, table)


class _FoldModel:
    """A model that has learnt some of a table's rows, and predicts others."""

    def __init__(self, model: Any, table: TrainingTable, X: Any) -> None:
        self._model = model
        self._table = table
        self._X = X
        # Members from other libraries need the table as it came. Aligned numbers are quicker for the rest.
        self._is_aligned = not has_foreign_members(model)

    def _features(self, rows: Array) -> Any:
        return self._table.values[rows] if self._is_aligned else take(self._X, rows, axis=0)

    def _predict(self, features: Any) -> Array:
        if self._is_aligned:
            return fit_of(self._model).predict(features, self._model.n_jobs)
        return predictions_of(self._model, features)

    def predictions(self, rows: Array) -> Array:
        return self._predict(self._features(rows))

    def staged_errors(self, rows: Array) -> Array:
        """After each round of boosting, the mean error on some rows."""
        target = self._table.target[rows]
        weights = self._table.relative_weights[rows]
        classes = self._table.classes
        stages = self._model.staged_predict(take(self._X, rows, axis=0))
        if classes is None:
            return np.array([weighted_mean(row_errors(stage, target), weights) for stage in stages])
        labels = classes[target]
        return np.array([np.average(stage != labels, weights=weights) for stage in stages])

    def permute_each_column(self, held_out: Array, rng: np.random.Generator) -> _PermutedSample:
        """Permutation importance on a sample of the rows. A small sample is permuted several times."""
        columns = self._columns_to_permute()
        sample_size = _sample_size(len(columns), self._table.values.shape[1])
        rows = rng.permutation(held_out)[:sample_size]
        n_repeats = min(sample_size // len(rows), _MOST_REPEATS)
        repeated = np.tile(rows, n_repeats)
        features = self._features(repeated)
        target = self._table.target[repeated]
        weights = self._table.relative_weights[repeated]
        errors_before = errors_less_chance(self._predict(features), target, weights)
        rises = {}
        for column in columns.tolist():
            permuted = permute_columns(features, np.array([column]), rng.permutation(len(repeated)))
            errors_after = errors_less_chance(self._predict(permuted), target, weights)
            rises[column] = (errors_after - errors_before).reshape(n_repeats, -1).mean(axis=0)
        return _PermutedSample(rows, rises)

    def _columns_to_permute(self) -> Array:
        """On a wide table, only those whose splits decrease the impurity most."""
        importances = impurity_importances(self._model)
        if importances is None or len(importances) <= _MOST_COLUMNS:
            return self._table.features
        n_columns = min(np.count_nonzero(importances), _MOST_COLUMNS)
        return np.argsort(-importances, kind="stable")[:n_columns]


def _sample_size(n_permuted_columns: int, n_features: int) -> int:
    n_predictions = min(_MOST_PREDICTIONS, _MOST_CELLS // n_features)
    n_rows = n_predictions // max(n_permuted_columns, 1)
    return min(max(n_rows, _FEWEST_ROWS), _MOST_ROWS)


def _mean_curve(curves: list[Array], folds: list[Fold], table: TrainingTable) -> Array:
    """A clone that stopped early keeps its last error."""
    longest = max(map(len, curves))
    padded = [np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves]
    fold_weights = [table.relative_weights[held_out].sum() for _, held_out in folds]
    return np.average(padded, axis=0, weights=fold_weights)


def _pooled_importance(samples: list[_PermutedSample], table: TrainingTable) -> Importance:
    """A column that a fold did not permute has no rise in that fold."""
    rows = np.concatenate([sample.rows for sample in samples])
    weights = table.relative_weights[rows]
    groups = None if table.groups is None else table.groups[rows]
    means, standard_errors = np.zeros((2, table.values.shape[1]))
    for column in {column for sample in samples for column in sample.rises}:
        rises = np.concatenate([sample.rises.get(column, np.zeros(len(sample.rows))) for sample in samples])
        means[column] = weighted_mean(rises, weights)
        standard_errors[column], _ = standard_error(rises, weights, groups)
    return HeldOutImportance(
        features=np.array(table.schema.display_names, object),
        mean=means,
        standard_error=standard_errors,
        p_value=None,
        method="permutation",
    )
