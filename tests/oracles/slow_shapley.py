"""Shapley values by their definition: every subset of the features is tried."""

import itertools
import math

import numpy as np

from bagwood.trees.format.nodes import (
    feature_of,
    is_categorical,
    is_leaf,
    leaf_weights,
    left_child,
    missing_goes_right,
)


def goes_right(node, positions, row):
    cell = row[feature_of(node)]
    if is_categorical(node):
        cell = positions[int(cell)] or math.nan
    return missing_goes_right(node) if math.isnan(cell) else cell > node["value"]


def expected_prediction(nodes, positions, read_leaf, row, known, index=0):
    """A subtree's weight, and its prediction if a row follows the known features, else the weights."""
    node = nodes[index]
    if is_leaf(node):
        return float(leaf_weights(nodes[index : index + 1])[0]), read_leaf(node["value"])
    (left_weight, left), (right_weight, right) = (
        expected_prediction(nodes, positions, read_leaf, row, known, left_child(node, index) + side)
        for side in (0, 1)
    )
    weight = left_weight + right_weight
    if feature_of(node) not in known:
        return weight, (left_weight * left + right_weight * right) / weight
    return weight, right if goes_right(node, positions, row) else left


def shapley(payoff, n_features):
    """`payoff` takes a set of features. Gives the values by feature, and the payoff of the empty set."""
    features = range(n_features)
    subsets = (frozenset(s) for size in range(n_features + 1) for s in itertools.combinations(features, size))
    payoffs = {subset: payoff(subset) for subset in subsets}
    values = [
        sum(
            (payoffs[subset | {feature}] - without) / (n_features * math.comb(n_features - 1, len(subset)))
            for subset, without in payoffs.items()
            if feature not in subset
        )
        for feature in features
    ]
    return np.array(values), payoffs[frozenset()]
