"""Slow, obvious split searches. They import nothing from bagwood."""

import itertools

import numpy as np


def impurity(y, weights, criterion):
    """Weighted impurity."""
    if criterion == "squared_error":
        return np.sum(weights * (y - np.average(y, weights=weights)) ** 2)
    shares = np.array([weights[y == label].sum() for label in np.unique(y)]) / weights.sum()
    return weights.sum() * (
        1 - np.sum(shares**2) if criterion == "gini" else -np.sum(shares * np.log(shares))
    )


def gain(left, y, weights, criterion):
    sides = sum(impurity(y[side], weights[side], criterion) for side in (left, ~left))
    return impurity(y, weights, criterion) - sides


def gain_ratio(left, y, weights):
    return gain(left, y, weights, "entropy") / impurity(left, weights, "entropy")


def numeric_splits(column, min_leaf=1):
    """Every mask of left rows: each cut with the gaps on either side, and values against gaps."""
    gaps = np.isnan(column)
    for value in np.unique(column[~gaps]):
        for left in (column <= value, (column <= value) | gaps) if gaps.any() else (column <= value,):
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
