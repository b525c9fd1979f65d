"""Find the columns that give the target away on their own."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import gammaln
from scipy.stats import rankdata

from bagwood.models.forest.random_forest import RandomForestClassifier, RandomForestRegressor
from bagwood.models.held_out import baseline_error
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans
from bagwood.tables.training.table import TrainingTable

_LUCK = 1e4
_GIVEN_AWAY = {"classes": 0.04, "numbers": 0.02}  # one column's error, over the baseline's
_ROWS_TO_PROBE, _TREES_TO_PROBE, _COLUMNS_TO_PROBE = 4000, 24, 3
# A wide table's numbers are screened on fewer rows. A level tells nothing unless it is seen twice.
_CELLS_TO_SCREEN, _FEWEST_ROWS, _ROWS_FOR_A_CLASS = 1 << 17, 96, 8
_SUSPICIOUS_ROUGHNESS = 0.52
_FULLEST_COLUMNS = 100


def probe_error(table: TrainingTable, n_jobs: int | None) -> float:
    """The out-of-bag error of a quick forest, as a share of the baseline's."""
    forest_class = RandomForestClassifier if table.n_classes else RandomForestRegressor
    forest = forest_class(_TREES_TO_PROBE, max_features="sqrt", random_state=0, n_jobs=n_jobs)
    baseline = baseline_error(table.target, table.relative_weights, table.n_classes)
    return forest._fit_table(table).oob_error_ / baseline if baseline else math.nan


def find_leaks(table: TrainingTable, n_jobs: int | None) -> Iterator[int]:
    """Screen every column by sorting a sample, and try the suspects alone in a forest."""
    rows, n_columns = _sample_rows(table), table.values.shape[1]
    # Numbers become ranks, so that no long tail decides.
    target = table.target[rows] if table.n_classes else rankdata(table.target[rows])
    counts = np.unique(target, return_counts=True)[1]
    # Among many columns, one can sort a few rows by luck. There must be far more orders than columns.
    log_orders = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    if n_columns == 1 or log_orders < math.log(_LUCK * n_columns):
        return
    groups = None if table.groups is None else np.unique(table.groups[rows], return_inverse=True)[1]
    reader = RandomForestClassifier() if table.n_classes else RandomForestRegressor()
    for column in _suspects(table, rows, target):
        reader.categorical_features = [table.schema.kinds[column] == "category"]
        alone = reader._read(_cells(table.values, rows, [column]), target, None, groups)
        if probe_error(alone, n_jobs) < _GIVEN_AWAY["classes" if table.n_classes else "numbers"]:
            yield column


def _sample_rows(table: TrainingTable) -> Array:
    """Some rows in random order. The classes take turns, so that a rare one is there in full."""
    rng, rows = np.random.default_rng(0), np.flatnonzero(table.relative_weights)
    if not table.n_classes:
        return rng.choice(rows, min(len(rows), _ROWS_TO_PROBE), replace=False)
    labels = table.target[rows]
    rows = rng.permutation(
        rows[rng.random(len(rows)) < (_ROWS_TO_PROBE / np.bincount(labels).clip(1))[labels]]
    )
    rows = rows[np.argsort(table.target[rows].astype(np.min_scalar_type(table.n_classes)), kind="stable")]
    counts = np.bincount(table.target[rows])
    turns = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    return rows[np.argsort(turns.astype(np.uint16), kind="stable")[:_ROWS_TO_PROBE]]


def _cells(values: Any, rows: Array, columns: Any) -> Array:
    return values[rows][:, columns].toarray() if issparse(values) else values[np.ix_(rows, columns)]


def _suspects(table: TrainingTable, rows: Array, target: Array) -> list[int]:
    values, has_levels = table.values, table.schema.level_counts > 0
    numbers, roughness = np.flatnonzero(~has_levels), np.full(len(has_levels), np.inf)
    if issparse(values):
        # A column that is nearly all zeros cannot give the target away.
        n_entries = np.bincount(values[rows].indices, minlength=values.shape[1])  # type: ignore[attr-defined]
        numbers = np.argsort(-n_entries, kind="stable")[:_FULLEST_COLUMNS]
    n_rows = max(_CELLS_TO_SCREEN // max(len(numbers), 1), _FEWEST_ROWS, _ROWS_FOR_A_CLASS * table.n_classes)
    for columns, some in (numbers, rows[:n_rows]), (np.flatnonzero(has_levels), rows):
        for start, stop in spans(len(columns), _CELLS_TO_SCREEN // len(some)):
            cells = _cells(values, some, columns[start:stop])
            roughness[columns[start:stop]] = _roughness(table, some, target[: len(some)], cells)
    smoothest = np.argsort(roughness, kind="stable")[:_COLUMNS_TO_PROBE]
    return smoothest[roughness[smoothest] < _SUSPICIOUS_ROUGHNESS].tolist()


def _roughness(table: TrainingTable, rows: Array, target: Array, cells: Array) -> Array:
    """By column, how far the target jumps between neighbours in its order. Chance gives 1."""
    order = np.argsort(np.ascontiguousarray(cells.T))
    jumps = np.diff(target[order])
    if table.n_classes:
        jumps, by_chance = jumps != 0, 1 - ((np.bincount(target) / len(target)) ** 2).sum()
    else:
        jumps, by_chance = jumps**2, 2 * target.var()
    with np.errstate(divide="ignore", invalid="ignore"):
        if table.groups is None:
            return jumps.mean(axis=1) / by_chance
        are_apart = np.diff(table.groups[rows][order]) != 0
        return (jumps * are_apart).sum(axis=1) / are_apart.sum(axis=1) / by_chance
