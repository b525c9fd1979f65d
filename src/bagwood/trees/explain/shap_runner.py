"""Prepare a sum of trees for `shapley.py` once, and share out its rows and trees among threads."""

from collections.abc import Callable, Iterator

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.simd import LANES, aligned_empty
from bagwood.runtime.threads import new_stop_flag, per_thread, run_tasks, spans
from bagwood.trees.explain.tree_shap import (
    Harvests,
    Path,
    Survey,
    explain_block,
    fill_survey,
    new_harvests,
    new_path,
)
from bagwood.trees.format.tree_sum import TreeSum
from bagwood.trees.format.trees import count_trees

_ROWS_IN_A_BLOCK = 64
_ROOM_BYTES = _WAVE_BYTES = 1 << 25
# The trees are summed in groups, so that even one row can use several threads.
_NODES_IN_A_GROUP, _MOST_GROUPS = 50_000, 16


class ShapRunner:
    """All that the Shapley values of one sum of trees need, whatever the rows."""

    def __init__(self, model: TreeSum, n_columns: int) -> None:
        trees, self._n_outputs = model.trees, len(model.constants)
        self._model, n_nodes = model, len(trees.nodes)
        self._survey = Survey(np.empty(n_nodes), np.zeros(n_columns, np.uint32))
        heights, means = np.empty(n_nodes, np.int32), np.zeros(self._n_outputs)
        fill_survey(model, self._survey, heights, means)
        self.means = means * trees.scale + model.constants  # by output: the answer that the values count from
        self.features = np.flatnonzero(self._survey.numbers)  # those that are tested; any other's value is 0
        self._survey.numbers[self.features] = np.arange(len(self.features))

        self._depth = int(heights[trees.node_starts[:-1]].max())
        self._n_points = max(-(-min(self._depth, len(self.features)) // 2), 1)
        most_parts = int((np.diff(trees.node_starts) + np.diff(trees.leaf_vector_starts)).max())
        self._n_harvests = min(
            (self._depth + 1) * (self._n_outputs if trees.n_classes > 2 else 1), most_parts
        )
        self._n_sums = len(self.features) * self._n_outputs
        # A group has sums of its own, which must not cost more than its nodes do.
        n_groups = min(-(-n_nodes // max(_NODES_IN_A_GROUP, self._n_sums)), _MOST_GROUPS)
        self._groups = spans(count_trees(trees), -(-count_trees(trees) // n_groups))
        bytes_for_a_row = 8 * ((self._depth + 1 + self._n_harvests) * self._n_points + self._n_sums)
        self._width = min(max(_ROOM_BYTES // bytes_for_a_row // LANES, 1) * LANES, _ROWS_IN_A_BLOCK)
        # For a few rows, making room can take longer than explaining them.
        is_small = bytes_for_a_row * LANES < _ROOM_BYTES
        self._kept_room = per_thread(self._room_maker(LANES)) if is_small else None

    def _room_maker(self, width: int) -> Callable[[], tuple[Path, Harvests, Array]]:
        depth, n_points, n_harvests = self._depth, self._n_points, self._n_harvests
        n_features, n_outputs = len(self.features), self._n_outputs
        return lambda: (
            path := new_path(depth, n_points, n_features, width),
            new_harvests(n_harvests, n_outputs, path),
            aligned_empty((n_features, n_outputs, width), np.float64),
        )

    def explain(self, values: Array, n_jobs: int | None) -> Iterator[tuple[slice, Array]]:
        """Block after block of rows, with their values by row, tested feature and output."""
        if not self._n_sums:
            return
        width, stop = min(self._width, len(values)), new_stop_flag()
        own_room = (width <= LANES and self._kept_room) or per_thread(self._room_maker(width))

        def explain_rows(task: tuple[slice, tuple[int, int]]) -> Array:
            columns = np.array(values[task[0]].take(self.features, axis=1).T, np.float64, order="C")
            path, harvests, sums = own_room()
            explain_block(self._model, self._survey, task[1], columns, path, harvests, sums, stop)
            return sums[:, :, : columns.shape[1]].transpose(2, 0, 1) * self._model.trees.scale

        # The groups' sums wait to be added in their order, so only a wave of blocks is begun at a time.
        n_groups = len(self._groups)
        rows_in_a_wave = width * max(_WAVE_BYTES // (8 * n_groups * width * self._n_sums), 1)
        work_for_a_block = len(self._model.trees.nodes) * (4 + self._n_points) * (LANES + width) // 4
        for start in range(0, len(values), rows_in_a_wave):
            firsts = range(start, min(start + rows_in_a_wave, len(values)), width)
            tasks = [(slice(first, first + width), group) for first in firsts for group in self._groups]
            found = run_tasks(explain_rows, tasks, n_jobs, work_for_a_block * len(firsts), stop)
            for place in range(0, len(tasks), n_groups):
                yield tasks[place][0], sum(found[place + 1 : place + n_groups], found[place])
