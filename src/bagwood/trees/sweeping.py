"""What a sum of trees says of every row, when some of its features are set to each of many points.

The rows and the points go down a tree together. A split on a swept feature divides the points, and
any other divides the rows. So a leaf answers for some rows times some points, and no pair is walked.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel, unsigned
from bagwood.runtime.threads import count_threads, new_stop_flag, run_tasks, spans
from bagwood.trees.nodes import FLAG_BITS, Trees, count_trees
from bagwood.trees.sums import TreeSum, read_leaf
from bagwood.trees.walk import goes_right

_ROWS_IN_A_BLOCK = 4096
_WORK_FOR_A_WALK = 30


class _Sweep(NamedTuple):
    columns: Array  # by feature and row
    settings: Array  # by swept feature and point
    place_of: Array  # by feature, its place among the swept ones, or -1
    rows: Array  # a node's rows are a range of this, and its points a range of the next
    points: Array
    to_visit: Array  # a stack of (node, first row, stop row, first point, stop point)
    amounts: Array


@inlined
def _divide(trees: Trees, tree: int, index: int, cells: Array, items: Array, start: int, stop: int) -> int:
    """Put the items that go left first, without a branch. Gives where the others begin."""
    middle = start
    for place in range(start, stop):
        item = items[unsigned(place)]
        items[unsigned(place)] = items[unsigned(middle)]
        items[unsigned(middle)] = item
        middle += 1 - goes_right(trees, tree, index, cells[item])
    return middle


@inlined
def _push(stack: Array, height: int, index: int, rows: tuple[int, int], points: tuple[int, int]) -> int:
    """A node that no row or no point reaches is overwritten by the next."""
    stack[height, 0], stack[height, 1], stack[height, 2] = index, rows[0], rows[1]
    stack[height, 3], stack[height, 4] = points[0], points[1]
    return height + ((rows[0] < rows[1]) & (points[0] < points[1]))


@inlined
def _add_leaf(sweep: _Sweep, rows: tuple[int, int], points: tuple[int, int], sums: Array) -> None:
    for output in range(len(sums)):
        amount = sweep.amounts[0, output]
        if amount != 0:
            for row in sweep.rows[rows[0] : rows[1]]:
                its_sums = sums[output, row]
                for place in range(points[0], points[1]):
                    its_sums[sweep.points[unsigned(place)]] += amount


@kernel
def _sweep_block(model: TreeSum, sweep: _Sweep, sums: Array, stop: Array) -> None:
    """Add the trees' answers to `sums`, which is by output, row and point."""
    trees, stack = model.trees, sweep.to_visit
    for tree in range(len(trees.node_starts) - 1):
        height = _push(stack, 0, trees.node_starts[tree], (0, len(sweep.rows)), (0, len(sweep.points)))
        while height and not stop[0]:
            height -= 1
            index = stack[height, 0]
            rows, points = (stack[height, 1], stack[height, 2]), (stack[height, 3], stack[height, 4])
            node = trees.nodes[index]
            left, feature = index + node.step, node.test >> FLAG_BITS
            if node.step < 0:
                read_leaf(model, tree, index, sweep.amounts)
                _add_leaf(sweep, rows, points, sums)
            elif sweep.place_of[feature] < 0:
                middle = _divide(trees, tree, index, sweep.columns[feature], sweep.rows, rows[0], rows[1])
                height = _push(stack, height, left + 1, (middle, rows[1]), points)
                height = _push(stack, height, left, (rows[0], middle), points)
            else:
                cells = sweep.settings[sweep.place_of[feature]]
                middle = _divide(trees, tree, index, cells, sweep.points, points[0], points[1])
                height = _push(stack, height, left + 1, rows, (middle, points[1]))
                height = _push(stack, height, left, rows, (points[0], middle))


def sweep_features(
    model: TreeSum, values: Array, features: list[int], settings: Array, n_jobs: int | None
) -> Array:
    """The outputs by row, point and output. `settings` is by swept feature and point."""
    n_rows, n_points, n_outputs = len(values), settings.shape[1], len(model.constants)
    place_of, settings = np.full(values.shape[1], -1), np.ascontiguousarray(settings, np.float64)
    place_of[features] = np.arange(len(features))
    result, stop = np.empty((n_rows, n_points, n_outputs)), new_stop_flag()

    def sweep_rows(rows: tuple[int, int]) -> None:
        block = values[slice(*rows)]
        sweep = _Sweep(
            np.array(block.T, np.float64, order="C"),
            settings,
            place_of,
            np.arange(len(block), dtype=np.uint32),
            np.arange(n_points, dtype=np.uint32),
            # A node that waits on the stack has rows or points that the node in hand has lost.
            np.empty((len(block) + n_points + 1, 5), np.int64),
            np.empty((1, n_outputs)),
        )
        sums = np.zeros((n_outputs, len(block), n_points))
        _sweep_block(model, sweep, sums, stop)
        result[slice(*rows)] = sums.transpose(1, 2, 0) * model.trees.unit + model.constants

    work = n_rows * count_trees(model.trees) * (_WORK_FOR_A_WALK + n_points)
    threads = count_threads(n_jobs, work)
    n_blocks = threads * -(-n_rows // (_ROWS_IN_A_BLOCK * threads))
    run_tasks(sweep_rows, spans(n_rows, -(-n_rows // n_blocks)), threads, work, stop)
    return result
