"""Find rows that nearly repeat the one before, as in a time series or repeated measurements."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse
from scipy.stats import rankdata

from bagwood.analysis.diagnostics.autocorrelation import changes_group, sample_stretches
from bagwood.analysis.diagnostics.sorted_rows import blocks_by_category
from bagwood.analysis.diagnostics.target_leakage import relative_oob_error
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans
from bagwood.tables.training.table import TrainingTable

_ROWS_READ = 2000
_ROWS_IN_A_BATCH = 1 << 15
_COLUMNS_COMPARED = 32
_NEAR = 0.4  # as a fraction of the usual distance between two rows
_EXCESS_OF_NEAR_COPIES = 0.1  # the fraction of the rows near the one before, less that near a random one
# With near-copies left out together, the error must grow by this factor, and this fraction of the baseline's.
_ERROR_FACTOR = 1.3
_ERROR_MARGIN = 0.05
_LONGEST_RUN = 50
_FEWEST_RUNS = 20
_FEWEST_SUBJECTS = 10
# A category with fewer rows in a level may name the subjects of repeated measurements.
_ROWS_IN_A_CATEGORY = 20
# In a series, even the neighbours that are not near are within this fraction of the usual distance.
_UNRELATED = 0.8


class NearCopies(NamedTuple):
    fraction: float  # of the rows, that nearly repeat the one before
    sets: Array | None  # by row, a number for its run of near-copies; None if the rows are one long series


class _Distance:
    """Between rows, over some of the columns. Each counts up to its usual difference, and a level in full."""

    def __init__(self, table: TrainingTable, rows: Array, random_rows: Array) -> None:
        step = math.ceil(table.values.shape[1] / _COLUMNS_COMPARED)
        self._values = table.values[:, ::step]
        with np.errstate(invalid="ignore", over="ignore"):
            differences = np.abs(self._cells(rows) - self._cells(random_rows))
        # By column, the median of the differences that are not 0. NaN is sorted last.
        ascending = np.sort(np.where(differences > 0, differences, np.nan), axis=0)
        n_nonzero = (ascending > 0).sum(axis=0)
        medians = ascending[n_nonzero // 2, np.arange(ascending.shape[1])]
        self._usual = np.where(table.schema.level_counts[::step] > 0, 0, medians)

    def _cells(self, rows: Array) -> Array:
        return self._values[rows].astype(np.float64, copy=False)

    def between(self, rows: Array, others: Array) -> Array:
        """From 0 to 1, for each pair."""
        first = self._cells(rows)
        second = self._cells(others)
        differ = (first != second) & ~(np.isnan(first) & np.isnan(second))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return (np.fmin(np.abs(first - second) / self._usual, 1) * differ).mean(axis=1)


def find_near_copies(table: TrainingTable, n_jobs: int | None) -> NearCopies | None:
    """None unless many more rows are near the next than near a random one, and that lowers the OOB error."""
    all_rows = np.flatnonzero(table.relative_weights)
    sample = sample_stretches(len(all_rows), _ROWS_READ)
    rows = all_rows[sample]
    if issparse(table.values) or len(rows) < 2 * _FEWEST_RUNS:
        return None
    rng = np.random.default_rng(0)
    random_rows = rng.permutation(rows)[1:]
    distance = _Distance(table, rows[:-1], random_rows)
    to_next = distance.between(rows[:-1], rows[1:])
    to_random = distance.between(rows[:-1], random_rows)
    is_pair = changes_group(table, rows)
    if not _has_many_near(to_next, to_random, is_pair):
        return None

    # In a table that is sorted by a category, the fair comparison is with a random row of the same level.
    levels = blocks_by_category(table, all_rows, _ROWS_IN_A_CATEGORY)[sample]
    if levels.any():
        shuffled_within_levels = rows[np.lexsort((rng.random(len(rows)), levels))]
        to_random = distance.between(rows[:-1], shuffled_within_levels[:-1])
        if not _has_many_near(to_next, to_random, is_pair):
            return None

    usual_distance = to_random.mean()
    limit = _NEAR * usual_distance
    is_near = (to_next < limit) & is_pair
    if not _lowers_oob_error(table.take_rows(rows), is_near, n_jobs):
        return None
    to_next_run = to_next[to_next >= limit]
    is_series = len(to_next_run) < _FEWEST_SUBJECTS or to_next_run.mean() < _UNRELATED * usual_distance
    return NearCopies(float(is_near.mean()), None if is_series else _number_runs(table, distance, limit))


def _has_many_near(to_next: Array, to_random: Array, is_pair: Array) -> bool:
    limit = _NEAR * to_random.mean()
    near_next = ((to_next < limit) & is_pair).mean()
    near_random = (to_random < limit).mean()
    return bool(near_next - near_random > _EXCESS_OF_NEAR_COPIES)


def _lowers_oob_error(sample: TrainingTable, is_near: Array, n_jobs: int | None) -> bool:
    """A table that is merely sorted by its few features has near neighbours too, but does not need them."""
    target = sample.target if sample.n_classes else rankdata(sample.target)
    sample = dataclasses.replace(sample, target=target, weights=None)
    # Long runs are cut, so that there are enough groups to leave some out.
    longest_run = min(_LONGEST_RUN, len(target) // _FEWEST_RUNS)
    positions = np.arange(1, len(target))
    position_in_run = positions - np.maximum.accumulate(np.where(is_near, 0, positions))
    starts_a_run = position_in_run % longest_run == 0
    grouped = sample.with_sets_together(np.append(0, starts_a_run.cumsum()))
    grouped_error = relative_oob_error(grouped, n_jobs)
    return grouped_error > _ERROR_FACTOR * relative_oob_error(sample, n_jobs) + _ERROR_MARGIN


def _number_runs(table: TrainingTable, distance: _Distance, limit: float) -> Array:
    rows = np.flatnonzero(table.relative_weights)
    starts_a_run = np.zeros(len(rows), bool)
    for start, stop in spans(len(rows) - 1, _ROWS_IN_A_BATCH):
        following = slice(start + 1, stop + 1)
        starts_a_run[following] = distance.between(rows[start:stop], rows[following]) >= limit
    sets = -1 - np.arange(len(table.target))  # A row of no weight stands alone.
    sets[rows] = starts_a_run.cumsum()
    return sets
