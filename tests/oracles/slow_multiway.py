"""ID3 and C4.5 by plain recursion, as twins of the compiled ones.

A table is floats, with NaN where missing. `levels` maps each categorical column to its number of levels.
Every node sees a weight for every row, which is 0 for those that are not in it.
"""

import dataclasses
import itertools
import math

import numpy as np
from scipy.stats import norm

SMALL = 1e-6


def entropy(weights):
    fractions = np.array([weight for weight in weights if weight > 0]) / sum(weights)
    return -float(fractions @ np.log2(fractions))


def estimate_errors(n, e, confidence):
    """C4.5's upper bound on the errors of a leaf that is wrong on e of its n cases."""
    if n < SMALL:
        return 0.0
    if e < 1:
        at_zero = n * (1 - confidence ** (1 / n))
        at_one = estimate_errors(n, 1, confidence) - 1 if n > 1 else 0
        return e + at_zero + e * (at_one - at_zero)
    if e + 0.5 >= n:
        return n
    z = norm.isf(confidence)
    f = (e + 0.5) / n
    return (
        n * (f + z * z / (2 * n) + z * math.sqrt(f / n - f * f / n + z * z / (4 * n * n))) / (1 + z * z / n)
    )


@dataclasses.dataclass
class Node:
    class_weights: np.ndarray
    test: tuple | None = None  # a column, and a threshold or None
    children: list = dataclasses.field(default_factory=list)

    def errors(self):
        return self.class_weights.sum() - self.class_weights.max()

    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves()] or [self]

    def depth(self):
        return max((1 + child.depth() for child in self.children), default=0)


class Twin:
    def __init__(self, X, y, levels):
        self.X, self.y = X, y
        self.levels = levels

    def class_weights(self, weights):
        return np.bincount(self.y, weights, self.y.max() + 1)

    def sides(self, test, X):
        column, threshold = test
        if threshold is None:
            return [X[..., column] == level for level in range(self.levels[column])]
        return [X[..., column] <= threshold, X[..., column] > threshold]

    def gain(self, parts):
        whole = sum(parts)
        remaining = sum(part.sum() * entropy(self.class_weights(part)) for part in parts if part.any())
        return entropy(self.class_weights(whole)) - remaining / whole.sum()

    def neighbours(self, column, weights):
        values = np.unique(self.X[(weights > 0) & ~np.isnan(self.X[:, column]), column])
        return list(itertools.pairwise(values))


class SlowID3(Twin):
    def sides(self, test, X):
        return [*super().sides(test, X), np.isnan(X[..., test[0]])]

    def grow(self, weights):
        node = Node(self.class_weights(weights))
        if np.count_nonzero(node.class_weights) <= 1:
            return node
        best_gain = -1
        for column in range(self.X.shape[1]):
            cuts = [(low + high) / 2 for low, high in self.neighbours(column, weights)] or [math.inf]
            for threshold in [None] if column in self.levels else cuts:
                parts = [weights * side for side in self.sides((column, threshold), self.X)]
                if sum(part.any() for part in parts) > 1 and self.gain(parts) > best_gain + SMALL:
                    node.test = column, threshold
                    best_gain = self.gain(parts)
        if node.test:
            node.children = [self.grow(weights * side) for side in self.sides(node.test, self.X)]
        return node

    def predict(self, node, row):
        if node.test:
            for child, is_taken in zip(node.children, self.sides(node.test, row), strict=True):
                if is_taken and child.class_weights.any():
                    return self.predict(child, row)
        return node.class_weights / node.class_weights.sum()


class SlowC45(Twin):
    def __init__(self, X, y, levels, n_cases, min_cases, confidence):
        super().__init__(X, y, levels)
        self.min_cases = min_cases
        self.confidence = confidence
        self.n_raised = 0
        columns = range(X.shape[1])
        self.averaged = [column for column in columns if levels.get(column, 0) < 0.3 * n_cases] or columns

    def known_parts(self, test, weights):
        return [weights * side for side in self.sides(test, self.X)]

    def send(self, test, weights):
        parts = self.known_parts(test, weights)
        missing = weights * np.isnan(self.X[:, test[0]])
        return [part + missing * part.sum() / sum(parts).sum() for part in parts]

    def best_test(self, column, weights):
        """A valid test and its gain, or None."""
        values = self.X[:, column]
        total = weights.sum()
        known = weights[~np.isnan(values)].sum()
        if column in self.levels:
            parts = self.known_parts((column, None), weights)
            is_valid = sum(part.sum() > self.min_cases - SMALL for part in parts) > 1
            return ((column, None), self.gain(parts) * known / total) if is_valid else None
        tenth = 0.1 * known / (self.y.max() + 1)
        least = self.min_cases if tenth <= self.min_cases else min(tenth, 25)
        threshold = None
        best_gain = 0
        n_cuts = 0
        for low, high in self.neighbours(column, weights):
            parts = self.known_parts((column, low), weights)
            if min(part.sum() for part in parts) > least - SMALL:
                n_cuts += 1
                gain = self.gain(parts) * known / total
                if gain > best_gain + SMALL:
                    threshold = values[values <= (low + high) / 2].max()
                    best_gain = gain
        gain = best_gain - math.log2(n_cuts or 1) / total
        return ((column, threshold), gain) if gain > SMALL else None

    def grow(self, weights):
        node = Node(self.class_weights(weights))
        if weights.sum() < 2 * self.min_cases - SMALL or node.errors() < SMALL:
            return node
        found = [self.best_test(column, weights) for column in range(self.X.shape[1])]
        tests = [test for test in found if test is not None]
        gains = [gain for test, gain in tests if test[0] in self.averaged]
        if not gains:
            return node
        best_ratio = 0
        for test, gain in tests:
            sizes = [part.sum() for part in self.known_parts(test, weights)]
            ratio = gain / entropy([*sizes, weights.sum() - sum(sizes)])
            if gain >= np.mean(gains) - 0.001 and ratio > best_ratio + SMALL:
                node.test = test
                best_ratio = ratio
        if node.test:
            node.children = [self.grow(part) for part in self.send(node.test, weights)]
        return node

    def collapse(self, node):
        if sum(leaf.errors() for leaf in node.leaves()) >= node.errors() - 0.001:
            node.test, node.children = None, []
        for child in node.children:
            self.collapse(child)

    def estimated_errors(self, node, weights):
        if not node.test:
            errors = weights.sum() - self.class_weights(weights).max()
            return estimate_errors(weights.sum(), errors, self.confidence)
        return sum(map(self.estimated_errors, node.children, self.send(node.test, weights)))

    def prune(self, node, weights):
        node.class_weights = self.class_weights(weights)
        if not node.test:
            return
        for child, part in zip(node.children, self.send(node.test, weights), strict=True):
            self.prune(child, part)
        most = max(child.class_weights.sum() for child in node.children)
        branch = [child for child in node.children if child.class_weights.sum() > most - SMALL][-1]
        as_leaf = self.estimated_errors(Node(node.class_weights), weights)
        as_it_is = self.estimated_errors(node, weights)
        raised = self.estimated_errors(branch, weights)
        if as_leaf <= min(as_it_is, raised) + 0.1:
            node.test, node.children = None, []
        elif raised <= as_it_is + 0.1:
            node.test, node.children = branch.test, branch.children
            self.n_raised += 1
            self.prune(node, weights)

    def predict(self, node, row):
        probabilities = node.class_weights / node.class_weights.sum()
        if not node.test:
            return probabilities
        if np.isnan(row[node.test[0]]):
            reached = [child for child in node.children if child.class_weights.any()]
            weighted = sum(child.class_weights.sum() * self.predict(child, row) for child in reached)
            return weighted / node.class_weights.sum()
        child = node.children[np.argmax(self.sides(node.test, row))]
        return self.predict(child, row) if child.class_weights.any() else probabilities
