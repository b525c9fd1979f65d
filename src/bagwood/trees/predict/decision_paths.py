"""The nodes that rows pass on the way to their leaves."""

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.jit.decorators import kernel
from bagwood.trees.format.topology import node_depths, node_parents
from bagwood.trees.format.trees import Trees


@kernel
def _fill_paths(leaves: Array, parents: Array, starts: Array, paths: Array) -> None:
    for walk in range(len(leaves)):
        node = leaves[walk]
        for place in range(starts[walk + 1] - 1, starts[walk] - 1, -1):
            paths[place], node = node, parents[node]


def trace_paths(trees: Trees, leaves: Array) -> tuple[Array, Array]:
    """From leaves by row and tree to the rows' nodes, numbered across trees, and each row's start."""
    n_trees, leaves = leaves.shape[1], (leaves + trees.node_starts[:-1]).ravel()
    starts = starts_of(node_depths(trees.nodes)[leaves] + 1)
    paths = np.empty(starts[-1], np.intp)
    _fill_paths(leaves, node_parents(trees.nodes), starts, paths)
    return paths, starts[::n_trees]
