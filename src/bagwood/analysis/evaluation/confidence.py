"""95% intervals of an error, and of any fraction of the rows. They allow for weights and groups."""

import math

import numpy as np
from scipy.special import stdtrit

from bagwood.models.held_out import HeldOut, effective_count, standard_error
from bagwood.runtime.arrays import Array
from bagwood.trees.survival.times import EVENT

_FEW_EVENTS = 30  # too few to show their own variance


def error_interval(held_out: HeldOut) -> tuple[float, float]:
    """Squared errors are skewed, so theirs is on a log scale."""
    if held_out.task != "regression":
        return fraction_interval(held_out, held_out.errors)
    error = held_out.error
    spread, n_units = standard_error(held_out.errors, held_out.relative_weights, held_out.groups)
    if n_units < 1.5:
        return 0.0, math.inf
    factor = math.exp(_critical_t(n_units) * spread / error) if error else 1.0
    return error / factor, error * factor


def fraction_interval(held_out: HeldOut, by_row: Array) -> tuple[float, float]:
    """Wilson's, for the mean of `by_row`. That is NaN in the rows that do not count."""
    fraction = held_out.mean(by_row)
    spread, n_units = standard_error(by_row, held_out.relative_weights, held_out.groups)
    most_cases = float(np.count_nonzero(held_out.is_scored & ~np.isnan(by_row)))
    if held_out.is_survival:
        # Every pair needs an event. An event's place among the other rows has a variance of 1 / 12, which is
        # that of three tosses of a coin.
        n_events = effective_count(
            held_out.relative_weights[held_out.is_scored & (held_out.target[:, EVENT] > 0)]
        )
        n_units = min(n_units, n_events)
        most_cases = 3 * n_events if n_events < _FEW_EVENTS else math.inf
    if n_units < 1.5:
        return 0.0, 1.0
    t = _critical_t(n_units)
    if not (0 < fraction < 1 and spread):
        return _wilson_interval(fraction, n_units, t)
    # The number of independent rows that would give this standard error, and never more than there are.
    n_effective = fraction * (1 - fraction) / spread**2
    return _wilson_interval(fraction, min(n_effective, most_cases), t)


def _critical_t(n_units: float) -> float:
    return float(stdtrit(n_units - 1, 0.975))


def _wilson_interval(fraction: float, n: float, t: float) -> tuple[float, float]:
    denominator = 1 + t * t / n
    middle = (fraction + t * t / (2 * n)) / denominator
    half_width = t * math.sqrt(fraction * (1 - fraction) / n + t * t / (4 * n**2)) / denominator
    # Rounding must not leave the fraction outside its own interval.
    low = min(middle - half_width, fraction)
    high = max(middle + half_width, fraction)
    return max(0.0, low), min(1.0, high)
