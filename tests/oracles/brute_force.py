"""Slow, obvious split searches. They import nothing from bagwood."""

import itertools

import numpy as np


def impurity(y, weights, criterion):
    """Weighted impurity."""
    if criterion == "squared_error":
        return np.sum(weights * (y - np.average(y, weights=weights)) ** 2)
    probabilities = np.array([weights[y == label].sum() for label in np.unique(y)]) / weights.sum()
    if criterion == "gini":
        return weights.sum() * (1 - np.sum(probabilities**2))
    return weights.sum() * -np.sum(probabilities * np.log(probabilities))


def gain(left, y, weights, criterion):
    sides = sum(impurity(y[side], weights[side], criterion) for side in (left, ~left))
    return impurity(y, weights, criterion) - sides


def gain_ratio(left, y, weights):
    return gain(left, y, weights, "entropy") / impurity(left, weights, "entropy")


def numeric_splits(column, min_leaf=1):
    """Every mask of left rows: each cut with missing values on either side, and present versus missing."""
    is_missing = np.isnan(column)
    for value in np.unique(column[~is_missing]):
        masks = [column <= value]
        if is_missing.any():
            masks.append((column <= value) | is_missing)
        for left in masks:
            if min(left.sum(), (~left).sum()) >= min_leaf:
                yield left


def subset_splits(column):
    levels = sorted(set(column), key=str)
    for size in range(1, len(levels)):
        for subset in itertools.combinations(levels, size):
            yield np.array([level in subset for level in column])


def best_gain(splits, y, weights, criterion):
    return max((gain(left, y, weights, criterion) for left in splits), default=None)


def best_gain_ratios(X, y, weights, min_leaf):
    """The lowest and highest ratio that the rule allows. They differ where cuts tie on gain."""
    found = []
    for column in X.T:
        splits = list(numeric_splits(column, min_leaf))
        if splits:
            gains = np.array([gain(left, y, weights, "entropy") for left in splits])
            ratios = [gain_ratio(splits[i], y, weights) for i in np.flatnonzero(gains > gains.max() - 1e-9)]
            found.append((gains.max(), min(ratios), max(ratios)))
    gains, lowest, highest = np.array(found).T
    eligible = gains >= gains.mean() - 1e-9
    return lowest[eligible].max(), highest[eligible].max()
