"""Find rows that repeat others, even where an identifier tells them apart."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from bagwood.runtime.arrays import Array
from bagwood.tables.schema import MAX_LEVELS
from bagwood.tables.training.fingerprint import hash_rows
from bagwood.tables.training.table import TrainingTable

_SHARE_OF_COPIES, _SHARE_AT_ODDS = 0.1, 0.05
# A size of set stands out if it is this many times as common as chance allows.
_PEAK = 5
_FEWEST_SETS = 10
# Whole numbers and levels that repeat more often than this are a few cases, which new rows repeat too.
_MOST_COPIES_OF_A_CASE = 5
# A table with fewer columns, none of which has more values, has so few cases that rows meet by chance.
_MANY_COLUMNS, _FEW_VALUES = 30, 10
_MOST_IDENTIFIERS, _ROWS_AT_A_GLANCE = 3, 64


class Duplicates(NamedTuple):
    share: float  # of the rows, that repeat one of another group
    identifiers: list[int]  # the columns in which they may differ
    sets: Array  # by row, a number that it shares with the rows of equal features
    originals: Array  # the rows that repeat no earlier one


def find_duplicates(table: TrainingTable) -> Duplicates | None:
    """None if there are few, or if columns of few values explain them."""
    rows = np.flatnonzero(table.relative_weights)
    if _differ_in_a_measurement(table, rows):
        return None
    identifiers = _identifiers(table, rows)
    values = np.delete(table.values, identifiers, axis=1) if identifiers else table.values
    features = hash_rows(values, rows, False)
    share = _share_of_repeats(table, rows, features)
    if share <= _SHARE_OF_COPIES or (n_sets := _count_distinct(features)) < _FEWEST_SETS:
        return None
    has_fractions, has_many_cases = _describe_cells(table, identifiers, rows)
    if not has_fractions and len(rows) > _MOST_COPIES_OF_A_CASE * n_sets:
        return None
    whole_rows = features + _hash_targets(table, rows)
    if not _is_pasted(whole_rows):
        # Rows that meet by chance would meet in independent columns too.
        shuffled = np.random.default_rng(0).permutation(rows)
        by_chance = _share_of_repeats(table, shuffled, hash_rows(values, shuffled, True))
        if not has_many_cases or share - by_chance <= _SHARE_OF_COPIES:
            return None
        is_measured_again = has_fractions and _is_pasted(features)
        if not (is_measured_again or _targets_agree(features, whole_rows)):
            return None
    sets = np.arange(len(table.target), dtype=np.uint64)
    sets[rows] = features
    return Duplicates(share, identifiers, sets, rows[np.unique(whole_rows, return_index=True)[1]])


def with_duplicates_grouped(table: TrainingTable) -> TrainingTable | None:
    """The table with each set of copies in one group. None if it has no copies, or too few groups then."""
    if duplicates := find_duplicates(table):
        grouped = table.with_sets_together(duplicates.sets)
        if grouped.n_units >= _FEWEST_SETS:
            return grouped
    return None


def _describe_cells(table: TrainingTable, identifiers: list[int], rows: Array) -> tuple[bool, bool]:
    """From a glance at the numbers: whether any is a fraction, and whether they could make many cases."""
    cells: Any = table.values[rows[:: -(-len(rows) // _ROWS_AT_A_GLANCE)]]
    if issparse(cells):
        has_fractions = bool((cells.data % 1).any())
        return has_fractions, has_fractions or cells.shape[1] >= _MANY_COLUMNS
    is_number = table.schema.level_counts == 0
    is_number[identifiers] = False
    numbers = np.sort(cells[:, is_number], axis=0)
    has_fractions = bool((numbers > np.floor(numbers)).any())
    most_values = 1 + (numbers[1:] > numbers[:-1]).sum(axis=0).max(initial=0)
    return has_fractions, bool(has_fractions or most_values > _FEW_VALUES or cells.shape[1] >= _MANY_COLUMNS)


def _targets_agree(features: Array, whole_rows: Array) -> bool:
    """Rows that meet by chance differ in their targets at times."""
    set_sizes = np.unique(features, return_counts=True)[1]
    n_at_odds = _count_distinct(whole_rows) - len(set_sizes)
    return bool(n_at_odds < _SHARE_AT_ODDS * (set_sizes > 1).sum())


def _hash_targets(table: TrainingTable, rows: Array) -> Array:
    return hash_rows(table.target[:, None] + 0.5, rows, False) * np.uint64(3)


def _share_of_repeats(table: TrainingTable, rows: Array, hashes: Array) -> float:
    """Of the rows, those that repeat one of another group."""
    if table.groups is None:
        return 1 - _count_distinct(hashes) / len(rows)
    by_group = hashes + table.groups[rows].astype(np.uint64)
    return (_count_distinct(by_group) - _count_distinct(hashes)) / len(rows)


def _is_pasted(hashes: Array) -> bool:
    """Whether sets of equal rows of one size stand out, as pasting leaves them.

    If rows are drawn independently, however unevenly, the counts f of sets of each size k keep
    k f(k)² <= (k + 1) f(k - 1) f(k + 1), on average.
    """
    counts = np.append(np.bincount(np.unique(hashes, return_counts=True)[1]), 0)
    sizes = np.arange(2, len(counts) - 1)
    by_chance = (sizes + 1) * (counts[sizes - 1] + 1.0) * (counts[sizes + 1] + 1)
    stands_out = (sizes * counts[sizes] ** 2.0 > _PEAK * by_chance) & (counts[sizes] >= _FEWEST_SETS)
    n_repeats = (counts[sizes] * (sizes - 1))[stands_out].sum()
    return bool(n_repeats > _SHARE_OF_COPIES * len(hashes))


def _differ_in_a_measurement(table: TrainingTable, rows: Array) -> bool:
    """One column of fractions can show that few rows are equal, with no need to read the others."""
    if issparse(table.values):
        return False
    first_row = table.values[rows[0]]
    column = int(np.argmax(first_row > np.floor(first_row)))
    if table.schema.kinds[column] != "number" or not first_row[column] > np.floor(first_row[column]):
        return False
    return _count_distinct(table.values[rows, column]) >= (1 - _SHARE_OF_COPIES) * len(rows)


def _count_distinct(numbers: Array) -> int:
    """Sorting is several times as fast as the hashing of `numpy.unique`. All gaps count as one."""
    ascending = np.sort(numbers)
    return 1 + int(np.count_nonzero((ascending[1:] != ascending[:-1]) & ~np.isnan(ascending[:-1])))


def _identifiers(table: TrainingTable, rows: Array) -> list[int]:
    """Labels, times or whole numbers that hardly ever repeat, if the table has only a few such columns."""
    if issparse(table.values):
        return []
    schema, n_distinct = table.schema, (1 - _SHARE_OF_COPIES) * len(rows)
    some = table.values[rows[:: -(-len(rows) // _ROWS_AT_A_GLANCE)]]
    is_whole = (some == np.floor(some)).all(axis=0)
    is_whole[[column for column, kind in enumerate(schema.kinds) if kind != "number"]] = True
    if not len(columns := np.flatnonzero(is_whole)):
        return []
    ascending = np.sort(some[:, columns], axis=0)
    repeats = (ascending[1:] == ascending[:-1]).sum(axis=0) / len(some)
    found = (
        column
        for column in columns[(repeats < 2 * _SHARE_OF_COPIES) | (schema.level_counts[columns] > 0)].tolist()
        if (
            schema.level_counts[column] >= min(n_distinct, MAX_LEVELS)
            if schema.level_counts[column]
            else _count_distinct(table.values[rows, column]) >= n_distinct
        )
    )
    identifiers = list(itertools.islice(found, _MOST_IDENTIFIERS + 1))
    return identifiers if len(identifiers) <= min(_MOST_IDENTIFIERS, len(schema.kinds) // 2) else []
