"""What single CART trees and forests share: their growing rules, importances and answers."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_matrix

from bagwood.models.base import Classifier, Model, Regressor
from bagwood.models.params.constraints import Allowed, one_of
from bagwood.models.params.multi_output import Outputs
from bagwood.models.params.resolve import count_features, count_rows
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.fit import Fitted, State
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.sampling import Bags
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.cart.forest import grow_forest
from bagwood.trees.cart.params import RANDOM_CUT, CartParams, Criterion
from bagwood.trees.cart.targets import Targets, as_counts, make_targets
from bagwood.trees.format.forest_buffer import require_room
from bagwood.trees.format.trees import Trees, count_trees, join_trees
from bagwood.trees.impurity import impurity_importances
from bagwood.trees.predict.aggregate import find_leaves
from bagwood.trees.predict.decision_paths import trace_paths
from bagwood.trees.predict.leaf_values import predict_mean
from bagwood.trees.pruning import PruningLimits, prune_trees
from bagwood.trees.ranks.table import Ranks, rank_columns

_CRITERIA = {
    "squared_error": Criterion.SQUARED_ERROR,
    "gini": Criterion.GINI,
    "entropy": Criterion.ENTROPY,
    "log_loss": Criterion.ENTROPY,
    "gain_ratio": Criterion.GAIN_RATIO,
    "poisson": Criterion.POISSON,
}
# No more trees than this are ever held at their full size, if they are to be pruned.
_TREES_PRUNED_TOGETHER = 64
_SHARES_IN_A_BLOCK = 1 << 23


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


def as_answers(fitted: Fitted, mean_votes: Array) -> Any:
    """From the trees' mean to numbers, class shares, or a list of class shares for each output."""
    outputs, weights = fitted.outputs, fitted.class_weights
    if outputs is None:
        return weigh_shares(mean_votes, weights)
    if outputs.classes is None:
        return outputs.numbers(mean_votes)
    shares = outputs.split(mean_votes)
    return shares if weights is None else list(map(weigh_shares, shares, outputs.split(weights)))


def _require_counts(table: TrainingTable) -> None:
    counts = table.target if table.weights is None else table.target[table.weights > 0]
    if counts.min() < 0 or not counts.any():
        fault = f"holds the negative value {counts.min()}" if counts.any() else "is 0 in every row"
        raise ValueError(f"criterion='poisson' needs counts or rates, but y {fault}. Use 'squared_error'.")


class CartModel(Model):
    """An estimator that averages CART trees."""

    _FITTED = Fitted
    _TAKES_SPARSE = True
    _SEVERAL_OUTPUTS = True
    criterion: str
    max_features: Any
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    n_jobs: int | None
    random_state: Any

    def _growth_rules(
        self,
        table: TrainingTable,
        cuts: int,
        min_samples_leaf: float,
        *,
        in_forest: bool,
        features_per_tree: bool = False,
    ) -> CartParams:
        n_rows, n_features = count_taking_part(table), len(table.features)
        n_drawn = count_features(self.max_features, n_features)
        min_leaf = count_rows(min_samples_leaf, n_rows)
        return CartParams(
            criterion=int(_CRITERIA[self.criterion]),
            cuts=cuts,
            features=table.features.astype(np.uint32),
            features_per_tree=n_drawn if features_per_tree else n_features,
            features_per_node=n_drawn,
            max_depth=int(min(self.max_depth or n_rows, (self.max_leaf_nodes or math.inf) - 1)),
            min_split=max(count_rows(self.min_samples_split, n_rows), 2 * min_leaf),
            min_leaf=min_leaf,
            min_leaf_fraction=float(self.min_weight_fraction_leaf),
            mix_level_orders=in_forest,
            ordering_channels=np.empty(0, np.int64),
        )

    def _targets(self, table: TrainingTable) -> Targets:
        outputs = Outputs.of(table)
        if outputs is None:
            targets = make_targets(table.target, table.n_classes, table.weights)
        else:
            targets = outputs.targets(table.target)
        return as_counts(targets) if self.criterion == "poisson" else targets

    def _check_target(self, table: TrainingTable) -> None:
        """For the whole table. A bag of it may well hold nothing but zeros."""
        if self.criterion == "poisson":
            _require_counts(table)

    def _impurity_factors(self, trees: Trees | Targets, outputs: Outputs | None) -> list[float]:
        """From the trees' impurity to scikit-learn's: a mean over outputs, in bits or the target's units.

        They stay apart, since their product may overflow.
        """
        scale = (outputs or trees).scale
        factors = {"squared_error": [scale, scale], "poisson": [scale], "gini": []}
        return [1 / (outputs.count if outputs else 1), *factors.get(self.criterion, [1 / math.log(2)])]

    @property
    def _prunes(self) -> bool:
        return bool(self.max_leaf_nodes or self.min_impurity_decrease or self.ccp_alpha)

    def _pruning_limits(self, trees: Trees | Targets, outputs: Outputs | None) -> PruningLimits:
        min_decrease, leaf_cost = float(self.min_impurity_decrease), float(self.ccp_alpha)
        for factor in self._impurity_factors(trees, outputs):
            min_decrease, leaf_cost = min_decrease / factor, leaf_cost / factor
        return PruningLimits(min_decrease, self.max_leaf_nodes and int(self.max_leaf_nodes), leaf_cost)

    def _prune(self, trees: Trees, outputs: Outputs | None) -> Trees:
        if not self._prunes:
            return trees
        limits = self._pruning_limits(trees, outputs)
        return prune_trees(trees, _CRITERIA[self.criterion], limits, self.n_jobs)

    def _grow(
        self,
        table: TrainingTable,
        ranks: Ranks | None,
        bags: Bags,
        params: CartParams,
        members: range,
        verbose: bool = False,
    ) -> Trees:
        """Grow trees. `ranks` spares a caller that fits one table many times from ranking it again."""
        targets, outputs = self._targets(table), Outputs.of(table)
        min_decrease, max_leaves, _ = self._pruning_limits(targets, outputs)
        params = params._replace(
            max_splits=min((max_leaves or 1) - 1, len(table.values)), min_decrease=min_decrease
        )
        with progress_bar("Growing trees", len(members), verbose) as advance:
            ranks = ranks or rank_table(table, params.cuts == RANDOM_CUT, self.n_jobs)

            def plant(some: range) -> Trees:
                return grow_forest(table.values, ranks, targets, bags, params, some, self.n_jobs, advance)

            if not self._prunes:
                return plant(members)
            parts: list[Trees] = []
            for start in range(0, len(members), _TREES_PRUNED_TOGETHER):
                part = self._prune(plant(members[start : start + _TREES_PRUNED_TOGETHER]), outputs)
                if not parts:
                    tree_bytes = (part.nodes.nbytes + part.leaf_vectors.nbytes) / count_trees(part)
                    require_room(len(members), 2 * tree_bytes)  # Joining the parts holds them twice.
                parts.append(part)
            return join_trees(parts)

    def _answers(self, values: Array) -> Array:
        fitted = self._fitted
        means = predict_mean(fitted.trees, values, fitted.hard_votes, self.n_jobs, fitted.schema.levels)
        return as_answers(fitted, means)

    def _paths(self, X: Any) -> Any:
        trees = self._fitted.trees
        nodes, starts = trace_paths(trees, find_leaves(trees, self._align(X), self.n_jobs))
        return csr_matrix((np.ones(len(nodes), np.intp), nodes, starts), (len(starts) - 1, len(trees.nodes)))

    @property
    @reads_one_fit
    def feature_importances_(self) -> Array:
        """Each feature's share of the in-bag impurity decrease. It favours many-valued features."""
        fitted = self._fitted
        if fitted.importances is None:
            fitted.importances = impurity_importances(
                fitted.trees, self.n_features_in_, fitted.criterion, self.n_jobs
            )
        return fitted.importances.copy()

    def _to_state(self) -> State:
        header, arrays = super()._to_state()
        return header, arrays | {"importances": self.feature_importances_}


class CartClassifier(Classifier, CartModel):
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {
        "criterion": one_of("gini", "entropy", "log_loss", "gain_ratio")
    }

    @reads_one_fit
    def predict(self, X: Any) -> Array:
        """The most probable class of each row of `X`, which is as in `predict_proba`."""
        if self._outputs is not None:
            return super().predict(X)
        values, classes = self._align(X), self._fitted.classes
        n_rows = _SHARES_IN_A_BLOCK // len(classes)
        if len(values) <= n_rows:
            return classes[self._answers(values).argmax(axis=1)]
        # The shares of all the rows could take far more memory than the table.
        blocks = (self._answers(values[start : start + n_rows]) for start in range(0, len(values), n_rows))
        return np.concatenate([classes[shares.argmax(axis=1)] for shares in blocks])


class CartRegressor(Regressor, CartModel):
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = {"criterion": one_of("squared_error", "poisson")}
