"""The format of a finished multiway tree, and its form in a model file.

Nodes are numbered breadth first, so a node's children lie together, in the order of their branches.
A branch is a level's number, or `AT_MOST` or `ABOVE` a threshold, or `MISSING`. A branch that no training
case took has no node: a row that takes it gets the parent's prediction.

Every node keeps its class weights: the classes of its training cases, and the weight of each. A model
file calls these the node's tally.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.stored_checks import require, stored_array

MISSING, AT_MOST, ABOVE = range(3)
# Below this, no sum of w log w can overflow.
MAX_WEIGHT = 1e300

MULTIWAY_NODE = np.dtype(
    [
        ("threshold", np.float64),
        ("weight", np.float64),
        ("fraction", np.float64),  # of the parent's weight
        ("class_start", np.int64),  # its range of `node_classes` and `node_class_weights`
        ("class_count", np.int32),
        ("first_child", np.int32),
        ("n_children", np.int32),  # 0 in a leaf
        ("branch", np.int32),  # that leads here
        ("feature", np.int32),
        ("by_level", np.bool_),  # its branches are levels
        ("is_two_way", np.bool_),  # its branches are AT_MOST and ABOVE, and no other
    ],
    align=True,
)


class MultiwayTree(NamedTuple):
    nodes: Array  # of MULTIWAY_NODE
    node_classes: Array  # node after node, the classes present
    node_class_weights: Array
    known_levels: Array  # (n_levels + 1,): whether a training case had it. Any other counts as missing
    n_classes: int
    is_c45: bool  # a missing value goes down every branch, and a branch with no node counts as a leaf

    def pack(self) -> dict[str, Array]:
        """The arrays that a model file holds. `unpack` works out the rest."""
        splits = self.nodes[self.nodes["n_children"] > 0]
        return {
            "child_counts": self.nodes["n_children"].copy(),
            "branches": self.nodes["branch"].copy(),
            "features": splits["feature"].copy(),
            "thresholds": splits["threshold"].copy(),
            "tally_sizes": self.nodes["class_count"].copy(),
            "tally_labels": self.node_classes,
            "tally_weights": self.node_class_weights,
            "known_levels": self.known_levels.astype(np.uint8),
            "is_c45": np.array([self.is_c45], np.uint8),
        }

    @classmethod
    def unpack(cls, arrays: Mapping[str, Array], level_counts: Array, n_classes: int) -> "MultiwayTree":
        """Rebuild a tree, checking all that traversal relies on. A fault raises ValueError."""
        nodes = _unpack_shape(arrays)
        _unpack_tests(arrays, nodes, level_counts)
        _check_branches(nodes, level_counts)
        classes, class_weights = _unpack_class_weights(arrays, nodes, n_classes)
        _check_children_weigh_as_their_parents(nodes)
        fill_derived_fields(nodes)
        known_levels = stored_array(arrays, "known_levels", np.uint8, (level_counts.sum() + 1,), 0, 1)
        return cls(
            nodes=nodes,
            node_classes=classes,
            node_class_weights=class_weights,
            known_levels=known_levels.astype(np.bool_),
            n_classes=n_classes,
            is_c45=bool(stored_array(arrays, "is_c45", np.uint8, (1,), 0, 1)[0]),
        )

    def parents(self) -> Array:
        """The parent of each node but the root."""
        return np.repeat(np.arange(len(self.nodes)), self.nodes["n_children"])

    def depth(self) -> int:
        depth = 0
        # The nodes down to one depth are a prefix, and the next depth ends with its last node's children.
        n_reached = 1
        while n_reached < len(self.nodes):
            last = self.nodes[n_reached - 1]
            n_reached = int(last["first_child"] + last["n_children"])
            depth += 1
        return depth

    def count_leaves(self, level_counts: Array) -> int:
        n_leaves = np.count_nonzero(self.nodes["n_children"] == 0)
        if self.is_c45:
            n_known_by_feature = np.diff(np.cumsum(self.known_levels)[starts_of(level_counts)])
            splits = self.nodes[self.nodes["by_level"]]
            n_empty_branches = n_known_by_feature[splits["feature"]] - splits["n_children"]
            n_leaves += n_empty_branches.sum()
        return int(n_leaves)

    def class_weights(self, index: int) -> Array:
        """The weight of each class in a node."""
        start = self.nodes["class_start"][index]
        own = slice(start, start + self.nodes["class_count"][index])
        return np.bincount(self.node_classes[own], self.node_class_weights[own], self.n_classes)

    def importances(self, n_features: int) -> Array:
        """Each feature's fraction of the information that the tests remove."""
        nodes = self.nodes
        owners = np.repeat(np.arange(len(nodes)), nodes["class_count"])
        # A node of weight w, whose classes weigh c, holds sum(c * log(w / c)).
        log_ratios = np.log(nodes["weight"])[owners] - np.log(self.node_class_weights)
        information = np.bincount(owners, self.node_class_weights * log_ratios)
        in_children = np.bincount(self.parents(), information[1:], len(nodes))
        removed = np.where(nodes["n_children"] > 0, (information - in_children).clip(0), 0.0)
        totals = np.bincount(nodes["feature"], removed, n_features)
        return totals / (totals.sum() or 1.0)


def fill_derived_fields(nodes: Array) -> None:
    """Fill in `fraction` and `is_two_way`, which follow from the other fields and speed traversal up."""
    weights = nodes["weight"]
    n_children = nodes["n_children"]
    # In a damaged file, a child may be any number of times its parent's weight.
    with np.errstate(over="ignore"):
        nodes["fraction"][1:] = np.minimum(weights[1:] / np.repeat(weights, n_children), 1.0)
    first_branches = nodes["branch"].take(nodes["first_child"], mode="clip")
    nodes["is_two_way"] = (n_children == 2) & (first_branches == AT_MOST) & ~nodes["by_level"]


def _unpack_shape(arrays: Mapping[str, Array]) -> Array:
    child_counts = stored_array(arrays, "child_counts", np.int32, (None,), 0)
    n_nodes = len(child_counts)
    child_starts = 1 + starts_of(child_counts)
    has_one_root = child_starts[-1] == n_nodes
    children_follow_parents = (child_starts[:-1] > np.arange(n_nodes)).all()
    require(has_one_root and children_follow_parents and n_nodes < 2**31, "its nodes do not make a tree")
    nodes = np.zeros(n_nodes, MULTIWAY_NODE)
    nodes["n_children"] = child_counts
    nodes["first_child"] = child_starts[:-1]
    return nodes


def _unpack_tests(arrays: Mapping[str, Array], nodes: Array, level_counts: Array) -> None:
    is_split = nodes["n_children"] > 0
    shape = (int(is_split.sum()),)
    features = stored_array(arrays, "features", np.int32, shape, 0, len(level_counts) - 1)
    nodes["feature"][is_split] = features
    nodes["by_level"][is_split] = level_counts[features] > 0
    nodes["threshold"][is_split] = stored_array(arrays, "thresholds", np.float64, shape, -np.inf)
    nodes["branch"] = stored_array(arrays, "branches", np.int32, (len(nodes),), 0)


def _check_branches(nodes: Array, level_counts: Array) -> None:
    parents = np.repeat(nodes, nodes["n_children"])
    branches = nodes["branch"][1:]
    level_starts = 1 + starts_of(level_counts)
    features = parents["feature"]
    is_own_level = (level_starts[features] <= branches) & (branches < level_starts[features + 1])
    fits_test = np.where(parents["by_level"], is_own_level | (branches == MISSING), branches <= ABOVE)
    require(fits_test.all(), "a branch does not fit its test")
    is_first_child = parents["first_child"] == np.arange(1, len(nodes))
    follows_sibling = np.diff(nodes["branch"]) > 0
    require((is_first_child | follows_sibling).all(), "a node's branches are out of order")


def _unpack_class_weights(arrays: Mapping[str, Array], nodes: Array, n_classes: int) -> tuple[Array, Array]:
    counts = stored_array(arrays, "tally_sizes", np.int32, (len(nodes),), 1, n_classes)
    starts = starts_of(counts)
    classes = stored_array(arrays, "tally_labels", np.uint32, (starts[-1],), 0, n_classes - 1)
    weights = stored_array(arrays, "tally_weights", np.float64, (starts[-1],), 0, 2 * MAX_WEIGHT)
    require(weights.all(), "a class in a node has no weight")
    nodes["class_start"] = starts[:-1]
    nodes["class_count"] = counts
    # Unlike `reduceat`, this adds in the grower's order, and so gives the same bits.
    nodes["weight"] = np.bincount(np.repeat(np.arange(len(nodes)), counts), weights)
    return classes, weights


def _check_children_weigh_as_their_parents(nodes: Array) -> None:
    splits = nodes[nodes["n_children"] > 0]
    totals = np.add.reduceat(nodes["weight"], splits["first_child"])
    require(np.allclose(totals, splits["weight"], rtol=1e-6, atol=0), "a node does not weigh as its children")
