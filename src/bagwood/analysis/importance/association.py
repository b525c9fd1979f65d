"""Put columns of numbers or categories into a few bins, by which any two can be compared."""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.feature_association import Associations, new_associations

MAX_COLUMNS = 10_000
_BINS = 7  # the last is for gaps
_ROWS = 5000
_CELLS_IN_A_BLOCK = 1 << 17


def _bin_levels(cells: Array) -> Array:
    """The commonest levels have a bin each, and the others share one."""
    _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _BINS - 1)[codes]


def _bin_numbers(columns: Array) -> Array:
    """By quantiles. A value goes by the middle of its ties, which keeps apart a lopsided column's sides."""
    ascending, gaps = np.sort(columns), np.isnan(columns)
    n_present = columns.shape[1] - gaps.sum(axis=1, keepdims=True)
    bins = gaps * np.uint8(_BINS - 1)
    for edge in range(1, _BINS - 1):
        place = edge * (n_present + 0.5) / (_BINS - 1)
        value = np.take_along_axis(ascending, np.minimum(place, n_present - 1).astype(np.intp), axis=1)
        above, tied = columns > value, columns == value
        n_above, n_tied = (marks.sum(axis=1, keepdims=True, dtype=np.uint16) for marks in (above, tied))
        bins += above | tied & (n_present - n_above - n_tied / 2 >= place)
    return bins


def bin_columns(table: TrainingTable, group_of: Array) -> Associations:
    """A sample of the rows, ready for the trees to ask which columns are related."""
    n_columns = table.values.shape[1]
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"Conditional importance compares pairs of columns, and takes up to {MAX_COLUMNS:,}. The table "
            f"has {n_columns:,}. Select features first, or use method='permutation'."
        )
    rows = np.flatnonzero(table.relative_weights)
    rows = np.sort(np.random.default_rng(0).choice(rows, min(len(rows), _ROWS), replace=False))
    blocks = []
    for start, stop in spans(n_columns, _CELLS_IN_A_BLOCK // len(rows)):
        columns = np.ascontiguousarray(table.values[rows, start:stop].T)
        bins = _bin_numbers(columns)
        for column in np.flatnonzero(table.schema.level_counts[start:stop]):
            bins[column] = _bin_levels(columns[column])
        blocks.append(np.packbits(bins[:, None] == np.arange(_BINS, dtype=np.uint8)[:, None], axis=2))
    return new_associations(np.concatenate(blocks), len(rows), group_of)
