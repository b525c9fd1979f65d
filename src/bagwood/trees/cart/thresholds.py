"""Write a split, and later its threshold.

A threshold lies midway between the values on each side of the cut, and looking those up would stall the
grower on memory. So it leaves their two rows in the threshold's place, as `below << 32 | above`, and
`place_thresholds` fetches the values for whole trees at once.
"""

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import where
from bagwood.tables.matrix import Matrix, cell
from bagwood.trees.cart.missing_values import PRESENT_VERSUS_MISSING
from bagwood.trees.cart.params import RANDOM_CUT
from bagwood.trees.cart.split import Split
from bagwood.trees.cart.workspace import CartData, Record
from bagwood.trees.format.nodes import (
    feature_of,
    is_categorical,
    is_split,
    split_flags,
    threshold_between,
    write_split,
)
from bagwood.trees.ranks.ranked_rows import MISSING, ROW_MASK, rank_of, row_of
from bagwood.trees.ranks.table import has_levels


@inlined
def record_split(
    tree: Record,
    nodes: Array,
    pending: Record,
    data: CartData,
    cuts: int,
    split: Split,
    below: int,
    above: int,
) -> int:
    """Write a node's split, and give the index of its left child. Both children are yet to be written.

    `below` and `above` are the ranked rows that lie nearest to the cut.
    """
    categorical = has_levels(data.table, split.feature)
    if rank_of(above) == MISSING:
        threshold = PRESENT_VERSUS_MISSING
    elif cuts == RANDOM_CUT:
        threshold = split.threshold
    elif categorical:
        threshold = (rank_of(below) + rank_of(above)) / 2 + 1  # A position is a rank plus 1.
    else:
        threshold = _rows_as_threshold(data.row_data.table_rows, row_of(below), row_of(above))
    left = tree.n_nodes
    tree.n_nodes += 2
    flags = split_flags(categorical, not split.missing_left)
    write_split(nodes[pending.index], left - pending.index, split.feature, flags, threshold)
    return left


@inlined
def _rows_as_threshold(table_rows: Array, below: int, above: int) -> float:
    if len(table_rows):  # These are rows of a cache block.
        below, above = signed(table_rows[unsigned(below)]), signed(table_rows[unsigned(above)])
    return signed(below << 32 | above).view(np.float64)


@kernel
def place_thresholds(nodes: Array, matrix: Matrix) -> None:
    """Replace each pair of rows by the midpoint of their values. Trees of random cuts hold no such pairs."""
    for node in nodes:
        holds_rows = is_split(node) & (not is_categorical(node)) & (node.value != PRESENT_VERSUS_MISSING)
        # Branch-free, so that many cells are fetched at once: any other node reads row 0.
        rows = where(holds_rows, signed(np.float64(node.value).view(np.int64)), 0)
        below = np.float64(cell(matrix, rows >> 32, feature_of(node)))
        above = np.float64(cell(matrix, rows & ROW_MASK, feature_of(node)))
        node.value = where(holds_rows, threshold_between(below, above), node.value)
