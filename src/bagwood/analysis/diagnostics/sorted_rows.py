"""Tell a table that is merely sorted, by its target or by a column, from one in time order.

Each function numbers the blocks of like rows that one kind of sorting would make. All are 0 without it.
"""

import math

import numpy as np
from scipy.sparse import issparse
from scipy.stats import rankdata

from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable
from bagwood.tables.values import Kind

_STEPS_READ = 50
_ROWS_IN_A_QUICK_CHECK = 12
_ROWS_OF_LIKE_TARGETS = 10
_FEWEST_ROWS_IN_A_LEVEL = 4
# A column by whose levels the rows are sorted changes at less than this fraction of the steps.
_MOST_CHANGES = 0.75
_RANGES_OF_A_SORTED_NUMBER = 30
_FEWEST_ROWS_IN_A_RANGE = 20
# A target is sorted by grades if none of those holds more than this fraction of the rows,
# and the correlation of neighbours within them is no more than this.
_LARGEST_GRADE = 0.8
_CORRELATION_IN_A_GRADE = 0.25


def blocks_by_category(
    table: TrainingTable,
    rows: Array,
    least_size: int = _FEWEST_ROWS_IN_A_LEVEL,
    kinds: tuple[Kind, ...] = ("category", "number"),
) -> Array:
    """Number the levels of the finest category by which the rows are sorted.

    Its levels hold at least `least_size` rows on average. A column of numbers may be a category's codes.
    """
    blocks = np.zeros(len(rows), np.intp)
    if issparse(table.values) or len(rows) < 2 * least_size:
        return blocks
    seldom_changes = _fraction_changing(table, rows, np.arange(len(rows) - 1)) < _MOST_CHANGES
    for column in np.flatnonzero(seldom_changes & np.isin(table.schema.kinds, kinds)):
        cells = np.nan_to_num(table.values[rows, column], nan=np.inf)
        runs = np.append(0, np.cumsum(cells[1:] != cells[:-1]))
        n_runs = runs[-1] + 1
        is_finer = n_runs > blocks[-1] + 1
        is_large_enough = n_runs <= len(rows) // least_size
        # The rows are sorted by the column if each level is one run.
        if is_finer and is_large_enough and n_runs == len(np.unique(cells)):
            blocks = runs
    return blocks


def sorted_numeric_columns(table: TrainingTable, rows: Array) -> list[int]:
    """The columns of numbers that only rise, or only fall, from row to row."""
    if issparse(table.values):
        return []
    few_rows = _evenly_spaced(rows, _ROWS_IN_A_QUICK_CHECK)
    columns = np.flatnonzero(_are_sorted(table.values[few_rows])).tolist()
    return [
        column
        for column in columns
        if table.schema.kinds[column] == "number" and _are_sorted(table.values[rows, column])
    ]


def _evenly_spaced(items: Array, most: int) -> Array:
    return items[:: math.ceil(len(items) / most)]


def _are_sorted(cells: Array) -> Array:
    never_falls = (cells[1:] >= cells[:-1]).all(axis=0)
    never_rises = (cells[1:] <= cells[:-1]).all(axis=0)
    return never_falls != never_rises


def blocks_by_number(table: TrainingTable, rows: Array) -> Array:
    """Number some ranges of the rows, if they are sorted by a column of numbers.

    A model that has learnt only part of that column's effect has residuals that move slowly with it.
    """
    if not sorted_numeric_columns(table, rows):
        return np.zeros(len(rows), np.intp)
    n_ranges = min(_RANGES_OF_A_SORTED_NUMBER, len(rows) // _FEWEST_ROWS_IN_A_RANGE)
    return np.arange(len(rows)) * n_ranges // len(rows)


def _fraction_changing(table: TrainingTable, rows: Array, steps: Array) -> Array:
    """By column, the fraction of some of these steps from a row to the next at which its value changes."""
    steps = _evenly_spaced(steps, _STEPS_READ)
    return (table.values[rows[steps]] != table.values[rows[steps + 1]]).mean(axis=0)


def blocks_by_target(table: TrainingTable, rows: Array) -> Array:
    """Number the sets of like targets, if the rows are sorted by them, whole or site by site."""
    target = table.target[rows]
    rises = np.flatnonzero(target[1:] > target[:-1])
    falls = np.flatnonzero(target[1:] < target[:-1])
    sites = _find_sites(table, rows, rises, falls)
    if table.n_classes:
        changes_by_chance = len(rows) * chance_of_different_classes(target)
        is_sorted = len(rises) + len(falls) < max(3 * table.n_classes, 0.1 * changes_by_chance)
        like_targets = target
    else:
        is_sorted = min(len(rises), len(falls)) <= 0.02 * max(len(rises), len(falls))
        like_targets = np.searchsorted(np.sort(target), target) // _ROWS_OF_LIKE_TARGETS
    if sites is not None:
        return crossed(sites, like_targets)
    if is_sorted:
        return like_targets
    return np.zeros(len(rows), np.intp) if table.n_classes else _find_grades(target)


def _find_grades(target: Array) -> Array:
    """Number the stretches whose targets all lie above, or all below, those before them."""
    for signed in target, -target:
        highest_so_far = np.maximum.accumulate(signed)
        lowest_to_come = np.minimum.accumulate(signed[::-1])[::-1]
        grades = np.append(0, np.cumsum(highest_so_far[:-1] < lowest_to_come[1:]))
        if np.bincount(grades).max() <= _LARGEST_GRADE * len(target) and _is_shuffled_within(target, grades):
            return grades
    return np.zeros(len(target), np.intp)


def _is_shuffled_within(target: Array, grades: Array) -> bool:
    """A series that wanders may never return either, but its neighbours are alike."""
    ranks = rankdata(target)
    means = np.bincount(grades, ranks) / np.bincount(grades)
    return not is_autocorrelated(ranks - means[grades], _CORRELATION_IN_A_GRADE)


def _find_sites(table: TrainingTable, rows: Array, rises: Array, falls: Array) -> Array | None:
    """Number the runs of a column that changes wherever the target's order starts again, and seldom else."""
    if issparse(table.values) or not (len(rises) and len(falls)):
        return None
    at_rises = _fraction_changing(table, rows, rises)
    at_falls = _fraction_changing(table, rows, falls)
    is_candidate = (np.maximum(at_rises, at_falls) == 1) & (np.minimum(at_rises, at_falls) < 0.5)
    for column in np.flatnonzero(is_candidate):
        cells = table.values[rows, column]
        changes = cells[1:] != cells[:-1]
        is_coarse = changes.sum() < len(rows) / _FEWEST_ROWS_IN_A_LEVEL
        if is_coarse and (changes[rises].all() or changes[falls].all()):
            return np.append(0, changes.cumsum())
    return None


def crossed(first: Array, second: Array) -> Array:
    """A number for each pair of blocks."""
    return first * (int(second.max()) + 1) + second


def is_autocorrelated(centred: Array, threshold: float) -> bool:
    """Whether the correlation of each number with the next is above the threshold."""
    return bool((centred[1:] * centred[:-1]).sum() > threshold * (centred**2).sum())


def chance_of_different_classes(target: Array) -> float:
    """For two random rows. It is the Gini impurity."""
    return 1 - ((np.bincount(target) / len(target)) ** 2).sum()
