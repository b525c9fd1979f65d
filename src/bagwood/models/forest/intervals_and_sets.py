"""The intervals and sets of forests."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from bagwood.models.ensemble.base import Bagged, BaggedClassifier, BaggedRegressor
from bagwood.models.forest.conformal import (
    COVERAGE,
    Widening,
    conformal_bound,
    fit_widening,
    least_shares_by_class,
)
from bagwood.models.params.constraints import BOOLEAN, check_argument
from bagwood.models.snapshots import reads_one_fit
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.trees.predict.aggregate import average_votes
from bagwood.trees.predict.traverse import EVERY_ROW
from bagwood.views.text import some_names

# As a share of the mean spread. Without it, a row on which all the trees agree would get no width.
_SPREAD_FLOOR = 0.02
_BOTH_WAYS = np.array([-1.0, 1.0])


def _check_request(model: Bagged, coverage: float) -> None:
    model._require_one_output("an interval or a set")
    check_argument("coverage", coverage, COVERAGE)
    if model._fitted.out_of_bag is None:
        has_bags = model._fitted.training.share is not None
        cause = (
            argument("oob_score", False) if has_bags else argument("bootstrap", False) + ", so it has no bags"
        )
        raise ArgumentError(
            "Intervals and sets come from the out-of-bag rows, but this forest was fitted with "
            + cause
            + ". Fit it again without that."
        )


def _kept(model: Bagged, find: Callable[[float], Any], coverage: float) -> Any:
    """What `find` gives for a coverage. That takes a pass over the training rows, so the fit keeps it."""
    bounds, key = model._out_of_bag.bounds, (find.__name__, float(coverage))
    if key not in bounds:
        bounds[key] = find(float(coverage))
    return bounds[key]


class GivesIntervals(BaggedRegressor):
    """A forest for numbers."""

    def _from_mean(self, mean_votes: Array) -> Array:
        """From the trees' mean to the model's prediction."""
        return mean_votes

    def _scale_misses(self, coverage: float) -> tuple[float, float]:
        """A factor, and a floor in the trees' unit. A row's half width is factor * (spread + floor)."""
        scores, held_out, scale = self._fitted.out_of_bag, self._held_out, self._fitted.trees.scale
        residuals = scores.fit if scores.independent_answers is None else held_out.target - held_out.answers
        misses, spreads = np.abs(residuals / scale), scores.spread / scale
        rows = np.flatnonzero(held_out.is_scored)
        floor = _SPREAD_FLOOR * held_out.mean(spreads)
        if not floor:  # The trees never disagreed, as when there is only one, so all rows get one width.
            return conformal_bound(misses, held_out, rows, coverage), 0.0
        return conformal_bound(misses / (spreads + floor), held_out, rows, coverage), floor

    def _widening(self, coverage: float) -> Widening:
        return fit_widening(self._fitted.forecasts, self._fitted.trees.scale, coverage)

    @reads_one_fit
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bounds that hold a new row's target with a given probability.

        An interval is centred on the prediction. It is wider where the trees disagree, and for a row
        that is past the training dates.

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
        _check_request(self, coverage)
        factor, floor = _kept(self, self._scale_misses, coverage)
        trees, forecasts, values = self._fitted.trees, self._fitted.forecasts, self._align(X)
        votes = average_votes(trees, values, EVERY_ROW, False, self.n_jobs)
        spreads = votes.spread / trees.scale if floor else np.ones(len(votes.mean))
        with np.errstate(over="ignore"):
            half_widths = factor * (spreads + floor)
            if forecasts is not None:
                start, slope = _kept(self, self._widening, coverage)
                horizons = values[:, forecasts.column] - forecasts.last_date
                is_later = horizons > 0
                half_widths[is_later] = np.maximum(half_widths[is_later], start + slope * horizons[is_later])
            return self._from_mean(votes.mean)[:, None] + (half_widths * trees.scale)[:, None] * _BOTH_WAYS


class GivesSets(BaggedClassifier):
    """A forest for classes."""

    @property
    def _own_shares(self) -> Array:
        """By training row, the held-out share of its own class."""
        scores = self._out_of_bag
        if scores.independent_answers is None:
            return scores.fit
        return scores.independent_answers[np.arange(len(scores.fit)), scores.own_classes]

    def _least_share(self, coverage: float) -> float:
        held_out = self._held_out
        return -conformal_bound(-self._own_shares, held_out, np.flatnonzero(held_out.is_scored), coverage)

    def _least_shares(self, coverage: float) -> tuple[Array, Array]:
        return least_shares_by_class(self._own_shares, self._held_out, coverage)

    @reads_one_fit
    def predict_set(self, X: Any, coverage: float = 0.9, by_class: bool = True) -> Array:
        """Classes that include a new row's own with at least a given probability.

        The most probable class is always in, so no set is empty.

        Parameters
        ----------
        X : table
            The rows to predict.
        coverage : float
            The probability, above 0 and below 1.
        by_class : bool
            Whether the coverage holds within each class, or only over all the rows. The second gives
            smaller sets, which may seldom hold a rare class.

        Returns
        -------
        ndarray of bool, of shape (n_rows, n_classes)
            Whether each of `classes_` is in the row's set.
        """
        _check_request(self, coverage)
        check_argument("by_class", by_class, BOOLEAN)
        # A file of format version 1 does not hold the classes of its training rows.
        if by_class and self._out_of_bag.own_classes is not None:
            least_shares, small_classes = _kept(self, self._least_shares, coverage)
            if len(small_classes):
                warnings.warn(
                    f"A coverage of {coverage} cannot be promised within each of these classes, which have "
                    f"too few training rows: {some_names(self.classes_[small_classes].tolist())}. They share "
                    "one bound.",
                    stacklevel=3,
                )
        else:
            least_shares = _kept(self, self._least_share, coverage)
        shares = self.predict_proba(X)
        chosen = shares >= least_shares
        chosen[np.arange(len(shares)), shares.argmax(axis=1)] = True
        return chosen
