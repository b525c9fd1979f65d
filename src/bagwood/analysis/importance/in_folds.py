"""Permutation importance for models without bags: each is scored on the fold of the rows that it missed."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bagwood.analysis.importance.result import Importance
from bagwood.models.folds import Fold, make_folds
from bagwood.models.held_out import errors_less_chance, standard_error, weighted_mean
from bagwood.runtime.arrays import Array
from bagwood.tables.edit import permute_columns
from bagwood.tables.training.table import TrainingTable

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


class FoldModel(NamedTuple):
    """A model that has learnt some of a table's rows, and predicts others."""

    features_of: Callable[[Array], Any]  # some rows, in the form that `predict` takes
    predict: Callable[[Any], Array]
    screening: Array | None  # quick importances, by which the columns of a wide table are chosen


class PermutedSample(NamedTuple):
    """Some of one fold's held-out rows."""

    rows: Array
    rises: dict[int, Array]  # by permuted feature, the rise in each row's error less its chance error


def choose_folds(table: TrainingTable, seed: int) -> tuple[list[Fold], int]:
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


def permute_each_feature(
    model: FoldModel,
    table: TrainingTable,
    held_out: Array,
    rng: np.random.Generator,
    feature_of: Array | None = None,
) -> PermutedSample:
    """On a sample of the rows. A small sample is permuted several times.

    `feature_of` is by column, if some columns count as one feature.
    """
    n_columns = table.values.shape[1]
    feature_of = np.arange(n_columns) if feature_of is None else feature_of
    features = dict.fromkeys(feature_of[_columns_to_permute(table, model.screening)].tolist())
    sample_size = _sample_size(len(features), n_columns)
    rows = rng.permutation(held_out)[:sample_size]
    n_repeats = min(sample_size // len(rows), _MOST_REPEATS)
    repeated = np.tile(rows, n_repeats)
    cells = model.features_of(repeated)
    target = table.target[repeated]
    weights = table.relative_weights[repeated]
    errors_before = errors_less_chance(model.predict(cells), target, weights)
    rises = {}
    for feature in features:
        permuted = permute_columns(
            cells, np.flatnonzero(feature_of == feature), rng.permutation(len(repeated))
        )
        errors_after = errors_less_chance(model.predict(permuted), target, weights)
        rises[feature] = (errors_after - errors_before).reshape(n_repeats, -1).mean(axis=0)
    return PermutedSample(rows, rises)


def _columns_to_permute(table: TrainingTable, screening: Array | None) -> Array:
    if screening is None or len(screening) <= _MOST_COLUMNS:
        return table.features
    n_columns = min(np.count_nonzero(screening), _MOST_COLUMNS)
    return np.argsort(-screening, kind="stable")[:n_columns]


def _sample_size(n_permuted: int, n_columns: int) -> int:
    n_predictions = min(_MOST_PREDICTIONS, _MOST_CELLS // n_columns)
    n_rows = n_predictions // max(n_permuted, 1)
    return min(max(n_rows, _FEWEST_ROWS), _MOST_ROWS)


def pooled_importance(samples: list[PermutedSample], table: TrainingTable, names: list[str]) -> Importance:
    """A feature that a fold did not permute has no rise in that fold."""
    rows = np.concatenate([sample.rows for sample in samples])
    weights = table.relative_weights[rows]
    groups = None if table.groups is None else table.groups[rows]
    means, standard_errors = np.zeros((2, len(names)))
    for feature in {feature for sample in samples for feature in sample.rises}:
        rises = np.concatenate([sample.rises.get(feature, np.zeros(len(sample.rows))) for sample in samples])
        means[feature] = weighted_mean(rises, weights)
        standard_errors[feature], _ = standard_error(rises, weights, groups)
    return Importance(
        basis="folds",
        features=np.array(names, object),
        mean=means,
        standard_error=standard_errors,
        p_value=None,
        method="permutation",
        is_squared=not table.n_classes,
    )
