"""Signs that neighbouring rows are not independent, as in a time series or repeated measurements."""

import dataclasses
import math

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

from bagwood.analysis.leaks import probe_error
from bagwood.runtime.compiling import Array
from bagwood.tables.training import TrainingTable
from bagwood.trees.planting import binary_unit

# A long table is read in a few stretches of consecutive rows.
_STRETCHES = 8
_RESIDUALS_READ, _ROWS_READ = 1 << 15, 2000
_COLUMNS_COMPARED = 32
_NEAR = 0.4  # as a share of the usual distance between two rows
_SHARE_OF_NEAR_COPIES = 0.1
# With near-copies left out together, the error must grow by this factor, and this share of the baseline's.
_FACTOR, _MARGIN = 1.3, 0.05
_LONGEST_RUN, _FEWEST_RUNS = 50, 20
_STEPS_READ, _ROWS_ALIKE = 50, 10


def _stretches(length: int, most: int) -> Array:
    if length <= most:
        return np.arange(length)
    size = most // _STRETCHES
    return (np.linspace(0, length - size, _STRETCHES).astype(np.intp)[:, None] + np.arange(size)).ravel()


def _are_apart(table: TrainingTable, rows: Array) -> Array:
    """For each of some rows but the first, whether it may be left out without the one before it."""
    return np.diff(rows if table.groups is None else table.groups[rows]) != 0


def share_of_near_copies(table: TrainingTable, n_jobs: int | None) -> float:
    """Of the rows, those that nearly repeat the one before; 0 unless that flatters a quick forest."""
    rows = np.flatnonzero(table.unit_weights)
    rows = rows[_stretches(len(rows), _ROWS_READ)]
    if issparse(table.values) or len(rows) < 2 * _FEWEST_RUNS:
        return 0.0
    neighbours, strangers = _distances(table, rows)
    is_near = (neighbours < (limit := _NEAR * strangers.mean())) & _are_apart(table, rows)
    if is_near.mean() - (strangers < limit).mean() <= _SHARE_OF_NEAR_COPIES:
        return 0.0
    # A table that is merely sorted by its few features has near neighbours too, but does not need them.
    sample = dataclasses.replace(table.take_rows(rows), weights=None)
    if not table.n_classes:
        sample = dataclasses.replace(sample, target=rankdata(sample.target))
    together = dataclasses.replace(sample, groups=_join_runs(sample.groups, is_near))
    is_flattered = probe_error(together, n_jobs) > _FACTOR * probe_error(sample, n_jobs) + _MARGIN
    return float(is_near.mean()) if is_flattered else 0.0


def _distances(table: TrainingTable, rows: Array) -> tuple[Array, Array]:
    """From each row to the next, and to a random one. A column counts up to its usual difference."""
    step = -(-table.values.shape[1] // _COLUMNS_COMPARED)
    cells, has_levels = table.values[rows, ::step], table.schema.level_counts[::step] > 0
    others = np.array([cells[1:], cells[np.random.default_rng(0).permutation(len(rows))[1:]]], np.float64)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        differ = (others != cells[:-1]) & ~(np.isnan(others) & np.isnan(cells[:-1]))
        gaps = np.abs(others - cells[:-1])
        # The median of the differences that there are. Gaps are sorted last.
        ascending = np.sort(np.where(gaps[1] > 0, gaps[1], np.nan), axis=0)
        usual = ascending[(ascending > 0).sum(axis=0) // 2, np.arange(cells.shape[1])]
        neighbours, strangers = (np.fmin(gaps / np.where(has_levels, 0, usual), 1) * differ).mean(axis=2)
    return neighbours, strangers


def _join_runs(groups: Array | None, is_near: Array) -> Array:
    """New groups, that keep together both the old ones and short runs of near-copies."""
    n_rows = len(is_near) + 1
    units, links = np.arange(n_rows) if groups is None else groups, np.flatnonzero(is_near)
    run_starts = np.maximum.accumulate(np.where(is_near, 0, np.arange(1, n_rows)))
    links = links[(links + 1 - run_starts[links]) % min(_LONGEST_RUN, n_rows // _FEWEST_RUNS) != 0]
    graph = coo_array((np.ones(len(links)), (units[links], units[links + 1])), (units.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][units].astype(np.intp)


def neighbour_correlation(answers: Array, table: TrainingTable) -> float:
    """Between the residuals of neighbouring rows of different groups; 0 if it could be chance.

    A table that is merely sorted by its target shows one too. So it must also hold once the
    residuals of rows with like targets are centred.
    """
    answers = answers.reshape(len(answers), -1)
    scored = np.flatnonzero((table.unit_weights > 0) & ~np.isnan(answers[:, 0]))
    places = _stretches(len(scored), max(_RESIDUALS_READ // answers.shape[1], _ROWS_READ))
    are_pairs = _are_apart(table, scored[places])
    if (n_pairs := np.count_nonzero(are_pairs)) < 2:
        return 0.0
    residuals, by_chance = _residuals(answers, table, scored[places]), 4 / math.sqrt(n_pairs)
    found = _lag_correlation(residuals - residuals.mean(axis=0), are_pairs)
    if found > by_chance and (sets := _sorted_sets(table, scored)) is not None:
        _, sets, sizes = np.unique(sets[places], return_inverse=True, return_counts=True)
        means = csr_array((1 / sizes[sets], (sets, np.arange(len(sets))))) @ residuals
        found = min(found, _lag_correlation(residuals - means[sets], are_pairs))
    return found if found > by_chance else 0.0


def _residuals(answers: Array, table: TrainingTable, rows: Array) -> Array:
    target, residuals = table.target[rows], -answers[rows]
    if table.n_classes:
        residuals[np.arange(len(rows)), target] += 1
        return residuals
    residuals = (residuals + target[:, None]) / binary_unit(target)
    # A few wild rows that happen to be neighbours must not decide it.
    return residuals.clip(*np.quantile(residuals, [0.01, 0.99]))


def _lag_correlation(centred: Array, are_pairs: Array) -> float:
    variance = np.einsum("ij,ij->", centred, centred) / len(centred)
    products = np.einsum("ij,ij->i", centred[1:], centred[:-1])[are_pairs]
    return float(products.mean() / variance) if variance else 0.0


def _sorted_sets(table: TrainingTable, rows: Array) -> Array | None:
    """If the rows come sorted by their target, whole or site by site: a number for each set of like rows."""
    target = table.target[rows]
    rises, falls = np.flatnonzero(target[1:] > target[:-1]), np.flatnonzero(target[1:] < target[:-1])
    sites = _find_sites(table, rows, rises, falls)
    if table.n_classes:
        by_chance = len(rows) * (1 - ((np.bincount(target) / len(rows)) ** 2).sum())
        is_sorted = len(rises) + len(falls) < max(3 * table.n_classes, 0.1 * by_chance)
        like = target
    else:
        is_sorted = min(len(rises), len(falls)) <= 0.02 * max(len(rises), len(falls))
        like = np.searchsorted(np.sort(target), target) // _ROWS_ALIKE
    if sites is not None:
        return sites * (like.max() + 1) + like
    return like if is_sorted else None


def _find_sites(table: TrainingTable, rows: Array, rises: Array, falls: Array) -> Array | None:
    """Number the runs of a column that changes wherever the target's order starts again, and seldom else."""
    if issparse(table.values) or not (len(rises) and len(falls)):
        return None

    def share_changing(steps: Array) -> Array:
        steps = steps[:: -(-len(steps) // _STEPS_READ)]
        return (table.values[rows[steps]] != table.values[rows[steps + 1]]).mean(axis=0)

    at_rises, at_falls = share_changing(rises), share_changing(falls)
    fitting = (np.maximum(at_rises, at_falls) == 1) & (np.minimum(at_rises, at_falls) < 0.5)
    for column in np.flatnonzero(fitting):
        changes = (cells := table.values[rows, column])[1:] != cells[:-1]
        if changes.sum() < len(rows) / 4 and (changes[rises].all() or changes[falls].all()):
            return np.append(0, changes.cumsum())
    return None
