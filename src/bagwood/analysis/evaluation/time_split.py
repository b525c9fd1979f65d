"""Split a table into its earlier rows, to learn from, and its latest fifth, to score."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from bagwood.analysis.diagnostics.sorted_rows import (
    blocks_by_category,
    blocks_by_target,
    crossed,
    is_autocorrelated,
    sorted_numeric_columns,
)
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable
from bagwood.tables.training.time_column import dated_rows, find_time_column, is_in_order

_FRACTION_EARLIER = 0.8
# Errors that are close in time are alike, so the later rows count as only this many cases.
_PERIODS = 20
# A category with fewer rows in a level is more likely a day's name than a shop with a series of its own.
_ROWS_IN_A_SERIES = 100
_FEWEST_STEPS_OF_A_COUNTER = 100
# A target drifts if its means over this many periods have a lag-1 autocorrelation above this.
_PERIODS_FOR_DRIFT = 100
_DRIFT_CORRELATION = 0.4


class TimeSplit(NamedTuple):
    earlier: Array
    later: Array
    periods: Array  # by row of the table, the number of its stretch of the later rows
    column: int | None  # the dates, or the counter, that gave the order; None for the order of the rows


def split_by_time(table: TrainingTable, rows_are_in_time_order: bool) -> TimeSplit | None:
    """By a date column, unless the rows show an order that it lacks. None if the table has no time."""
    rows = np.flatnonzero(table.relative_weights)
    column = find_time_column(table)
    if column is not None:
        dated = dated_rows(table, column)
        dates = table.values[dated, column]
        if not rows_are_in_time_order or is_in_order(dates):
            return _split(table, dated, dates, column)
    if rows_are_in_time_order:
        return _split(table, rows, _times_within_series(table, rows), None)
    if (column := _find_counter(table, rows)) is not None:
        return _split(table, rows, table.values[rows, column], column)
    return None


def _find_counter(table: TrainingTable, rows: Array) -> int | None:
    """A column that counts the days, say: it rises in steps of 1, and the target drifts with it."""
    for column in sorted_numeric_columns(table, rows):
        steps = np.diff(table.values[rows, column])
        steps = steps[steps != 0]
        is_counter = len(steps) >= _FEWEST_STEPS_OF_A_COUNTER and (steps == 1).all()
        if is_counter and _target_drifts(table, rows):
            return column
    return None


def _target_drifts(table: TrainingTable, rows: Array) -> bool:
    """Whether the mean target of each period is like that of the next, and the rows are not sorted by it."""
    ranks = rankdata(table.target[rows])
    periods = np.array_split(ranks - ranks.mean(), _PERIODS_FOR_DRIFT)
    means = np.array([period.mean() for period in periods])
    return is_autocorrelated(means, _DRIFT_CORRELATION) and not blocks_by_target(table, rows).any()


def _times_within_series(table: TrainingTable, rows: Array) -> Array:
    """From 0 to 1. In a table that is sorted by its target or by a category, each block is a series."""
    # A sorted column of numbers may well be the year, which is part of the time.
    levels = blocks_by_category(table, rows, _ROWS_IN_A_SERIES, kinds=("category",))
    blocks = crossed(levels, blocks_by_target(table, rows))
    _, blocks, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    block_starts = sizes.cumsum() - sizes
    positions = np.argsort(np.argsort(blocks, kind="stable")) - block_starts[blocks]
    return (positions + 0.5) / sizes[blocks]


def _split(table: TrainingTable, rows: Array, times: Array, column: int | None) -> TimeSplit:
    """Rows of one time stay together, and rows of no known time are learnt."""
    last_learnt = np.quantile(times, _FRACTION_EARLIER, method="inverted_cdf")
    is_later = times > last_learnt if last_learnt < times.max() else times == last_learnt
    later = rows[is_later]
    later_times = times[is_later]
    periods = np.zeros(len(table.target), np.intp)
    if later_times.min() < later_times.max():
        periods[later] = np.searchsorted(np.sort(later_times), later_times) * _PERIODS // len(later)
    else:
        periods[later] = np.arange(len(later)) if table.groups is None else table.groups[later]
    earlier = np.setdiff1d(np.flatnonzero(table.relative_weights), later, assume_unique=True)
    return TimeSplit(earlier=earlier, later=later, periods=periods, column=column)
