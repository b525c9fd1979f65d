"""The out-of-bag error, as members are added (Breiman 2001).

A bootstrap bag misses about 37% of the rows. Each row is predicted by only the members whose bags missed it,
and the error of those predictions estimates the error on new rows, with no test set. It is the
misclassification rate, or the mean squared error.

A fit needs only the final predictions, which `predict/aggregate.masked_mean_vote` gives. Here the votes are
added one member after another, with the error after each. The same pass gives each member's own error, the
predictions of the ensemble's two halves, and the counts for strength and correlation. With many classes the
predictions are large, so they are handed to the caller a block of rows at a time, and not kept.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import lowest_set_bit
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.runtime.threads import run_tasks, spans
from bagwood.trees.format.leaves import NUMBER, add_leaf_value, hard_prediction
from bagwood.trees.oob import strength_and_correlation
from bagwood.trees.oob.votes import MemberVotes, Voting

_VOTES_IN_A_BLOCK = 1 << 22
_SUMS_IN_A_BLOCK = 1 << 18  # so that they stay in cache
_WORDS_IN_A_BLOCK = 64  # of the mask, with 64 rows each
_WORK_FOR_A_VOTE = 12  # nanoseconds for one row of the table and one member
_WORK_FOR_A_SUM = 5  # and for one row and one class
# Added to each class's votes, so that the class weights decide where every vote went to a class of no weight.
_TINY_VOTE = 2.0**-500
# The weighted sums that are kept for each member: over the rows that have a vote so far, and over its own.
_ERROR_SO_FAR, _WEIGHT_SO_FAR, _OWN_WEIGHT, _OWN_ERROR, _OWN_RIVAL_VOTES = range(5)


class OOBStatistics(NamedTuple):
    curve: Array  # the error of the first 1, 2, ... members
    member_errors: Array  # each on its own rows; NaN if it has none
    strength: float
    correlation: float


class BlockMeans(NamedTuple):
    """By row of a block, the mean vote of some members. NaN where none of them has a vote."""

    whole: Array  # of all the members
    first_half: Array
    second_half: Array


class _CurveBlock(NamedTuple):
    """A block of rows, and the votes on them so far."""

    target: Array
    weights: Array
    sums: Array  # (n_rows, n_values + 1): the weighted votes, and last their weight
    first_half_sums: Array
    hard_votes: Array  # (n_rows, n_classes): the members that put each class first
    errors: Array  # by row, its weight times the error of `sums`
    by_member: Array


@inlined
def _with_class_weight(class_weights: Array, label: int, votes: float) -> float:
    return (votes + _TINY_VOTE) * class_weights[label] if len(class_weights) else votes


@inlined
def _row_error(voting: Voting, sums: Array, row: int, target: float) -> float:
    """The squared error of the mean vote, or 1 if a wrong class leads. A tie goes to the first class."""
    if voting.leaf_kind == NUMBER:
        return (target - sums[row, 0] / sums[row, 1]) ** 2
    own = signed(target)
    own_votes = _with_class_weight(voting.class_weights, own, sums[row, own])
    n_ahead = 0
    for other in range(voting.n_values):
        votes = _with_class_weight(voting.class_weights, other, sums[row, other])
        n_ahead += (votes > own_votes) | ((votes == own_votes) & (other < own))  # with no branch
    return np.float64(n_ahead > 0)


@kernel
def _add_votes(votes: Array, oob_mask: Array, voting: Voting, block: _CurveBlock) -> None:
    """Add each member's votes in turn, and replace each vote by the member's hard prediction."""
    sums = block.sums
    error_so_far = 0.0
    weight_so_far = 0.0
    for member in range(len(votes)):
        if member == len(votes) // 2:
            for row in range(len(sums)):
                for column in range(sums.shape[1]):
                    block.first_half_sums[row, column] = sums[row, column]
        tree_start = voting.leaf_vector_starts[member]
        member_weight = voting.member_weights[member]
        own_weight = 0.0
        own_error = 0.0
        for word in range(oob_mask.shape[1]):
            bits = oob_mask[member, word]
            while bits:
                row = unsigned(64 * word + lowest_set_bit(bits))
                bits &= bits - unsigned(1)
                vote = votes[member, row]
                weight = block.weights[row]
                target = block.target[row]

                # The member alone.
                prediction = hard_prediction(voting.leaf_kind, vote, voting.leaf_vectors, tree_start)
                votes[member, row] = prediction
                own_weight += weight
                if voting.leaf_kind == NUMBER:
                    own_error += weight * (prediction - target) ** 2
                else:
                    own_error += weight * (prediction != target)
                    block.hard_votes[row, unsigned(prediction)] += 1

                # The members so far. Only this row's error changes.
                if member_weight > 0:
                    if voting.hard:
                        vote = prediction
                    add_leaf_value(
                        voting.leaf_kind, vote, voting.leaf_vectors, tree_start, member_weight, sums, row
                    )
                    is_first_vote = sums[row, -1] == 0
                    weight_so_far += weight * is_first_vote
                    sums[row, -1] += member_weight
                    error = weight * _row_error(voting, sums, row, target)
                    error_so_far += error - block.errors[row]
                    block.errors[row] = error
        block.by_member[_ERROR_SO_FAR, member] = max(error_so_far, 0.0)
        block.by_member[_WEIGHT_SO_FAR, member] = weight_so_far
        block.by_member[_OWN_WEIGHT, member] = own_weight
        block.by_member[_OWN_ERROR, member] = own_error


def oob_means(votes: MemberVotes, target: Array, weights: Array, n_jobs: int | None) -> Array:
    """By row, the mean vote of all the members. NaN without one."""
    voting = votes.voting
    means = np.empty(len(target) if voting.leaf_kind == NUMBER else (len(target), voting.n_values))

    def keep(rows: slice, mean_votes: BlockMeans) -> None:
        means[rows] = mean_votes.whole

    oob_statistics(votes, target, weights, n_jobs, keep)
    return means


def oob_statistics(
    votes: MemberVotes,
    target: Array,
    weights: Array,
    n_jobs: int | None,
    visit: Callable[[slice, BlockMeans], None] | None = None,
) -> OOBStatistics:
    """`visit` is called with each block's rows and their mean votes, from any thread."""
    voting = votes.voting
    are_classes = voting.leaf_kind != NUMBER
    n_rows = len(target)
    n_members, n_words = votes.oob_mask.shape
    target = np.where(weights > 0, target, 0.0)
    # Numbers are scaled, so that their squares cannot overflow.
    scale = 1.0 if are_classes else power_of_two_scale(target)
    target = target / scale
    margins = np.empty(n_rows)

    def count_block(words: tuple[int, int]) -> Array:
        rows = slice(64 * words[0], min(64 * words[1], n_rows))
        size = rows.stop - rows.start
        sums, first_half_sums = np.zeros((2, size, voting.n_values + 1))
        block = _CurveBlock(
            target=target[rows],
            weights=weights[rows],
            sums=sums,
            first_half_sums=first_half_sums,
            hard_votes=np.zeros((size, voting.n_values if are_classes else 0), np.uint32),
            errors=np.zeros(size),
            by_member=np.zeros((5, n_members)),
        )
        its_votes = votes.of_rows(rows.start, rows.stop)
        oob_mask = votes.oob_mask[:, slice(*words)].copy()
        _add_votes(its_votes if are_classes else its_votes / scale, oob_mask, voting, block)
        if are_classes:
            rivals = np.empty(size)
            strength_and_correlation.find_margins(block.hard_votes, block.target, rivals, margins[rows])
            strength_and_correlation.weigh_rival_votes(
                its_votes, oob_mask, rivals, block.weights, block.by_member[_OWN_RIVAL_VOTES]
            )
        if visit is not None:
            visit(rows, BlockMeans(*map(mean_of, (sums, first_half_sums, sums - first_half_sums))))
        return block.by_member

    def mean_of(sums: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return sums[:, :-1] / sums[:, -1:] if are_classes else sums[:, 0] / sums[:, 1] * scale

    # The blocks do not depend on the threads, so neither does the order of any sum.
    most_rows = min(_VOTES_IN_A_BLOCK // n_members, _SUMS_IN_A_BLOCK // voting.n_values)
    words_in_a_block = min(max(n_words // 4, 4), _WORDS_IN_A_BLOCK, most_rows // 64)
    work = n_rows * (n_members * _WORK_FOR_A_VOTE + voting.n_values * _WORK_FOR_A_SUM)
    by_member = np.sum(run_tasks(count_block, spans(n_words, words_in_a_block), n_jobs, work), axis=0)

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        curve = by_member[_ERROR_SO_FAR] / by_member[_WEIGHT_SO_FAR]
        member_errors = by_member[_OWN_ERROR] / by_member[_OWN_WEIGHT]
        has_rows = by_member[_OWN_WEIGHT] > 0
        if are_classes:
            p_right = 1 - member_errors[has_rows]
            p_rival = by_member[_OWN_RIVAL_VOTES, has_rows] / by_member[_OWN_WEIGHT, has_rows]
            strength, correlation = strength_and_correlation.for_classes(margins, weights, p_right, p_rival)
        else:
            strength, correlation = strength_and_correlation.for_numbers(
                target, weights, member_errors[has_rows], curve[-1]
            )
        return OOBStatistics(
            curve=curve * scale * scale,
            member_errors=member_errors * scale * scale,
            strength=strength,
            correlation=correlation,
        )
