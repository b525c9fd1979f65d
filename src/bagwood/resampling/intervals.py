"""From one number's replicates to their moments and a confidence interval."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bagwood.runtime.compiling import Array

METHODS = {"percentile": "percentile", "basic": "basic", "normal": "normal", "bca": "BCa"}

# A replicate this near the estimate, as a share of the replicates' spread, differs only by rounding.
_TIE = 1e-10


def mean_and_deviation(replicates: Array) -> tuple[float, float]:
    """With the divisor B - 1. Equal replicates give exactly 0, and no square overflows."""
    distances, unit = _in_own_units(replicates - replicates[0])
    return float(replicates[0] + unit * distances.mean()), unit * float(distances.std(ddof=1))


def _in_own_units(distances: Array) -> tuple[Array, float]:
    unit = float(np.abs(distances).max()) or 1.0
    return distances / unit, unit


class Replicates(NamedTuple):
    """What an interval is made from. All is finite, and describes samples of the data's size."""

    estimate: float
    values: Array
    standard_error: float
    jackknife: Array  # only BCa needs any


def confidence_interval(replicates: Replicates, method: str, level: float) -> Array:
    """The low and the high end."""
    estimate, ascending = replicates.estimate, np.sort(replicates.values)
    tail = (1 - level) / 2
    shares, z = np.array([tail, 1 - tail]), ndtri(tail) * np.array([1, -1])
    if method == "normal":
        return estimate + z * replicates.standard_error
    if method == "bca":
        shares = _bca_shares(z, _bias_correction(ascending, estimate), _acceleration(replicates.jackknife))
    ends = _quantiles(ascending, shares)
    return estimate + (estimate - ends[::-1]) if method == "basic" else ends


def _quantiles(ascending: Array, shares: Array) -> Array:
    places = shares * (len(ascending) - 1)
    below, above = ascending[np.floor(places).astype(int)], ascending[np.ceil(places).astype(int)]
    return below + (places % 1) * (above - below)


def _bca_shares(z: Array, bias: float, acceleration: float) -> Array:
    """The shares of the replicates that lie below the ends: Φ(z0 + (z0 + z) / (1 - a (z0 + z)))."""
    # Past its pole the formula would turn back. The end then stays at the outermost replicate.
    stretch = np.maximum(1 - acceleration * (bias + z), 1e-9)
    return ndtr(bias + (bias + z) / stretch)


def _bias_correction(ascending: Array, estimate: float) -> float:
    """z0: the normal score of the share of replicates below the estimate, with ties counted as half."""
    n = len(ascending)
    rounding = _TIE * (ascending[n - 1 - n // 20] - ascending[n // 20])
    below = np.searchsorted(ascending, estimate - rounding, "left")
    up_to = np.searchsorted(ascending, estimate + rounding, "right")
    # With every replicate on one side, half of one is counted on the other to keep z0 finite.
    return ndtri(np.clip((below + up_to) / 2, 0.5, n - 0.5) / n)


def _acceleration(jackknife: Array) -> float:
    """a = Σu³ / (6 (Σu²)^1.5), where u is how far leaving out a unit lowers the statistic."""
    if len(jackknife) < 2 or (jackknife == jackknife[0]).all():
        return 0.0
    drops = _in_own_units(jackknife[0] - jackknife)[0]
    drops -= drops.mean()
    squares = drops * drops
    return (squares * drops).sum() / (6 * math.pow(squares.sum(), 1.5))
