"""Nodes as raw words, eight at a time, for the vector traversal.

In `nodes.view(WORD)` a node is its threshold's bits, and then its *link*: `left_offset` in the low half and
`feature_and_flags` in the high half.
"""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import LANES, Lanes, as_bits, convert, reinterpret, repeat, where, with_lane
from bagwood.trees.format.nodes import CATEGORICAL, FLAG_BITS, MISSING_GOES_RIGHT, missing_goes_right

WORD = np.uint64

_OFFSET_MASK = 0xFFFFFFFF
_LEAF_BIT = 0x80000000  # the sign of `left_offset`
_MISSING_RIGHT_BIT = MISSING_GOES_RIGHT << 32
_CATEGORICAL_BIT = CATEGORICAL << 32
_FEATURE_SHIFT = 32 + FLAG_BITS


@inlined
def load_nodes(words: Array, indices: Array, row: int, start: int) -> tuple[Lanes, Lanes]:
    """The thresholds and the links of the eight nodes in `indices[row, start:]`."""
    thresholds = links = repeat(unsigned(0))
    for j in range(LANES):
        word = indices[row, start + j] * unsigned(2)
        thresholds = with_lane(thresholds, j, words[word])
        links = with_lane(links, j, words[word + unsigned(1)])
    return thresholds, links


@inlined
def leaf_bits(links: Lanes) -> Lanes:
    """One and the same bit for each leaf, and 0 for each split."""
    return links & _LEAF_BIT


@inlined
def tested_features(links: Lanes) -> Lanes:
    """As `feature_of`, for one link or for eight."""
    return links >> unsigned(_FEATURE_SHIFT)


@inlined
def are_categorical(links: Lanes) -> Lanes:
    return links & _CATEGORICAL_BIT != 0


@inlined
def go_right(node: Any, values: Lanes) -> int:
    """As `goes_right`, with a bit for each of eight values. A level is given as its position."""
    return as_bits(values > node["value"]) | as_bits(values != values) & -signed(missing_goes_right(node))


@inlined
def step_down(indices: Lanes, thresholds: Lanes, links: Lanes, values: Lanes) -> Lanes:
    """The child that each value goes to, by the rule of `goes_right`. A leaf stays where it is.

    A level must already have been replaced by its position.
    """
    goes_right = values > reinterpret(thresholds, np.float64)
    goes_right |= (values != values) & (links & _MISSING_RIGHT_BIT != 0)
    children = indices + (links & _OFFSET_MASK) + convert(goes_right, np.uint64)
    return where(links & _LEAF_BIT == 0, children, indices)
