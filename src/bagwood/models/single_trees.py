"""One CART tree (Breiman, Friedman, Olshen and Stone 1984), searched at every cut."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from bagwood.models.arguments import draw_seed, weigh_classes
from bagwood.models.cart import CartClassifier, CartModel, CartRegressor
from bagwood.models.describing import Described, describe_tree
from bagwood.models.fitted import Fitted
from bagwood.runtime.compiling import Array
from bagwood.sampling import plan_bags
from bagwood.tables.training import TrainingTable, read_weights
from bagwood.trees.nodes import FLAG_BITS
from bagwood.trees.ranking import Ranks
from bagwood.trees.structure import node_depths
from bagwood.trees.votes import find_leaves
from bagwood.trees.workspace import EVERY_CUT, RANDOM_CUT, SPACED_CUTS, SQUARED_ERROR, Rules
from bagwood.views.tree_text import Line


class _SingleTree(Described, CartModel):
    splitter: str

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A row of weight 2 counts as two rows, and one of weight 0 as none."""
        return self._fit_table(self._read(X, y, sample_weight))

    def _with_class_weights(self, table: TrainingTable) -> TrainingTable:
        if table.classes is None or self.class_weight is None:
            return table
        by_class: Any = weigh_classes(self.class_weight, table.classes, table.target, table.weights)
        weights = by_class[table.target] * (1.0 if table.weights is None else table.weights)
        return dataclasses.replace(table, weights=read_weights(weights, len(weights)))

    def _own_rules(self, table: TrainingTable, in_forest: bool = False) -> Rules:
        cuts = RANDOM_CUT if self.splitter == "random" else SPACED_CUTS if in_forest else EVERY_CUT
        return self._growth_rules(table, cuts, in_forest=in_forest)

    def _fit_table(self, table: TrainingTable, ranks: Ranks | None = None) -> Self:
        table = self._with_class_weights(table)
        rules = self._own_rules(table)
        every_row = plan_bags(draw_seed(self.random_state), len(table.values), None, table.weights, None)
        self._fit_result = Fitted(
            table.schema,
            table.classes,
            self._grow(table, ranks, every_row, rules, 1),
            rules.criterion != SQUARED_ERROR,
        )
        return self

    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches."""
        return find_leaves(self._fitted.trees, self._align(X), self.n_jobs)[:, 0]

    def _tested_columns(self) -> Array:
        nodes = self._fitted.trees.nodes
        return np.unique(nodes["test"][nodes["step"] > 0] >> FLAG_BITS)

    def get_n_leaves(self) -> int:
        return (len(self._fitted.trees.nodes) + 1) // 2

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return int(np.max(node_depths(self._fitted.trees.nodes)))

    def _describe(self, max_depth: int | None) -> Iterator[Line]:
        return describe_tree(self._fitted, max_depth)


class DecisionTreeClassifier(CartClassifier, _SingleTree):
    """A classification tree. Its arguments are those of `RandomForestClassifier`, and:

    Args:
        splitter: "best" searches every cut. "random" draws one for each feature.
        class_weight: multiplies the weight of each class's rows.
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
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._take_arguments(locals())


class DecisionTreeRegressor(CartRegressor, _SingleTree):
    """A regression tree. Its arguments are those of `DecisionTreeClassifier`."""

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
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._take_arguments(locals())
