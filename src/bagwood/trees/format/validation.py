"""Checks on trees that were read from a file, since a kernel would follow a bad index out of its array."""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.stored_checks import require
from bagwood.trees.format.leaves import (
    VECTOR,
    count_entries,
    find_vector,
    is_one_hot,
    is_valid_vector,
    read_entry,
)
from bagwood.trees.format.nodes import feature_of, is_categorical, is_split, left_child
from bagwood.trees.format.trees import Trees

_TOLERANCE = 1e-6


@kernel
def _are_sound(trees: Trees, level_counts: Array, largest_entry: float, has_parent: Array) -> bool:
    for tree in range(len(trees.node_starts) - 1):
        root, stop = trees.node_starts[tree], trees.node_starts[tree + 1]
        leaf_vectors = trees.leaf_vectors[trees.leaf_vector_starts[tree] : trees.leaf_vector_starts[tree + 1]]
        for index in range(root, stop):
            node = trees.nodes[index]
            if has_parent[index] != (index > root):
                return False
            if is_split(node):
                left = left_child(node, index)
                if left + 1 >= stop or has_parent[left] or has_parent[left + 1]:
                    return False
                if is_categorical(node) != (level_counts[feature_of(node)] > 0):
                    return False
                has_parent[left] = has_parent[left + 1] = True
            else:
                has_vector = trees.leaf_kind == VECTOR and not is_one_hot(node.value)
                if has_vector and not is_valid_vector(
                    node.value, leaf_vectors, trees.n_values, largest_entry
                ):
                    return False
    return True


def require_sound_trees(trees: Trees, level_counts: Array, largest_entry: float) -> None:
    """Every node but a root has one parent, which comes before it, so no traversal can loop.

    Each split suits its column, and each leaf vector lies within its tree's part of `leaf_vectors`.
    """
    has_parent = np.zeros(len(trees.nodes), np.bool_)
    require(_are_sound(trees, level_counts, largest_entry, has_parent), "its nodes do not form trees")


@kernel
def _sum_to_one(trees: Trees, output_of_column: Array, sums: Array) -> bool:
    has_one_output = len(sums) == 1
    for tree in range(len(trees.node_starts) - 1):
        for index in range(trees.node_starts[tree], trees.node_starts[tree + 1]):
            node = trees.nodes[index]
            # One branch for both of the common cases, since they alternate unpredictably.
            if is_split(node) | (is_one_hot(node.value) & has_one_output):
                continue
            if is_one_hot(node.value):
                return False
            for output in range(len(sums)):
                sums[output] = 0.0
            first = find_vector(node.value, trees.leaf_vector_starts[tree])
            for entry in range(count_entries(trees.leaf_vectors, first)):
                column, probability = read_entry(trees.leaf_vectors, first, entry)
                if column >= len(output_of_column):
                    return False
                sums[output_of_column[int(column)]] += probability
            for total in sums:
                if abs(total - 1) > _TOLERANCE:
                    return False
    return True


def require_probabilities(trees: Trees, output_sizes: Array) -> None:
    """In sound trees of VECTOR leaves, the columns of each output sum to one."""
    n_outputs = len(output_sizes)
    output_of_column = np.repeat(np.arange(n_outputs), output_sizes)
    require(
        _sum_to_one(trees, output_of_column, np.empty(n_outputs)), "a leaf's probabilities do not sum to one"
    )
