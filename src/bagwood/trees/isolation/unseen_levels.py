"""Path lengths in isolation trees, for rows with a level that training did not hold.

Such a row goes down as the column's rarest level would, so it is at least as strange. And the first cut on
that column sets it apart from the known levels, together with any other rows of unseen levels.
"""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.threads import run_tasks, spans
from bagwood.trees.format.nodes import FLAG_BITS
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.isolation.grower import average_paths
from bagwood.trees.predict.traverse import goes_right

_ROWS_IN_A_TASK, _WORK_FOR_A_WALK = 2048, 60


def find_rarest_levels(values: Array, level_counts: Array, weights: Array | None) -> Array:
    """By column, the number of its rarest level, or 0 if it has none."""
    rarest = np.zeros(len(level_counts), np.int64)
    for column in np.flatnonzero(level_counts):
        levels = values[:, column] if weights is None else values[weights > 0, column]
        counts = np.bincount(levels.astype(np.intp))
        counts[0] = 0  # missing values
        if len(present := np.flatnonzero(counts)):
            rarest[column] = present[counts[present].argmin()]
    return rarest


@kernel
def _sum_paths(
    trees: Trees, values: Array, is_unseen: Array, cuts_left: Array, average: float, sums: Array
) -> None:
    for tree in range(len(trees.node_starts) - 1):
        for row in range(len(values)):
            index, depth, path = trees.node_starts[tree], 0, np.inf
            while trees.nodes[index].left_offset > 0:
                feature, depth = trees.nodes[index].feature_and_flags >> FLAG_BITS, depth + 1
                if is_unseen[row, feature]:
                    path = min(path, (depth + cuts_left[feature]) / average)
                index += trees.nodes[index].left_offset + goes_right(trees, tree, index, values[row, feature])
            sums[row] += min(path, trees.nodes[index].value)


def sum_paths_with_unseen(
    trees: Trees, values: Array, is_unseen: Array, shares: Array, rows_per_tree: int, n_jobs: int | None
) -> Array:
    """By row, the sum over the trees of its path's length over the average one.

    `values` has the rarest level in place of each unseen one. `shares` is by column: of new rows, those
    that are expected to hold an unseen level.
    """
    averages = average_paths(rows_per_tree)
    cuts_left = averages[np.ceil(shares * rows_per_tree).astype(np.intp)]
    values = np.ascontiguousarray(values, np.float64)
    is_unseen, sums = np.ascontiguousarray(is_unseen), np.zeros(len(values))

    def add(span: tuple[int, int]) -> None:
        rows = slice(*span)
        _sum_paths(trees, values[rows], is_unseen[rows], cuts_left, averages[-1], sums[rows])

    work = len(values) * count_trees(trees) * _WORK_FOR_A_WALK
    run_tasks(add, spans(len(values), _ROWS_IN_A_TASK), n_jobs, work)
    return sums
