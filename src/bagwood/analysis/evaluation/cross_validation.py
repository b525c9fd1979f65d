"""The error and importances of a model without bags, from clones that each miss a fold of the rows."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from bagwood.analysis.diagnostics.warnings import evaluate_estimate
from bagwood.analysis.evaluation.error_estimate import estimate_error
from bagwood.analysis.evaluation.folds import Fold, make_folds
from bagwood.analysis.evaluation.metrics import Evaluation, answers_of
from bagwood.analysis.importance.oob import Importance
from bagwood.models.bagging.estimators import Bagging
from bagwood.models.foreign.inputs import as_it_came
from bagwood.models.held_out import errors_less_chance, no_answers, row_errors, standard_error, weighted_mean
from bagwood.runtime.arrays import Array
from bagwood.tables.rereading import Rereading
from bagwood.tables.sources import permute_columns, take
from bagwood.tables.training.table import TrainingTable
from bagwood.views import charts

_FOLDS = 5
# With this many rows or groups scored, a further fold would cost a fit and barely narrow the interval.
_ENOUGH_UNITS = 30_000
# The bounds on one fold's permutations.
_MOST_COLUMNS, _MOST_ANSWERS, _MOST_CELLS = 200, 100_000, 200_000_000
_FEWEST_ROWS, _MOST_ROWS, _MOST_REPEATS = 100, 5000, 10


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


class _Clone:
    """A clone that has learnt some of a table's rows, and is asked about others."""

    def __init__(self, model: Any, table: TrainingTable, X: Any, learnt: Array, seed: int) -> None:
        # Members from other libraries need the table as it came. Aligned numbers are quicker for the rest.
        self._is_aligned = not isinstance(model, Bagging) and getattr(model, "estimator", None) is None
        self._table, self._X, self._model = table, X, clone(model)
        self._model.verbose = 0
        if self._model.random_state is None:
            self._model.random_state = seed
        part = table.take_rows(learnt)
        self._model._fit_table(part, **({} if self._is_aligned else {"X": self._features(learnt)}))

    def _features(self, rows: Array) -> Any:
        return self._table.values[rows] if self._is_aligned else take(self._X, rows, axis=0)

    def _ask(self, features: Any) -> Array:
        return self._model._answers(features) if self._is_aligned else answers_of(self._model, features)

    def answers(self, rows: Array) -> Array:
        return self._ask(self._features(rows))

    def staged_errors(self, rows: Array) -> Array:
        """After each round of boosting, the mean error on some rows."""
        target = self._table.target[rows]
        weights = self._table.relative_weights[rows]
        classes = self._table.classes
        stages = self._model.staged_predict(take(self._X, rows, axis=0))
        if classes is None:
            return np.array([weighted_mean(row_errors(found, target), weights) for found in stages])
        labels = classes[target]
        return np.array([np.average(found != labels, weights=weights) for found in stages])

    def _columns_read(self) -> Array:
        """Those that are worth permuting: on a wide table, the ones that the clone's splits gain most by."""
        gains = getattr(self._model, "feature_importances_", None)
        if gains is None or len(gains) <= _MOST_COLUMNS:
            return self._table.features
        return np.argsort(-gains, kind="stable")[: min(np.count_nonzero(gains), _MOST_COLUMNS)]

    def rises(self, held_out: Array, rng: np.random.Generator) -> tuple[Array, dict[int, Array]]:
        """A sample of the rows, and by column the rise in each one's error less its chance error."""
        columns, width = self._columns_read(), self._table.values.shape[1]
        n_answers = min(_MOST_ANSWERS, _MOST_CELLS // width) // max(len(columns), 1)
        n_rows = min(max(n_answers, _FEWEST_ROWS), _MOST_ROWS)
        rows = rng.permutation(held_out)[:n_rows]
        repeated = np.tile(rows, min(n_rows // len(rows), _MOST_REPEATS))
        features, target = self._features(repeated), self._table.target[repeated]
        weights = self._table.relative_weights[repeated]
        before, rises = errors_less_chance(self._ask(features), target, weights), {}
        for column in columns.tolist():
            permuted = permute_columns(features, np.array([column]), rng.permutation(len(repeated)))
            rise = errors_less_chance(self._ask(permuted), target, weights) - before
            rises[column] = rise.reshape(-1, len(rows)).mean(axis=0)
        return rows, rises


class _Folds(NamedTuple):
    """What the clones say of the rows that they did not learn."""

    answers: Array
    n_folds: int
    n_scored: int
    curve: Array | None
    importance: Importance | None  # not for later rows, whose dates are all past the last that was learnt


def cross_validate(
    model: Any, X: Any, y: Any, sample_weight: Any, groups: Any, seed: int
) -> tuple[CrossValidation, Importance, Array | None]:
    """Refit a fitted model's settings on folds of a table, with groups kept whole. Gives the weights too."""
    X = as_it_came(model, model._fitted.schema, X)
    with Rereading(model._fitted.schema):
        table = _with_remembered_roles(model._read(X, y, sample_weight, groups), model)
    measure = functools.partial(_run_folds, model, X, seed)
    estimate = estimate_error(table, measure(table, None), "cross-validated", measure, model.n_jobs)
    believed, importance = estimate.believed.result, estimate.of_all_rows.result.importance
    assert importance is not None
    evaluation = CrossValidation(
        **vars(evaluate_estimate(estimate, model.n_jobs)),
        n_folds=believed.n_folds,
        n_folds_scored=believed.n_scored,
        curve=believed.curve,
    )
    return evaluation, importance, table.weights


def _run_folds(model: Any, X: Any, seed: int, table: TrainingTable, only_fold: Fold | None) -> _Folds:
    folds, n_folds = _choose_folds(table, seed) if only_fold is None else ([only_fold], 1)
    answers, rng, samples, curves = no_answers(table), np.random.default_rng(seed), [], []
    for learnt, held_out in folds:
        fitted = _Clone(model, table, X, learnt, seed)
        answers[held_out] = fitted.answers(held_out)
        if only_fold is None:
            samples.append(fitted.rises(held_out, rng))
        if hasattr(model, "staged_predict"):
            curves.append(fitted.staged_errors(held_out))
    curve = _mean_curve(curves, [table.relative_weights[rows].sum() for _, rows in folds]) if curves else None
    return _Folds(answers, n_folds, len(folds), curve, _pool_rises(samples, table) if samples else None)


def _with_remembered_roles(table: TrainingTable, model: Any) -> TrainingTable:
    """A forest or a bag keeps the weights and groups of its fit, even if it drew no bags."""
    training = getattr(model._fitted, "training", None)
    if training is None or training.n_rows != len(table.target):
        return table
    return dataclasses.replace(
        table,
        weights=training.weights if table.weights is None else table.weights,
        groups=training.groups if table.groups is None else table.groups,
    )


def _choose_folds(table: TrainingTable, seed: int) -> tuple[list[Fold], int]:
    """The folds to score, and the number that the table was cut into."""
    n_units = table.n_units
    if n_units < 2:
        scale = "row" if table.groups is None else "group"
        raise ValueError(
            f"An honest error needs at least 2 {scale}s, so that one can be held out. There is 1."
        )
    n_folds = min(_FOLDS, n_units)
    return make_folds(table, n_folds, seed)[: -(-_ENOUGH_UNITS * n_folds // n_units)], n_folds


def _mean_curve(curves: list[Array], weights: list[float]) -> Array:
    """A clone that stopped early keeps its last error."""
    longest = max(map(len, curves))
    return np.average([np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves], 0, weights)


def _pool_rises(samples: list[tuple[Array, dict[int, Array]]], table: TrainingTable) -> Importance:
    rows = np.concatenate([rows for rows, _ in samples])
    weights, groups = table.relative_weights[rows], None if table.groups is None else table.groups[rows]
    mean, error = np.zeros((2, table.values.shape[1]))
    for column in {column for _, rises in samples for column in rises}:
        pooled = np.concatenate([rises.get(column, np.zeros(len(part))) for part, rises in samples])
        mean[column] = weighted_mean(pooled, weights)
        error[column] = standard_error(pooled, weights, groups)[0]
    return HeldOutImportance(np.array(table.schema.display_names, object), mean, error, None, "permutation")
