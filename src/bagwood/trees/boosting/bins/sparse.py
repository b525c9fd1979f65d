"""Bin a sparse table, and lay it out, in memory that grows with its entries alone.

The bins are those of the same table as an array, and so are the trees. Only the entries are summed. The
bin of zero then gets what they leave of the node's sums, as the usual bin of a bundled feature does.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from bagwood.runtime.arrays import Array, indices_within_runs, signed, starts_of
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES
from bagwood.tables.sparse import last_up_to
from bagwood.trees.boosting.bins.binning import (
    Bins,
    count_distinct,
    edge_quantiles,
    place_thresholds,
)
from bagwood.trees.boosting.bins.feature_bundling import ColumnBlocks, FeatureLayout
from bagwood.trees.boosting.records import BINNED_FEATURE


class SparseCodes(NamedTuple):
    """For each block of features, each row's entries in rising order. A code is a place in a histogram."""

    row_starts: Array  # (n_blocks, n_rows + 1)
    codes: Array  # (n_entries,)


class SparseBins(NamedTuple):
    """Feature after feature, its entries in the order of their rows."""

    starts: Array  # (n_features + 1,)
    rows: Array  # (n_entries,)
    bins: Array  # (n_entries,)
    zero_bins: Array  # (n_features,): the bin of every other row


def bin_sparse_columns(values: Any, columns: Array, rows: Array, n_training: int, max_bins: int) -> Bins:
    """As `bin_columns`. The codes are a sparse table with the same entries."""
    entries = csc_array(values[rows][:, columns])
    ordered, value_starts, n_zeros = _sort_training_values(entries[:n_training])
    max_bins = min(max_bins, n_training)
    threshold_starts = starts_of(np.minimum(np.diff(value_starts), max_bins) + 1)
    codes = np.empty(entries.nnz, np.uint32)
    bins = Bins(
        columns=columns,
        codes=codes,
        counts=np.empty(len(columns), np.int64),
        level_counts=np.zeros(len(columns), np.int64),
        thresholds=np.full(threshold_starts[-1], np.inf),
        threshold_starts=threshold_starts,
        bin_of_level=np.empty(0, np.uint32),
        feature_of_level=np.empty(0, np.int64),
        zero_bins=np.empty(len(columns), np.int64),
    )
    _place_all_thresholds(
        ordered, value_starts, n_zeros, edge_quantiles(max_bins), np.empty(n_training, np.uint32), bins
    )
    _bin_entries(entries.data, entries.indptr.astype(np.int64), bins)
    return bins._replace(codes=csc_array((codes, entries.indices, entries.indptr), entries.shape))


def _sort_training_values(entries: csc_array) -> tuple[Array, Array, Array]:
    """Each column's values in order, with one zero standing for all; where each starts; and its zeros."""
    n_rows, n_columns = entries.shape
    n_entries = np.diff(entries.indptr).astype(np.int64)
    n_zeros = n_rows - n_entries
    with_zeros = np.flatnonzero(n_zeros)
    column_of_value = np.append(np.repeat(np.arange(n_columns), n_entries), with_zeros)
    values = np.append(entries.data, np.zeros(len(with_zeros)))
    return values[np.lexsort((values, column_of_value))], starts_of(n_entries + (n_zeros > 0)), n_zeros


@kernel
def _place_all_thresholds(
    ordered: Array, value_starts: Array, n_zeros: Array, edges: Array, sizes: Array, bins: Bins
) -> None:
    for feature in range(len(n_zeros)):
        distinct = ordered[value_starts[feature] : value_starts[feature + 1]]
        n_distinct = count_distinct(distinct, sizes)
        for rank in range(n_distinct):
            if distinct[rank] == 0:
                sizes[rank] = n_zeros[feature]
        thresholds = bins.thresholds[bins.threshold_starts[feature] :]
        bins.counts[feature] = place_thresholds(distinct, sizes[:n_distinct], edges, thresholds) + 1


@kernel
def _bin_entries(values: Array, entry_starts: Array, bins: Bins) -> None:
    for feature in range(len(bins.counts)):
        first = bins.threshold_starts[feature]
        thresholds = bins.thresholds[first + 1 : first + bins.counts[feature] - 1]
        bins.zero_bins[feature] = _find_bin(thresholds, 0.0)
        for entry in range(entry_starts[feature], entry_starts[feature + 1]):
            bins.codes[entry] = _find_bin(thresholds, values[entry])


@inlined
def _find_bin(thresholds: Array, value: float) -> int:
    """One more than the thresholds below a value, or 0 if it is missing."""
    if np.isnan(value):
        return 0
    if len(thresholds) == 0:
        return 1
    place = signed(last_up_to(thresholds, 0, len(thresholds), value))
    return 1 + place + (thresholds[place] < value)


def lay_out_sparse(bins: Bins, n_threads: int) -> tuple[ColumnBlocks, FeatureLayout]:
    """A block for each thread. It has one column, in which its features' bins lie end to end."""
    n_features = len(bins.counts)
    n_blocks = min(n_threads, n_features)
    block_firsts = n_features * np.arange(n_blocks + 1) // n_blocks
    block_of_feature = np.repeat(np.arange(n_blocks), np.diff(block_firsts))
    codes_before = starts_of(bins.counts)
    block_sizes = np.diff(codes_before[block_firsts])
    starts = starts_of(-(-block_sizes // LANES) * LANES)
    first_in_column = codes_before[:-1] - codes_before[block_firsts][block_of_feature]

    own_bins = indices_within_runs(bins.counts)
    codes_in_column = np.repeat(first_in_column, bins.counts) + own_bins
    is_unusual = own_bins != np.repeat(bins.zero_bins, bins.counts)
    unusual_starts = starts_of(np.add.reduceat(is_unusual, codes_before[:-1], dtype=np.int64))

    features = np.zeros(n_features, BINNED_FEATURE)
    features["n_bins"] = bins.counts
    features["start"] = codes_before[block_firsts][block_of_feature]
    features["usual_bin"] = bins.zero_bins
    features["unusual_start"] = unusual_starts[:-1]
    features["unusual_stop"] = unusual_starts[1:]

    bin_of_row = SparseBins(
        starts=bins.codes.indptr.astype(np.int64),
        rows=bins.codes.indices.astype(np.uint32),
        bins=bins.codes.data,
        zero_bins=bins.zero_bins,
    )
    codes = _codes_by_row(bins.codes, starts[block_of_feature] + first_in_column, block_firsts)
    layout = FeatureLayout(
        features=features,
        bin_of_row=bin_of_row,
        by_column=np.arange(n_features),
        column_starts=block_firsts,
        bin_of_code=own_bins.astype(np.uint16),
        level_places=np.empty(0, np.int64),
        unusual_codes=codes_in_column[is_unusual].astype(np.uint32),
    )
    return ColumnBlocks(codes, np.arange(n_blocks + 1), starts), layout


def _codes_by_row(bins: csc_array, first_codes: Array, block_firsts: Array) -> SparseCodes:
    codes = bins.copy()
    codes.data += np.repeat(first_codes, np.diff(bins.indptr)).astype(np.uint32)
    blocks = [codes[:, first:stop].tocsr() for first, stop in itertools.pairwise(block_firsts)]
    entries_before = starts_of(np.array([block.nnz for block in blocks]))[:-1, None]
    return SparseCodes(
        row_starts=entries_before + np.array([block.indptr for block in blocks]),
        codes=np.concatenate([block.data for block in blocks]),
    )
