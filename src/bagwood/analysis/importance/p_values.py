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
        shuffled = dataclasses.replace(table, target=shuffle_rows(table.target, table, rng))
        null_model.set_params(random_state=draw_seed(rng))
        null_fit = fit_table(null_model, shuffled, ranks=ranks, X=X)
        by_chance = method.measure(null_fit, shuffled, X, draw_seed(rng), null_model.n_jobs)
        n_as_high += by_chance.mean >= observed
    return n_as_high / (n_permutations + 1)


def shuffle_rows(by_row: Array, table: TrainingTable, rng: np.random.Generator) -> Array:
    """Shuffle among the rows that have weight. A group's items move together, since they are alike."""
    rows = np.flatnonzero(table.relative_weights)
    items = by_row[rows]
    shuffled = by_row.copy()
    if table.groups is None:
        shuffled[rows] = items[rng.permutation(len(rows))]
        return shuffled
    _, first_rows, groups = np.unique(table.groups[rows], return_index=True, return_inverse=True)
    permutation = rng.permutation(len(first_rows))
    item_of_group = items[first_rows]
    if np.array_equal(item_of_group[groups], items, equal_nan=True):
        shuffled[rows] = item_of_group[permutation][groups]
    else:
        # Lay the groups end to end, in their own order for the rows and in the new one for the items.
        old_order = np.argsort(groups, kind="stable")
        new_order = np.argsort(permutation[groups], kind="stable")
        shuffled[rows[old_order]] = items[new_order]
    return shuffled
