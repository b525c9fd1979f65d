"""A page's sentences and tables of figures, in words that need no statistics."""

import math

from bagwood.analysis.evaluation.cross_validation import CrossValidation
from bagwood.analysis.evaluation.metrics import Evaluation, has_two_errors, scored_rows_chose_settings
from bagwood.analysis.selection.selector import OOBFeatureSelector
from bagwood.views.tabular import format_cell, format_number

_NAMES_LISTED = 4
_METRICS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Mean accuracy of the classes",
    "auc": "Area under the ROC curve",
    "brier": "Brier score",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
    "r2": "R², the share of variance explained",
}
_SOURCES = {
    "oob": "The error is out of bag (OOB): each row was judged only by the members that did not learn it.",
    "copies held out": "The table holds copies, so each row was judged with its copies held out too.",
    "later rows": "The rows are in time order, so the error is that on later rows: the latest fifth was "
    "judged by a fit on the earlier ones.",
    "nested": "The error is nested: what the model chose by its errors was chosen again on parts of the "
    "table, and judged on the rows that took no part in it.",
}


def percent(fraction: float) -> str:
    """One decimal, or as many as keep a small error from reading as none."""
    return f"{fraction:.1%}" if fraction == 0 or fraction >= 0.001 else f"{100 * fraction:.2g}%"


def plain_error(error: float, has_classes: bool) -> str:
    """A percentage, or the root of a mean squared error, which has the target's units."""
    return percent(error) if has_classes else format_number(math.sqrt(error))


def verdict(evaluation: Evaluation) -> str:
    """The error, its uncertainty and the baseline."""
    has_classes = evaluation.classes is not None
    error = plain_error(evaluation.error, has_classes)
    low, high = (plain_error(bound, has_classes) for bound in evaluation.error_interval)
    baseline = plain_error(evaluation.baseline_error, has_classes)
    if has_classes:
        return (
            f"The model is wrong on {error} of the rows that it has not seen (95% interval {low} to {high}), "
            f"against {baseline} for the baseline of always guessing the commonest class."
        )
    return (
        f"On rows that it has not seen, the model is typically off by {error} (root mean squared error; "
        f"95% interval {low} to {high}), against {baseline} for the baseline of always guessing the mean."
    )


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
    return words.strip()


def later_verdict(evaluation: Evaluation) -> str | None:
    """The error for later dates, where the verdict is for dates within the table's."""
    if not has_two_errors(evaluation):
        return None
    has_classes = evaluation.classes is not None
    error = plain_error(evaluation.later_error or 0.0, has_classes)
    outcome = f"wrong on {error}" if has_classes else f"typically off by {error}"
    return (
        f"That holds for dates within the table's. On later rows it is {outcome}: that is for the latest "
        f"fifth by {format_cell(evaluation.time_column)}, from a fit on the earlier rows."
    )


def figures_of(evaluation: Evaluation) -> dict[str, str]:
    figures = {"Mean squared error": format_number(evaluation.error)} if evaluation.classes is None else {}
    return figures | {
        _METRICS[name]: percent(value) if name.endswith("accuracy") else format_number(value)
        for name, value in evaluation.metrics.items()
        if name in _METRICS and not math.isnan(value)
    }


def selection_verdict(selector: OOBFeatureSelector, has_classes: bool) -> str:
    kept = f"The selection keeps {selector.support_.sum():,} of the {selector.n_features_in_:,} columns."
    if selector.nested_error_ is None:
        return f"{kept} Its error on new rows was not measured, since it was run without folds."
    error = plain_error(selector.nested_error_, has_classes)
    if has_classes:
        return f"{kept} A model chosen this way is wrong on {error} of the rows that it has not seen."
    return (
        f"{kept} On rows that it has not seen, a model chosen this way is typically off by {error} (root "
        "mean squared error)."
    )


def names_lost(before: list[str], after: list[str]) -> str:
    kept = set(after)
    lost = [format_cell(name) for name in before if name not in kept]
    return ", ".join(lost) if len(lost) <= _NAMES_LISTED else f"{len(lost):,} columns"
