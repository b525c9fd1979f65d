"""Grow isolation trees (Liu, Ting and Zhou 2008): random cuts on a few rows, with no target.

A tree reads so little of the table that it cuts the values themselves, and needs no ranks. A
leaf's answer is its path's length over the average for the tree's rows, so 1 is unremarkable.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import where
from bagwood.runtime.random import draw_below, draw_unit, start_generator
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.threads import new_stop_flag, run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.tables.sparse import SparseTable
from bagwood.trees.cart.random_cuts import cut_between
from bagwood.trees.format.leaves import NUMBER
from bagwood.trees.format.nodes import CATEGORICAL, MISSING_GOES_RIGHT, NODE, write_leaf, write_split
from bagwood.trees.format.trees import Trees, join_trees

_WORK_FOR_A_ROW = 150
_WORK_IN_A_TASK = 1_000_000


class Subsamples(NamedTuple):
    """What each tree is given. The functions draw for a range of trees, as trees by draws."""

    n_rows: int
    n_features: int
    draw_rows: Callable[[int, int], Array]
    draw_features: Callable[[int, int], Array]


class _Ground(NamedTuple):
    """What all the trees share."""

    matrix: Matrix
    is_categorical: Array
    level_starts: Array  # column c has the levels from level_starts[c] up to level_starts[c + 1]
    average_paths: Array  # by a leaf's number of rows
    max_depth: int
    seed: int  # unsigned


class _Tree(NamedTuple):
    """The tree being grown, and its scratch memory."""

    generator: Array
    rows: Array  # each node owns a range of them
    features: Array  # those known to be constant in the node come first
    positions: Array
    values: Array  # by place in `rows`, the feature being tried


def average_paths(most_rows: int) -> Array:
    """c(n) = 2 (H(n) - 1) for each n from 0: the mean number of random cuts that isolate one of n rows."""
    return np.concatenate([[0.0, 0.0], np.cumsum(2 / np.arange(2, most_rows + 1))])


@inlined
def _order_levels(ground: _Ground, tree: _Tree, feature: int) -> None:
    """Shuffle all of a column's levels. Were those outside the tree's rows taken as gaps, then in a
    column of many levels most rows would go a way that none of the tree's own did, and look strange."""
    positions = tree.positions[ground.level_starts[feature] : ground.level_starts[feature + 1]]
    for level in range(len(positions)):
        other = draw_below(tree.generator, level + 1)
        positions[level] = positions[other]
        positions[other] = level + 1


@inlined
def _gather(ground: _Ground, tree: _Tree, feature: int, start: int, stop: int) -> None:
    for i in range(unsigned(start), unsigned(stop)):
        tree.values[i] = cell(ground.matrix, tree.rows[i], feature)
    if ground.is_categorical[feature]:
        for i in range(unsigned(start), unsigned(stop)):
            position = tree.positions[np.uint32(tree.values[i])]
            tree.values[i] = position if position else np.nan


@inlined
def _extremes(values: Array, limit: float) -> tuple[float, float]:
    """The least and the greatest of the values that are no further than `limit` from 0."""
    low, high = np.inf, -np.inf
    for value in values:
        counts = abs(value) <= limit
        low, high = min(low, where(counts, value, np.inf)), max(high, where(counts, value, -np.inf))
    return low, high


@inlined
def _draw_threshold(values: Array, generator: Array) -> float:
    """A threshold that parts the values, or NaN if none does. Infinity parts them from the gaps."""
    low, high = _extremes(values, LARGEST)
    if low < high:
        return cut_between(low, high, draw_unit(generator))
    low, high = _extremes(values, np.inf)
    if low < high:
        return -np.inf if low == -np.inf else LARGEST
    n_gaps = 0
    for value in values:
        n_gaps += np.isnan(value)
    return np.inf if 0 < n_gaps < len(values) else np.nan


@inlined
def _draw_split(
    ground: _Ground, tree: _Tree, start: int, stop: int, n_constant: int
) -> tuple[int, float, int]:
    """A feature that varies in the node, or -1; its threshold; and how many are now known not to."""
    features = tree.features
    while n_constant < len(features):
        drawn = n_constant + draw_below(tree.generator, len(features) - n_constant)
        feature = features[drawn]
        _gather(ground, tree, feature, start, stop)
        threshold = _draw_threshold(tree.values[start:stop], tree.generator)
        if not np.isnan(threshold):
            return feature, threshold, n_constant
        features[drawn], features[n_constant] = features[n_constant], feature
        n_constant += 1
    return -1, np.nan, n_constant


@inlined
def _partition(tree: _Tree, start: int, stop: int, threshold: float, gaps_right: bool) -> int:
    """Swap the left rows to the front of the node's range, and give where the right ones start."""
    middle = start
    for i in range(unsigned(start), unsigned(stop)):
        value, row = tree.values[i], tree.rows[i]
        tree.rows[i] = tree.rows[unsigned(middle)]
        tree.rows[unsigned(middle)] = row
        middle += (value <= threshold) | (np.isnan(value) & (not gaps_right))
    return middle


@inlined
def _push(pending: Array, place: int, node: int, start: int, stop: int, depth: int, n_constant: int) -> None:
    pending[place, 0], pending[place, 1], pending[place, 2] = node, start, stop
    pending[place, 3], pending[place, 4] = depth, n_constant


@kernel
def _grow(
    ground: _Ground,
    first_member: int,
    rows: Array,
    features: Array,
    positions: Array,
    generator: Array,
    values: Array,
    pending: Array,
    nodes: Array,
    sizes: Array,
    give_up: Array,
) -> None:
    """Grow a tree depth first for each row of `rows`, and lay them end to end in `nodes`."""
    average = ground.average_paths[rows.shape[1]]
    for number in range(len(rows)):
        tree = _Tree(generator, rows[number], features[number], positions[number], values)
        start_generator(generator, ground.seed, first_member + number)
        for feature in tree.features:
            if ground.is_categorical[feature]:
                _order_levels(ground, tree, feature)
        _push(pending, 0, 0, 0, len(tree.rows), 0, 0)
        n_pending, n_nodes = 1, 1
        while n_pending and not give_up[0]:
            n_pending -= 1
            waiting = pending[n_pending]
            index, start, stop, depth, feature = waiting[0], waiting[1], waiting[2], waiting[3], -1
            if stop - start > 1 and depth < ground.max_depth:
                feature, threshold, n_constant = _draw_split(ground, tree, start, stop, waiting[4])
            if feature < 0:
                path = depth + ground.average_paths[stop - start]
                write_leaf(nodes[index], path / average if average else 1.0, np.float64(stop - start))
                continue
            gaps_right = threshold == np.inf or draw_below(generator, 2) == 1
            middle = _partition(tree, start, stop, threshold, gaps_right)
            flags = CATEGORICAL * ground.is_categorical[feature] + MISSING_GOES_RIGHT * gaps_right
            write_split(nodes[index], n_nodes - index, feature, flags, threshold)
            _push(pending, n_pending, n_nodes + 1, middle, stop, depth + 1, n_constant)
            _push(pending, n_pending + 1, n_nodes, start, middle, depth + 1, n_constant)
            n_pending, n_nodes = n_pending + 2, n_nodes + 2
        sizes[number], nodes = n_nodes, nodes[n_nodes:]


def _draw_held(values: SparseTable, subsamples: Subsamples, tree: int) -> tuple[Array, Array]:
    """One tree's rows, and those of its features in which they have an entry."""
    rows = subsamples.draw_rows(tree, tree + 1)
    columns = np.sort(values[rows[0]].indices)
    held = columns[np.diff(columns, prepend=-1) > 0].astype(np.intp)
    if subsamples.n_features < values.shape[1]:
        held = held[np.isin(held, subsamples.draw_features(tree, tree + 1))]
    return rows, held[None]


def grow_isolation_trees(
    values: Array,
    level_counts: Array,
    subsamples: Subsamples,
    members: range,
    seed: int,
    n_jobs: int | None,
    advance: Callable[[int], None],
) -> Trees:
    """`advance` is told how many more trees are done."""
    n_rows, n_levels, give_up = subsamples.n_rows, int(level_counts.sum()), new_stop_flag()
    # Outliers are isolated early, so a tree need be no deeper than a balanced one.
    max_depth = (n_rows - 1).bit_length()
    ground = _Ground(
        as_matrix(values),
        level_counts > 0,
        1 + starts_of(level_counts),
        average_paths(n_rows),
        max_depth,
        unsigned(seed),
    )

    def grow_batch(span: tuple[int, int]) -> Trees:
        size = span[1] - span[0]
        nodes, sizes = np.empty(2 * n_rows * size, NODE), np.empty(size, np.int64)
        positions = np.zeros((size, n_levels + 1 if n_levels else 0), np.uint16)
        first = members[span[0]]
        if isinstance(values, SparseTable):
            drawn = _draw_held(values, subsamples, first)
        else:
            drawn = subsamples.draw_rows(first, first + size), subsamples.draw_features(first, first + size)
        scratch = np.empty(1, np.uint64), np.empty(n_rows), np.empty((max_depth + 1, 5), np.int64)
        _grow(ground, first, *drawn, positions, *scratch, nodes, sizes, give_up)
        advance(size)
        nodes = nodes[: sizes.sum()].view(np.uint64).copy().view(NODE)
        return Trees(
            nodes, starts_of(sizes), np.empty(0), np.zeros(size + 1, np.int64), positions, 0, NUMBER, 1, 1.0
        )

    tree_work = _WORK_FOR_A_ROW * n_rows + len(level_counts) + n_levels
    tasks = spans(len(members), 1 if isinstance(values, SparseTable) else _WORK_IN_A_TASK // tree_work)
    return join_trees(run_tasks(grow_batch, tasks, n_jobs, tree_work * len(members), give_up))
