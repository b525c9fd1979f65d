"""Shapley values by their definition: every subset of the features is tried."""

import itertools
import math

import numpy as np


def expected_answer(nodes, positions, answer_of, row, known, index=0):
    """A subtree's weight, and its answer if a row follows the known features and the weights elsewhere."""
    value, step, test = nodes[index].item()
    if step < 0:
        return -float(np.int32(step).view(np.float32)), answer_of(value)
    (left_weight, left), (right_weight, right) = (
        expected_answer(nodes, positions, answer_of, row, known, index + step + side) for side in (0, 1)
    )
    weight, feature = left_weight + right_weight, test >> 2
    if feature not in known:
        return weight, (left_weight * left + right_weight * right) / weight
    cell = (positions[int(row[feature])] or math.nan) if test & 2 else row[feature]
    return weight, right if (test & 1 if math.isnan(cell) else cell > value) else left


def shapley(worth, n_features):
    """`worth` takes a set of features. Gives the values by feature, and the worth of the empty set."""
    features = range(n_features)
    subsets = (frozenset(s) for size in range(n_features + 1) for s in itertools.combinations(features, size))
    worths = {subset: worth(subset) for subset in subsets}
    values = [
        sum(
            (worths[subset | {feature}] - without) / (n_features * math.comb(n_features - 1, len(subset)))
            for subset, without in worths.items()
            if feature not in subset
        )
        for feature in features
    ]
    return np.array(values), worths[frozenset()]
