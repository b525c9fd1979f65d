"""A page's sentences and tables of figures, in words that need no statistics."""

import math
from typing import Any

from bagwood.analysis.evaluation.cross_validation import CrossValidation
from bagwood.analysis.evaluation.metrics import (
    THRESHOLD_AND_ERROR,
    Evaluation,
    has_two_errors,
    scored_rows_chose_settings,
    units_of,
    what_it_catches,
)
from bagwood.analysis.selection.base import Selector
from bagwood.views.error_units import ErrorUnits
from bagwood.views.tabular import format_cell, format_number

_NAMES_LISTED = 4
_METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Mean accuracy of the classes",
    "auc": "Area under the ROC curve",
    "brier": "Brier score, summed over the classes (0 to 2)",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
    "r2": "R², the share of variance explained",
    "concordance": "Harrell's C, the share of pairs in the right order",
    "integrated_brier": "Integrated Brier score of the curves (0 to 1)",
    "baseline_integrated_brier": "The same for one Kaplan-Meier curve",
}
_SOURCES = {
    "held-out": "The error is that of the saved model on the rows of this file.",
    "oob": "The error is out of bag (OOB): each row was judged only by the members that did not learn it.",
    "copies held out": "The table holds copies, so each row was judged with its copies held out too.",
    "later rows": "The rows are in time order, so the error is that on later rows: the latest fifth was "
    "judged by a fit on the earlier ones.",
    "nested": "The error is nested: what the model chose by its errors was chosen again on parts of the "
    "table, and judged on the rows that took no part in it.",
}


def share(fraction: float) -> str:
    return "-" if math.isnan(fraction) else f"{fraction:.1%}"


def opening(evaluation: Evaluation) -> str:
    """With a threshold or a rare class, what the model catches. The error alone would hide that."""
    return " ".join(what_it_catches(evaluation))


def verdict(evaluation: Evaluation) -> str:
    """The error, its uncertainty and the baseline."""
    units = units_of(evaluation)
    low, high = map(units.format, evaluation.error_interval)
    return (
        f"On rows that it has not seen, the model is {_outcome(units, evaluation.error)} "
        f"({_measure(units)}95% interval {low} to "
        f"{high}), against {units.format(evaluation.baseline_error)} for the baseline of {units.guess}."
        f"{THRESHOLD_AND_ERROR if evaluation.decision else ''}"
    )


def _outcome(units: ErrorUnits, error: float) -> str:
    return units.outcome.format(units.format(error))


def _measure(units: ErrorUnits) -> str:
    return f"{units.name}; " if units.is_squared else ""


def source_of_error(evaluation: Evaluation) -> str:
    words = _SOURCES.get(evaluation.error_source, "")
    if isinstance(evaluation, CrossValidation) and evaluation.error_source != "later rows":
        folds = (
            f"The error is cross-validated: the rows were cut into {evaluation.n_folds} folds, and a fold "
            "was judged by a copy of the model that learnt only the others."
        )
        if evaluation.n_folds_scored < evaluation.n_folds:
            folds += f" The table is large, so {evaluation.n_folds_scored} of the folds sufficed."
        words = f"{folds} {words}"
    if scored_rows_chose_settings(evaluation):
        words += " The same rows chose its settings."
    if evaluation.decision is not None and evaluation.error_source != "held-out":
        words += " The same predictions chose the threshold."
    return words.strip()


def later_verdict(evaluation: Evaluation) -> str | None:
    """The error for later dates, where the verdict is for dates within the table's."""
    if not has_two_errors(evaluation):
        return None
    outcome = _outcome(units_of(evaluation), evaluation.later_error or 0.0)
    return (
        f"That holds for dates within the table's. On later rows it is {outcome}: that is for the latest "
        f"fifth by {format_cell(evaluation.time_column)}, from a fit on the earlier rows."
    )


def figures_of(evaluation: Evaluation) -> dict[str, str]:
    return {
        _METRICS[name]: f"{value:.2%}" if name.endswith("accuracy") else format_number(value)
        for name, value in evaluation.metrics.items()
        if name in _METRICS and not math.isnan(value)
    }


def selection_verdict(selector: Selector[Any], units: ErrorUnits) -> str:
    kept = f"The selection keeps {selector.support_.sum():,} of the {selector.n_features_in_:,} columns."
    if selector.nested_error_ is None:
        return f"{kept} Its error on new rows was not measured, since it was run without folds."
    measure = f" ({units.name})" if units.is_squared else ""
    outcome = _outcome(units, selector.nested_error_)
    return f"{kept} On rows that it has not seen, a model chosen this way is {outcome}{measure}."


def names_lost(before: list[str], after: list[str]) -> str:
    kept = set(after)
    lost = [format_cell(name) for name in before if name not in kept]
    return ", ".join(lost) if len(lost) <= _NAMES_LISTED else f"{len(lost):,} columns"
