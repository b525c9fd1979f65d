"""A weighted sum of trees, which is the form in which a model is explained."""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.format.leaves import VECTOR, count_entries, find_vector, is_one_hot, read_entry
from bagwood.trees.format.trees import Trees


class TreeSum(NamedTuple):
    """An output is its constant, plus each tree's weight times what its leaf holds for that output.

    VECTOR leaves have an output for each column. Any other tree adds its leaf's one number to one output.
    """

    trees: Trees
    weights: Array  # by tree
    outputs: Array  # by tree, the output that it adds to
    constants: Array  # by output


@inlined
def count_terms(model: TreeSum, tree: int, value: float) -> int:
    """How many outputs a leaf with this value adds to."""
    trees = model.trees
    if trees.leaf_kind != VECTOR:
        return int(value != 0)
    if is_one_hot(value):
        return 1
    return count_entries(trees.leaf_vectors, find_vector(value, trees.leaf_vector_starts[tree]))


@inlined
def read_term(model: TreeSum, tree: int, value: float, term: int) -> tuple[Any, float]:
    """One of those outputs, and what the leaf adds to it, divided by the trees' scale."""
    trees = model.trees
    weight = model.weights[tree]
    if trees.leaf_kind != VECTOR:
        return model.outputs[tree], weight * (value / trees.scale)
    if is_one_hot(value):
        return np.uint32(value), weight
    first = find_vector(value, trees.leaf_vector_starts[tree])
    column, amount = read_entry(trees.leaf_vectors, first, term)
    return np.uint32(column), weight * amount
