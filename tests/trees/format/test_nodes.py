"""The writers and readers, against the layout in the docstring of `nodes.py`."""

import struct

import numpy as np

from bagwood.runtime.jit.decorators import kernel
from bagwood.trees.format.nodes import (
    NODE,
    feature_of,
    goes_right,
    is_categorical,
    is_leaf,
    is_split,
    leaf_weights,
    left_child,
    missing_goes_right,
    split_flags,
    write_leaf,
    write_split,
)

SPLITS = struct.pack("=diI", 2.5, 1, 7 << 2 | 1) + struct.pack("=diI", 1.5, 2, 300 << 2 | 2)
LEAF = struct.pack("=dfI", -0.25, -6.0, 0)


def three_nodes():
    return np.frombuffer(SPLITS + LEAF, NODE).copy()


@kernel
def write_three_nodes(nodes):
    write_split(nodes[0], 1, 7, split_flags(False, True), 2.5)
    write_split(nodes[1], 2, 300, split_flags(True, False), 1.5)
    write_leaf(nodes[2], -0.25, 6.0)


@kernel
def side_of(nodes, index, positions, value):
    return goes_right(nodes[index], positions, value)


def test_the_writers_give_the_documented_bytes():
    nodes = np.empty(3, NODE)
    write_three_nodes(nodes)
    assert nodes.tobytes() == SPLITS + LEAF


def test_the_readers_take_the_documented_bytes():
    nodes = three_nodes()
    assert is_split(nodes).tolist() == [True, True, False]
    assert is_leaf(nodes).tolist() == [False, False, True]
    assert left_child(nodes[:2], np.arange(2)).tolist() == [1, 3]
    assert feature_of(nodes).tolist() == [7, 300, 0]
    assert is_categorical(nodes).tolist() == [False, True, False]
    assert missing_goes_right(nodes).tolist() == [True, False, False]
    assert leaf_weights(nodes).tolist() == [6]


def test_a_row_goes_right_above_the_threshold_and_a_missing_value_by_the_flag():
    nodes = three_nodes()
    positions = np.array([0, 2, 0, 1], np.uint16)
    assert [side_of(nodes, 0, positions, value) for value in (2.5, 2.6, np.nan)] == [False, True, True]
    assert [side_of(nodes, 1, positions, level) for level in (0.0, 1.0, 2.0, 3.0)] == [
        False,
        True,
        False,
        False,
    ]
