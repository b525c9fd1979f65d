"""What single trees and forests share: growing rules, fitted attributes and prediction."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import NotFittedError

from bagwood.models.arguments import check_arguments, count_features, count_rows, one_of
from bagwood.models.fitted import Fitted, State
from bagwood.runtime.compiling import Array
from bagwood.runtime.progress import progress_bar
from bagwood.sampling import Bags
from bagwood.tables.schema import Schema, align
from bagwood.tables.stored import require
from bagwood.tables.training import TrainingTable, read_training_table
from bagwood.trees.nodes import Trees
from bagwood.trees.planting import make_targets, plant_trees
from bagwood.trees.ranking import Ranks, rank_columns
from bagwood.trees.structure import impurity_importances
from bagwood.trees.votes import mean_vote
from bagwood.trees.workspace import GAIN_RATIO, INFORMATION_GAIN, RANDOM_CUT, SQUARED_ERROR, Rules


def count_taking_part(table: TrainingTable) -> int:
    """The rows of positive weight."""
    return len(table.values) if table.weights is None else int(np.count_nonzero(table.weights))


def rank_table(table: TrainingTable, random_cuts: bool, n_jobs: int | None) -> Ranks:
    ignored = np.empty(0, np.intp) if table.weights is None else np.flatnonzero(table.weights == 0)
    return rank_columns(table.values, table.schema.level_counts, ignored, random_cuts, n_jobs)


class TreeModel(BaseEstimator):
    """An estimator that is made of CART trees."""

    _CRITERIA: ClassVar[dict[str, int]]
    _fit_result: Fitted
    criterion: str
    max_features: Any
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    categorical_features: Any
    n_jobs: int | None
    random_state: Any

    def _take_arguments(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` as they came, which is all that scikit-learn allows it."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _check_arguments(self) -> None:
        check_arguments(self, criterion=one_of(*self._CRITERIA))

    def _read(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> TrainingTable:
        self._check_arguments()
        return read_training_table(
            X,
            y,
            sample_weight,
            groups,
            classify=is_classifier(self),
            categorical_features=self.categorical_features,
        )

    def _growth_rules(
        self, table: TrainingTable, cuts: int, *, in_forest: bool, features_per_tree: bool = False
    ) -> Rules:
        n_rows, n_features = count_taking_part(table), table.values.shape[1]
        n_drawn, min_leaf = (
            count_features(self.max_features, n_features),
            count_rows(self.min_samples_leaf, n_rows),
        )
        return Rules(
            criterion=self._CRITERIA[self.criterion],
            cuts=cuts,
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
        self, table: TrainingTable, bags: Bags, rules: Rules, n_trees: int, verbose: bool = False
    ) -> Trees:
        targets = make_targets(
            table.target, 0 if table.classes is None else len(table.classes), table.weights
        )
        with progress_bar("Growing trees", n_trees, verbose) as advance:
            ranks = rank_table(table, rules.cuts == RANDOM_CUT, self.n_jobs)
            return plant_trees(table.values, ranks, targets, bags, rules, n_trees, self.n_jobs, advance)

    @property
    def _fitted(self) -> Fitted:
        try:
            return self._fit_result
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.") from None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit_result")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def schema_(self) -> Schema:
        """Each training column's name, kind and levels."""
        return self._fitted.schema

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        return len(self._fitted.schema.kinds)

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names, if the training table had names that were all text."""
        if not self._fitted.schema.names_are_text:
            raise AttributeError(
                "feature_names_in_ is not set, since the training table had no column names."
            )
        return np.array(self._fitted.schema.names, object)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the in-bag impurity decrease. It favours many-valued features."""
        fitted = self._fitted
        if fitted.importances is None:
            fitted.importances = impurity_importances(
                fitted.trees, self.n_features_in_, fitted.by_entropy, self.n_jobs
            )
        return fitted.importances.copy()

    def _align(self, X: Any) -> Array:
        return align(self._fitted.schema, X, type(self).__name__)

    def _mean_vote(self, X: Any) -> Array:
        fitted = self._fitted
        return mean_vote(fitted.trees, self._align(X), fitted.hard_votes, self.n_jobs)

    def _to_state(self) -> State:
        """The fit, as JSON and arrays."""
        header, arrays = self._fitted.to_state()
        return header, arrays | {"importances": self.feature_importances_}

    def _from_state(self, header: dict[str, Any], arrays: Mapping[str, Array]) -> None:
        self._check_arguments()
        fitted = Fitted.from_state(header, arrays)
        require(
            (fitted.classes is not None) == is_classifier(self), "its classes do not fit its kind of model"
        )
        self._fit_result = fitted


def weigh_shares(shares: Array, class_weights: Array | None) -> Array:
    """Multiply class shares by the classes' weights, and make each row sum to one again."""
    if class_weights is None:
        return shares
    weighted = shares * class_weights
    # Where every vote went to classes of no weight, the weights alone are left to go by.
    weighted[~weighted.any(axis=1)] = class_weights
    return weighted / weighted.sum(axis=1, keepdims=True)


class TreeClassifier(ClassifierMixin, TreeModel):
    _CRITERIA: ClassVar[dict[str, int]] = {
        "gini": SQUARED_ERROR,
        "entropy": INFORMATION_GAIN,
        "log_loss": INFORMATION_GAIN,
        "gain_ratio": GAIN_RATIO,
    }
    class_weight: Any

    @property
    def classes_(self) -> Array:
        """The classes, sorted. They are the columns of `predict_proba`."""
        return self._fitted.classes  # type: ignore[return-value]

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, as rows by classes."""
        return weigh_shares(self._mean_vote(X), self._fitted.class_weights)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]


class TreeRegressor(RegressorMixin, TreeModel):
    _CRITERIA: ClassVar[dict[str, int]] = {"squared_error": SQUARED_ERROR}

    def predict(self, X: Any) -> Array:
        """The predicted number for each row."""
        return self._mean_vote(X)
