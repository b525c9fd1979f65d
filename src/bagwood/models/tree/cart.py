"""From the arguments that single CART trees and forests share, to grown and pruned trees."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bagwood.models.params.constraints import one_of
from bagwood.models.params.monotonic import read_directions
from bagwood.models.params.multi_output import Outputs
from bagwood.models.params.resolve import count_features, count_rows
from bagwood.sampling import Bags
from bagwood.tables.training.table import TrainingTable, count_weighted_rows
from bagwood.trees.cart.forest import grow_forest
from bagwood.trees.cart.monotone.bounds import clip_leaves
from bagwood.trees.cart.params import RANDOM_CUT, CartParams, Criterion
from bagwood.trees.cart.survival.log_rank import survival_targets
from bagwood.trees.cart.targets import Targets, as_counts, make_targets
from bagwood.trees.format.forest_buffer import require_room
from bagwood.trees.format.trees import Trees, count_trees, join_trees
from bagwood.trees.pruning import PruningLimits, prune_trees
from bagwood.trees.ranks.table import Ranks, rank_columns
from bagwood.trees.survival.times import rank_outcomes

CRITERIA_FOR_CLASSES = {"criterion": one_of("gini", "entropy", "log_loss", "gain_ratio")}
CRITERIA_FOR_NUMBERS = {"criterion": one_of("squared_error", "poisson")}

# No more trees than this are ever held at their full size, if they are to be pruned.
_TREES_PRUNED_TOGETHER = 64


def criterion_named(name: str) -> Criterion:
    return Criterion.ENTROPY if name == "log_loss" else Criterion[name.upper()]


def rank_table(table: TrainingTable, keeps_values: bool, n_jobs: int | None) -> Ranks:
    """With `keeps_values` the ranks hold each column's distinct values, which random cuts and C4.5 need."""
    ignored = np.empty(0, np.intp) if table.weights is None else np.flatnonzero(table.weights == 0)
    return rank_columns(table.values, table.schema.level_counts, ignored, keeps_values, n_jobs)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CartSettings:
    """An estimator's arguments for its trees, which may still be fractions or names."""

    criterion: Criterion
    cut_strategy: int  # which cuts of a feature are tried
    in_forest: bool
    max_features: Any
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic_cst: Any
    clips_leaves: bool = True  # False leaves each the mean of its rows, from which impurities follow

    @classmethod
    def of(cls, model: Any, cuts: int, in_forest: bool) -> "CartSettings":
        return cls(
            criterion=criterion_named(model.criterion),
            cut_strategy=cuts,
            in_forest=in_forest,
            max_features=model.max_features,
            max_depth=model.max_depth,
            min_samples_split=model.min_samples_split,
            min_samples_leaf=model.min_samples_leaf,
            min_weight_fraction_leaf=model.min_weight_fraction_leaf,
            max_leaf_nodes=model.max_leaf_nodes,
            min_impurity_decrease=model.min_impurity_decrease,
            ccp_alpha=model.ccp_alpha,
            # A quantile forest has none: clipping a leaf's mean would not make its quantiles monotone.
            monotonic_cst=getattr(model, "monotonic_cst", None),
        )

    def check_target(self, table: TrainingTable) -> None:
        """For the whole table. A bag of it may well hold nothing but zeros."""
        if self.criterion != Criterion.POISSON:
            return
        counts = table.target if table.weights is None else table.target[table.weights > 0]
        if counts.min() < 0 or not counts.any():
            fault = f"holds the negative value {counts.min()}" if counts.any() else "is 0 in every row"
            raise ValueError(
                f"criterion='poisson' needs counts or rates, but y {fault}. Use 'squared_error'."
            )

    def rank(self, table: TrainingTable, n_jobs: int | None) -> Ranks:
        return rank_table(table, self.cut_strategy == RANDOM_CUT, n_jobs)

    def params(self, table: TrainingTable) -> CartParams:
        """The same as plain numbers, for this table."""
        n_rows = count_weighted_rows(table)
        n_features = len(table.features)
        min_leaf = count_rows(self.min_samples_leaf, n_rows)
        most_splits = (self.max_leaf_nodes or math.inf) - 1
        directions = read_directions(self.monotonic_cst, table)
        return CartParams(
            criterion=int(self.criterion),
            cut_strategy=self.cut_strategy,
            features=table.features.astype(np.uint32),
            features_per_tree=n_features,
            features_per_node=count_features(self.max_features, n_features),
            max_depth=int(min(self.max_depth or n_rows, most_splits)),
            min_split=max(count_rows(self.min_samples_split, n_rows), 2 * min_leaf),
            min_leaf=min_leaf,
            min_leaf_fraction=float(self.min_weight_fraction_leaf),
            mix_level_orders=self.in_forest,
            ordering_channels=np.empty(0, np.int64),
            directions=directions if len(directions) else None,
        )

    def targets(self, table: TrainingTable) -> Targets:
        if table.is_survival:
            return survival_targets(rank_outcomes(table.target, table.relative_weights))
        outputs = Outputs.of(table)
        if outputs is None:
            targets = make_targets(table.target, table.n_classes, table.weights)
        else:
            targets = outputs.targets(table.target)
        return as_counts(targets) if self.criterion == Criterion.POISSON else targets

    def grow(
        self,
        table: TrainingTable,
        ranks: Ranks,
        bags: Bags,
        params: CartParams,
        members: range,
        n_jobs: int | None,
        advance: Callable[[int], None] = lambda n_done: None,
    ) -> Trees:
        """Grow a tree on the bag of each of these members. Prune and clip it if the settings ask."""
        trees = self._grow_and_prune(table, ranks, bags, params, members, n_jobs, advance)
        if self.clips_leaves:
            clip_leaves(trees, params.directions, n_jobs)
        return trees

    def _grow_and_prune(
        self,
        table: TrainingTable,
        ranks: Ranks,
        bags: Bags,
        params: CartParams,
        members: range,
        n_jobs: int | None,
        advance: Callable[[int], None],
    ) -> Trees:
        targets = self.targets(table)
        if not self._prunes:
            return grow_forest(table.values, ranks, targets, bags, params, members, n_jobs, advance)
        outputs = Outputs.of(table)
        min_decrease, max_leaves, _ = self._pruning_limits(targets.scale, outputs)
        max_splits = min((max_leaves or 1) - 1, len(table.values))
        params = params._replace(max_splits=max_splits, min_decrease=min_decrease)
        parts: list[Trees] = []
        for start in range(0, len(members), _TREES_PRUNED_TOGETHER):
            some = members[start : start + _TREES_PRUNED_TOGETHER]
            grown = grow_forest(table.values, ranks, targets, bags, params, some, n_jobs, advance)
            parts.append(self.prune(grown, outputs, n_jobs))
            del grown
            if start == 0:
                tree_bytes = (parts[0].nodes.nbytes + parts[0].leaf_vectors.nbytes) / count_trees(parts[0])
                require_room(len(members), 2 * tree_bytes)  # Joining the parts holds them twice.
        return join_trees(parts)

    def prune(self, trees: Trees, outputs: Outputs | None, n_jobs: int | None) -> Trees:
        if not self._prunes:
            return trees
        return prune_trees(trees, self.criterion, self._pruning_limits(trees.scale, outputs), n_jobs)

    def impurity_factors(self, tree_scale: float, outputs: Outputs | None) -> list[float]:
        """From the trees' impurity to scikit-learn's: a mean over outputs, in bits or the target's units.

        The factors stay apart, since their product may overflow.
        """
        scale = outputs.scale if outputs else tree_scale
        by_criterion = {
            Criterion.GINI: [],
            Criterion.SQUARED_ERROR: [scale, scale],
            Criterion.ENTROPY: [1 / math.log(2)],
            Criterion.GAIN_RATIO: [1 / math.log(2)],
            Criterion.POISSON: [scale],
            Criterion.LOG_RANK: [scale, scale],  # A grown tree's impurity is the variance of its risks.
        }
        return [1 / (outputs.count if outputs else 1), *by_criterion[self.criterion]]

    @property
    def _prunes(self) -> bool:
        return bool(self.max_leaf_nodes or self.min_impurity_decrease or self.ccp_alpha)

    def _pruning_limits(self, tree_scale: float, outputs: Outputs | None) -> PruningLimits:
        min_decrease = float(self.min_impurity_decrease)
        leaf_cost = float(self.ccp_alpha)
        for factor in self.impurity_factors(tree_scale, outputs):
            min_decrease /= factor
            leaf_cost /= factor
        return PruningLimits(min_decrease, self.max_leaf_nodes and int(self.max_leaf_nodes), leaf_cost)
