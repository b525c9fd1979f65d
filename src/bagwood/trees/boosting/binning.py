"""Gather each column's values into bins, once for all the trees. Bin 0 holds the gaps."""

import math
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, count, load, where
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.trees.format.nodes import threshold_between

_CELLS_IN_A_TASK, _COLUMNS_IN_A_CACHE_LINE, _WORK_FOR_A_CELL = 1 << 16, 8, 10
_ROWS_IN_CACHE = 256
# This share of the bins is spent on the two ends of a column, where even bins span the most.
_TAIL_SHARE, _FINEST_TAIL = 0.1, 1e-4


class Bins(NamedTuple):
    """A table of bin numbers, and what turns a cut between bins back into a split on values."""

    codes: Array  # by feature and row
    counts: Array  # by feature, its number of bins
    level_counts: Array
    thresholds: Array  # by feature and bin, between its highest value and the next; infinite if none
    bin_of_level: Array


def bin_columns(
    values: Array,
    level_counts: Array,
    rows: Array,
    n_training: int,
    max_bins: int,
    least_for_a_level: int,
    n_jobs: int | None,
) -> Bins:
    """Bin these rows, in this order. Levels are counted in the first `n_training`."""
    n_features, level_starts, max_bins = (
        values.shape[1],
        1 + starts_of(level_counts),
        min(max_bins, len(rows)),
    )
    bin_of_level = _bin_levels(values, level_starts, rows[:n_training], least_for_a_level)
    group_size = LANES * math.ceil(math.sqrt(max_bins) / LANES)
    bins = Bins(
        np.empty((n_features, len(rows)), np.min_scalar_type(max(max_bins, bin_of_level.max()))),
        np.empty(n_features, np.int64),
        np.diff(level_starts),
        np.full((n_features, group_size**2 + 1), np.inf),
        bin_of_level,
    )
    matrix, edges = as_matrix(values), _edges(max_bins)

    def bin_some(span: tuple[int, int]) -> None:
        columns = np.empty((span[1] - span[0], len(rows)))
        _copy_columns(matrix, rows, span[0], columns)
        sizes, group_ends = np.empty(len(rows), np.uint32), np.empty(group_size)
        _bin_features(columns, np.sort(columns), span[0], edges, sizes, group_ends, bins)

    columns_in_a_task = max(_CELLS_IN_A_TASK // len(rows), min(_COLUMNS_IN_A_CACHE_LINE, n_features // 16))
    run_tasks(bin_some, spans(n_features, columns_in_a_task), n_jobs, _WORK_FOR_A_CELL * values.size)
    return bins


def _bin_levels(values: Array, level_starts: Array, rows: Array, least: int) -> Array:
    """A bin for each level. A column's rare levels share one, and those of no row count as gaps."""
    bin_of_level = np.zeros(level_starts[-1], np.uint32)
    for column in np.flatnonzero(np.diff(level_starts)):
        first, stop = level_starts[column : column + 2]
        sizes = np.bincount(values[rows, column].astype(np.intp), minlength=stop)[first:]
        is_common = sizes >= least
        bin_of_level[first:stop] = np.where(
            is_common, is_common.cumsum(), (is_common.sum() + 1) * (sizes > 0)
        )
    return bin_of_level


def _edges(n_bins: int) -> Array:
    """The share of a column's rows at which each bin ends: evenly spaced, but finer at both ends."""
    reach = -np.log(_FINEST_TAIL)
    log_odds = np.linspace(-reach, reach, 1001)
    shares = 1 / (1 + np.exp(-log_odds))
    spent = (1 - _TAIL_SHARE) * shares + _TAIL_SHARE * (log_odds + reach) / (2 * reach)
    return np.append(np.interp(np.arange(1, n_bins) / n_bins, spent, shares), np.inf)


@inlined
def _size_cap(sizes: Array, n_bins: int) -> tuple[float, float]:
    """A value can fill one bin and no more, however common. Gives that size, and the capped total."""
    cap, capped = np.inf, 0.0
    for _ in range(4):
        n_full, rest = 0, 0
        for size in sizes:
            n_full += size > cap
            rest += size * (size <= cap)
        cap = max(rest / max(n_bins - n_full, 1), 1.0)
    for size in sizes:
        capped += min(size, cap)
    return cap, capped


@inlined
def _count_distinct(ordered: Array, sizes: Array) -> int:
    """Move the distinct values to the front, with their numbers of rows. Gaps come last, and are left out."""
    n_distinct, previous, size = 0, np.nan, 0
    for value in ordered:
        if np.isnan(value):
            break
        n_distinct, size = n_distinct + (value != previous), where(value != previous, 1, size + 1)
        ordered[unsigned(n_distinct - 1)] = previous = value
        sizes[unsigned(n_distinct - 1)] = size
    return n_distinct


@inlined
def _place_thresholds(distinct: Array, sizes: Array, edges: Array, thresholds: Array) -> int:
    """A value begins a bin if its middle row lies past an edge. Gives the last bin."""
    one_each = len(sizes) <= len(edges)
    cap, capped = (1.0, 1.0) if one_each else _size_cap(sizes, len(edges))
    last_bin, edge, passed = 0, 0, 0.0
    for rank in range(len(sizes)):
        size = min(sizes[rank], cap)
        middle = (passed + size / 2) / capped
        if one_each or rank == 0 or middle > edges[edge]:
            if rank:
                thresholds[last_bin] = threshold_between(distinct[rank - 1], distinct[rank])
            last_bin += 1
            while middle > edges[edge]:
                edge += 1
        passed += size
    return last_bin


@inlined
def _count_below(numbers: Array, first: int, length: int, value: float) -> int:
    n_below = 0
    for start in range(first, first + length, LANES):
        n_below += count(load(numbers, start) < value)
    return n_below


@inlined
def _find_bins(column: Array, thresholds: Array, group_ends: Array, codes: Array) -> None:
    """Find a value's group of thresholds and then its place there, which is faster than a binary search."""
    size = len(group_ends)
    for group in range(size):
        group_ends[group] = thresholds[size * (group + 1)]
    for row in range(len(column)):
        first = 1 + size * _count_below(group_ends, 0, size, column[row])
        codes[row] = where(
            np.isnan(column[row]), 0, first + _count_below(thresholds, first, size, column[row])
        )


@kernel
def _copy_columns(matrix: Matrix, rows: Array, first: int, columns: Array) -> None:
    for start in range(0, len(rows), _ROWS_IN_CACHE):
        some = rows[start : start + _ROWS_IN_CACHE]
        for i in range(len(columns)):
            column = columns[i, start:]
            for place in range(len(some)):
                column[place] = cell(matrix, some[place], first + i)


@kernel
def _bin_features(
    columns: Array, ordered: Array, first: int, edges: Array, sizes: Array, group_ends: Array, bins: Bins
) -> None:
    for i in range(len(columns)):
        codes, thresholds, last_bin = bins.codes[first + i], bins.thresholds[first + i], 0
        if bins.level_counts[first + i]:
            for row in range(len(codes)):
                codes[row] = bins.bin_of_level[np.uint32(columns[i, row])]
                last_bin = max(last_bin, codes[row])
        else:
            n_distinct = _count_distinct(ordered[i], sizes)
            last_bin = _place_thresholds(ordered[i], sizes[:n_distinct], edges, thresholds)
            _find_bins(columns[i], thresholds, group_ends, codes)
        bins.counts[first + i] = last_bin + 1
