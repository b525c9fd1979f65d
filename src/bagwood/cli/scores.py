"""An evaluation as a few plain lines, or as JSON."""

import math
from typing import TYPE_CHECKING, Any

from bagwood.cli.terminal import say
from bagwood.cli.threshold import decision_as_json
from bagwood.views.tabular import format_number

if TYPE_CHECKING:
    from bagwood.analysis.evaluation.metrics import Evaluation

_METRIC_NAMES = {
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "mae": "MAE",
    "r2": "R2",
    "concordance": "Harrell's C",
    "integrated_brier": "integrated Brier score",
    "baseline_integrated_brier": "that of one Kaplan-Meier curve",
}


def describe_purpose(task: str | None, target: str | None) -> str:
    return f"the times in {target}" if task == "survival" else f"the {task} of {target}"


def print_scores(scores: "Evaluation") -> None:
    from bagwood.analysis.evaluation.metrics import (
        THRESHOLD_AND_ERROR,
        error_title,
        remarks_on,
        units_of,
        what_it_catches,
    )

    units = units_of(scores)
    error = scores.format_error(scores.error)
    low, high = map(scores.format_error, scores.error_interval)
    baseline = scores.format_error(scores.baseline_error)
    metrics = [
        f"{title} {format_number(scores.metrics[name])}"
        for name, title in _METRIC_NAMES.items()
        if not math.isnan(scores.metrics.get(name, math.nan))
    ]
    say(
        *what_it_catches(scores),
        f"{error_title(scores)}: {error} {units.unit} (95% interval {low} to {high}).",
        f"Baseline: {baseline}, from {units.guess}.{THRESHOLD_AND_ERROR if scores.decision else ''}",
        f"{', '.join(metrics)}.",
        *remarks_on(scores),
    )


def scores_as_json(scores: "Evaluation") -> dict[str, Any]:
    from bagwood.analysis.evaluation.oob_evaluation import OOBEvaluation

    result = {
        "error": scores.error,
        "error_interval": scores.error_interval,
        "error_source": scores.error_source,
        "later_error": scores.later_error,
        "baseline_error": scores.baseline_error,
        "metrics": scores.metrics,
        "classes": scores.classes,
        "confusion": scores.confusion,
        **decision_as_json(scores.decision),
    }
    if isinstance(scores, OOBEvaluation):
        result["oob_error"] = scores.oob_error
    return result
