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

from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from bagwood.runtime.compiling import Array, inlined, kernel, unsigned
from bagwood.runtime.lanes import LANES, aligned_empty, load, repeat, store, where
from bagwood.runtime.threads import new_stop_flag, per_thread, run_tasks, spans
from bagwood.trees.nodes import FLAG_BITS, count_trees, leaf_weight
from bagwood.trees.structure import node_depths
from bagwood.trees.sums import TreeSum, read_leaf
from bagwood.trees.walk import goes_right

_ROWS_IN_A_BLOCK = 64
_PATH_BYTES = _WAVE_BYTES = 1 << 25
# The trees are summed in groups, so that even one row can use several threads.
_NODES_IN_A_GROUP, _MOST_GROUPS = 50_000, 16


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
    slopes: Array  # by point, its weight times (1 - z) / (z (1 - t) + t)
    sides: Array  # by row, 1 if it goes right at the split that the step leads to
    follows: Array  # by row, o
    reach: Array  # by point and row
    # For the leaf in hand:
    amounts: Array
    credits: Array  # by distinct feature and row


def _new_path(depth: int, n_distinct: int, n_features: int, n_outputs: int, width: int) -> _Path:
    roots, weights = roots_legendre(n_distinct // 2 + n_distinct % 2)
    n_steps, n_points = depth + 1, len(roots)
    path = _Path(
        points=(roots + 1) / 2,
        point_weights=weights / 2,
        to_visit=np.empty((n_steps + 1, 3), np.int64),
        latest=np.zeros(n_features, np.uint64),
        distinct=np.empty(n_distinct, np.uint64),
        feature=np.zeros(n_steps, np.uint64),
        earlier=np.zeros(n_steps, np.uint64),
        n_distinct=np.zeros(n_steps, np.int64),
        cover=np.ones(n_steps),
        slopes=np.empty((n_steps, n_points)),
        sides=aligned_empty((n_steps, width), np.float64),
        follows=aligned_empty((n_steps, width), np.float64),
        reach=aligned_empty((n_steps, n_points, width), np.float64),
        amounts=np.empty((1, n_outputs)),
        credits=aligned_empty((n_distinct, width), np.float64),
    )
    path.follows[0] = path.reach[0] = 1.0
    return path


@kernel
def _weigh_nodes(model: TreeSum, amounts: Array, node_weights: Array, means: Array) -> None:
    """Sum the leaves' weights up each tree, and add its mean answer over those weights to `means`."""
    nodes, starts = model.trees.nodes, model.trees.node_starts
    for tree in range(len(starts) - 1):
        for index in range(starts[tree + 1] - 1, starts[tree] - 1, -1):
            if nodes[index].step > 0:
                left = index + nodes[index].step
                node_weights[index] = node_weights[left] + node_weights[left + 1]
            else:
                node_weights[index] = leaf_weight(nodes[index])
        for index in range(starts[tree], starts[tree + 1]):
            if nodes[index].step < 0:
                read_leaf(model, tree, index, amounts)
                share = node_weights[index] / node_weights[starts[tree]]
                for output in range(len(means)):
                    means[output] += share * amounts[0, output]


@inlined
def _step_back(path: _Path, depth: int, to_depth: int) -> None:
    for step in range(depth, to_depth, -1):
        path.latest[path.feature[step]] = path.earlier[step]


@inlined
def _step_down(path: _Path, step: int, feature: int, share: float, side: float, width: int) -> None:
    """Take a branch that holds `share` of its parent's weight. The feature's factor of `reach` is renewed."""
    earlier, n_distinct = path.latest[feature], path.n_distinct[step - 1]
    if not earlier:
        path.distinct[n_distinct] = feature
    path.feature[step], path.earlier[step], path.latest[feature] = feature, earlier, step
    path.n_distinct[step] = n_distinct + (earlier == 0)
    old_cover = path.cover[earlier]
    path.cover[step] = cover = old_cover * share
    for rows in range(0, width, LANES):
        agrees = load(path.sides, (step - 1, rows)) == side
        store(path.follows, (step, rows), where(agrees, load(path.follows, (earlier, rows)), 0.0))
    for point in range(len(path.points)):
        t = path.points[point]
        old_factor, factor = old_cover * (1 - t) + t, cover * (1 - t) + t
        path.slopes[step, point] = path.point_weights[point] * (1 - cover) / factor
        if_follows, if_leaves_here = factor / old_factor, cover * (1 - t) / old_factor
        for rows in range(0, width, LANES):
            change = where(load(path.follows, (earlier, rows)) > 0.0, if_leaves_here, share)
            change = where(load(path.follows, (step, rows)) > 0.0, if_follows, change)
            store(path.reach, (step, point, rows), load(path.reach, (step - 1, point, rows)) * change)


@inlined
def _integrate(path: _Path, depth: int, width: int) -> None:
    """The credit of each feature on the path, for a leaf whose answer is 1."""
    for rows in range(0, width, LANES):
        # Where o is 0 the quotient is -1 / (1 - t), whatever the feature.
        if_strayed = repeat(0.0)
        for point in range(len(path.points)):
            slope = path.point_weights[unsigned(point)] / (1 - path.points[unsigned(point)])
            if_strayed -= load(path.reach, (depth, point, rows)) * slope
        for place in range(path.n_distinct[depth]):
            step, credit = path.latest[path.distinct[unsigned(place)]], repeat(0.0)
            for point in range(len(path.points)):
                credit += load(path.reach, (depth, point, rows)) * path.slopes[step, unsigned(point)]
            follows = load(path.follows, (step, rows)) > 0.0
            store(path.credits, (place, rows), where(follows, credit, if_strayed))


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
    node_weights: Array,
    group: tuple[int, int],
    columns: Array,
    path: _Path,
    sums: Array,
    stop: Array,
) -> None:
    """Add what some trees give to `sums`, which is by feature, output and row. `columns` is by feature and row."""
    trees, width = model.trees, columns.shape[1]
    for tree in range(group[0], group[1]):
        height, depth = _push(path, 0, trees.node_starts[tree], 0, 0), 0
        while height and not stop[0]:
            height -= 1
            index, parent, step = path.to_visit[height, 0], path.to_visit[height, 1], path.to_visit[height, 2]
            if step:
                _step_back(path, depth, step - 1)
                split, share = trees.nodes[parent], node_weights[index] / node_weights[parent]
                _step_down(path, step, split.test >> FLAG_BITS, share, index - parent - split.step, width)
            node, depth = trees.nodes[index], step
            if node.step > 0:
                cells, sides = columns[node.test >> FLAG_BITS], path.sides[depth]
                for row in range(width):
                    sides[row] = goes_right(trees, tree, index, cells[row])
                height = _push(path, height, index + node.step + 1, index, depth + 1)
                height = _push(path, height, index + node.step, index, depth + 1)
            else:
                read_leaf(model, tree, index, path.amounts)
                _credit_leaf(path, depth, width, sums)
        _step_back(path, depth, 0)


def _as_columns(rows: Array) -> Array:
    """By feature and row, with rows of zeros to fill the last lanes."""
    columns = np.zeros((rows.shape[1], -(-len(rows) // LANES) * LANES))
    columns[:, : len(rows)] = rows.T
    return columns


def shapley_values(model: TreeSum, values: Array, n_jobs: int | None) -> tuple[Array, Array]:
    """The values by row, feature and output; and by output, the mean from which they count."""
    trees, (n_rows, n_features), n_outputs = model.trees, values.shape, len(model.constants)
    node_weights, means = np.empty(len(trees.nodes)), np.zeros(n_outputs)
    _weigh_nodes(model, np.empty((1, n_outputs)), node_weights, means)
    depth = max(1, int(node_depths(trees.nodes).max()))
    n_distinct = min(depth, n_features)
    width = LANES * int(np.clip(_PATH_BYTES // (4 * depth * n_distinct * LANES), 1, _ROWS_IN_A_BLOCK // LANES))
    own_path = per_thread(lambda: _new_path(depth, n_distinct, n_features, n_outputs, width))
    n_groups = min(-(-len(trees.nodes) // _NODES_IN_A_GROUP), _MOST_GROUPS)
    groups, stop = spans(count_trees(trees), -(-count_trees(trees) // n_groups)), new_stop_flag()

    def explain(task: tuple[int, tuple[int, int]]) -> Array:
        rows = values[task[0] : task[0] + width]
        columns = _as_columns(rows)
        sums = aligned_empty((n_features, n_outputs, columns.shape[1]), np.float64)
        sums.fill(0)
        _explain_block(model, node_weights, task[1], columns, own_path(), sums, stop)
        return sums[:, :, : len(rows)].transpose(2, 0, 1)

    # The groups' sums wait to be added in their order, so only a wave of blocks is begun at a time.
    result, firsts = np.zeros((n_rows, n_features, n_outputs)), range(0, n_rows, width)
    for start, end in spans(len(firsts), _WAVE_BYTES // (len(groups) * width * result[0].nbytes)):
        tasks = [(first, group) for first in firsts[start:end] for group in groups]
        work = len(trees.nodes) * (2 + n_distinct**2 / 100) * max(LANES, min(n_rows, (end - start) * width))
        for (first, _), sums in zip(tasks, run_tasks(explain, tasks, n_jobs, work, stop), strict=True):
            result[first : first + width] += sums
    result *= trees.unit
    return result, means * trees.unit + model.constants
