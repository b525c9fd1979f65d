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
_TELLING_CHANCE = 0.05
_MOST_INNER_GROUPS = 200  # that a higher total gathers
_quietly = np.errstate(all="ignore")  # A column with no numbers has no mean, and may hold an infinity.


class Sums(NamedTuple):
    """By column, of the numbers in some rows. With two axes, the first is for several sets of rows."""

    counts: Array
    totals: Array
    squares: Array

    @classmethod
    @_quietly
    def of_each(cls, rows: Array) -> "Sums":
        is_filled = ~np.isnan(rows)
        values = np.where(is_filled, rows, 0.0)
        return cls(is_filled.astype(np.float64), values, values**2)

    @classmethod
    @_quietly
    def of_rows(cls, rows: Array) -> "Sums":
        return cls(*(part.sum(axis=0) for part in cls.of_each(rows)))

    @classmethod
    @_quietly
    def of_frame(cls, frame: pl.DataFrame) -> "Sums":
        """Without a copy of a long table. The squares give only the spread, so its first rows will do."""
        counts = np.array([column.count() for column in frame], np.float64)
        totals = np.array([column.cast(pl.Float64).sum() for column in frame])
        first = cls.of_rows(frame.head(_ROWS_FOR_SPREAD).to_numpy().astype(np.float64))
        variances = np.nan_to_num(first.squares / first.counts - (first.totals / first.counts) ** 2)
        return cls(counts, totals, np.nan_to_num(variances * counts + totals**2 / counts))

    @_quietly
    def running(self, rows: Array) -> "Sums":
        """For each of some further rows, these sums with those of the rows before it."""
        pairs = zip(self, Sums.of_each(rows[:-1]), strict=True)
        return Sums(*(np.vstack([before, parts]).cumsum(axis=0) for before, parts in pairs))

    def at(self, index: int | Array) -> "Sums":
        return Sums(*(part[index] for part in self))


def _last_digits(values: Array) -> Array:
    """What a 1 is worth in each number's last place: 0.01 for 4.25, and 1 for 300."""
    steps = 10.0 ** -np.arange(_MOST_DECIMALS + 1)
    in_steps = values[..., None] / steps
    is_whole = np.abs(in_steps - in_steps.round()) <= 1e-14 * np.abs(in_steps)
    is_whole[..., -1] = True
    return steps[is_whole.argmax(axis=-1)]


@_quietly
def chances(rows: Array, sums: Sums) -> Array:
    """For each row that has sums or means in all its filled columns, the chance of that. Others get 1."""
    steps, means = _last_digits(rows), sums.totals / sums.counts
    # A total of decimals may have been worked out before they were rounded. Their errors mostly cancel.
    # A whole total, such as 100.0%, does not show how they were rounded, but their own sum does.
    rounding = np.where(steps < 1, steps, _last_digits(sums.totals.round(_MOST_DECIMALS)))
    width_for_sum = np.where(rounding < 1, rounding * (1 + 2 * np.sqrt(sums.counts)), _FLOAT_ERROR)
    is_sum = np.abs(rows - sums.totals) <= width_for_sum / 2 + _FLOAT_ERROR * np.abs(rows)
    is_mean = np.abs(rows - means) <= steps / 2 + _FLOAT_ERROR * np.abs(rows)
    # Real rows crowd within a part of their spread from the mean, and are seldom as large as the sum.
    spread = np.sqrt(np.maximum(0, sums.squares / sums.counts - means**2))
    size = np.maximum(np.abs(sums.totals) * sums.counts, spread)
    chance_of_sum, chance_of_mean = np.maximum(width_for_sum, steps) / size, 2 * steps / spread
    by_column = np.where(is_sum, chance_of_sum, np.where(is_mean, chance_of_mean, 1.0))
    by_column = np.where(by_column <= _TELLING_CHANCE, by_column, 1.0)
    agrees = (is_sum | is_mean | np.isnan(rows)).all(axis=-1)
    return np.where(agrees, by_column.prod(axis=-1), 1.0)


@_quietly
def running_chances(rows: Array) -> Array:
    """`chances` for each row, as a total of those before it."""
    found, hopeful = np.ones(len(rows)), np.arange(1, len(rows))
    # A column or two rule out most rows, and spare them the full test.
    for column in rows.T:
        if not len(hopeful):
            return found
        hopeful = hopeful[_may_agree(column[: hopeful[-1] + 1], hopeful)]
    if len(hopeful):
        rows = rows[: hopeful[-1] + 1]
        found[hopeful] = chances(rows[hopeful], Sums.of_rows(rows[:0]).running(rows).at(hopeful))
    return found


def _may_agree(column: Array, places: Array) -> Array:
    """The test of `chances`, loosened by taking no number to have more than one decimal."""
    is_filled, values = ~np.isnan(column), column[places]
    counts, totals = is_filled.cumsum()[places - 1], np.where(is_filled, column, 0).cumsum()[places - 1]
    steps, error = np.where(values == values.round(), 1, 0.1), _FLOAT_ERROR * np.abs(values)
    is_sum = np.abs(values - totals) <= 0.1 * (0.5 + np.sqrt(counts)) + error
    is_mean = np.abs(values - totals / counts) <= steps / 2 + error
    return is_sum | is_mean | np.isnan(values)


@_quietly
def gather_groups(values: Array, groups: list[Sums], most_chance: float) -> bool:
    """If a row is the total of the last few groups, make those one group."""
    recent = np.array(groups[-_MOST_INNER_GROUPS:])[::-1].cumsum(axis=0)
    agrees = chances(values[None], Sums(*recent.swapaxes(0, 1))) <= most_chance
    if not agrees.any():
        return False
    n_gathered = int(agrees.argmax()) + 1
    groups[-n_gathered:] = [Sums(*recent[n_gathered - 1])]
    return True


@_quietly
def is_statistic(values: Array, rows: Array) -> bool:
    """Whether all of a row's numbers are one statistic of some rows, such as their count or their median."""
    is_filled = ~np.isnan(values)
    values, rows = values[is_filled], rows[:, is_filled]
    if not len(values):
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A column may have too few numbers.
        counts, means = (~np.isnan(rows)).sum(axis=0), np.nanmean(rows, axis=0)
        deviations = np.array([np.nanstd(rows, axis=0, ddof=ddof) for ddof in (0, 1)])
        least, *quartiles, greatest = np.nanquantile(rows, [0, 0.25, 0.5, 0.75, 1], axis=0)
    spreads = [*deviations, *deviations**2, *deviations / np.sqrt(counts), greatest - least]
    known = np.array([counts, np.nansum(rows, axis=0), means, least, *quartiles, greatest, *spreads])
    is_near = np.abs(known - values) <= _last_digits(values) / 2 + _FLOAT_ERROR * np.abs(values)
    return bool(is_near.all(axis=1).any())


@_quietly
def may_be_planned(values: Array, rows: Array) -> bool:
    """Whether a row is a mean of the kind that an experiment's design gives, such as its centre point.

    The mean of measurements is seldom midway between their extremes, or exact with no more decimals.
    """
    is_filled = ~np.isnan(values)
    values, rows = values[is_filled], rows[:, is_filled]
    sums, error = Sums.of_rows(rows), _FLOAT_ERROR * np.abs(values)
    is_midway = np.abs(values - (np.fmin.reduce(rows) + np.fmax.reduce(rows)) / 2) <= error
    is_exact = np.abs(values - sums.totals / sums.counts) <= error
    finest_digits = _last_digits(np.nan_to_num(rows[:_ROWS_FOR_SPREAD])).min(axis=0)
    return bool((is_midway | (is_exact & (_last_digits(values) >= finest_digits))).all())


def lie_among(rows: Array, data: Array) -> Array:
    """For each row, whether it has numbers and all are within the data's range, as a real row's would be."""
    is_outside = (rows < np.fmin.reduce(data)) | (rows > np.fmax.reduce(data))
    return ~is_outside.any(axis=1) & ~np.isnan(rows).all(axis=1)
