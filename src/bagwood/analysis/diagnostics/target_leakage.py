"""Find the columns that give the target away on their own."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import gammaln
from scipy.stats import rankdata

from bagwood.analysis.diagnostics.sorted_rows import chance_of_different_classes
from bagwood.models.access import fit_table, read_for
from bagwood.models.forest.random_forest import RandomForestClassifier, RandomForestRegressor
from bagwood.models.held_out import baseline_error
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.survival.times import EVENT, TIME

# A column leaks if its own error is under this fraction of the baseline's.
_LEAK_ERROR_FOR_CLASSES = 0.04
_LEAK_ERROR_FOR_NUMBERS = 0.02
_ORDERS_FOR_A_COLUMN = 1e4
_ROWS_SAMPLED = 4000
_QUICK_TREES = 24
_MOST_SUSPECTS = 3
_SUSPICIOUS_ROUGHNESS = 0.52
# A wide table's numbers are screened on fewer rows. A level tells nothing unless it is seen twice.
_CELLS_TO_SCREEN = 1 << 17
_FEWEST_ROWS = 96
_ROWS_FOR_A_CLASS = 8
_SPARSE_COLUMNS_TO_SCREEN = 100


def relative_oob_error(table: TrainingTable, n_jobs: int | None) -> float:
    """The out-of-bag error of a quick forest, as a fraction of the baseline's."""
    forest_class = RandomForestClassifier if table.n_classes else RandomForestRegressor
    forest = forest_class(_QUICK_TREES, max_features="sqrt", random_state=0, n_jobs=n_jobs)
    baseline = baseline_error(table.target, table.relative_weights, table.n_classes)
    return fit_table(forest, table).oob_scores().error / baseline if baseline else math.nan


def find_leaks(table: TrainingTable, n_jobs: int | None) -> Iterator[int]:
    """Screen every column by sorting a sample, and try the suspects alone in a forest."""
    if table.is_survival:  # A column may give away the time, or whether the event happened.
        of_times = dataclasses.replace(table, target=table.target[:, TIME], is_survival=False)
        of_events = dataclasses.replace(
            of_times, target=table.target[:, EVENT].astype(np.int32), classes=np.arange(2)
        )
        yield from sorted({*find_leaks(of_times, n_jobs), *find_leaks(of_events, n_jobs)})
        return
    rows = _sample_rows(table)
    n_columns = table.values.shape[1]
    # Numbers become ranks, so that no long tail decides.
    target = table.target[rows] if table.n_classes else rankdata(table.target[rows])
    if n_columns == 1 or _could_be_sorted_by_luck(target, n_columns):
        return
    groups = None if table.groups is None else np.unique(table.groups[rows], return_inverse=True)[1]
    leak_error = _LEAK_ERROR_FOR_CLASSES if table.n_classes else _LEAK_ERROR_FOR_NUMBERS
    reader = RandomForestClassifier() if table.n_classes else RandomForestRegressor()
    for column in _suspects(table, rows, target):
        reader.categorical_features = [table.schema.kinds[column] == "category"]
        alone = read_for(reader, _cells(table.values, rows, [column]), target, None, groups)
        if relative_oob_error(alone, n_jobs) < leak_error:
            yield column


def _could_be_sorted_by_luck(target: Array, n_columns: int) -> bool:
    """Among many columns, one will sort a few rows. The target must have far more orders than that."""
    _, counts = np.unique(target, return_counts=True)
    log_n_orders = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()  # the multinomial coefficient
    return log_n_orders < math.log(_ORDERS_FOR_A_COLUMN * n_columns)


def _sample_rows(table: TrainingTable) -> Array:
    """Some rows in random order. The classes take turns, so that a rare one is there in full."""
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(table.relative_weights)
    if not table.n_classes:
        return rng.choice(rows, min(len(rows), _ROWS_SAMPLED), replace=False)
    # Thin the large classes first, so that few rows are sorted. NumPy radix-sorts small integers.
    labels = table.target[rows]
    chance_by_class = _ROWS_SAMPLED / np.bincount(labels).clip(1)
    rows = rng.permutation(rows[rng.random(len(rows)) < chance_by_class[labels]])
    labels = table.target[rows].astype(np.min_scalar_type(table.n_classes))
    rows = rows[np.argsort(labels, kind="stable")]
    counts = np.bincount(labels)
    position_in_class = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    return rows[np.argsort(position_in_class.astype(np.uint16), kind="stable")[:_ROWS_SAMPLED]]


def _cells(values: Any, rows: Array, columns: Any) -> Array:
    return values[rows][:, columns].toarray() if issparse(values) else values[np.ix_(rows, columns)]


def _suspects(table: TrainingTable, rows: Array, target: Array) -> list[int]:
    """The few columns along which the target is smoothest."""
    values = table.values
    has_levels = table.schema.level_counts > 0
    categories = np.flatnonzero(has_levels)
    numbers = np.flatnonzero(~has_levels)
    if issparse(values):
        # A column that is nearly all zeros cannot give the target away.
        n_entries = np.bincount(values[rows].indices, minlength=values.shape[1])  # type: ignore[attr-defined]
        numbers = np.argsort(-n_entries, kind="stable")[:_SPARSE_COLUMNS_TO_SCREEN]
    n_rows = max(_CELLS_TO_SCREEN // max(len(numbers), 1), _FEWEST_ROWS, _ROWS_FOR_A_CLASS * table.n_classes)
    roughness = np.full(len(has_levels), np.inf)
    for columns, sample in (numbers, rows[:n_rows]), (categories, rows):
        for start, stop in spans(len(columns), _CELLS_TO_SCREEN // len(sample)):
            block = columns[start:stop]
            roughness[block] = _roughness(table, sample, target[: len(sample)], _cells(values, sample, block))
    smoothest = np.argsort(roughness, kind="stable")[:_MOST_SUSPECTS]
    return smoothest[roughness[smoothest] < _SUSPICIOUS_ROUGHNESS].tolist()


def _roughness(table: TrainingTable, rows: Array, target: Array, cells: Array) -> Array:
    """By column, how far the target jumps between neighbours in its order. Chance gives 1."""
    order = np.argsort(np.ascontiguousarray(cells.T))
    jumps = np.diff(target[order])
    if table.n_classes:
        jumps = jumps != 0
        by_chance = chance_of_different_classes(target)
    else:
        jumps = jumps**2
        by_chance = 2 * target.var()
    with np.errstate(divide="ignore", invalid="ignore"):
        if table.groups is None:
            return jumps.mean(axis=1) / by_chance
        changes_group = np.diff(table.groups[rows][order]) != 0
        return (jumps * changes_group).sum(axis=1) / changes_group.sum(axis=1) / by_chance
