"""Quantile regression forests (Meinshausen 2006)."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from bagwood.models.forest.quantile_tuning import QuantileTrial, choose_leaf_size, correct_levels
from bagwood.models.forest.random_forest import RandomForestRegressor
from bagwood.models.params.constraints import ARGUMENTS, Allowed, one_of
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.cart import CartModel, CartRegressor
from bagwood.models.tree.fit import Fitted, State, Training
from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.sampling import Bags, plan_bags
from bagwood.tables.training.duplicates import with_duplicates_grouped
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.cart.params import CartParams
from bagwood.trees.format.forest_buffer import require_room
from bagwood.trees.format.trees import count_trees
from bagwood.trees.predict.leaf_distributions import (
    ATOM,
    LEAST_PROBABILITY,
    LeafDistributions,
    as_atoms,
    find_quantiles,
    gather_distributions,
)
from bagwood.trees.ranks.table import Ranks

_TREES_IN_A_TRIAL, _TREES_IN_A_SMALL_TRIAL = 48, 12


@dataclasses.dataclass(kw_only=True)
class _FittedWithLeaves(Fitted):
    leaves: LeafDistributions
    leaf_size: int | None = None  # if the forest chose it
    corrected_levels: Array | None = (
        None  # for evenly spaced levels from 0 to 1, those to read from the leaves
    )

    def to_state(self) -> State:
        header, arrays = super().to_state()
        targets, atoms, starts = self.leaves
        sizes = np.diff(starts)[self.trees.nodes["left_offset"] <= 0]
        if self.corrected_levels is not None:
            arrays["corrected_levels"] = self.corrected_levels
        return header | {"leaf_size": self.leaf_size}, arrays | {
            "targets": targets,
            "atom_counts": sizes.astype(np.min_scalar_type(sizes.max())),
            "atom_ranks": atoms["rank"].astype(np.min_scalar_type(len(targets))),
            "atom_shares": np.ascontiguousarray(atoms["share"]),
        }

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Mapping[str, Array]) -> "_FittedWithLeaves":
        forest = Fitted.from_state(header, arrays)
        targets = stored_array(arrays, "targets", np.float64, (None,), -LARGEST, LARGEST)
        require((targets[1:] > targets[:-1]).all(), "its targets are not in order")
        is_leaf = forest.trees.nodes["left_offset"] <= 0
        sizes = np.zeros(len(is_leaf), np.uint32)
        sizes[is_leaf] = stored_array(arrays, "atom_counts", np.uint32, (int(is_leaf.sum()),), 1)
        starts = starts_of(sizes)
        shape = (int(starts[-1]),)
        atoms = as_atoms(
            stored_array(arrays, "atom_ranks", np.uint32, shape, 0, len(targets) - 1),
            stored_array(arrays, "atom_shares", np.float32, shape, LEAST_PROBABILITY, 1),
        )
        leaf_size, levels = header.get("leaf_size"), None
        require(leaf_size is None or (type(leaf_size) is int and leaf_size > 0), "its leaf size is wrong")
        if "corrected_levels" in arrays:
            levels = stored_array(arrays, "corrected_levels", np.float64, (None,), 0, 1)
            require(len(levels) > 1 and (np.diff(levels) >= 0).all(), "its levels are not in order")
        leaves = LeafDistributions(targets, atoms, starts)
        return cls(**vars(forest), leaves=leaves, leaf_size=leaf_size, corrected_levels=levels)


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

    `predict` still gives the mean. The other arguments are those of `RandomForestRegressor`.

    Parameters
    ----------
    min_samples_leaf : "auto", int or float, default "auto"
        "auto" chooses the size with the lowest out-of-bag pinball loss, and then corrects the quantiles
        by the out-of-bag rows. A size that is given is kept, and the quantiles are those of the leaves.
    """

    _FITTED: ClassVar[Any] = _FittedWithLeaves
    _SEVERAL_OUTPUTS = False
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = CartRegressor._OWN_ARGUMENTS | {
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

    def _leaf_size(
        self, table: TrainingTable, ranks: Ranks | None, training: Training, earlier: Any
    ) -> float:
        if self.min_samples_leaf != "auto":
            return self.min_samples_leaf
        if earlier and earlier.leaf_size:
            return earlier.leaf_size
        table, ranks = with_duplicates_grouped(table) or table, ranks or self._rank(table)
        is_small = self.n_estimators < 2 * _TREES_IN_A_TRIAL
        n_trees = _TREES_IN_A_SMALL_TRIAL if is_small else _TREES_IN_A_TRIAL

        def grow(leaf_size: int) -> QuantileTrial:
            return self._grow_trial(table, ranks, training, self._forest_rules(table, leaf_size), n_trees)

        return choose_leaf_size(table, grow, self.n_jobs)

    def _grow_trial(
        self, table: TrainingTable, ranks: Ranks | None, training: Training, params: CartParams, n_trees: int
    ) -> QuantileTrial:
        bags = plan_bags(training.seed, training.n_rows, training.share or 1.0, table.weights, table.groups)
        trees = self._grow(table, ranks, bags, params, range(n_trees))
        return QuantileTrial(
            trees, gather_distributions(trees, bags, table.values, table.target, self.n_jobs), bags
        )

    def _complete(self, fitted: Fitted, table: TrainingTable, bags: Bags, params: CartParams) -> Fitted:
        if fitted.training and fitted.training.is_mixed:
            raise ValueError(
                "A quantile forest's leaves hold the targets of one table, so warm_start=True needs the "
                "same rows, weights and bags as before. Set warm_start=False."
            )
        # An atom for each distinct row of a bag and a start for each node, held twice as they are joined.
        n_trees, n_atoms = count_trees(fitted.trees), min(bags.n_draws or bags.n_rows, bags.n_rows)
        require_room(n_trees, 2 * (ATOM.itemsize * n_atoms + 8 * len(fitted.trees.nodes) / n_trees))
        leaves = gather_distributions(fitted.trees, bags, table.values, table.target, self.n_jobs)
        whole = _FittedWithLeaves(**vars(fitted), leaves=leaves)
        if self.min_samples_leaf == "auto":
            whole.leaf_size = params.min_leaf
            if fitted.training and fitted.out_of_bag:
                judged = QuantileTrial(fitted.trees, leaves, bags)
                if grouped := with_duplicates_grouped(table):  # A row's copy would sit in its leaves.
                    judged = self._grow_trial(grouped, None, fitted.training, params, n_trees)
                whole.corrected_levels = correct_levels(table, judged, self.n_jobs)
        return whole

    @property
    @reads_one_fit
    def min_samples_leaf_(self) -> float:
        """The size that the forest chose, or the one that it was given."""
        return self._fitted.leaf_size or self.min_samples_leaf

    @property
    @reads_one_fit
    def estimator(self) -> CartModel:
        """An unfitted tree with the members' arguments. Until the forest chooses, its leaves are of 1 row."""
        tree = super().estimator
        if self.min_samples_leaf == "auto":
            tree.min_samples_leaf = (self.__sklearn_is_fitted__() and self._fitted.leaf_size) or 1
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
        fitted, levels = self._fitted, _read_levels(quantiles)
        if (corrected := fitted.corrected_levels) is not None:
            levels = np.interp(levels, np.linspace(0, 1, len(corrected)), corrected)
        found = find_quantiles(fitted.trees, fitted.leaves, self._align(X), levels.ravel(), self.n_jobs)
        return found if levels.ndim else found[:, 0]
