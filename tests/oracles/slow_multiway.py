"""ID3 and C4.5 by plain recursion, as twins of the compiled ones.

A table is floats, with NaN for a gap. `levels` maps each categorical column to its number of levels.
Every node sees a weight for every row, which is 0 for those that are not in it.
"""

import dataclasses
import itertools
import math

import numpy as np
from scipy.stats import norm

SMALL = 1e-6


def entropy(weights):
    shares = np.array([weight for weight in weights if weight > 0]) / sum(weights)
    return -float(shares @ np.log2(shares))


def charge(n, e, confidence):
    if n < SMALL:
        return 0.0
    if e < 1:
        at_zero = n * (1 - confidence ** (1 / n))
        return e + at_zero + e * (charge(n, 1, confidence) - 1 - at_zero if n > 1 else -at_zero)
    if e + 0.5 >= n:
        return n
    z, f = norm.isf(confidence), (e + 0.5) / n
    return (
        n * (f + z * z / (2 * n) + z * math.sqrt(f / n - f * f / n + z * z / (4 * n * n))) / (1 + z * z / n)
    )


@dataclasses.dataclass
class Node:
    tally: np.ndarray
    test: tuple | None = None  # a column, and a threshold or None
    children: list = dataclasses.field(default_factory=list)

    def errors(self):
        return self.tally.sum() - self.tally.max()

    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves()] or [self]

    def depth(self):
        return max((1 + child.depth() for child in self.children), default=0)


class Twin:
    def __init__(self, X, y, levels):
        self.X, self.y, self.levels = X, y, levels

    def tally(self, weights):
        return np.bincount(self.y, weights, self.y.max() + 1)

    def sides(self, test, X):
        column, threshold = test
        if threshold is None:
            return [X[..., column] == level for level in range(self.levels[column])]
        return [X[..., column] <= threshold, X[..., column] > threshold]

    def gain(self, parts):
        whole = sum(parts)
        left = sum(part.sum() * entropy(self.tally(part)) for part in parts if part.any())
        return entropy(self.tally(whole)) - left / whole.sum()

    def neighbours(self, column, weights):
        values = np.unique(self.X[(weights > 0) & ~np.isnan(self.X[:, column]), column])
        return list(itertools.pairwise(values))


class SlowID3(Twin):
    def sides(self, test, X):
        return [*super().sides(test, X), np.isnan(X[..., test[0]])]

    def grow(self, weights):
        node, best = Node(self.tally(weights)), -1
        for column in range(self.X.shape[1] if np.count_nonzero(node.tally) > 1 else 0):
            cuts = [(low + high) / 2 for low, high in self.neighbours(column, weights)] or [math.inf]
            for threshold in [None] if column in self.levels else cuts:
                parts = [weights * side for side in self.sides((column, threshold), self.X)]
                if sum(part.any() for part in parts) > 1 and self.gain(parts) > best + SMALL:
                    node.test, best = (column, threshold), self.gain(parts)
        if node.test:
            node.children = [self.grow(weights * side) for side in self.sides(node.test, self.X)]
        return node

    def answer(self, node, row):
        for child, taken in zip(node.children, self.sides(node.test, row) if node.test else [], strict=True):
            if taken and child.tally.any():
                return self.answer(child, row)
        return node.tally / node.tally.sum()


class SlowC45(Twin):
    def __init__(self, X, y, levels, n_cases, min_cases, confidence):
        super().__init__(X, y, levels)
        self.min_cases, self.confidence, self.n_raised = min_cases, confidence, 0
        columns = range(X.shape[1])
        self.averaged = [column for column in columns if levels.get(column, 0) < 0.3 * n_cases] or columns

    def known_parts(self, test, weights):
        return [weights * side for side in self.sides(test, self.X)]

    def send(self, test, weights):
        parts, gaps = self.known_parts(test, weights), weights * np.isnan(self.X[:, test[0]])
        return [part + gaps * part.sum() / sum(parts).sum() for part in parts]

    def best_test(self, column, weights):
        """A valid test and its gain, or None."""
        total, known = weights.sum(), weights[~np.isnan(self.X[:, column])].sum()
        if column in self.levels:
            parts = self.known_parts((column, None), weights)
            is_valid = sum(part.sum() > self.min_cases - SMALL for part in parts) > 1
            return ((column, None), self.gain(parts) * known / total) if is_valid else None
        tenth = 0.1 * known / (self.y.max() + 1)
        least, best, n_cuts = self.min_cases if tenth <= self.min_cases else min(tenth, 25), (None, 0), 0
        for low, high in self.neighbours(column, weights):
            parts = self.known_parts((column, low), weights)
            if min(part.sum() for part in parts) > least - SMALL:
                n_cuts += 1
                if (gain := self.gain(parts) * known / total) > best[1] + SMALL:
                    values = self.X[:, column]
                    best = (column, values[values <= (low + high) / 2].max()), gain
        gain = best[1] - math.log2(n_cuts or 1) / total
        return (best[0], gain) if gain > SMALL else None

    def grow(self, weights):
        node = Node(self.tally(weights))
        if weights.sum() < 2 * self.min_cases - SMALL or node.errors() < SMALL:
            return node
        tests = [found for column in range(self.X.shape[1]) if (found := self.best_test(column, weights))]
        gains, best = [gain for test, gain in tests if test[0] in self.averaged], 0
        for test, gain in tests if gains else []:
            sizes = [part.sum() for part in self.known_parts(test, weights)]
            ratio = gain / entropy([*sizes, weights.sum() - sum(sizes)])
            if gain >= np.mean(gains) - 0.001 and ratio > best + SMALL:
                node.test, best = test, ratio
        if node.test:
            node.children = [self.grow(part) for part in self.send(node.test, weights)]
        return node

    def collapse(self, node):
        if sum(leaf.errors() for leaf in node.leaves()) >= node.errors() - 0.001:
            node.test, node.children = None, []
        for child in node.children:
            self.collapse(child)

    def charge(self, node, weights):
        if not node.test:
            return charge(weights.sum(), weights.sum() - self.tally(weights).max(), self.confidence)
        return sum(map(self.charge, node.children, self.send(node.test, weights)))

    def prune(self, node, weights):
        node.tally = self.tally(weights)
        if not node.test:
            return
        for child, part in zip(node.children, self.send(node.test, weights), strict=True):
            self.prune(child, part)
        most = max(child.tally.sum() for child in node.children)
        branch = [child for child in node.children if child.tally.sum() > most - SMALL][-1]
        as_leaf, as_it_is, raised = (self.charge(tree, weights) for tree in (Node(node.tally), node, branch))
        if as_leaf <= min(as_it_is, raised) + 0.1:
            node.test, node.children = None, []
        elif raised <= as_it_is + 0.1:
            node.test, node.children = branch.test, branch.children
            self.n_raised += 1
            self.prune(node, weights)

    def answer(self, node, row):
        shares = node.tally / node.tally.sum()
        if not node.test:
            return shares
        if np.isnan(row[node.test[0]]):
            reached = [child for child in node.children if child.tally.any()]
            return sum(child.tally.sum() * self.answer(child, row) for child in reached) / node.tally.sum()
        child = node.children[np.argmax(self.sides(node.test, row))]
        return self.answer(child, row) if child.tally.any() else shares
