"""Scale numbers by a power of two, so that their sums and squares neither overflow nor underflow."""

import math

import numpy as np

from bagwood.runtime.arrays import Array

LARGEST = float(np.finfo(np.float64).max)
_LOWEST_NORMAL_EXPONENT = -1022


def power_of_two_scale(values: Array) -> float:
    """2**floor(log2(max(abs(values)))), or 0.5 if all are 0. Dividing by it changes only exponents."""
    magnitude = float(np.abs(values).max(initial=0))
    exponent = math.frexp(magnitude)[1] - 1  # frexp's mantissa is in [0.5, 1)
    return math.ldexp(1.0, max(exponent, _LOWEST_NORMAL_EXPONENT))
