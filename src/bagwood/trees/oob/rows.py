"""Score each tree on the rows that it left out, and average the scores by group of features."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.matrix import Matrix
from bagwood.trees.format.trees import Trees
from bagwood.trees.predict.traverse import LEAF, ROW, RowsAndTrees, walk_crowd

_ROWS_IN_A_TASK = 20_000
_WORK_FOR_A_ROW = 60


class OOBData(NamedTuple):
    """A forest with its training table."""

    trees: Trees
    matrix: Matrix
    target: Array  # class numbers, or numbers in the trees' unit
    weights: Array
    marks: Array  # by tree, a bit for each row of positive weight that it left out
    group_of: Array  # by feature
    n_groups: int


@inlined
def walk_left_out(study: OOBData, tree: int, crowd: Array, rows: Array, leaves: Array) -> int:
    """List a tree's left-out rows in order, each with its leaf's number in the tree. Gives how many."""
    block = RowsAndTrees(0, len(study.target), tree, tree + 1, study.marks)
    n_rows, at_tree, next_row = 0, tree, 0
    while at_tree == tree:
        n_walkers, at_tree, next_row = walk_crowd(study.trees, study.matrix, block, crowd, at_tree, next_row)
        for walker in range(n_walkers):
            rows[unsigned(n_rows + walker)] = crowd[ROW, walker]
            leaves[unsigned(n_rows + walker)] = crowd[LEAF, walker] - unsigned(study.trees.node_starts[tree])
        n_rows += n_walkers
    return n_rows


def average_over_trees(
    study: OOBData, add_trees: Callable[[int, int, Array], int], n_jobs: int | None, stop: Array | None = None
) -> tuple[Array, Array]:
    """By group, the mean of the trees' scores, and its standard error.

    `add_trees(first, stop, sums)` adds some trees' scores to `sums[0]` and their squares to
    `sums[1]`, and says how many of those trees had any row left out.
    """
    n_trees, n_rows = len(study.marks), len(study.target)

    def run(span: tuple[int, int]) -> tuple[int, Array, Array]:
        sums = np.zeros((2, study.n_groups))
        # Of a wide table's groups a few trees test few, and only those are kept.
        return add_trees(*span, sums), (groups := np.flatnonzero(sums.any(axis=0))), sums[:, groups]

    tasks = spans(n_trees, min(_ROWS_IN_A_TASK // n_rows, -(-n_trees // 2)))
    n_scored, totals = 0, np.zeros((2, study.n_groups))
    for count, groups, sums in run_tasks(run, tasks, n_jobs, n_trees * n_rows * _WORK_FOR_A_ROW, stop):
        n_scored += count
        totals[:, groups] += sums
    return mean_and_standard_error(n_scored, *totals)


def mean_and_standard_error(count: int, total: Array, squares: Array) -> tuple[Array, Array]:
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = total / count
        return mean, np.sqrt(np.maximum(squares / count - mean**2, 0) / (count - 1))
