"""An estimate of the error as an evaluation, with the reasons to distrust it and what to do about each."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from bagwood.analysis.diagnostics.target_leakage import find_leaks
from bagwood.analysis.evaluation.error_estimate import Estimate
from bagwood.analysis.evaluation.metrics import Evaluation, evaluate
from bagwood.models.held_out import squared_losses, weighted_mean
from bagwood.runtime.messages import argument
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.error_curve import OOBStatistics
from bagwood.views.text import some_names

_SHARE_OF_LOSS_FROM_FEW_MEMBERS = 0.12


def evaluate_estimate(estimate: Estimate[Any], n_jobs: int | None) -> Evaluation:
    """The figures all come from the answers that are to be believed."""
    believed = estimate.believed
    scores = evaluate(believed.held_out, believed.source, believed.baseline_error)
    return dataclasses.replace(
        scores,
        later_error=None if estimate.later is None else estimate.later.held_out.error,
        time_column=estimate.time_column,
        warnings=[
            *estimate.warnings,
            *_doubts_about_columns(estimate.table, n_jobs),
            *doubts_about_scores(scores),
        ],
    )


def _doubts_about_columns(table: TrainingTable, n_jobs: int | None) -> Iterator[str]:
    for column in find_leaks(table, n_jobs):
        yield (
            f"{table.schema.title(column)} alone gives the target away. If it is worked out from the "
            "target, or is not known when you need a prediction, it is a leak: "
            + argument("drop", in_python="drop it")
            + "."
        )


def doubts_about_scores(scores: Evaluation) -> Iterator[str]:
    if scores.confusion is not None and scores.classes is not None:
        missed = scores.classes[scores.confusion.any(axis=1) & ~scores.confusion.any(axis=0)]
        if len(missed):
            names = some_names(missed.tolist())
            yield (
                f"The class{'es' * (len(missed) > 1)} {names} {'are' if len(missed) > 1 else 'is'} never "
                "predicted. The error hides that of a rare class. Set "
                + argument("class_weight", "balanced")
                + ", or use the probabilities."
            )
    if scores.error_interval[1] >= scores.baseline_error:
        guess = "the mean" if scores.classes is None else "the commonest class"
        yield (
            f"The model is no better than the baseline of always guessing {guess}, within the uncertainty. "
            "Look for better features or more rows"
            + ("." if scores.classes is None else "; with uneven classes, judge it by its AUC.")
        )


def too_few_members(votes: OOBStatistics, table: TrainingTable) -> Iterator[str]:
    """Half the members add twice the noise, so the halves' extra loss is what the noise costs the whole."""
    weights = table.relative_weights
    whole, *halves = (squared_losses(means, table.target) for means in (votes.means, *votes.half_means))
    n_unscored = np.count_nonzero(np.isnan(whole) & (weights > 0))
    loss = weighted_mean(whole, weights)
    half_loss = weighted_mean(np.concatenate(halves), np.tile(weights, 2))
    # Next to no loss is all noise, and nothing to worry about.
    floor = 1e-3 * (1.0 if table.n_classes else float(np.var(table.target[weights > 0])))
    if n_unscored or half_loss - loss > _SHARE_OF_LOSS_FROM_FEW_MEMBERS * loss + floor:
        why = (
            f"{n_unscored:,} rows were in every bag and are not scored"
            if n_unscored
            else "the error is still falling"
        )
        yield (
            f"There are too few trees or members ({len(votes.curve)}): {why}. Raise "
            + argument("n_estimators")
            + "."
        )
