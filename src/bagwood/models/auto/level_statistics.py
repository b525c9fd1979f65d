"""Derived columns that give the count and the mean target of a row's level, or of its pair of levels.

A row that is learnt gets them from the other folds of the learnt rows, so it never sees its own target.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import TrainingTable

# Above every level's number, so that each pair has a key of its own.
KEY_BASE = 2**31
# A mean is shrunk as if its level had this many more rows of the overall mean.
_PRIOR_ROWS = 5.0


class LevelStatistics(NamedTuple):
    columns: Sequence[int]  # one or two
    keys: Array  # sorted: those of the levels, or pairs, that were learnt
    statistics: Array  # by key, its count and its mean less the overall one. An unknown key has zeros.

    def compute(self, values: Array) -> Array:
        keys = keys_of(values, self.columns)
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return self.statistics[places] * (self.keys[places] == keys)[:, None]

    def to_arrays(self) -> dict[str, Array]:
        return {"keys": self.keys, "statistics": self.statistics}

    @classmethod
    def from_stored(
        cls, columns: list[int], arrays: Mapping[str, Array], schema: Schema
    ) -> "LevelStatistics":
        are_categories = all(type(column) is int and column in schema.levels for column in columns)
        require(are_categories and len(columns) in (1, 2), "it has statistics of levels that it lacks")
        keys = stored_array(arrays, "keys", np.int64, (None,), 0)
        require(len(keys), "its statistics have no levels")
        return cls(columns, keys, stored_array(arrays, "statistics", np.float64, (len(keys), 2)))


def keys_of(values: Array, columns: Sequence[int]) -> Array:
    return values[:, columns[0]].astype(np.int64) * KEY_BASE + values[:, columns[-1]].astype(np.int64)


def learn_level_statistics(
    table: TrainingTable, columns: Sequence[int], rows: Array, inner_folds: Array
) -> tuple[LevelStatistics, Array]:
    """Those of some rows, and each of these rows' own. `inner_folds` numbers a fold for each."""
    keys, places = np.unique(keys_of(table.values, columns)[rows], return_inverse=True)
    weights = table.relative_weights[rows]
    weights = weights / weights.mean()
    residuals = table.target[rows] - np.average(table.target[rows], weights=weights)
    n_folds = int(inner_folds.max()) + 1
    cells = places * n_folds + inner_folds
    by_fold = np.stack(
        [np.bincount(cells, terms, len(keys) * n_folds) for terms in (weights, weights * residuals)], axis=1
    ).reshape(len(keys), n_folds, 2)
    sums = by_fold.sum(axis=1)
    of_other_folds = sums[places] - by_fold[places, inner_folds]
    # Those lack a fold of the rows, so a new row's count is made smaller to match.
    fraction = max(n_folds - 1, 1) / n_folds
    return LevelStatistics(columns, keys, _statistics(sums * fraction)), _statistics(of_other_folds)


def _statistics(sums: Array) -> Array:
    counts, residuals = sums.T
    return np.column_stack([counts, residuals / (counts + _PRIOR_ROWS)])
