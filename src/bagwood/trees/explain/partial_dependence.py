"""What a sum of trees says of every row, when some of its features are set to each of many points.

The rows and the points go down a tree together. A split on a swept feature divides the points, and
any other divides the rows. So a leaf answers for some rows times some points, and no pair is walked.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.threads import count_threads, new_stop_flag, run_tasks, spans
from bagwood.trees.format.nodes import FLAG_BITS
from bagwood.trees.format.tree_sum import TreeSum, count_parts, read_part
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.traverse import goes_right

# Rows share the cost of visiting a node, so a block grows with the trees.
_FEWEST_ROWS_IN_A_BLOCK, _NODES_FOR_A_ROW = 4096, 8
_WORK_FOR_A_WALK = 30


class _Sweep(NamedTuple):
    columns: Array  # by feature and row
    settings: Array  # by swept feature and point
    place_of: Array  # by feature, its place among the swept ones, or -1
    rows: Array  # a node's rows are a range of this, and its points a range of the next
    points: Array
    to_visit: Array  # a stack of (node, first row, stop row, first point, stop point)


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
def _add_leaf(
    sweep: _Sweep, amount: float, rows: tuple[int, int], points: tuple[int, int], sums: Array
) -> None:
    """`sums` is by row and point. If it has one row, that is for all the rows together."""
    together = len(sums) == 1
    amount *= rows[1] - rows[0] if together else 1
    for at in range(rows[0], rows[0] + 1 if together else rows[1]):
        its_sums = sums[np.uint32(0) if together else sweep.rows[unsigned(at)]]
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
            left, feature = index + node.left_offset, node.feature_and_flags >> FLAG_BITS
            if node.left_offset < 0:
                for part in range(count_parts(model, tree, node.value)):
                    output, amount = read_part(model, tree, node.value, part)
                    _add_leaf(sweep, amount, rows, points, sums[output])
            elif sweep.place_of[feature] < 0:
                middle = _divide(trees, tree, index, sweep.columns[feature], sweep.rows, rows[0], rows[1])
                height = _push(stack, height, left + 1, (middle, rows[1]), points)
                height = _push(stack, height, left, (rows[0], middle), points)
            else:
                cells = sweep.settings[sweep.place_of[feature]]
                middle = _divide(trees, tree, index, cells, sweep.points, points[0], points[1])
                height = _push(stack, height, left + 1, rows, (middle, points[1]))
                height = _push(stack, height, left, rows, (points[0], middle))


def as_columns(values: Array) -> Array:
    """Some rows in the form in which they are swept."""
    return np.array(values.T, np.float64, order="C")


def _block_rows(trees: Trees) -> int:
    return max(len(trees.nodes) // count_trees(trees) // _NODES_FOR_A_ROW, _FEWEST_ROWS_IN_A_BLOCK)


def _sum_trees(
    model: TreeSum, columns: Array, features: list[int], settings: Array, together: bool, stop: Array
) -> Array:
    """By row, point and output, in the trees' unit."""
    n_rows, n_points, place_of = columns.shape[1], settings.shape[1], np.full(len(columns), -1)
    place_of[features] = np.arange(len(features))
    sweep = _Sweep(
        np.ascontiguousarray(columns),
        np.ascontiguousarray(settings, np.float64),
        place_of,
        np.arange(n_rows, dtype=np.uint32),
        np.arange(n_points, dtype=np.uint32),
        # A node that waits on the stack has rows or points that the node in hand has lost.
        np.empty((n_rows + n_points + 1, 5), np.int64),
    )
    sums = np.zeros((len(model.constants), 1 if together else n_rows, n_points))
    _sweep_block(model, sweep, sums, stop)
    return sums.transpose(1, 2, 0)


def ice_curves(
    model: TreeSum, columns: Array, features: list[int], settings: Array, n_jobs: int | None
) -> Array:
    """The outputs by row, point and output. `settings` is by swept feature and point."""
    n_rows, n_points = columns.shape[1], settings.shape[1]
    result, stop = np.empty((n_rows, n_points, len(model.constants))), new_stop_flag()

    def sweep_rows(span: tuple[int, int]) -> None:
        rows = slice(*span)
        sums = _sum_trees(model, columns[:, rows], features, settings, False, stop)
        np.multiply(sums, model.trees.scale, out=result[rows])
        result[rows] += model.constants

    work = n_rows * count_trees(model.trees) * (_WORK_FOR_A_WALK + n_points)
    threads = count_threads(n_jobs, work)
    n_blocks = threads * -(-n_rows // (_block_rows(model.trees) * threads))
    run_tasks(sweep_rows, spans(n_rows, -(-n_rows // n_blocks)), threads, work, stop)
    return result


def mean_dependence(
    model: TreeSum, columns: Array, features: list[int], settings: Array, n_jobs: int | None
) -> Array:
    """The mean over the rows of `ice_curves`, for which a leaf need only count its rows."""
    n_rows, stop = columns.shape[1], new_stop_flag()

    def sweep_rows(span: tuple[int, int]) -> Array:
        return _sum_trees(model, columns[:, slice(*span)], features, settings, True, stop)[0]

    # The blocks do not depend on the threads, so neither does the order of the sum.
    work = n_rows * count_trees(model.trees) * _WORK_FOR_A_WALK
    sums = run_tasks(sweep_rows, spans(n_rows, _block_rows(model.trees)), n_jobs, work, stop)
    return np.sum(sums, axis=0) / n_rows * model.trees.scale + model.constants
