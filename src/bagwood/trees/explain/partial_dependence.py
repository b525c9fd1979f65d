"""What a sum of trees predicts for every row, when some of its features are set to each of many points.

One row's predictions are its ICE curve, and the mean over the rows is the partial dependence.

The rows and the points go down a tree together. A split on a varied feature divides the points, and
any other divides the rows. So a leaf serves some rows times some points, and no pair is walked.
"""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.threads import count_threads, new_stop_flag, run_tasks, spans
from bagwood.trees.format.nodes import feature_of, goes_right, is_leaf, left_child
from bagwood.trees.format.tree_sum import TreeSum, count_terms, read_term
from bagwood.trees.format.trees import Trees, count_trees

# Rows share the cost of visiting a node, so a block grows with the trees.
_FEWEST_ROWS_IN_A_BLOCK = 4096
_NODES_FOR_A_ROW = 8
_WORK_FOR_A_WALK = 30  # nanoseconds for one row in one tree; each point of a curve takes about 1 more


class _DependenceWorkspace(NamedTuple):
    columns: Array  # (n_features, n_rows)
    settings: Array  # (n_varied_features, n_points)
    place_of: Array  # by feature, its place among the varied ones, or -1
    rows: Array  # a node's rows are a range of this, and its points a range of the next
    points: Array
    to_visit: Array  # a stack of (node, first row, stop row, first point, stop point)


@inlined
def _partition(node: Any, positions: Array, cells: Array, items: Array, span: tuple[int, int]) -> int:
    """Put the items that go left first, without a branch. Gives where the others begin."""
    middle = span[0]
    for place in range(span[0], span[1]):
        item = items[unsigned(place)]
        items[unsigned(place)] = items[unsigned(middle)]
        items[unsigned(middle)] = item
        middle += 1 - goes_right(node, positions, cells[item])
    return middle


@inlined
def _push(stack: Array, height: int, index: int, rows: tuple[int, int], points: tuple[int, int]) -> int:
    """Gives the new height. A node that no row or no point reaches is overwritten by the next."""
    stack[height, 0] = index
    stack[height, 1], stack[height, 2] = rows
    stack[height, 3], stack[height, 4] = points
    is_reached = (rows[0] < rows[1]) & (points[0] < points[1])
    return height + is_reached


@inlined
def _add_leaf(
    work: _DependenceWorkspace, amount: float, rows: tuple[int, int], points: tuple[int, int], sums: Array
) -> None:
    """`sums` is by row and point. If it has one row, that is for all the rows together."""
    if len(sums) == 1:
        total = amount * (rows[1] - rows[0])
        for place in range(points[0], points[1]):
            sums[0, work.points[unsigned(place)]] += total
        return
    for row_place in range(rows[0], rows[1]):
        its_sums = sums[work.rows[unsigned(row_place)]]
        for place in range(points[0], points[1]):
            its_sums[work.points[unsigned(place)]] += amount


@kernel
def _add_trees(model: TreeSum, work: _DependenceWorkspace, sums: Array, stop: Array) -> None:
    """Add the trees' predictions to `sums`, which is (n_outputs, n_rows or 1, n_points)."""
    trees = model.trees
    stack = work.to_visit
    for tree in range(len(trees.node_starts) - 1):
        positions = trees.positions[tree]
        height = _push(stack, 0, trees.node_starts[tree], (0, len(work.rows)), (0, len(work.points)))
        while height and not stop[0]:
            height -= 1
            index = stack[height, 0]
            rows = stack[height, 1], stack[height, 2]
            points = stack[height, 3], stack[height, 4]
            node = trees.nodes[index]
            if is_leaf(node):
                for term in range(count_terms(model, tree, node.value)):
                    output, amount = read_term(model, tree, node.value, term)
                    _add_leaf(work, amount, rows, points, sums[output])
                continue
            left = left_child(node, index)
            feature = feature_of(node)
            if work.place_of[feature] < 0:
                middle = _partition(node, positions, work.columns[feature], work.rows, rows)
                height = _push(stack, height, left + 1, (middle, rows[1]), points)
                height = _push(stack, height, left, (rows[0], middle), points)
            else:
                middle = _partition(
                    node, positions, work.settings[work.place_of[feature]], work.points, points
                )
                height = _push(stack, height, left + 1, rows, (middle, points[1]))
                height = _push(stack, height, left, rows, (points[0], middle))


def as_columns(values: Array) -> Array:
    """Some rows in the form that the functions below take."""
    return np.array(values.T, np.float64, order="C")


def _block_rows(trees: Trees) -> int:
    return max(len(trees.nodes) // count_trees(trees) // _NODES_FOR_A_ROW, _FEWEST_ROWS_IN_A_BLOCK)


def _sum_trees(
    model: TreeSum, columns: Array, features: list[int], settings: Array, stop: Array, *, by_row: bool
) -> Array:
    """The sums, divided by the trees' scale, as (n_rows if by_row else 1, n_points, n_outputs)."""
    n_features, n_rows = columns.shape
    n_points = settings.shape[1]
    place_of = np.full(n_features, -1)
    place_of[features] = np.arange(len(features))
    work = _DependenceWorkspace(
        columns=np.ascontiguousarray(columns),
        settings=np.ascontiguousarray(settings, np.float64),
        place_of=place_of,
        rows=np.arange(n_rows, dtype=np.uint32),
        points=np.arange(n_points, dtype=np.uint32),
        # Each node that waits on the stack has a row or a point that the current node lacks.
        to_visit=np.empty((n_rows + n_points + 1, 5), np.int64),
    )
    sums = np.zeros((len(model.constants), n_rows if by_row else 1, n_points))
    _add_trees(model, work, sums, stop)
    return sums.transpose(1, 2, 0)


def ice_curves(
    model: TreeSum, columns: Array, features: list[int], settings: Array, n_jobs: int | None
) -> Array:
    """The predictions, as (n_rows, n_points, n_outputs). `settings` is (len(features), n_points)."""
    n_rows = columns.shape[1]
    n_points = settings.shape[1]
    curves = np.empty((n_rows, n_points, len(model.constants)))
    stop = new_stop_flag()

    def fill_rows(span: tuple[int, int]) -> None:
        rows = slice(*span)
        sums = _sum_trees(model, columns[:, rows], features, settings, stop, by_row=True)
        np.multiply(sums, model.trees.scale, out=curves[rows])
        curves[rows] += model.constants

    work = n_rows * count_trees(model.trees) * (_WORK_FOR_A_WALK + n_points)
    n_threads = count_threads(n_jobs, work)
    n_blocks = n_threads * -(-n_rows // (_block_rows(model.trees) * n_threads))
    run_tasks(fill_rows, spans(n_rows, -(-n_rows // n_blocks)), n_threads, work, stop)
    return curves


def mean_dependence(
    model: TreeSum, columns: Array, features: list[int], settings: Array, n_jobs: int | None
) -> Array:
    """The mean over the rows of `ice_curves`, for which a leaf need only count its rows."""
    n_rows = columns.shape[1]
    stop = new_stop_flag()

    def sum_rows(span: tuple[int, int]) -> Array:
        return _sum_trees(model, columns[:, slice(*span)], features, settings, stop, by_row=False)[0]

    # The blocks do not depend on the threads, so neither does the order of the sum.
    work = n_rows * count_trees(model.trees) * _WORK_FOR_A_WALK
    sums = run_tasks(sum_rows, spans(n_rows, _block_rows(model.trees)), n_jobs, work, stop)
    return np.sum(sums, axis=0) / n_rows * model.trees.scale + model.constants
