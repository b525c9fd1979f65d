"""The format of a finished multiway tree, and its form in a model file.

Nodes are numbered breadth first, so a node's children lie together, in the order of their branches.
A branch is a level's number, or `AT_MOST` or `ABOVE` a threshold, or `MISSING`. A branch that no training
case took has no node: a row that takes it gets the parent's answer.

Every node has a tally: the classes of its training cases, and their weights.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.stored_checks import require, stored_array

MISSING, AT_MOST, ABOVE = range(3)
# Below this, no sum of w log w can overflow.
MAX_WEIGHT = 1e300

NODE = np.dtype(
    [
        ("threshold", np.float64),
        ("weight", np.float64),
        ("part", np.float64),  # of the parent's weight
        ("tally_start", np.int64),
        ("tally_size", np.int32),
        ("first_child", np.int32),
        ("n_children", np.int32),  # 0 in a leaf
        ("branch", np.int32),  # that leads here
        ("feature", np.int32),
        ("by_level", np.bool_),
        ("is_two_way", np.bool_),  # its branches are AT_MOST and ABOVE, and no other
    ],
    align=True,
)


class MultiwayTree(NamedTuple):
    nodes: Array
    tally_labels: Array
    tally_weights: Array
    known_levels: Array  # by level number: whether a training case had it. Any other counts as a gap
    n_classes: int
    is_c45: bool  # a gap goes down every branch, and a branch with no node counts as a leaf

    def pack(self) -> dict[str, Array]:
        """The arrays that a model file holds. `unpack` works out the rest."""
        splits = self.nodes[self.nodes["n_children"] > 0]
        return {
            "child_counts": self.nodes["n_children"].copy(),
            "branches": self.nodes["branch"].copy(),
            "features": splits["feature"].copy(),
            "thresholds": splits["threshold"].copy(),
            "tally_sizes": self.nodes["tally_size"].copy(),
            "tally_labels": self.tally_labels,
            "tally_weights": self.tally_weights,
            "known_levels": self.known_levels.astype(np.uint8),
            "is_c45": np.array([self.is_c45], np.uint8),
        }

    @classmethod
    def unpack(cls, arrays: Mapping[str, Array], level_counts: Array, n_classes: int) -> "MultiwayTree":
        """Rebuild a tree, checking all that a walk relies on. A fault raises ValueError."""
        nodes = _unpack_shape(arrays)
        _unpack_tests(arrays, nodes, level_counts)
        sizes = stored_array(arrays, "tally_sizes", np.int32, (len(nodes),), 1, n_classes)
        starts = starts_of(sizes)
        labels = stored_array(arrays, "tally_labels", np.uint32, (starts[-1],), 0, n_classes - 1)
        weights = stored_array(arrays, "tally_weights", np.float64, (starts[-1],), 0, 2 * MAX_WEIGHT)
        require(weights.all(), "a class in a node has no weight")
        nodes["tally_start"], nodes["tally_size"] = starts[:-1], sizes
        # Unlike `reduceat`, this adds in the grower's order, and so gives its very bits.
        nodes["weight"] = np.bincount(np.repeat(np.arange(len(nodes)), sizes), weights)
        _check_children_weigh_as_their_parents(nodes)
        known = stored_array(arrays, "known_levels", np.uint8, (level_counts.sum() + 1,), 0, 1)
        is_c45 = bool(stored_array(arrays, "is_c45", np.uint8, (1,), 0, 1)[0])
        return cls(with_shortcuts(nodes), labels, weights, known.astype(np.bool_), n_classes, is_c45)

    def parents(self) -> Array:
        """The parent of each node but the root."""
        return np.repeat(np.arange(len(self.nodes)), self.nodes["n_children"])

    def depth(self) -> int:
        depth, stop = 0, 1
        while stop < len(self.nodes):
            last = self.nodes[stop - 1]
            depth, stop = depth + 1, int(last["first_child"] + last["n_children"])
        return depth

    def count_leaves(self, level_counts: Array) -> int:
        n_leaves = np.count_nonzero(self.nodes["n_children"] == 0)
        if self.is_c45:
            known_counts = np.diff(np.cumsum(self.known_levels)[starts_of(level_counts)])
            splits = self.nodes[self.nodes["by_level"]]
            n_leaves += (known_counts[splits["feature"]] - splits["n_children"]).sum()
        return int(n_leaves)

    def class_weights(self, index: int) -> Array:
        """The weight of each class in a node."""
        start = self.nodes["tally_start"][index]
        tally = slice(start, start + self.nodes["tally_size"][index])
        return np.bincount(self.tally_labels[tally], self.tally_weights[tally], self.n_classes)

    def importances(self, n_features: int) -> Array:
        """Each feature's share of the information that the tests remove."""
        nodes = self.nodes
        owners = np.repeat(np.arange(len(nodes)), nodes["tally_size"])
        surprise = np.log(nodes["weight"])[owners] - np.log(self.tally_weights)
        information = np.bincount(owners, self.tally_weights * surprise)
        removed = information - np.bincount(self.parents(), information[1:], len(nodes))
        totals = np.bincount(nodes["feature"], removed.clip(0) * (nodes["n_children"] > 0), n_features)
        return totals / (totals.sum() or 1.0)


def with_shortcuts(nodes: Array) -> Array:
    """Fill in `part` and `is_two_way`, which follow from the other fields and spare a walk some work."""
    weights, n_children = nodes["weight"], nodes["n_children"]
    # A stored child may be any number of times its parent's weight.
    with np.errstate(over="ignore"):
        nodes["part"][1:] = np.minimum(weights[1:] / np.repeat(weights, n_children), 1.0)
    first_branches = nodes["branch"].take(nodes["first_child"], mode="clip")
    nodes["is_two_way"] = (n_children == 2) & (first_branches == AT_MOST) & ~nodes["by_level"]
    return nodes


def _unpack_shape(arrays: Mapping[str, Array]) -> Array:
    child_counts = stored_array(arrays, "child_counts", np.int32, (None,), 0)
    firsts = 1 + starts_of(child_counts)
    require(
        firsts[-1] == len(child_counts) < 2**31 and (firsts[:-1] > np.arange(len(child_counts))).all(),
        "its nodes do not make a tree",
    )
    nodes = np.zeros(len(child_counts), NODE)
    nodes["n_children"], nodes["first_child"] = child_counts, firsts[:-1]
    return nodes


def _check_children_weigh_as_their_parents(nodes: Array) -> None:
    splits = nodes[nodes["n_children"] > 0]
    totals = np.add.reduceat(nodes["weight"], splits["first_child"])
    require(np.allclose(totals, splits["weight"], rtol=1e-6, atol=0), "a node does not weigh as its children")


def _unpack_tests(arrays: Mapping[str, Array], nodes: Array, level_counts: Array) -> None:
    is_split = nodes["n_children"] > 0
    shape = (int(is_split.sum()),)
    features = stored_array(arrays, "features", np.int32, shape, 0, len(level_counts) - 1)
    nodes["feature"][is_split], nodes["by_level"][is_split] = features, level_counts[features] > 0
    nodes["threshold"][is_split] = stored_array(arrays, "thresholds", np.float64, shape, -np.inf)
    nodes["branch"] = stored_array(arrays, "branches", np.int32, (len(nodes),), 0)
    parents = np.repeat(nodes, nodes["n_children"])
    branches, level_starts = nodes["branch"][1:], starts_of(level_counts)
    is_level = (level_starts[parents["feature"]] < branches) & (
        branches <= level_starts[parents["feature"] + 1]
    )
    require(
        np.where(parents["by_level"], is_level | (branches == MISSING), branches <= ABOVE).all(),
        "a branch does not fit its test",
    )
    is_first = parents["first_child"] == np.arange(1, len(nodes))
    require((is_first | (np.diff(nodes["branch"]) > 0)).all(), "a node's branches are out of order")
