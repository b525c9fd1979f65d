"""Made-up rows like a forest's training rows, from its trees alone. Each is in a leaf drawn by weight."""

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.trees.format.nodes import feature_of, is_leaf, is_split, leaf_weights, left_child
from bagwood.trees.format.topology import node_parents
from bagwood.trees.format.trees import Trees, count_trees, slice_trees

_MOST_TREES = 20


def draw_typical_rows(trees: Trees, level_counts: Array, n_rows: int, rng: np.random.Generator) -> Array:
    """A cell starts as one of its feature's thresholds, or any level, and is then moved into its leaf."""
    trees = slice_trees(trees, 0, min(count_trees(trees), _MOST_TREES))
    weights = leaf_weights(trees.nodes).astype(np.float64)
    leaves = rng.choice(np.flatnonzero(is_leaf(trees.nodes)), n_rows, p=weights / weights.sum())
    low, high = _bounds_of_leaves(trees, leaves, len(level_counts))
    cells = _draw_thresholds(trees.nodes, n_rows, len(level_counts), rng).clip(
        np.nextafter(low, np.inf), high
    )
    cells[low == np.inf] = np.nan  # Only a missing value goes right of that threshold.

    tree_of_row = trees.node_starts.searchsorted(leaves, side="right") - 1
    first_levels = 1 + starts_of(level_counts)
    for feature in np.flatnonzero(level_counts):
        first, stop = first_levels[feature : feature + 2]
        for row, tree in enumerate(tree_of_row):
            positions = trees.positions[tree, first:stop]
            levels = np.flatnonzero((positions > low[row, feature]) & (positions <= high[row, feature]))
            cells[row, feature] = first + levels[rng.integers(len(levels))] if len(levels) else 0
    return cells


def _bounds_of_leaves(trees: Trees, leaves: Array, n_features: int) -> tuple[Array, Array]:
    """By leaf and feature, the value that its rows are above, and the one that they are not."""
    nodes = trees.nodes
    parents = node_parents(nodes)
    low = np.full((len(leaves), n_features), -np.inf)
    high = -low
    rows = np.flatnonzero(parents[leaves] >= 0)
    children = leaves[rows]
    while len(rows):
        splits = parents[children]
        cells = rows, feature_of(nodes[splits])
        went_left = children == left_child(nodes[splits], splits)
        high[cells] = np.minimum(high[cells], np.where(went_left, nodes["value"][splits], np.inf))
        low[cells] = np.maximum(low[cells], np.where(went_left, -np.inf, nodes["value"][splits]))
        has_parent = parents[splits] >= 0
        rows, children = rows[has_parent], splits[has_parent]
    return low, high


def _draw_thresholds(nodes: Array, n_rows: int, n_features: int, rng: np.random.Generator) -> Array:
    """They lie where the values do. A feature that has none gets any number."""
    splits = nodes[is_split(nodes) & np.isfinite(nodes["value"])]
    thresholds = np.append(splits["value"][np.argsort(feature_of(splits), kind="stable")], 0.0)
    counts = np.bincount(feature_of(splits), minlength=n_features)
    return thresholds[starts_of(counts)[:-1] + (rng.random((n_rows, n_features)) * counts).astype(np.intp)]
