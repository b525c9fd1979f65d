"""The nodes that rows pass on the way to their leaves."""

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.jit.decorators import kernel
from bagwood.trees.format.topology import node_depths, node_parents
from bagwood.trees.format.trees import Trees


@kernel
def _fill_paths(leaves: Array, parents: Array, starts: Array, paths: Array) -> None:
    """Each path is written backwards, from its leaf up."""
    for path in range(len(leaves)):
        node = leaves[path]
        for place in range(starts[path + 1] - 1, starts[path] - 1, -1):
            paths[place] = node
            node = parents[node]


def trace_paths(trees: Trees, leaves: Array) -> tuple[Array, Array]:
    """The nodes on each row's paths, numbered across the trees, and where each row's nodes start.

    `leaves` is (n_rows, n_trees), as `find_leaves` gives it.
    """
    n_trees = leaves.shape[1]
    leaves = (leaves + trees.node_starts[:-1]).ravel()
    starts = starts_of(node_depths(trees.nodes)[leaves] + 1)
    paths = np.empty(starts[-1], np.intp)
    _fill_paths(leaves, node_parents(trees.nodes), starts, paths)
    return paths, starts[::n_trees]
