"""Times as whole numbers, so that only their order matters.

A row's *key* is 2 * (how many of the table's event times it lived to), plus 1 if it was censored. So keys are
in the order of time, and a row that is censored at the time of another's event was still at risk then.
"""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import also_in_python

TIME, EVENT = range(2)  # the columns of a survival target


class Outcomes(NamedTuple):
    event_times: Array  # distinct, in ascending order
    keys: Array  # by row
    order: Array  # the rows, by key


def rank_outcomes(target: Array, weights: Array) -> Outcomes:
    """A row of no weight adds no event time."""
    times = target[:, TIME]
    is_event = (target[:, EVENT] > 0) & (weights > 0)
    by_time = np.argsort(times)
    event_times = np.unique(times[is_event])
    keys = np.empty(len(times), np.uint32)
    keys[by_time] = 2 * event_times.searchsorted(times[by_time], side="right")  # far faster in order
    keys += ~is_event
    return Outcomes(event_times, keys, np.argsort(keys, kind="stable"))


@also_in_python
def count_event_times(key: Any) -> Any:
    """Those up to the row's own time, and with it."""
    return key >> 1


@also_in_python
def has_event(key: Any) -> Any:
    return key & 1 == 0


@also_in_python
def risk_of_hazard(hazard: float, position: int, n_event_times: int) -> float:
    """A risk is the cumulative hazard summed over the event times, which count from 1."""
    return hazard * (n_event_times + 1 - position)


def nelson_aalen_hazards(outcomes: Outcomes, weights: Array) -> Array:
    """Of all the rows together: 0, and then the hazard at each event time."""
    n_keys = 2 * len(outcomes.event_times) + 2
    events, censored = np.bincount(outcomes.keys, weights, n_keys).reshape(-1, 2).T
    at_risk = (events + censored)[::-1].cumsum()[::-1]
    return events / np.where(events > 0, at_risk, 1)


def martingale_residuals(outcomes: Outcomes, weights: Array) -> Array:
    """By row, its event less the events that it was expected to have. Above 0 is worse than the usual."""
    cumulative = nelson_aalen_hazards(outcomes, weights).cumsum()
    return has_event(outcomes.keys) - cumulative[count_event_times(outcomes.keys)]
