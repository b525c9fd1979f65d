"""Score answers for rows that a model has not seen: the error, its uncertainty, and the usual metrics."""

import dataclasses
import math
from typing import Any

import numpy as np
from scipy.special import stdtrit

from bagwood.models.out_of_bag import baseline_error, row_errors, score_numbers, weighted_mean
from bagwood.runtime.compiling import Array
from bagwood.tables.training import TrainingTable
from bagwood.views import charts
from bagwood.views.shown import Shown
from bagwood.views.tabular import format_number


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Shown):
    """How well a model does on rows that it has not seen.

    Attributes
    ----------
    error : float
        The share misclassified, or the mean squared error.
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
    warnings : list of str
        Reasons to distrust the error.
    """

    error: float
    error_interval: tuple[float, float]
    baseline_error: float
    metrics: dict[str, float]
    confusion: Array | None
    classes: Array | None
    actual: Array
    predicted: Array
    warnings: list[str]

    _SOURCE = "Held-out"

    def format_error(self, error: float) -> str:
        """An error as this result prints it: a percentage for classes, and else a rounded number."""
        return format_number(error) if self.classes is None else f"{error:z.2%}"

    def _heading(self) -> str:
        error, low, high, baseline = map(
            self.format_error, (self.error, *self.error_interval, self.baseline_error)
        )
        what, guess = (
            ("mean squared error", "the mean") if self.classes is None else ("error", "the commonest class")
        )
        return (
            f"{self._SOURCE} {what}: {error} (95% interval {low} to {high}). "
            f"Always guessing {guess} gives {baseline}."
        )

    def _figures(self) -> dict[str, float]:
        low, high = self.error_interval
        return {
            "error": self.error,
            "error_low": low,
            "error_high": high,
            "baseline_error": self.baseline_error,
        }

    def to_dict(self) -> dict[str, list[Any]]:
        figures = self._figures() | self.metrics
        return {"figure": list(figures), "value": list(figures.values())}

    def _notes(self) -> list[str]:
        return [f"Warning: {warning}" for warning in self.warnings]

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


def no_answers(table: TrainingTable) -> Array:
    """Room for the answers for every row, all NaN."""
    return np.full((len(table.target), table.n_classes) if table.n_classes else len(table.target), np.nan)


def standard_error(errors: Array, weights: Array, groups: Array | None) -> tuple[float, float]:
    """That of the rows' mean error, with groups as the units; and how many equal units they are worth."""
    scored = (weights > 0) & ~np.isnan(errors)
    if not scored.any():
        return 0.0, 0.0
    errors, weights = errors[scored], weights[scored] / weights[scored].sum()
    mean = (weights * errors).sum()
    # As shares of the mean, so that no square overflows.
    pulls = weights * (errors / mean - 1 if mean else errors)
    if groups is not None:
        pulls, weights = np.bincount(groups[scored], pulls), np.bincount(groups[scored], weights)
    n_units = np.count_nonzero(weights)
    variance = (pulls**2).sum() * n_units / (n_units - 1) if n_units > 1 else math.inf
    spread = math.sqrt(variance) * abs(mean or 1.0) if errors.any() else 0.0
    return float(spread), float(1 / (weights**2).sum())


def error_interval(error: float, errors: Array, table: TrainingTable) -> tuple[float, float]:
    """Wilson's interval for a share. For squared errors, which are skewed, one on a log scale."""
    spread, n_units = standard_error(errors, table.unit_weights, table.groups)
    if n_units < 1.5:
        return 0.0, math.inf if table.classes is None else 1.0
    t = float(stdtrit(n_units - 1, 0.975))
    if table.classes is None:
        factor = math.exp(t * spread / error) if error else 1.0
        return error / factor, error * factor
    # The number of independent rows that would give this standard error, and never more than there are.
    n_rows = min(error * (1 - error) / spread**2, len(errors)) if 0 < error < 1 and spread else n_units
    middle = (error + t * t / (2 * n_rows)) / (1 + t * t / n_rows)
    reach = t * math.sqrt(error * (1 - error) / n_rows + t * t / (4 * n_rows**2)) / (1 + t * t / n_rows)
    return max(0.0, min(middle - reach, error)), min(1.0, max(middle + reach, error))


def squared_losses(answers: Array, target: Array) -> Array:
    """By row, the Brier score summed over classes, or the squared error."""
    if answers.ndim == 1:
        return row_errors(answers, target)
    return np.maximum(
        np.einsum("ij,ij->i", answers, answers) - 2 * answers[np.arange(len(target)), target] + 1, 0
    )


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


def evaluate_answers(answers: Array, table: TrainingTable) -> Evaluation:
    """Score class shares or predictions. Rows whose answer is NaN, or that have no weight, are left out."""
    errors, weights = row_errors(answers, table.target), table.unit_weights
    error, scored = weighted_mean(errors, weights), (weights > 0) & ~np.isnan(errors)
    interval = error_interval(error, errors, table)
    # Shares of many classes are too large to copy for nothing.
    answers = answers if table.n_classes and scored.all() else answers[scored]
    target, weights = table.target[scored], weights[scored]
    baseline = baseline_error(target, weights, table.n_classes)
    if table.classes is None:
        r2 = score_numbers(answers, target, weights, None).score
        metrics = {
            "rmse": math.sqrt(error),
            "mae": weighted_mean(np.abs(target - answers), weights),
            "r2": r2,
        }
        return Evaluation(error, interval, baseline, metrics, None, None, target, answers, [])
    n_classes, predicted = table.n_classes, answers.argmax(axis=1)
    given_weights = None if table.weights is None else table.weights[scored]
    confusion = np.bincount(target * np.int64(n_classes) + predicted, given_weights, n_classes**2).reshape(
        n_classes, -1
    )
    metrics = _class_metrics(answers, target, weights, confusion, table.classes)
    return Evaluation(error, interval, baseline, metrics, confusion, table.classes, target, predicted, [])
