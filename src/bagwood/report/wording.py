"""A page's sentences and tables of figures, in words that need no statistics."""

import math
from typing import Any

from bagwood.analysis.cross_validation import CrossValidation
from bagwood.analysis.scoring import Evaluation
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


def percent(share: float) -> str:
    """One decimal, or as many as keep a small error from reading as none."""
    return f"{share:.1%}" if share == 0 or share >= 0.001 else f"{100 * share:.2g}%"


def plain_error(error: float, has_classes: bool) -> str:
    """A share, or the root of a mean squared error, which has the target's units."""
    return percent(error) if has_classes else format_number(math.sqrt(error))


def verdict(evaluation: Evaluation) -> str:
    """The error, its uncertainty and the baseline."""
    has_classes = evaluation.classes is not None
    error, low, high, baseline = (
        plain_error(figure, has_classes)
        for figure in (evaluation.error, *evaluation.error_interval, evaluation.baseline_error)
    )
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
    if not isinstance(evaluation, CrossValidation):
        return "The error is out of bag (OOB): each row was judged only by the members that did not learn it."
    words = (
        f"The error is cross-validated: the rows were cut into {evaluation.n_folds} folds, and a fold was "
        "judged by a copy of the model that learnt only the others."
    )
    if evaluation.n_folds_scored < evaluation.n_folds:
        words += f" The table is large, so {evaluation.n_folds_scored} of the folds sufficed."
    return words


def figures_of(evaluation: Evaluation) -> dict[str, str]:
    figures = {"Mean squared error": format_number(evaluation.error)} if evaluation.classes is None else {}
    return figures | {
        _METRICS[name]: percent(value) if name.endswith("accuracy") else format_number(value)
        for name, value in evaluation.metrics.items()
        if name in _METRICS and not math.isnan(value)
    }


def selection_verdict(selector: Any, has_classes: bool) -> str:
    kept = f"The selection keeps {selector.support_.sum():,} of the {selector.n_features_in_:,} columns."
    if selector.nested_error_ is None:
        return f"{kept} Its error on new rows was not measured, since it was run without folds."
    error = plain_error(selector.nested_error_, has_classes)
    if has_classes:
        return f"{kept} A model chosen this way is wrong on {error} of the rows that it has not seen."
    return (
        f"{kept} On rows that it has not seen, a model chosen this way is typically off by {error} (root mean "
        "squared error)."
    )


def names_lost(before: list[str], after: list[str]) -> str:
    kept = set(after)
    lost = [format_cell(name) for name in before if name not in kept]
    return ", ".join(lost) if len(lost) <= _NAMES_LISTED else f"{len(lost):,} columns"


def python_to_repeat(model: Any, last_line: str) -> str:
    """The fit as code, with the seed that was drawn if none was given."""
    training = getattr(model._fitted, "training", None)
    settings = model.get_params(deep=False)
    if training is not None:
        settings["random_state"] = training.seed
    roles = {"sample_weight": "weights", "groups": "groups"}
    given = "".join(
        f", {argument}={name}" for argument, name in roles.items() if getattr(training, name, None) is not None
    )
    call = " ".join(line.strip() for line in type(model)(**settings).__repr__(100_000).splitlines())
    return f"model = bagwood.{call}\nmodel.fit(X, y{given})\n{last_line}"
