"""Intervals and sets of classes that hold the truth as often as asked.

They are conformal: a new row is taken to miss no worse than most training rows did out of bag.
So they need no calibration split, and nothing but what the fit has stored.
"""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from bagwood.models.arguments import Allowed, check_argument
from bagwood.models.bagged import Bagged, BaggedClassifier, BaggedRegressor
from bagwood.models.fitted import OutOfBag, Training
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
_BOTH_WAYS = np.array([-1.0, 1.0])


class _Witnesses:
    """The training rows that have a weight and an out-of-bag answer, and what they can vouch for."""

    def __init__(self, scores: OutOfBag, training: Training, coverage: float) -> None:
        weights = np.ones(training.n_rows) if training.weights is None else training.weights
        self.rows = np.flatnonzero((weights > 0) & ~np.isnan(scores.fit))
        self.weights = weights[self.rows] / weights[self.rows].max(initial=0)
        self._are_equal = training.weights is None
        by_unit = self.weights
        if training.groups is not None:
            by_unit = np.bincount(training.groups[self.rows], self.weights)
        self._level = _raised_level(coverage, by_unit, "rows" if training.groups is None else "groups")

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


def _bounds(
    model: Bagged, coverage: float, find: Callable[[_Witnesses], tuple[float, ...]]
) -> tuple[float, ...]:
    """What `find` makes of the witnesses. That takes a pass over the training rows, so it is kept."""
    model._require_one_output("an interval or a set")
    check_argument("coverage", coverage, COVERAGE)
    scores, training, coverage = model._fitted.out_of_bag, model._fitted.training, float(coverage)
    if scores is None:
        cause = "bootstrap=False, so it has no bags" if training.share is None else "oob_score=False"
        raise ValueError(
            f"Intervals and sets come from the out-of-bag rows, but this forest was fitted with {cause}. "
            "Fit it with bootstrap=True and oob_score left on."
        )
    if coverage not in scores.bounds:
        scores.bounds[coverage] = find(_Witnesses(scores, training, coverage))
    return scores.bounds[coverage]


class GivesIntervals(BaggedRegressor):
    """A forest for numbers."""

    def _from_mean(self, mean_votes: Array) -> Array:
        """From the trees' mean to the model's prediction."""
        return mean_votes

    def _scale_misses(self, witnesses: _Witnesses) -> tuple[float, float]:
        """A factor, and a floor in the trees' unit. A row's reach is factor * (spread + floor)."""
        scores, unit = self._fitted.out_of_bag, self._fitted.trees.unit
        misses, spreads = np.abs(scores.fit[witnesses.rows] / unit), scores.spread[witnesses.rows] / unit
        floor = _SPREAD_FLOOR * weighted_mean(spreads, witnesses.weights)
        if not floor:  # The trees never disagreed, as when there is only one, so all rows get one width.
            return witnesses.bound(misses), 0.0
        return witnesses.bound(misses / (spreads + floor)), floor

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bounds that hold a new row's target with a given probability.

        An interval is centred on the prediction, and is wider where the trees disagree.

        Parameters
        ----------
        X : table
            The rows to predict.
        coverage : float
            The probability, above 0 and below 1.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper bound.
        """
        (factor, floor), trees = _bounds(self, coverage, self._scale_misses), self._fitted.trees
        votes = count_votes(trees, self._align(X), EVERY_ROW, False, self.n_jobs)
        spreads = votes.spread / trees.unit if floor else np.ones(len(votes.mean))
        with np.errstate(over="ignore"):
            reach = factor * (spreads + floor) * trees.unit
            return self._from_mean(votes.mean)[:, None] + reach[:, None] * _BOTH_WAYS


class GivesSets(BaggedClassifier):
    """A forest for classes."""

    def _find_least_share(self, witnesses: _Witnesses) -> tuple[float]:
        return (-witnesses.bound(-self._out_of_bag.fit[witnesses.rows]),)

    def predict_set(self, X: Any, coverage: float = 0.9) -> Array:
        """Classes that include a new row's own with at least a given probability.

        The most probable class is always in, so no set is empty.

        Parameters
        ----------
        X : table
            The rows to predict.
        coverage : float
            The probability, above 0 and below 1.

        Returns
        -------
        ndarray of bool, of shape (n_rows, n_classes)
            Whether each of `classes_` is in the row's set.
        """
        (least_share,) = _bounds(self, coverage, self._find_least_share)
        shares = self.predict_proba(X)
        chosen = shares >= least_share
        chosen[np.arange(len(shares)), shares.argmax(axis=1)] = True
        return chosen
