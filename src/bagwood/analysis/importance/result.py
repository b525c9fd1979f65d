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
_BASES = {
    "folds": "Rise in the error on held-out rows when the feature is permuted, corrected for chance",
    "risks": "Fall in the correlation of a tree's OOB risks with early events when the feature is permuted",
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
    basis : str
        What is scored: "members" out of bag; "folds" that are held out, where the standard errors are over
        the rows; or the "risks" of a survival forest's trees.
    is_squared : bool
        Whether the importances are in the square of a numeric target's units.
    """

    features: Array
    mean: Array
    standard_error: Array
    p_value: Array | None
    method: str
    basis: str = "members"
    is_squared: bool = False

    def _heading(self) -> str:
        return f"{MEANINGS[self.method] if self.basis == 'members' else _BASES[self.basis]}."

    def _notes(self) -> list[str]:
        return ["These are in the square of the target's units."] if self.is_squared else []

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
        units = " (squared units)" if self.is_squared else ""
        return charts.ranked_bars(
            ax,
            table["feature"],
            table["mean"],
            2 * np.array(table["standard_error"]),
            f"{'Held-out' if self.basis == 'folds' else 'OOB'} {self.method} importance{units}",
        )
