"""Quantile regression forests (Meinshausen 2006)."""

import dataclasses
from typing import Any, ClassVar, cast

import numpy as np

from bagwood.models.ensemble.bags import BagPlan
from bagwood.models.fit import FitContext, fields_of
from bagwood.models.forest.fit import ForestFit
from bagwood.models.forest.job import ForestJob
from bagwood.models.forest.quantile_fit import QuantileFit
from bagwood.models.forest.quantile_tuning import QuantileTrial, choose_leaf_size, correct_levels
from bagwood.models.forest.random_forest import RandomForestRegressor
from bagwood.models.params.constraints import ARGUMENTS, Allowed, one_of
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.cart import CRITERIA_FOR_NUMBERS
from bagwood.models.tree.decision_tree import DecisionTree
from bagwood.runtime.arrays import Array
from bagwood.sampling import Bags, plan_bags
from bagwood.tables.training.duplicates import with_duplicates_grouped
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.format.forest_buffer import require_room
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.leaf_distributions import ATOM, gather_distributions

_TREES_IN_A_TRIAL = 48
_TREES_IN_A_SMALL_TRIAL = 12


def _with_distributions(trees: Trees, bags: Bags, job: ForestJob) -> QuantileTrial:
    leaves = gather_distributions(trees, bags, job.table.values, job.table.target, job.n_jobs)
    return QuantileTrial(trees, leaves, bags)


def _grow_trial(job: ForestJob, table: TrainingTable, bag_plan: BagPlan, n_trees: int) -> QuantileTrial:
    """A forest that has bags whatever the plan says, for `table`'s weights and groups."""
    draws_per_row = bag_plan.draws_per_row or 1.0
    bags = plan_bags(bag_plan.seed, bag_plan.n_rows, draws_per_row, table.weights, table.groups)
    return _with_distributions(job.grow_trial(table, bags, range(n_trees)), bags, job)


def _require_room_for_leaves(trees: Trees, bags: Bags) -> None:
    """An atom for each distinct row of a bag and a start for each node, held twice as they are joined."""
    n_trees = count_trees(trees)
    n_atoms = min(bags.n_draws or bags.n_rows, bags.n_rows)
    require_room(n_trees, 2 * (ATOM.itemsize * n_atoms + 8 * len(trees.nodes) / n_trees))


def _read_levels(quantiles: Any) -> Array:
    levels = np.asarray(quantiles)
    are_numbers = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size
    if not (are_numbers and ((levels >= 0) & (levels <= 1)).all()):
        raise ValueError(
            f"quantiles must be a number from 0 to 1, or a list of them such as [0.05, 0.5, 0.95], but is "
            f"{quantiles!r}."
        )
    return levels.astype(np.float64)


class QuantileForestRegressor(RandomForestRegressor):
    """A `RandomForestRegressor` whose leaves keep the distribution of their targets, not only the mean.

    `predict` still gives the mean. The other arguments are those of `RandomForestRegressor`, without
    `monotonic_cst`.

    Parameters
    ----------
    min_samples_leaf : "auto", int or float, default "auto"
        "auto" chooses the size with the lowest out-of-bag pinball loss, and then corrects the quantiles
        by the out-of-bag rows. A size that is given is kept, and the quantiles are those of the leaves.
    """

    _FIT = QuantileFit
    _SEVERAL_OUTPUTS = False
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = CRITERIA_FOR_NUMBERS | {
        "min_samples_leaf": one_of("auto") | ARGUMENTS["min_samples_leaf"]
    }
    min_samples_leaf: Any

    def __init__(
        self,
        n_estimators: int = 300,
        *,
        criterion: str = "squared_error",
        max_features: Any = "third",
        feature_sampling: str = "node",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | str = "auto",
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._take_arguments(locals())

    @property
    def _fitted(self) -> QuantileFit:
        return cast(QuantileFit, super()._fitted)

    def _plan_trees(
        self, table: TrainingTable, bag_plan: BagPlan, context: FitContext[ForestFit]
    ) -> ForestJob:
        if bag_plan.is_mixed:
            raise ValueError(
                "A quantile forest's leaves hold the targets of one table, so warm_start=True needs the "
                "same rows, weights and bags as before. Set warm_start=False."
            )
        if self.min_samples_leaf != "auto":
            return super()._plan_trees(table, bag_plan, context)
        if isinstance(context.earlier, QuantileFit) and context.earlier.leaf_size:
            return self._job_for_size(context.earlier.leaf_size, table, bag_plan, context)
        ranked = dataclasses.replace(context, ranks=context.ranks or self._rank(table))
        leaf_size = self._choose_leaf_size(table, bag_plan, ranked)
        return self._job_for_size(
            leaf_size, table, bag_plan, context if context.executor.is_remote else ranked
        )

    def _job_for_size(
        self, leaf_size: int, table: TrainingTable, bag_plan: BagPlan, context: FitContext[ForestFit]
    ) -> ForestJob:
        settings = dataclasses.replace(self._settings(), min_samples_leaf=leaf_size)
        return self._job(settings, table, bag_plan, context)

    def _choose_leaf_size(
        self, table: TrainingTable, bag_plan: BagPlan, context: FitContext[ForestFit]
    ) -> int:
        # A row whose duplicate was learnt would speak for the smallest leaves.
        grouped = with_duplicates_grouped(table) or table
        is_small = self.n_estimators < 2 * _TREES_IN_A_TRIAL
        n_trees = _TREES_IN_A_SMALL_TRIAL if is_small else _TREES_IN_A_TRIAL

        def grow(leaf_size: int) -> QuantileTrial:
            return _grow_trial(
                self._job_for_size(leaf_size, table, bag_plan, context), grouped, bag_plan, n_trees
            )

        self._settings().check_target(table)
        return choose_leaf_size(grouped, grow, self.n_jobs)

    def _with_leaf_data(self, fit: ForestFit, job: ForestJob) -> QuantileFit:
        _require_room_for_leaves(fit.trees, job.bags)
        forest = _with_distributions(fit.trees, job.bags, job)
        whole = QuantileFit(**fields_of(fit), leaves=forest.leaves)
        if self.min_samples_leaf != "auto":
            return whole
        levels = None
        if fit.out_of_bag is not None:
            grouped = with_duplicates_grouped(job.table)
            if grouped is not None:  # A row's duplicate would sit in its leaves.
                forest = _grow_trial(job, grouped, fit.bag_plan, fit.n_members)
            levels = correct_levels(job.table, forest, self.n_jobs)
        return dataclasses.replace(whole, leaf_size=job.params.min_leaf, corrected_levels=levels)

    @property
    def min_samples_leaf_(self) -> float:
        """The size that the forest chose, or the one that it was given."""
        return self._fitted.leaf_size or self.min_samples_leaf

    @property
    @reads_one_fit
    def estimator(self) -> DecisionTree:
        """An unfitted tree with the members' arguments. Until the forest chooses, its leaves are of 1 row."""
        tree = super().estimator
        if self.min_samples_leaf == "auto" and self.__sklearn_is_fitted__():
            tree.min_samples_leaf = self._fitted.leaf_size or 1
        return tree

    @reads_one_fit
    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """The target's quantiles for each row. All come from one distribution, so they never cross.

        Parameters
        ----------
        X : table
            The rows to predict.
        quantiles : float or list of float
            Each from 0 to 1.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            A single number gives a flat array.
        """
        fit = self._fitted
        levels = _read_levels(quantiles)
        found = fit.quantiles(self._align(X), levels.ravel(), self.n_jobs)
        return found if levels.ndim else found[:, 0]
