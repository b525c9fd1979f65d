"""Survival statistics, straight from their definitions."""

import itertools

import numpy as np


def hazards(times, events, weights):
    """By distinct event time."""
    return {
        time: weights[(times == time) & events].sum() / weights[times >= time].sum()
        for time in sorted(set(times[events & (weights > 0)]))
    }


def kaplan_meier(times, events, weights, at):
    by_time = hazards(times, events, weights)
    return np.array([np.prod([1 - hazard for time, hazard in by_time.items() if time <= end]) for end in at])


def nelson_aalen(times, events, weights, at):
    by_time = hazards(times, events, weights)
    return np.array([sum(hazard for time, hazard in by_time.items() if time <= end) for end in at])


def log_rank_gain(times, events, weights, goes_left):
    expected = weights * nelson_aalen(times, events, weights, times)
    left, right = expected[goes_left].sum(), expected[~goes_left].sum()
    excess = (weights * events)[goes_left].sum() - left
    return excess**2 * (1 / left + 1 / right) if left and right else 0.0


def best_log_rank_gain(X, times, events, weights, least_rows):
    """Of every cut of every column, with the missing values on either side."""
    sides = [
        (column <= value) | (np.isnan(column) & missing_left)
        for column in X.T
        for value in set(column[~np.isnan(column)])
        for missing_left in {False, np.isnan(column).any()}
    ]
    allowed = [left for left in sides if min(left.sum(), (~left).sum()) >= least_rows]
    return max(log_rank_gain(times, events, weights, left) for left in allowed)


def concordance(times, events, weights, risks):
    right = total = 0.0
    for i, j in itertools.permutations(range(len(times)), 2):
        if events[i] and (times[j] > times[i] or (times[j] == times[i] and not events[j])):
            total += weights[i] * weights[j]
            right += weights[i] * weights[j] * (np.sign(risks[i] - risks[j]) + 1) / 2
    return right / total


def brier_score(times, events, chances, at):
    def uncensored(end):
        """At a tie the events come first, and so are not at risk of censoring."""
        return np.prod(
            [
                1 - ((times == time) & ~events).sum() / ((times > time) | ((times == time) & ~events)).sum()
                for time in set(times[~events & (times <= end)])
            ]
        )

    total = 0.0
    for time, event, chance in zip(times, events, chances, strict=True):
        if time > at:
            total += (1 - chance) ** 2 / uncensored(at)
        elif event:
            total += chance**2 / uncensored(time)
    return total / len(times)
