"""Score answers for rows that a model has not seen: the error, its uncertainty, and the usual metrics."""

import dataclasses
import math
from typing import Any, Literal

import numpy as np
from scipy.special import stdtrit

from bagwood.models.ensemble.oob_error import score_numbers
from bagwood.models.held_out import HeldOut, baseline_error, squared_losses, standard_error, weighted_mean
from bagwood.runtime.arrays import Array
from bagwood.views import charts
from bagwood.views.shown import Shown
from bagwood.views.tabular import format_error

Source = Literal["oob", "cross-validated", "copies held out", "later rows", "nested", "held-out"]

# What stands before the word "error", and what after it.
_TITLES: dict[Source, tuple[str, str]] = {
    "oob": ("OOB", ""),
    "cross-validated": ("Cross-validated", ""),
    "copies held out": ("Held-out", ", with copies held out together"),
    "later rows": ("Held-out", " on later rows"),
    "nested": ("Nested", ""),
    "held-out": ("Held-out", ""),
}


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Evaluation(Shown):
    """How well a model does on rows that it has not seen.

    Attributes
    ----------
    error : float
        The share misclassified, or the mean squared error. It is the figure to believe, and the
        interval, the baseline and the metrics come from the same answers.
    error_source : str
        How it was measured: "oob", "cross-validated", "copies held out", "later rows" or "nested".
    later_error : float or None
        The error on the latest fifth of the rows, from a fit on the earlier ones. None with no date
        column and no sign of time order.
    time_column : str or None
        The date column that told which rows are later. None if the order of the rows did.
    error_interval : tuple of two floats
        At 95%.
    baseline_error : float
        Of always guessing the commonest class, or the mean.
    metrics : dict
        Accuracy, AUC, the Brier score and the recalls; or RMSE, MAE and R².
    confusion, classes : array or None
        Weighted counts, as true classes by predicted classes; and the classes.
    actual, predicted : array
        For the rows that were scored. A class is given by its position.
    chose_settings : bool
        Whether the rows that score the model also chose its settings, as in a tuned forest.
    warnings : list of str
        Reasons to distrust the error.
    """

    error: float
    error_source: Source
    later_error: float | None = None
    time_column: str | None = None
    error_interval: tuple[float, float]
    baseline_error: float
    metrics: dict[str, float]
    confusion: Array | None
    classes: Array | None
    actual: Array
    predicted: Array
    chose_settings: bool = False
    warnings: list[str] = dataclasses.field(default_factory=list)

    def format_error(self, error: float) -> str:
        """An error as this result prints it: a percentage for classes, and else a rounded number."""
        return format_error(error, self.classes is not None)

    def _title(self, what: str) -> str:
        before, after = _TITLES[self.error_source]
        return f"{before} {what}{after}"

    def _heading(self) -> str:
        error, low, high, baseline = map(
            self.format_error, (self.error, *self.error_interval, self.baseline_error)
        )
        what, guess = (
            ("mean squared error", "the mean") if self.classes is None else ("error", "the commonest class")
        )
        return (
            f"{self._title(what)}: {error} (95% interval {low} to {high}). "
            f"Always guessing {guess} gives {baseline}."
        )

    def _figures(self) -> dict[str, float]:
        low, high = self.error_interval
        return {
            "error": self.error,
            "error_low": low,
            "error_high": high,
            "baseline_error": self.baseline_error,
        } | ({} if self.later_error is None else {"later_error": self.later_error})

    def to_dict(self) -> dict[str, list[Any]]:
        figures = self._figures() | self.metrics
        return {"figure": list(figures), "value": list(figures.values())}

    @property
    def _has_two_errors(self) -> bool:
        """Whether there is one for the table's own dates, and one for later dates."""
        return self.time_column is not None and self.error_source != "later rows"

    def _remarks(self) -> list[str]:
        """What else to know of the error, short of a warning."""
        remarks = []
        if self._has_two_errors:
            remarks.append(
                f"Error on later rows: {self.format_error(self.later_error or 0.0)}, for the latest fifth by "
                f"{self.time_column!r}, from a fit on the earlier ones. Expect that error for later dates, "
                "and the first for dates within the table's."
            )
        if self.chose_settings and self.error_source != "later rows":
            remarks.append("The rows that score the model also chose its settings.")
        return remarks

    def _notes(self) -> list[str]:
        return [*self._remarks(), *(f"Warning: {warning}" for warning in self.warnings)]

    def plot_predictions(self, ax: Any = None) -> Any:
        """The confusion matrix, or predicted against actual."""
        if self.confusion is None or self.classes is None:
            return charts.predicted_against_actual(ax, self.actual, self.predicted)
        return charts.confusion_matrix(ax, self.confusion, self.classes)

    def plot(self, ax: Any = None) -> Any:
        return self.plot_predictions(ax)


def answers_of(model: Any, X: Any) -> Array:
    """Class probabilities, or predictions."""
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def error_interval(held_out: HeldOut) -> tuple[float, float]:
    """Wilson's interval for a share. For squared errors, which are skewed, one on a log scale."""
    error, errors = held_out.error, held_out.errors
    spread, n_units = standard_error(errors, held_out.relative_weights, held_out.groups)
    if n_units < 1.5:
        return 0.0, math.inf if held_out.classes is None else 1.0
    t = float(stdtrit(n_units - 1, 0.975))
    if held_out.classes is None:
        factor = math.exp(t * spread / error) if error else 1.0
        return error / factor, error * factor
    # The number of independent rows that would give this standard error, and never more than there are.
    n_scored = int(np.count_nonzero(held_out.is_scored))
    n_rows = min(error * (1 - error) / spread**2, n_scored) if 0 < error < 1 and spread else n_units
    middle = (error + t * t / (2 * n_rows)) / (1 + t * t / n_rows)
    reach = t * math.sqrt(error * (1 - error) / n_rows + t * t / (4 * n_rows**2)) / (1 + t * t / n_rows)
    return max(0.0, min(middle - reach, error)), min(1.0, max(middle + reach, error))


def _auc(shares: Array, is_own: Array, weights: Array, all_own: float, all_others: float) -> float:
    """The chance that a row of a class has a higher share of it than another row has. A tie is half.

    The rows are those with any share. The rest of the two total weights has a share of 0.
    """
    levels, places = np.unique(shares, return_inverse=True)
    others, own = np.bincount(2 * places + is_own, weights, 2 * len(levels)).reshape(-1, 2).T
    others, own = np.append(all_others - others.sum(), others), np.append(all_own - own.sum(), own)
    return float((own / all_own * (others.cumsum() - others / 2) / all_others).sum())


def _mean_auc(shares: Array, target: Array, weights: Array) -> float:
    """Each class against the rest. Of many classes most shares are 0, and those need no sorting."""
    totals, has_share, aucs = np.bincount(target, weights), np.ascontiguousarray((shares > 0).T), []
    present = np.flatnonzero(totals)
    for label in present if len(present) > 2 else present[1:]:  # Of two, the second tells all.
        rows, all_others = np.flatnonzero(has_share[label]), np.delete(totals, label).sum()
        aucs.append(
            _auc(shares[rows, label], target[rows] == label, weights[rows], totals[label], all_others)
        )
    return float(np.mean(aucs)) if aucs else math.nan


def _class_metrics(
    shares: Array, target: Array, weights: Array, confusion: Array, classes: Array
) -> dict[str, float]:
    totals = confusion.sum(axis=1)
    present = np.flatnonzero(totals)
    recalls = confusion.diagonal()[present] / totals[present]
    metrics = {
        "accuracy": confusion.trace() / totals.sum(),
        "balanced_accuracy": recalls.mean(),
        "auc": _mean_auc(shares, target, weights),
        "brier": weighted_mean(squared_losses(shares, target), weights),
    }
    metrics |= {f"recall_{label}": recall for label, recall in zip(classes[present], recalls, strict=True)}
    return {name: float(value) for name, value in metrics.items()}


def evaluate(held_out: HeldOut, source: Source, baseline: float | None = None) -> Evaluation:
    """Score class shares or predictions. Rows whose answer is NaN, or that have no weight, are left out."""
    scored, classes = held_out.is_scored, held_out.classes
    n_classes = 0 if classes is None else len(classes)
    # Shares of many classes are too large to copy for nothing.
    answers = held_out.answers if n_classes and scored.all() else held_out.answers[scored]
    target, weights = held_out.target[scored], held_out.relative_weights[scored]
    if classes is None:
        predicted, confusion = answers, None
        metrics = {
            "rmse": math.sqrt(held_out.error),
            "mae": weighted_mean(np.abs(target - answers), weights),
            "r2": score_numbers(answers, target, weights, None).score,
        }
    else:
        predicted = answers.argmax(axis=1)
        given_weights = None if held_out.weights is None else held_out.weights[scored]
        cells = target * np.int64(n_classes) + predicted
        confusion = np.bincount(cells, given_weights, n_classes**2).reshape(n_classes, -1)
        metrics = _class_metrics(answers, target, weights, confusion, classes)
    return Evaluation(
        error=held_out.error,
        error_source=source,
        error_interval=error_interval(held_out),
        baseline_error=baseline_error(target, weights, n_classes) if baseline is None else baseline,
        metrics=metrics,
        confusion=confusion,
        classes=None if classes is None else classes.copy(),
        actual=target,
        predicted=predicted,
    )
