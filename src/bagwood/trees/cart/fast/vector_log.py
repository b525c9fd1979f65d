"""The logarithm of eight numbers at once. The C library's would take one lane at a time."""

import math

import numpy as np

from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import Lanes, convert, reinterpret, repeat

TINY = float(np.finfo(np.float64).tiny)
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_BITS_OF_ONE = _EXPONENT_BIAS << _MANTISSA_BITS
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD


@inlined
def log(x: Lanes) -> Lanes:
    """The natural logarithm, for x of at least TINY."""
    # Write x as 2**e * m, with m between sqrt(1/2) and sqrt(2).
    bits = reinterpret(x, np.uint64)
    exponent = (bits + (_BITS_OF_ONE - _BITS_OF_ROOT_HALF)) >> _MANTISSA_BITS
    mantissa = reinterpret(bits - (exponent << _MANTISSA_BITS) + _BITS_OF_ONE, np.float64)
    # log(m) = 2 * (z + z**3 / 3 + ... + z**19 / 19), where z = (m - 1) / (m + 1).
    z = (mantissa - 1.0) / (mantissa + 1.0)
    series = repeat(0.0)
    for term in range(10):
        series = series * (z * z) + 2.0 / (19 - 2 * term)
    return (convert(exponent, np.float64) - _EXPONENT_BIAS) * math.log(2.0) + z * series


@inlined
def x_log_x(x: Lanes) -> Lanes:
    """x * log(x), or nearly 0 where x is not positive."""
    x = max(x, TINY)
    return x * log(x)
