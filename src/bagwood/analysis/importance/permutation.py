"""Permutation importance (Breiman 2001), for members of any kind.

Score a member on its out-of-bag rows, shuffle one feature among those rows, and score it again. The feature's
importance is the mean rise in the error over the members. `trees/oob/permutation_importance.py` is the
compiled form, for CART trees.
"""

from typing import Any

import numpy as np

from bagwood.models.access import fit_of
from bagwood.models.bagging.fit import BaggingFit
from bagwood.models.bagging.job import Member
from bagwood.models.foreign.adapter import is_own_tree
from bagwood.models.foreign.inputs import MemberInputs, member_votes
from bagwood.models.held_out import errors_less_chance, row_errors, weighted_mean
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import run_tasks
from bagwood.sampling import rows_in_mask
from bagwood.tables.edit import permute_columns
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.rows import mean_and_standard_error

_WORK_FOR_A_CELL = 50  # nanoseconds, for one member


def permutation_importance_of_members(
    fit: BaggingFit,
    table: TrainingTable,
    X: Any,
    oob_mask: Array,
    group_of: Array,
    corrects_for_chance: bool,
    seed: int,
    n_jobs: int | None,
) -> tuple[Array, Array]:
    """By group of features, the mean rise in a member's error and its standard error."""
    all_inputs = fit.inputs(table.values, X)
    all_weights = table.relative_weights

    def rises_of(number: int) -> Array:
        member = fit.members[number]
        oob_rows = rows_in_mask(oob_mask[number], len(all_weights))
        target = table.target[oob_rows]
        weights = all_weights[oob_rows]
        # A vote for a rare class is seldom cast, where its probability would still move.
        uses_probabilities = corrects_for_chance and _gives_probabilities(member)
        hard_votes = fit.hard_votes and not uses_probabilities

        def error_on(inputs: MemberInputs) -> float:
            votes = member_votes(member.estimator, member.columns, inputs, table.classes, hard_votes)
            if corrects_for_chance:
                return weighted_mean(errors_less_chance(votes, target, weights), weights)
            return weighted_mean(row_errors(votes, target), weights)

        inputs = all_inputs.for_member(member.estimator).take(oob_rows)
        error_before = error_on(inputs)
        rng = np.random.default_rng([seed, number])
        rises = np.zeros(group_of.max() + 1)
        for group in np.unique(group_of[_columns_read(member, table)]):
            permuted = _permute(inputs, np.flatnonzero(group_of == group), rng.permutation(len(oob_rows)))
            rises[group] = error_on(permuted) - error_before
        return rises

    members_with_oob_rows = np.flatnonzero(oob_mask.any(axis=1)).tolist()
    work = _WORK_FOR_A_CELL * table.values.size * len(members_with_oob_rows)
    rises = np.array(run_tasks(rises_of, members_with_oob_rows, n_jobs, work))
    return mean_and_standard_error(len(rises), rises.sum(axis=0), (rises**2).sum(axis=0))


def _gives_probabilities(member: Member) -> bool:
    return is_own_tree(member.estimator) or hasattr(member.estimator, "predict_proba")


def _columns_read(member: Member, table: TrainingTable) -> Array:
    """Permuting any other column would change nothing."""
    if is_own_tree(member.estimator):
        return fit_of(member.estimator).tested_columns()
    return table.features if member.columns is None else member.columns


def _permute(inputs: MemberInputs, columns: Array, order: Array) -> MemberInputs:
    return MemberInputs(*(None if form is None else permute_columns(form, columns, order) for form in inputs))
