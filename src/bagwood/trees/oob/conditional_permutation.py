"""Conditional permutation importance (Strobl et al. 2008): a row's donor is in its own cell of a grid.

A feature is permuted only among rows that are alike in the features related to it, so it gets no credit for
what they predict. The grid is made by the tree's own cuts on those features. All the cuts of a full tree
would leave each row alone in its cell, and every importance at zero. So they are taken from the root down,
for as long as cells keep a few rows each.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.tables.matrix import Matrix, cell
from bagwood.trees.format.nodes import feature_of, goes_right, is_split, left_child
from bagwood.trees.oob.feature_association import RELATED
from bagwood.trees.oob.rows import OOBData

_MOST_CUTS = 64
_ROWS_IN_A_CELL = 4
_NONE = -1


class ConditioningGrid(NamedTuple):
    """For one tree. Places and slots are those of `permutation_importance.py`."""

    related: Array  # (n_groups, n_features), from `relate`
    donors: Array  # by slot and place, the donor's place; empty: the permutation is not conditional
    splits: Array  # breadth first
    cell_of: Array  # by place
    by_cell: Array  # scratch memory


def new_grid(related: Array | None, oob_mask: Array, n_slots: int, n_nodes: int) -> ConditioningGrid:
    if related is None:
        related = np.empty((0, 0), np.uint8)
        n_places = n_slots = n_nodes = 0
    else:
        n_places = int(np.bitwise_count(oob_mask).sum(axis=1).max())
    return ConditioningGrid(
        related=related,
        donors=np.empty((n_slots, n_places), np.uint32),
        splits=np.empty(n_nodes, np.int64),
        cell_of=np.empty(n_places, np.uint32),
        by_cell=np.empty(2 * n_places, np.int32),
    )


@inlined
def choose_donors_in_cells(
    data: OOBData, tree: int, rows: Array, shuffled: Array, groups: Array, grid: ConditioningGrid, stop: Array
) -> None:
    """Fill `grid.donors` for each of the `groups` that the tree tests. The tree must have a split."""
    nodes = data.trees.nodes
    positions = data.trees.positions[tree]
    n_splits = _list_splits(nodes, data.trees.node_starts[tree], grid.splits)
    for slot in range(len(groups)):
        for place in range(len(rows)):
            grid.cell_of[place] = 0
        n_cells = 1
        n_cuts = 0
        for index in grid.splits[:n_splits]:
            is_fine_enough = n_cuts == _MOST_CUTS or n_cells * _ROWS_IN_A_CELL > len(rows)
            if is_fine_enough or stop[0]:
                break
            if grid.related[groups[slot], feature_of(nodes[index])] == RELATED:
                n_cells = _cut_cells(data.matrix, nodes, index, positions, rows, grid, n_cells)
                n_cuts += 1
        _cycle_within_cells(shuffled, grid, len(rows), grid.donors[slot])


@inlined
def _list_splits(nodes: Array, root: int, splits: Array) -> int:
    """List a tree's splits breadth first. Gives their number."""
    splits[0] = root
    n_splits = 1
    n_read = 0
    while n_read < n_splits:
        index = splits[n_read]
        left = left_child(nodes[index], index)
        n_read += 1
        for child in range(left, left + 2):
            splits[n_splits] = child  # A leaf is overwritten by the next node.
            n_splits += is_split(nodes[child])
    return n_splits


@inlined
def _cut_cells(
    matrix: Matrix,
    nodes: Array,
    index: int,
    positions: Array,
    rows: Array,
    grid: ConditioningGrid,
    n_cells: int,
) -> int:
    """Cut every cell in two by one split. Gives the number of new cells: the halves that hold a row."""
    node = nodes[index]
    feature = feature_of(node)
    cell_of_half = grid.by_cell
    for half in range(2 * n_cells):
        cell_of_half[half] = _NONE
    n_new_cells = 0
    for place in range(len(rows)):
        side = goes_right(node, positions, np.float64(cell(matrix, rows[place], feature)))
        its_half = unsigned(2 * grid.cell_of[place] + side)
        if cell_of_half[its_half] == _NONE:
            cell_of_half[its_half] = n_new_cells
            n_new_cells += 1
        grid.cell_of[place] = cell_of_half[its_half]
    return n_new_cells


@inlined
def _cycle_within_cells(shuffled: Array, grid: ConditioningGrid, n_rows: int, donors: Array) -> None:
    """In shuffled order, each row's donor is the one before it in its cell, and the first's is the last."""
    previous = grid.by_cell
    for i in range(n_rows):
        previous[grid.cell_of[shuffled[i]]] = shuffled[i]
    for i in range(n_rows):
        place = shuffled[i]
        its_cell = grid.cell_of[place]
        donors[place] = previous[its_cell]
        previous[its_cell] = place
