"""The importance of each feature, as a table and a chart."""

import dataclasses
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.views import charts
from bagwood.views.shown import Shown

MEANINGS = {
    "permutation": "Rise in a member's OOB error when the feature is permuted, corrected for chance",
    "breiman": "Rise in a member's OOB error when the feature is permuted",
    "conditional": "Rise in a tree's OOB error when the feature is permuted among like rows, corrected for "
    "chance",
    "impurity": "Decrease in impurity that holds on a tree's OOB rows",
}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Importance(Shown):
    """How much a model relies on each feature. The table and the chart put the most important first.

    Attributes
    ----------
    features, mean : array
        The names and the importances, in column order.
    standard_error : array
        Over the members. It tells whether there are enough of them, and no more.
    p_value : array or None
        From shuffled targets, if they were asked for.
    method : str
    """

    features: Array
    mean: Array
    standard_error: Array
    p_value: Array | None
    method: str

    _SOURCE = "OOB"

    def _heading(self) -> str:
        return f"{MEANINGS[self.method]}."

    def to_dict(self) -> dict[str, list[Any]]:
        order = np.argsort(-self.mean, kind="stable")
        columns = {
            "feature": self.features,
            "mean": self.mean,
            "standard_error": self.standard_error,
            "p_value": self.p_value,
        }
        return {name: column[order].tolist() for name, column in columns.items() if column is not None}

    def plot(self, ax: Any = None, max_features: int = 20) -> Any:
        """Bars for the leading features, each with two standard errors to either side."""
        table = {name: column[:max_features] for name, column in self.to_dict().items()}
        return charts.ranked_bars(
            ax,
            table["feature"],
            table["mean"],
            2 * np.array(table["standard_error"]),
            f"{self._SOURCE} {self.method} importance",
        )


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class HeldOutImportance(Importance):
    """Its standard errors are over the held-out rows, or their groups."""

    _SOURCE = "Held-out"

    def _heading(self) -> str:
        return "Rise in the error on held-out rows when the feature is permuted, corrected for chance."
