"""Exact path-dependent Shapley values of a sum of trees (TreeSHAP), by Gauss-Legendre quadrature.

Take a leaf, and a feature on its path. Its *cover* z is the fraction of the training weight that
follows the path at that feature's splits, and o is 1 if the row follows it at all of them, or else 0.
If each feature is known with probability t, the row reaches the leaf with probability

    reach(t) = the product, over the path's distinct features, of  z (1 - t) + o t.

The leaf gives a feature its value times the integral from 0 to 1 of reach(t) slope(t), where

    slope(t) = (o - z) / (z (1 - t) + o t).

With d features that is a polynomial of degree d - 1, so ceil(d / 2) points integrate it exactly.

A feature's slope is 0 at the root, and changes only at branches that test it. So each branch credits
its feature with that change times the *subtree sum* below it: the sum of value times reach(t) over the
leaves there. A node then costs one pass over the points, however many features its path has.

A block of rows goes through each tree together, eight rows at a time; `width` is their number. A row that
is alone takes eight points at a time instead, by the same arithmetic.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, aligned_empty, load, repeat, store, where, whole_lanes
from bagwood.trees.format.nodes import feature_of, goes_right, is_leaf, is_split, leaf_weight, left_child
from bagwood.trees.format.tree_sum import TreeSum, count_terms, read_term

# The columns of a path's `steps`. _EARLIER is the same feature's step before this one, and _FIRST_SUM is
# where the subtree sums from below this step start in their stack.
_SPLIT, _N_BRANCHES_TAKEN, _FEATURE, _EARLIER, _FIRST_SUM = range(5)
# A path's `curves`. _INVERSE is 1 / (z (1 - t) + t). A slope is for o = 1, with the quadrature's weight.
# The last four are the changes that a branch makes: a factor for reach, and a difference for slope.
_INVERSE, _SLOPE, _REACH_IF_FOLLOWS, _REACH_IF_STRAYS, _SLOPE_IF_FOLLOWS, _SLOPE_IF_STRAYS = range(6)


class ShapTables(NamedTuple):
    """What does not depend on the rows. Paths and results number only the features that are tested."""

    node_weights: Array  # the training weight below each node
    feature_numbers: Array  # by column


class ShapPath(NamedTuple):
    """The steps from a root to the current node. Step 0 stands for a feature that is not yet tested."""

    quadrature: Array  # the values of t, and their weights
    latest: Array  # by feature, its last step
    steps: Array
    covers: Array  # by step, z
    curves: Array  # by step, curve and point
    sides: Array  # by step and row, 1 if it goes right at the split that the step leads to
    follows: Array  # by step and row, o
    reach: Array  # by step; then in one run, by set of eight rows, point and row
    n_points: int


class SubtreeSums(NamedTuple):
    """A stack, with a sum for each output that the visited leaves of an unfinished subtree add to."""

    outputs: Array  # by place in the stack
    slots: Array  # by place, where its amounts are, so that moving a sum copies none
    place_of: Array  # by output, a place where it may be
    amounts: Array  # by slot; then as `reach`


@kernel
def fill_tables(model: TreeSum, tables: ShapTables, heights: Array, means: Array) -> None:
    """Also find each node's height and each output's mean. A tested column gets 1 as its number for now."""
    nodes = model.trees.nodes
    weights = tables.node_weights
    for tree in range(len(model.trees.node_starts) - 1):
        root, stop = model.trees.node_starts[tree], model.trees.node_starts[tree + 1]
        # Children come after their parent, so one pass backwards sums them.
        for index in range(stop - 1, root - 1, -1):
            node = nodes[index]
            if is_split(node):
                left = left_child(node, index)
                weights[index] = weights[left] + weights[left + 1]
                heights[index] = 1 + max(heights[left], heights[left + 1])
                tables.feature_numbers[feature_of(node)] = 1
            else:
                weights[index] = leaf_weight(node)
                heights[index] = 0
        for index in range(root, stop):
            node = nodes[index]
            if is_leaf(node):
                for term in range(count_terms(model, tree, node.value)):
                    output, amount = read_term(model, tree, node.value, term)
                    means[output] += amount * (weights[index] / weights[root])


@functools.cache
def _quadrature(n_points: int) -> Array:
    """Gauss-Legendre points and weights on the range from 0 to 1, in whole lanes."""
    roots, weights = roots_legendre(n_points)
    return np.pad([(roots + 1) / 2, weights / 2], [(0, 0), (0, -n_points % LANES)], "edge")


def new_path(depth: int, n_points: int, n_features: int, width: int) -> ShapPath:
    path = ShapPath(
        quadrature=_quadrature(n_points),
        latest=np.zeros(n_features, np.uint64),
        steps=np.zeros((depth + 1, _FIRST_SUM + 1), np.uint64),
        covers=np.ones(depth + 1),
        curves=aligned_empty((depth + 1, _SLOPE_IF_STRAYS + 1, n_points), np.float64),
        sides=aligned_empty((depth + 1, width), np.float64),
        follows=aligned_empty((depth + 1, width), np.float64),
        reach=aligned_empty((depth + 1, n_points * (width + -width % LANES)), np.float64),
        n_points=n_points,
    )
    path.sides[:] = 1.0  # Spare lanes are read, though never written.
    path.follows[0] = 1.0
    path.reach[0] = 1.0
    path.curves[0, _INVERSE] = 1.0
    path.curves[0, _SLOPE] = 0.0
    return path


def new_subtree_sums(n_places: int, n_outputs: int, path: ShapPath) -> SubtreeSums:
    return SubtreeSums(
        outputs=np.empty(n_places, np.uint32),
        slots=np.arange(n_places, dtype=np.uint32),
        place_of=np.zeros(n_outputs, np.uint64),
        amounts=aligned_empty((n_places, path.reach.shape[1]), np.float64),
    )


@inlined
def _update_curves(path: ShapPath, step: int, earlier: int) -> None:
    """What a branch does to reach and slope, for a row that has so far followed its feature's branches."""
    curves = path.curves
    cover = path.covers[step]
    for points in range(0, curves.shape[2], LANES):
        t = load(path.quadrature, (0, points))
        weights = load(path.quadrature, (1, points))
        old_inverse = load(curves, (earlier, _INVERSE, points))
        old_slope = load(curves, (earlier, _SLOPE, points))
        if_strays = (1.0 - t) * cover
        inverse = 1.0 / (if_strays + t)
        slope = weights * (1 - cover) * inverse
        store(curves, (step, _INVERSE, points), inverse)
        store(curves, (step, _SLOPE, points), slope)
        store(curves, (step, _REACH_IF_FOLLOWS, points), (if_strays + t) * old_inverse)
        store(curves, (step, _REACH_IF_STRAYS, points), if_strays * old_inverse)
        store(curves, (step, _SLOPE_IF_FOLLOWS, points), slope - old_slope)
        store(curves, (step, _SLOPE_IF_STRAYS, points), weights / (t - 1.0) - old_slope)


@inlined
def _reach_for_rows(
    path: ShapPath, step: int, earlier: int, fraction: float, side: float, width: int
) -> None:
    above = step - unsigned(1)
    curves = path.curves[step]
    for rows in range(0, width, LANES):
        followed = load(path.follows, (earlier, rows))
        agrees = load(path.sides, (above, rows)) == side
        store(path.follows, (step, rows), where(agrees, followed, 0.0))
        for point in range(path.n_points):
            change = where(agrees, curves[_REACH_IF_FOLLOWS, point], curves[_REACH_IF_STRAYS, point])
            factor = where(followed > 0.0, change, fraction)
            at = rows * path.n_points + point * LANES
            store(path.reach, (step, at), load(path.reach, (above, at)) * factor)


@inlined
def _reach_for_one(path: ShapPath, step: int, earlier: int, fraction: float, side: float) -> None:
    above = step - unsigned(1)
    has_followed = path.follows[earlier, 0] > 0
    strays = path.sides[above, 0] != side
    path.follows[step, 0] = has_followed and not strays
    curve = _REACH_IF_FOLLOWS + strays  # or _REACH_IF_STRAYS, with no branch
    for points in range(0, path.n_points, LANES):
        factor = load(path.curves, (step, curve, points)) if has_followed else repeat(fraction)
        store(path.reach, (step, points), load(path.reach, (above, points)) * factor)


@inlined
def _may_have_followed(path: ShapPath, earlier: int, width: int) -> bool:
    """Whether any row may have. Once one strays, its feature's slope is -1 / (1 - t) for good."""
    return width > 1 or path.follows[earlier, 0] > 0


@inlined
def _step_down(path: ShapPath, step: int, feature: int, fraction: float, side: float, width: int) -> None:
    """Take a branch that holds this fraction of its parent's weight."""
    earlier = path.latest[feature]
    path.latest[feature] = step
    path.steps[step, _FEATURE] = feature
    path.steps[step, _EARLIER] = earlier
    path.covers[step] = path.covers[earlier] * fraction
    if _may_have_followed(path, earlier, width):
        _update_curves(path, step, earlier)
    if width == 1:
        _reach_for_one(path, step, earlier, fraction, side)
    else:
        _reach_for_rows(path, step, earlier, fraction, side, width)


@inlined
def _credit_rows(
    path: ShapPath, step: int, earlier: int, subtree_sum: Array, width: int, shap: Array
) -> None:
    curves = path.curves[step]
    for rows in range(0, width, LANES):
        follows = load(path.follows, (step, rows)) > 0.0
        credit = repeat(0.0)
        for point in range(path.n_points):
            change = where(follows, curves[_SLOPE_IF_FOLLOWS, point], curves[_SLOPE_IF_STRAYS, point])
            credit += load(subtree_sum, rows * path.n_points + point * LANES) * change
        has_followed = load(path.follows, (earlier, rows)) > 0.0
        store(shap, rows, load(shap, rows) + where(has_followed, credit, 0.0))


@inlined
def _credit_one(path: ShapPath, step: int, subtree_sum: Array, shap: Array) -> None:
    strays = path.follows[step, 0] == 0
    changes = path.curves[step, _SLOPE_IF_FOLLOWS + strays]  # or _SLOPE_IF_STRAYS, with no branch
    credit = 0.0
    for point in range(path.n_points):
        credit += subtree_sum[point] * changes[point]
    shap[0] += credit


@inlined
def _step_back(path: ShapPath, step: int, sums: SubtreeSums, n_sums: int, width: int, shap: Array) -> None:
    """Credit a branch's feature with the subtree sums below it."""
    feature = path.steps[step, _FEATURE]
    earlier = path.steps[step, _EARLIER]
    path.latest[feature] = earlier
    if _may_have_followed(path, earlier, width):
        for place in range(path.steps[step, _FIRST_SUM], n_sums):
            subtree_sum = sums.amounts[sums.slots[place]]
            its_shap = shap[feature, sums.outputs[place]]
            if width == 1:
                _credit_one(path, step, subtree_sum, its_shap)
            else:
                _credit_rows(path, step, earlier, subtree_sum, width, its_shap)


@inlined
def _push_term(sums: SubtreeSums, place: int, output: int, amount: float, reach: Array, size: int) -> None:
    sums.outputs[place] = output
    slot = sums.slots[place]
    for at in range(0, size, LANES):
        store(sums.amounts, (slot, at), load(reach, at) * amount)


@inlined
def _merge_siblings(sums: SubtreeSums, first: int, middle: int, stop: int, size: int) -> int:
    """Add a right branch's sums, from `middle` on, to its left sibling's. Gives the stack's new height."""
    outputs, slots, place_of, amounts = sums
    for place in range(first, middle):
        place_of[outputs[place]] = place
    n_sums = middle
    for place in range(middle, stop):
        output = outputs[place]
        slot = slots[place]
        left_place = place_of[output]
        # `place_of` is never cleared, so what it says must be checked.
        if first <= left_place < middle and outputs[left_place] == output:
            into = slots[left_place]
            for at in range(0, size, LANES):
                store(amounts, (into, at), load(amounts, (into, at)) + load(amounts, (slot, at)))
        else:
            outputs[n_sums] = output
            slots[place], slots[n_sums] = slots[n_sums], slot
            n_sums += unsigned(1)
    return n_sums


@inlined
def _open_split(
    nodes: Array, index: int, positions: Array, cells: Array, path: ShapPath, step: int, width: int
) -> None:
    path.steps[step, _SPLIT] = index
    path.steps[step, _N_BRANCHES_TAKEN] = 0
    for row in range(width):
        path.sides[step, row] = goes_right(nodes[index], positions, cells[row])


@inlined
def _explain_tree(
    model: TreeSum,
    tables: ShapTables,
    tree: int,
    columns: Array,
    width: int,
    path: ShapPath,
    sums: SubtreeSums,
    shap: Array,
    stop: Array,
) -> None:
    """Visit the nodes depth first. The indices are unsigned, which spares a test at each use."""
    nodes = model.trees.nodes
    positions = model.trees.positions[tree]
    steps = path.steps
    one = unsigned(1)
    size = path.n_points if width == 1 else whole_lanes(width) * LANES * path.n_points
    index = unsigned(model.trees.node_starts[tree])
    step = unsigned(0)
    n_sums = unsigned(0)
    while not stop[0]:
        node = nodes[index]
        if is_split(node):
            cells = columns[tables.feature_numbers[feature_of(node)]]
            _open_split(nodes, index, positions, cells, path, step, width)
        else:
            for term in range(count_terms(model, tree, node.value)):
                output, amount = read_term(model, tree, node.value, term)
                _push_term(sums, n_sums, output, amount, path.reach[step], size)
                n_sums += one
            steps[step, _N_BRANCHES_TAKEN] = 2

        # Climb to the nearest split that has a branch left.
        while steps[step, _N_BRANCHES_TAKEN] == 2:
            if not step:
                return
            _step_back(path, step, sums, n_sums, width, shap)
            n_sums = _merge_siblings(
                sums, steps[step - one, _FIRST_SUM], steps[step, _FIRST_SUM], n_sums, size
            )
            step -= one

        # Take that branch.
        parent = steps[step, _SPLIT]
        side = steps[step, _N_BRANCHES_TAKEN]
        steps[step, _N_BRANCHES_TAKEN] += one
        index = unsigned(left_child(nodes[parent], signed(parent))) + side
        step += one
        steps[step, _FIRST_SUM] = n_sums
        feature = tables.feature_numbers[feature_of(nodes[parent])]
        fraction = tables.node_weights[index] / tables.node_weights[parent]
        _step_down(path, step, feature, fraction, side, width)


@kernel
def explain_block(
    model: TreeSum,
    tables: ShapTables,
    tree_span: tuple[int, int],
    columns: Array,
    path: ShapPath,
    sums: SubtreeSums,
    shap: Array,
    stop: Array,
) -> None:
    """Fill `shap`, by feature, output and row, with what some trees give. `columns` is by feature and row."""
    for feature in range(len(shap)):
        path.latest[feature] = 0
        for output in range(shap.shape[1]):
            for rows in range(0, shap.shape[2], LANES):
                store(shap, (feature, output, rows), 0.0)
    for tree in range(tree_span[0], tree_span[1]):
        if columns.shape[1] == 1:  # Compiled for a known width, the loops over rows vanish.
            _explain_tree(model, tables, tree, columns, 1, path, sums, shap, stop)
        else:
            _explain_tree(model, tables, tree, columns, columns.shape[1], path, sums, shap, stop)
