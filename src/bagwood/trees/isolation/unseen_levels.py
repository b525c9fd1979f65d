"""Path lengths in isolation trees, for rows with a level that training did not hold.

Such a row goes down as the column's rarest level would, so it is at least as much of an outlier. And the
first cut on that column sets it apart from the known levels, together with any other rows of unseen levels.
"""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.threads import run_tasks, spans
from bagwood.trees.format.nodes import feature_of, goes_right, is_split, left_child
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.isolation.grower import average_paths

_ROWS_IN_A_TASK = 2048
_WORK_FOR_A_WALK = 60  # nanoseconds for one row in one tree


def find_rarest_levels(values: Array, level_counts: Array, weights: Array | None) -> Array:
    """By column, the number of its rarest level, or 0 if it has none."""
    rarest = np.zeros(len(level_counts), np.int64)
    for column in np.flatnonzero(level_counts):
        levels = values[:, column] if weights is None else values[weights > 0, column]
        counts = np.bincount(levels.astype(np.intp))
        counts[0] = 0  # missing values
        present = np.flatnonzero(counts)
        if len(present):
            rarest[column] = present[counts[present].argmin()]
    return rarest


@kernel
def _sum_paths(
    trees: Trees, values: Array, is_unseen: Array, further_cuts: Array, average: float, sums: Array
) -> None:
    for tree in range(len(trees.node_starts) - 1):
        positions = trees.positions[tree]
        for row in range(len(values)):
            index = trees.node_starts[tree]
            depth = 0
            path = np.inf
            while is_split(trees.nodes[index]):
                node = trees.nodes[index]
                feature = feature_of(node)
                depth += 1
                if is_unseen[row, feature]:
                    path = min(path, (depth + further_cuts[feature]) / average)
                index = left_child(node, index) + goes_right(node, positions, values[row, feature])
            sums[row] += min(path, trees.nodes[index].value)


def sum_paths_with_unseen(
    trees: Trees, values: Array, is_unseen: Array, fractions: Array, rows_per_tree: int, n_jobs: int | None
) -> Array:
    """By row, the sum over the trees of its path's length over the average one.

    `values` has the rarest level in place of each unseen one. `fractions` is by column: the fraction of new
    rows that are expected to hold an unseen level.
    """
    averages = average_paths(rows_per_tree)
    # By column, the cuts that would isolate a row from the others with an unseen level.
    further_cuts = averages[np.ceil(fractions * rows_per_tree).astype(np.intp)]
    values = np.ascontiguousarray(values, np.float64)
    is_unseen = np.ascontiguousarray(is_unseen)
    sums = np.zeros(len(values))

    def add(span: tuple[int, int]) -> None:
        rows = slice(*span)
        _sum_paths(trees, values[rows], is_unseen[rows], further_cuts, averages[-1], sums[rows])

    work = len(values) * count_trees(trees) * _WORK_FOR_A_WALK
    run_tasks(add, spans(len(values), _ROWS_IN_A_TASK), n_jobs, work)
    return sums
