"""Find rows that repeat others, even where an identifier tells them apart."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from bagwood.runtime.arrays import Array
from bagwood.tables.schema import MAX_LEVELS
from bagwood.tables.training.fingerprint import hash_rows
from bagwood.tables.training.table import TrainingTable

# Up to this fraction of repeated rows is not worth reporting.
_ORDINARY_REPEATS = 0.1
# Duplicates agree on their targets, in all but this fraction of their sets.
_MAX_CONFLICTS = 0.05
# A size of set stands out if it is this many times as common as chance allows.
_PEAK_FACTOR = 5
_MIN_SETS = 10
# Rows of whole numbers and levels that repeat more often than this are a few cases, which new rows repeat.
_MAX_ROWS_PER_CASE = 5
# A table with fewer columns, none of which has more values, has so few cases that rows collide by chance.
_MANY_COLUMNS = 30
_FEW_VALUES = 10
_MAX_IDENTIFIERS = 3
_SAMPLED_ROWS = 64
_SHARE_OF_A_LARGE_SET = 0.01
_ROWS_TO_FIND_LARGE_SETS = 5000


class Duplicates(NamedTuple):
    fraction: float  # of rows that repeat one of another group
    identifiers: list[int]  # the columns in which they may differ
    sets: Array  # by row, a number that is the same for rows with equal features
    originals: Array  # the rows that repeat no earlier one


def find_duplicates(table: TrainingTable) -> Duplicates | None:
    """None if there are few, or if columns of few values explain them."""
    rows = np.flatnonzero(table.relative_weights)
    if _differ_in_a_measurement(table, rows):
        return None
    identifiers = _find_identifiers(table, rows)
    values = np.delete(table.values, identifiers, axis=1) if identifiers else table.values
    feature_hashes = hash_rows(values, rows)
    repeated_fraction = _fraction_of_repeats(table, rows, feature_hashes)
    if repeated_fraction <= _ORDINARY_REPEATS:
        return None
    n_sets = _count_distinct(feature_hashes)
    if n_sets < _MIN_SETS:
        return None
    has_decimals, has_many_cases = _describe_cells(table, identifiers, rows)
    if not has_decimals and len(rows) > _MAX_ROWS_PER_CASE * n_sets:
        return None
    row_hashes = feature_hashes + _hash_targets(table, rows)
    if not _is_pasted(row_hashes):
        # Rows that collide by chance would collide in independent columns too.
        shuffled = np.random.default_rng(0).permutation(rows)
        by_chance = _fraction_of_repeats(table, shuffled, hash_rows(values, shuffled, rotates_columns=True))
        if not has_many_cases or repeated_fraction - by_chance <= _ORDINARY_REPEATS:
            return None
        is_measured_again = has_decimals and _is_pasted(feature_hashes)
        if not (is_measured_again or _targets_agree(feature_hashes, row_hashes)):
            return None
    sets = np.arange(len(table.target), dtype=np.uint64)
    sets[rows] = feature_hashes
    first_of_each = np.unique(row_hashes, return_index=True)[1]
    return Duplicates(
        fraction=repeated_fraction, identifiers=identifiers, sets=sets, originals=rows[first_of_each]
    )


def with_duplicates_grouped(table: TrainingTable) -> TrainingTable | None:
    """The table with each set of duplicates in one group. None if it has none, or too few groups then."""
    duplicates = find_duplicates(table)
    if duplicates is None:
        return None
    grouped = table.with_sets_together(duplicates.sets)
    return grouped if grouped.n_units >= _MIN_SETS else None


def number_large_sets(table: TrainingTable) -> Array | None:
    """By row, its set of equal rows, from 1; or 0 if that set is small. None if every set is.

    A column or two of categories give such sets, with no row being a copy.
    """
    values = table.values if table.usable_columns is None else table.values[:, table.usable_columns]
    n_rows = len(table.target)
    # A sample rules out most tables.
    for rows in np.arange(0, n_rows, n_rows // _ROWS_TO_FIND_LARGE_SETS + 1), np.arange(n_rows):
        _, sets, sizes = np.unique(hash_rows(values, rows), return_inverse=True, return_counts=True)
        is_large = sizes >= max(_SHARE_OF_A_LARGE_SET * len(rows), 2)
        if not is_large.any():
            return None
    return (is_large.cumsum() * is_large)[sets]


def _sample_cells(table: TrainingTable, rows: Array) -> Any:
    """The cells of a few evenly spaced rows."""
    return table.values[rows[:: math.ceil(len(rows) / _SAMPLED_ROWS)]]


def _describe_cells(table: TrainingTable, identifiers: list[int], rows: Array) -> tuple[bool, bool]:
    """From a sample: whether any number is not whole, and whether the columns could make many cases."""
    cells = _sample_cells(table, rows)
    has_many_columns = cells.shape[1] >= _MANY_COLUMNS
    if issparse(cells):
        has_decimals = bool((cells.data % 1).any())
        return has_decimals, has_decimals or has_many_columns
    is_number = table.schema.level_counts == 0
    is_number[identifiers] = False
    numbers = np.sort(cells[:, is_number], axis=0)
    has_decimals = bool((numbers > np.floor(numbers)).any())
    max_distinct = 1 + (numbers[1:] > numbers[:-1]).sum(axis=0).max(initial=0)
    return has_decimals, bool(has_decimals or max_distinct > _FEW_VALUES or has_many_columns)


def _targets_agree(feature_hashes: Array, row_hashes: Array) -> bool:
    """Rows that collide by chance differ in their targets at times."""
    set_sizes = np.unique(feature_hashes, return_counts=True)[1]
    n_conflicts = _count_distinct(row_hashes) - len(set_sizes)
    return bool(n_conflicts < _MAX_CONFLICTS * (set_sizes > 1).sum())


def _hash_targets(table: TrainingTable, rows: Array) -> Array:
    """The shift and the factor keep a target from hashing as the same value in the first feature does."""
    return hash_rows(table.target.reshape(len(table.target), -1) + 0.5, rows) * np.uint64(3)


def _fraction_of_repeats(table: TrainingTable, rows: Array, hashes: Array) -> float:
    """The fraction of the rows that repeat one of another group."""
    if table.groups is None:
        return 1 - _count_distinct(hashes) / len(rows)
    by_group = hashes + table.groups[rows].astype(np.uint64)
    return (_count_distinct(by_group) - _count_distinct(hashes)) / len(rows)


def _is_pasted(hashes: Array) -> bool:
    """Whether sets of equal rows of one size stand out, as pasting a block of rows leaves them.

    Let f(k) count the sets of size k. If rows are drawn independently, however unevenly, then on average
    k f(k)² <= (k + 1) f(k - 1) f(k + 1).
    """
    set_sizes = np.unique(hashes, return_counts=True)[1]
    counts = np.append(np.bincount(set_sizes), 0)
    sizes = np.arange(2, len(counts) - 1)
    by_chance = (sizes + 1) * (counts[sizes - 1] + 1.0) * (counts[sizes + 1] + 1)
    stands_out = (sizes * counts[sizes] ** 2.0 > _PEAK_FACTOR * by_chance) & (counts[sizes] >= _MIN_SETS)
    n_repeats = (counts[sizes] * (sizes - 1))[stands_out].sum()
    return bool(n_repeats > _ORDINARY_REPEATS * len(hashes))


def _differ_in_a_measurement(table: TrainingTable, rows: Array) -> bool:
    """One column of decimals can show that few rows are equal, with no need to read the others."""
    if issparse(table.values):
        return False
    first_row = table.values[rows[0]]
    is_decimal = first_row > np.floor(first_row)
    column = int(np.argmax(is_decimal))
    if not is_decimal[column] or table.schema.kinds[column] != "number":
        return False
    return _count_distinct(table.values[rows, column]) >= (1 - _ORDINARY_REPEATS) * len(rows)


def _count_distinct(numbers: Array) -> int:
    """Sorting is several times as fast as the hashing of `numpy.unique`. All NaNs count as one."""
    ascending = np.sort(numbers)
    return 1 + int(np.count_nonzero((ascending[1:] != ascending[:-1]) & ~np.isnan(ascending[:-1])))


def _find_identifiers(table: TrainingTable, rows: Array) -> list[int]:
    """Labels, times or whole numbers that hardly ever repeat, if the table has only a few such columns."""
    if issparse(table.values):
        return []
    found = (column for column in _possible_identifiers(table, rows) if _hardly_repeats(table, rows, column))
    identifiers = list(itertools.islice(found, _MAX_IDENTIFIERS + 1))
    are_few = len(identifiers) <= min(_MAX_IDENTIFIERS, len(table.schema.kinds) // 2)
    return identifiers if are_few else []


def _possible_identifiers(table: TrainingTable, rows: Array) -> list[int]:
    """The categorical columns, and the times and whole numbers that seldom repeat in a sample."""
    schema = table.schema
    sample = _sample_cells(table, rows)
    is_discrete = (sample == np.floor(sample)).all(axis=0)
    is_discrete[[column for column, kind in enumerate(schema.kinds) if kind != "number"]] = True
    columns = np.flatnonzero(is_discrete)
    if not len(columns):
        return []
    ascending = np.sort(sample[:, columns], axis=0)
    repeated_fractions = (ascending[1:] == ascending[:-1]).sum(axis=0) / len(sample)
    is_categorical = schema.level_counts[columns] > 0
    return columns[is_categorical | (repeated_fractions < 2 * _ORDINARY_REPEATS)].tolist()


def _hardly_repeats(table: TrainingTable, rows: Array, column: int) -> bool:
    min_distinct = (1 - _ORDINARY_REPEATS) * len(rows)
    n_levels = table.schema.level_counts[column]
    if n_levels:
        return n_levels >= min(min_distinct, MAX_LEVELS)
    return _count_distinct(table.values[rows, column]) >= min_distinct
