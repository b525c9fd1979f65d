"""Tell a table that is merely sorted, by its target or by a column, from one in time order."""

import numpy as np
from scipy.sparse import issparse
from scipy.stats import rankdata

from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable
from bagwood.tables.values import Kind

_STEPS_READ, _ROWS_ALIKE, _ROWS_AT_A_GLANCE = 50, 10, 12
_FEWEST_ROWS_IN_A_LEVEL = 4
_RANGES_OF_A_SORTED_NUMBER, _FEWEST_ROWS_IN_A_RANGE = 30, 20
# A target is sorted by grades if none of those holds more than this share of the rows.
_LARGEST_GRADE = 0.8
_LIKE_NEIGHBOURS = 0.25


def blocks_by_category(
    table: TrainingTable,
    rows: Array,
    least_size: int = _FEWEST_ROWS_IN_A_LEVEL,
    kinds: tuple[Kind, ...] = ("category", "number"),
) -> Array:
    """Number the levels of the finest category by which the rows are sorted. All are 0 if there is none.

    Its levels hold at least `least_size` rows on average. A column of numbers may be a category's codes.
    """
    blocks = np.zeros(len(rows), np.intp)
    if issparse(table.values) or len(rows) < 2 * least_size:
        return blocks
    seldom_changes = _share_changing(table, rows, np.arange(len(rows) - 1)) < 0.75
    for column in np.flatnonzero(seldom_changes & np.isin(table.schema.kinds, kinds)):
        cells = np.nan_to_num(table.values[rows, column], nan=np.inf)
        runs = np.append(0, np.cumsum(cells[1:] != cells[:-1]))
        n_runs = runs[-1] + 1
        if blocks[-1] + 1 < n_runs <= len(rows) // least_size and n_runs == len(np.unique(cells)):
            blocks = runs
    return blocks


def sorted_numbers(table: TrainingTable, rows: Array) -> list[int]:
    """The columns of numbers that only rise, or only fall, from row to row."""
    if issparse(table.values):
        return []
    glance = table.values[rows[:: -(-len(rows) // _ROWS_AT_A_GLANCE)]]
    columns = np.flatnonzero(_are_sorted(glance)).tolist()
    return [
        column
        for column in columns
        if table.schema.kinds[column] == "number" and _are_sorted(table.values[rows, column])
    ]


def _are_sorted(cells: Array) -> Array:
    never_falls, never_rises = (cells[1:] >= cells[:-1]).all(axis=0), (cells[1:] <= cells[:-1]).all(axis=0)
    return never_falls != never_rises


def blocks_by_number(table: TrainingTable, rows: Array) -> Array:
    """Number some ranges of the rows, if they are sorted by a column of numbers. Else all are 0.

    A model that has learnt only part of that column's effect has residuals that move slowly with it.
    """
    n_ranges = min(_RANGES_OF_A_SORTED_NUMBER, len(rows) // _FEWEST_ROWS_IN_A_RANGE)
    return np.arange(len(rows)) * (n_ranges if sorted_numbers(table, rows) else 0) // len(rows)


def _share_changing(table: TrainingTable, rows: Array, steps: Array) -> Array:
    """By column, the share of some of these steps from a row to the next at which its value changes."""
    steps = steps[:: -(-len(steps) // _STEPS_READ)]
    return (table.values[rows[steps]] != table.values[rows[steps + 1]]).mean(axis=0)


def blocks_by_target(table: TrainingTable, rows: Array) -> Array:
    """Number the sets of like targets, if the rows are sorted by them, whole or site by site. Else all 0."""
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
        return crossed(sites, like)
    if is_sorted:
        return like
    return np.zeros(len(rows), np.intp) if table.n_classes else _find_grades(target)


def _find_grades(target: Array) -> Array:
    """Number the stretches whose targets all lie above, or all below, those before them. Else all are 0."""
    for signed in target, -target:
        highest_so_far, lowest_to_come = (
            np.maximum.accumulate(signed),
            np.minimum.accumulate(signed[::-1])[::-1],
        )
        grades = np.append(0, np.cumsum(highest_so_far[:-1] < lowest_to_come[1:]))
        if np.bincount(grades).max() <= _LARGEST_GRADE * len(target) and _is_shuffled_within(target, grades):
            return grades
    return np.zeros(len(target), np.intp)


def _is_shuffled_within(target: Array, grades: Array) -> bool:
    """A series that wanders may never return either, but its neighbours are alike."""
    ranks = rankdata(target)
    centred = ranks - (np.bincount(grades, ranks) / np.bincount(grades))[grades]
    return bool((centred[1:] * centred[:-1]).sum() <= _LIKE_NEIGHBOURS * (centred**2).sum())


def _find_sites(table: TrainingTable, rows: Array, rises: Array, falls: Array) -> Array | None:
    """Number the runs of a column that changes wherever the target's order starts again, and seldom else."""
    if issparse(table.values) or not (len(rises) and len(falls)):
        return None
    at_rises, at_falls = _share_changing(table, rows, rises), _share_changing(table, rows, falls)
    fitting = (np.maximum(at_rises, at_falls) == 1) & (np.minimum(at_rises, at_falls) < 0.5)
    for column in np.flatnonzero(fitting):
        changes = (cells := table.values[rows, column])[1:] != cells[:-1]
        is_coarse = changes.sum() < len(rows) / _FEWEST_ROWS_IN_A_LEVEL
        if is_coarse and (changes[rises].all() or changes[falls].all()):
            return np.append(0, changes.cumsum())
    return None


def crossed(first: Array, second: Array) -> Array:
    """A number for each pair of blocks."""
    return first * (int(second.max()) + 1) + second
