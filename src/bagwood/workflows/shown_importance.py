"""Importance as the terminal and the report show it: in the units of the error."""

import dataclasses
from typing import Any, Self

import numpy as np

from bagwood.analysis.evaluation.metrics import Evaluation, units_of
from bagwood.analysis.importance.result import Importance
from bagwood.runtime.arrays import Array
from bagwood.views import charts
from bagwood.views.canvas import format_errors
from bagwood.views.error_units import ErrorUnits

_FEATURES_PLOTTED = 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShownImportance:
    """The most important feature is first."""

    features: list[str]
    rises: Array
    standard_errors: Array
    units: ErrorUnits
    label: str  # in a word or two
    meaning: str

    @classmethod
    def of(cls, importance: Importance, evaluation: Evaluation) -> Self:
        """The corrected rise is linear in the predictions, so a member's mean rise is the model's own."""
        units = units_of(evaluation)
        ranked = importance.to_dict()
        means = np.array(ranked["mean"])
        rises = units.shown_rise(means, evaluation.error)
        label = f"rise in {units.name}"
        meaning = f"the {label} when each is shuffled, corrected for chance"
        if importance.basis == "risks":
            label = "fall in correlation"
            meaning = "how far the risks' correlation with early events falls when each is shuffled"
        elif importance.method == "impurity":
            label = "decrease"
            meaning = "the decrease in impurity that holds on left-out rows"
        return cls(
            features=ranked["feature"],
            rises=rises,
            standard_errors=units.shown_rise(means + ranked["standard_error"], evaluation.error) - rises,
            units=units,
            label=label,
            meaning=meaning,
        )

    def plot(self, ax: Any = None) -> Any:
        shown = slice(_FEATURES_PLOTTED)
        margins = 2 * self.standard_errors[shown]
        ax = charts.ranked_bars(ax, self.features[shown], self.rises[shown], margins, self.label.capitalize())
        ax.locator_params("x", nbins=4)
        format_errors(ax.xaxis, self.units)
        return ax
