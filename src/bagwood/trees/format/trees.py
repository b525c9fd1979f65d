"""`Trees`: any number of binary trees, laid end to end in flat arrays."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.trees.format.leaves import NUMBER
from bagwood.trees.format.nodes import NODE, as_words


class Trees(NamedTuple):
    """Tree t has `nodes[node_starts[t] : node_starts[t + 1]]`, and likewise a part of `leaf_vectors`."""

    nodes: Array  # see nodes.py
    node_starts: Array  # (n_trees + 1,)
    leaf_vectors: Array  # see leaves.py
    leaf_vector_starts: Array  # (n_trees + 1,)
    positions: Array  # by tree and level: its position in the tree's order from 1, or 0 to count as missing
    leaf_kind: int  # see leaves.py
    n_values: int  # in a leaf's prediction: 1 for a number, else the classes or the columns of the outputs
    scale: float  # a power of two near the largest leaf value; sums of value / scale cannot overflow


def positions_shape(n_trees: int, n_levels: int) -> tuple[int, int]:
    """Levels are numbered from 1, since 0 is a missing value. With no levels, `positions` is empty."""
    return n_trees, n_levels + 1 if n_levels else 0


def trees_of_numbers(nodes: Array, node_starts: Array, positions: Array, scale: float) -> Trees:
    """Trees whose leaves each hold a NUMBER."""
    return Trees(
        nodes=nodes,
        node_starts=node_starts,
        leaf_vectors=np.empty(0),
        leaf_vector_starts=np.zeros_like(node_starts),
        positions=positions,
        leaf_kind=NUMBER,
        n_values=1,
        scale=scale,
    )


def count_trees(trees: Trees) -> int:
    return len(trees.node_starts) - 1


def tree_of_each_node(trees: Trees) -> Array:
    return np.repeat(np.arange(count_trees(trees)), np.diff(trees.node_starts))


def slice_trees(trees: Trees, start: int, stop: int) -> Trees:
    """A view of some of the trees."""
    node_starts = trees.node_starts[start : stop + 1]
    vector_starts = trees.leaf_vector_starts[start : stop + 1]
    return trees._replace(
        nodes=trees.nodes[node_starts[0] : node_starts[-1]],
        node_starts=node_starts - node_starts[0],
        leaf_vectors=trees.leaf_vectors[vector_starts[0] : vector_starts[-1]],
        leaf_vector_starts=vector_starts - vector_starts[0],
        positions=trees.positions[start:stop],
    )


def join_trees(parts: list[Trees]) -> Trees:
    """Trees that were grown apart, on the same columns, laid end to end."""
    if len(parts) == 1:
        return parts[0]
    return parts[0]._replace(
        nodes=np.concatenate([as_words(part.nodes) for part in parts]).view(NODE),
        node_starts=starts_of(np.concatenate([np.diff(part.node_starts) for part in parts])),
        leaf_vectors=np.concatenate([part.leaf_vectors for part in parts]),
        leaf_vector_starts=starts_of(np.concatenate([np.diff(part.leaf_vector_starts) for part in parts])),
        positions=np.concatenate([part.positions for part in parts]),
        scale=max(part.scale for part in parts),
    )
