"""Gather each column's ranks into bins, once for all the trees. Bin 0 holds the gaps."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel, unsigned
from bagwood.runtime.lanes import load_word
from bagwood.runtime.threads import per_thread, run_tasks, spans
from bagwood.trees.ranking import Ranks, has_levels, locate_column

_CELLS_IN_A_TASK = 1 << 16
# This share of the bins is spent on the two ends of a column, where even bins span the most.
_TAIL_SHARE, _FINEST_TAIL = 0.1, 1e-4


class Bins(NamedTuple):
    """A table of bin numbers, and what turns a cut between bins back into a split on values."""

    codes: Array  # by feature and row
    counts: Array  # by feature, its number of bins
    level_counts: Array
    neighbours: Array  # by feature and bin: a row of its highest value << 32 | a row of the next value
    bin_of_level: Array


def bin_columns(
    values: Array,
    ranks: Ranks,
    rows: Array,
    n_training: int,
    max_bins: int,
    least_for_a_level: int,
    n_jobs: int | None,
) -> Bins:
    """Bin the rows that were ranked, in this order. Levels are counted in the first `n_training`."""
    n_rows, n_features = values.shape
    bin_of_level = _bin_levels(values, ranks.level_starts, rows[:n_training], least_for_a_level)
    max_bins = min(max_bins, len(rows))
    bins = Bins(
        np.empty((n_features, len(rows)), np.min_scalar_type(max(max_bins, bin_of_level.max()))),
        np.empty(n_features, np.int64),
        np.diff(ranks.level_starts),
        np.zeros((n_features, max_bins + 1), np.uint64),
        bin_of_level,
    )
    edges = _edges(max_bins)
    scratch = per_thread(lambda: np.empty((2, max(n_rows + 1, len(bin_of_level))), np.uint32))
    run_tasks(
        lambda span: _bin_features(ranks, *span, rows, edges, scratch(), bins),
        spans(n_features, _CELLS_IN_A_TASK // n_rows),
        n_jobs,
        5 * values.size,
    )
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
def _group_ranks(sizes: Array, row_of_rank: Array, edges: Array, neighbours: Array) -> int:
    """Replace each rank's number of rows by its bin. Gives the last bin."""
    one_each = len(sizes) <= len(edges)
    cap, capped = (1.0, 1.0) if one_each else _size_cap(sizes, len(edges))
    last_bin, edge, passed = 0, 0, 0.0
    for rank in range(len(sizes)):
        size = min(sizes[rank], cap)
        middle = (passed + size / 2) / capped
        if one_each or rank == 0 or middle > edges[edge]:
            if rank:
                neighbours[last_bin] = unsigned(row_of_rank[rank - 1]) << unsigned(32) | row_of_rank[rank]
            last_bin += 1
            while middle > edges[edge]:
                edge += 1
        sizes[rank], passed = last_bin, passed + size
    return last_bin


@kernel
def _bin_features(
    ranks: Ranks, first: int, stop: int, rows: Array, edges: Array, scratch: Array, bins: Bins
) -> None:
    bin_of_rank, row_of_rank = scratch[0], scratch[1]
    for feature in range(first, stop):
        codes, last_bin = bins.codes[feature], 0
        start, stride, mask = locate_column(ranks, feature, ranks.few_rows)
        if has_levels(ranks, feature):
            for level in range(ranks.level_starts[feature], ranks.level_starts[feature + 1]):
                bin_of_rank[level] = bins.bin_of_level[level]
                last_bin = max(last_bin, bins.bin_of_level[level])
        else:
            highest = 0
            for rank in range(min(mask, len(rows)) + 1):
                bin_of_rank[rank] = 0
            for i in range(len(rows)):
                rank = load_word(ranks.packed, start + rows[i] * stride) & mask
                bin_of_rank[unsigned(rank)] += 1
                row_of_rank[unsigned(rank)], highest = rows[i], max(highest, rank)
            last_bin = _group_ranks(
                bin_of_rank[1 : highest + 1], row_of_rank[1:], edges, bins.neighbours[feature]
            )
        bin_of_rank[0], bins.counts[feature] = 0, last_bin + 1
        for i in range(len(rows)):
            codes[i] = bin_of_rank[unsigned(load_word(ranks.packed, start + rows[i] * stride) & mask)]
