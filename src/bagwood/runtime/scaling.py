"""Scale numbers by a power of two, so that their sums and squares neither overflow nor underflow."""

import math

import numpy as np

from bagwood.runtime.arrays import Array


def power_of_two_scale(values: Array) -> float:
    """The power of two nearest below the largest magnitude. Dividing by it rounds nothing."""
    return math.ldexp(1.0, max(math.frexp(float(np.abs(values).max(initial=0)))[1] - 1, -1022))


LARGEST = float(np.finfo(np.float64).max)
