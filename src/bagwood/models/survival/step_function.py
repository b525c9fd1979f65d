"""One row's curve, in the form that scikit-survival gives it."""

import dataclasses
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array


@dataclasses.dataclass(frozen=True, eq=False)
class StepFunction:
    """It is `y[i]` from the time `x[i]` until the next, and `start` before the first. Call it with times."""

    x: Array
    y: Array
    start: float
    # scikit-survival's functions are a * y + b.
    a = 1.0
    b = 0.0

    @property
    def domain(self) -> tuple[float, float]:
        return 0.0, float(self.x[-1])

    def __call__(self, times: Any) -> Any:
        n_passed = self.x.searchsorted(read_times(times), side="right")
        return np.where(n_passed > 0, self.y[n_passed - 1], self.start)[()]


def read_times(times: Any) -> Array:
    """One time, or a list of them."""
    array = np.asarray(times)
    are_numbers = array.dtype.kind in "iuf" and array.ndim <= 1 and array.size
    if not (are_numbers and (array >= 0).all()):
        raise ValueError(
            f"times must be a number from 0 up, or a list of them such as [30, 365], but is {times!r}."
        )
    return array.astype(np.float64)
