"""Spell out what the binary format packs: a leaf's classes, and a split's levels."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.trees.format.nodes import CATEGORICAL, FLAG_BITS, MISSING_GOES_RIGHT
from bagwood.trees.format.topology import node_parents
from bagwood.trees.format.trees import Trees, count_trees

_POSITIONS = 1 << 16
# A column with fewer levels has short lists, whether or not they are narrowed.
_MANY_LEVELS = 32


def count_off(counts: Array) -> Array:
    """0 up to each count, end to end: (2, 3) gives 0, 1, 0, 1, 2."""
    starts = starts_of(counts)
    return np.arange(starts[-1]) - np.repeat(starts[:-1], counts)


def tree_of_each_node(trees: Trees) -> Array:
    return np.repeat(np.arange(count_trees(trees)), np.diff(trees.node_starts))


def mixed_leaves(trees: Trees) -> tuple[Array, Array]:
    """The leaves that hold several of more than two classes, and where each one's mixture starts."""
    if not len(trees.leaf_vectors):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    leaves = np.flatnonzero((trees.nodes["left_offset"] < 0) & (trees.nodes["value"] < 0))
    owners = np.searchsorted(trees.node_starts, leaves, side="right") - 1
    return leaves, trees.leaf_vector_starts[owners] + (-1 - trees.nodes["value"][leaves]).astype(np.intp)


def leaf_classes(trees: Trees, leaves: Array) -> tuple[Array, Array, Array]:
    """For all the leaves of trees of more than two classes: how many each holds, which, and their shares."""
    answers, (_, starts) = trees.nodes["value"][leaves], mixed_leaves(trees)
    is_mixed, counts = answers < 0, np.ones(len(leaves), np.intp)
    counts[is_mixed] = sizes = trees.leaf_vectors[starts].astype(np.intp)
    classes, shares = np.repeat(answers, counts), np.ones(counts.sum())
    pairs, in_mixture = np.repeat(starts + 1, sizes) + 2 * count_off(sizes), np.repeat(is_mixed, counts)
    classes[in_mixture], shares[in_mixture] = trees.leaf_vectors[pairs], trees.leaf_vectors[pairs + 1]
    return counts, classes.astype(np.intp), shares


class Levels(NamedTuple):
    """Every level of every column."""

    columns: Array
    codes: Array  # the place in its column's list
    numbers: Array  # the place in a tree's `positions`


class LevelLists(NamedTuple):
    """By categorical split of one tree, the levels that go the other way than a gap does.

    Each list is a run of `codes`, so none takes room until it is spelled out.
    """

    splits: Array
    firsts: Array
    counts: Array
    codes: Array  # column after column, in the tree's order

    def spelled_out(self) -> Array:
        return self.codes[np.repeat(self.firsts, self.counts) + count_off(self.counts)]


def _last_on_the_left(nodes: Array) -> Array:
    return np.clip(nodes["value"], 0, _POSITIONS - 1).astype(np.int64)


def _narrow(nodes: Array, splits: Array, places: Array, above: Array, up_to: Array) -> None:
    """Keep the positions that can reach each of `splits[places]`, past its ancestors' tests of its column."""
    parents, columns, children = node_parents(nodes), nodes["feature_and_flags"] >> FLAG_BITS, splits[places]
    while (climbing := children > 0).any():
        places, children = places[climbing], children[climbing]
        ancestors = parents[children]
        same = np.flatnonzero(columns[ancestors] == columns[splits[places]])
        tests = nodes[ancestors[same]]
        cuts, is_left = _last_on_the_left(tests), ancestors[same] + tests["left_offset"] == children[same]
        np.minimum.at(up_to, places[same[is_left]], cuts[is_left])
        np.maximum.at(above, places[same[~is_left]], cuts[~is_left])
        children = ancestors


def level_lists(tree: Trees, levels: Levels, level_counts: Array) -> LevelLists:
    splits = np.flatnonzero(tree.nodes["feature_and_flags"] & CATEGORICAL)
    if not len(splits):
        return LevelLists(splits, splits, splits, levels.codes[:0])
    tests = tree.nodes[splits]
    columns, cuts = tests["feature_and_flags"].astype(np.int64) >> FLAG_BITS, _last_on_the_left(tests)
    lists_the_left = tests["feature_and_flags"] & MISSING_GOES_RIGHT != 0
    above, up_to = np.where(lists_the_left, 0, cuts), np.where(lists_the_left, cuts, _POSITIONS - 1)
    _narrow(tree.nodes, splits, np.flatnonzero(level_counts[columns] >= _MANY_LEVELS), above, up_to)
    keys = levels.columns * _POSITIONS + tree.positions[0, levels.numbers]
    order = np.argsort(keys, kind="stable")
    firsts, stops = np.searchsorted(keys[order], columns * _POSITIONS + np.array([above, up_to]), "right")
    return LevelLists(splits, firsts, np.maximum(stops - firsts, 0), levels.codes[order])
