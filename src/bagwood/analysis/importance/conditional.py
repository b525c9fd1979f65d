"""Conditional importance must know which columns are related. Bin them, so that any two can be compared."""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.feature_association import Associations, new_associations

_MOST_COLUMNS = 10_000
_BINS = 7  # the last is for missing values
_ROWS_SAMPLED = 5000
_CELLS_IN_A_BLOCK = 1 << 17


def _bin_levels(cells: Array) -> Array:
    """The commonest levels have a bin each, and the others share one."""
    _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    frequency_ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(frequency_ranks, _BINS - 1)[codes]


def _bin_numbers(columns: Array) -> Array:
    """By quantiles, as (n_columns, n_rows). Ties go by their mid-rank, so a rare value keeps its own bin."""
    ascending = np.sort(columns)
    is_missing = np.isnan(columns)
    n_present = columns.shape[1] - is_missing.sum(axis=1, keepdims=True)
    bins = is_missing * np.uint8(_BINS - 1)
    for edge in range(1, _BINS - 1):
        edge_rank = edge * (n_present + 0.5) / (_BINS - 1)
        positions = np.minimum(edge_rank, n_present - 1).astype(np.intp)
        quantile = np.take_along_axis(ascending, positions, axis=1)
        is_above = columns > quantile
        is_tied = columns == quantile
        n_above = is_above.sum(axis=1, keepdims=True, dtype=np.uint16)
        n_tied = is_tied.sum(axis=1, keepdims=True, dtype=np.uint16)
        mid_rank = n_present - n_above - n_tied / 2
        bins += is_above | (is_tied & (mid_rank >= edge_rank))
    return bins


def bin_columns(table: TrainingTable, group_of: Array) -> Associations:
    """A sample of the rows, ready for the trees to ask which columns are related."""
    n_columns = table.values.shape[1]
    if n_columns > _MOST_COLUMNS:
        raise ValueError(
            f"Conditional importance compares pairs of columns, and takes up to {_MOST_COLUMNS:,}. The table "
            f"has {n_columns:,}. Select features first, or use method='permutation'."
        )
    rows = np.flatnonzero(table.relative_weights)
    rows = np.sort(np.random.default_rng(0).choice(rows, min(len(rows), _ROWS_SAMPLED), replace=False))
    blocks = []
    for start, stop in spans(n_columns, _CELLS_IN_A_BLOCK // len(rows)):
        columns = np.ascontiguousarray(table.values[rows, start:stop].T)
        bins = _bin_numbers(columns)
        for column in np.flatnonzero(table.schema.level_counts[start:stop]):
            bins[column] = _bin_levels(columns[column])
        is_in_bin = bins[:, None] == np.arange(_BINS, dtype=np.uint8)[:, None]  # (n_columns, _BINS, n_rows)
        blocks.append(np.packbits(is_in_bin, axis=2))
    return new_associations(np.concatenate(blocks), len(rows), group_of)
