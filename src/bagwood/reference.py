"""A whole random forest (Breiman 2001) in plain NumPy, written to be read from top to bottom.

It takes only finite numbers, and is far slower than bagwood's other forests, which are tested against it.
Throughout, `X` is `(n_rows, n_features)` and `targets` is `(n_rows, n_columns)`. For regression, y is
the one column. For classification, each class has a column that is 1 in its rows and 0 in the others,
so the mean of some rows' targets is their class fractions. One tree algorithm then serves both tasks.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Task = Literal["classification", "regression"]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

MAX_DEPTH = 500  # Half of Python's recursion limit. Ordinary trees are far shallower.


def draw_bag(n_rows: int, rng: np.random.Generator) -> tuple[Indices, Mask]:
    """The bootstrap: `n_rows` draws with replacement, and a mask of the rows that were never drawn."""
    bag = rng.integers(n_rows, size=n_rows)
    oob_mask = np.bincount(bag, minlength=n_rows) == 0
    return bag, oob_mask


def running_mean(values: Floats) -> Floats:
    """Row i of the result is the mean of rows 0 to i. The last two axes are `(n_rows, n_columns)`."""
    counts = np.arange(1, values.shape[-2] + 1)
    return values.cumsum(axis=-2) / counts[:, None]


def gini(targets: Floats) -> Floats:
    """For each i, the chance that two draws from rows 0 to i differ in class: 1 - sum(fraction**2)."""
    fractions = running_mean(targets)
    return 1 - (fractions**2).sum(axis=-1)


def variance(targets: Floats) -> Floats:
    """For each i, the variance of rows 0 to i: mean(y**2) - mean(y)**2."""
    # Mapping y to [0, 1] leaves the best split the same, and keeps the squares precise in any units.
    y = (targets - targets.min()) / np.ptp(targets)
    return (running_mean(y**2) - running_mean(y) ** 2).sum(axis=-1)


def best_split(X: Floats, targets: Floats, features: Indices, task: Task) -> tuple[int, float]:
    """Try every cut of each of `features`. Give the feature and threshold that leave the least impurity."""
    impurity = gini if task == "classification" else variance
    values = X.T[features]  # (n_drawn, n_rows)
    sorted_values = np.sort(values)
    sorted_targets = targets[np.argsort(values)]  # (n_drawn, n_rows, n_columns)
    impurity_up_to = impurity(sorted_targets)
    impurity_from = impurity(sorted_targets[:, ::-1])[:, ::-1]

    # Cut i puts the sorted rows up to i on the left, and those from i + 1 on the right.
    left_fraction = np.arange(1, len(X)) / len(X)
    right_fraction = 1 - left_fraction
    cost = left_fraction * impurity_up_to[:, :-1] + right_fraction * impurity_from[:, 1:]
    cost = cost.round(12)  # Equal costs now tie exactly, so the feature that was drawn first wins.
    below = sorted_values[:, :-1]
    above = sorted_values[:, 1:]
    cost[below == above] = np.inf  # No threshold separates equal values.

    best, cut = np.unravel_index(cost.argmin(), cost.shape)
    return int(features[best]), midpoint(below[best, cut], above[best, cut])


def midpoint(below: float, above: float) -> float:
    """Between adjacent floats the midpoint may round up to `above`, which would then go left too."""
    halfway = below / 2 + above / 2
    return float(halfway if halfway < above else below)


def count_features(n_features: int, task: Task) -> int:
    """How many features compete for each split."""
    if task == "classification":
        return math.isqrt(n_features)
    return max(5, n_features // 3)


def draw_features(X: Floats, max_features: int, rng: np.random.Generator) -> Indices:
    """Up to `max_features` features, in random order, from those that vary among these rows."""
    varying = np.flatnonzero(X.min(axis=0) < X.max(axis=0))
    return rng.permutation(varying)[:max_features]


@dataclass
class TreeNode:
    """A node, and through its children a tree. A row goes left if `row[feature] <= threshold`."""

    value: Floats  # The mean of the targets that reached the node: (n_columns,).
    feature: int = -1
    threshold: float = math.nan
    children: tuple["TreeNode", "TreeNode"] | None = None  # A leaf has none.


def grow_tree(
    X: Floats, targets: Floats, task: Task, max_features: int, rng: np.random.Generator, depth: int = 0
) -> TreeNode:
    """Split the rows, and then each side, until their targets or their features are all the same."""
    value = targets.mean(axis=0)
    is_pure = (targets == targets[0]).all()
    if is_pure or depth == MAX_DEPTH:
        return TreeNode(value)
    features = draw_features(X, max_features, rng)
    if len(features) == 0:
        return TreeNode(value)

    feature, threshold = best_split(X, targets, features, task)
    goes_left = X[:, feature] <= threshold
    left = grow_tree(X[goes_left], targets[goes_left], task, max_features, rng, depth + 1)
    right = grow_tree(X[~goes_left], targets[~goes_left], task, max_features, rng, depth + 1)
    return TreeNode(value=value, feature=feature, threshold=threshold, children=(left, right))


def predict_tree(node: TreeNode, X: Floats) -> Floats:
    """The value of the leaf that each row reaches: `(n_rows, n_columns)`."""
    values = np.full((len(X), len(node.value)), node.value)
    if node.children is not None and len(X) > 0:
        left, right = node.children
        goes_left = X[:, node.feature] <= node.threshold
        values[goes_left] = predict_tree(left, X[goes_left])
        values[~goes_left] = predict_tree(right, X[~goes_left])
    return values


def vote(trees: list[TreeNode], X: Floats) -> Floats:
    """The mean over the trees: each row's class probabilities, or its predicted number."""
    return np.mean([predict_tree(tree, X) for tree in trees], axis=0)


def prediction_error(values: Floats, targets: Floats, task: Task) -> float:
    """The fraction of rows misclassified, or the mean squared error."""
    if task == "classification":
        return float(np.mean(values.argmax(axis=1) != targets.argmax(axis=1)))
    return float(np.mean((values - targets) ** 2))


def oob_error(trees: list[TreeNode], oob_masks: list[Mask], X: Floats, targets: Floats, task: Task) -> float:
    """The error when each row is predicted only by the trees that never saw it."""
    sums = np.zeros_like(targets)
    for tree, oob_mask in zip(trees, oob_masks, strict=True):
        sums[oob_mask] += predict_tree(tree, X[oob_mask])
    n_votes = np.sum(oob_masks, axis=0)
    is_scored = n_votes > 0  # A row that is in every bag has no prediction.
    if not is_scored.any():
        return math.nan
    means = sums[is_scored] / n_votes[is_scored, None]
    return prediction_error(means, targets[is_scored], task)


def permutation_importance(
    tree: TreeNode, X: Floats, targets: Floats, task: Task, rng: np.random.Generator
) -> Floats:
    """For each feature, how much the tree's error on these rows rises when that feature is shuffled."""
    error = prediction_error(predict_tree(tree, X), targets, task)
    rises = np.zeros(X.shape[1])
    for feature in range(X.shape[1]):
        shuffled = X.copy()
        shuffled[:, feature] = rng.permutation(X[:, feature])
        rises[feature] = prediction_error(predict_tree(tree, shuffled), targets, task) - error
    return rises


class Forest:
    """A random forest of `n_trees` full trees, for the `task` "classification" or "regression".

    After `fit`, `oob_error_` is the fraction misclassified or the mean squared error, out of bag, and
    `importance_` is each feature's permutation importance. Both are NaN if no row was ever out of bag.
    """

    def __init__(
        self, n_trees: int = 100, task: Task = "classification", random_state: int | None = None
    ) -> None:
        if n_trees < 1:
            raise ValueError(f"n_trees must be at least 1, but is {n_trees}.")
        if task not in ("classification", "regression"):
            raise ValueError(f"task must be 'classification' or 'regression', but is {task!r}.")
        self.n_trees = n_trees
        self.task = task
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Grow each tree on a bag of its own, and score it on the rows that are not in that bag."""
        X = _as_table(X)
        n_rows, n_features = X.shape
        targets = self._encode_targets(y, n_rows)
        max_features = count_features(n_features, self.task)
        rng = np.random.default_rng(self.random_state)

        trees = []
        oob_masks = []
        importances = []
        for _ in range(self.n_trees):
            bag, oob_mask = draw_bag(n_rows, rng)
            tree = grow_tree(X[bag], targets[bag], self.task, max_features, rng)
            trees.append(tree)
            oob_masks.append(oob_mask)
            if oob_mask.any():
                importance = permutation_importance(tree, X[oob_mask], targets[oob_mask], self.task, rng)
                importances.append(importance)

        self.trees_ = trees
        self.n_features_ = n_features
        self.oob_error_ = oob_error(trees, oob_masks, X, targets, self.task)
        self.importance_ = np.mean(importances, axis=0) if importances else np.full(n_features, np.nan)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's most probable class, or its predicted number."""
        X = _as_table(X)
        if X.shape[1] != self.n_features_:
            raise ValueError(f"X has {X.shape[1]} features, but the forest learnt from {self.n_features_}.")
        values = vote(self.trees_, X)
        if self.task == "classification":
            return self.classes_[values.argmax(axis=1)]
        return values[:, 0]

    def _encode_targets(self, y: ArrayLike, n_rows: int) -> Floats:
        if np.shape(y) != (n_rows,):
            raise ValueError(f"y must have shape ({n_rows},) to match X, but has {np.shape(y)}.")
        if self.task == "regression":
            return _as_finite(y, "y")[:, None]
        labels = np.asarray(y, dtype=object)  # In an array of text, NaN would become the class "nan".
        if any(label is None or label != label for label in labels):  # Only NaN differs from itself.
            raise ValueError("y holds None or NaN. Drop the rows that have no class.")
        if any(isinstance(label, float) and not label.is_integer() for label in labels):
            raise ValueError("y holds fractions, which are not classes. Pass task='regression'.")
        self.classes_ = np.unique(np.asarray(y))
        return (np.asarray(y)[:, None] == self.classes_).astype(np.float64)


def _as_table(X: ArrayLike) -> Floats:
    table = _as_finite(X, "X")
    if table.ndim != 2 or table.size == 0:
        raise ValueError(f"X must have shape (n_rows, n_features), both at least 1, but has {table.shape}.")
    return table


def _as_finite(values: ArrayLike, name: str) -> Floats:
    numbers = np.asarray(values, dtype=np.float64)
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} holds NaN or infinity, but the reference forest takes only finite numbers.")
    return numbers
