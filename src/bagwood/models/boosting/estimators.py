"""The gradient boosting estimators: their arguments, and what is particular to classes or to numbers."""

import math
import numbers
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from bagwood.models.base import Classifier, Regressor
from bagwood.models.boosting.base import GradientBoosting
from bagwood.models.boosting.fit import BoostingFit
from bagwood.models.boosting.losses import Loss, loss_for_classes, losses_for_numbers
from bagwood.models.held_out_bounds import intervals_around, sets_from
from bagwood.models.params.class_weight import weigh_classes
from bagwood.models.params.constraints import (
    ARGUMENTS,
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
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.training.table import TrainingTable


def _above_zero(below: float, words: str) -> Allowed:
    return Allowed(lambda value: isinstance(value, numbers.Real) and 0 < float(value) < below, words)


_FRACTION = _above_zero(1, "a number above 0 and below 1")
_CHOSEN_UNLESS_GIVEN = {
    "n_estimators": ARGUMENTS["n_estimators"],
    "learning_rate": _above_zero(math.inf, "a finite number above 0"),
    "max_leaf_nodes": ARGUMENTS["max_leaf_nodes"],
    "min_samples_leaf": ARGUMENTS["min_samples_leaf"],
    "subsample": _above_zero(math.nextafter(1, 2), "a number above 0 and up to 1"),
    "max_features": ARGUMENTS["max_features"],
    "splitter": ARGUMENTS["splitter"],
    "l2_regularization": number_between(0, math.inf),
    "early_stopping": BOOLEAN,
    "validation_fraction": _FRACTION | whole_from(1),
    "n_iter_no_change": whole_from(1),
    "tol": number_between(0, 1),
}
_ARGUMENTS = {name: one_of("auto") | allowed for name, allowed in _CHOSEN_UNLESS_GIVEN.items()} | {
    "max_bins": Allowed(
        lambda value: is_whole(value) and 2 <= value <= 65_000, "a whole number from 2 to 65000"
    ),
}


def _as_decisions(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores


class GradientBoostingClassifier(Classifier[BoostingFit], GradientBoosting):
    """Gradient boosting for classes: a sum of small trees, each fitted to what those before it got wrong.

    An argument that is left at "auto" follows from the table. After a fit, its value is the attribute of
    the same name with a trailing underscore.

    Parameters
    ----------
    n_estimators : int or "auto"
        The most rounds. A round adds one tree, or one for each of over two classes. "auto" finds their
        number on held-out rows, and then learns from every row.
    loss : {"log_loss"}
        What the rounds lower.
    learning_rate : float or "auto"
        The fraction of its Newton step that each leaf takes.
    max_leaf_nodes : int, None or "auto"
        The most leaves in a tree.
    max_depth : int or None
        The most splits between a root and a leaf.
    min_samples_leaf : int, float or "auto"
        The fewest rows in a leaf, as a number or a fraction of the table.
    subsample : float or "auto"
        The chance that a round uses a row.
    max_features : int, float, "sqrt", "log2", "third" or "auto"
        How many features compete for a split. One with no useful cut in the node does not count.
    splitter : {"best", "random", "auto"}
        Whether a feature offers its best cut, or one that is drawn at random.
    l2_regularization : float or "auto"
        Is added to each leaf's hessian, and so has the units of the weights.
    max_bins : int
        The most bins into which a column of numbers is cut.
    monotonic_cst : list by position, or dict by name
        1 if the prediction may only rise with a column, -1 if it may only fall, and else 0. For classes
        that is the probability of the second of two.
    early_stopping : bool or "auto"
        Whether to hold rows out, and keep the rounds up to their least loss. If `n_estimators` is given,
        "auto" does so with more than 10,000 rows.
    validation_fraction : float, int or "auto"
        The rows to hold out, as a fraction or a number.
    n_iter_no_change : int or "auto"
        How many rounds may pass without a new lowest held-out loss.
    tol : float or "auto"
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
        n_estimators: int | str = "auto",
        *,
        loss: str = "log_loss",
        learning_rate: float | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: float | str = "auto",
        subsample: float | str = "auto",
        max_features: Any = "auto",
        splitter: str = "auto",
        l2_regularization: float | str = "auto",
        max_bins: int = 255,
        monotonic_cst: Any = None,
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        n_iter_no_change: int | str = "auto",
        tol: float | str = "auto",
        class_weight: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def _check_arguments(self) -> None:
        if isinstance(self.loss, str) and self.loss in losses_for_numbers():
            a_regressor = argument("task", "regression", in_python="GradientBoostingRegressor")
            raise ArgumentError(f"loss={self.loss!r} is for numbers, and not classes. Use ", a_regressor, ".")
        super()._check_arguments()

    def _loss(self, table: TrainingTable) -> Loss:
        return loss_for_classes(table.n_classes)

    def _class_weights(self, table: TrainingTable) -> Array | None:
        if table.classes is None or self.class_weight is None:
            return None
        factors = weigh_classes(self.class_weight, table.classes, table.target, table.weights)
        # Their scale matters beside `l2_regularization`: as given, or else with a mean of 1.
        if isinstance(self.class_weight, str):
            return factors / np.average(factors[table.target], weights=table.relative_weights)
        return factors * float(max(self.class_weight.get(label, 1.0) for label in table.classes.tolist()))

    @reads_one_fit
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """The probability of each of `classes_`, as (n_rows, n_classes). `offset` is as in `fit`."""
        return self._predictions(X, offset)

    @reads_one_fit
    def predict(self, X: Any, offset: Any = None) -> Array:
        """The most probable class of each row, unless there is a `threshold_`. `offset` is as in `fit`."""
        if offset is None:
            return super().predict(X)
        return self.classes_[self._fitted.choose_classes(self.predict_proba(X, offset))]

    @reads_one_fit
    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy. `offset` is as in `fit`."""
        self._warn_of_missing_offset(offset)
        if offset is None:
            return super().score(X, y, sample_weight)
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def _has_own_probabilities(self) -> bool:
        return type(self).predict_proba is not GradientBoostingClassifier.predict_proba

    @reads_one_fit
    def predict_set(self, X: Any, coverage: float = 0.9, by_class: bool = True, offset: Any = None) -> Array:
        """Classes that include a new row's own with a given probability, as a forest's `predict_set` gives.

        They come from the rows that were held out in the fit.
        """
        fit = self._fitted
        return sets_from(self._predictions(X, offset), fit, fit.require_held_out(), coverage, by_class)

    @reads_one_fit
    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The raw scores: the log odds of the second of two classes, or else (n_rows, n_classes)."""
        values, offsets = self._rows_and_offsets(X, offset)
        return _as_decisions(self._fitted.raw_scores(values, self.n_jobs, offsets))

    @reads_one_fit
    def staged_decision_function(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The raw scores after each round."""
        return map(_as_decisions, self._staged_scores(X, offset))

    @reads_one_fit
    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The probabilities after each round."""
        return self._staged_predictions(X, offset)

    @reads_one_fit
    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """`predict` after each round."""
        return (
            self.classes_[self._fitted.choose_classes(stage)] for stage in self._staged_predictions(X, offset)
        )


class GradientBoostingRegressor(Regressor[BoostingFit], GradientBoosting):
    """Gradient boosting for numbers.

    Its other arguments are those of `GradientBoostingClassifier`, less `class_weight`.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "huber", "poisson", "gamma", "tweedie"}
        The first four predict the mean, the median, a quantile, and a centre that outliers barely move.
        The others predict the mean on a log scale: of counts, of positive amounts, and of amounts with zeros.
    quantile : float or None
        The quantile to predict, with `loss="quantile"`. With "huber" it is the fraction of the residuals
        that count as squares, by default 0.9.
    power : float
        With `loss="tweedie"`, the power of the mean that the variance follows, from 1 to 2.
    """

    _OWN_ARGUMENTS: ClassVar[dict[str, Allowed]] = _ARGUMENTS | {
        "loss": one_of(*losses_for_numbers()),
        "quantile": NONE | _FRACTION,
        "power": number_between(1, 2),
    }
    quantile: float | None
    power: float

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        loss: str = "squared_error",
        quantile: float | None = None,
        power: float = 1.5,
        learning_rate: float | str = "auto",
        max_leaf_nodes: int | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: float | str = "auto",
        subsample: float | str = "auto",
        max_features: Any = "auto",
        splitter: str = "auto",
        l2_regularization: float | str = "auto",
        max_bins: int = 255,
        monotonic_cst: Any = None,
        early_stopping: bool | str = "auto",
        validation_fraction: float | str = "auto",
        n_iter_no_change: int | str = "auto",
        tol: float | str = "auto",
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._take_arguments(locals())

    def _loss(self, table: TrainingTable) -> Loss:
        if self.loss == "quantile" and self.quantile is None:
            raise ValueError(
                "loss='quantile' needs a quantile, but that is None. Pass one such as quantile=0.9."
            )
        return losses_for_numbers(self.quantile, float(self.power))[self.loss]

    @reads_one_fit
    def predict(self, X: Any, offset: Any = None) -> Array:
        """The predicted number for each row. `offset` is as in `fit`, and by default 0."""
        return self._predictions(X, offset)

    @reads_one_fit
    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R². `offset` is as in `fit`."""
        self._warn_of_missing_offset(offset)
        if offset is None:
            return super().score(X, y, sample_weight)
        from sklearn.metrics import r2_score

        return float(r2_score(y, self.predict(X, offset), sample_weight=sample_weight))

    @reads_one_fit
    def predict_interval(self, X: Any, coverage: float = 0.9, offset: Any = None) -> Array:
        """Bounds that hold a new row's target with a given probability, as (n_rows, 2).

        They come from the rows that were held out in the fit. An interval is wider where predictions of
        its size missed by more, and for a row that is past the training dates.
        """
        values, offsets = self._rows_and_offsets(X, offset)
        fit = self._fitted
        held_out = fit.require_held_out()
        predictions = fit.predict(values, self.n_jobs, offsets)
        return intervals_around(predictions, values, fit, held_out, fit.forecasts, coverage, fit.link)

    @reads_one_fit
    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """The predictions after each round."""
        return self._staged_predictions(X, offset)
