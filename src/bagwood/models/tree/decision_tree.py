"""One CART tree (Breiman, Friedman, Olshen and Stone 1984), searched at every cut."""

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from bagwood.models.access import set_fit
from bagwood.models.base import Classifier, Regressor
from bagwood.models.ensemble.members import LazySequence
from bagwood.models.fit import Fit, FitContext
from bagwood.models.params.class_weight import row_factors, with_row_factors
from bagwood.models.params.constraints import Allowed
from bagwood.models.params.resolve import count_features, draw_seed
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.base import SingleTree
from bagwood.models.tree.cart import CRITERIA_FOR_CLASSES, CRITERIA_FOR_NUMBERS, CartSettings
from bagwood.models.tree.export_text import describe_tree
from bagwood.models.tree.fit import CartTreeFit
from bagwood.models.tree.tree_arrays import TreeArrays, tree_arrays
from bagwood.runtime.arrays import Array
from bagwood.sampling import plan_bags
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.cart.params import EVERY_CUT, RANDOM_CUT, SPACED_CUTS, Criterion
from bagwood.trees.format.trees import Trees, count_trees, slice_trees
from bagwood.trees.impurity_decrease import root_impurity
from bagwood.trees.predict.traverse import find_leaves
from bagwood.trees.pruning import weakest_links
from bagwood.trees.ranks.table import Ranks
from bagwood.views.tree_text import Line


class DecisionTree(SingleTree[CartTreeFit]):
    _FIT = CartTreeFit
    _TAKES_SPARSE = True
    _SEVERAL_OUTPUTS = True
    criterion: str
    splitter: str
    monotonic_cst: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A row of weight 2 counts as two rows, and one of weight 0 as none."""
        table = self._read(X, y, sample_weight, several_outputs=True)
        cart_settings(self).check_target(table)
        self._fit_result = self._fit_table(table, FitContext())
        return self

    def _fit_table(self, table: TrainingTable, context: FitContext[CartTreeFit]) -> CartTreeFit:
        return self._grow(table, cart_settings(self), draw_seed(self.random_state), context.ranks)

    def _grow(
        self, table: TrainingTable, settings: CartSettings, seed: int, ranks: Ranks | None
    ) -> CartTreeFit:
        table = with_class_weights(self, table)
        every_row = plan_bags(seed, len(table.values), None, table.weights, None)
        ranks = ranks or settings.rank(table, self.n_jobs)
        return CartTreeFit(
            **Fit.shared_fields(table),
            trees=settings.grow(table, ranks, every_row, settings.params(table), range(1), self.n_jobs),
            criterion=settings.criterion,
            weight_scale=1.0 if table.weights is None else float(table.weights.max()),
            counts_rows=table.weights is None,
        )

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The `ccp_alphas` at which the tree loses a branch, and its leaves' `impurities` from each on."""
        table = self._read(X, y, sample_weight, several_outputs=True)
        settings = cart_settings(self)
        settings.check_target(table)
        before_pruning = dataclasses.replace(settings, ccp_alpha=0.0, clips_leaves=False)
        seed = draw_seed(copy.deepcopy(self.random_state))  # A generator must give `fit` the same one.
        fit = self._grow(table, before_pruning, seed, None)
        costs, decreases = (np.append(0.0, part) for part in weakest_links(fit.trees, fit.criterion))
        weights = with_class_weights(self, table).relative_weights
        scale = (fit.outputs or fit.trees).scale
        at_root = root_impurity(table.target, weights, is_classifier(self), fit.criterion, scale)
        given_up = decreases.cumsum()
        impurities = max(at_root - given_up[-1], 0.0) + given_up
        for factor in settings.impurity_factors(fit.trees.scale, fit.outputs):
            costs = costs * factor
            impurities = impurities * factor
        return Bunch(ccp_alphas=costs, impurities=impurities)

    @reads_one_fit
    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches."""
        return find_leaves(self._fitted.trees, self._align(X), self.n_jobs)[:, 0]

    @reads_one_fit
    def decision_path(self, X: Any) -> Any:
        """A sparse matrix of shape (n_rows, n_nodes), with a 1 for each node that a row passes."""
        return self._fitted.decision_paths(self._align(X), self.n_jobs)

    @property
    def tree_(self) -> TreeArrays:
        """The nodes as read-only arrays, under scikit-learn's names."""
        fit = self._fitted
        return fit.cached("tree_", lambda: tree_arrays(fit))

    @property
    def max_features_(self) -> int:
        """How many features compete for a split."""
        return count_features(self.max_features, self.n_features_in_)

    def _describe(self, max_depth: int | None) -> Iterator[Line]:
        return describe_tree(self._fitted, max_depth)


class DecisionTreeClassifier(Classifier[CartTreeFit], DecisionTree):
    """One classification tree, grown on all the rows.

    Its other arguments are those of `RandomForestClassifier`.

    Parameters
    ----------
    splitter
        "best" searches every cut. "random" draws one for each feature.
    class_weight
        "balanced", or a dict from class to weight. It multiplies the weight of each class's rows.
    """

    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = CRITERIA_FOR_CLASSES
    class_weight: Any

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
        monotonic_cst: Any = None,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._take_arguments(locals())


class DecisionTreeRegressor(Regressor[CartTreeFit], DecisionTree):
    """One regression tree, grown on all the rows.

    Its arguments are those of `DecisionTreeClassifier`. Its `criterion` is "squared_error", or "poisson"
    for counts.
    """

    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = CRITERIA_FOR_NUMBERS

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
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._take_arguments(locals())


def is_cart(estimator: Any) -> bool:
    """A subclass may fit in a way of its own, so it does not count."""
    return type(estimator) in (DecisionTreeClassifier, DecisionTreeRegressor)


def cart_settings(tree: DecisionTree, in_forest: bool = False) -> CartSettings:
    """Grown as a forest's, a tree tries spaced cuts in large nodes, and not every cut."""
    best_cuts = SPACED_CUTS if in_forest else EVERY_CUT
    return CartSettings.of(tree, RANDOM_CUT if tree.splitter == "random" else best_cuts, in_forest)


def has_class_weights(tree: DecisionTree) -> bool:
    return isinstance(tree, DecisionTreeClassifier) and tree.class_weight is not None


def with_class_weights(tree: DecisionTree, table: TrainingTable) -> TrainingTable:
    return (
        with_row_factors(table, row_factors(tree.class_weight, table)) if has_class_weights(tree) else table
    )


def tree_views(template: Any, ensemble: Fit, trees: Trees, criterion: Criterion) -> Sequence[Any]:
    """An ensemble's trees as fitted copies of `template`. They share the ensemble's memory."""

    def view(number: int) -> Any:
        fit = CartTreeFit(
            schema=ensemble.schema,
            classes=ensemble.classes,
            outputs=ensemble.outputs,
            trees=slice_trees(trees, number, number + 1),
            criterion=criterion,
        )
        return set_fit(copy.copy(template), fit)

    return LazySequence(count_trees(trees), view)
