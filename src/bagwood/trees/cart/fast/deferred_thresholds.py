"""Write a split, and later its threshold.

Looking up the values on each side of a cut would stall the grower on memory. So it leaves the two
rows in the threshold's place, and `place_thresholds` fetches them for a whole tree at once.
"""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.tables.matrix import Matrix, cell
from bagwood.trees.cart.params import RANDOM_CUT, CartParams
from bagwood.trees.cart.split import Split
from bagwood.trees.cart.workspace import GAP, RowData
from bagwood.trees.format.nodes import (
    CATEGORICAL,
    FLAG_BITS,
    MISSING_GOES_RIGHT,
    threshold_between,
    write_split,
)
from bagwood.trees.ranks.table import Ranks, has_levels


@inlined
def _threshold(split: Split, params: CartParams, is_categorical: bool, below: int, above: int) -> float:
    half = unsigned(32)
    if above >> half == unsigned(GAP):
        return np.inf
    if params.cuts == RANDOM_CUT:
        return split.threshold
    if is_categorical:
        return ((below >> half) + (above >> half)) / 2 + 1
    return unsigned(below << half | unsigned(np.uint32(above))).view(np.float64)


@inlined
def record_split(
    node: Any, step: int, table: Ranks, params: CartParams, split: Split, below: int, above: int
) -> None:
    """`below` and `above` are the nearest values on each side of the cut, as rank << 32 | row."""
    is_categorical = has_levels(table, split.feature)
    flags = CATEGORICAL * is_categorical + MISSING_GOES_RIGHT * (not split.gaps_left)
    write_split(node, step, split.feature, flags, _threshold(split, params, is_categorical, below, above))


@inlined
def _holds_rows(node: Any) -> bool:
    return node.left_offset > 0 and not node.feature_and_flags & CATEGORICAL and node.value != np.inf


@inlined
def name_table_rows(nodes: Array, block: RowData) -> None:
    """Turn the pairs of a block's rows in some splits into the table's."""
    for node in nodes:
        if _holds_rows(node):
            rows = signed(np.float64(node.value).view(np.int64))
            below, above = signed(block.table_rows[rows >> 32]), signed(block.table_rows[rows & GAP])
            node.value = signed(below << 32 | above).view(np.float64)


@kernel
def place_thresholds(nodes: Array, matrix: Matrix) -> None:
    """Replace each pair of rows that the grower left in a split by the midpoint of their values."""
    for node in nodes:
        if _holds_rows(node):
            rows, feature = signed(np.float64(node.value).view(np.int64)), node.feature_and_flags >> FLAG_BITS
            below = np.float64(cell(matrix, rows >> 32, feature))
            above = np.float64(cell(matrix, rows & GAP, feature))
            node.value = threshold_between(below, above)
