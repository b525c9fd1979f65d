"""Take many rows down small trees, one split at a time.

A walk visits only the splits on a row's path, but waits for memory at each. Here a batch of rows is
laid out by column, and every split tests all of it, eight rows at once, and moves those that are
at that split. That is more tests and no waiting, which wins up to a few hundred splits a tree.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, aligned_empty, load, repeat, store, where, whole_lanes
from bagwood.tables.matrix import Matrix, cell
from bagwood.trees.format.nodes import CATEGORICAL, FLAG_BITS, MISSING_GOES_RIGHT
from bagwood.trees.format.trees import Trees, count_trees

BATCH = 256
_FEWEST_ROWS, _MOST_NODES_IN_A_TREE = 48, 1000
# Nanoseconds for a row, by which sifting is chosen over walking.
_FOR_A_SPLIT, _FOR_A_COLUMN, _FOR_A_LEVEL, _FOR_A_STEP = 0.06, 1.0, 0.5, 1.5
# A batch holds the table's values, and for a categorical column their positions in one tree's order.
_VALUES, _POSITIONS = range(2)


class Sieve(NamedTuple):
    """Trees, and the features that they test."""

    trees: Trees
    features: Array
    places: Array  # by feature, its place among `features`
    work_for_a_row: float


class Room(NamedTuple):
    """One thread's scratch memory."""

    batch: Array  # by kind, place and row
    ordered_for: Array  # by place, the tree whose positions the batch holds
    at: Array  # by row, its node within the tree


@kernel
def _note_tests(trees: Trees, last_tree: Array) -> int:
    """Note the last tree that tests each feature. Gives the number of pairs of a tree and a category."""
    n_pairs = 0
    for tree in range(len(trees.node_starts) - 1):
        for node in trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]:
            if node.left_offset > 0:
                n_pairs += (node.feature_and_flags & CATEGORICAL != 0) & (
                    last_tree[node.feature_and_flags >> FLAG_BITS] != tree
                )
                last_tree[node.feature_and_flags >> FLAG_BITS] = tree
    return n_pairs


def sieve_if_faster(trees: Trees, values: Array) -> Sieve | None:
    """None where walking is the faster way. The two give the same bits."""
    n_nodes, n_trees = len(trees.nodes), count_trees(trees)
    if len(values) < _FEWEST_ROWS or n_nodes > _MOST_NODES_IN_A_TREE * n_trees:
        return None
    if not isinstance(values, np.ndarray):
        return None
    last_tree = np.full(values.shape[1], -1)
    n_pairs, is_tested = _note_tests(trees, last_tree), last_tree >= 0
    features = np.flatnonzero(is_tested)
    sifting = _FOR_A_SPLIT * n_nodes / 2 + _FOR_A_COLUMN * len(features) + _FOR_A_LEVEL * n_pairs
    walking = _FOR_A_STEP * n_trees * math.log2(1 + n_nodes / n_trees)
    return (
        Sieve(trees, features, is_tested.cumsum() - 1, sifting + n_trees / 2) if sifting < walking else None
    )


def new_room(sieve: Sieve) -> Room:
    n_places = max(len(sieve.features), 1)
    # Columns that lie a power of two apart would compete for the same few cache lines.
    batch = aligned_empty((2, n_places, BATCH + LANES), np.float64)
    return Room(batch, np.empty(n_places, np.int64), aligned_empty((BATCH,), np.uint32))


@inlined
def _lay_out(matrix: Matrix, first_row: int, n_rows: int, features: Array, room: Room) -> None:
    for place in range(len(features)):
        column, feature, room.ordered_for[place] = room.batch[_VALUES, place], features[place], -1
        # Spare lanes must not hold subnormal numbers, which are slow to compare.
        store(column, n_rows, 0.0)
        for row in range(n_rows):
            column[row] = cell(matrix, first_row + row, feature)


@inlined
def _find_positions(levels: Array, order: Array, positions: Array) -> None:
    """A level that has no position in the tree's order is a gap."""
    store(positions, len(levels), 0.0)
    for row in range(len(levels)):
        positions[row] = order[np.uint32(levels[row])]
    for i in range(whole_lanes(len(levels))):
        found = load(positions, i * LANES)
        store(positions, i * LANES, where(found == 0.0, np.nan, found))


@inlined
def _pass_split(column: Array, n_rows: int, index: int, node: Any, at: Array) -> None:
    """Move the rows that are at this split to its children. A gap fails either comparison."""
    threshold, gaps_go_right = node.value, node.feature_and_flags & MISSING_GOES_RIGHT
    left = repeat(np.uint32(index + node.left_offset))
    for i in range(whole_lanes(n_rows)):
        values, nodes = load(column, i * LANES), load(at, i * LANES)
        if gaps_go_right:
            children = where(values <= threshold, left, left + 1)
        else:
            children = where(values > threshold, left + 1, left)
        store(at, i * LANES, where(nodes == index, children, nodes))


@inlined
def _find_leaves(sieve: Sieve, tree: int, nodes: Array, n_rows: int, room: Room) -> None:
    """A node comes after its parent, so one pass over the nodes takes every row to its leaf."""
    for i in range(whole_lanes(n_rows)):
        store(room.at, i * LANES, 0)
    for index in range(len(nodes)):
        node = nodes[index]
        if node.left_offset > 0:
            place, kind = (
                unsigned(sieve.places[node.feature_and_flags >> FLAG_BITS]),
                signed(node.feature_and_flags & CATEGORICAL != 0),
            )
            if kind == _POSITIONS and room.ordered_for[place] != tree:
                levels, room.ordered_for[place] = room.batch[_VALUES, place, :n_rows], tree
                _find_positions(levels, sieve.trees.positions[tree], room.batch[_POSITIONS, place])
            _pass_split(room.batch[kind, place], n_rows, index, node, room.at)


@kernel
def sift(
    sieve: Sieve, matrix: Matrix, first_row: int, stop_row: int, room: Room, outputs: Array, sums: Array
) -> None:
    """Add each tree's answers, in the trees' unit, to its output's row of `sums`, from the start of that."""
    trees, per_unit = sieve.trees, 1 / sieve.trees.scale
    for start in range(first_row, stop_row, BATCH):
        n_rows = min(BATCH, stop_row - start)
        _lay_out(matrix, start, n_rows, sieve.features, room)
        for tree in range(len(trees.node_starts) - 1):
            nodes = trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]
            _find_leaves(sieve, tree, nodes, n_rows, room)
            own = sums[outputs[tree], start - first_row :]
            for row in range(n_rows):
                own[row] += nodes[room.at[row]].value * per_unit
