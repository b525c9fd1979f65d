"""Prepare a sum of trees for `tree_shap.py` once, and share out its rows and trees among threads."""

from collections.abc import Callable, Iterator

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.simd import LANES, aligned_empty
from bagwood.runtime.threads import new_stop_flag, per_thread, run_tasks, spans
from bagwood.trees.explain.tree_shap import (
    ShapPath,
    ShapTables,
    SubtreeSums,
    explain_block,
    fill_tables,
    new_path,
    new_subtree_sums,
)
from bagwood.trees.format.leaves import VECTOR
from bagwood.trees.format.tree_sum import TreeSum
from bagwood.trees.format.trees import Trees, count_trees

_ROWS_IN_A_BLOCK = 64
_SCRATCH_BYTES = 1 << 25  # for each thread
_WAVE_BYTES = 1 << 25  # for the results that wait to be summed
# The trees are summed in groups, so that even one row can use several threads.
_NODES_IN_A_GROUP = 50_000
_MOST_GROUPS = 16


def _most_subtree_sums(trees: Trees, depth: int) -> int:
    """The stack holds at most a sum for each step and output, and at most one for each term of a tree."""
    n_outputs = trees.n_values if trees.leaf_kind == VECTOR else 1
    most_terms = int((np.diff(trees.node_starts) + np.diff(trees.leaf_vector_starts)).max())
    return min((depth + 1) * n_outputs, most_terms)


def _group_trees(trees: Trees, n_results: int) -> list[tuple[int, int]]:
    """A group has results of its own, which must not cost more than its nodes do."""
    n_trees = count_trees(trees)
    n_groups = min(-(-len(trees.nodes) // max(_NODES_IN_A_GROUP, n_results)), _MOST_GROUPS)
    return spans(n_trees, -(-n_trees // n_groups))


class ShapRunner:
    """All that the Shapley values of one sum of trees need, whatever the rows.

    `means` is by output: the prediction that the values count from. `features` are those that are tested; any
    other's value is 0.
    """

    def __init__(self, model: TreeSum, n_columns: int) -> None:
        trees = model.trees
        self._model = model
        self._n_outputs = len(model.constants)
        self._tables = ShapTables(np.empty(len(trees.nodes)), np.zeros(n_columns, np.uint32))
        heights = np.empty(len(trees.nodes), np.int32)
        means = np.zeros(self._n_outputs)
        fill_tables(model, self._tables, heights, means)
        self.means = means * trees.scale + model.constants
        self.features = np.flatnonzero(self._tables.feature_numbers)
        self._tables.feature_numbers[self.features] = np.arange(len(self.features))

        self._depth = int(heights[trees.node_starts[:-1]].max())
        most_features_on_a_path = min(self._depth, len(self.features))
        self._n_points = max(-(-most_features_on_a_path // 2), 1)
        self._n_subtree_sums = _most_subtree_sums(trees, self._depth)
        self._n_results = len(self.features) * self._n_outputs  # for one row
        self._groups = _group_trees(trees, self._n_results)

        bytes_for_a_row = 8 * ((self._depth + 1 + self._n_subtree_sums) * self._n_points + self._n_results)
        self._width = min(max(_SCRATCH_BYTES // bytes_for_a_row // LANES, 1) * LANES, _ROWS_IN_A_BLOCK)
        # For a few rows, allocating can take longer than explaining them.
        is_small = bytes_for_a_row * LANES < _SCRATCH_BYTES
        self._kept_scratch = self._thread_scratch(LANES) if is_small else None

    def _thread_scratch(self, width: int) -> Callable[[], tuple[ShapPath, SubtreeSums, Array]]:
        # The function must not refer to `self`, or keeping it would make a reference cycle.
        depth = self._depth
        n_points = self._n_points
        n_subtree_sums = self._n_subtree_sums
        n_features = len(self.features)
        n_outputs = self._n_outputs

        @per_thread
        def scratch() -> tuple[ShapPath, SubtreeSums, Array]:
            path = new_path(depth, n_points, n_features, width)
            sums = new_subtree_sums(n_subtree_sums, n_outputs, path)
            return path, sums, aligned_empty((n_features, n_outputs, width), np.float64)

        return scratch

    def explain(self, values: Array, n_jobs: int | None) -> Iterator[tuple[slice, Array]]:
        """Block after block of rows, with their values by row, tested feature and output."""
        if not self._n_results:
            return
        width = min(self._width, len(values))
        if width <= LANES and self._kept_scratch is not None:
            scratch = self._kept_scratch
        else:
            scratch = self._thread_scratch(width)
        stop = new_stop_flag()

        def explain_rows(task: tuple[slice, tuple[int, int]]) -> Array:
            rows, group = task
            columns = np.array(values[rows].take(self.features, axis=1).T, np.float64, order="C")
            path, sums, shap = scratch()
            explain_block(self._model, self._tables, group, columns, path, sums, shap, stop)
            return shap[:, :, : columns.shape[1]].transpose(2, 0, 1) * self._model.trees.scale

        # The groups' results wait to be added in their order, so only a wave of blocks is begun at a time.
        n_groups = len(self._groups)
        rows_in_a_wave = width * max(_WAVE_BYTES // (8 * n_groups * width * self._n_results), 1)
        # In nanoseconds: each node makes a pass over the points, for each set of lanes and one more.
        work_for_a_block = len(self._model.trees.nodes) * (4 + self._n_points) * (LANES + width) // 4
        for start in range(0, len(values), rows_in_a_wave):
            firsts = range(start, min(start + rows_in_a_wave, len(values)), width)
            tasks = [(slice(first, first + width), group) for first in firsts for group in self._groups]
            results = run_tasks(explain_rows, tasks, n_jobs, work_for_a_block * len(firsts), stop)
            for place in range(0, len(tasks), n_groups):
                rows, _ = tasks[place]
                yield rows, sum(results[place + 1 : place + n_groups], results[place])
