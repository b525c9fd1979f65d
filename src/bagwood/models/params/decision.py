"""The threshold at which a model of two classes decides, and what that was found to catch and cost."""

import dataclasses
import math
from typing import Any

from bagwood.models.probabilities import Threshold
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require
from bagwood.views.shown import Shown
from bagwood.views.tabular import format_number

DEMANDS = "cost", "recall", "precision"


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Decision(Shown):
    """A threshold, and how it does on rows that the model has not seen.

    A row is flagged if its probability of the positive class is at least the threshold.

    Attributes
    ----------
    positive, position
        The positive class, and its position in `classes_`.
    threshold : float
    demand, demanded : str and float
        What was asked for, which is "cost", "recall" or "precision", and its value.
    recall, recall_interval : float, and a pair at 95%
        The fraction of the positive rows that are flagged.
    precision, precision_interval : float, and a pair at 95%
        The fraction of the flagged rows that are positive. NaN if none is flagged.
    caught, missed, false_alarms : float
        As fractions of all the rows: the positive ones that are flagged, those that are not, and the others
        that are flagged.
    """

    positive: Any
    position: int
    threshold: float
    demand: str
    demanded: float
    recall: float
    recall_interval: tuple[float, float]
    precision: float
    precision_interval: tuple[float, float]
    caught: float
    missed: float
    false_alarms: float

    @property
    def flagged(self) -> float:
        """The fraction of all the rows that are flagged."""
        return self.caught + self.false_alarms

    @property
    def error(self) -> float:
        """The fraction of all the rows that are misclassified."""
        return self.missed + self.false_alarms

    def _heading(self) -> str:
        return " ".join(describe_decision(self))

    def to_dict(self) -> dict[str, list[Any]]:
        names = ["threshold", "recall", "precision", "flagged", "caught", "missed", "false_alarms"]
        return {"figure": names, "value": [getattr(self, name) for name in names]}


def threshold_of(decision: Decision | None) -> Threshold | None:
    return None if decision is None else Threshold(decision.position, decision.threshold)


def store_decision(decision: Decision) -> dict[str, Any]:
    """The model's own classes give the positive one back. JSON has no NaN."""
    fields = {name: value for name, value in vars(decision).items() if name != "positive"}
    return fields | {name: None for name in ("recall", "precision") if math.isnan(fields[name])}


def restore_decision(header: dict[str, Any], classes: Array | None) -> Decision:
    figures = {name: header[name] for name in ("threshold", "demanded", "caught", "missed", "false_alarms")}
    figures |= {name: math.nan if header[name] is None else header[name] for name in ("recall", "precision")}
    intervals: dict[str, Any] = {
        name: tuple(header[name]) for name in ("recall_interval", "precision_interval")
    }
    numbers = [*figures.values(), *(end for ends in intervals.values() for end in ends)]
    position = header["position"]
    require(classes is not None and len(classes) == 2, "it has a threshold, but not two classes")
    require(
        all(isinstance(number, float) for number in numbers)
        and all(len(ends) == 2 for ends in intervals.values())
        and 0 <= figures["threshold"] < 2
        and type(position) is int
        and position in (0, 1)
        and header["demand"] in DEMANDS,
        "its threshold is wrong",
    )
    assert classes is not None
    positive = classes.tolist()[position]
    return Decision(positive=positive, position=position, demand=header["demand"], **figures, **intervals)


def describe_decision(decision: Decision) -> tuple[str, str]:
    """What it catches; and the rule, with its reason."""
    positive = repr(str(decision.positive))
    caught = f"The model catches {decision.recall:.1%} of the {positive} rows"
    caught += f" {_interval(decision.recall_interval)}"
    if math.isnan(decision.recall):
        caught = f"No row is {positive}, so there is none to catch"
    flagged = f"it flags {decision.flagged:.1%} of all rows"
    if decision.flagged:
        flagged += (
            f", of which {decision.precision:.1%} are {positive} {_interval(decision.precision_interval)}"
        )
    outcome = f"{caught}. To do so {flagged}." if decision.recall > 0 else f"{caught}; {flagged}."
    reason = f"for a {decision.demand} of {100 * decision.demanded:.6g}%"
    if decision.demand == "cost":
        reason = f"for the least cost, where a miss costs {format_number(decision.demanded)} false alarms"
        cost = decision.demanded * decision.missed + decision.false_alarms
        outcome += f" The mistakes on 100 rows cost {format_number(100 * cost)} false alarms."
    threshold = format_number(decision.threshold)
    return outcome, f"It predicts {positive} from a probability of {threshold} up, {reason}."


def _interval(ends: tuple[float, float]) -> str:
    low, high = ends
    return f"(95% interval {low:.1%} to {high:.1%})"
