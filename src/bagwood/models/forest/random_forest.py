"""Random forests (Breiman 2001) and extra trees (Geurts, Ernst and Wehenkel 2006)."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from bagwood.models.ensemble.base import DrawsBags
from bagwood.models.ensemble.executor import THIS_PROCESS, Executor
from bagwood.models.ensemble.members import Members
from bagwood.models.forest.forecasting import Forecasts, make_forecasts
from bagwood.models.forest.intervals_and_sets import GivesIntervals, GivesSets
from bagwood.models.forest.job import BatchCollector, ForestJob
from bagwood.models.params.multi_output import Outputs, weigh_table
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.cart import (
    CartClassifier,
    CartModel,
    CartRegressor,
    as_answers,
    rank_table,
    weigh_shares,
)
from bagwood.models.tree.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from bagwood.models.tree.fit import Fitted, OutOfBag, Training
from bagwood.runtime.arrays import Array
from bagwood.runtime.memory import require_memory
from bagwood.runtime.stored_checks import require
from bagwood.sampling import Bags, draw_oob_mask, oob_mask_by_group, plan_bags
from bagwood.tables.training.duplicates import with_duplicates_grouped
from bagwood.tables.training.table import TrainingTable
from bagwood.tables.training.time_column import find_time_column
from bagwood.trees.cart.params import RANDOM_CUT, SPACED_CUTS, CartParams, uses_logarithms
from bagwood.trees.format.trees import count_trees, slice_trees
from bagwood.trees.oob.error_curve import MemberVotes, votes_of_trees
from bagwood.trees.predict.aggregate import average_votes, find_leaves
from bagwood.trees.predict.leaf_values import predict_mean
from bagwood.trees.ranks.table import Ranks

_TREES_FOR_ONE_IN_A_FORECAST = 20
# With fewer trees, too few would miss both a row and its copy.
_FEWEST_TREES_FOR_COPIES = 50


def _gives_uncertainty(table: TrainingTable) -> bool:
    """Intervals and sets need one output. A selector's trial, which hides some columns, gives none."""
    return table.target.ndim == 1 and table.usable_columns is None


class Forest(CartModel, DrawsBags):
    """Many trees, each grown on its own bag of rows."""

    _CUTS: ClassVar[int] = SPACED_CUTS
    _MEMBER: ClassVar[type[CartModel]]
    n_estimators: int
    feature_sampling: str
    verbose: int

    def _rank(self, table: TrainingTable) -> Ranks:
        return rank_table(table, self._CUTS == RANDOM_CUT, self.n_jobs)

    def _fit_table(
        self,
        table: TrainingTable,
        ranks: Ranks | None = None,
        X: Any = None,
        earlier: Fitted | None = None,
        crew: Executor = THIS_PROCESS,
    ) -> Self:
        self._check_target(table)
        class_weights = weigh_table(getattr(self, "class_weight", None), table)
        hard_votes, outputs = getattr(self, "voting", None) == "hard", Outputs.of(table)
        if hard_votes and outputs:
            raise ValueError("voting='hard' needs one output, but y has several. Use voting='soft'.")
        if (training := self._plan_training(table, earlier)) is None:
            return self
        bags = training.bags()
        params = self._forest_rules(table, self._leaf_size(table, ranks, training, earlier))
        is_scored = self._wants_scores(training.share)
        if is_scored:
            n_answers = len(table.target) * (outputs.width if outputs else table.n_classes)
            require_memory(
                8 * n_answers, "The out-of-bag shares of each row and class", "Pass oob_score=False."
            )
        gives_intervals = is_scored and _gives_uncertainty(table) and table.classes is None
        time_column = find_time_column(table) if gives_intervals else None
        if time_column is not None and not crew.is_remote:
            ranks = ranks or self._rank(table)  # The forecasts need them too.
        job = ForestJob(self, table, ranks, bags, params, is_scored and crew.is_remote)
        gathering = BatchCollector(job, hard_votes)
        if earlier:
            gathering.take(job.as_grove(earlier.trees, 0))
        crew.run(job, range(self._n_members if earlier else 0, self.n_estimators), gathering.take)
        fitted = Fitted(
            table.schema,
            table.classes,
            gathering.trees(),
            uses_logarithms(params.criterion),
            hard_votes,
            class_weights,
            training,
            outputs=outputs,
        )
        if is_scored:
            votes = gathering.votes(fitted.trees)
            scores = self._score_answers(table, as_answers(fitted, votes.mean), votes.spread)
            fitted.out_of_bag = self._with_copies_left_out(scores, fitted, table, bags)
        if time_column is not None:
            fitted.forecasts = self._forecast(
                table, ranks or self._rank(table), params, training, time_column
            )
        self._fit_result = self._complete(fitted, table, bags, params)
        return self

    def _with_copies_left_out(
        self, scores: OutOfBag, fitted: Fitted, table: TrainingTable, bags: Bags
    ) -> OutOfBag:
        """For intervals and sets, add each row's answer from the trees that missed its copies too."""
        if self.n_estimators < _FEWEST_TREES_FOR_COPIES or not _gives_uncertainty(table):
            return scores
        if (grouped := with_duplicates_grouped(table)) is None or grouped.groups is None:
            return scores
        marks = oob_mask_by_group(draw_oob_mask(bags, self.n_estimators, self.n_jobs), grouped.groups)
        votes = average_votes(fitted.trees, table.values, marks, fitted.hard_votes, self.n_jobs)
        answers = as_answers(fitted, votes.mean)
        if np.isnan(answers).mean() > 0.5:  # So many copies that some are in nearly every bag.
            return scores
        spread = None if scores.spread is None else np.where(np.isnan(answers), scores.spread, votes.spread)
        return dataclasses.replace(scores, independent_answers=answers, spread=spread)

    def _leaf_size(
        self, table: TrainingTable, ranks: Ranks | None, training: Training, earlier: Any
    ) -> float:
        return self.min_samples_leaf

    def _forest_rules(self, table: TrainingTable, leaf_size: float) -> CartParams:
        per_tree = self.feature_sampling == "tree"
        return self._growth_rules(table, self._CUTS, leaf_size, in_forest=True, features_per_tree=per_tree)

    def _forecast(
        self, table: TrainingTable, ranks: Ranks, params: CartParams, training: Training, column: int
    ) -> Forecasts | None:
        n_trees = max(self.n_estimators // _TREES_FOR_ONE_IN_A_FORECAST, 1)

        def predict_later(number: int, learnt: Array, asked: Array) -> Array:
            earlier = table.only_rows(learnt)
            bags = plan_bags(training.seed, training.n_rows, training.share, earlier.weights, table.groups)
            trees = self._grow(earlier, ranks, bags, params, range(number * n_trees, (number + 1) * n_trees))
            return predict_mean(trees, table.values[asked], False, self.n_jobs, table.schema.levels)

        return make_forecasts(table, column, training.seed, predict_later)

    def _complete(self, fitted: Fitted, table: TrainingTable, bags: Bags, params: CartParams) -> Fitted:
        """Add whatever else a kind of forest keeps of its training table."""
        return fitted

    def _answer_marked(self, table: TrainingTable, marks: Array, X: Any) -> tuple[Array, Array | None]:
        votes = average_votes(self._fitted.trees, table.values, marks, self._fitted.hard_votes, self.n_jobs)
        return self._finish(votes.mean), votes.spread

    def _from_state(self, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
        require("training" in header, "it does not say how its bags were drawn")
        super()._from_state(header, arrays)

    @reads_one_fit
    def apply(self, X: Any) -> Array:
        """The number of the leaf that each row reaches, as rows by trees."""
        return find_leaves(self._fitted.trees, self._align(X), self.n_jobs)

    @reads_one_fit
    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A sparse matrix of rows by the nodes that they pass, and the column at which each tree starts."""
        return self._paths(X), self._fitted.trees.node_starts.copy()

    @property
    @reads_one_fit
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
    @reads_one_fit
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

    def _ballots(self, table: TrainingTable, marks: Array, X: Any) -> MemberVotes:
        fitted = self._fitted
        return votes_of_trees(fitted.trees, table.values, marks, fitted.hard_votes, fitted.class_weights)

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

    Parameters
    ----------
    n_estimators : int, default 300
        The number of trees.
    criterion : {"gini", "entropy", "gain_ratio"}, default "gini"
        What a split improves. "entropy" is information gain.
    max_features : {"sqrt", "log2", "third"}, int, float or None, default "sqrt"
        How many features compete for a split: a number, a share, or None for all. One that is
        constant in the node does not count.
    feature_sampling : {"node", "tree"}, default "node"
        Whether they are drawn afresh for each split, or once for each tree.
    max_depth : int, optional
        The most splits between a root and a leaf.
    min_samples_split : int or float, default 2
        The fewest distinct in-bag rows in a node that is split, as a number or a share.
    min_samples_leaf : int or float, default 1
        The same for a leaf.
    min_weight_fraction_leaf : float, default 0.0
        The least share of its tree's weight in a leaf.
    max_leaf_nodes : int, optional
        The most leaves in a tree. The best splits are the ones kept.
    min_impurity_decrease : float, default 0.0
        The least impurity that a split removes, for each unit of its tree's weight.
    ccp_alpha : float, default 0.0
        The cost of a leaf in cost-complexity pruning, in the same units.
    bootstrap : bool, default True
        Whether each tree draws its rows with replacement, or gets them all.
    max_samples : int or float, optional
        The draws in a bag, as a number or a share of the rows.
    oob_score : "auto", bool or callable, default "auto"
        Whether to score the left-out rows. "auto" does when there are any. A function of the
        targets and the predictions gives `oob_score_`.
    class_weight : "balanced" or dict, optional
        It multiplies the forest's averaged class shares, and leaves the bags and the trees alone.
    voting : {"soft", "hard"}, default "soft"
        "soft" averages the leaves' class shares. "hard" gives each tree one vote.
    categorical_features : list, default "from_dtype"
        Further columns to take as categories, as names, positions or a mask. Text, categorical
        and enum columns always are.
    n_jobs : int, optional
        The threads to use. None is every usable core.
    random_state : int or NumPy generator, optional
        The seed. It gives the same bits on any number of threads or workers.
    verbose : int, default 0
        Whether to show a progress bar on standard error.
    warm_start : bool, default False
        Whether `fit` keeps the trees that there are, and adds to them.

    Attributes
    ----------
    oob_error_, oob_score_ : float
        The share of rows misclassified out of bag, and the accuracy.
    oob_decision_function_ : array of rows by classes
        Each training row's probabilities from the trees that left it out.
    feature_importances_ : array
        Each feature's share of the decrease in impurity.
    estimators_, estimators_samples_ : sequence
        The trees, and the rows that each drew.
    classes_ : array
        The classes, in the order of `predict_proba`.
    """


class RandomForestRegressor(_ForestRegressor):
    """A random forest for numbers.

    The rest is as in `RandomForestClassifier`, without `class_weight` and `voting`.

    Parameters
    ----------
    criterion : {"squared_error", "poisson"}, default "squared_error"
        What a split improves. "poisson" is for counts.
    max_features : default "third"
        "third" is a third of the features, but at least five.

    Attributes
    ----------
    oob_error_, oob_score_ : float
        The mean squared error out of bag, and R².
    oob_prediction_ : array
        Each training row's prediction from the trees that left it out.
    """


class ExtraTreesClassifier(_ForestClassifier):
    """A `RandomForestClassifier` that draws one cut for each feature, and does not search."""

    _CUTS = RANDOM_CUT


class ExtraTreesRegressor(_ForestRegressor):
    """A `RandomForestRegressor` that draws one cut for each feature, and does not search."""

    _CUTS = RANDOM_CUT
