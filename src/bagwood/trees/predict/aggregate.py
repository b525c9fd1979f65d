"""A forest's prediction: the mean of its trees' votes.

A tree's vote is its leaf's value, or with `hard` a 1 for the leaf's likeliest class. The out-of-bag
prediction of a row is the same mean over only the trees whose bags lack that row (`masked_mean_vote`).
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import where
from bagwood.tables.matrix import Matrix, as_matrix
from bagwood.trees.format.leaves import NUMBER, PROBABILITY, VECTOR, add_leaf_vector, hard_prediction
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.cursors import LEAF, ROW, TREE, thread_batch
from bagwood.trees.predict.small_trees import add_by_scan, plan_scan
from bagwood.trees.predict.traverse import RowsAndTrees, in_all_trees, walk_block, walk_in_blocks

# A scan saves a nanosecond or two for each row in each tree, but must be planned, and once compiled.
_FEWEST_WALKS_TO_SCAN = 500_000
# A row's moments. The squares are taken about the first vote, which keeps their sum from cancelling.
_N_VOTES, _FIRST_VOTE, _SUM_OF_SQUARES = range(3)
_NO_MOMENTS = np.empty((0, 3))
_NO_SPREAD = np.empty(0)


class MeanVotes(NamedTuple):
    """By row. Both are NaN where no tree voted."""

    mean: Array  # (n_rows,) for NUMBER leaves, else (n_rows, n_values)
    spread: Array  # for NUMBER leaves, the standard deviation of the votes; else empty


class VoteSums(NamedTuple):
    """By row, the sums of the votes so far, divided by the trees' scale."""

    sums: Array  # (n_rows, n_values); PROBABILITY leaves use only the last column
    moments: Array = _NO_MOMENTS  # empty: every tree votes


def predict_mean(trees: Trees, values: Array, hard: bool, n_jobs: int | None) -> Array:
    """The mean vote of all the trees, as in `MeanVotes.mean`."""
    sums = np.zeros((len(values), trees.n_values))
    is_large = len(values) * count_trees(trees) >= _FEWEST_WALKS_TO_SCAN
    may_scan = is_large and trees.leaf_kind != VECTOR and not hard
    plan = plan_scan(trees, values) if may_scan else None
    if plan is not None:
        add_by_scan(plan, values, np.zeros(count_trees(trees), np.uint32), sums[:, -1:], n_jobs)
        return mean_of_vote_sums(trees, VoteSums(sums)).mean
    matrix = as_matrix(values)

    def walk(start: int, stop: int) -> None:
        block = in_all_trees(trees, start, stop)
        _average_block(trees, matrix, block, thread_batch(), hard, sums, _NO_MOMENTS, _NO_SPREAD)

    walk_in_blocks(walk, trees, values, n_jobs)
    return _as_mean(trees, sums)


def masked_mean_vote(
    trees: Trees, values: Array, oob_mask: Array, hard: bool, n_jobs: int | None
) -> MeanVotes:
    """Each tree votes only on the rows that have a bit in its part of `oob_mask`, which may be EVERY_ROW."""
    matrix = as_matrix(values)
    sums = np.zeros((len(values), trees.n_values))
    spread = _new_spread(trees, len(values))

    def walk(start: int, stop: int) -> None:
        block = in_all_trees(trees, start, stop, oob_mask)
        moments = np.zeros((stop - start, 3))
        _average_block(trees, matrix, block, thread_batch(), hard, sums, moments, spread)

    walk_in_blocks(walk, trees, values, n_jobs)
    return MeanVotes(_as_mean(trees, sums), spread)


def _as_mean(trees: Trees, means: Array) -> Array:
    return means[:, 0] if trees.leaf_kind == NUMBER else means


def _new_spread(trees: Trees, n_rows: int) -> Array:
    return np.empty(n_rows if trees.leaf_kind == NUMBER else 0)


@kernel
def _average_block(
    trees: Trees,
    matrix: Matrix,
    block: RowsAndTrees,
    batch: Array,
    hard: bool,
    sums: Array,
    moments: Array,
    spread: Array,
) -> None:
    """`moments` is by the block's own rows. It is empty if every tree votes, and `spread` is too."""
    walk_block(trees, matrix, block, batch, _add_batch, (block.first_row, hard, sums, moments))
    _sums_to_means(trees, block, sums, moments, spread)


@inlined
def _add_batch(
    trees: Trees, batch: Array, n_cursors: int, first_row: int, hard: bool, sums: Array, moments: Array
) -> None:
    inverse_scale = 1 / trees.scale
    is_plain_sum = trees.leaf_kind != VECTOR and not hard and len(moments) == 0
    if is_plain_sum:  # The commonest case gets a loop with no branch.
        last = unsigned(sums.shape[1] - 1)
        for cursor in range(n_cursors):
            sums[batch[ROW, cursor], last] += trees.nodes[batch[LEAF, cursor]].value * inverse_scale
        return
    for cursor in range(n_cursors):
        row = batch[ROW, cursor]
        value = trees.nodes[batch[LEAF, cursor]].value * inverse_scale
        _add_vote(trees, batch[TREE, cursor], row, value, hard, sums)
        if len(moments):
            _add_moments(moments, row - unsigned(first_row), value)


@inlined
def _add_vote(trees: Trees, tree: int, row: int, value: float, hard: bool, sums: Array) -> None:
    if trees.leaf_kind == VECTOR:
        tree_start = trees.leaf_vector_starts[tree]
        vote = hard_prediction(VECTOR, value, trees.leaf_vectors, tree_start) if hard else value
        add_leaf_vector(vote, trees.leaf_vectors, tree_start, 1.0, sums, row)
    else:
        vote = hard_prediction(PROBABILITY, value, trees.leaf_vectors, 0) if hard else value
        sums[row, unsigned(sums.shape[1] - 1)] += vote


@inlined
def _add_moments(moments: Array, row: int, value: float) -> None:
    first_vote = where(moments[row, _N_VOTES] == 0, value, moments[row, _FIRST_VOTE])
    moments[row, _N_VOTES] += 1
    moments[row, _FIRST_VOTE] = first_vote
    deviation = value - first_vote
    moments[row, _SUM_OF_SQUARES] += deviation * deviation


@inlined
def _sums_to_means(trees: Trees, block: RowsAndTrees, sums: Array, moments: Array, spread: Array) -> None:
    for row in range(block.first_row, block.stop_row):
        place = row - block.first_row
        n_votes = moments[place, _N_VOTES] if len(moments) else block.stop_tree - block.first_tree
        for column in range(sums.shape[1]):
            sums[row, column] /= n_votes
        mean = sums[row, -1]
        if len(spread):
            deviation = mean - moments[place, _FIRST_VOTE]
            variance = moments[place, _SUM_OF_SQUARES] / n_votes - deviation * deviation
            spread[row] = np.sqrt(0.0 if variance < 0 else variance) * trees.scale
        if trees.leaf_kind == PROBABILITY:
            sums[row, 0] = 1 - mean
        elif trees.leaf_kind == NUMBER:
            sums[row, 0] = mean * trees.scale


# `masked_mean_vote` in three steps, with the same bits, for rows that walked the trees on other machines.


def new_vote_sums(trees: Trees, n_rows: int) -> VoteSums:
    return VoteSums(np.zeros((n_rows, trees.n_values)), np.zeros((n_rows, 3)))


@kernel
def add_tree_votes(
    trees: Trees, tree: int, rows: Array, leaf_values: Array, hard: bool, vote_sums: VoteSums
) -> None:
    """Add one tree's votes for `rows`, given the values of the leaves that they reached."""
    inverse_scale = 1 / trees.scale
    for i in range(len(rows)):
        value = leaf_values[i] * inverse_scale
        _add_vote(trees, tree, rows[i], value, hard, vote_sums.sums)
        _add_moments(vote_sums.moments, rows[i], value)


@kernel
def _average_sums(trees: Trees, block: RowsAndTrees, vote_sums: VoteSums, spread: Array) -> None:
    _sums_to_means(trees, block, vote_sums.sums, vote_sums.moments, spread)


def mean_of_vote_sums(trees: Trees, vote_sums: VoteSums) -> MeanVotes:
    """The means overwrite the sums."""
    spread = _new_spread(trees, len(vote_sums.moments))
    _average_sums(trees, in_all_trees(trees, 0, len(vote_sums.sums)), vote_sums, spread)
    return MeanVotes(_as_mean(trees, vote_sums.sums), spread)
