"""Intervals and sets of classes that hold the truth as often as asked.

They are conformal: a new row is taken to miss no worse than most training rows did out of bag.
So they need no calibration split, and nothing but what the fit has stored.
"""

import math
import numbers
from typing import Any

import numpy as np

from bagwood.models.arguments import Allowed, check_argument
from bagwood.models.bagged import Bagged, BaggedClassifier, BaggedRegressor
from bagwood.models.out_of_bag import weighted_mean
from bagwood.runtime.compiling import Array
from bagwood.trees.votes import count_votes
from bagwood.trees.walk import EVERY_ROW

COVERAGE = Allowed(
    lambda value: isinstance(value, numbers.Real) and 0 < float(value) < 1,
    "a number above 0 and below 1, such as 0.9",
)
# As a share of the mean spread. Without it, a row on which all the trees agree would get no width.
_SPREAD_FLOOR = 0.02
# Keeps a level of exactly k / n from rounding up to the next row.
_NUDGE = 1 - 2.0**-40


class _Witnesses:
    """The training rows that have a weight and an out-of-bag answer, and what they can vouch for."""

    def __init__(self, model: Bagged, coverage: float) -> None:
        model._require_one_output("an interval or a set")
        check_argument("coverage", coverage, COVERAGE)
        scores, training = model._fitted.out_of_bag, model._fitted.training
        if scores is None:
            cause = "bootstrap=False, so it has no bags" if training.share is None else "oob_score=False"
            raise ValueError(
                f"Intervals and sets come from the out-of-bag rows, but this forest was fitted with {cause}. "
                "Fit it with bootstrap=True and oob_score left on."
            )
        weights = np.ones(training.n_rows) if training.weights is None else training.weights
        self.rows = np.flatnonzero((weights > 0) & ~np.isnan(scores.fit))
        self.weights = weights[self.rows] / weights[self.rows].max(initial=0)
        self._are_equal = training.weights is None
        by_unit = self.weights
        if training.groups is not None:
            by_unit = np.bincount(training.groups[self.rows], self.weights)
        self._level = _raised_level(float(coverage), by_unit, "rows" if training.groups is None else "groups")

    def bound(self, misses: Array) -> float:
        """The miss that a new row stays within, given one for each of `rows`."""
        weights = None if self._are_equal else self.weights
        return float(np.quantile(misses, self._level, method="inverted_cdf", weights=weights))


def _raised_level(coverage: float, weights: Array, units: str) -> float:
    """The new row is one more among n, and may be the worst, so the quantile is at coverage * (n + 1) / n.

    n counts what is independent, rows or groups, and uneven weights are worth fewer equal ones.
    """
    n = weights.sum() ** 2 / (weights**2).sum() if len(weights) else 0.0
    if coverage * (n + 1) * _NUDGE > n:
        worth = "" if n == np.count_nonzero(weights) else f", so uneven that they are worth {n:.1f}"
        raise ValueError(
            f"A coverage of {coverage} needs at least {math.ceil(coverage / (1 - coverage) * _NUDGE):,} "
            f"{units} with an out-of-bag answer, but this forest has too few: "
            f"{np.count_nonzero(weights):,}{worth}. Ask for a lower coverage, or fit on more {units}."
        )
    return float(coverage * (n + 1) * _NUDGE / n)


class GivesIntervals(BaggedRegressor):
    """A forest for numbers."""

    def _from_mean(self, mean_votes: Array) -> Array:
        """From the trees' mean to the model's prediction."""
        return mean_votes

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bounds that hold a new row's target with this probability, as rows by (lower, upper).

        An interval is centred on the prediction, and is wider where the trees disagree.
        """
        witnesses, scores, trees = _Witnesses(self, coverage), self._fitted.out_of_bag, self._fitted.trees
        unit = trees.unit
        residuals, spreads = scores.fit[witnesses.rows] / unit, scores.spread[witnesses.rows] / unit
        votes = count_votes(trees, self._align(X), EVERY_ROW, False, self.n_jobs)
        floor = _SPREAD_FLOOR * weighted_mean(spreads, witnesses.weights)
        if floor:
            reach = witnesses.bound(np.abs(residuals) / (spreads + floor)) * (votes.spread / unit + floor)
        else:  # The trees never disagreed, as when there is only one, so all rows get one width.
            reach = np.full(len(votes.mean), witnesses.bound(np.abs(residuals)))
        with np.errstate(over="ignore"):
            return self._from_mean(votes.mean)[:, None] + np.outer(reach * unit, [-1, 1])


class GivesSets(BaggedClassifier):
    """A forest for classes."""

    def predict_set(self, X: Any, coverage: float = 0.9) -> Array:
        """Classes that include a new row's own with at least this probability, as booleans by row and class.

        The most probable class is always in, so no set is empty.
        """
        witnesses = _Witnesses(self, coverage)
        least_share = -witnesses.bound(-self._out_of_bag.fit[witnesses.rows])
        shares = self.predict_proba(X)
        chosen = shares >= least_share
        chosen[np.arange(len(shares)), shares.argmax(axis=1)] = True
        return chosen
