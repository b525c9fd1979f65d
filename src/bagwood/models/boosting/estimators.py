"""The gradient boosting estimators: their arguments, and what is particular to classes or to numbers."""

import math
import numbers
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from bagwood.models.base import Classifier, Regressor
from bagwood.models.boosting.algorithm import GradientBoosting
from bagwood.models.boosting.fit import BoostingFit
from bagwood.models.boosting.losses import check_counts
from bagwood.models.params.class_weight import row_factors, with_row_factors
from bagwood.models.params.constraints import (
    BOOLEAN,
    NONE,
    Allowed,
    is_whole,
    number_between,
    one_of,
    whole_from,
)
from bagwood.models.snapshots import reads_one_fit
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable


def _above_zero(below: float, words: str) -> Allowed:
    return Allowed(lambda value: isinstance(value, numbers.Real) and 0 < float(value) < below, words)


_FRACTION = _above_zero(1, "a number above 0 and below 1")
_ARGUMENTS = {
    "learning_rate": _above_zero(math.inf, "a finite number above 0"),
    "max_leaf_nodes": NONE | whole_from(2),
    "max_bins": Allowed(
        lambda value: is_whole(value) and 2 <= value <= 65_000, "a whole number from 2 to 65000"
    ),
    "subsample": _above_zero(math.nextafter(1, 2), "a number above 0 and up to 1"),
    "l2_regularization": number_between(0, math.inf),
    "early_stopping": one_of("auto") | BOOLEAN,
    "validation_fraction": _FRACTION | whole_from(1),
    "n_iter_no_change": whole_from(1),
    "tol": number_between(0, 1),
}


def _as_decisions(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores


class GradientBoostingClassifier(Classifier[BoostingFit], GradientBoosting):
    """Gradient boosting for classes: a sum of small trees, each fitted to what those before it got wrong.

    Parameters
    ----------
    n_estimators : int
        The most rounds. A round adds one tree, or one for each of over two classes.
    loss : {"log_loss"}
        What the rounds lower.
    learning_rate : float
        The fraction of its Newton step that each leaf takes.
    max_leaf_nodes : int or None
        The most leaves in a tree.
    max_depth : int or None
        The most splits between a root and a leaf.
    min_samples_leaf : int or float
        The fewest rows in a leaf, as a number or a fraction of the table.
    subsample : float
        The chance that a round uses a row.
    max_features : int, float, "sqrt", "log2" or "third"
        How many features compete for a split. One with no useful cut in the node does not count.
    l2_regularization : float
        Is added to each leaf's hessian, and so has the units of the weights.
    max_bins : int
        The most bins into which a column of numbers is cut.
    early_stopping : bool or "auto"
        Whether to hold rows out, and stop when their loss no longer falls. "auto" does so with more than
        10,000 rows.
    validation_fraction : float or int
        The rows to hold out, as a fraction or a number.
    n_iter_no_change : int
        How many rounds may pass without a new lowest held-out loss.
    tol : float
        The fraction by which a new lowest loss must beat the last.
    class_weight : "balanced", dict or None
        By class, a factor of its rows' weights.
    categorical_features : names, positions or a mask
        Further columns to take as categories. Text, categorical and enum columns always are.
    n_jobs : int or None
        The threads to use. None is every usable core.
    random_state : int or None
        The seed. It gives the same bits on any number of threads.
    verbose : int
        Whether to show a progress bar on standard error.
    """

    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = _ARGUMENTS | {"loss": one_of("log_loss")}
    class_weight: Any

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        loss: str = "log_loss",
        learning_rate: float = 0.1,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: float = 20,
        subsample: float = 1.0,
        max_features: Any = 1.0,
        l2_regularization: float = 0.0,
        max_bins: int = 255,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def _prepare(self, table: TrainingTable) -> TrainingTable:
        if table.classes is None or self.class_weight is None:
            return table
        factors = row_factors(self.class_weight, table)
        # Their scale matters beside `l2_regularization`: as given, or else with a mean of 1.
        if isinstance(self.class_weight, str):
            factors /= np.average(factors, weights=None if table.weights is None else table.relative_weights)
        else:
            factors *= float(max(self.class_weight.get(label, 1.0) for label in table.classes.tolist()))
        return with_row_factors(table, factors)

    @reads_one_fit
    def decision_function(self, X: Any) -> Array:
        """The raw scores: the log odds of the second of two classes, or else (n_rows, n_classes)."""
        return _as_decisions(self._fitted.raw_scores(self._align(X), self.n_jobs))

    @reads_one_fit
    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """The raw scores after each round."""
        return map(_as_decisions, self._staged_scores(X))

    @reads_one_fit
    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """The probabilities after each round."""
        return self._staged_predictions(X)

    @reads_one_fit
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The most probable classes after each round."""
        return (self.classes_[stage.argmax(axis=1)] for stage in self._staged_predictions(X))


class GradientBoostingRegressor(Regressor[BoostingFit], GradientBoosting):
    """Gradient boosting for numbers.

    Its other arguments are those of `GradientBoostingClassifier`, less `class_weight`.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "poisson"}
        These predict the mean, the median, a quantile, and the mean of counts or rates.
    quantile : float or None
        The quantile to predict, with `loss="quantile"`.
    """

    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = _ARGUMENTS | {
        "loss": one_of("squared_error", "absolute_error", "quantile", "poisson"),
        "quantile": NONE | _FRACTION,
    }
    quantile: float | None

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: float = 20,
        subsample: float = 1.0,
        max_features: Any = 1.0,
        l2_regularization: float = 0.0,
        max_bins: int = 255,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def _prepare(self, table: TrainingTable) -> TrainingTable:
        if self.loss == "quantile" and self.quantile is None:
            raise ValueError(
                "loss='quantile' needs a quantile, but that is None. Pass one such as quantile=0.9."
            )
        if self.loss == "poisson":
            check_counts(table.target)
        return table

    def _quantile(self) -> float:
        return 0.5 if self.quantile is None else self.quantile

    @reads_one_fit
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each round."""
        return self._staged_predictions(X)
