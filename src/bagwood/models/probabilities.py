"""Make each row sum to one, as class weights and calibration both must."""

import numpy as np

from bagwood.runtime.arrays import Array


def normalise(amounts: Array, is_monotone: bool) -> Array:
    """Divide each row by its sum. With `is_monotone`, rounding keeps the order of two classes' rows.

    a / (a + b) can fall in its last bit while a rises and b falls. No step of 1 / (1 + b / a) can.
    """
    if is_monotone and amounts.shape[1] == 2:
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / (1 + amounts[:, ::-1] / amounts)
    return amounts / amounts.sum(axis=1, keepdims=True)
