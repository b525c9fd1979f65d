"""Random forests (Breiman 2001) and extra trees (Geurts, Ernst and Wehenkel 2006): their arguments.

The steps of a fit are in `base.py`.
"""

from typing import Any, ClassVar

import numpy as np

from bagwood.models.access import require_one_output
from bagwood.models.base import Classifier, Regressor
from bagwood.models.forest import intervals_and_sets
from bagwood.models.forest.base import BaseForest
from bagwood.models.forest.fit import ForestFit
from bagwood.models.forest.standard_error import standard_errors
from bagwood.models.params.class_weight import weigh_classes_by_output
from bagwood.models.params.constraints import Allowed
from bagwood.models.snapshots import reads_one_fit
from bagwood.models.tree.cart import CRITERIA_FOR_CLASSES, CRITERIA_FOR_NUMBERS
from bagwood.models.tree.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from bagwood.runtime.arrays import Array
from bagwood.tables.sparse import refuse_sparse
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.cart.params import RANDOM_CUT


class RandomForestClassifier(Classifier[ForestFit], BaseForest):
    """A random forest for classes.

    Parameters
    ----------
    n_estimators : int, default 300
        The number of trees.
    criterion : {"gini", "entropy", "gain_ratio"}, default "gini"
        What a split improves. "entropy" is information gain.
    max_features : {"sqrt", "log2", "third"}, int, float or None, default "sqrt"
        How many features compete for a split: a number, a fraction, or None for all. One that is
        constant in the node does not count.
    feature_sampling : {"node", "tree"}, default "node"
        Whether they are drawn afresh for each split, or once for each tree.
    max_depth : int, optional
        The most splits between a root and a leaf.
    min_samples_split : int or float, default 2
        The fewest distinct in-bag rows in a node that is split, as a number or a fraction.
    min_samples_leaf : int or float, default 1
        The same for a leaf.
    min_weight_fraction_leaf : float, default 0.0
        The least fraction of its tree's weight in a leaf.
    max_leaf_nodes : int, optional
        The most leaves in a tree. The best splits are the ones kept.
    min_impurity_decrease : float, default 0.0
        The least impurity that a split removes, for each unit of its tree's weight.
    ccp_alpha : float, default 0.0
        The cost of a leaf in cost-complexity pruning, in the same units.
    bootstrap : bool, default True
        Whether each tree draws its rows with replacement, or gets them all.
    max_samples : int or float, optional
        The draws in a bag, as a number or a fraction of the rows.
    monotonic_cst : list or dict, optional
        1 for a feature with which the prediction may only rise, -1 if it may only fall, and else 0: a
        list by position, or a dict by name. With two classes it refers to the probability of
        `classes_[1]`. More classes, several outputs and a constraint on a category are refused.
    oob_score : "auto", bool or callable, default "auto"
        Whether to score the left-out rows. "auto" does when there are any. A function of the
        targets and the predictions gives `oob_score_`.
    class_weight : "balanced" or dict, optional
        It multiplies the forest's averaged probabilities, and leaves the bags and the trees alone.
    voting : {"soft", "hard"}, default "soft"
        "soft" averages the leaves' probabilities. "hard" gives each tree one vote.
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
        The fraction of rows misclassified out of bag, and the accuracy.
    oob_decision_function_ : array of shape (n_rows, n_classes)
        Each training row's probabilities from the trees that left it out.
    feature_importances_ : array
        Each feature's fraction of the decrease in impurity.
    estimators_, estimators_samples_ : sequence
        The trees, and the rows that each drew.
    classes_ : array
        The classes, in the order of `predict_proba`.
    """

    _MEMBER = DecisionTreeClassifier
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = CRITERIA_FOR_CLASSES
    class_weight: Any
    voting: str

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
        monotonic_cst: Any = None,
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

    def _voting(self, table: TrainingTable) -> tuple[bool, Array | None]:
        hard_votes = self.voting == "hard"
        if hard_votes and table.target.ndim > 1:
            raise ValueError("voting='hard' needs one output, but y has several. Use voting='soft'.")
        if self.class_weight is None:
            return hard_votes, None
        return hard_votes, np.concatenate(weigh_classes_by_output(self.class_weight, table))

    @property
    def oob_decision_function_(self) -> Array:
        """Each training row's class probabilities out of bag. NaN if it was in every bag."""
        return self._fitted.predictions_by_row()

    @reads_one_fit
    def predict_set(self, X: Any, coverage: float = 0.9, by_class: bool = True) -> Array:
        """Classes that include a new row's own with at least a given probability.

        The most probable class is always in, so no set is empty.

        Parameters
        ----------
        X : table
            The rows to predict.
        coverage : float
            The probability, above 0 and below 1.
        by_class : bool
            Whether the coverage holds within each class, or only over all the rows. The second gives
            smaller sets, which may seldom hold a rare class.

        Returns
        -------
        ndarray of bool, of shape (n_rows, n_classes)
            Whether each of `classes_` is in the row's set.
        """
        return intervals_and_sets.predict_set(self, X, coverage, by_class)


class RandomForestRegressor(Regressor[ForestFit], BaseForest):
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

    _MEMBER = DecisionTreeRegressor
    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = CRITERIA_FOR_NUMBERS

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
        monotonic_cst: Any = None,
        oob_score: Any = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._take_arguments(locals())

    @property
    def oob_prediction_(self) -> Array:
        """Each training row's prediction out of bag. NaN if it was in every bag."""
        return self._fitted.predictions_by_row()

    @reads_one_fit
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bounds that hold a new row's target with a given probability.

        An interval is centred on the prediction. It is wider where the trees disagree, and for a row
        that is past the training dates.

        Parameters
        ----------
        X : table
            The rows to predict.
        coverage : float
            The probability, above 0 and below 1.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper bound.
        """
        return intervals_and_sets.predict_interval(self, X, coverage)

    @reads_one_fit
    def predict_standard_error(self, X: Any) -> Array:
        """How far each row's prediction would move, from one training sample and seed to another.

        It leaves out the forest's bias and the noise of a new target. For those, use `predict_interval`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        require_one_output(self, "predict_standard_error")
        refuse_sparse(X, "predict_standard_error")
        return standard_errors(self._fitted, self._align(X), self.n_jobs)


class ExtraTreesClassifier(RandomForestClassifier):
    """A `RandomForestClassifier` that draws one cut for each feature, and does not search."""

    _CUTS = RANDOM_CUT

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
        monotonic_cst: Any = None,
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


class ExtraTreesRegressor(RandomForestRegressor):
    """A `RandomForestRegressor` that draws one cut for each feature, and does not search."""

    _CUTS = RANDOM_CUT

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
        monotonic_cst: Any = None,
        oob_score: Any = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._take_arguments(locals())
