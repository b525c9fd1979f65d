"""Let scikit-learn's linear models, SVMs and networks learn from categories, missing values and any scale."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.svm import SVC, SVR
from sklearn.utils.metaestimators import available_if

from bagwood.runtime.arrays import Array
from bagwood.tables.schema import Schema, align, learn_schema

_MOST_LEVELS = 100
# Small and quick to converge, since the bag averages out what each one gets wrong.
_NETWORK_SETTINGS = {
    "hidden_layer_sizes": (32,),
    "learning_rate_init": 0.01,
    "tol": 1e-3,
    "n_iter_no_change": 5,
}


class _Scaling:
    """Takes columns to mean 0 and variance 1. NaN becomes the median, and an infinity the nearest end."""

    def __init__(self, numbers: Array) -> None:
        is_finite = np.isfinite(numbers)
        # The statistics skip NaN. A column with no finite value is taken as zeros.
        placeholders = np.where(is_finite.any(axis=0), np.nan, 0.0)
        finite = np.where(is_finite, numbers, placeholders)
        # Dividing by the largest size first keeps the squares in range.
        sizes = np.nanmax(np.abs(finite), axis=0)
        self._scale = np.where(sizes > 0, sizes, 1.0)
        scaled = finite / self._scale
        self._low = np.nanmin(scaled, axis=0)
        self._median = np.nanmedian(scaled, axis=0)
        self._high = np.nanmax(scaled, axis=0)
        filled = self._fill(numbers)
        self._mean = filled.mean(axis=0)
        # An infinite spread takes a constant column to 0.
        self._spread = np.where(self._high > self._low, filled.std(axis=0), np.inf)

    def _fill(self, numbers: Array) -> Array:
        not_finite = [np.isnan(numbers), numbers == np.inf, numbers == -np.inf]
        return np.select(not_finite, [self._median, self._high, self._low], numbers / self._scale)

    def apply(self, numbers: Array) -> Array:
        return (self._fill(numbers) - self._mean) / self._spread

    def undo(self, scaled: Array) -> Array:
        return (scaled * np.nan_to_num(self._spread, posinf=0) + self._mean) * self._scale


class _Coding:
    """Scaled numbers, then a 0 or 1 for each column that had missing values and for each common level."""

    def __init__(self, schema: Schema, values: Array) -> None:
        self._numeric = [column for column, kind in enumerate(schema.kinds) if kind != "category"]
        numbers = values[:, self._numeric].astype(np.float64)
        self._scaling = _Scaling(numbers)
        self._had_missing = np.isnan(numbers).any(axis=0)
        self._common_levels = {}
        for column in schema.levels:
            levels, counts = np.unique(values[:, column], return_counts=True)
            self._common_levels[column] = levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]

    def apply(self, values: Array) -> Array:
        numbers = values[:, self._numeric].astype(np.float64)
        is_missing = np.isnan(numbers[:, self._had_missing])
        one_hot = (values[:, [column]] == levels for column, levels in self._common_levels.items())
        return np.hstack([self._scaling.apply(numbers), is_missing, *one_hot])


class _Prepared(BaseEstimator):
    """The coding is learnt from the rows of the fit, so a member of a bag learns nothing from the rest."""

    def __init__(self, learner: Any) -> None:
        self.learner = learner

    def _reads_text(self) -> bool:
        """Tells a bag that this member reads text as bagwood's own models do."""
        return True

    def _fit(self, X: Any, target: Any, sample_weight: Any) -> Self:
        self.schema_, values = learn_schema(X)
        self.coding_ = _Coding(self.schema_, values)
        coded = self.coding_.apply(values)
        weights = None if sample_weight is None else sample_weight / np.mean(sample_weight)
        with warnings.catch_warnings():
            # One that stops early still casts a useful vote, and the out-of-bag error scores it.
            warnings.simplefilter("ignore", ConvergenceWarning)
            try:
                self.learner_ = clone(self.learner).fit(coded, target, sample_weight=weights)
            except TypeError as error:
                raise ValueError(f"An argument of {type(self.learner).__name__} is wrong: {error}") from error
        return self

    def _coded(self, X: Any) -> Array:
        return self.coding_.apply(align(self.schema_, X, type(self).__name__))


class PreparedClassifier(ClassifierMixin, _Prepared):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.classes_, positions = np.unique(y, return_inverse=True)
        return self._fit(X, positions, sample_weight)

    def predict(self, X: Any) -> Array:
        return self.classes_[self.learner_.predict(self._coded(X))]

    @available_if(lambda self: hasattr(self.learner, "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        return self.learner_.predict_proba(self._coded(X))


class PreparedRegressor(RegressorMixin, _Prepared):
    """The target is scaled too, since an SVM's margin and a network's steps depend on its scale."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        target = np.asarray(y, np.float64)[:, None]
        self.target_scaling_ = _Scaling(target)
        return self._fit(X, self.target_scaling_.apply(target)[:, 0], sample_weight)

    def predict(self, X: Any) -> Array:
        return self.target_scaling_.undo(self.learner_.predict(self._coded(X)))


def plain_learner(name: str, classify: bool) -> Any:
    """scikit-learn's "logistic", "svm" or "mlp", with settings that suit a prepared table."""
    if name == "logistic":
        return LogisticRegression(max_iter=1000)
    if name == "svm":
        return SVC() if classify else SVR()
    return (MLPClassifier if classify else MLPRegressor)(**_NETWORK_SETTINGS)
