"""What single CART trees and forests share: their growing rules, importances and answers."""

from typing import Any, ClassVar

import numpy as np

from bagwood.models.arguments import Allowed, count_features, count_rows, one_of
from bagwood.models.base import Classifier, Model, Regressor
from bagwood.models.fitted import Fitted, State
from bagwood.runtime.compiling import Array
from bagwood.runtime.progress import progress_bar
from bagwood.sampling import Bags
from bagwood.tables.training import TrainingTable
from bagwood.trees.nodes import Trees
from bagwood.trees.planting import make_targets, plant_trees
from bagwood.trees.ranking import Ranks, rank_columns
from bagwood.trees.structure import impurity_importances
from bagwood.trees.votes import mean_vote
from bagwood.trees.workspace import GAIN_RATIO, INFORMATION_GAIN, RANDOM_CUT, SQUARED_ERROR, Rules

_CRITERIA = {
    "squared_error": SQUARED_ERROR,
    "gini": SQUARED_ERROR,
    "entropy": INFORMATION_GAIN,
    "log_loss": INFORMATION_GAIN,
    "gain_ratio": GAIN_RATIO,
}


def count_taking_part(table: TrainingTable) -> int:
    """The rows of positive weight."""
    return len(table.values) if table.weights is None else int(np.count_nonzero(table.weights))


def rank_table(table: TrainingTable, random_cuts: bool, n_jobs: int | None) -> Ranks:
    ignored = np.empty(0, np.intp) if table.weights is None else np.flatnonzero(table.weights == 0)
    return rank_columns(table.values, table.schema.level_counts, ignored, random_cuts, n_jobs)


def weigh_shares(shares: Array, class_weights: Array | None) -> Array:
    """Multiply class shares by the classes' weights, and make each row sum to one again."""
    if class_weights is None:
        return shares
    weighted = shares * class_weights
    # Where every vote went to classes of no weight, the weights alone are left to go by.
    weighted[~weighted.any(axis=1)] = class_weights
    return weighted / weighted.sum(axis=1, keepdims=True)


class CartModel(Model):
    """An estimator that averages CART trees."""

    _FITTED = Fitted
    _TAKES_SPARSE = True
    criterion: str
    max_features: Any
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    n_jobs: int | None
    random_state: Any

    def _growth_rules(
        self, table: TrainingTable, cuts: int, *, in_forest: bool, features_per_tree: bool = False
    ) -> Rules:
        n_rows, n_features = count_taking_part(table), len(table.features)
        n_drawn = count_features(self.max_features, n_features)
        min_leaf = count_rows(self.min_samples_leaf, n_rows)
        return Rules(
            criterion=_CRITERIA[self.criterion],
            cuts=cuts,
            features=table.features.astype(np.uint32),
            features_per_tree=n_drawn if features_per_tree else n_features,
            features_per_node=n_drawn,
            max_depth=int(self.max_depth or n_rows),
            min_split=max(count_rows(self.min_samples_split, n_rows), 2 * min_leaf),
            min_leaf=min_leaf,
            min_leaf_share=float(self.min_weight_fraction_leaf),
            mix_level_orders=in_forest,
            ordering_channels=np.empty(0, np.int64),
        )

    def _grow(
        self,
        table: TrainingTable,
        ranks: Ranks | None,
        bags: Bags,
        rules: Rules,
        n_trees: int,
        verbose: bool = False,
    ) -> Trees:
        """Grow trees. `ranks` spares a caller that fits one table many times from ranking it again."""
        targets = make_targets(table.target, table.n_classes, table.weights)
        with progress_bar("Growing trees", n_trees, verbose) as advance:
            ranks = ranks or rank_table(table, rules.cuts == RANDOM_CUT, self.n_jobs)
            return plant_trees(table.values, ranks, targets, bags, rules, n_trees, self.n_jobs, advance)

    def _answers(self, values: Array) -> Array:
        fitted = self._fitted
        return weigh_shares(
            mean_vote(fitted.trees, values, fitted.hard_votes, self.n_jobs), fitted.class_weights
        )

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the in-bag impurity decrease. It favours many-valued features."""
        fitted = self._fitted
        if fitted.importances is None:
            fitted.importances = impurity_importances(
                fitted.trees, self.n_features_in_, fitted.by_entropy, self.n_jobs
            )
        return fitted.importances.copy()

    def _to_state(self) -> State:
        header, arrays = super()._to_state()
        return header, arrays | {"importances": self.feature_importances_}


class CartClassifier(Classifier, CartModel):
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "criterion": one_of("gini", "entropy", "log_loss", "gain_ratio")
    }


class CartRegressor(Regressor, CartModel):
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {"criterion": one_of("squared_error")}
