"""From replicates to their moments and a confidence interval.

A statistic may be a vector, and each of its components has a row here. So replicates are
(n_components, n_resamples), and a figure such as the estimate is (n_components, 1).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import spans

# Each method, and its name in text.
METHODS = {"percentile": "percentile", "basic": "basic", "normal": "normal", "bca": "BCa"}

# A replicate this near the estimate, as a fraction of the replicates' spread, differs only by rounding.
_TIE_TOLERANCE = 1e-10
# Components are taken a block at a time, which keeps the temporary arrays in the processor's cache.
_REPLICATES_IN_A_BLOCK = 1 << 16


class BootstrapFigures(NamedTuple):
    """Each is (n_components,). `BootstrapResult` says what they mean."""

    mean: Array
    bias: Array
    variance: Array
    standard_error: Array
    low: Array
    high: Array


class _SortedReplicates(NamedTuple):
    values: Array  # in each row the finite ones in ascending order, and then NaN
    n_finite: Array

    def at(self, positions: Array) -> Array:
        """From each row, the values at that row's `positions`."""
        return self.values[np.arange(len(positions))[:, None], positions]

    def centred(self) -> tuple[Array, Array, Array]:
        """The mean, a scale at which no square overflows, and (values - mean) / scale with 0 for NaN."""
        is_finite = ~np.isnan(self.values)
        # Measured from one of the values, equal values have exactly their own mean.
        middle = self.at(self.n_finite // 2)
        distances = np.where(is_finite, self.values - middle, 0)
        scale = np.abs(distances).max(axis=1, keepdims=True)
        scale[scale == 0] = 1
        distances /= scale
        mean_distance = _row_sums(distances) / np.maximum(self.n_finite, 1)
        return middle + scale * mean_distance, scale, (distances - mean_distance) * is_finite


def summarise(
    estimate: Array,
    replicates: Array,
    jackknife: Array,
    *,
    method: str,
    level: float,
    fraction: float,
    growth: float,
) -> BootstrapFigures:
    """The figures of every component. Replicates that are not finite are ignored.

    `fraction` is the size of a resample over that of the data. `growth` is the factor by which that alone
    changes the statistic: `fraction` for a sum, and otherwise 1. Only BCa reads `jackknife`.
    """

    def summarise_block(block: slice) -> BootstrapFigures:
        centre = estimate[block]
        ordered = _sort_replicates(replicates[block])
        with np.errstate(over="ignore"):
            mean, deviation = _mean_and_deviation(ordered)
            variance = deviation * deviation
        # Spread falls as 1 / √size, so (spread at the data's size) = √fraction * (spread of the resamples).
        rescaling = math.sqrt(fraction)
        standard_error = rescaling * deviation / growth
        if fraction != 1:
            ordered = ordered._replace(values=centre + rescaling * (ordered.values / growth - centre))
        ends = _confidence_interval(centre, ordered, standard_error, jackknife[block], method, level)
        return BootstrapFigures(
            mean=mean[:, 0],
            bias=(mean / growth - centre)[:, 0],
            variance=variance[:, 0],
            standard_error=standard_error[:, 0],
            low=ends[:, 0],
            high=ends[:, 1],
        )

    n_components, n_resamples = replicates.shape
    blocks = spans(n_components, _REPLICATES_IN_A_BLOCK // n_resamples)
    by_block = [summarise_block(slice(start, stop)) for start, stop in blocks]
    return BootstrapFigures(*np.concatenate(by_block, axis=1))


def _row_sums(numbers: Array) -> Array:
    return numbers.sum(axis=1, keepdims=True)


def _sort_replicates(replicates: Array) -> _SortedReplicates:
    values = np.array(replicates, order="C")
    is_finite = np.isfinite(values)
    values[~is_finite] = np.nan
    values.sort()
    return _SortedReplicates(values, _row_sums(is_finite))


def _mean_and_deviation(replicates: _SortedReplicates) -> tuple[Array, Array]:
    """The standard deviation has the divisor n - 1. Equal replicates give exactly 0."""
    mean, scale, distances = replicates.centred()
    return mean, scale * np.sqrt(_row_sums(distances * distances) / (replicates.n_finite - 1))


def _confidence_interval(
    estimate: Array,
    replicates: _SortedReplicates,
    standard_error: Array,
    jackknife: Array,
    method: str,
    level: float,
) -> Array:
    """(n_components, 2): the low and the high ends. All must describe samples of the data's size."""
    tail = (1 - level) / 2
    z = ndtri(tail) * np.array([1, -1])
    if method == "normal":
        return estimate + z * standard_error
    if method == "bca":
        z0 = _bias_correction(replicates, estimate)
        acceleration = _acceleration(_sort_replicates(jackknife))
        return _quantiles(replicates, _bca_probabilities(z, z0, acceleration))
    percentiles = _quantiles(replicates, np.array([tail, 1 - tail]))
    if method == "basic":
        # The percentile interval, reflected about the estimate.
        return estimate + (estimate - percentiles[:, ::-1])
    return percentiles


def _quantiles(replicates: _SortedReplicates, probabilities: Array) -> Array:
    """By linear interpolation, as `numpy.quantile` does."""
    positions = probabilities * (replicates.n_finite - 1)
    below = replicates.at(np.floor(positions).astype(int))
    above = replicates.at(np.ceil(positions).astype(int))
    return below + (positions % 1) * (above - below)


def _bca_probabilities(z: Array, z0: Array, acceleration: Array) -> Array:
    """The fractions of the replicates that lie below the ends: Φ(z0 + (z0 + z) / (1 - a (z0 + z)))."""
    # Past its pole the formula would turn back. The end then stays at the outermost replicate.
    divisor = np.maximum(1 - acceleration * (z0 + z), 1e-9)
    return ndtr(z0 + (z0 + z) / divisor)


def _bias_correction(replicates: _SortedReplicates, estimate: Array) -> Array:
    """z0 = Φ⁻¹(the fraction of replicates below the estimate), with ties counted as half."""
    values, n = replicates
    spread = replicates.at(n - 1 - n // 20) - replicates.at(n // 20)  # of the middle 90%
    tolerance = _TIE_TOLERANCE * spread
    n_below = _row_sums(values < estimate - tolerance)
    n_below_or_tied = _row_sums(values <= estimate + tolerance)
    # With every replicate on one side, half of one is counted on the other to keep z0 finite.
    return ndtri(np.clip((n_below + n_below_or_tied) / 2, 0.5, n - 0.5) / n)


def _acceleration(jackknife: _SortedReplicates) -> Array:
    """a = Σu³ / (6 (Σu²)^1.5), where u is how far leaving out a unit lowers the statistic."""
    _, _, distances = jackknife.centred()
    u = -distances
    squares = u * u
    sum_of_squares = _row_sums(squares)
    return _row_sums(squares * u) / (6 * np.where(sum_of_squares > 0, sum_of_squares, 1) ** 1.5)
