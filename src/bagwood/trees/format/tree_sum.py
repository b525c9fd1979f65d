"""A weighted sum of trees, which is the form in which a model is explained."""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.format.trees import Trees


class TreeSum(NamedTuple):
    """An output is its constant, plus each tree's weight times what its leaf holds for that output.

    Trees of more than two classes have an output for each class. Any other tree adds its leaf's
    one number to one output.
    """

    trees: Trees
    weights: Array  # by tree
    outputs: Array  # by tree, the output that it adds to
    constants: Array  # by output


@inlined
def count_parts(model: TreeSum, tree: int, answer: float) -> int:
    """How many outputs a leaf with this answer adds to."""
    trees = model.trees
    if trees.n_classes <= 2:
        return int(answer != 0)
    return 1 if answer >= 0 else int(trees.leaf_vectors[trees.leaf_vector_starts[tree] + int(-1 - answer)])


@inlined
def read_part(model: TreeSum, tree: int, answer: float, part: int) -> tuple[Any, float]:
    """One of those outputs, and what the leaf adds to it, in the trees' unit."""
    trees, weight = model.trees, model.weights[tree]
    if trees.n_classes <= 2:
        return model.outputs[tree], weight * (answer / trees.scale)
    if answer >= 0:
        return np.uint32(answer), weight
    place = trees.leaf_vector_starts[tree] + int(-answer) + 2 * part
    return np.uint32(trees.leaf_vectors[place]), weight * trees.leaf_vectors[place + 1]
