"""The bounds of intervals and sets that hold the truth as often as asked.

They are conformal: a new row is taken to miss no worse than most held-out rows did. So they need no
calibration split, and nothing but the held-out predictions.
"""

import math
import numbers
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.models.fit import Fit
from bagwood.models.forecasting import Forecasts
from bagwood.models.held_out import HeldOut, effective_count, weighted_mean
from bagwood.models.params.constraints import Allowed
from bagwood.runtime.arrays import Array
from bagwood.views.text import some_names

COVERAGE = Allowed(
    lambda value: isinstance(value, numbers.Real) and 0 < float(value) < 1,
    "a number above 0 and below 1, such as 0.9",
)
BOTH_WAYS = np.array([-1.0, 1.0])
# Keeps a level of exactly k / n from rounding up to the next row.
_NUDGE = 1 - 2.0**-40
# At most this fraction of the miss at the mean horizon is put down to the horizon. The rest is constant.
_MOST_GROWTH = 0.7
# All the forecasts come from one history, which may have drifted less than the future will.
_MARGIN_ON_DRIFT = 1.5


def _count_units(held_out: HeldOut, rows: Array) -> tuple[int, float]:
    """The independent units among some rows, and their effective number under the weights."""
    weights = held_out.relative_weights[rows]
    weights = weights / weights.max(initial=0)
    if held_out.groups is not None:
        weights = np.bincount(np.unique(held_out.groups[rows], return_inverse=True)[1], weights)
    return len(weights), effective_count(weights)


def _is_enough(n: float, coverage: float) -> bool:
    return coverage * (n + 1) * _NUDGE <= n


def _are_enough(held_out: HeldOut, rows: Array, coverage: float) -> bool:
    return _is_enough(_count_units(held_out, rows)[1], coverage)


def conformal_bound(misses: Array, held_out: HeldOut, rows: Array, coverage: float) -> float:
    """The miss that a new row stays within, estimated from some rows. `misses` has an item for every row.

    The new row is one more among n, and may be the worst, so the quantile is at coverage * (n + 1) / n.
    """
    count, n = _count_units(held_out, rows)
    if not _is_enough(n, coverage):
        units = "rows" if held_out.groups is None else "groups"
        unevenness = "" if n == count else f", so uneven that they are worth {n:.1f}"
        n_needed = math.ceil(coverage / (1 - coverage) * _NUDGE)
        raise ValueError(
            f"A coverage of {coverage} needs at least {n_needed:,} {units} with a held-out prediction, "
            f"but this model has too few: {count:,}{unevenness}. Ask for a lower coverage, or fit on more "
            f"{units}."
        )
    weights = None if held_out.weights is None else held_out.relative_weights[rows]
    level = coverage * (n + 1) * _NUDGE / n
    return float(np.quantile(misses[rows], level, method="inverted_cdf", weights=weights))


def prediction_sets(
    probabilities: Array,
    fit: Fit,
    held_out: Callable[[], HeldOut],
    own_probabilities: Callable[[], Array],
    coverage: float,
    by_class: bool,
) -> Array:
    """The classes whose probability reaches a bound, and always the predicted one.

    `own_probabilities` gives each held-out row's of its own class. It is called once for each coverage.
    """
    find_bounds = _least_probabilities_by_class if by_class else _one_least_probability
    bounds, small_classes = fit.cached(
        ("set", coverage, bool(by_class)), lambda: find_bounds(own_probabilities(), held_out(), coverage)
    )
    if fit.classes is not None and len(small_classes):
        warnings.warn(
            f"A coverage of {coverage} cannot be promised within each of these classes, which have too few "
            f"training rows: {some_names(fit.classes[small_classes].tolist())}. They share one bound.",
            stacklevel=5,
        )
    is_in_set = probabilities >= bounds
    is_in_set[np.arange(len(probabilities)), fit.choose_classes(probabilities)] = True
    return is_in_set


def _one_least_probability(
    own_probabilities: Array, held_out: HeldOut, coverage: float
) -> tuple[Array, Array]:
    bound = -conformal_bound(-own_probabilities, held_out, np.flatnonzero(held_out.is_scored), coverage)
    return np.array(bound), np.empty(0, np.intp)


def _least_probabilities_by_class(
    own_probabilities: Array, held_out: HeldOut, coverage: float
) -> tuple[Array, Array]:
    """By class, the least probability that puts it in a set; and the classes too small for their own bound.

    Those share the bound of all their rows together, or if even they are too few, that of every row.
    """
    misses = -own_probabilities
    scored = np.flatnonzero(held_out.is_scored)
    labels = held_out.target[scored]
    sizes = np.bincount(labels, minlength=held_out.predictions.shape[1])
    bounds = np.full(len(sizes), np.nan)
    rows_by_class = np.split(scored[np.argsort(labels, kind="stable")], sizes.cumsum()[:-1])
    for label, rows in enumerate(rows_by_class):
        if _are_enough(held_out, rows, coverage):
            bounds[label] = -conformal_bound(misses, held_out, rows, coverage)
    is_small = np.isnan(bounds)
    if is_small.any():
        pooled = scored[is_small[labels]]
        pooled = pooled if _are_enough(held_out, pooled, coverage) else scored
        bounds[is_small] = -conformal_bound(misses, held_out, pooled, coverage)
    return bounds, np.flatnonzero(is_small)


class Widening(NamedTuple):
    """Past the last training date, an interval's half width is at least `start + slope * horizon`."""

    start: float
    slope: float


def widen_later_rows(
    half_widths: Array, scale: float, fit: Fit, forecasts: Forecasts | None, values: Array, coverage: float
) -> Array:
    """Apply the `Widening` to half widths that are divided by `scale`."""
    if forecasts is None:
        return half_widths
    start, slope = fit.cached(("widening", coverage), lambda: fit_widening(forecasts, scale, coverage))
    horizons = values[:, forecasts.column] - forecasts.last_date
    is_later = horizons > 0
    half_widths[is_later] = np.maximum(half_widths[is_later], start + slope * horizons[is_later])
    return half_widths


def fit_widening(forecasts: Forecasts, scale: float, coverage: float) -> Widening:
    """A line through `misses / scale` against their horizons, raised until it covers enough of them."""
    misses = forecasts.misses / scale
    weights = forecasts.weights
    mean_miss = weighted_mean(misses, weights)
    mean_horizon = weighted_mean(forecasts.horizons, weights)
    if not mean_miss:
        return Widening(0.0, 0.0)
    centred = forecasts.horizons / mean_horizon - 1
    variance = weighted_mean(centred**2, weights)
    growth = weighted_mean(centred * misses / mean_miss, weights) / variance if variance else 0.0
    growth = min(max(growth, 0.0), _MOST_GROWTH)
    ratios = misses / (1 + growth * centred)
    factor = float(np.quantile(ratios, coverage, method="inverted_cdf", weights=weights))
    return Widening(factor * (1 - growth), _MARGIN_ON_DRIFT * factor * growth / mean_horizon)
