"""Score held-out predictions: the error, its interval, and the usual metrics."""

import dataclasses
import math
from typing import Any, Literal

import numpy as np

from bagwood.analysis.evaluation.confidence import error_interval
from bagwood.analysis.evaluation.threshold import score_decision
from bagwood.models.base import Classifier
from bagwood.models.ensemble.oob_error import score_numbers
from bagwood.models.held_out import HeldOut, baseline_error, task_of_target, weighted_mean
from bagwood.models.params.decision import Decision, describe_decision, threshold_of
from bagwood.runtime.arrays import Array
from bagwood.views import charts
from bagwood.views.error_units import ERROR_UNITS, ErrorUnits
from bagwood.views.shown import Shown

Source = Literal["oob", "cross-validated", "copies held out", "later rows", "nested", "held-out"]

THRESHOLD_AND_ERROR = (
    " A threshold trades one kind of mistake for another, so the error alone does not judge it."
)
# Classes are uneven if one has under this fraction of an even share.
_UNEVEN = 0.7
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
        The fraction misclassified, or the mean squared error. It is the figure to believe, and the
        interval, the baseline and the metrics come from the same predictions.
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
    decision : Decision or None
        How the model's threshold does on these rows. The error and the confusion matrix follow it too.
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
    decision: Decision | None = None
    chose_settings: bool = False
    warnings: list[str] = dataclasses.field(default_factory=list)

    def format_error(self, error: float) -> str:
        """An error as this result prints it: a percentage, or the root of a squared one."""
        return units_of(self).format(error)

    def _heading(self) -> str:
        units = units_of(self)
        low, high = map(units.format, self.error_interval)
        return (
            f"{error_title(self)}: {units.format(self.error)} {units.unit} (95% interval {low} to {high}). "
            f"{units.guess.capitalize()} gives {units.format(self.baseline_error)}."
        )

    def _figures(self) -> dict[str, float]:
        low, high = self.error_interval
        figures = {
            "error": self.error,
            "error_low": low,
            "error_high": high,
            "baseline_error": self.baseline_error,
        }
        if self.later_error is not None:
            figures["later_error"] = self.later_error
        return figures

    def to_dict(self) -> dict[str, list[Any]]:
        figures = self._figures() | self.metrics
        return {"figure": list(figures), "value": list(figures.values())}

    def _notes(self) -> list[str]:
        return [
            *(["The errors in the table are squared ones."] if units_of(self).is_squared else []),
            *what_it_catches(self),
            *remarks_on(self),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]

    def plot_predictions(self, ax: Any = None) -> Any:
        """The confusion matrix, or predicted against actual."""
        if self.confusion is None or self.classes is None:
            return charts.predicted_against_actual(ax, self.actual, self.predicted)
        return charts.confusion_matrix(ax, self.confusion, self.classes)

    def plot(self, ax: Any = None) -> Any:
        """As `plot_predictions`."""
        return self.plot_predictions(ax)


def error_title(evaluation: Evaluation) -> str:
    """With the words that say how it was measured, as in "OOB error"."""
    before, after = _TITLES[evaluation.error_source]
    return f"{before} error{after}"


def units_of(evaluation: Evaluation) -> ErrorUnits:
    return ERROR_UNITS[task_of_target(evaluation.actual, evaluation.classes)]


def has_two_errors(evaluation: Evaluation) -> bool:
    """Whether there is one for the table's own dates, and one for later dates."""
    return evaluation.time_column is not None and evaluation.error_source != "later rows"


def scored_rows_chose_settings(evaluation: Evaluation) -> bool:
    """The later rows do not, since the fit that predicts them is tuned on the earlier ones."""
    return evaluation.chose_settings and evaluation.error_source != "later rows"


def what_it_catches(evaluation: Evaluation) -> list[str]:
    """What to know before the error: what a threshold does, or else how a rare class fares."""
    if evaluation.decision is not None:
        return list(describe_decision(evaluation.decision))
    confusion = evaluation.confusion
    if confusion is None or evaluation.classes is None:
        return []
    totals = confusion.sum(axis=1)
    shares = totals / totals.sum()
    rare = np.flatnonzero((shares > 0) & (shares < _UNEVEN / np.count_nonzero(totals)))
    if not len(rare):
        return []
    worst = min(rare, key=lambda label: (confusion[label, label] / totals[label], totals[label]))
    name = repr(str(evaluation.classes[worst]))
    caught, total = confusion[worst, worst], totals[worst]
    if confusion.dtype.kind == "f":
        outcome = f"{caught / total:.1%} of the {name} rows by weight, and misses {1 - caught / total:.1%}"
    else:
        outcome = (
            f"{caught:,} of the {total:,} {name} rows ({caught / total:.1%}), and misses {total - caught:,}"
        )
    which = "the rare class" if len(rare) == 1 else f"the least caught of {len(rare):,} rare classes"
    return [f"The model catches {outcome}. That is {which}, with {shares[worst]:.1%} of the rows."]


def remarks_on(evaluation: Evaluation) -> list[str]:
    """What else to know of the error, short of a warning."""
    remarks = []
    if has_two_errors(evaluation):
        later_error = evaluation.format_error(evaluation.later_error or 0.0)
        remarks.append(
            f"Error on later rows: {later_error}, for the latest fifth by {evaluation.time_column!r}, from a "
            "fit on the earlier ones. Expect that error for later dates, and the first for dates within the "
            "table's."
        )
    if scored_rows_chose_settings(evaluation):
        remarks.append("The rows that score the model also chose its settings.")
    return remarks


def predictions_of(model: Any, X: Any) -> Array:
    """Class probabilities, or numbers."""
    return model.predict_proba(X) if isinstance(model, Classifier) else model.predict(X)


def evaluate(
    held_out: HeldOut, source: Source, baseline: float | None = None, decision: Decision | None = None
) -> Evaluation:
    """Rows whose prediction is NaN, or that have no weight, are left out. `decision` is the model's."""
    held_out = held_out.cut_at(threshold_of(decision))
    is_scored = held_out.is_scored
    classes = held_out.classes
    n_classes = 0 if classes is None else len(classes)
    target = held_out.target[is_scored]
    weights = held_out.relative_weights[is_scored]
    # Probabilities of many classes are too large to copy, so rows are selected from what they give.
    predicted = held_out.answers[is_scored]
    confusion = None
    if held_out.is_survival:
        metrics = {"concordance": 1 - held_out.error}
    elif classes is None:
        metrics = {
            "rmse": math.sqrt(held_out.error),
            "mae": weighted_mean(np.abs(target - predicted), weights),
            "r2": score_numbers(predicted, target, weights, None).score,
        }
    else:
        given_weights = None if held_out.weights is None else held_out.weights[is_scored]
        confusion = _confusion_matrix(target, predicted, given_weights, n_classes)
        metrics = _class_metrics(held_out, confusion, classes)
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
        decision=None if decision is None else score_decision(decision, held_out),
    )


def _confusion_matrix(target: Array, predicted: Array, weights: Array | None, n_classes: int) -> Array:
    cells = target * np.int64(n_classes) + predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, -1)


def _class_metrics(held_out: HeldOut, confusion: Array, classes: Array) -> dict[str, float]:
    totals = confusion.sum(axis=1)
    present = np.flatnonzero(totals)
    recalls = confusion.diagonal()[present] / totals[present]
    metrics = {
        "accuracy": confusion.trace() / totals.sum(),
        "balanced_accuracy": recalls.mean(),
        "auc": _mean_auc(held_out),
        "brier": held_out.mean(held_out.losses),
    }
    metrics |= {f"recall_{label}": recall for label, recall in zip(classes[present], recalls, strict=True)}
    return {name: float(value) for name, value in metrics.items()}


def _mean_auc(held_out: HeldOut) -> float:
    """Each class against the rest. Of many classes most probabilities are 0, and those need no sorting."""
    probabilities = held_out.predictions
    target = held_out.target
    weights = held_out.relative_weights
    is_scored = held_out.is_scored
    totals = np.bincount(target[is_scored], weights[is_scored])
    labels = np.flatnonzero(totals)
    if len(labels) <= 2:
        labels = labels[1:]  # Two classes have the same AUC, and one alone has none.
    is_nonzero = np.ascontiguousarray((probabilities > 0).T)
    aucs = []
    for label in labels:
        rows = np.flatnonzero(is_nonzero[label] & is_scored)
        auc = _auc(
            probabilities[rows, label],
            is_positive=target[rows] == label,
            weights=weights[rows],
            total_positive=totals[label],
            total_negative=np.delete(totals, label).sum(),
        )
        aucs.append(auc)
    return float(np.mean(aucs)) if aucs else math.nan


def _auc(
    probabilities: Array, is_positive: Array, weights: Array, total_positive: float, total_negative: float
) -> float:
    """The chance that a positive row has a higher probability than a negative one. A tie counts as half.

    The rows are those with a probability above 0. The rest of the two total weights is at 0.
    """
    distinct, ranks = np.unique(probabilities, return_inverse=True)
    # The weight of each kind of row at each distinct probability, from 0 up.
    negative, positive = np.bincount(2 * ranks + is_positive, weights, 2 * len(distinct)).reshape(-1, 2).T
    negative = np.append(total_negative - negative.sum(), negative)
    positive = np.append(total_positive - positive.sum(), positive)
    negative_below = negative.cumsum() - negative / 2
    return float((positive / total_positive * negative_below / total_negative).sum())
