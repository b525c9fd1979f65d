"""Combine the answers of a bag's members, on new rows and on the rows that each left out."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import config_context

from bagwood.models.bagging.fit import BaggingFit
from bagwood.models.ensemble.oob_error import require_comparable_errors
from bagwood.models.foreign.adapter import as_answers
from bagwood.models.foreign.inputs import WORK_FOR_AN_ANSWER, MemberInputs, marked_answers, member_answers
from bagwood.models.foreign.known_learners import (
    ends_in_linear,
    for_table,
    is_checked_for,
    is_tree,
    linear_prediction,
)
from bagwood.models.held_out import baseline_error
from bagwood.models.params.multi_output import Outputs
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import count_threads, run_tasks, spans
from bagwood.sampling import rows_in_mask
from bagwood.tables.rereading import Rereading
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.error_curve import MemberVotes, votes_of_predictions, votes_of_trees
from bagwood.trees.predict.aggregate import average_votes
from bagwood.trees.predict.leaf_values import predict_mean

_ANSWERS_IN_MEMORY = 1 << 24


def mean_answers(
    record: BaggingFit,
    members: Sequence[Any],
    rows: MemberInputs,
    routed: list[dict[str, Any]],
    n_jobs: int | None,
) -> Array:
    """The members' weighted mean. `routed` holds further arguments for each kind of member in turn."""
    weights = record.member_weights
    if record.trees is not None and (weights == 1).all():
        means = predict_mean(record.trees, rows.values, record.hard_votes, n_jobs, record.schema.levels)
        return means if record.outputs is None else record.outputs.numbers(means)

    is_checked = is_checked_for(record.templates, rows.table)
    for_trees = (
        MemberInputs(None, rows.table.astype(np.float32))
        if is_checked and any(map(is_tree, record.templates))
        else rows
    )

    def ask(number: int) -> Array:
        member, columns = members[number], record.columns[number] if record.trees is None else None
        its_rows, arguments = rows, routed[number % len(routed)]
        if not arguments and ends_in_linear(member, record.hard_votes):
            return as_answers(linear_prediction(member, rows.in_columns(columns)), member, record.classes)
        if is_checked and is_tree(member):
            its_rows, arguments = for_trees, {"check_input": False}
        reads_first = number == voters[0] and rows.values is None
        with contextlib.nullcontext() if reads_first else Rereading():
            return member_answers(member, columns, its_rows, record.classes, record.hard_votes, **arguments)

    voters, total = np.flatnonzero(weights).tolist(), np.zeros(1)
    # A few members at a time, to bound the memory, and added in their order, to keep the bits.
    at_once = max(_ANSWERS_IN_MEMORY // max(rows.n_rows * record.width, 1), count_threads(n_jobs))
    for start, stop in spans(len(voters), at_once):
        work = WORK_FOR_AN_ANSWER * rows.n_rows * (stop - start)
        with config_context(assume_finite=is_checked or None):
            answers = run_tasks(ask, voters[start:stop], n_jobs, work)
        for number, found in zip(voters[start:stop], answers, strict=True):
            total = total + (found if weights[number] == 1 else found * weights[number])
    return total / weights.sum()


def mean_decision(record: BaggingFit, rows: MemberInputs, routed: list[dict[str, Any]]) -> Array:
    """The weighted mean of the members' `decision_function`, without those whose bag missed a class."""
    weights = record.member_weights * [len(member.classes_) == record.width for member in record.members]
    if not weights.any():
        raise ValueError(
            "decision_function needs a member whose bag held every class. Use predict_proba, or raise "
            "max_samples."
        )
    total = np.zeros(1)
    for number in np.flatnonzero(weights):
        X, arguments = rows.in_columns(record.columns[number]), routed[number % len(routed)]
        total = total + weights[number] * for_table(record.members[number], X).decision_function(
            X, **arguments
        )
    return total / weights.sum()


def collect_ballots(
    record: BaggingFit,
    rows: MemberInputs,
    marks: Array,
    n_jobs: int | None,
    answers: list[Array] | None = None,
) -> MemberVotes:
    """Each member's `answers` for the rows that it has marked, all of equal weight. None asks for them."""
    classes, hard = record.classes, record.hard_votes
    if record.trees is not None:
        return votes_of_trees(record.trees, rows.values, marks, hard, None)
    answers = answers or marked_answers(record.members, record.columns, rows, marks, classes, hard, n_jobs)
    return votes_of_predictions(answers, marks, rows.n_rows, 0 if classes is None else len(classes), hard)


def weighted(ballots: MemberVotes, member_weights: Array) -> MemberVotes:
    """A row that only members of no weight left out is still scored, by them."""
    weights = np.maximum(member_weights, 2.0**-60)
    return ballots._replace(voting=ballots.voting._replace(member_weights=weights))


def skills(member_errors: Array, table: TrainingTable) -> Array:
    """The share of the baseline's error that each member removes. Where none removes any, all are equal."""
    require_comparable_errors(table, "weighting='oob'")
    baseline = baseline_error(table.target, table.relative_weights, table.n_classes)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.fmax(1 - member_errors / baseline, 0)
    return shares if shares.any() else np.ones(len(shares))


def mean_left_out(
    record: BaggingFit,
    outputs: Outputs,
    rows: MemberInputs,
    marks: Array,
    n_jobs: int | None,
    answers: list[Array],
) -> Array:
    """Out-of-bag predictions as rows by outputs. A ballot has room for only one."""
    if record.trees is not None:
        return outputs.numbers(average_votes(record.trees, rows.values, marks, False, n_jobs).mean)
    n_rows = record.training.n_rows
    sums, counts = np.zeros((n_rows, outputs.count)), np.zeros((n_rows, 1))
    for its_marks, found in zip(marks, answers, strict=True):
        if len(left_out := rows_in_mask(its_marks, n_rows)):
            sums[left_out] += found
            counts[left_out] += 1
    return sums / np.where(counts, counts, np.nan)
