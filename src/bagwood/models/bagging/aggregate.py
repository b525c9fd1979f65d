"""Combine the votes of a bag's members on new rows, and weigh the members by their out-of-bag errors."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn import config_context

from bagwood.models.bagging.job import Member
from bagwood.models.ensemble.oob_error import require_comparable_errors
from bagwood.models.foreign.inputs import WORK_FOR_A_VOTE, MemberInputs, member_votes
from bagwood.models.foreign.known_learners import is_checked_for, is_tree
from bagwood.models.held_out import baseline_error
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import count_threads, run_tasks, spans
from bagwood.sampling import rows_in_mask
from bagwood.tables.rereading import Rereading
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.votes import MemberVotes

_VOTES_IN_MEMORY = 1 << 24
_LEAST_WEIGHT = 2.0**-60

# For each template in turn, the further arguments of its members' method.
Routed = list[dict[str, Any]]


def weighted_mean_vote(
    vote: Callable[[int], Array], weights: Array, n_rows: int, width: int, n_jobs: int | None
) -> Array:
    """`vote` gives a member's votes by its number, with `width` numbers for a row."""
    voters = np.flatnonzero(weights).tolist()
    total = np.zeros(1)
    # A few members at a time, to bound the memory, and added in their order, to keep the bits.
    at_once = max(_VOTES_IN_MEMORY // max(n_rows * width, 1), count_threads(n_jobs))
    for start, stop in spans(len(voters), at_once):
        some = voters[start:stop]
        found = run_tasks(vote, some, n_jobs, WORK_FOR_A_VOTE * n_rows * len(some))
        for number, votes in zip(some, found, strict=True):
            total = total + (votes if weights[number] == 1 else votes * weights[number])
    return total / weights.sum()


def voter(
    members: Sequence[Member],
    templates: list[Any],
    inputs: MemberInputs,
    routed: Routed,
    classes: Array | None,
    hard: bool,
    first_voter: int,
) -> Callable[[int], Array]:
    """A function from a member's number to its votes. The table's values are checked once for all."""
    is_checked = is_checked_for(templates, inputs.table)
    for_trees = None
    if is_checked and any(map(is_tree, templates)):
        for_trees = MemberInputs(None, inputs.table.astype(np.float32))

    def vote(number: int) -> Array:
        estimator, columns = members[number]
        if for_trees and is_tree(estimator):
            return member_votes(estimator, columns, for_trees, classes, hard, check_input=False)
        # Only the table's first reader may warn of what it holds.
        reads_first = number == first_voter and inputs.values is None
        reading = contextlib.nullcontext() if reads_first else Rereading()
        with reading, config_context(assume_finite=is_checked or None):
            return member_votes(estimator, columns, inputs, classes, hard, **routed[number % len(routed)])

    return vote


def mean_decision(
    members: Sequence[Member], weights: Array, n_classes: int, inputs: MemberInputs, routed: Routed
) -> Array:
    """The weighted mean of the members' `decision_function`, without those whose bag missed a class."""
    weights = weights * [len(member.estimator.classes_) == n_classes for member in members]
    if not weights.any():
        raise ValueError(
            "decision_function needs a member whose bag held every class. Use predict_proba, or raise "
            "max_samples."
        )
    total = np.zeros(1)
    for number in np.flatnonzero(weights).tolist():
        estimator, columns = members[number]
        decisions = estimator.decision_function(inputs.in_columns(columns), **routed[number % len(routed)])
        total = total + weights[number] * decisions
    return total / weights.sum()


def with_member_weights(votes: MemberVotes, member_weights: Array) -> MemberVotes:
    """A row that only members of no weight left out is still scored, by them."""
    weights = np.maximum(member_weights, _LEAST_WEIGHT)
    return votes._replace(voting=votes.voting._replace(member_weights=weights))


def skills(member_errors: Array, table: TrainingTable) -> Array:
    """max(1 - error / baseline error, 0) for each member. If that is 0 for all, all get 1."""
    require_comparable_errors(table, "weighting='oob'")
    baseline = baseline_error(table.target, table.relative_weights, table.n_classes)
    with np.errstate(divide="ignore", invalid="ignore"):
        fractions = np.fmax(1 - member_errors / baseline, 0)
    return fractions if fractions.any() else np.ones(len(fractions))


def mean_oob_outputs(oob_votes: list[Array], oob_mask: Array, n_rows: int, n_outputs: int) -> Array:
    """Out-of-bag predictions as (n_rows, n_outputs), from each member's own."""
    sums = np.zeros((n_rows, n_outputs))
    counts = np.zeros((n_rows, 1))
    for mask, votes in zip(oob_mask, oob_votes, strict=True):
        rows = rows_in_mask(mask, n_rows)
        if len(rows):
            sums[rows] += votes
            counts[rows] += 1
    return sums / np.where(counts, counts, np.nan)
