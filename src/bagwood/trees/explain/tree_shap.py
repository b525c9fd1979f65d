"""Exact path-dependent Shapley values of a sum of trees, by Gauss-Legendre quadrature.

Take a leaf, and a feature on its path. Its *cover* z is the share of the training weight that
follows the path at that feature's splits, and o is 1 if the row follows it at all of them, or else 0.
If each feature is known with chance t, the row reaches the leaf with chance

    reach(t) = the product, over the path's distinct features, of  z (1 - t) + o t.

The leaf gives a feature its answer times the integral from 0 to 1 of reach(t) slope(t), where

    slope(t) = (o - z) / (z (1 - t) + o t).

With d features that is a polynomial of degree d - 1, so ceil(d / 2) points integrate it exactly.

A feature's slope is 0 at the root, and changes only at branches that test it. So each branch credits
its feature with that change times the *harvest* below it: the sum of answer times reach(t) over the
leaves there. A node then costs one pass over the points, however many features its path has.

A block of rows goes through each tree together, eight rows at a time. A row that is alone takes
eight points at a time instead, by the same arithmetic.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.special import roots_legendre

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, aligned_empty, load, repeat, store, where, whole_lanes
from bagwood.trees.format.nodes import FLAG_BITS, leaf_weight
from bagwood.trees.format.tree_sum import TreeSum, count_parts, read_part
from bagwood.trees.predict.traverse import goes_right

# The rows of a path's `steps`:
_SPLIT, _N_BRANCHES_TAKEN, _FEATURE, _EARLIER, _FIRST_HELD = range(5)
# The rows of a path's `curves`. A slope is for o = 1, and is weighted for the quadrature.
_INVERSE, _SLOPE, _REACH_IF_FOLLOWS, _REACH_IF_STRAYS, _SLOPE_IF_FOLLOWS, _SLOPE_IF_STRAYS = range(6)


class Survey(NamedTuple):
    """What does not depend on the rows. Paths and sums number only the features that are tested."""

    weights: Array  # by node, the training weight below it
    numbers: Array  # by column, its number as a feature


class Path(NamedTuple):
    """The steps from a root to the node in hand. Step 0 stands for a feature that is not yet tested."""

    quadrature: Array  # the values of t, and their weights
    latest: Array  # by feature, its last step
    steps: Array  # by step; _EARLIER is the same feature's step before it
    covers: Array  # by step, z
    curves: Array  # by step, and last by point
    sides: Array  # by step and row, 1 if it goes right at the split that the step leads to
    follows: Array  # by step and row, o
    reach: Array  # by step; then in one run, by set of eight rows, point and row
    n_points: int


class Harvests(NamedTuple):
    """A stack, with a harvest for each output that the visited leaves of an unfinished subtree add to."""

    outputs: Array  # by place in the stack
    slots: Array  # by place, where its amounts are, so that moving a harvest copies none
    place_of: Array  # by output, a place where it may be
    amounts: Array  # by slot; then as `reach`


@kernel
def fill_survey(model: TreeSum, survey: Survey, heights: Array, means: Array) -> None:
    """Children come after their parent, so one pass backwards sums them. A tested column is marked 1."""
    nodes, starts, weights = model.trees.nodes, model.trees.node_starts, survey.weights
    for tree in range(len(starts) - 1):
        for index in range(starts[tree + 1] - 1, starts[tree] - 1, -1):
            if nodes[index].left_offset > 0:
                left = index + nodes[index].left_offset
                weights[index] = weights[left] + weights[left + 1]
                heights[index] = 1 + max(heights[left], heights[left + 1])
                survey.numbers[nodes[index].feature_and_flags >> FLAG_BITS] = 1
            else:
                weights[index], heights[index] = leaf_weight(nodes[index]), 0
        for index in range(starts[tree], starts[tree + 1]):
            for part in range(
                count_parts(model, tree, nodes[index].value) if nodes[index].left_offset < 0 else 0
            ):
                output, amount = read_part(model, tree, nodes[index].value, part)
                means[output] += amount * (weights[index] / weights[starts[tree]])


@functools.cache
def _quadrature(n_points: int) -> Array:
    """Gauss-Legendre points and weights on the range from 0 to 1, in whole lanes."""
    roots, weights = roots_legendre(n_points)
    return np.pad([(roots + 1) / 2, weights / 2], [(0, 0), (0, -n_points % LANES)], "edge")


def new_path(depth: int, n_points: int, n_features: int, width: int) -> Path:
    path = Path(
        quadrature=_quadrature(n_points),
        latest=np.zeros(n_features, np.uint64),
        steps=np.zeros((depth + 1, _FIRST_HELD + 1), np.uint64),
        covers=np.ones(depth + 1),
        curves=aligned_empty((depth + 1, _SLOPE_IF_STRAYS + 1, n_points), np.float64),
        sides=aligned_empty((depth + 1, width), np.float64),
        follows=aligned_empty((depth + 1, width), np.float64),
        reach=aligned_empty((depth + 1, n_points * (width + -width % LANES)), np.float64),
        n_points=n_points,
    )
    path.follows[0] = path.reach[0] = path.sides[:] = path.curves[0, _INVERSE] = 1.0
    path.curves[0, _SLOPE] = 0.0
    return path


def new_harvests(n_places: int, n_outputs: int, path: Path) -> Harvests:
    return Harvests(
        outputs=np.empty(n_places, np.uint32),
        slots=np.arange(n_places, dtype=np.uint32),
        place_of=np.zeros(n_outputs, np.uint64),
        amounts=aligned_empty((n_places, path.reach.shape[1]), np.float64),
    )


@inlined
def _renew_curves(path: Path, step: int, earlier: int) -> None:
    """What a branch does to reach and slope, for a row that has so far followed its feature's branches."""
    curves, cover = path.curves, path.covers[step]
    for points in range(0, curves.shape[2], LANES):
        t, weights = load(path.quadrature, (0, points)), load(path.quadrature, (1, points))
        old_inverse, old_slope = (
            load(curves, (earlier, _INVERSE, points)),
            load(curves, (earlier, _SLOPE, points)),
        )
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
def _reach_for_rows(path: Path, step: int, earlier: int, share: float, side: float, width: int) -> None:
    above, curves = step - unsigned(1), path.curves[step]
    for rows in range(0, width, LANES):
        followed, agrees = load(path.follows, (earlier, rows)), load(path.sides, (above, rows)) == side
        store(path.follows, (step, rows), where(agrees, followed, 0.0))
        for point in range(path.n_points):
            change = where(agrees, curves[_REACH_IF_FOLLOWS, point], curves[_REACH_IF_STRAYS, point])
            at = rows * path.n_points + point * LANES
            store(
                path.reach, (step, at), load(path.reach, (above, at)) * where(followed > 0.0, change, share)
            )


@inlined
def _reach_for_one(path: Path, step: int, earlier: int, share: float, side: float) -> None:
    above, has_followed = step - unsigned(1), path.follows[earlier, 0] > 0
    strays = path.sides[above, 0] != side
    path.follows[step, 0] = has_followed and not strays
    for points in range(0, path.n_points, LANES):
        change = (
            load(path.curves, (step, _REACH_IF_FOLLOWS + strays, points)) if has_followed else repeat(share)
        )
        store(path.reach, (step, points), load(path.reach, (above, points)) * change)


@inlined
def _step_down(path: Path, step: int, feature: int, share: float, side: float, width: int) -> None:
    """Take a branch that holds `share` of its parent's weight."""
    earlier = path.latest[feature]
    path.steps[step, _FEATURE], path.steps[step, _EARLIER], path.latest[feature] = feature, earlier, step
    path.covers[step] = path.covers[earlier] * share
    if _has_followed(path, earlier, width):
        _renew_curves(path, step, earlier)
    if width == 1:
        _reach_for_one(path, step, earlier, share, side)
    else:
        _reach_for_rows(path, step, earlier, share, side, width)


@inlined
def _has_followed(path: Path, earlier: int, width: int) -> bool:
    """Whether any row may have. Once one strays, its feature's slope is -1 / (1 - t) for good."""
    return width > 1 or path.follows[earlier, 0] > 0


@inlined
def _credit_rows(path: Path, step: int, earlier: int, harvest: Array, width: int, sums: Array) -> None:
    curves = path.curves[step]
    for rows in range(0, width, LANES):
        follows, credit = load(path.follows, (step, rows)) > 0.0, repeat(0.0)
        for point in range(path.n_points):
            change = where(follows, curves[_SLOPE_IF_FOLLOWS, point], curves[_SLOPE_IF_STRAYS, point])
            credit += load(harvest, rows * path.n_points + point * LANES) * change
        store(sums, rows, load(sums, rows) + where(load(path.follows, (earlier, rows)) > 0.0, credit, 0.0))


@inlined
def _credit_one(path: Path, step: int, harvest: Array, sums: Array) -> None:
    changes, credit = path.curves[step, _SLOPE_IF_FOLLOWS + (path.follows[step, 0] == 0)], 0.0
    for point in range(path.n_points):
        credit += harvest[point] * changes[point]
    sums[0] += credit


@inlined
def _step_back(path: Path, step: int, harvests: Harvests, n_held: int, width: int, sums: Array) -> None:
    """Credit a branch's feature with the harvests below it."""
    feature, earlier = path.steps[step, _FEATURE], path.steps[step, _EARLIER]
    path.latest[feature] = earlier
    if _has_followed(path, earlier, width):
        for place in range(path.steps[step, _FIRST_HELD], n_held):
            harvest, its_sums = (
                harvests.amounts[harvests.slots[place]],
                sums[feature, harvests.outputs[place]],
            )
            if width == 1:
                _credit_one(path, step, harvest, its_sums)
            else:
                _credit_rows(path, step, earlier, harvest, width, its_sums)


@inlined
def _hold(harvests: Harvests, place: int, output: int, amount: float, reach: Array, size: int) -> None:
    harvests.outputs[place], slot = output, harvests.slots[place]
    for at in range(0, size, LANES):
        store(harvests.amounts, (slot, at), load(reach, at) * amount)


@inlined
def _merge(harvests: Harvests, first: int, middle: int, stop: int, size: int) -> int:
    """Add a right branch's harvests to its left sibling's. Gives the new height of the stack."""
    outputs, slots, amounts, n_held = harvests.outputs, harvests.slots, harvests.amounts, middle
    for place in range(first, middle):
        harvests.place_of[outputs[place]] = place
    for place in range(middle, stop):
        twin, slot = harvests.place_of[outputs[place]], slots[place]
        if first <= twin < middle and outputs[twin] == outputs[place]:
            into = slots[twin]
            for at in range(0, size, LANES):
                store(amounts, (into, at), load(amounts, (into, at)) + load(amounts, (slot, at)))
        else:
            outputs[n_held], slots[place], slots[n_held] = outputs[place], slots[n_held], slot
            n_held += unsigned(1)
    return n_held


@inlined
def _open_split(
    model: TreeSum, tree: int, index: int, cells: Array, path: Path, step: int, width: int
) -> None:
    path.steps[step, _SPLIT], path.steps[step, _N_BRANCHES_TAKEN] = index, 0
    for row in range(width):
        path.sides[step, row] = goes_right(model.trees, tree, index, cells[row])


@inlined
def _explain_tree(
    model: TreeSum,
    survey: Survey,
    tree: int,
    columns: Array,
    width: int,
    path: Path,
    harvests: Harvests,
    sums: Array,
    stop: Array,
) -> None:
    nodes, steps, one = model.trees.nodes, path.steps, unsigned(1)
    size = path.n_points if width == 1 else whole_lanes(width) * LANES * path.n_points
    index, step, n_held = unsigned(model.trees.node_starts[tree]), unsigned(0), unsigned(0)
    while not stop[0]:
        node = nodes[index]
        if node.left_offset > 0:
            _open_split(
                model,
                tree,
                index,
                columns[survey.numbers[node.feature_and_flags >> FLAG_BITS]],
                path,
                step,
                width,
            )
        else:
            for part in range(count_parts(model, tree, node.value)):
                output, amount = read_part(model, tree, node.value, part)
                _hold(harvests, n_held, output, amount, path.reach[step], size)
                n_held += one
            steps[step, _N_BRANCHES_TAKEN] = 2
        while steps[step, _N_BRANCHES_TAKEN] == 2:
            if not step:
                return
            _step_back(path, step, harvests, n_held, width, sums)
            n_held = _merge(harvests, steps[step - one, _FIRST_HELD], steps[step, _FIRST_HELD], n_held, size)
            step -= one
        parent, side = steps[step, _SPLIT], steps[step, _N_BRANCHES_TAKEN]
        steps[step, _N_BRANCHES_TAKEN] += one
        index, step = parent + unsigned(nodes[parent].left_offset) + side, step + one
        steps[step, _FIRST_HELD] = n_held
        feature = survey.numbers[nodes[parent].feature_and_flags >> FLAG_BITS]
        _step_down(path, step, feature, survey.weights[index] / survey.weights[parent], side, width)


@kernel
def explain_block(
    model: TreeSum,
    survey: Survey,
    group: tuple[int, int],
    columns: Array,
    path: Path,
    harvests: Harvests,
    sums: Array,
    stop: Array,
) -> None:
    """Fill `sums`, by feature, output and row, with what some trees give. `columns` is by feature and row."""
    for feature in range(len(sums)):
        path.latest[feature] = 0
        for output in range(sums.shape[1]):
            for rows in range(0, sums.shape[2], LANES):
                store(sums, (feature, output, rows), 0.0)
    for tree in range(group[0], group[1]):
        if columns.shape[1] == 1:  # Compiled for a known width, the loops over rows vanish.
            _explain_tree(model, survey, tree, columns, 1, path, harvests, sums, stop)
        else:
            _explain_tree(model, survey, tree, columns, columns.shape[1], path, harvests, sums, stop)
