"""Checks on what a model file holds, for everything that rebuilds itself from one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bagwood.runtime.arrays import Array

_Bound = float | np.number[Any] | None


def require(condition: object, fault: str) -> None:
    """Refuse the file unless `condition` holds. `fault` is a clause that says what is wrong."""
    if not condition:
        raise ValueError(fault)


def stored_array(
    arrays: Mapping[str, Array],
    name: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    lowest: _Bound = None,
    highest: _Bound = None,
) -> Array:
    """An array of this shape (None is any length) that fits `dtype`. With a bound, NaN is refused."""
    require(name in arrays, f"the array '{name}' is missing")
    array = arrays[name]
    require(_has_shape(array, shape), f"the array '{name}' has the shape {array.shape}")
    wanted: np.dtype[Any] = np.dtype(dtype)
    if wanted.kind in "iu":
        # Integers may be stored at any width, so their values decide whether they fit.
        require(array.dtype.kind in "iu", f"the array '{name}' does not hold whole numbers")
        lowest = np.iinfo(wanted).min if lowest is None else lowest
        highest = np.iinfo(wanted).max if highest is None else highest
    else:
        require(array.dtype == wanted, f"the array '{name}' holds {array.dtype}")
    require(_is_in_range(array, lowest, highest), f"the array '{name}' holds a value out of range")
    # Numba would compile a kernel again for an array that lacks one of these.
    return np.require(array, wanted, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])


def _has_shape(array: Array, shape: tuple[int | None, ...]) -> bool:
    if array.ndim != len(shape):
        return False
    return all(length in (None, found) for length, found in zip(shape, array.shape, strict=True))


def _is_in_range(array: Array, lowest: _Bound, highest: _Bound) -> bool:
    if array.size == 0:
        return True
    is_high_enough = lowest is None or array.min() >= lowest
    is_low_enough = highest is None or array.max() <= highest
    return bool(is_high_enough and is_low_enough)
