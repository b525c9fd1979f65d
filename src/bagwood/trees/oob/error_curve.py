"""Replay the members' out-of-bag votes one member after another.

That gives what a plain sum cannot: the error as members are added, the ensemble's two halves,
and Breiman's (2001) strength and correlation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import lowest_set_bit
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.runtime.threads import run_tasks, spans
from bagwood.sampling import rows_in_mask
from bagwood.tables.matrix import as_matrix
from bagwood.trees.format.leaves import add_leaf_value, hard_prediction
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.leaf_values import note_answers
from bagwood.trees.predict.traverse import RowsAndTrees, own_crowd

_BALLOTS_IN_A_BLOCK = 1 << 22
_WORDS_IN_A_BLOCK = 64
_WORK_FOR_A_BALLOT = 12
# What is summed for each member: over the rows that have a vote so far, and over its own rows.
_ERROR_SO_FAR, _WEIGHT_SO_FAR, _OWN_WEIGHT, _OWN_ERROR, _FOR_RIVAL = range(5)


class Voting(NamedTuple):
    """How ballots are read and counted. A ballot is a leaf's answer, as `nodes.py` lays it out."""

    n_classes: int
    leaf_vectors: Array
    leaf_vector_starts: Array
    hard: bool
    member_weights: Array
    class_weights: Array  # empty: all equal


class MemberVotes(NamedTuple):
    marks: Array  # by member, a bit for each row on which it votes
    of_rows: Callable[[int, int], Array]  # for the rows from start to stop: members by rows
    voting: Voting


class OOBStatistics(NamedTuple):
    curve: Array  # the error of the first 1, 2, ... members
    means: Array  # by row, the mean ballot of all the members; NaN without one
    half_means: tuple[Array, Array]  # the same for the first half of them, and for the second
    member_errors: Array  # each on its own rows; NaN if it has none
    strength: float
    correlation: float


class _Count(NamedTuple):
    """The count of a block of rows. Sums have a column for each class or one, and then their weight."""

    target: Array
    weights: Array
    sums: Array
    early_sums: Array
    top_votes: Array  # by class, the members that put it first
    errors: Array  # of the votes so far
    by_member: Array


def votes_of_trees(
    trees: Trees, values: Array, marks: Array, hard: bool, class_weights: Array | None
) -> MemberVotes:
    matrix, n_trees = as_matrix(values), count_trees(trees)

    def of_rows(start: int, stop: int) -> Array:
        answers = np.zeros((n_trees, stop - start))
        note_answers(trees, matrix, RowsAndTrees(start, stop, 0, n_trees, marks), own_crowd(), answers)
        return answers

    by_class = np.empty(0) if class_weights is None else class_weights
    return MemberVotes(
        marks,
        of_rows,
        Voting(
            trees.n_classes, trees.leaf_vectors, trees.leaf_vector_starts, hard, np.ones(n_trees), by_class
        ),
    )


@inlined
def _weighed(voting: Voting, label: int, votes: float) -> float:
    """The sliver lets the weights decide where every vote went to a class of no weight."""
    return (votes + 2.0**-500) * voting.class_weights[label] if len(voting.class_weights) else votes


@inlined
def _error_so_far(voting: Voting, count: _Count, row: int) -> float:
    if voting.n_classes == 0:
        return (count.target[row] - count.sums[row, 0] / count.sums[row, 1]) ** 2
    own, n_ahead = signed(count.target[row]), 0
    own_share = _weighed(voting, own, count.sums[row, own])
    for other in range(voting.n_classes):
        share = _weighed(voting, other, count.sums[row, other])
        n_ahead += (share > own_share) | ((share == own_share) & (other < own))
    return np.float64(n_ahead > 0)


@kernel
def _count_ballots(answers: Array, marks: Array, voting: Voting, count: _Count) -> None:
    """Add each member's ballots in turn, and leave in `answers` what it alone would predict."""
    error_so_far = weight_so_far = 0.0
    for member in range(len(answers)):
        if member == len(answers) // 2:
            for row in range(len(count.sums)):
                for column in range(count.sums.shape[1]):
                    count.early_sums[row, column] = count.sums[row, column]
        start, member_weight = voting.leaf_vector_starts[member], voting.member_weights[member]
        own_weight = own_error = 0.0
        for word in range(marks.shape[1]):
            bits = marks[member, word]
            while bits:
                row = unsigned(64 * word + lowest_set_bit(bits))
                bits &= bits - unsigned(1)
                answer, weight = answers[member, row], count.weights[row]
                answers[member, row] = alone = hard_prediction(
                    voting.n_classes, answer, voting.leaf_vectors, start
                )
                own_weight += weight
                if voting.n_classes:
                    own_error += weight * (alone != count.target[row])
                    count.top_votes[row, unsigned(alone)] += 1
                else:
                    own_error += weight * (alone - count.target[row]) ** 2
                if member_weight > 0:
                    add_leaf_value(
                        voting.n_classes,
                        alone if voting.hard else answer,
                        voting.leaf_vectors,
                        start,
                        member_weight,
                        count.sums,
                        row,
                    )
                    weight_so_far += weight * (count.sums[row, -1] == 0)
                    count.sums[row, -1] += member_weight
                    error = weight * _error_so_far(voting, count, row)
                    error_so_far += error - count.errors[row]
                    count.errors[row] = error
        sums = count.by_member[member]
        sums[_ERROR_SO_FAR], sums[_WEIGHT_SO_FAR] = max(error_so_far, 0.0), weight_so_far
        sums[_OWN_WEIGHT], sums[_OWN_ERROR] = own_weight, own_error


@kernel
def _find_margins(alone: Array, marks: Array, count: _Count, rivals: Array, margins: Array) -> None:
    """A row's margin is the share of top votes for its class, less that for its strongest rival."""
    for row in range(len(margins)):
        own, n_votes, for_rival, rivals[row] = signed(count.target[row]), 0.0, 0.0, -1
        for other in range(count.top_votes.shape[1]):
            n_votes += count.top_votes[row, other]
            if other != own and count.top_votes[row, other] > for_rival:
                for_rival, rivals[row] = count.top_votes[row, other], other
        margins[row] = (count.top_votes[row, own] - for_rival) / n_votes
    for member in range(len(alone)):
        weight = 0.0
        for word in range(marks.shape[1]):
            bits = marks[member, word]
            while bits:
                row = unsigned(64 * word + lowest_set_bit(bits))
                bits &= bits - unsigned(1)
                weight += count.weights[row] * (alone[member, row] == rivals[row])
        count.by_member[member, _FOR_RIVAL] = weight


def votes_of_predictions(
    answers: list[Array], marks: Array, n_rows: int, n_classes: int, hard: bool
) -> MemberVotes:
    """From each member's class shares or numbers, for the rows that it has marked."""
    ballots, leaf_vectors = np.zeros((len(answers), n_rows)), [np.empty(0)] * len(answers)
    for member, found in enumerate(answers):
        if n_classes > 2 and not hard:
            mixture = np.empty((len(found), 1 + 2 * n_classes))
            mixture[:, 0], mixture[:, 1::2], mixture[:, 2::2] = n_classes, np.arange(n_classes), found
            leaf_vectors[member], found = mixture.ravel(), -1.0 - mixture.shape[1] * np.arange(len(found))
        elif n_classes:
            found = found[:, 1] if n_classes == 2 and not hard else found.argmax(axis=1)
        ballots[member, rows_in_mask(marks[member], n_rows)] = found
    starts = starts_of(np.array([len(mixture) for mixture in leaf_vectors]))
    voting = Voting(n_classes, np.concatenate(leaf_vectors), starts, hard, np.ones(len(answers)), np.empty(0))
    return MemberVotes(marks, lambda start, stop: ballots[:, start:stop].copy(), voting)


def oob_statistics(ballots: MemberVotes, target: Array, weights: Array, n_jobs: int | None) -> OOBStatistics:
    n_rows, (n_members, n_words), n_classes = len(target), ballots.marks.shape, ballots.voting.n_classes
    target = np.where(weights > 0, target, 0.0)
    scale = 1.0 if n_classes else power_of_two_scale(target)
    target = target / scale
    sums, early_sums = np.zeros((2, n_rows, max(n_classes, 1) + 1))
    margins = np.empty(n_rows)

    def count_block(words: tuple[int, int]) -> Array:
        rows = slice(64 * words[0], min(64 * words[1], n_rows))
        answers, marks = ballots.of_rows(rows.start, rows.stop), ballots.marks[:, slice(*words)].copy()
        size = answers.shape[1]
        count = _Count(
            target[rows],
            weights[rows],
            sums[rows],
            early_sums[rows],
            np.zeros((size, n_classes), np.uint32),
            np.zeros(size),
            np.zeros((n_members, 5)),
        )
        _count_ballots(answers if n_classes else answers / scale, marks, ballots.voting, count)
        if n_classes:
            _find_margins(answers, marks, count, np.empty(size), margins[rows])
        return count.by_member

    # The blocks do not depend on the threads, so neither does the order of any sum.
    blocks = spans(
        n_words, min(max(n_words // 4, 4), _WORDS_IN_A_BLOCK, _BALLOTS_IN_A_BLOCK // (64 * n_members))
    )
    by_member = np.sum(
        run_tasks(count_block, blocks, n_jobs, n_rows * n_members * _WORK_FOR_A_BALLOT), axis=0
    ).T
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        curve = by_member[_ERROR_SO_FAR] / by_member[_WEIGHT_SO_FAR]
        voted = by_member[:, by_member[_OWN_WEIGHT] > 0]
        errors, for_rival = voted[[_OWN_ERROR, _FOR_RIVAL]] / voted[_OWN_WEIGHT]
        if n_classes:
            figures = _strength_and_correlation(margins, weights, 1 - errors, for_rival)
        else:
            figures = _regression_strength_and_correlation(target, weights, errors, curve[-1])
        member_errors = by_member[_OWN_ERROR] / by_member[_OWN_WEIGHT] * scale * scale
        whole, early, late = (
            part[:, :-1] / part[:, -1:] if n_classes else part[:, 0] / part[:, 1] * scale
            for part in (sums, early_sums, sums - early_sums)
        )
        return OOBStatistics(curve * scale * scale, whole, (early, late), member_errors, *figures)


def _mean_and_variance(by_row: Array, weights: Array) -> tuple[float, float]:
    weights, by_row = weights[~np.isnan(by_row)], by_row[~np.isnan(by_row)]
    mean = (weights * by_row).sum() / weights.sum()
    return mean, (weights * (by_row - mean) ** 2).sum() / weights.sum()


def _strength_and_correlation(
    margins: Array, weights: Array, right: Array, for_rival: Array
) -> tuple[float, float]:
    strength, variance = _mean_and_variance(margins, weights)
    spreads = np.sqrt(np.maximum(right + for_rival - (right - for_rival) ** 2, 0))
    return float(strength), float(variance / (spreads.sum() / len(spreads)) ** 2)


def _regression_strength_and_correlation(
    target: Array, weights: Array, errors: Array, error: float
) -> tuple[float, float]:
    strength = 1 - errors.sum() / len(errors) / _mean_and_variance(target, weights)[1]
    return float(strength), float(error / (np.sqrt(errors).sum() / len(errors)) ** 2)
