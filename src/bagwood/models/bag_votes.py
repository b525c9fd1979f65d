"""Combine the answers of a bag's members, on new rows and on the rows that each left out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bagwood.models.bag_members import Rows, member_answers
from bagwood.models.bag_record import BagRecord
from bagwood.models.out_of_bag import baseline_error, require_comparable_errors
from bagwood.models.outputs import Outputs
from bagwood.runtime.compiling import Array
from bagwood.runtime.threads import count_threads, run_tasks, spans
from bagwood.sampling import unpack_marks
from bagwood.tables.training import TrainingTable
from bagwood.trees.ballots import Ballots, ballots_of_answers, ballots_of_trees
from bagwood.trees.votes import count_votes, mean_vote

_WORK_FOR_AN_ANSWER = 100
_ANSWERS_IN_MEMORY = 1 << 24


def mean_answers(
    record: BagRecord, members: Sequence[Any], rows: Rows, routed: list[dict[str, Any]], n_jobs: int | None
) -> Array:
    """The members' weighted mean. `routed` holds further arguments for each kind of member in turn."""
    weights = record.member_weights
    if record.trees is not None and (weights == 1).all():
        means = mean_vote(record.trees, rows.values, record.hard_votes, n_jobs)
        return means if record.outputs is None else record.outputs.numbers(means)

    def ask(number: int) -> Array:
        columns = record.columns[number] if record.trees is None else None
        arguments = routed[number % len(routed)]
        return member_answers(members[number], columns, rows, record.classes, record.hard_votes, **arguments)

    n_rows = (rows.table if rows.values is None else rows.values).shape[0]
    width = (
        len(record.classes) if record.classes is not None else record.outputs.count if record.outputs else 1
    )
    voters, total = np.flatnonzero(weights).tolist(), np.zeros(1)
    # A few members at a time, to bound the memory, and added in their order, to keep the bits.
    for start, stop in spans(len(voters), max(_ANSWERS_IN_MEMORY // (n_rows * width), count_threads(n_jobs))):
        answers = run_tasks(ask, voters[start:stop], n_jobs, _WORK_FOR_AN_ANSWER * n_rows * (stop - start))
        for number, found in zip(voters[start:stop], answers, strict=True):
            total = total + found * weights[number]
    return total / weights.sum()


def _ask_of_rows(record: BagRecord, number: int, rows: Rows, some: Array) -> Array:
    member, columns = record.members[number], record.columns[number]
    return member_answers(
        member, columns, rows.for_member(member).take(some), record.classes, record.hard_votes
    )


def collect_ballots(record: BagRecord, rows: Rows, marks: Array, n_jobs: int | None) -> Ballots:
    """Each member's answers for the training rows that it has marked, all of equal weight."""
    if record.trees is not None:
        return ballots_of_trees(record.trees, rows.values, marks, record.hard_votes, None)
    n_rows, n_classes = record.training.n_rows, 0 if record.classes is None else len(record.classes)

    def ask(number: int) -> Array:
        left_out = unpack_marks(marks[number], n_rows)
        if not len(left_out):
            return np.empty((0, n_classes) if n_classes else 0)
        return _ask_of_rows(record, number, rows, left_out)

    answers = run_tasks(ask, range(len(marks)), n_jobs, _WORK_FOR_AN_ANSWER * n_rows * len(marks))
    return ballots_of_answers(answers, marks, n_rows, n_classes, record.hard_votes)


def weighted(ballots: Ballots, record: BagRecord) -> Ballots:
    """A row that only members of no weight left out is still scored, by them."""
    weights = np.maximum(record.member_weights, 2.0**-60)
    return ballots._replace(voting=ballots.voting._replace(member_weights=weights))


def skills(member_errors: Array, table: TrainingTable) -> Array:
    """The share of the baseline's error that each member removes. Where none removes any, all are equal."""
    require_comparable_errors(table, "weighting='oob'")
    baseline = baseline_error(table.target, table.unit_weights, table.n_classes)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.fmax(1 - member_errors / baseline, 0)
    return shares if shares.any() else np.ones(len(shares))


def mean_left_out(record: BagRecord, outputs: Outputs, rows: Rows, marks: Array, n_jobs: int | None) -> Array:
    """Out-of-bag predictions as rows by outputs. A ballot has room for only one."""
    if record.trees is not None:
        return outputs.numbers(count_votes(record.trees, rows.values, marks, False, n_jobs).mean)
    n_rows = record.training.n_rows
    sums, counts = np.zeros((n_rows, outputs.count)), np.zeros((n_rows, 1))
    for number, its_marks in enumerate(marks):
        if len(left_out := unpack_marks(its_marks, n_rows)):
            sums[left_out] += _ask_of_rows(record, number, rows, left_out)
            counts[left_out] += 1
    return sums / np.where(counts, counts, np.nan)
