"""Sort each column once for many trees that try every cut. Large nodes pick their rows from that order."""

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import where
from bagwood.runtime.threads import run_tasks
from bagwood.trees.cart.histograms import RankExtent
from bagwood.trees.cart.workspace import CartWorkspace
from bagwood.trees.ranks.ranked_rows import MISSING, MISSING_ROW, RANK_SHIFT, ranked_row
from bagwood.trees.ranks.table import BY_COLUMN, Ranks, count_columns

# Picking beats sorting in a node that holds more than one in this many of the table's rows.
_WORTH_PICKING = 8
_WORK_FOR_A_CELL = 8  # nanoseconds to sort one rank


def with_presorted_rows(work: CartWorkspace, table: Ranks, n_rows: int, n_jobs: int | None) -> CartWorkspace:
    """Fill `work.presorted` with each feature's rows in the order of their ranks, if this shortcut applies.

    Only numeric features with too many ranks for a histogram are ever read, so only those are written.
    """
    if not work.shortcuts.presorted:
        return work
    presorted = np.empty((count_columns(table), n_rows), np.uint32)
    rows = np.arange(n_rows, dtype=np.int64)
    widths = table.strides[BY_COLUMN]

    def sort_column(column: int) -> None:
        start = int(table.starts[BY_COLUMN, column])
        width = int(widths[column])
        words = np.ndarray(n_rows, np.uint32, table.packed.data, start, (width,))
        ranks = words & (1 << 8 * width) - 1
        # No ranked row equals another, so every sort gives the same order. The cast keeps only the rows.
        presorted[column] = np.sort(ranks.astype(np.int64) << RANK_SHIFT | rows)

    is_numeric = np.diff(table.level_starts) == 0
    columns = np.flatnonzero(is_numeric & (widths > 1)).tolist()
    run_tasks(sort_column, columns, n_jobs, _WORK_FOR_A_CELL * n_rows * len(columns))
    return work._replace(presorted=presorted)


@inlined
def can_pick_presorted(presorted: Array, n_rows: int) -> bool:
    """Whether the table was presorted, and a node of this size gains by it."""
    n_table_rows = presorted.shape[1]
    return 0 < n_table_rows < n_rows * _WORTH_PICKING


@inlined
def pick_presorted(table_order: Array, rows: Array, ranks: Array, extent: RankExtent, sorting: Array) -> int:
    """What `_sort_rows` in candidates.py gives, from one pass over the table's rows in their order."""
    ordered = sorting[0]
    by_row = sorting[1]
    for row in range(len(by_row)):
        by_row[row] = MISSING_ROW
    for i in range(extent.n_rows):
        by_row[rows[i]] = where(ranks[i] == MISSING, MISSING_ROW, ranked_row(ranks[i] - extent.low, i))
    n_present = 0
    for row in table_order:
        # Branch-free: a row that the node lacks, or whose value is missing, is overwritten by the next.
        ranked = by_row[row]
        ordered[unsigned(n_present)] = ranked
        n_present += ranked != MISSING_ROW
    ordered[n_present] = MISSING_ROW
    return n_present
