"""A node of a binary tree, in 16 bytes.

             value                   left_offset                 feature_and_flags
    split    threshold               distance to the left child  feature << 2 | flags
    leaf     value (see leaves.py)   minus the in-bag weight     0

The right child follows the left. A row goes right when its value is above the threshold. A
categorical value is first replaced by its level's position in the tree's order. A missing value
goes to the side that the flags give.

A leaf's `left_offset` holds the bits of a negative float32. As an integer they are negative too,
which is what tells a leaf from a split.

The readers take one node in compiled code, and one node or an array of them in Python.
"""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import also_in_python, inlined
from bagwood.runtime.jit.simd import where
from bagwood.runtime.scaling import LARGEST

NODE = np.dtype(
    [("value", np.float64), ("left_offset", np.int32), ("feature_and_flags", np.uint32)], align=True
)
MISSING_GOES_RIGHT = 1
CATEGORICAL = 2
FLAG_BITS = 2

_LIGHTEST = float(np.finfo(np.float32).tiny)
_HEAVIEST = float(np.finfo(np.float32).max)


@also_in_python
def is_split(node: Any) -> Any:
    return node["left_offset"] > 0


@also_in_python
def is_leaf(node: Any) -> Any:
    return node["left_offset"] <= 0


@also_in_python
def left_child(node: Any, index: Any) -> Any:
    """The index of the left child of the split at `index`. The right child is the next node."""
    return index + node["left_offset"]


@also_in_python
def feature_of(node: Any) -> Any:
    """The feature that a split tests. It is 0 for a leaf."""
    return node["feature_and_flags"] >> FLAG_BITS


@also_in_python
def is_categorical(node: Any) -> Any:
    return node["feature_and_flags"] & CATEGORICAL != 0


@also_in_python
def missing_goes_right(node: Any) -> Any:
    return node["feature_and_flags"] & MISSING_GOES_RIGHT != 0


@inlined
def goes_right(node: Any, positions: Array, value: float) -> bool:
    """Whether this value goes right at a split. `positions` is the tree's row of `Trees.positions`.

    A level that has no position in the tree's order counts as missing. The same rule is written for
    eight rows at once in `packed_nodes.py` and in `predict/small_trees.py`.
    """
    if is_categorical(node):
        position = positions[unsigned(value)]
        value = np.float64(position) if position else np.nan
    # No branch, since the side cannot be predicted. NaN is above no threshold.
    return (value > node.value) | (np.isnan(value) & missing_goes_right(node))


@inlined
def leaf_weight(node: Any) -> float:
    """The in-bag weight of a leaf."""
    return -np.float64(np.int32(node.left_offset).view(np.float32))


def leaf_weights(nodes: Array) -> Array:
    """The in-bag weight of each leaf among these nodes, as float32."""
    offsets = nodes["left_offset"]
    return -offsets[offsets < 0].view(np.float32)


def set_features(nodes: Array, features: Array) -> None:
    """Have each node test another feature."""
    nodes["feature_and_flags"] = features << FLAG_BITS | nodes["feature_and_flags"] & (1 << FLAG_BITS) - 1


def as_words(nodes: Array) -> Array:
    """A view with two 64-bit words for each node. NumPy copies words far faster than records."""
    return nodes.view(np.uint64)


@inlined
def threshold_between(below: float, above: float) -> float:
    """The midpoint of two values, as nearly as it still separates them."""
    middle = max(below, -LARGEST) / 2 + min(above, LARGEST) / 2
    # Between adjacent doubles the midpoint may round up, and would then separate nothing.
    return where((below <= middle) & (middle < above), middle, below)


@inlined
def cut_between(low: float, high: float, fraction: float) -> float:
    """A threshold `fraction` of the way from one finite value to a higher one, which separates the two."""
    threshold = (1 - fraction) * low + fraction * high
    return threshold if low <= threshold < high else low


@inlined
def split_flags(categorical: bool, missing_right: bool) -> int:
    return CATEGORICAL * categorical + MISSING_GOES_RIGHT * missing_right


@inlined
def write_split(node: Any, left_offset: int, feature: int, flags: int, threshold: float) -> None:
    node.value = threshold
    node.left_offset = left_offset
    node.feature_and_flags = feature << FLAG_BITS | flags


@inlined
def copy_split(source: Any, copy: Any, left_offset: int) -> None:
    """Write the same test, with its children elsewhere."""
    copy.value = source.value
    copy.left_offset = left_offset
    copy.feature_and_flags = source.feature_and_flags


@inlined
def write_leaf(node: Any, value: float, weight: float) -> None:
    node.value = value
    node.left_offset = np.float32(-min(max(weight, _LIGHTEST), _HEAVIEST)).view(np.int32)
    node.feature_and_flags = 0
