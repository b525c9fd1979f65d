"""An estimate of the error as an evaluation, with the reasons to distrust it and what to do about each."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from bagwood.analysis.diagnostics.target_leakage import find_leaks
from bagwood.analysis.evaluation.error_estimate import Estimate
from bagwood.analysis.evaluation.metrics import Evaluation, evaluate, units_of
from bagwood.models.held_out import weighted_mean
from bagwood.models.params.decision import Decision, threshold_of
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import argument
from bagwood.tables.training.table import TrainingTable
from bagwood.views.text import some_names

# There are too few members if their noise is more than this fraction of the loss.
_MOST_NOISE = 0.12
# A loss under this fraction of the target's variance is all noise, and nothing to worry about.
_NEGLIGIBLE_LOSS = 1e-3


def evaluate_estimate(estimate: Estimate[Any], n_jobs: int | None) -> Evaluation:
    """The figures all come from the predictions that are to be believed."""
    believed = estimate.believed
    scores = evaluate(believed.held_out, believed.source, believed.baseline_error, estimate.decision)
    later = (
        None if estimate.later is None else estimate.later.held_out.cut_at(threshold_of(estimate.decision))
    )
    return dataclasses.replace(
        scores,
        later_error=None if later is None else later.error,
        time_column=estimate.time_column,
        warnings=[
            *estimate.warnings,
            *_warnings_about_leaks(estimate.table, n_jobs),
            *warnings_about_scores(scores),
        ],
    )


def _warnings_about_leaks(table: TrainingTable, n_jobs: int | None) -> Iterator[str]:
    for column in find_leaks(table, n_jobs):
        yield (
            f"{table.schema.title(column)} alone gives the target away. If it is worked out from the "
            "target, or is not known when you need a prediction, it is a leak: "
            + argument("drop", in_python="drop it")
            + "."
        )


def warnings_about_decision(decision: Decision) -> Iterator[str]:
    """A threshold makes more mistakes on purpose, so the baseline's error is no test of it."""
    prevalence = decision.caught + decision.missed
    if prevalence and not decision.flagged:
        yield f"The threshold flags no row, so {str(decision.positive)!r} is never predicted."
    elif decision.threshold == 0:
        yield (
            "Only flagging every row meets the demand, so the model decides nothing. Ask for less, or take a "
            "model with finer probabilities, such as boosting."
        )
    elif prevalence and decision.precision_interval[0] <= prevalence:
        yield "On these rows the threshold is no better than flagging at random, within the uncertainty."


def warnings_about_scores(scores: Evaluation) -> Iterator[str]:
    if scores.decision is not None:
        yield from warnings_about_decision(scores.decision)
        return
    if scores.confusion is not None and scores.classes is not None:
        occurs = scores.confusion.any(axis=1)
        is_predicted = scores.confusion.any(axis=0)
        if missed := scores.classes[occurs & ~is_predicted].tolist():
            names = some_names(missed)
            subject = f"The classes {names} are" if len(missed) > 1 else f"The class {names} is"
            advice = "Fit a forest with " + argument("class_weight", "balanced")
            if len(scores.classes) == 2:
                advice = "Choose a threshold with " + argument("recall", in_python="with_threshold")
            yield (
                f"{subject} never predicted. The error hides that of a rare class. "
                + advice
                + ", or use the probabilities."
            )
    _, highest_error = scores.error_interval
    if highest_error >= scores.baseline_error:
        ending = "." if scores.classes is None else "; with uneven classes, judge it by its AUC."
        yield (
            f"The model is no better than the baseline of {units_of(scores).guess}, within "
            f"the uncertainty. Look for better features or more rows{ending}"
        )


def warnings_about_members(
    losses: Array, half_losses: Array, n_members: int, table: TrainingTable
) -> Iterator[str]:
    """`losses` has each row's squared loss, and `half_losses` the same for each half of the members."""
    unscored = list(warnings_about_unscored_rows(losses, n_members, table))
    yield from unscored
    if not unscored and _is_still_falling(losses, half_losses, table):
        yield _too_few_members(n_members, "the error is still falling")


def warnings_about_unscored_rows(by_row: Array, n_members: int, table: TrainingTable) -> Iterator[str]:
    n_unscored = np.count_nonzero(np.isnan(by_row) & (table.relative_weights > 0))
    if n_unscored:
        yield _too_few_members(n_members, f"{n_unscored:,} rows were in every bag and are not scored")


def _too_few_members(n_members: int, reason: str) -> str:
    return (
        f"There are too few trees or members ({n_members}): {reason}. Raise " + argument("n_estimators") + "."
    )


def _is_still_falling(losses: Array, half_losses: Array, table: TrainingTable) -> bool:
    """Half the members have twice the noise, so the halves' extra loss is what the noise costs the whole."""
    weights = table.relative_weights
    loss = weighted_mean(losses, weights)
    noise = weighted_mean(half_losses.ravel(), np.tile(weights, 2)) - loss
    variance = 1.0 if table.n_classes else float(np.var(table.target[weights > 0]))
    return noise > _MOST_NOISE * loss + _NEGLIGIBLE_LOSS * variance
