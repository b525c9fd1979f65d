"""Random forests (Breiman 2001) and extra trees (Geurts, Ernst and Wehenkel 2006)."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from bagwood.models.arguments import weigh_classes
from bagwood.models.bagged import Bagged
from bagwood.models.cart import (
    CartClassifier,
    CartModel,
    CartRegressor,
    rank_table,
    weigh_shares,
)
from bagwood.models.conformal import GivesIntervals, GivesSets
from bagwood.models.fitted import Fitted, OutOfBag
from bagwood.models.members import HasMembers, Members
from bagwood.models.out_of_bag import score_out_of_bag
from bagwood.models.single_trees import DecisionTreeClassifier, DecisionTreeRegressor
from bagwood.runtime.compiling import Array
from bagwood.sampling import Bags, mark_left_out
from bagwood.tables.stored import require
from bagwood.tables.training import TrainingTable
from bagwood.trees.ballots import Ballots, ballots_of_trees
from bagwood.trees.nodes import count_trees, slice_trees
from bagwood.trees.ranking import Ranks
from bagwood.trees.votes import count_votes, find_leaves
from bagwood.trees.workspace import RANDOM_CUT, SPACED_CUTS, SQUARED_ERROR


class Forest(HasMembers, CartModel, Bagged):
    """Many trees, each grown on its own bag of rows."""

    _CUTS: ClassVar[int] = SPACED_CUTS
    _MEMBER: ClassVar[type[CartModel]]
    n_estimators: int
    feature_sampling: str
    verbose: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow the forest, and score it on the rows that each tree left out.

        Args:
            X: a NumPy array, a sparse matrix, or a pandas, Polars or Arrow table.
            y: the class or number to predict, for each row.
            sample_weight: how much each row counts. A row of weight 0 takes no part.
            groups: a label for each row. Rows that share one are drawn or left out together,
                which keeps the out-of-bag error honest for repeated measurements.
        """
        return self._fit_table(self._read(X, y, sample_weight, groups))._warn_of_unscored_rows()

    def _rank(self, table: TrainingTable) -> Ranks:
        return rank_table(table, self._CUTS == RANDOM_CUT, self.n_jobs)

    def _fit_table(self, table: TrainingTable, ranks: Ranks | None = None, X: Any = None) -> Self:
        class_weights = self._class_weights(table)
        training = self._plan_training(table, can_paste=False)
        bags = training.bags()
        rules = self._growth_rules(
            table, self._CUTS, in_forest=True, features_per_tree=self.feature_sampling == "tree"
        )
        trees = self._grow(table, ranks, bags, rules, int(self.n_estimators), bool(self.verbose))
        hard_votes = getattr(self, "voting", None) == "hard"
        fitted = Fitted(
            table.schema,
            table.classes,
            trees,
            rules.criterion != SQUARED_ERROR,
            hard_votes,
            class_weights,
            training,
        )
        if self.bootstrap and self.oob_score:
            fitted.out_of_bag = self._score_left_out(table, bags, fitted)
        self._fit_result = self._complete(fitted, table, bags)
        return self

    def _complete(self, fitted: Fitted, table: TrainingTable, bags: Bags) -> Fitted:
        """Add whatever else a kind of forest keeps of its training table."""
        return fitted

    def _class_weights(self, table: TrainingTable) -> Array | None:
        if table.classes is None:
            return None
        return weigh_classes(self.class_weight, table.classes, table.target, table.weights)

    def _score_left_out(self, table: TrainingTable, bags: Bags, fitted: Fitted) -> OutOfBag:
        left_out = mark_left_out(bags, count_trees(fitted.trees), self.n_jobs)
        votes = count_votes(fitted.trees, table.values, left_out, fitted.hard_votes, self.n_jobs)
        return score_out_of_bag(table, weigh_shares(votes.mean, fitted.class_weights), votes.spread)

    def _from_state(self, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
        require("training" in header, "it does not say how its bags were drawn")
        super()._from_state(header, arrays)

    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches, as rows by trees."""
        return find_leaves(self._fitted.trees, self._align(X), self.n_jobs)

    @property
    def estimators_(self) -> Sequence[Any]:
        """The trees. Each is a view of the forest's memory, and takes the same tables."""
        fitted = self._fitted
        shared = (
            "criterion",
            "max_features",
            "max_depth",
            "min_samples_split",
            "min_samples_leaf",
            "min_weight_fraction_leaf",
            "categorical_features",
            "n_jobs",
        )
        arguments = {name: getattr(self, name) for name in shared}

        def view(number: int) -> CartModel:
            tree = self._MEMBER(splitter="random" if self._CUTS == RANDOM_CUT else "best", **arguments)
            tree._fit_result = Fitted(
                fitted.schema,
                fitted.classes,
                slice_trees(fitted.trees, number, number + 1),
                fitted.by_entropy,
            )
            return tree

        return Members(count_trees(fitted.trees), view)

    def _ballots(self, table: TrainingTable, marks: Array, X: Any) -> Ballots:
        fitted = self._fitted
        return ballots_of_trees(fitted.trees, table.values, marks, fitted.hard_votes, fitted.class_weights)

    def _finish(self, mean_votes: Array) -> Array:
        return weigh_shares(mean_votes, self._fitted.class_weights)

    @property
    def _n_members(self) -> int:
        return count_trees(self._fitted.trees)


class _ForestClassifier(CartClassifier, GivesSets, Forest):
    _MEMBER = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 300,
        *,
        criterion: str = "gini",
        max_features: Any = "sqrt",
        feature_sampling: str = "node",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | str = "auto",
        class_weight: Any = None,
        voting: str = "soft",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())


class _ForestRegressor(CartRegressor, GivesIntervals, Forest):
    _MEMBER = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 300,
        *,
        criterion: str = "squared_error",
        max_features: Any = "third",
        feature_sampling: str = "node",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool | str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())


class RandomForestClassifier(_ForestClassifier):
    """A random forest for classes.

    Args:
        n_estimators: the number of trees.
        criterion: "gini", "entropy" (information gain) or "gain_ratio".
        max_features: how many features compete for a split: "sqrt", "log2", "third", a number, a
            fraction, or None for all. One that is constant in the node does not count.
        feature_sampling: "node" draws them afresh for each split, "tree" once for each tree.
        max_depth: the most splits between a root and a leaf.
        min_samples_split: the fewest distinct in-bag rows in a node that is split.
        min_samples_leaf: the fewest distinct in-bag rows in a leaf.
        min_weight_fraction_leaf: the least share of its tree's weight in a leaf.
        bootstrap: whether each tree draws its rows with replacement, or gets them all.
        max_samples: the draws in a bag, as a number or a share of the rows.
        oob_score: whether to score the left-out rows. "auto" does when there are any.
        class_weight: "balanced", or a dict from class to weight. It multiplies the forest's
            averaged class shares, and leaves the bags and the trees alone.
        voting: "soft" averages the leaves' class shares. "hard" gives each tree one vote.
        categorical_features: further columns to take as categories, as names, positions or a
            mask. Text, categorical and enum columns always are.
        n_jobs: the threads to use. None is every usable core.
        random_state: the seed. It gives the same bits on any number of threads.
        verbose: whether to show a progress bar on standard error.
    """


class RandomForestRegressor(_ForestRegressor):
    """A random forest for numbers. Its arguments are those of `RandomForestClassifier`.

    Its `max_features`, "third", is a third of the features but at least five.
    """


class ExtraTreesClassifier(_ForestClassifier):
    """A `RandomForestClassifier` that draws one cut for each feature, and does not search."""

    _CUTS = RANDOM_CUT


class ExtraTreesRegressor(_ForestRegressor):
    """A `RandomForestRegressor` that draws one cut for each feature, and does not search."""

    _CUTS = RANDOM_CUT
