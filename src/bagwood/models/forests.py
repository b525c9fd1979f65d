"""Random forests (Breiman 2001) and extra trees (Geurts, Ernst and Wehenkel 2006)."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from sklearn.base import clone

from bagwood.models.bagged import Bagged
from bagwood.models.cart import (
    CartClassifier,
    CartModel,
    CartRegressor,
    as_answers,
    rank_table,
    weigh_shares,
)
from bagwood.models.conformal import GivesIntervals, GivesSets
from bagwood.models.fitted import Fitted, OutOfBag
from bagwood.models.members import HasMembers, Members
from bagwood.models.outputs import Outputs, weigh_table
from bagwood.models.single_trees import DecisionTreeClassifier, DecisionTreeRegressor
from bagwood.models.warm_start import earlier_fit
from bagwood.runtime.compiling import Array
from bagwood.sampling import Bags, mark_left_out
from bagwood.tables.stored import require
from bagwood.tables.training import TrainingTable
from bagwood.trees.ballots import Ballots, ballots_of_trees
from bagwood.trees.nodes import count_trees, join_trees, slice_trees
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
            y: the class or number to predict, for each row; or a column for each of several outputs.
            sample_weight: how much each row counts. A row of weight 0 takes no part.
            groups: a label for each row. Rows that share one are drawn or left out together,
                which keeps the out-of-bag error honest for repeated measurements.
        """
        table = self._read(X, y, sample_weight, groups, self._SEVERAL_OUTPUTS)
        return self._fit_table(table, earlier=earlier_fit(self))._warn_of_unscored_rows()

    def _rank(self, table: TrainingTable) -> Ranks:
        return rank_table(table, self._CUTS == RANDOM_CUT, self.n_jobs)

    def _fit_table(
        self, table: TrainingTable, ranks: Ranks | None = None, X: Any = None, earlier: Fitted | None = None
    ) -> Self:
        self._check_target(table)
        class_weights = weigh_table(getattr(self, "class_weight", None), table)
        hard_votes, outputs = getattr(self, "voting", None) == "hard", Outputs.of(table)
        if hard_votes and outputs:
            raise ValueError("voting='hard' needs one output, but y has several. Use voting='soft'.")
        if (training := self._resume_training(earlier, table, can_paste=False)) is None:
            return self
        bags = training.bags()
        rules = self._growth_rules(
            table, self._CUTS, in_forest=True, features_per_tree=self.feature_sampling == "tree"
        )
        parts = [earlier.trees] if earlier else []
        if new := range(self._n_members if earlier else 0, self.n_estimators):
            parts.append(self._grow(table, ranks, bags, rules, new, bool(self.verbose)))
        fitted = Fitted(
            table.schema,
            table.classes,
            join_trees(parts),
            rules.criterion != SQUARED_ERROR,
            hard_votes,
            class_weights,
            training,
            outputs=outputs,
        )
        if self.bootstrap and self.oob_score:
            fitted.out_of_bag = self._score_left_out(table, bags, fitted)
        self._fit_result = self._complete(fitted, table, bags)
        return self

    def _complete(self, fitted: Fitted, table: TrainingTable, bags: Bags) -> Fitted:
        """Add whatever else a kind of forest keeps of its training table."""
        return fitted

    def _score_left_out(self, table: TrainingTable, bags: Bags, fitted: Fitted) -> OutOfBag:
        left_out = mark_left_out(bags, count_trees(fitted.trees), self.n_jobs)
        votes = count_votes(fitted.trees, table.values, left_out, fitted.hard_votes, self.n_jobs)
        return self._score_answers(table, as_answers(fitted, votes.mean), votes.spread)

    def _from_state(self, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
        require("training" in header, "it does not say how its bags were drawn")
        super()._from_state(header, arrays)

    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches, as rows by trees."""
        return find_leaves(self._fitted.trees, self._align(X), self.n_jobs)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A sparse matrix of rows by the nodes that they pass, and the column at which each tree starts."""
        return self._paths(X), self._fitted.trees.node_starts.copy()

    @property
    def estimator(self) -> CartModel:
        """An unfitted tree with the members' arguments."""
        shared = vars(self._MEMBER()).keys() - {"splitter", "class_weight", "random_state"}
        arguments = {name: getattr(self, name) for name in shared}
        return self._MEMBER(splitter="random" if self._CUTS == RANDOM_CUT else "best", **arguments)

    @property
    def estimator_(self) -> CartModel:
        """`estimator`, once the forest is fitted."""
        return clone(self[0])

    @property
    def estimators_(self) -> Sequence[Any]:
        """The trees. Each is a view of the forest's memory, and takes the same tables."""
        fitted, template = self._fitted, self.estimator

        def view(number: int) -> CartModel:
            tree = copy.copy(template)
            tree._fit_result = Fitted(
                fitted.schema,
                fitted.classes,
                slice_trees(fitted.trees, number, number + 1),
                fitted.by_entropy,
                outputs=fitted.outputs,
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
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = "auto",
        class_weight: Any = None,
        voting: str = "soft",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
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
        max_leaf_nodes: the most leaves in a tree. The best splits are the ones kept.
        min_impurity_decrease: the least impurity that a split removes, for each unit of its tree's weight.
        ccp_alpha: the cost of a leaf in cost-complexity pruning, in the same units.
        bootstrap: whether each tree draws its rows with replacement, or gets them all.
        max_samples: the draws in a bag, as a number or a share of the rows.
        oob_score: whether to score the left-out rows. "auto" does when there are any. A function
            of the targets and the predictions gives `oob_score_`.
        class_weight: "balanced", or a dict from class to weight. It multiplies the forest's
            averaged class shares, and leaves the bags and the trees alone.
        voting: "soft" averages the leaves' class shares. "hard" gives each tree one vote.
        categorical_features: further columns to take as categories, as names, positions or a
            mask. Text, categorical and enum columns always are.
        n_jobs: the threads to use. None is every usable core.
        random_state: the seed. It gives the same bits on any number of threads.
        verbose: whether to show a progress bar on standard error.
        warm_start: whether `fit` keeps the trees that there are, and adds to them.
    """


class RandomForestRegressor(_ForestRegressor):
    """A random forest for numbers. Its arguments are those of `RandomForestClassifier`.

    Its `max_features`, "third", is a third of the features but at least five. Its `criterion` is
    "squared_error", or "poisson" for counts.
    """


class ExtraTreesClassifier(_ForestClassifier):
    """A `RandomForestClassifier` that draws one cut for each feature, and does not search."""

    _CUTS = RANDOM_CUT


class ExtraTreesRegressor(_ForestRegressor):
    """A `RandomForestRegressor` that draws one cut for each feature, and does not search."""

    _CUTS = RANDOM_CUT
