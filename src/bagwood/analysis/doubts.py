"""Reasons to distrust an estimate of the error, each with what to do about it."""

from collections.abc import Iterator

import numpy as np

from bagwood.analysis.duplicates import find_duplicates
from bagwood.analysis.leaks import find_leaks
from bagwood.analysis.row_order import neighbour_correlation, share_of_near_copies
from bagwood.analysis.scoring import Evaluation, squared_losses
from bagwood.models.out_of_bag import weighted_mean
from bagwood.runtime.compiling import Array
from bagwood.tables.training import TrainingTable
from bagwood.trees.ballots import Replay

# How much of each it takes to speak up.
_NEIGHBOUR_CORRELATION = 0.25
_SHARE_OF_LOSS_FROM_FEW_MEMBERS = 0.12


def doubts_about_table(table: TrainingTable, n_jobs: int | None) -> Iterator[str]:
    if duplicates := find_duplicates(table):
        names = ", ".join(repr(table.schema.display_names[column]) for column in duplicates.identifiers)
        yield (
            f"{duplicates.share:.0%} of the rows are duplicates of other "
            f"rows{names and ', but for '}{names}. "
            "A row is easy to predict when its copy was learnt, so the error may be too low. Drop the "
            "duplicates, or give each set of them one group."
        )
    elif share := share_of_near_copies(table, n_jobs):
        yield (
            f"In row order, {share:.0%} of the rows are near-copies of the one before, as in a time series "
            "or repeated measurements. A quick forest does much worse when they are left out together, so "
            "the error may be too low. Test on later rows, or put related rows in groups."
        )
    for column in find_leaks(table, n_jobs):
        yield (
            f"{table.schema.title(column)} alone gives the target away. If it is worked out from the "
            "target, or is not known when you need a prediction, it is a leak: drop it."
        )


def doubts_about_answers(answers: Array, table: TrainingTable, scores: Evaluation) -> Iterator[str]:
    if (correlation := neighbour_correlation(answers, table)) > _NEIGHBOUR_CORRELATION:
        yield (
            f"Residuals are correlated in row order ({correlation:.2f} between neighbours), as in a time "
            "series or rows from one place or subject. The error on new data may be much higher. Test on "
            "later rows, or put related rows in groups."
        )
    if scores.confusion is not None and scores.classes is not None:
        missed = scores.classes[scores.confusion.any(axis=1) & ~scores.confusion.any(axis=0)]
        if len(missed):
            names = ", ".join(map(repr, missed[:5].tolist())) + (
                f" and {len(missed) - 5} more" if len(missed) > 5 else ""
            )
            yield (
                f"The class{'es' * (len(missed) > 1)} {names} {'are' if len(missed) > 1 else 'is'} never "
                "predicted. The error hides that of a rare class. Set class_weight='balanced', or use the "
                "probabilities."
            )
    if scores.error_interval[1] >= scores.baseline_error:
        guess = "the mean" if scores.classes is None else "the commonest class"
        yield (
            f"The model is no better than the baseline of always guessing {guess}, within the uncertainty. "
            "Look for better features or more rows"
            + ("." if scores.classes is None else "; with uneven classes, judge it by its AUC.")
        )


def too_few_members(votes: Replay, table: TrainingTable) -> Iterator[str]:
    """Half the members add twice the noise, so the halves' extra loss is what the noise costs the whole."""
    weights = table.unit_weights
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
        yield f"There are too few trees or members ({len(votes.curve)}): {why}. Raise n_estimators."
