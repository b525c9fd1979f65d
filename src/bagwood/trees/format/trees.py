"""Any number of binary trees, laid end to end in flat arrays."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.trees.format.nodes import NODE


class Trees(NamedTuple):
    """Any number of trees, end to end."""

    nodes: Array
    node_starts: Array  # one more than there are trees
    leaf_vectors: Array
    leaf_vector_starts: Array
    positions: Array  # by tree and level: the place in the tree's order from 1, or 0 for a gap
    n_classes: int  # 0 for regression
    leaf_kind: int  # see leaves.py
    n_values: int  # in a leaf's prediction: 1 for a number, else the classes or the columns of the outputs
    scale: float  # a power of two near the largest answer; sums in this unit cannot overflow


def count_trees(trees: Trees) -> int:
    return len(trees.node_starts) - 1


def slice_trees(trees: Trees, start: int, stop: int) -> Trees:
    """A view of some of the trees."""
    nodes, leaf_vectors = trees.node_starts[start : stop + 1], trees.leaf_vector_starts[start : stop + 1]
    return Trees(
        trees.nodes[nodes[0] : nodes[-1]],
        nodes - nodes[0],
        trees.leaf_vectors[leaf_vectors[0] : leaf_vectors[-1]],
        leaf_vectors - leaf_vectors[0],
        trees.positions[start:stop],
        trees.n_classes,
        trees.leaf_kind,
        trees.n_values,
        trees.scale,
    )


def join_trees(parts: list[Trees]) -> Trees:
    """Trees that were grown apart, on the same columns, laid end to end."""
    if len(parts) == 1:
        return parts[0]
    return parts[0]._replace(
        scale=max(part.scale for part in parts),
        nodes=np.concatenate([part.nodes.view(np.uint64) for part in parts]).view(NODE),
        node_starts=starts_of(np.concatenate([np.diff(part.node_starts) for part in parts])),
        leaf_vectors=np.concatenate([part.leaf_vectors for part in parts]),
        leaf_vector_starts=starts_of(np.concatenate([np.diff(part.leaf_vector_starts) for part in parts])),
        positions=np.concatenate([part.positions for part in parts]),
    )
