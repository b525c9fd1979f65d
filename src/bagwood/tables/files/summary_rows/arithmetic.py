"""Whether a row's numbers are the sums, means or other statistics of some rows, and how likely by chance."""

import warnings
from typing import NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array

_MOST_DECIMALS = 9
_ROWS_FOR_SPREAD = 1000
_FLOAT_ERROR = 1e-11  # relative
# An agreement that one row in twenty would give is no evidence, as with the mean of ratings from 1 to 5.
_MOST_CHANCE_FOR_EVIDENCE = 0.05
_MOST_INNER_GROUPS = 200  # under one higher total
# A column with no numbers has no mean, and a column may hold an infinity.
_ignoring_float_errors = np.errstate(all="ignore")


class ColumnSums(NamedTuple):
    """Of the numbers in some rows. Each is (n_columns,), or (n_sets, n_columns) for several sets of rows."""

    counts: Array
    totals: Array
    squares: Array

    @classmethod
    @_ignoring_float_errors
    def of_each(cls, rows: Array) -> "ColumnSums":
        is_filled = ~np.isnan(rows)
        values = np.where(is_filled, rows, 0.0)
        return cls(is_filled.astype(np.float64), values, values**2)

    @classmethod
    @_ignoring_float_errors
    def of_rows(cls, rows: Array) -> "ColumnSums":
        return cls(*(part.sum(axis=0) for part in cls.of_each(rows)))

    @classmethod
    @_ignoring_float_errors
    def of_frame(cls, frame: pl.DataFrame) -> "ColumnSums":
        """Without a copy of a long table. The squares give only the spread, so its first rows will do."""
        counts = np.array([column.count() for column in frame], np.float64)
        totals = np.array([column.cast(pl.Float64).sum() for column in frame])
        first = cls.of_rows(frame.head(_ROWS_FOR_SPREAD).to_numpy().astype(np.float64))
        variances = np.nan_to_num(first.squares / first.counts - (first.totals / first.counts) ** 2)
        return cls(counts, totals, np.nan_to_num(variances * counts + totals**2 / counts))

    @_ignoring_float_errors
    def running(self, rows: Array) -> "ColumnSums":
        """For each of some further rows, these sums with those of the rows before it."""
        pairs = zip(self, ColumnSums.of_each(rows[:-1]), strict=True)
        return ColumnSums(*(np.vstack([before, parts]).cumsum(axis=0) for before, parts in pairs))

    def at(self, index: int | Array) -> "ColumnSums":
        return ColumnSums(*(part[index] for part in self))


def _decimal_steps(values: Array) -> Array:
    """The size of each number's last decimal place: 0.01 for 4.25, and 1 for 300."""
    steps = 10.0 ** -np.arange(_MOST_DECIMALS + 1)
    in_steps = values[..., None] / steps
    is_whole = np.abs(in_steps - in_steps.round()) <= 1e-14 * np.abs(in_steps)
    is_whole[..., -1] = True
    return steps[is_whole.argmax(axis=-1)]


@_ignoring_float_errors
def chances(rows: Array, sums: ColumnSums) -> Array:
    """For each row that has sums or means in all its filled columns, the chance of that. Others get 1."""
    steps = _decimal_steps(rows)
    means = sums.totals / sums.counts
    # A total of decimals may have been worked out before they were rounded. Their errors grow as sqrt(n).
    # A whole total, such as 100.0%, does not show how they were rounded, but their own sum does.
    rounding = np.where(steps < 1, steps, _decimal_steps(sums.totals.round(_MOST_DECIMALS)))
    width_for_sum = np.where(rounding < 1, rounding * (1 + 2 * np.sqrt(sums.counts)), _FLOAT_ERROR)
    is_sum = np.abs(rows - sums.totals) <= width_for_sum / 2 + _FLOAT_ERROR * np.abs(rows)
    is_mean = np.abs(rows - means) <= steps / 2 + _FLOAT_ERROR * np.abs(rows)
    # chance = (the width that counts as agreeing) / (the width over which a real row's value may lie).
    # Real rows lie near the mean, and are seldom as large as the sum.
    spread = np.sqrt(np.maximum(0, sums.squares / sums.counts - means**2))
    size = np.maximum(np.abs(sums.totals) * sums.counts, spread)
    chance_of_sum = np.maximum(width_for_sum, steps) / size
    chance_of_mean = 2 * steps / spread
    by_column = np.where(is_sum, chance_of_sum, np.where(is_mean, chance_of_mean, 1.0))
    by_column = np.where(by_column <= _MOST_CHANCE_FOR_EVIDENCE, by_column, 1.0)
    agrees = (is_sum | is_mean | np.isnan(rows)).all(axis=-1)
    return np.where(agrees, by_column.prod(axis=-1), 1.0)


@_ignoring_float_errors
def running_chances(rows: Array) -> Array:
    """`chances` for each row, as a total of those before it."""
    found = np.ones(len(rows))
    candidates = np.arange(1, len(rows))
    # A column or two rule out most rows, and spare them the full test.
    for column in rows.T:
        if not len(candidates):
            return found
        candidates = candidates[_may_agree(column[: candidates[-1] + 1], candidates)]
    if len(candidates):
        rows = rows[: candidates[-1] + 1]
        sums_before = ColumnSums.of_rows(rows[:0]).running(rows)
        found[candidates] = chances(rows[candidates], sums_before.at(candidates))
    return found


def _may_agree(column: Array, places: Array) -> Array:
    """The test of `chances`, loosened by taking no number to have more than one decimal."""
    values = column[places]
    is_filled = ~np.isnan(column)
    counts = is_filled.cumsum()[places - 1]
    totals = np.where(is_filled, column, 0).cumsum()[places - 1]
    steps = np.where(values == values.round(), 1, 0.1)
    error = _FLOAT_ERROR * np.abs(values)
    is_sum = np.abs(values - totals) <= 0.1 * (0.5 + np.sqrt(counts)) + error
    is_mean = np.abs(values - totals / counts) <= steps / 2 + error
    return is_sum | is_mean | np.isnan(values)


@_ignoring_float_errors
def merge_groups(values: Array, groups: list[ColumnSums], most_chance: float) -> bool:
    """If a row is the total of the last few groups, replace those in `groups` by their sum, and say so."""
    # (n_groups, 3, n_columns): the sums of the last group, of the last two, and so on.
    recent = np.array(groups[-_MOST_INNER_GROUPS:])[::-1].cumsum(axis=0)
    agrees = chances(values[None], ColumnSums(*recent.swapaxes(0, 1))) <= most_chance
    if not agrees.any():
        return False
    n_merged = int(agrees.argmax()) + 1
    groups[-n_merged:] = [ColumnSums(*recent[n_merged - 1])]
    return True


@_ignoring_float_errors
def is_statistic(values: Array, rows: Array) -> bool:
    """Whether all of a row's numbers are one statistic of some rows, such as their count or their median."""
    values, rows = _filled_columns(values, rows)
    if not len(values):
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A column may have too few numbers.
        counts = (~np.isnan(rows)).sum(axis=0)
        means = np.nanmean(rows, axis=0)
        deviations = np.array([np.nanstd(rows, axis=0, ddof=ddof) for ddof in (0, 1)])
        least, *quartiles, greatest = np.nanquantile(rows, [0, 0.25, 0.5, 0.75, 1], axis=0)
    spreads = [*deviations, *deviations**2, *deviations / np.sqrt(counts), greatest - least]
    known = np.array([counts, np.nansum(rows, axis=0), means, least, *quartiles, greatest, *spreads])
    is_near = np.abs(known - values) <= _decimal_steps(values) / 2 + _FLOAT_ERROR * np.abs(values)
    return bool(is_near.all(axis=1).any())


@_ignoring_float_errors
def may_be_design_point(values: Array, rows: Array) -> bool:
    """Whether a row is a mean of the kind that an experiment's design gives, such as its centre point.

    The mean of measurements is seldom midway between their extremes, or exact with no more decimals.
    """
    values, rows = _filled_columns(values, rows)
    sums = ColumnSums.of_rows(rows)
    error = _FLOAT_ERROR * np.abs(values)
    is_midway = np.abs(values - (np.fmin.reduce(rows) + np.fmax.reduce(rows)) / 2) <= error
    is_exact = np.abs(values - sums.totals / sums.counts) <= error
    finest_step = _decimal_steps(np.nan_to_num(rows[:_ROWS_FOR_SPREAD])).min(axis=0)
    has_no_more_decimals = _decimal_steps(values) >= finest_step
    return bool((is_midway | (is_exact & has_no_more_decimals)).all())


def _filled_columns(values: Array, rows: Array) -> tuple[Array, Array]:
    """One row and some others, in only the columns for which the one has a number."""
    is_filled = ~np.isnan(values)
    return values[is_filled], rows[:, is_filled]


def lie_among(rows: Array, data: Array) -> Array:
    """For each row, whether it has numbers and all are within the data's range, as a real row's would be."""
    is_outside = (rows < np.fmin.reduce(data)) | (rows > np.fmax.reduce(data))
    return ~is_outside.any(axis=1) & ~np.isnan(rows).all(axis=1)
