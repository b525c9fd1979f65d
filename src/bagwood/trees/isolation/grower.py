"""Grow isolation trees (Liu, Ting and Zhou 2008): random cuts on a few rows, with no target.

A tree reads so little of the table that it cuts the values themselves, and needs no ranks. A leaf's value is
(depth + c(its rows)) / c(the tree's rows), with c from `average_paths`. So 1 is unremarkable, and an outlier
has less.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import where
from bagwood.runtime.random import draw_below, draw_uniform, start_generator
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.threads import new_stop_flag, run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.tables.sparse import SparseTable
from bagwood.trees.format.nodes import NODE, as_words, cut_between, split_flags, write_leaf, write_split
from bagwood.trees.format.trees import Trees, join_trees, positions_shape, trees_of_numbers

_WORK_FOR_A_ROW = 150  # nanoseconds for one of a tree's rows
_WORK_IN_A_TASK = 1_000_000
_NO_FEATURE = -1
# The columns of the stack of nodes that wait to be grown:
_INDEX, _START, _STOP, _DEPTH, _N_CONSTANT = range(5)


class Subsamples(NamedTuple):
    """What each tree is given. The functions draw for the trees (first, stop), as (n_trees, n_draws)."""

    n_rows: int
    n_features: int
    draw_rows: Callable[[int, int], Array]
    draw_features: Callable[[int, int], Array]


class _IsolationInputs(NamedTuple):
    """What all the trees share."""

    matrix: Matrix
    is_categorical: Array
    level_starts: Array  # column c has the levels from level_starts[c] up to level_starts[c + 1]
    average_paths: Array  # by a leaf's number of rows
    max_depth: int
    seed: int  # unsigned


class _IsolationWorkspace(NamedTuple):
    """For the tree being grown."""

    generator: Array
    rows: Array  # each node owns a range of them
    features: Array  # those known to be constant in the node come first
    positions: Array
    values: Array  # by place in `rows`, the feature being tried


def average_paths(most_rows: int) -> Array:
    """c(n) = 2 (H(n) - 1) for each n from 0: the mean number of random cuts that isolate one of n rows."""
    return np.concatenate([[0.0, 0.0], np.cumsum(2 / np.arange(2, most_rows + 1))])


@inlined
def _shuffle_levels(inputs: _IsolationInputs, work: _IsolationWorkspace, feature: int) -> None:
    """Give all of a column's levels a random position, even those that the tree's rows lack.

    If those counted as missing, then in a column of many levels most rows would go a way that none of the
    tree's own did, and look like outliers.
    """
    positions = work.positions[inputs.level_starts[feature] : inputs.level_starts[feature + 1]]
    for level in range(len(positions)):
        other = draw_below(work.generator, level + 1)
        positions[level] = positions[other]
        positions[other] = level + 1


@inlined
def _gather(inputs: _IsolationInputs, work: _IsolationWorkspace, feature: int, start: int, stop: int) -> None:
    """Copy a feature's values for a node's rows to `work.values`, with each level as its position."""
    for i in range(unsigned(start), unsigned(stop)):
        work.values[i] = cell(inputs.matrix, work.rows[i], feature)
    if inputs.is_categorical[feature]:
        for i in range(unsigned(start), unsigned(stop)):
            position = work.positions[np.uint32(work.values[i])]
            work.values[i] = position if position else np.nan


@inlined
def _extremes(values: Array, limit: float) -> tuple[float, float]:
    """The least and the greatest of the values that are no further than `limit` from 0."""
    low, high = np.inf, -np.inf
    for value in values:
        is_within = abs(value) <= limit
        low = min(low, where(is_within, value, np.inf))
        high = max(high, where(is_within, value, -np.inf))
    return low, high


@inlined
def _draw_threshold(values: Array, generator: Array) -> float:
    """A threshold that separates the values, or NaN if none does."""
    low, high = _extremes(values, LARGEST)
    if low < high:
        return cut_between(low, high, draw_uniform(generator))
    # The finite values are all equal, so cut off an infinite one, or else the missing ones.
    low, high = _extremes(values, np.inf)
    if low < high:
        return -np.inf if low == -np.inf else LARGEST
    n_missing = 0
    for value in values:
        n_missing += np.isnan(value)
    return np.inf if 0 < n_missing < len(values) else np.nan


@inlined
def _draw_split(
    inputs: _IsolationInputs, work: _IsolationWorkspace, start: int, stop: int, n_constant: int
) -> tuple[int, float, int]:
    """A feature that varies in the node, or _NO_FEATURE; its threshold; and the new `n_constant`."""
    features = work.features
    while n_constant < len(features):
        drawn = n_constant + draw_below(work.generator, len(features) - n_constant)
        feature = features[drawn]
        _gather(inputs, work, feature, start, stop)
        threshold = _draw_threshold(work.values[start:stop], work.generator)
        if not np.isnan(threshold):
            return feature, threshold, n_constant
        features[drawn], features[n_constant] = features[n_constant], feature
        n_constant += 1
    return _NO_FEATURE, np.nan, n_constant


@inlined
def _partition(
    work: _IsolationWorkspace, start: int, stop: int, threshold: float, missing_right: bool
) -> int:
    """Swap the left rows to the front of the range, with no branch. Gives where the right ones start."""
    middle = start
    for i in range(unsigned(start), unsigned(stop)):
        value = work.values[i]
        row = work.rows[i]
        work.rows[i] = work.rows[unsigned(middle)]
        work.rows[unsigned(middle)] = row
        middle += (value <= threshold) | (np.isnan(value) & (not missing_right))
    return middle


@inlined
def _push(pending: Array, place: int, index: int, start: int, stop: int, depth: int, n_constant: int) -> None:
    pending[place, _INDEX] = index
    pending[place, _START] = start
    pending[place, _STOP] = stop
    pending[place, _DEPTH] = depth
    pending[place, _N_CONSTANT] = n_constant


@kernel
def _grow(
    inputs: _IsolationInputs,
    first_member: int,
    rows: Array,
    features: Array,
    positions: Array,
    generator: Array,
    values: Array,
    pending: Array,
    nodes: Array,
    sizes: Array,
    stop_flag: Array,
) -> None:
    """Grow a tree depth first for each row of `rows`, and lay them end to end in `nodes`."""
    average = inputs.average_paths[rows.shape[1]]
    for tree in range(len(rows)):
        work = _IsolationWorkspace(
            generator=generator,
            rows=rows[tree],
            features=features[tree],
            positions=positions[tree],
            values=values,
        )
        start_generator(generator, inputs.seed, first_member + tree)
        for feature in work.features:
            if inputs.is_categorical[feature]:
                _shuffle_levels(inputs, work, feature)
        _push(pending, place=0, index=0, start=0, stop=len(work.rows), depth=0, n_constant=0)
        n_pending = 1
        n_nodes = 1
        while n_pending and not stop_flag[0]:
            n_pending -= 1
            index = pending[n_pending, _INDEX]
            start, stop = pending[n_pending, _START], pending[n_pending, _STOP]
            depth = pending[n_pending, _DEPTH]
            n_constant = pending[n_pending, _N_CONSTANT]
            feature = _NO_FEATURE
            if stop - start > 1 and depth < inputs.max_depth:
                feature, threshold, n_constant = _draw_split(inputs, work, start, stop, n_constant)
            if feature == _NO_FEATURE:
                path = depth + inputs.average_paths[stop - start]
                write_leaf(nodes[index], path / average if average else 1.0, np.float64(stop - start))
                continue
            # An infinite threshold separates only the missing values.
            missing_right = threshold == np.inf or draw_below(generator, 2) == 1
            middle = _partition(work, start, stop, threshold, missing_right)
            flags = split_flags(inputs.is_categorical[feature], missing_right)
            write_split(nodes[index], n_nodes - index, feature, flags, threshold)
            _push(pending, n_pending, n_nodes + 1, middle, stop, depth + 1, n_constant)
            _push(pending, n_pending + 1, n_nodes, start, middle, depth + 1, n_constant)
            n_pending += 2
            n_nodes += 2
        sizes[tree] = n_nodes
        nodes = nodes[n_nodes:]


def _draw_sparse(values: SparseTable, subsamples: Subsamples, tree: int) -> tuple[Array, Array]:
    """One tree's rows, and those of its features in which they have an entry."""
    rows = subsamples.draw_rows(tree, tree + 1)
    columns = np.sort(values[rows[0]].indices)
    features = columns[np.diff(columns, prepend=-1) > 0].astype(np.intp)
    if subsamples.n_features < values.shape[1]:
        features = features[np.isin(features, subsamples.draw_features(tree, tree + 1))]
    return rows, features[None]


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
    n_rows = subsamples.n_rows
    n_levels = int(level_counts.sum())
    # Outliers are isolated early, so a tree need be no deeper than a balanced one.
    max_depth = (n_rows - 1).bit_length()
    inputs = _IsolationInputs(
        matrix=as_matrix(values),
        is_categorical=level_counts > 0,
        level_starts=1 + starts_of(level_counts),
        average_paths=average_paths(n_rows),
        max_depth=max_depth,
        seed=unsigned(seed),
    )
    stop = new_stop_flag()

    def grow_batch(span: tuple[int, int]) -> Trees:
        first = members[span[0]]
        n_trees = span[1] - span[0]
        if isinstance(values, SparseTable):
            rows, features = _draw_sparse(values, subsamples, first)
        else:
            rows = subsamples.draw_rows(first, first + n_trees)
            features = subsamples.draw_features(first, first + n_trees)
        positions = np.zeros(positions_shape(n_trees, n_levels), np.uint16)
        generator = np.empty(1, np.uint64)
        pending = np.empty((max_depth + 1, _N_CONSTANT + 1), np.int64)
        nodes = np.empty(2 * n_rows * n_trees, NODE)
        sizes = np.empty(n_trees, np.int64)
        _grow(
            inputs, first, rows, features, positions, generator, np.empty(n_rows), pending, nodes, sizes, stop
        )
        advance(n_trees)
        used_nodes = as_words(nodes[: sizes.sum()]).copy().view(NODE)
        return trees_of_numbers(used_nodes, starts_of(sizes), positions, scale=1.0)

    tree_work = _WORK_FOR_A_ROW * n_rows + len(level_counts) + n_levels
    # In a sparse table each tree has its own number of features, so each is a task.
    trees_in_a_task = 1 if isinstance(values, SparseTable) else _WORK_IN_A_TASK // tree_work
    tasks = spans(len(members), trees_in_a_task)
    return join_trees(run_tasks(grow_batch, tasks, n_jobs, tree_work * len(members), stop))
