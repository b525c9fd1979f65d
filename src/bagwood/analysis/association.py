"""Which columns go together, whether they hold numbers or categories."""

import numpy as np

from bagwood.runtime.compiling import Array
from bagwood.runtime.threads import spans
from bagwood.tables.training import TrainingTable

MAX_COLUMNS = 10_000
_BINS = 7  # the last is for gaps
_ROWS = 5000
_COLUMNS_IN_A_BLOCK = 256
_WEAKEST = 0.2  # the threshold of Strobl et al. (2008) for a correlation


def _bins(cells: Array, is_categorical: bool) -> Array:
    """Numbers by their quantiles. The commonest levels have a bin each, and the others share one."""
    if is_categorical:
        _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
        return np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _BINS - 1)[codes]
    present = np.sort(cells[~np.isnan(cells)])
    # A value goes by the middle of its ties, which keeps apart the two sides of a lopsided column.
    middles = (present.searchsorted(cells, "left") + present.searchsorted(cells, "right")) / (
        2 * len(present) + 1
    )
    return np.where(np.isnan(cells), _BINS - 1, (middles * (_BINS - 1)).astype(int))


def related_columns(table: TrainingTable) -> Array:
    """By column and column, whether the two are associated at least as a correlation of 0.2 would be.

    The measure is chi-squared over the number of rows, which for a weak correlation is its square.
    """
    n_columns = table.values.shape[1]
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"Conditional importance compares every pair of columns, and takes up to {MAX_COLUMNS:,}. The "
            f"table has {n_columns:,}."
        )
    sample = table.values[np.random.default_rng(0).permutation(np.flatnonzero(table.unit_weights))[:_ROWS]]
    bins = np.transpose(
        [_bins(cells, count > 0) for cells, count in zip(sample.T, table.schema.level_counts, strict=True)]
    )
    indicators = (bins[:, :, None] == np.arange(_BINS)).astype(np.float32)
    counts = indicators.sum(axis=0)
    freedoms = np.count_nonzero(counts, axis=1) - 1
    scaled = (indicators / np.sqrt(np.maximum(counts, 1))).reshape(len(sample), -1)
    related = np.empty((n_columns, n_columns), bool)
    for start, stop in spans(n_columns, _COLUMNS_IN_A_BLOCK):
        products = scaled[:, start * _BINS : stop * _BINS].T @ scaled
        strength = (products**2).reshape(stop - start, _BINS, -1).sum(axis=1).reshape(
            stop - start, -1, _BINS
        ).sum(axis=2) - 1
        # By chance alone, chi-squared has its degrees of freedom as its mean, and twice that as its variance.
        freedom = np.outer(freedoms[start:stop], freedoms)
        related[start:stop] = strength - freedom / len(sample) > np.maximum(
            _WEAKEST**2, 4 * np.sqrt(2 * freedom) / len(sample)
        )
    return related
