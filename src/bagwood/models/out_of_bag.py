"""Score each training row by the members that left it out (Breiman 1996)."""

import warnings

import numpy as np

from bagwood.models.fitted import OutOfBag
from bagwood.runtime.compiling import Array
from bagwood.tables.training import TrainingTable
from bagwood.trees.planting import binary_unit
from bagwood.trees.votes import Votes


def scoring_weights(weights: Array | None, has_answer: Array) -> Array:
    """Each row's weight in an out-of-bag figure, the largest being at most 1."""
    return has_answer * (1.0 if weights is None else weights / weights.max())


def score_out_of_bag(table: TrainingTable, votes: Votes) -> OutOfBag:
    answers, has_answer = votes.mean, votes.n_trees > 0
    if not has_answer.all():
        warnings.warn(
            f"{np.count_nonzero(~has_answer)} of {len(answers)} rows were in every bag, so they have no "
            "out-of-bag "
            "answer and are left out of the out-of-bag error. Raise n_estimators to give them one.",
            stacklevel=5,
        )
    weights = scoring_weights(table.weights, has_answer)
    scored = weights > 0

    def mean(by_row: Array) -> float:
        return float(np.average(by_row[scored], weights=weights[scored])) if scored.any() else np.nan

    if table.classes is not None:
        error = mean(answers.argmax(axis=1) != table.target)
        return OutOfBag(answers, answers[np.arange(len(answers)), table.target], None, error, 1 - error)
    # R² has no units, so it must not suffer when the squares of the target would overflow.
    unit = binary_unit(table.target[scored])
    with np.errstate(over="ignore", invalid="ignore"):
        target = table.target / unit
        residuals = target - answers / unit
        error, variance = mean(residuals**2), mean((target - mean(target)) ** 2)
        is_constant = scored.any() and np.ptp(target[scored]) == 0
        score = float(error <= 2.0**-80) if is_constant or variance == 0 else 1 - error / variance
        return OutOfBag(answers, residuals * unit, votes.spread, error * unit * unit, score)
