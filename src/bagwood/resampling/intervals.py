"""From replicates to their moments and a confidence interval. Each number of a statistic has a row."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bagwood.runtime.arrays import Array

METHODS = {"percentile": "percentile", "basic": "basic", "normal": "normal", "bca": "BCa"}

# A replicate this near the estimate, as a share of the replicates' spread, differs only by rounding.
_TIE = 1e-10


class Ascending(NamedTuple):
    """Each row's finite numbers in order, and then NaN."""

    values: Array
    counts: Array  # of the finite ones. Like every figure for a row, it is a column

    def at(self, places: Array) -> Array:
        return self.values[np.arange(len(places))[:, None], places]

    def mean_of(self, numbers: Array) -> Array:
        """Of numbers that are 0 past each row's finite ones."""
        return numbers.sum(axis=1, keepdims=True) / np.maximum(self.counts, 1)

    def centred(self) -> tuple[Array, Array, Array]:
        """The mean, a unit in which no square overflows, and the distances from the mean in that unit."""
        middle, is_finite = self.at(self.counts // 2), ~np.isnan(self.values)
        distances = np.where(is_finite, self.values - middle, 0)
        unit = np.abs(distances).max(axis=1, keepdims=True)
        unit[unit == 0] = 1
        distances /= unit
        mean = self.mean_of(distances)
        return middle + unit * mean, unit, (distances - mean) * is_finite


def in_order(numbers: Array) -> Ascending:
    values = np.array(numbers, order="C")
    is_finite = np.isfinite(values)
    values[~is_finite] = np.nan
    values.sort()
    return Ascending(values, is_finite.sum(axis=1, keepdims=True))


def mean_and_deviation(replicates: Ascending) -> tuple[Array, Array]:
    """With the divisor B - 1. Equal replicates give exactly 0."""
    mean, unit, distances = replicates.centred()
    return mean, unit * np.sqrt((distances * distances).sum(axis=1, keepdims=True) / (replicates.counts - 1))


def confidence_interval(
    estimate: Array, replicates: Ascending, standard_error: Array, jackknife: Array, method: str, level: float
) -> Array:
    """Each row's low and high end. All must describe samples of the data's size."""
    tail = (1 - level) / 2
    shares, z = np.array([tail, 1 - tail]), ndtri(tail) * np.array([1, -1])
    if method == "normal":
        return estimate + z * standard_error
    if method == "bca":
        shares = _bca_shares(z, _bias_correction(replicates, estimate), _acceleration(in_order(jackknife)))
    ends = _quantiles(replicates, shares)
    return estimate + (estimate - ends[:, ::-1]) if method == "basic" else ends


def _quantiles(replicates: Ascending, shares: Array) -> Array:
    places = shares * (replicates.counts - 1)
    below, above = replicates.at(np.floor(places).astype(int)), replicates.at(np.ceil(places).astype(int))
    return below + (places % 1) * (above - below)


def _bca_shares(z: Array, bias: Array, acceleration: Array) -> Array:
    """The shares of the replicates that lie below the ends: Φ(z0 + (z0 + z) / (1 - a (z0 + z)))."""
    # Past its pole the formula would turn back. The end then stays at the outermost replicate.
    stretch = np.maximum(1 - acceleration * (bias + z), 1e-9)
    return ndtr(bias + (bias + z) / stretch)


def _bias_correction(replicates: Ascending, estimate: Array) -> Array:
    """z0: the normal score of the share of replicates below the estimate, with ties counted as half."""
    values, n = replicates
    rounding = _TIE * (replicates.at(n - 1 - n // 20) - replicates.at(n // 20))
    below = (values < estimate - rounding).sum(axis=1, keepdims=True)
    up_to = (values <= estimate + rounding).sum(axis=1, keepdims=True)
    # With every replicate on one side, half of one is counted on the other to keep z0 finite.
    return ndtri(np.clip((below + up_to) / 2, 0.5, n - 0.5) / n)


def _acceleration(jackknife: Ascending) -> Array:
    """a = Σu³ / (6 (Σu²)^1.5), where u is how far leaving out a unit lowers the statistic."""
    drops = -jackknife.centred()[2]
    squares = drops * drops
    spread = squares.sum(axis=1, keepdims=True)
    return (squares * drops).sum(axis=1, keepdims=True) / (6 * np.where(spread > 0, spread, 1) ** 1.5)
