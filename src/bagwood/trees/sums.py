"""A weighted sum of trees, which is the form in which a model is explained."""

from typing import NamedTuple

from bagwood.runtime.compiling import Array, inlined
from bagwood.trees.nodes import Trees, add_class_shares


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
def read_leaf(model: TreeSum, tree: int, index: int, amounts: Array) -> None:
    """Fill the one row of `amounts` with what a leaf adds to each output, in the trees' unit."""
    trees = model.trees
    for output in range(amounts.shape[1]):
        amounts[0, output] = 0.0
    answer, weight = trees.nodes[index].value, model.weights[tree]
    if trees.n_classes > 2:
        add_class_shares(answer, trees.mixtures, trees.mixture_starts[tree], weight, amounts, 0)
    else:
        amounts[0, model.outputs[tree]] = weight * (answer / trees.unit)
