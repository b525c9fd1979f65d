"""The array type, the casts of compiled code, and arrays that hold pieces end to end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Casts for compiled code. An unsigned index spares Numba's test for a negative one.
# They are typed as Any so that their results pass for the `int` that compiled code is annotated with.
signed: Any = np.int64
unsigned: Any = np.uint64
low_half: Any = np.uint32


def starts_of(sizes: Array) -> Array:
    """Offsets of pieces laid end to end: piece i is `[starts[i] : starts[i + 1]]`."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def indices_within_runs(lengths: Array) -> Array:
    """Each item's index in its own run: the lengths (2, 3) give 0, 1, 0, 1, 2."""
    starts = starts_of(lengths)
    return np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
