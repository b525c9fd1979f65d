"""What the importances share: each tree's out-of-bag rows with their leaves, and the mean over trees."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import lowest_set_bit
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.matrix import Matrix
from bagwood.trees.format.trees import Trees
from bagwood.trees.predict.traverse import RowsAndTrees, store_by_row, walk_block

_ROWS_IN_A_TASK = 20_000
_WORK_FOR_A_ROW = 60  # nanoseconds for one row of the table in one tree


class OOBData(NamedTuple):
    """A forest with its training table."""

    trees: Trees
    matrix: Matrix
    target: Array  # class indices, or numbers divided by the trees' scale
    weights: Array
    oob_mask: Array  # by tree, a bit for each out-of-bag row of positive weight
    group_of: Array  # by feature
    n_groups: int


@inlined
def list_oob_rows(data: OOBData, tree: int, batch: Array, rows: Array, leaves: Array) -> int:
    """List a tree's out-of-bag rows in order, each with its leaf's index in the tree. Gives how many.

    `leaves` must have room for every row of the table. The mask must have no bit past the last row.
    """
    block = RowsAndTrees(
        first_row=0, stop_row=len(data.target), first_tree=tree, stop_tree=tree + 1, row_mask=data.oob_mask
    )
    walk_block(data.trees, data.matrix, block, batch, store_by_row, (data.trees.node_starts[tree], leaves))
    n_listed = 0
    for word in range(data.oob_mask.shape[1]):
        bits = data.oob_mask[tree, word]
        while bits:
            row = unsigned(64 * word + lowest_set_bit(bits))
            rows[unsigned(n_listed)] = row
            leaves[unsigned(n_listed)] = leaves[row]
            n_listed += 1
            bits &= bits - unsigned(1)
    return n_listed


def average_over_trees(
    data: OOBData, add_trees: Callable[[int, int, Array], int], n_jobs: int | None, stop: Array | None = None
) -> tuple[Array, Array]:
    """By group, the mean of the trees' scores, and its standard error.

    `add_trees(first, stop, sums)` adds some trees' scores to `sums[0]` and their squares to
    `sums[1]`, and says how many of those trees had any out-of-bag row.
    """
    n_trees = len(data.oob_mask)
    n_rows = len(data.target)

    def score_trees(span: tuple[int, int]) -> tuple[int, Array, Array]:
        sums = np.zeros((2, data.n_groups))
        n_scored = add_trees(*span, sums)
        # A few trees test few of a wide table's groups, and only those are kept.
        groups = np.flatnonzero(sums.any(axis=0))
        return n_scored, groups, sums[:, groups]

    # The tasks do not depend on the threads, so neither does the order of the sum.
    tasks = spans(n_trees, min(_ROWS_IN_A_TASK // n_rows, -(-n_trees // 2)))
    work = n_trees * n_rows * _WORK_FOR_A_ROW
    n_scored = 0
    totals = np.zeros((2, data.n_groups))
    for count, groups, sums in run_tasks(score_trees, tasks, n_jobs, work, stop):
        n_scored += count
        totals[:, groups] += sums
    return mean_and_standard_error(n_scored, *totals)


def mean_and_standard_error(count: int, total: Array, squares: Array) -> tuple[Array, Array]:
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = total / count
        variance = np.maximum(squares / count - mean**2, 0)
        return mean, np.sqrt(variance / (count - 1))
