"""Write a split, and later its threshold.

Looking up the values on each side of a cut would stall the grower on memory. So it leaves the two
rows in the threshold's place, and `place_thresholds` fetches them for a whole tree at once.
"""

from typing import Any

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel, signed, unsigned
from bagwood.tables.matrix import Matrix, cell
from bagwood.trees.nodes import CATEGORICAL, FLAG_BITS, GAPS_GO_RIGHT, threshold_between, write_split
from bagwood.trees.ranking import Ranks, has_levels
from bagwood.trees.splits import Split
from bagwood.trees.workspace import GAP, RANDOM_CUT, Rules, Sample


@inlined
def _threshold(split: Split, rules: Rules, is_categorical: bool, below: int, above: int) -> float:
    half = unsigned(32)
    if above >> half == unsigned(GAP):
        return np.inf
    if rules.cuts == RANDOM_CUT:
        return split.threshold
    if is_categorical:
        return ((below >> half) + (above >> half)) / 2 + 1
    return unsigned(below << half | unsigned(np.uint32(above))).view(np.float64)


@inlined
def record_split(
    node: Any, step: int, table: Ranks, rules: Rules, split: Split, below: int, above: int
) -> None:
    """`below` and `above` are the nearest values on each side of the cut, as rank << 32 | row."""
    is_categorical = has_levels(table, split.feature)
    flags = CATEGORICAL * is_categorical + GAPS_GO_RIGHT * (not split.gaps_left)
    write_split(node, step, split.feature, flags, _threshold(split, rules, is_categorical, below, above))


@inlined
def _holds_rows(node: Any) -> bool:
    return node.step > 0 and not node.test & CATEGORICAL and node.value != np.inf


@inlined
def name_table_rows(nodes: Array, block: Sample) -> None:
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
            rows, feature = signed(np.float64(node.value).view(np.int64)), node.test >> FLAG_BITS
            below = np.float64(cell(matrix, rows >> 32, feature))
            above = np.float64(cell(matrix, rows & GAP, feature))
            node.value = threshold_between(below, above)
