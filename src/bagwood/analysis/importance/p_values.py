"""P-values for importances, from fits to shuffled targets (Altmann et al. 2010)."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import clone

from bagwood.analysis.importance.methods import ImportanceMethod
from bagwood.models.access import fit_table, rank_for
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.params.resolve import draw_seed
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable


def p_values(
    method: ImportanceMethod,
    ensemble: BaggedEnsemble[Any],
    table: TrainingTable,
    X: Any,
    observed: Array,
    n_permutations: int,
    seed: int,
) -> Array:
    """The fraction of the fits, the real one among them, in which a feature looks at least as important."""
    rng = np.random.default_rng(seed)
    ranks = rank_for(ensemble, table)
    null_model = clone(ensemble).set_params(oob_score=False, verbose=0)
    n_as_high = np.ones(len(observed))
    for _ in range(n_permutations):
        shuffled = dataclasses.replace(table, target=shuffle_target(table, rng))
        null_model.set_params(random_state=draw_seed(rng))
        null_fit = fit_table(null_model, shuffled, ranks=ranks, X=X)
        by_chance = method.measure(null_fit, shuffled, X, draw_seed(rng), null_model.n_jobs)
        n_as_high += by_chance.mean >= observed
    return n_as_high / (n_permutations + 1)


def shuffle_target(table: TrainingTable, rng: np.random.Generator) -> Array:
    """Shuffle among the rows that have weight. A group's targets move together, since they are alike."""
    rows = np.flatnonzero(table.relative_weights)
    target = table.target[rows]
    if table.groups is None:
        groups = np.arange(len(rows))
    else:
        _, groups = np.unique(table.groups[rows], return_inverse=True)
    permutation = rng.permutation(groups.max() + 1)
    target_of_group = np.empty(len(permutation), target.dtype)
    target_of_group[groups] = target
    is_constant_in_groups = (target_of_group[groups] == target).all()

    shuffled = table.target.copy()
    if is_constant_in_groups:
        shuffled[rows] = target_of_group[permutation][groups]
    else:
        # Lay the groups end to end, in their own order for the rows and in the new one for the targets.
        old_order = np.argsort(groups, kind="stable")
        new_order = np.argsort(permutation[groups], kind="stable")
        shuffled[rows[old_order]] = target[new_order]
    return shuffled
