"""Prediction intervals and sets from held-out predictions alone, as boosters and blends give them."""

import functools

import numpy as np

from bagwood.models.conformal import BOTH_WAYS, COVERAGE, conformal_bound, prediction_sets, widen_later_rows
from bagwood.models.fit import Fit
from bagwood.models.forecasting import Forecasts
from bagwood.models.held_out import HeldOut
from bagwood.models.params.constraints import BOOLEAN, check_argument
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import power_of_two_scale

# The held-out rows are cut by their predictions into bands, each with its own typical miss.
_ROWS_IN_A_BAND = 150
_MOST_BANDS = 20
# As a fraction of the mean miss. Without it, a band that was never missed would get no width.
_MISS_FLOOR = 0.02


class _Widths:
    """How far predictions of each size missed, divided by `scale`."""

    def __init__(self, held_out: HeldOut, link: str) -> None:
        self._link = link
        self._held_out = held_out
        self.scale = max(power_of_two_scale(held_out.target), power_of_two_scale(held_out.predictions))
        self._predictions = held_out.predictions / self.scale
        self._misses = np.abs(held_out.target / self.scale - self._predictions)
        n_bands = min(max(len(self._misses) // _ROWS_IN_A_BAND, 1), _MOST_BANDS)
        edges = np.quantile(self._predictions, np.arange(1, n_bands) / n_bands)
        _, bands = np.unique(np.searchsorted(edges, self._predictions), return_inverse=True)
        sizes = np.bincount(bands)
        self._centres = np.bincount(bands, self._predictions) / sizes
        floor = _MISS_FLOOR * self._misses.mean() or 1.0
        self._typical_misses = np.bincount(bands, self._misses) / sizes + floor

    def typical_miss(self, predictions: Array) -> Array:
        misses = np.interp(predictions, self._centres, self._typical_misses)
        if self._link != "log":
            return misses
        # An offset may take a prediction far above any in training. Its miss then grows in proportion.
        return misses * np.maximum(predictions / self._centres[-1], 1.0)

    def factor(self, coverage: float) -> float:
        """The multiple of its typical miss that a new row stays within."""
        ratios = self._misses / self.typical_miss(self._predictions)
        return conformal_bound(ratios, self._held_out, np.flatnonzero(self._held_out.is_scored), coverage)


def intervals_around(
    predictions: Array,
    values: Array,
    fit: Fit,
    held_out: HeldOut,
    forecasts: Forecasts | None,
    coverage: float,
    link: str = "identity",
) -> Array:
    """prediction ± factor * the typical miss of such a prediction."""
    check_argument("coverage", coverage, COVERAGE)
    widths = fit.cached("widths", functools.partial(_Widths, held_out, link))
    coverage = float(coverage)
    factor = fit.cached(("factor", coverage), lambda: widths.factor(coverage))
    with np.errstate(over="ignore"):
        half_widths = factor * widths.typical_miss(predictions / widths.scale)
        half_widths = widen_later_rows(half_widths, widths.scale, fit, forecasts, values, coverage)
        bounds = predictions[:, None] + (half_widths * widths.scale)[:, None] * BOTH_WAYS
    return np.maximum(bounds, 0.0) if link == "log" else bounds


def sets_from(probabilities: Array, fit: Fit, held_out: HeldOut, coverage: float, by_class: bool) -> Array:
    check_argument("coverage", coverage, COVERAGE)
    check_argument("by_class", by_class, BOOLEAN)

    def own_probabilities() -> Array:
        return held_out.predictions[np.arange(len(held_out.target)), held_out.target]

    return prediction_sets(probabilities, fit, lambda: held_out, own_probabilities, float(coverage), by_class)
