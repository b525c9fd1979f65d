"""Impurity importance that noise cannot earn, after Zhou and Hooker (2021).

In its bag, a split lowers the squared error or Gini by w_left * w_right / w * gap**2, where the
gap is between its two sides' means. Here one of the two gaps is taken from the left-out rows. A
split on noise has a left-out gap of zero on average, however well it fitted the bag.
"""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.trees.format.leaves import add_leaf_value
from bagwood.trees.format.nodes import FLAG_BITS
from bagwood.trees.format.topology import join_subtrees, post_order, push_leaf
from bagwood.trees.format.trees import Trees, slice_trees
from bagwood.trees.oob.rows import OOBData, average_over_trees, walk_left_out
from bagwood.trees.predict.traverse import own_crowd

_NONE = -1


@inlined
def _agreement(in_bag: Array, left_out: Array, right: int) -> float:
    left, product = right - 1, 0.0
    if left_out[left, -1] == 0 or left_out[right, -1] == 0:
        return 0.0
    for column in range(in_bag.shape[1] - 1):
        gap = in_bag[left, column] / in_bag[left, -1] - in_bag[right, column] / in_bag[right, -1]
        product += gap * (
            left_out[left, column] / left_out[left, -1] - left_out[right, column] / left_out[right, -1]
        )
    return product * in_bag[left, -1] * in_bag[right, -1] / (in_bag[left, -1] + in_bag[right, -1])


@kernel
def _list_rows_by_leaf(
    study: OOBData, tree: int, crowd: Array, room: Array, first_row: Array, next_row: Array
) -> int:
    rows, leaves = room[0], room[1]
    n_rows = walk_left_out(study, tree, crowd, rows, leaves)
    for place in range(n_rows):
        next_row[rows[place]], first_row[leaves[place]] = first_row[leaves[place]], rows[place]
    return n_rows


@kernel
def _score_splits(
    study: OOBData,
    tree: Trees,
    first_row: Array,
    next_row: Array,
    order: Array,
    in_bag: Array,
    left_out: Array,
    scores: Array,
) -> None:
    height = 0
    for index in order:
        node = tree.nodes[index]
        if node.left_offset > 0:
            height -= 1
            scores[study.group_of[node.feature_and_flags >> FLAG_BITS]] += _agreement(
                in_bag, left_out, height
            )
            join_subtrees(in_bag, height)
            join_subtrees(left_out, height)
        else:
            push_leaf(tree, index, in_bag, height)
            row = first_row[index]
            while row != _NONE:
                add_leaf_value(
                    tree.n_classes,
                    study.target[row],
                    tree.leaf_vectors,
                    0,
                    study.weights[row],
                    left_out,
                    height,
                )
                left_out[height, -1] += study.weights[row]
                row = next_row[row]
            height += 1


def oob_impurity_decreases(study: OOBData, n_jobs: int | None) -> tuple[Array, Array]:
    """By group, the mean decrease for a unit of weight and its standard error, in the trees' unit squared."""
    n_rows = len(study.target)

    def add_trees(first: int, last: int, sums: Array) -> int:
        n_scored, room, next_row = 0, np.empty((2, n_rows), np.uint32), np.empty(n_rows, np.int32)
        for number in range(first, last):
            tree = slice_trees(study.trees, number, number + 1)
            first_row, scores = np.full(len(tree.nodes), _NONE, np.int32), np.zeros(study.n_groups)
            n_scored += _list_rows_by_leaf(study, number, own_crowd(), room, first_row, next_row) > 0
            order, in_bag = post_order(tree)
            _score_splits(study, tree, first_row, next_row, order, in_bag, np.zeros_like(in_bag), scores)
            scores /= in_bag[0, -1]
            sums += scores, scores**2
        return n_scored

    return average_over_trees(study, add_trees, n_jobs)
