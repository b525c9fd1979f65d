"""One CART tree (Breiman, Friedman, Olshen and Stone 1984), searched at every cut."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import Bunch

from bagwood.models.params.multi_output import Outputs, weigh_table
from bagwood.models.params.resolve import count_features, draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.cart import CartClassifier, CartModel, CartRegressor
from bagwood.models.tree.export_text import Described, describe_tree
from bagwood.models.tree.fit import Fitted
from bagwood.runtime.arrays import Array
from bagwood.sampling import plan_bags
from bagwood.tables.training.table import TrainingTable, read_weights
from bagwood.trees.cart.params import (
    EVERY_CUT,
    RANDOM_CUT,
    SPACED_CUTS,
    CartParams,
    uses_logarithms,
)
from bagwood.trees.format.nodes import FLAG_BITS
from bagwood.trees.format.topology import node_depths
from bagwood.trees.impurity import root_impurity
from bagwood.trees.predict.aggregate import find_leaves
from bagwood.trees.pruning import weakest_links
from bagwood.trees.ranks.table import Ranks
from bagwood.views.tree_text import Line


class _SingleTree(Described, CartModel):
    splitter: str

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A row of weight 2 counts as two rows, and one of weight 0 as none."""
        table = self._read(X, y, sample_weight, several_outputs=True)
        self._check_target(table)
        return self._fit_table(table)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The `ccp_alphas` at which the tree loses a branch, and its leaves' `impurities` from each on."""
        table = self._read(X, y, sample_weight, several_outputs=True)
        self._check_target(table)
        fitted = clone(self).set_params(ccp_alpha=0.0)._fit_table(table)._fitted
        costs, worths = (np.append(0.0, part) for part in weakest_links(fitted.trees, fitted.criterion))
        scale, given_up = (fitted.outputs or fitted.trees).scale, worths.cumsum()
        weights = self._with_class_weights(table).relative_weights
        at_root = root_impurity(table.target, weights, is_classifier(self), fitted.criterion, scale)
        impurities = max(at_root - given_up[-1], 0.0) + given_up
        for factor in self._impurity_factors(fitted.trees, fitted.outputs):
            costs, impurities = costs * factor, impurities * factor
        return Bunch(ccp_alphas=costs, impurities=impurities)

    def _with_class_weights(self, table: TrainingTable) -> TrainingTable:
        if getattr(self, "class_weight", None) is None:
            return table
        by_class: Any = weigh_table(self.class_weight, table)
        by_row = (
            by_class[self._targets(table).outputs.astype(np.intp)].prod(axis=0)
            if table.output_classes
            else by_class[table.target]
        )
        weights = by_row * (1.0 if table.weights is None else table.weights)
        return dataclasses.replace(table, weights=read_weights(weights, len(weights)))

    def _own_rules(self, table: TrainingTable, in_forest: bool = False) -> CartParams:
        cuts = RANDOM_CUT if self.splitter == "random" else SPACED_CUTS if in_forest else EVERY_CUT
        return self._growth_rules(table, cuts, self.min_samples_leaf, in_forest=in_forest)

    def _fit_table(self, table: TrainingTable, ranks: Ranks | None = None) -> Self:
        table = self._with_class_weights(table)
        params = self._own_rules(table)
        every_row = plan_bags(draw_seed(self.random_state), len(table.values), None, table.weights, None)
        self._fit_result = Fitted(
            table.schema,
            table.classes,
            self._grow(table, ranks, every_row, params, range(1)),
            uses_logarithms(params.criterion),
            outputs=Outputs.of(table),
        )
        return self

    @reads_one_fit
    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches."""
        return find_leaves(self._fitted.trees, self._align(X), self.n_jobs)[:, 0]

    @reads_one_fit
    def decision_path(self, X: Any) -> Any:
        """A sparse matrix of rows by nodes, with a 1 for each node that a row passes."""
        return self._paths(X)

    @property
    @reads_one_fit
    def max_features_(self) -> int:
        """How many features compete for a split."""
        return count_features(self.max_features, self.n_features_in_)

    def _tested_columns(self) -> Array:
        nodes = self._fitted.trees.nodes
        return np.unique(nodes["feature_and_flags"][nodes["left_offset"] > 0] >> FLAG_BITS)

    @reads_one_fit
    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return (len(self._fitted.trees.nodes) + 1) // 2

    @reads_one_fit
    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return int(np.max(node_depths(self._fitted.trees.nodes)))

    def _describe(self, max_depth: int | None) -> Iterator[Line]:
        return describe_tree(self._fitted, max_depth)


class DecisionTreeClassifier(CartClassifier, _SingleTree):
    """One classification tree, grown on all the rows.

    Its other arguments are those of `RandomForestClassifier`.

    Parameters
    ----------
    splitter
        "best" searches every cut. "random" draws one for each feature.
    class_weight
        "balanced", or a dict from class to weight. It multiplies the weight of each class's rows.
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_features: Any = None,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._take_arguments(locals())


class DecisionTreeRegressor(CartRegressor, _SingleTree):
    """One regression tree, grown on all the rows.

    Its arguments are those of `DecisionTreeClassifier`. Its `criterion` is "squared_error", or "poisson"
    for counts.
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_features: Any = None,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._take_arguments(locals())
