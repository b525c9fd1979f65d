"""Bring numeric columns to a mean of 0 and a spread of 1, whatever their units and outliers."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array

# Cells further than this many spreads from the mean are clipped.
FURTHEST = 5.0
_LEAST_SCALE = 2.0**-1000


class Standardising(NamedTuple):
    """By column. The centres and spreads are those of the cells divided by the scale, and cannot overflow."""

    scales: Array
    centres: Array
    spreads: Array

    def apply(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.clip((values / self.scales - self.centres) / self.spreads, -FURTHEST, FURTHEST)


def standardise_columns(values: Array) -> Standardising:
    """A second pass, with the outliers clipped, keeps one wild cell from squeezing all the others."""
    is_known = np.isfinite(values)
    cells = np.where(is_known, values, 0).astype(np.float64)
    scales = np.maximum(np.abs(cells).max(axis=0), _LEAST_SCALE)
    cells /= scales
    centres, spreads = _means_and_spreads(cells, is_known)
    reach = FURTHEST * spreads
    centres, spreads = _means_and_spreads(np.clip(cells, centres - reach, centres + reach), is_known)
    return Standardising(scales, centres, np.where(spreads > 0, spreads, 1.0))


def _means_and_spreads(cells: Array, is_known: Array) -> tuple[Array, Array]:
    counts = np.maximum(is_known.sum(axis=0), 1)
    means = (cells * is_known).sum(axis=0) / counts
    return means, np.sqrt((((cells - means) * is_known) ** 2).sum(axis=0) / counts)
