"""Run one method of importance on a fit: in compiled code for CART trees, and else member by member."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from bagwood.analysis.importance.permutation import permutation_importance_of_members
from bagwood.analysis.training_table import scored_oob_mask
from bagwood.models.bagging.fit import BaggingFit
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.models.held_out import baseline_error, with_plain_target
from bagwood.runtime.arrays import Array
from bagwood.tables.matrix import as_matrix
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.format.nodes import is_leaf, leaf_weights
from bagwood.trees.format.trees import Trees
from bagwood.trees.oob.feature_association import Associations, relate
from bagwood.trees.oob.impurity_importance import oob_impurity_decreases
from bagwood.trees.oob.permutation_importance import permutation_importance
from bagwood.trees.oob.rows import OOBData


class GroupImportances(NamedTuple):
    """By group of features, over the members."""

    mean: Array
    standard_error: Array


@dataclasses.dataclass(frozen=True)
class ImportanceMethod:
    """It serves any fit to the same features."""

    name: str  # as `oob_importance` takes it
    group_of: Array  # by column
    associations: Associations | None = None  # for the conditional method

    @property
    def corrects_for_chance(self) -> bool:
        return self.name != "breiman"

    def measure(
        self, fit: BaggedFit, table: TrainingTable, X: Any, seed: int, n_jobs: int | None
    ) -> GroupImportances:
        oob_mask = scored_oob_mask(fit, table, n_jobs)
        if fit.cart_trees is not None and table.is_survival:
            return self._measure_risks(fit.cart_trees, table, oob_mask, seed, n_jobs)
        if fit.cart_trees is not None:
            return self._measure_trees(fit.cart_trees, table, oob_mask, seed, n_jobs)
        assert isinstance(fit, BaggingFit)
        mean, standard_error = permutation_importance_of_members(
            fit, table, X, oob_mask, self.group_of, self.corrects_for_chance, seed, n_jobs
        )
        return GroupImportances(mean, standard_error)

    def _measure_risks(
        self, trees: Trees, table: TrainingTable, oob_mask: Array, seed: int, n_jobs: int | None
    ) -> GroupImportances:
        """The fall in the correlation between a tree's risks and the rows' martingale residuals.

        Their covariance is the log-rank score of the risks. For numbers, the error less the chance error is
        -2 times that covariance, so the same kernel serves.
        """
        of_residuals = with_plain_target(table)
        variance_of_risks = np.cov(
            trees.nodes["value"][is_leaf(trees.nodes)], aweights=leaf_weights(trees.nodes), ddof=0
        )
        variance_of_residuals = baseline_error(of_residuals.target, table.relative_weights, 0)
        divisor = 2 * np.sqrt(variance_of_risks * variance_of_residuals) or 1.0
        mean, standard_error = self._measure_trees(trees, of_residuals, oob_mask, seed, n_jobs)
        return GroupImportances(mean / divisor, standard_error / divisor)

    def _measure_trees(
        self, trees: Trees, table: TrainingTable, oob_mask: Array, seed: int, n_jobs: int | None
    ) -> GroupImportances:
        weights = table.relative_weights
        scale = trees.scale
        data = OOBData(
            trees=trees,
            matrix=as_matrix(table.values),
            target=np.where(weights > 0, table.target, 0) / scale,
            weights=weights,
            oob_mask=oob_mask,
            group_of=self.group_of.astype(np.uint32),
            n_groups=int(self.group_of.max()) + 1,
        )
        if self.name == "impurity":
            mean, standard_error = oob_impurity_decreases(data, n_jobs)
        else:
            related = None if self.associations is None else relate(trees, self.associations, n_jobs)
            mean, standard_error = permutation_importance(
                data, related, self.corrects_for_chance, seed, n_jobs
            )
        # The errors are squares of the scaled target.
        return GroupImportances(mean * scale * scale, standard_error * scale * scale)
