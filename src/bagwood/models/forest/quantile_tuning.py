"""Choose a quantile forest's leaves, and correct its levels, by its out-of-bag quantiles."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.models.held_out import effective_count, weighted_mean
from bagwood.runtime.arrays import Array
from bagwood.sampling import Bags, draw_oob_mask
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.leaf_distributions import LeafDistributions, oob_quantiles

_LEAF_SIZES = (1, 3, 8, 20, 50, 125, 300)
_FEWEST_LEAVES = 5
_PINBALL_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_ROWS_FOR_A_LEAF_SIZE = 1000
_ROWS_FOR_THE_LEVELS = 4000
_STEPS = 200
# The correction is shrunk as if this many further rows had needed none.
_PRIOR_ROWS = 50


class QuantileTrial(NamedTuple):
    """A quantile forest, with the bags that it grew on."""

    trees: Trees
    leaves: LeafDistributions
    bags: Bags


def _out_of_bag_quantiles(
    table: TrainingTable, trial: QuantileTrial, levels: Array, most_rows: int, n_jobs: int | None
) -> tuple[Array, Array]:
    """Some rows that have weight and that a tree left out; and their quantiles, as (n_rows, n_levels)."""
    trees, leaves, bags = trial
    rows = np.flatnonzero(table.relative_weights)
    if len(rows) > most_rows:
        rows = np.sort(np.random.default_rng(bags.seed).choice(rows, most_rows, replace=False))
    oob_mask = draw_oob_mask(bags, count_trees(trees), n_jobs)
    words, bits = np.divmod(rows, 64)
    is_left_out = ((oob_mask[:, words] >> bits.astype(np.uint64)) & np.uint64(1)).T.astype(bool)
    has_trees = is_left_out.any(axis=1)
    rows = rows[has_trees]
    is_left_out = is_left_out[has_trees]
    if not len(rows):
        return rows, np.empty((0, len(levels)))
    return rows, oob_quantiles(trees, leaves, table.values[rows], is_left_out, levels, n_jobs)


def choose_leaf_size(table: TrainingTable, grow: Callable[[int], QuantileTrial], n_jobs: int | None) -> int:
    """Try ever larger leaves until the pinball loss stops falling. `grow` gives a small forest."""
    n_rows = np.count_nonzero(table.relative_weights)
    best_size = 1
    best_loss = np.inf
    for size in _LEAF_SIZES:
        if size * _FEWEST_LEAVES > n_rows:
            break
        trial = grow(size)
        rows, quantiles = _out_of_bag_quantiles(table, trial, _PINBALL_LEVELS, _ROWS_FOR_A_LEAF_SIZE, n_jobs)
        residuals = table.target[rows, None] / trial.trees.scale - quantiles / trial.trees.scale
        pinball = np.maximum(_PINBALL_LEVELS * residuals, (_PINBALL_LEVELS - 1) * residuals)
        loss = weighted_mean(pinball.mean(axis=1), table.relative_weights[rows])
        if not loss < best_loss:
            break
        best_size = size
        best_loss = loss
    return best_size


def correct_levels(table: TrainingTable, trial: QuantileTrial, n_jobs: int | None) -> Array:
    """For each q on an even grid, the level whose out-of-bag quantiles have a fraction q of targets below.

    Leaves blur rows that differ, which makes their distribution too wide. Small ones make it too narrow.
    """
    levels = np.linspace(0, 1, _STEPS + 1)
    middles = (levels[:-1] + levels[1:]) / 2
    rows, quantiles = _out_of_bag_quantiles(table, trial, middles, _ROWS_FOR_THE_LEVELS, n_jobs)
    if not len(rows):
        return levels
    target = table.target[rows, None]
    weights = table.relative_weights[rows] / table.relative_weights[rows].max()
    lowest = (quantiles < target).mean(axis=1)
    highest = (quantiles <= target).mean(axis=1)
    # A target that ties with several quantiles stands anywhere among their levels.
    ranks = np.random.default_rng(trial.bags.seed).uniform(lowest, highest)
    found = np.quantile(ranks, levels, method="inverted_cdf", weights=weights)
    n_rows = effective_count(weights)
    levels[1:-1] = (n_rows * found[1:-1] + _PRIOR_ROWS * levels[1:-1]) / (n_rows + _PRIOR_ROWS)
    return levels
