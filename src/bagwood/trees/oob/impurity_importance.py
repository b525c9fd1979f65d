"""Out-of-bag impurity importance (after Zhou and Hooker 2021), which is 0 on average for noise.

In its bag, a split lowers the squared error or Gini by w_left * w_right / w * d**2, where d is the
difference between its two sides' means. Here that becomes w_left * w_right / w * d * d_oob, with d_oob from
the out-of-bag rows. A split on noise has a d_oob of zero on average, however well it fitted the bag.
"""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.trees.format.leaves import add_leaf_value
from bagwood.trees.format.nodes import feature_of, is_split
from bagwood.trees.format.topology import join_subtrees, post_order, push_leaf
from bagwood.trees.format.trees import Trees, slice_trees
from bagwood.trees.oob.rows import OOBData, average_over_trees, list_oob_rows
from bagwood.trees.predict.cursors import thread_batch

_NONE = -1


@inlined
def _oob_decrease(in_bag: Array, oob: Array, right: int) -> float:
    """The formula above, summed over the classes. The two sides are the top two rows of each stack."""
    left = right - 1
    if oob[left, -1] == 0 or oob[right, -1] == 0:
        return 0.0
    left_weight, right_weight = in_bag[left, -1], in_bag[right, -1]
    product = 0.0
    for column in range(in_bag.shape[1] - 1):
        difference = in_bag[left, column] / left_weight - in_bag[right, column] / right_weight
        oob_difference = oob[left, column] / oob[left, -1] - oob[right, column] / oob[right, -1]
        product += difference * oob_difference
    return product * left_weight * right_weight / (left_weight + right_weight)


@kernel
def _link_rows_by_leaf(
    data: OOBData, tree: int, batch: Array, scratch: Array, first_row: Array, next_row: Array
) -> int:
    """Make a linked list of each leaf's out-of-bag rows. Gives the number of rows."""
    rows, leaves = scratch[0], scratch[1]
    n_rows = list_oob_rows(data, tree, batch, rows, leaves)
    for place in range(n_rows):
        next_row[rows[place]] = first_row[leaves[place]]
        first_row[leaves[place]] = rows[place]
    return n_rows


@kernel
def _score_splits(
    data: OOBData,
    tree: Trees,
    first_row: Array,
    next_row: Array,
    order: Array,
    in_bag: Array,
    oob: Array,
    scores: Array,
) -> None:
    """`order`, and the stacks `in_bag` and `oob`, are as `post_order` gives them."""
    height = 0
    for index in order:
        node = tree.nodes[index]
        if is_split(node):
            height -= 1
            scores[data.group_of[feature_of(node)]] += _oob_decrease(in_bag, oob, height)
            join_subtrees(in_bag, height)
            join_subtrees(oob, height)
        else:
            push_leaf(tree, index, in_bag, height)
            row = first_row[index]
            while row != _NONE:
                # A target is the value of a leaf that holds that row alone.
                weight = data.weights[row]
                add_leaf_value(tree.leaf_kind, data.target[row], tree.leaf_vectors, 0, weight, oob, height)
                oob[height, -1] += weight
                row = next_row[row]
            height += 1


def oob_impurity_decreases(data: OOBData, n_jobs: int | None) -> tuple[Array, Array]:
    """By group, the mean decrease per unit of weight and its standard error, divided by scale**2."""
    n_rows = len(data.target)

    def add_trees(first_tree: int, stop_tree: int, sums: Array) -> int:
        scratch = np.empty((2, n_rows), np.uint32)
        next_row = np.empty(n_rows, np.int32)
        n_scored = 0
        for number in range(first_tree, stop_tree):
            tree = slice_trees(data.trees, number, number + 1)
            first_row = np.full(len(tree.nodes), _NONE, np.int32)
            n_oob_rows = _link_rows_by_leaf(data, number, thread_batch(), scratch, first_row, next_row)
            n_scored += n_oob_rows > 0
            order, in_bag = post_order(tree)
            scores = np.zeros(data.n_groups)
            _score_splits(data, tree, first_row, next_row, order, in_bag, np.zeros_like(in_bag), scores)
            root_weight = in_bag[0, -1]
            scores /= root_weight
            sums[0] += scores
            sums[1] += scores**2
        return n_scored

    return average_over_trees(data, add_trees, n_jobs)
