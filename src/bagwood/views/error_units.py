"""How an error is put to a reader. The terminal, the tables and the charts all show the same figure."""

import dataclasses
import math
from typing import Any

import numpy as np

from bagwood.views.tabular import format_number


@dataclasses.dataclass(frozen=True, kw_only=True)
class ErrorUnits:
    name: str  # of an axis or a column
    unit: str  # what follows a figure
    outcome: str  # what a model is, with a place for the figure
    guess: str  # the baseline
    is_squared: bool = False  # Its root is then shown, which has the target's units. Else it is a fraction.

    def shown(self, errors: Any) -> Any:
        return np.sqrt(errors) if self.is_squared else errors

    def shown_rise(self, rises: Any, error: float) -> Any:
        """How far the figure that is shown moves, if the error rises by so much."""
        if not self.is_squared:
            return rises
        return np.sqrt(np.maximum(error + rises, 0)) - math.sqrt(error)

    def format_shown(self, figure: float) -> str:
        return format_number(figure) if self.is_squared or math.isnan(figure) else f"{figure:z.2%}"

    def format(self, error: float) -> str:
        return self.format_shown(float(self.shown(error)))


# By task.
ERROR_UNITS = {
    "classification": ErrorUnits(
        name="error",
        unit="of rows misclassified",
        outcome="wrong on {}",
        guess="always guessing the commonest class",
    ),
    "regression": ErrorUnits(
        name="root mean squared error",
        unit="root mean squared",
        outcome="typically off by {}",
        guess="always guessing the mean",
        is_squared=True,
    ),
    "survival": ErrorUnits(
        name="error",
        unit="of pairs in the wrong order",
        outcome="wrong about which of two rows has its event first in {} of pairs",
        guess="guessing the order at random",
    ),
}
