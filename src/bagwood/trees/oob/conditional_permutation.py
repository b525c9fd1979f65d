"""Donors for conditional importance (Strobl et al. 2008): a row borrows from one in its own cell.

The cells are made by the tree's own cuts on related features. All the cuts of a full tree would
leave each row alone in its cell, and every importance at zero. So they are taken from the root
down, for as long as cells keep a few rows each.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.tables.matrix import cell
from bagwood.trees.format.nodes import FLAG_BITS
from bagwood.trees.oob.feature_association import RELATED
from bagwood.trees.oob.rows import OOBData
from bagwood.trees.predict.traverse import goes_right

_MOST_CUTS = 64
_ROWS_IN_A_CELL = 4
_NONE = -1


class Cells(NamedTuple):
    related: Array  # by group and feature, the verdicts of `relate`
    donors: Array  # by slot and place among the left-out rows, the donor's place; empty: no cells
    by_depth: Array  # the tree's splits
    cell_of: Array  # by place
    by_cell: Array


def new_cells(related: Array | None, marks: Array, n_slots: int, n_nodes: int) -> Cells:
    n_rows = int(np.bitwise_count(marks).sum(axis=1).max())
    if related is None:
        related, n_rows, n_slots, n_nodes = np.empty((0, 0), np.uint8), 0, 0, 0
    return Cells(
        related,
        np.empty((n_slots, n_rows), np.uint32),
        np.empty(n_nodes, np.int64),
        np.empty(n_rows, np.uint32),
        np.empty(2 * n_rows, np.int32),
    )


@inlined
def _cut_cells(study: OOBData, tree: int, index: int, rows: Array, cells: Cells, n_cells: int) -> int:
    """Cut every cell by one split, and number the parts that hold a row. Gives their number."""
    feature, n_parts = study.trees.nodes[index].feature_and_flags >> FLAG_BITS, 0
    for part in range(2 * n_cells):
        cells.by_cell[part] = _NONE
    for place in range(len(rows)):
        side = goes_right(study.trees, tree, index, np.float64(cell(study.matrix, rows[place], feature)))
        part = unsigned(2 * cells.cell_of[place] + side)
        if cells.by_cell[part] == _NONE:
            cells.by_cell[part] = n_parts
            n_parts += 1
        cells.cell_of[place] = cells.by_cell[part]
    return n_parts


@inlined
def _pass_round(shuffled: Array, cells: Cells, n_rows: int, donors: Array) -> None:
    """In shuffled order, each row borrows from the one before it in its cell, and the first from the last."""
    for i in range(n_rows):
        cells.by_cell[cells.cell_of[shuffled[i]]] = shuffled[i]
    for i in range(n_rows):
        its_cell = cells.cell_of[shuffled[i]]
        donors[shuffled[i]], cells.by_cell[its_cell] = cells.by_cell[its_cell], shuffled[i]


@inlined
def choose_donors_in_cells(
    study: OOBData, tree: int, rows: Array, shuffled: Array, groups: Array, cells: Cells, stop: Array
) -> None:
    nodes, n_splits = study.trees.nodes, 1
    cells.by_depth[0], n_read = study.trees.node_starts[tree], 0
    while n_read < n_splits:
        left = cells.by_depth[n_read] + nodes[cells.by_depth[n_read]].left_offset
        n_read += 1
        for child in range(left, left + 2):
            cells.by_depth[n_splits] = child
            n_splits += nodes[child].left_offset > 0
    for slot in range(len(groups)):
        for place in range(len(rows)):
            cells.cell_of[place] = 0
        n_cells, n_cuts = 1, 0
        for index in cells.by_depth[:n_splits]:
            if n_cuts == _MOST_CUTS or n_cells * _ROWS_IN_A_CELL > len(rows) or stop[0]:
                break
            if cells.related[groups[slot], nodes[index].feature_and_flags >> FLAG_BITS] == RELATED:
                n_cells, n_cuts = _cut_cells(study, tree, index, rows, cells, n_cells), n_cuts + 1
        _pass_round(shuffled, cells, len(rows), cells.donors[slot])
