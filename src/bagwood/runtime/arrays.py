"""The array type, the casts of compiled code, and arrays that hold pieces end to end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Casts for compiled code. An unsigned index spares Numba's test for a negative one.
signed: Any = np.int64
unsigned: Any = np.uint64
low_half: Any = np.uint32


def starts_of(sizes: Array) -> Array:
    """Where each piece starts when they are laid end to end, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
