"""Make each row sum to one, as class weights and calibration both must."""

from typing import NamedTuple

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


class Threshold(NamedTuple):
    """Of two classes, the one at `position` is predicted from this probability up."""

    position: int
    probability: float


def choose_classes(probabilities: Array, threshold: Threshold | None) -> Array:
    """Each row's class as its position: by the threshold, or with none the likeliest."""
    if threshold is None:
        return probabilities.argmax(axis=1)
    is_flagged = probabilities[:, threshold.position] >= threshold.probability
    return np.where(is_flagged, threshold.position, 1 - threshold.position)
