"""Score predicted survival curves against censored times."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.trees.survival.times import EVENT, TIME

_TIMES = 100
# Past this quantile of the rows' times, too few are left to stand for those that were censored.
_LAST_SCORED = 0.95


class KaplanMeier(NamedTuple):
    chances: Array  # of surviving; NaN past the last row's time, unless all had their event
    standard_errors: Array  # Greenwood's


def choose_times(target: Array) -> Array:
    """Up to a hundred event times, with as many events between each and the next."""
    event_times = target[target[:, EVENT] > 0, TIME]
    if not len(event_times):
        return target[:, TIME].max(keepdims=True)
    return np.unique(np.quantile(event_times, np.linspace(0, 1, _TIMES), method="inverted_cdf"))


def _tally(target: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """The distinct times, and at each the weight of the events, of the censored, and of all at risk."""
    distinct, ranks = np.unique(target[:, TIME], return_inverse=True)
    events = np.bincount(ranks, weights * target[:, EVENT])
    censored = np.bincount(ranks, weights * (1 - target[:, EVENT]))
    return distinct, events, censored, (events + censored)[::-1].cumsum()[::-1]


def _at(times: Array, distinct: Array, steps: Array, start: float) -> Array:
    return np.append(start, steps)[distinct.searchsorted(times, side="right")]


def kaplan_meier(target: Array, weights: Array, times: Array) -> KaplanMeier:
    # Scaled so that they count as many rows as they are worth.
    distinct, events, _, at_risk = _tally(target, weights * weights.sum() / (weights**2).sum())
    chances = _at(times, distinct, np.cumprod(1 - events / at_risk), 1.0)
    variances = np.cumsum(events / (at_risk * np.where(at_risk > events, at_risk - events, np.inf)))
    chances[(times > distinct[-1]) & (chances > 0)] = np.nan
    return KaplanMeier(chances, chances * np.sqrt(_at(times, distinct, variances, 0.0)))


def brier_scores(target: Array, weights: Array, times: Array, chances: Array) -> Array:
    """By time, the mean squared error of the chances, which are (n_rows, n_times) (Graf et al. 1999).

    A row that was censored by then has no known outcome. So each other row is weighted by the inverse of its
    chance of not having been censored, and stands for those too.
    """
    distinct, events, censored, at_risk = _tally(target, weights)
    # At a tie, the events come first.
    uncensored = np.cumprod(1 - censored / np.where(censored > 0, np.maximum(at_risk - events, censored), 1))
    inverse = 1 / np.where(uncensored > 0, uncensored, np.inf)
    own_times = target[:, TIME]
    weights_as_events = weights * target[:, EVENT] * _at(own_times, distinct, inverse, 1.0)
    survived = own_times[:, None] > times
    of_events = np.einsum("i,ij->j", weights_as_events, ~survived * chances**2)
    of_survivors = np.einsum("i,ij->j", weights, survived * (1 - chances) ** 2)
    return (of_events + of_survivors * _at(times, distinct, inverse, 1.0)) / weights.sum()


def integrated_brier_score(target: Array, weights: Array, times: Array, chances: Array) -> float:
    """The mean of `brier_scores` over the span of those times that enough rows reach."""
    n_times = max(int(times.searchsorted(np.quantile(target[:, TIME], _LAST_SCORED))), 1)
    times = times[:n_times]
    scores = brier_scores(target, weights, times, chances[:, :n_times])
    if n_times == 1:
        return float(scores[0])
    return float(np.trapezoid(scores, (times - times[0]) / (times[-1] - times[0])))
