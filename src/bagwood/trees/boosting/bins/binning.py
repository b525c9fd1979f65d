"""Put each column's values into bins, once for all the trees. Bin 0 holds the missing values."""

import math
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, count, load, where
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.trees.format.nodes import threshold_between

_WORK_FOR_A_CELL = 10  # nanoseconds to bin one value
_CELLS_IN_A_TASK = 1 << 16
_COLUMNS_IN_A_CACHE_LINE = 8
_ROWS_IN_CACHE = 256
# This fraction of the bins is spent on a column's tails, where bins of equal counts span the most values.
_TAIL_FRACTION = 0.1
# The tails are resolved out to this quantile.
_FINEST_TAIL = 1e-4


class Bins(NamedTuple):
    """A table of bin numbers, and what turns a cut between bins back into a split on values."""

    columns: Array  # (n_features,): the column of the table that each feature is
    codes: Any  # (n_features, n_rows); or if it is sparse, (n_rows, n_features)
    counts: Array  # (n_features,): the number of bins
    level_counts: Array  # (n_features,): 0 for a numeric feature
    thresholds: Array  # feature after feature, that between each bin and the next, or infinity
    threshold_starts: Array  # where each feature's start
    bin_of_level: Array  # for all the table's levels; empty if it has none
    feature_of_level: Array  # likewise; -1 if it belongs to no feature
    zero_bins: Array = np.empty(0, np.int64)  # in a sparse table, each feature's bin of zero


def bin_columns(
    values: Array,
    level_counts: Array,
    columns: Array,
    rows: Array,
    n_training: int,
    max_bins: int,
    least_for_a_level: Array,
    n_jobs: int | None,
) -> Bins:
    """Bin these columns of these rows, in this order. The first `n_training` rows decide the bins."""
    n_rows = len(rows)
    n_features = len(columns)
    max_bins = min(max_bins, n_training)
    bin_of_level, feature_of_level = _bin_levels(
        values, level_counts, columns, rows[:n_training], least_for_a_level
    )
    # `_find_bins` reads the thresholds as a square, in whole lanes.
    group_size = LANES * math.ceil(math.sqrt(max_bins) / LANES)
    n_thresholds = group_size**2 + 1
    bins = Bins(
        columns=columns,
        codes=np.empty((n_features, n_rows), np.min_scalar_type(bin_of_level.max(initial=max_bins))),
        counts=np.empty(n_features, np.int64),
        level_counts=level_counts[columns],
        thresholds=np.full(n_features * n_thresholds, np.inf),
        threshold_starts=np.arange(n_features) * n_thresholds,
        bin_of_level=bin_of_level,
        feature_of_level=feature_of_level,
    )
    matrix = as_matrix(values)
    edges = edge_quantiles(max_bins)

    def bin_span(span: tuple[int, int]) -> None:
        first, stop = span
        copies = np.empty((stop - first, n_rows))
        _copy_columns(matrix, rows, columns[first:stop], copies)
        sizes = np.empty(n_training, np.uint32)
        group_ends = np.empty(group_size)
        _bin_features(copies, np.sort(copies[:, :n_training]), first, edges, sizes, group_ends, bins)

    # Columns that share cache lines are best copied together, so long as that leaves 16 tasks.
    fewest_columns = min(_COLUMNS_IN_A_CACHE_LINE, n_features // 16)
    columns_in_a_task = max(_CELLS_IN_A_TASK // n_rows, fewest_columns)
    run_tasks(bin_span, spans(n_features, columns_in_a_task), n_jobs, _WORK_FOR_A_CELL * n_rows * n_features)
    return bins


def _bin_levels(
    values: Array, level_counts: Array, columns: Array, rows: Array, least_rows: Array
) -> tuple[Array, Array]:
    """Each level's bin and feature.

    A column's rare levels share its last bin, and those of no row count as missing.
    """
    level_starts = 1 + starts_of(level_counts)
    bin_of_level = np.zeros(level_starts[-1] if level_counts.any() else 0, np.uint32)
    feature_of_level = np.full(len(bin_of_level), -1)
    for feature in np.flatnonzero(level_counts[columns]):
        column = columns[feature]
        first, stop = level_starts[column : column + 2]
        sizes = np.bincount(values[rows, column].astype(np.intp), minlength=stop)[first:]
        is_common = sizes >= least_rows[column]
        rare_bins = np.where(sizes > 0, is_common.sum() + 1, 0)
        bin_of_level[first:stop] = np.where(is_common, is_common.cumsum(), rare_bins)
        feature_of_level[first:stop] = feature
    return bin_of_level, feature_of_level


def edge_quantiles(n_bins: int) -> Array:
    """The quantile at which each bin ends: evenly spaced, but finer in both tails.

    The edges are even in a blend of the quantile and its log odds, which is inverted by interpolation.
    """
    reach = -np.log(_FINEST_TAIL)
    log_odds = np.linspace(-reach, reach, 1001)
    quantiles = 1 / (1 + np.exp(-log_odds))
    blend = (1 - _TAIL_FRACTION) * quantiles + _TAIL_FRACTION * (log_odds + reach) / (2 * reach)
    return np.append(np.interp(np.arange(1, n_bins) / n_bins, blend, quantiles), np.inf)


@kernel
def _copy_columns(matrix: Matrix, rows: Array, columns: Array, copies: Array) -> None:
    for start in range(0, len(rows), _ROWS_IN_CACHE):
        cached_rows = rows[start : start + _ROWS_IN_CACHE]
        for i in range(len(columns)):
            column = columns[i]
            copy = copies[i, start:]
            for place in range(len(cached_rows)):
                copy[place] = cell(matrix, cached_rows[place], column)


@kernel
def _bin_features(
    columns: Array, ordered: Array, first: int, edges: Array, sizes: Array, group_ends: Array, bins: Bins
) -> None:
    """Bin the features from `first` on. `ordered` is the training rows of `columns`, sorted."""
    for i in range(len(columns)):
        feature = first + i
        codes = bins.codes[feature]
        if bins.level_counts[feature]:
            last_bin = 0
            for row in range(len(codes)):
                codes[row] = bins.bin_of_level[np.uint32(columns[i, row])]
                last_bin = max(last_bin, codes[row])
        else:
            thresholds = bins.thresholds[bins.threshold_starts[feature] :]
            n_distinct = count_distinct(ordered[i], sizes)
            last_bin = place_thresholds(ordered[i], sizes[:n_distinct], edges, thresholds)
            _find_bins(columns[i], thresholds, group_ends, codes)
        bins.counts[feature] = last_bin + 1


@inlined
def count_distinct(ordered: Array, sizes: Array) -> int:
    """Move the distinct values to the front, and put their numbers of rows in `sizes`. NaN is left out."""
    n_distinct = 0
    size = 0
    previous = np.nan
    for value in ordered:
        if np.isnan(value):
            break
        # Branch-free: a repeated value is written over itself.
        is_new = value != previous
        n_distinct += is_new
        size = where(is_new, 1, size + 1)
        ordered[unsigned(n_distinct - 1)] = value
        sizes[unsigned(n_distinct - 1)] = size
        previous = value
    return n_distinct


@inlined
def place_thresholds(distinct: Array, sizes: Array, edges: Array, thresholds: Array) -> int:
    """Begin a bin at each value whose middle row lies past an edge. Gives the last bin.

    There is a bin 1 even with no value, since a held-out row may have one.
    """
    has_bin_for_each = len(sizes) <= len(edges)
    cap, capped_total = (1.0, 1.0) if has_bin_for_each else _cap_sizes(sizes, len(edges))
    last_bin = 0
    edge = 0
    rows_passed = 0.0
    for rank in range(len(sizes)):
        size = min(sizes[rank], cap)
        quantile = (rows_passed + size / 2) / capped_total
        begins_bin = has_bin_for_each or rank == 0 or quantile > edges[edge]
        if begins_bin:
            if rank > 0:
                thresholds[last_bin] = threshold_between(distinct[rank - 1], distinct[rank])
            last_bin += 1
            while quantile > edges[edge]:
                edge += 1
        rows_passed += size
    return max(last_bin, 1)


@inlined
def _cap_sizes(sizes: Array, n_bins: int) -> tuple[float, float]:
    """The most rows that one value counts for, and the total so counted.

    A value can fill only one bin, however common it is. So the cap is the mean size of the bins of the
    values under the cap, which a few iterations find nearly enough.
    """
    cap = np.inf
    for _ in range(4):
        n_over_cap = 0
        rows_under_cap = 0
        for size in sizes:
            # Branch-free, so that the loop is vectorised.
            n_over_cap += size > cap
            rows_under_cap += size * (size <= cap)
        cap = max(rows_under_cap / max(n_bins - n_over_cap, 1), 1.0)
    capped_total = 0.0
    for size in sizes:
        capped_total += min(size, cap)
    return cap, capped_total


@inlined
def _find_bins(column: Array, thresholds: Array, group_ends: Array, codes: Array) -> None:
    """Find each value's group of thresholds and then its place there, which beats a binary search."""
    size = len(group_ends)
    for group in range(size):
        group_ends[group] = thresholds[size * (group + 1)]
    for row in range(len(column)):
        value = column[row]
        group_start = 1 + size * _count_below(group_ends, 0, size, value)
        code = group_start + _count_below(thresholds, group_start, size, value)
        codes[row] = where(np.isnan(value), 0, code)


@inlined
def _count_below(numbers: Array, first: int, length: int, value: float) -> int:
    n_below = 0
    for start in range(first, first + length, LANES):
        n_below += count(load(numbers, start) < value)
    return n_below
