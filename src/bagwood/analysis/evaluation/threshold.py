"""Choose the threshold of a model of two classes from its held-out probabilities, and score one."""

import dataclasses
import math
import numbers
from typing import Any, NamedTuple, Self

import numpy as np

from bagwood.analysis.evaluation.confidence import fraction_interval
from bagwood.models.held_out import HeldOut
from bagwood.models.params.decision import Decision
from bagwood.models.probabilities import Threshold
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument

# Probabilities that agree this far differ only by rounding, so no threshold goes between them.
_DECIMALS = 12
# A mean of votes may lie exactly halfway between two others, and a runtime may then round it either way.
_NEARLY_HALFWAY = 0.5 + 2**-20
# The best of many thresholds is precise by luck. So its precision must rest on some rows, and be this many
# standard errors above that of flagging at random.
_FEWEST_FLAGGED = 20
_ERRORS_ABOVE_CHANCE = 3.0
_ROUNDING = 1e-12


class Demand(NamedTuple):
    name: str  # "cost", "recall" or "precision"
    value: float
    positive: Any = None  # None for the rarer class


def read_demand(cost: Any, recall: Any, precision: Any, positive: Any) -> Demand:
    values = {"cost": cost, "recall": recall, "precision": precision}
    given = [(name, value) for name, value in values.items() if value is not None]
    if len(given) != 1:
        choices = argument("cost") + ", " + argument("recall") + " and " + argument("precision")
        raise ArgumentError("Give one of ", choices, ", and only one." if given else ".")
    ((name, value),) = given
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if name == "cost" and not (is_number and 0 < value < math.inf):
        meaning = "the cost of a missed positive over that of a false alarm"
        raise ArgumentError(argument(name), f" must be a number above 0, {meaning}, but is {value!r}.")
    if name != "cost" and not (is_number and 0 < value <= 1):
        raise ArgumentError(
            argument(name), f" must be a fraction above 0 and up to 1, such as 0.8, but is {value!r}."
        )
    return Demand(name, float(value), positive)


@dataclasses.dataclass(frozen=True)
class ThresholdCurve:
    """What each threshold flags, from one that flags no row down to one that flags all.

    Each array but `thresholds` sums the weights, or their squares, of the flagged rows.
    """

    thresholds: Array
    caught: Array
    false_alarms: Array
    squares_caught: Array
    squares_of_alarms: Array

    @classmethod
    def of(cls, held_out: HeldOut, position: int) -> Self:
        """For the class at `position`, against all the others."""
        rows = held_out.is_scored
        weights = held_out.relative_weights[rows]
        is_positive = held_out.target[rows] == position
        negated, ranks = np.unique(
            -held_out.predictions[rows, position].round(_DECIMALS), return_inverse=True
        )
        descending = -negated
        above = np.append(1 + 2 * 10.0**-_DECIMALS, descending[:-1])
        thresholds = np.append(descending + (above - descending) * _NEARLY_HALFWAY, 0.0)

        def running_sum(by_row: Array) -> Array:
            return np.append(0.0, np.bincount(ranks, by_row).cumsum())

        positive, negative = weights * is_positive, weights * ~is_positive
        return cls(thresholds, *map(running_sum, (positive, negative, positive**2, negative**2)))

    @property
    def flagged(self) -> Array:
        """As fractions of all the rows."""
        return (self.caught + self.false_alarms) / (self.caught[-1] + self.false_alarms[-1])

    @property
    def recall(self) -> Array:
        return self.caught / self.caught[-1]

    @property
    def precision(self) -> Array:
        """NaN where no row is flagged."""
        with np.errstate(invalid="ignore"):
            return self.caught / (self.caught + self.false_alarms)

    def for_recall(self, recall: float) -> int:
        """The place of the highest threshold that reaches it."""
        return int(np.argmax(self.recall >= recall * (1 - _ROUNDING)))


def choose_decision(held_out: HeldOut, demand: Demand, position: int) -> Decision:
    """`position` is that of the positive class."""
    assert held_out.classes is not None
    positive = held_out.classes.tolist()[position]
    curve = ThresholdCurve.of(held_out, position)
    if not (curve.caught[-1] and curve.false_alarms[-1]):
        raise ValueError("A threshold needs held-out rows of both classes, but those of this table have one.")
    if demand.name == "recall":
        place = curve.for_recall(demand.value)
    elif demand.name == "cost":
        place = _for_cost(curve, demand.value)
    else:
        place = _for_precision(curve, demand.value, repr(str(positive)))
    threshold = Threshold(position, float(curve.thresholds[place]))
    return Decision(
        positive=positive,
        position=position,
        threshold=threshold.probability,
        demand=demand.name,
        demanded=demand.value,
        **score_threshold(held_out, threshold),
    )


def score_decision(decision: Decision, held_out: HeldOut) -> Decision:
    """The same threshold, with its figures on these rows."""
    return dataclasses.replace(
        decision, **score_threshold(held_out, Threshold(decision.position, decision.threshold))
    )


def score_threshold(held_out: HeldOut, threshold: Threshold) -> dict[str, Any]:
    """The figures of a `Decision`."""
    is_scored = held_out.is_scored
    is_positive = held_out.target == threshold.position
    is_flagged = held_out.cut_at(threshold).answers == threshold.position
    caught_among_positive = np.where(is_scored & is_positive, is_flagged, np.nan)
    positive_among_flagged = np.where(is_scored & is_flagged, is_positive, np.nan)

    def share(of_rows: Array) -> float:
        return held_out.mean(np.where(is_scored, of_rows, np.nan))

    return {
        "recall": held_out.mean(caught_among_positive),
        "recall_interval": fraction_interval(held_out, caught_among_positive),
        "precision": held_out.mean(positive_among_flagged),
        "precision_interval": fraction_interval(held_out, positive_among_flagged),
        "caught": share(is_positive & is_flagged),
        "missed": share(is_positive & ~is_flagged),
        "false_alarms": share(~is_positive & is_flagged),
    }


def _for_cost(curve: ThresholdCurve, cost: float) -> int:
    """The least cost is partly luck. Of the thresholds within a standard error of it, this is the nearest to
    the one that true probabilities would call for."""
    of_an_alarm = 1 / (1 + cost)  # That is also the threshold for true probabilities.
    of_a_miss = cost * of_an_alarm
    costs = of_a_miss * (curve.caught[-1] - curve.caught) + of_an_alarm * curve.false_alarms
    squares = of_a_miss**2 * curve.squares_caught + of_an_alarm**2 * curve.squares_of_alarms
    best = costs.argmin()
    # Two thresholds differ only in the rows between them. One row alone is a whole standard error.
    is_as_good = costs - costs[best] <= np.sqrt(np.abs(squares - squares[best])) * (1 - 1e-6)
    return int(np.where(is_as_good, np.abs(curve.thresholds - of_an_alarm), np.inf).argmin())


def _for_precision(curve: ThresholdCurve, precision: float, positive: str) -> int:
    """The place of the lowest threshold that reaches it, and so catches most."""
    found = curve.precision
    at_random = found[-1]
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = curve.squares_caught + curve.squares_of_alarms
        n_flagged = (curve.caught + curve.false_alarms) ** 2 / squares
        # The rows are drawn without replacement, so little is left to chance once nearly all are flagged.
        chance = np.sqrt(at_random * (1 - at_random) * (1 - curve.flagged) / n_flagged)
    n_positive = at_random * n_flagged[-1]
    is_sound = (n_flagged >= min(_FEWEST_FLAGGED, n_positive / 2)) & (
        found - at_random >= _ERRORS_ABOVE_CHANCE * chance
    )
    reaching = np.flatnonzero(is_sound & (found >= precision * (1 - _ROUNDING)))
    if len(reaching):
        # A lower threshold that catches no more would only add false alarms.
        return int(curve.caught.searchsorted(curve.caught[reaching[-1]]))
    best = int(np.where(is_sound, found, 0).argmax())
    highest = math.floor(1000 * found[best]) / 1000  # Rounded up, it could not be asked for.
    what_can = f"The most is {highest:g}, which catches {curve.recall[best]:.1%} of the {positive} rows."
    if found[best] <= at_random:
        what_can = (
            f"None is better than flagging every row, which gives {highest:g}. Look for better features."
        )
    raise ArgumentError(
        "No threshold gives ",
        argument("precision", precision),
        f" on the held-out rows, beyond luck. {what_can}",
    )


def find_positive(classes: Array | None, positive: Any) -> int | None:
    """The position of the class that was named, if one was. Refuses all but two classes."""
    if classes is None or len(classes) != 2:
        found = "has no classes" if classes is None else f"has {len(classes):,}"
        raise ValueError(f"A threshold needs a model of two classes, but this one {found}.")
    if positive is None:
        return None
    if positive not in list(classes):
        raise ArgumentError(
            argument("positive"), f" is {positive!r}, which is not one of the classes {classes.tolist()}."
        )
    return list(classes).index(positive)


def rarest_class(target: Array, weights: Array) -> int:
    """By weight; then by rows, since weights may have been set to balance the classes; and then the last."""
    totals = np.bincount(target, weights)
    counts = np.bincount(target[weights > 0], minlength=len(totals))
    present = np.flatnonzero(counts)[::-1]
    shares = (totals / totals.sum()).round(6)
    return int(min(present, key=lambda label: (shares[label], counts[label])))
