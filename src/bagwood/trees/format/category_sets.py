"""A categorical split as a set of levels, which is how other libraries store it.

We store a threshold on the positions in the tree's order of levels, so each side is a run of that order.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, indices_within_runs
from bagwood.trees.format.nodes import feature_of, is_categorical, left_child, missing_goes_right
from bagwood.trees.format.topology import node_parents
from bagwood.trees.format.trees import Trees

_N_POSITIONS = 1 << 16
# A column with fewer levels has short sets, whether or not they are narrowed.
_MANY_LEVELS = 32


class LevelIndex(NamedTuple):
    """Every level of every column."""

    columns: Array
    codes: Array  # its index in its column's list
    numbers: Array  # its index in a tree's `positions`


class CategorySets(NamedTuple):
    """For each categorical split of one tree, the levels that do not go the way of a missing value.

    Each set is a run of `codes`, so none takes room until `all_codes` is called.
    """

    splits: Array
    firsts: Array
    counts: Array
    codes: Array  # column after column, in the tree's order

    def all_codes(self) -> Array:
        """The sets, end to end."""
        return self.codes[np.repeat(self.firsts, self.counts) + indices_within_runs(self.counts)]


def _last_left_position(nodes: Array) -> Array:
    return np.clip(nodes["value"], 0, _N_POSITIONS - 1).astype(np.int64)


def _narrow(nodes: Array, splits: Array, chosen: Array, above: Array, up_to: Array) -> None:
    """Narrow the ranges (above, up_to] of `splits[chosen]` to the positions that can reach them."""
    parents = node_parents(nodes)
    columns = feature_of(nodes)
    children = splits[chosen]
    while (has_parent := children > 0).any():
        chosen = chosen[has_parent]
        children = children[has_parent]
        ancestors = parents[children]
        same_column = np.flatnonzero(columns[ancestors] == columns[splits[chosen]])
        tests = nodes[ancestors[same_column]]
        cuts = _last_left_position(tests)
        is_left = left_child(tests, ancestors[same_column]) == children[same_column]
        np.minimum.at(up_to, chosen[same_column[is_left]], cuts[is_left])
        np.maximum.at(above, chosen[same_column[~is_left]], cuts[~is_left])
        children = ancestors


def find_category_sets(tree: Trees, levels: LevelIndex, level_counts: Array) -> CategorySets:
    splits = np.flatnonzero(is_categorical(tree.nodes))
    if not len(splits):
        return CategorySets(splits=splits, firsts=splits, counts=splits, codes=levels.codes[:0])
    tests = tree.nodes[splits]
    columns = feature_of(tests).astype(np.int64)
    cuts = _last_left_position(tests)
    # A set is the positions in (above, up_to].
    is_left_side = missing_goes_right(tests)
    above = np.where(is_left_side, 0, cuts)
    up_to = np.where(is_left_side, cuts, _N_POSITIONS - 1)
    _narrow(tree.nodes, splits, np.flatnonzero(level_counts[columns] >= _MANY_LEVELS), above, up_to)
    keys = levels.columns * _N_POSITIONS + tree.positions[0, levels.numbers]
    order = np.argsort(keys, kind="stable")
    firsts, stops = np.searchsorted(keys[order], columns * _N_POSITIONS + np.array([above, up_to]), "right")
    return CategorySets(
        splits=splits, firsts=firsts, counts=np.maximum(stops - firsts, 0), codes=levels.codes[order]
    )
