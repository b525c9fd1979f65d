"""Texts, images or sequences as the rows of a bag whose members can read them."""

import zlib
from typing import Any

import numpy as np
from scipy.sparse import issparse

from bagwood.runtime.arrays import Array


def as_samples(X: Any) -> Array | None:
    """One text for each row, or an array of more than two dimensions, as an array. None for any other X."""
    if issparse(X):
        return None
    is_list = isinstance(X, list | tuple)
    n_dimensions = 1 if is_list else len(getattr(X, "shape", ()))
    if n_dimensions > 2:
        return np.asarray(X)
    is_text = n_dimensions == 1 and len(X) and all(isinstance(item, str) for item in X)
    return np.fromiter(X, object, len(X)) if is_text else None


def stand_in(samples: Array) -> Array:
    """A table of one column with a checksum of each sample. By it the bag knows its training rows again."""
    as_bytes = (
        ascii(np.asarray(sample).tolist()).encode() if samples.dtype == object else sample.tobytes()
        for sample in samples
    )
    return np.fromiter(map(zlib.crc32, as_bytes), np.float64, len(samples))[:, None]
