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

_STRETCHES, _STANDARD_ERRORS = 8, 4
_RESIDUALS_READ, _FEWEST_ROWS_READ = 1 << 15, 2000


def stretches(length: int, most: int) -> Array:
    """The places of a few stretches of consecutive rows, in which a long table is read."""
    if length <= most:
        return np.arange(length)
    size = most // _STRETCHES
    return (np.linspace(0, length - size, _STRETCHES).astype(np.intp)[:, None] + np.arange(size)).ravel()


def are_apart(table: TrainingTable, rows: Array) -> Array:
    """For each of some rows but the first, whether it may be left out without the one before it."""
    return np.diff(rows if table.groups is None else table.groups[rows]) != 0


def neighbour_correlation(answers: Array, table: TrainingTable) -> float:
    """Between the residuals of neighbouring rows of different groups; 0 if it could be chance.

    A table that is merely sorted by its target or by a column shows one too. So it must also hold
    within the blocks of like rows, or else from each level to the next, as it does for days.
    """
    answers = answers.reshape(len(answers), -1)
    scored = np.flatnonzero((table.relative_weights > 0) & ~np.isnan(answers[:, 0]))
    places = stretches(len(scored), max(_RESIDUALS_READ // answers.shape[1], _FEWEST_ROWS_READ))
    are_pairs = are_apart(table, scored[places])
    if np.count_nonzero(are_pairs) < 2:
        return 0.0
    residuals = _residuals(answers, table, scored[places])
    if not (found := _lag_correlation(residuals - residuals.mean(axis=0), are_pairs)):
        return 0.0
    levels, like_targets = blocks_by_category(table, scored)[places], blocks_by_target(table, scored)[places]
    ranges = blocks_by_number(table, scored)[places]
    blocks, means = _means_by_block(residuals, crossed(crossed(levels, like_targets), ranges))
    within = _lag_correlation(residuals - means[blocks], are_pairs)
    between = 0.0
    if levels.any() and not (like_targets.any() or ranges.any()):
        between = _lag_correlation(means - means.mean(axis=0), np.ones(len(means) - 1, bool))
    return min(found, max(within, between))


def _means_by_block(residuals: Array, blocks: Array) -> tuple[Array, Array]:
    """The blocks numbered from 0, and each one's mean residual."""
    _, blocks, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    return blocks, csr_array((1 / sizes[blocks], (blocks, np.arange(len(blocks))))) @ residuals


def _residuals(answers: Array, table: TrainingTable, rows: Array) -> Array:
    target, residuals = table.target[rows], -answers[rows]
    if table.n_classes:
        residuals[np.arange(len(rows)), target] += 1
        return residuals
    residuals = (residuals + target[:, None]) / power_of_two_scale(target)
    # A few wild rows that happen to be neighbours must not decide it.
    return residuals.clip(*np.quantile(residuals, [0.01, 0.99]))


def _lag_correlation(centred: Array, are_pairs: Array) -> float:
    """0 unless it is positive beyond chance."""
    variance = np.einsum("ij,ij->", centred, centred) / len(centred)
    products = np.einsum("ij,ij->i", centred[1:], centred[:-1])[are_pairs]
    correlation = float(products.mean() / variance) if variance and len(products) else 0.0
    return correlation if correlation * math.sqrt(len(products)) > _STANDARD_ERRORS else 0.0
