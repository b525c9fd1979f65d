"""A sign that rows are in time order: the residuals of neighbours are alike."""

import math

import numpy as np
from scipy.sparse import csr_array

from bagwood.analysis.diagnostics.sorted_rows import (
    blocks_by_category,
    blocks_by_number,
    blocks_by_target,
    crossed,
)
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.tables.training.table import TrainingTable

_STRETCHES = 8
_RESIDUALS_READ = 1 << 15
_FEWEST_ROWS_READ = 2000
_STANDARD_ERRORS = 4  # A correlation of fewer could be chance.


def sample_stretches(n_rows: int, most_rows: int) -> Array:
    """The positions of a few stretches of consecutive rows, in which a long table is read."""
    if n_rows <= most_rows:
        return np.arange(n_rows)
    size = most_rows // _STRETCHES
    starts = np.linspace(0, n_rows - size, _STRETCHES).astype(np.intp)
    return (starts[:, None] + np.arange(size)).ravel()


def changes_group(table: TrainingTable, rows: Array) -> Array:
    """For each of some rows but the first, whether it may be left out without the one before it."""
    return np.diff(rows if table.groups is None else table.groups[rows]) != 0


def neighbour_correlation(predictions: Array, table: TrainingTable) -> float:
    """Between the residuals of neighbouring rows of different groups; 0 if it could be chance.

    A table that is merely sorted by its target or by a column shows one too. So it must also hold
    within the blocks of like rows, or else from each level to the next, as it does for days.
    """
    predictions = predictions.reshape(len(predictions), -1)
    scored = np.flatnonzero((table.relative_weights > 0) & ~np.isnan(predictions[:, 0]))
    n_rows_read = max(_RESIDUALS_READ // predictions.shape[1], _FEWEST_ROWS_READ)
    sample = sample_stretches(len(scored), n_rows_read)
    is_pair = changes_group(table, scored[sample])
    if np.count_nonzero(is_pair) < 2:
        return 0.0
    residuals = _residuals(predictions, table, scored[sample])
    overall = _lag_correlation(residuals - residuals.mean(axis=0), is_pair)
    if not overall:
        return 0.0

    by_category = blocks_by_category(table, scored)[sample]
    by_target = blocks_by_target(table, scored)[sample]
    by_number = blocks_by_number(table, scored)[sample]
    blocks, means = _means_by_block(residuals, crossed(crossed(by_category, by_target), by_number))
    within_blocks = _lag_correlation(residuals - means[blocks], is_pair)
    between_levels = 0.0
    is_sorted_only_by_category = by_category.any() and not (by_target.any() or by_number.any())
    if is_sorted_only_by_category:
        between_levels = _lag_correlation(means - means.mean(axis=0), np.ones(len(means) - 1, bool))
    return min(overall, max(within_blocks, between_levels))


def _means_by_block(residuals: Array, blocks: Array) -> tuple[Array, Array]:
    """The blocks numbered from 0, and each one's mean residual."""
    _, blocks, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    averaging = csr_array((1 / sizes[blocks], (blocks, np.arange(len(blocks)))))  # (n_blocks, n_rows)
    return blocks, averaging @ residuals


def _residuals(predictions: Array, table: TrainingTable, rows: Array) -> Array:
    target = table.target[rows]
    residuals = -predictions[rows]
    if table.n_classes:
        residuals[np.arange(len(rows)), target] += 1
        return residuals
    residuals = (residuals + target[:, None]) / power_of_two_scale(target)
    # A few outliers that happen to be neighbours must not decide it.
    return residuals.clip(*np.quantile(residuals, [0.01, 0.99]))


def _lag_correlation(centred: Array, is_pair: Array) -> float:
    """0 unless it is positive beyond chance."""
    variance = np.einsum("ij,ij->", centred, centred) / len(centred)
    products = np.einsum("ij,ij->i", centred[1:], centred[:-1])[is_pair]
    correlation = float(products.mean() / variance) if variance and len(products) else 0.0
    return correlation if correlation * math.sqrt(len(products)) > _STANDARD_ERRORS else 0.0
