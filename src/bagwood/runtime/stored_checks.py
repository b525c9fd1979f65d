"""Checks on what a model file holds, for everything that rebuilds itself from one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def stored_array(
    arrays: Mapping[str, Array],
    name: str,
    dtype: Any,
    shape: tuple[int | None, ...],
    lowest: Any = None,
    highest: Any = None,
) -> Array:
    """An array of this shape (None is any length) that fits `dtype`. With a bound, NaN is refused."""
    require(name in arrays, f"the array '{name}' is missing")
    array, wanted = arrays[name], np.dtype(dtype)
    fits = array.ndim == len(shape) and all(
        size in (None, found) for size, found in zip(shape, array.shape, strict=True)
    )
    require(fits, f"the array '{name}' has the shape {array.shape}")
    if wanted.kind in "iu":
        require(array.dtype.kind in "iu", f"the array '{name}' does not hold whole numbers")
        lowest = np.iinfo(wanted).min if lowest is None else lowest
        highest = np.iinfo(wanted).max if highest is None else highest
    else:
        require(array.dtype == wanted, f"the array '{name}' holds {array.dtype}")
    if array.size:
        in_range = (lowest is None or array.min() >= lowest) and (highest is None or array.max() <= highest)
        require(in_range, f"the array '{name}' holds a value out of range")
    return np.require(array, wanted, ["C", "A", "W"])
