"""The entries of all the VECTOR leaves of some trees at once, as plain arrays."""

import numpy as np

from bagwood.runtime.arrays import Array, indices_within_runs
from bagwood.trees.format.leaves import VECTOR, count_entries, find_vector, is_one_hot, read_entry
from bagwood.trees.format.nodes import is_leaf
from bagwood.trees.format.trees import Trees


def find_stored_vectors(trees: Trees) -> tuple[Array, Array]:
    """The leaves whose vector is in `leaf_vectors`, and where each of those vectors starts."""
    if trees.leaf_kind != VECTOR or not len(trees.leaf_vectors):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    values = trees.nodes["value"]
    leaves = np.flatnonzero(is_leaf(trees.nodes) & ~is_one_hot(values))
    tree_of_leaf = np.searchsorted(trees.node_starts, leaves, side="right") - 1
    return leaves, find_vector(values[leaves], trees.leaf_vector_starts[tree_of_leaf])


def list_entries(trees: Trees, leaves: Array) -> tuple[Array, Array, Array]:
    """Each leaf's number of entries, and each entry's column and value. `leaves` must list every leaf."""
    values = trees.nodes["value"][leaves]
    is_stored = ~is_one_hot(values)
    _, firsts = find_stored_vectors(trees)
    stored_counts = count_entries(trees.leaf_vectors, firsts)
    counts = np.ones(len(leaves), np.intp)
    counts[is_stored] = stored_counts
    # This is right for the one-hot leaves. The entries of the others are then written over it.
    columns = np.repeat(values, counts)
    amounts = np.ones(len(columns))
    stored_entries = np.repeat(is_stored, counts)
    columns[stored_entries], amounts[stored_entries] = read_entry(
        trees.leaf_vectors, np.repeat(firsts, stored_counts), indices_within_runs(stored_counts)
    )
    return counts, columns.astype(np.intp), amounts
