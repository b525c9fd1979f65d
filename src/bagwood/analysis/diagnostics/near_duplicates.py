"""Find rows that nearly repeat the one before, as in a time series or repeated measurements."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse
from scipy.stats import rankdata

from bagwood.analysis.diagnostics.autocorrelation import are_apart, stretches
from bagwood.analysis.diagnostics.sorted_rows import blocks_by_category
from bagwood.analysis.diagnostics.target_leakage import probe_error
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans
from bagwood.tables.training.table import TrainingTable

_ROWS_READ, _ROWS_IN_A_BATCH = 2000, 1 << 15
_COLUMNS_COMPARED = 32
_NEAR = 0.4  # as a share of the usual distance between two rows
_SHARE_OF_NEAR_COPIES = 0.1
# With near-copies left out together, the error must grow by this factor, and this share of the baseline's.
_FACTOR, _MARGIN = 1.3, 0.05
_LONGEST_RUN, _FEWEST_RUNS, _FEWEST_SUBJECTS = 50, 20, 10
# A category with fewer rows in a level may name the subjects of repeated measurements.
_ROWS_IN_A_CATEGORY = 20
# In a series, even the neighbours that are not near are within this share of the usual distance.
_UNRELATED = 0.8


class NearCopies(NamedTuple):
    share: float  # of the rows, that nearly repeat the one before
    sets: Array | None  # by row, a number for its run of near-copies; None if the rows are one long series


class _Distance:
    """Between rows, over some of the columns. Each counts up to its usual difference, and a level in full."""

    def __init__(self, table: TrainingTable, rows: Array, strangers: Array) -> None:
        step = -(-table.values.shape[1] // _COLUMNS_COMPARED)
        self._values = table.values[:, ::step]
        with np.errstate(invalid="ignore", over="ignore"):
            differences = np.abs(self._cells(rows) - self._cells(strangers))
        # The median of the differences that there are. NaN is sorted last.
        ascending = np.sort(np.where(differences > 0, differences, np.nan), axis=0)
        medians = ascending[(ascending > 0).sum(axis=0) // 2, np.arange(ascending.shape[1])]
        self._usual = np.where(table.schema.level_counts[::step] > 0, 0, medians)

    def _cells(self, rows: Array) -> Array:
        return self._values[rows].astype(np.float64, copy=False)

    def between(self, rows: Array, others: Array) -> Array:
        """From 0 to 1, for each pair."""
        first, second = self._cells(rows), self._cells(others)
        differ = (first != second) & ~(np.isnan(first) & np.isnan(second))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return (np.fmin(np.abs(first - second) / self._usual, 1) * differ).mean(axis=1)


def find_near_copies(table: TrainingTable, n_jobs: int | None) -> NearCopies | None:
    """None unless many more rows are near the one before than near a stranger, and that flatters a forest."""
    all_rows, rng = np.flatnonzero(table.relative_weights), np.random.default_rng(0)
    rows = all_rows[stretches(len(all_rows), _ROWS_READ)]
    if issparse(table.values) or len(rows) < 2 * _FEWEST_RUNS:
        return None
    strangers = rng.permutation(rows)[1:]
    distance = _Distance(table, rows[:-1], strangers)
    to_next, to_stranger = distance.between(rows[:-1], rows[1:]), distance.between(rows[:-1], strangers)
    apart = are_apart(table, rows)
    if not _has_many_near(to_next, to_stranger, apart):
        return None
    # In a table that is sorted by a category, the fair strangers are the rows of the same level.
    levels = blocks_by_category(table, all_rows, _ROWS_IN_A_CATEGORY)[np.searchsorted(all_rows, rows)]
    if levels.any():
        strangers = rows[np.lexsort((rng.random(len(rows)), levels))][:-1]
        to_stranger = distance.between(rows[:-1], strangers)
        if not _has_many_near(to_next, to_stranger, apart):
            return None
    limit = _NEAR * to_stranger.mean()
    is_near = (to_next < limit) & apart
    if not _flatters_a_forest(table.take_rows(rows), is_near, n_jobs):
        return None
    to_next_run = to_next[to_next >= limit]
    is_series = len(to_next_run) < _FEWEST_SUBJECTS or to_next_run.mean() < _UNRELATED * to_stranger.mean()
    return NearCopies(float(is_near.mean()), None if is_series else _number_runs(table, distance, limit))


def _has_many_near(to_next: Array, to_stranger: Array, apart: Array) -> bool:
    limit = _NEAR * to_stranger.mean()
    return bool(((to_next < limit) & apart).mean() - (to_stranger < limit).mean() > _SHARE_OF_NEAR_COPIES)


def _flatters_a_forest(sample: TrainingTable, is_near: Array, n_jobs: int | None) -> bool:
    """A table that is merely sorted by its few features has near neighbours too, but does not need them."""
    target = sample.target if sample.n_classes else rankdata(sample.target)
    sample = dataclasses.replace(sample, target=target, weights=None)
    places = np.arange(1, len(target))
    place_in_run = places - np.maximum.accumulate(np.where(is_near, 0, places))
    starts_a_run = place_in_run % min(_LONGEST_RUN, len(target) // _FEWEST_RUNS) == 0
    together = sample.with_sets_together(np.append(0, starts_a_run.cumsum()))
    return probe_error(together, n_jobs) > _FACTOR * probe_error(sample, n_jobs) + _MARGIN


def _number_runs(table: TrainingTable, distance: _Distance, limit: float) -> Array:
    rows = np.flatnonzero(table.relative_weights)
    starts_a_run = np.zeros(len(rows), bool)
    for start, stop in spans(len(rows) - 1, _ROWS_IN_A_BATCH):
        following = slice(start + 1, stop + 1)
        starts_a_run[following] = distance.between(rows[start:stop], rows[following]) >= limit
    sets = -1 - np.arange(len(table.target))  # A row of no weight stands alone.
    sets[rows] = starts_a_run.cumsum()
    return sets
