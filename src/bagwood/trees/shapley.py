"""Exact path-dependent Shapley values of a sum of trees, by Gauss-Legendre quadrature.

Take a leaf, and a feature on its path. Its *cover* z is the share of the training weight that
follows the path at that feature's splits, and o is 1 if the row follows it at all of them, or else 0.
If each feature is known with chance t, the row reaches the leaf with chance

    reach(t) = the product, over the path's distinct features, of  z (1 - t) + o t.

The leaf gives a feature its answer times the integral from 0 to 1 of

    reach(t) (o - z) / (z (1 - t) + o t).

With d features that is a polynomial of degree d - 1, so ceil(d / 2) points integrate it exactly.
No term of the integral has another sign than the rest, and so depth costs no precision.

A block of rows goes through each tree together, eight rows at a time.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from bagwood.runtime.compiling import Array, inlined, kernel, unsigned
from bagwood.runtime.lanes import LANES, Lanes, aligned_empty, load, repeat, store, where
from bagwood.runtime.threads import new_stop_flag, per_thread, run_tasks, spans
from bagwood.trees.nodes import FLAG_BITS, count_trees, leaf_weight
from bagwood.trees.sums import TreeSum, read_leaf
from bagwood.trees.walk import goes_right

_ROWS_IN_A_BLOCK = 64
_PATH_BYTES = _WAVE_BYTES = 1 << 25
# The trees are summed in groups, so that even one row can use several threads.
_NODES_IN_A_GROUP, _MOST_GROUPS = 50_000, 16


class Shapley(NamedTuple):
    features: Array  # those that the trees test; any other has the value 0
    values: Array  # by row, each of those features, and output
    means: Array  # by output, the answer from which the values count


class _Survey(NamedTuple):
    """What does not depend on the rows. Paths and sums number only the features that are tested."""

    weights: Array  # by node, the training weight below it
    heights: Array  # by node, the most splits below it
    means: Array  # by tree and output
    numbers: Array  # by column, its number as a feature


class _Path(NamedTuple):
    """The steps from a root to the node in hand. Step 0 stands for a feature that is not yet tested."""

    points: Array  # the quadrature's values of t
    point_weights: Array
    to_visit: Array  # a stack of (node, its parent, its depth)
    latest: Array  # by feature, its last step
    distinct: Array  # the path's features, each once
    # By step:
    feature: Array
    earlier: Array  # the same feature's step before it
    n_distinct: Array
    cover: Array  # z
    inverses: Array  # by point, 1 / (z (1 - t) + t)
    slopes: Array  # by point, its weight times the quotient where o is 1; at step 0, where o is 0
    sides: Array  # by row, 1 if it goes right at the split that the step leads to
    follows: Array  # by row, o
    reach: Array  # by point and row
    # For the leaf in hand:
    amounts: Array
    credits: Array  # by distinct feature and row


@functools.cache
def _quadrature(n_points: int) -> tuple[Array, Array]:
    """Gauss-Legendre points and weights on the range from 0 to 1."""
    roots, weights = roots_legendre(n_points)
    return (roots + 1) / 2, weights / 2


def _new_path(depth: int, n_features: int, n_outputs: int, width: int) -> _Path:
    n_steps, n_distinct = depth + 1, min(depth, n_features)
    n_points = -(-n_distinct // 2)
    points, point_weights = _quadrature(n_points)
    path = _Path(
        points=points,
        point_weights=point_weights,
        to_visit=np.empty((n_steps + 1, 3), np.int64),
        latest=np.zeros(n_features, np.uint64),
        distinct=np.empty(n_distinct, np.uint64),
        feature=np.zeros(n_steps, np.uint64),
        earlier=np.zeros(n_steps, np.uint64),
        n_distinct=np.zeros(n_steps, np.int64),
        cover=np.ones(n_steps),
        inverses=np.ones((n_steps, n_points)),
        slopes=np.empty((n_steps, n_points)),
        sides=aligned_empty((n_steps, width), np.float64),
        follows=aligned_empty((n_steps, width), np.float64),
        reach=aligned_empty((n_steps, n_points, width), np.float64),
        amounts=np.empty((1, n_outputs)),
        credits=aligned_empty((n_distinct, width), np.float64),
    )
    path.follows[0] = path.reach[0] = path.sides[:] = 1.0
    # Where o is 0 the quotient is -1 / (1 - t), whatever the feature.
    path.slopes[0] = -point_weights / (1 - points)
    return path


@kernel
def _fill_survey(model: TreeSum, amounts: Array, survey: _Survey) -> None:
    """Children come after their parent, so one pass backwards sums them. A tested column is marked 1."""
    nodes = model.trees.nodes
    starts = model.trees.node_starts
    weights = survey.weights
    heights = survey.heights
    for tree in range(len(starts) - 1):
        for index in range(starts[tree + 1] - 1, starts[tree] - 1, -1):
            if nodes[index].step > 0:
                left = index + nodes[index].step
                weights[index] = weights[left] + weights[left + 1]
                heights[index] = 1 + max(heights[left], heights[left + 1])
                survey.numbers[nodes[index].test >> FLAG_BITS] = 1
            else:
                weights[index], heights[index] = leaf_weight(nodes[index]), 0
                read_leaf(model, tree, index, amounts)
                for output in range(amounts.shape[1]):
                    survey.means[tree, output] += weights[index] * amounts[0, output]
        for output in range(amounts.shape[1]):
            survey.means[tree, output] /= weights[starts[tree]]


def _survey(model: TreeSum, n_columns: int) -> tuple[_Survey, Array]:
    """The survey, and the columns that are tested."""
    n_nodes, n_outputs = len(model.trees.nodes), len(model.constants)
    means, numbers = np.zeros((len(model.weights), n_outputs)), np.zeros(n_columns, np.uint32)
    survey = _Survey(np.empty(n_nodes), np.empty(n_nodes, np.int32), means, numbers)
    _fill_survey(model, np.empty((1, n_outputs)), survey)
    tested = np.flatnonzero(numbers)
    numbers[tested] = np.arange(len(tested))
    return survey, tested


@inlined
def _step_back(path: _Path, depth: int, to_depth: int) -> None:
    for step in range(depth, to_depth, -1):
        path.latest[path.feature[step]] = path.earlier[step]


@inlined
def _step_down(path: _Path, step: int, feature: int, share: float, side: float, width: int) -> None:
    """Take a branch that holds `share` of its parent's weight. The feature's factor of `reach` is renewed."""
    above = step - unsigned(1)
    earlier, n_distinct = path.latest[feature], path.n_distinct[above]
    if not earlier:
        path.distinct[n_distinct] = feature
    path.feature[step], path.earlier[step], path.latest[feature] = feature, earlier, step
    path.n_distinct[step] = n_distinct + (earlier == 0)
    path.cover[step] = cover = path.cover[earlier] * share
    for rows in range(0, width, LANES):
        agrees = load(path.sides, (above, rows)) == side
        store(path.follows, (step, rows), where(agrees, load(path.follows, (earlier, rows)), 0.0))
    for point in range(len(path.points)):
        t, old_inverse = path.points[point], path.inverses[earlier, point]
        factor = cover * (1 - t) + t
        path.inverses[step, point] = inverse = 1 / factor
        path.slopes[step, point] = path.point_weights[point] * (1 - cover) * inverse
        if_follows, if_leaves_here = factor * old_inverse, cover * (1 - t) * old_inverse
        for rows in range(0, width, LANES):
            change = where(load(path.follows, (earlier, rows)) > 0.0, if_leaves_here, share)
            change = where(load(path.follows, (step, rows)) > 0.0, if_follows, change)
            store(path.reach, (step, point, rows), load(path.reach, (above, point, rows)) * change)


@inlined
def _integral(path: _Path, depth: int, step: int, rows: int) -> Lanes:
    integral = repeat(0.0)
    for point in range(len(path.points)):
        integral += load(path.reach, (depth, point, rows)) * path.slopes[unsigned(step), unsigned(point)]
    return integral


@inlined
def _integrate(path: _Path, depth: int, width: int) -> None:
    """The credit of each feature on the path, for a leaf whose answer is 1."""
    for rows in range(0, width, LANES):
        if_strayed = _integral(path, depth, 0, rows)
        for place in range(path.n_distinct[depth]):
            step = path.latest[path.distinct[unsigned(place)]]
            follows = load(path.follows, (step, rows)) > 0.0
            store(path.credits, (place, rows), where(follows, _integral(path, depth, step, rows), if_strayed))


@inlined
def _credit_leaf(path: _Path, depth: int, width: int, sums: Array) -> None:
    is_integrated = False
    for output in range(path.amounts.shape[1]):
        amount = path.amounts[0, output]
        if amount == 0:
            continue
        if not is_integrated:
            _integrate(path, depth, width)
            is_integrated = True
        for place in range(path.n_distinct[depth]):
            feature = path.distinct[place]
            for rows in range(0, width, LANES):
                cell = (feature, output, rows)
                store(sums, cell, load(sums, cell) + load(path.credits, (place, rows)) * amount)


@inlined
def _push(path: _Path, height: int, index: int, parent: int, depth: int) -> int:
    path.to_visit[height, 0], path.to_visit[height, 1], path.to_visit[height, 2] = index, parent, depth
    return height + 1


@kernel
def _explain_block(
    model: TreeSum,
    survey: _Survey,
    group: tuple[int, int],
    columns: Array,
    path: _Path,
    sums: Array,
    stop: Array,
) -> None:
    """Add what some trees give to `sums`, by feature, output and row. `columns` is by feature and row."""
    trees, n_rows, width = model.trees, columns.shape[1], sums.shape[2]
    for tree in range(group[0], group[1]):
        height, depth = _push(path, 0, trees.node_starts[tree], 0, 0), 0
        while height and not stop[0]:
            height -= 1
            index, parent, step = path.to_visit[height, 0], path.to_visit[height, 1], path.to_visit[height, 2]
            if step:
                _step_back(path, depth, step - 1)
                split, share = trees.nodes[parent], survey.weights[index] / survey.weights[parent]
                feature, side = survey.numbers[split.test >> FLAG_BITS], index - parent - split.step
                _step_down(path, unsigned(step), feature, share, side, width)
            node, depth = trees.nodes[index], step
            if node.step > 0:
                cells, sides = columns[survey.numbers[node.test >> FLAG_BITS]], path.sides[depth]
                for row in range(n_rows):
                    sides[row] = goes_right(trees, tree, index, cells[row])
                height = _push(path, height, index + node.step + 1, index, depth + 1)
                height = _push(path, height, index + node.step, index, depth + 1)
            else:
                read_leaf(model, tree, index, path.amounts)
                _credit_leaf(path, depth, width, sums)
        _step_back(path, depth, 0)


def _count_block_rows(depth: int, n_features: int) -> int:
    """Fewer rows for trees so deep that a path's `reach` would fill the memory."""
    bytes_for_a_row = 4 * depth * min(depth, n_features)
    return min(max(_PATH_BYTES // bytes_for_a_row // LANES, 1) * LANES, _ROWS_IN_A_BLOCK)


def shapley_values(model: TreeSum, values: Array, n_jobs: int | None) -> Shapley:
    trees, n_rows, n_outputs = model.trees, len(values), len(model.constants)
    survey, tested = _survey(model, values.shape[1])
    means = survey.means.sum(axis=0) * trees.unit + model.constants
    result = Shapley(tested, np.zeros((n_rows, len(tested), n_outputs)), means)
    if not len(tested):
        return result
    depth = int(survey.heights[trees.node_starts[:-1]].max())
    width, stop = min(_count_block_rows(depth, len(tested)), n_rows), new_stop_flag()
    own_path = per_thread(lambda: _new_path(depth, len(tested), n_outputs, width))
    n_groups = min(-(-len(trees.nodes) // _NODES_IN_A_GROUP), _MOST_GROUPS)
    groups = spans(count_trees(trees), -(-count_trees(trees) // n_groups))

    def explain(task: tuple[int, tuple[int, int]]) -> Array:
        columns = np.array(values[task[0] : task[0] + width, tested].T, np.float64, order="C")
        sums = aligned_empty((len(tested), n_outputs, columns.shape[1]), np.float64)
        sums.fill(0)
        _explain_block(model, survey, task[1], columns, own_path(), sums, stop)
        return sums[:, :, : columns.shape[1]].transpose(2, 0, 1)

    # The groups' sums wait to be added in their order, so only a wave of blocks is begun at a time.
    firsts = range(0, n_rows, width)
    work_for_a_block = len(trees.nodes) * (2 + min(depth, len(tested)) ** 2 / 100) * (LANES + width)
    for start, end in spans(len(firsts), _WAVE_BYTES // (len(groups) * result.values[:width].nbytes)):
        tasks = [(first, group) for first in firsts[start:end] for group in groups]
        found = run_tasks(explain, tasks, n_jobs, work_for_a_block * (end - start), stop)
        for (first, _), sums in zip(tasks, found, strict=True):
            result.values[first : first + width] += sums
    result.values[:] *= trees.unit
    return result
