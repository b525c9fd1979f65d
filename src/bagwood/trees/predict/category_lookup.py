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

_FEWEST_ROWS, _MOST_CATEGORIES = 512, 32


class Placing(NamedTuple):
    cells: Array  # the copy, by column and row
    columns: Array  # the categorical ones
    levels: Array  # what those held
    positions: Array  # as in `Trees`
    as_numbers: Array  # one tree's positions, with NaN for a gap


def placing_pays(trees: Trees, values: Array, categorical: Collection[int]) -> bool:
    (n_rows, n_columns), n_levels = values.shape, trees.positions.shape[1]
    has_few = 0 < len(categorical) <= _MOST_CATEGORIES and n_levels <= n_rows * len(categorical)
    return has_few and n_rows >= _FEWEST_ROWS and n_columns <= 2 * count_trees(trees)


def new_placing(trees: Trees, values: Array, categorical: Collection[int]) -> tuple[Trees, Placing]:
    """The trees as if they had no levels, and what makes that so for these rows."""
    cells, columns = np.array(values.T, order="C"), np.fromiter(categorical, np.int64)
    as_numbers = np.empty(trees.positions.shape[1], cells.dtype)
    return (
        trees._replace(positions=np.empty((count_trees(trees), 0), np.uint16)),
        Placing(cells, columns, cells[columns].astype(np.uint32), trees.positions, as_numbers),
    )


@inlined
def place_levels(placing: Placing, tree: int) -> None:
    as_numbers, positions = placing.as_numbers, placing.positions[tree]
    for level in range(len(positions)):
        as_numbers[level] = positions[level] if positions[level] else np.nan
    for i in range(len(placing.columns)):
        cells, levels = placing.cells[placing.columns[i]], placing.levels[i]
        for row in range(len(levels)):
            cells[row] = as_numbers[levels[row]]
