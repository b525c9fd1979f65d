"""An evaluation as a few plain lines, or as JSON."""

import math
from typing import TYPE_CHECKING, Any

from bagwood.cli.terminal import say
from bagwood.views.tabular import format_number

if TYPE_CHECKING:
    from bagwood.analysis.evaluation.metrics import Evaluation

_METRIC_NAMES = {
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
}


def print_scores(scores: "Evaluation") -> None:
    error, low, high, baseline = map(
        scores.format_error, (scores.error, *scores.error_interval, scores.baseline_error)
    )
    unit, guess = (
        ("mean squared", "the mean")
        if scores.classes is None
        else ("of rows misclassified", "the commonest class")
    )
    metrics = (
        f"{title} {format_number(scores.metrics[name])}"
        for name, title in _METRIC_NAMES.items()
        if not math.isnan(scores.metrics.get(name, math.nan))
    )
    say(
        f"{scores._title('error')}: {error} {unit} (95% interval {low} to {high}).",
        f"Baseline: {baseline}, from always guessing {guess}.",
        f"{', '.join(metrics)}.",
        *scores._remarks(),
    )


def scores_as_json(scores: "Evaluation") -> dict[str, Any]:
    return {
        "error": scores.error,
        "error_interval": scores.error_interval,
        "error_source": scores.error_source,
        "later_error": scores.later_error,
        "baseline_error": scores.baseline_error,
        "metrics": scores.metrics,
        "classes": scores.classes,
        "confusion": scores.confusion,
    } | ({"oob_error": scores.oob_error} if hasattr(scores, "oob_error") else {})
