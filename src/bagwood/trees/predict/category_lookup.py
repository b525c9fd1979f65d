"""Let many rows walk a tree with categories as they would one of numbers alone.

A walk looks up a level's position in the tree's order at every step. Here each tree first writes its
positions over the levels, in a copy of the block. That takes one look-up for each categorical column.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.format.trees import Trees, count_trees

_FEWEST_ROWS = 512
_MOST_CATEGORICAL_COLUMNS = 32


class CategoryLookup(NamedTuple):
    cells: Array  # the copy, as (n_columns, n_rows)
    columns: Array  # the categorical ones
    levels: Array  # what those held
    positions: Array  # as in `Trees`
    as_numbers: Array  # one tree's positions, with NaN for missing


def lookup_is_faster(trees: Trees, values: Array, categorical: Collection[int]) -> bool:
    n_rows, n_columns = values.shape
    if n_rows < _FEWEST_ROWS or not 0 < len(categorical) <= _MOST_CATEGORICAL_COLUMNS:
        return False
    has_few_levels = trees.positions.shape[1] <= n_rows * len(categorical)
    is_worth_copying = n_columns <= 2 * count_trees(trees)
    return has_few_levels and is_worth_copying


def new_lookup(trees: Trees, values: Array, categorical: Collection[int]) -> tuple[Trees, CategoryLookup]:
    """The trees as if they had no levels, and the copy of these rows in which that holds."""
    cells = np.array(values.T, order="C")
    columns = np.fromiter(categorical, np.int64)
    lookup = CategoryLookup(
        cells=cells,
        columns=columns,
        levels=cells[columns].astype(np.uint32),
        positions=trees.positions,
        as_numbers=np.empty(trees.positions.shape[1], cells.dtype),
    )
    return trees._replace(positions=np.empty((count_trees(trees), 0), np.uint16)), lookup


@inlined
def write_positions(lookup: CategoryLookup, tree: int) -> None:
    """Write one tree's positions over the levels in `lookup.cells`."""
    positions = lookup.positions[tree]
    as_numbers = lookup.as_numbers
    for level in range(len(positions)):
        as_numbers[level] = positions[level] if positions[level] else np.nan
    for i in range(len(lookup.columns)):
        cells = lookup.cells[lookup.columns[i]]
        levels = lookup.levels[i]
        for row in range(len(levels)):
            cells[row] = as_numbers[levels[row]]
