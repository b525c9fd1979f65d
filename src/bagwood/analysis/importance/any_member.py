"""Permutation importance for a bag whose members can only be asked to predict."""

from typing import Any

import numpy as np

from bagwood.models.bagging.base_estimators import is_own_tree
from bagwood.models.bagging.estimators import Bagging
from bagwood.models.foreign.inputs import MemberInputs, member_answers
from bagwood.models.held_out import errors_less_chance, row_errors, weighted_mean
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import run_tasks
from bagwood.sampling import rows_in_mask
from bagwood.tables.sources import permute_columns
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.rows import mean_and_standard_error

_WORK_FOR_A_CELL = 50


def member_rises(
    bag: Bagging, table: TrainingTable, X: Any, marks: Array, group_of: Array, corrected: bool, seed: int
) -> tuple[Array, Array]:
    """By group, the mean rise in a member's error and its standard error."""
    record, every_row, weights = bag._fitted, bag._rows(X, table.values), table.relative_weights

    def rises_of(number: int) -> Array:
        member = record.members[number]
        columns = record.columns[number]
        left_out = rows_in_mask(marks[number], len(weights))
        rows, rng = every_row.for_member(member).take(left_out), np.random.default_rng([seed, number])

        target, its_weights = table.target[left_out], weights[left_out]
        # A vote for a rare class is seldom cast, where its probability would still move.
        has_shares = is_own_tree(member) or hasattr(member, "predict_proba")
        hard = record.hard_votes and not (corrected and has_shares)

        def error(rows: MemberInputs) -> float:
            answers = member_answers(member, columns, rows, table.classes, hard)
            if corrected:
                return weighted_mean(errors_less_chance(answers, target, its_weights), its_weights)
            return weighted_mean(row_errors(answers, target), its_weights)

        # Permuting a column that the member never reads would change nothing.
        read = (
            member._tested_columns() if rows.table is None else table.features if columns is None else columns
        )
        rises, before = np.zeros(group_of.max() + 1), error(rows)
        for group in np.unique(group_of[read]):
            moved, order = np.flatnonzero(group_of == group), rng.permutation(len(left_out))
            rises[group] = (
                error(
                    MemberInputs(
                        *(None if form is None else permute_columns(form, moved, order) for form in rows)
                    )
                )
                - before
            )
        return rises

    scored = np.flatnonzero(marks.any(axis=1)).tolist()
    rises = np.array(
        run_tasks(rises_of, scored, bag.n_jobs, _WORK_FOR_A_CELL * table.values.size * len(scored))
    )
    return mean_and_standard_error(len(rises), rises.sum(axis=0), (rises**2).sum(axis=0))
