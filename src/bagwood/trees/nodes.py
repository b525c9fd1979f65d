"""The binary tree format: flat arrays, 16 bytes a node.

             value               step                        test
    split    threshold           distance to the left child  feature << 2 | flags
    leaf     answer (see below)  minus the in-bag weight     0

The right child follows the left. A row goes right when its value is above the threshold. A
categorical value is first replaced by its level's position in the tree's order. A leaf's
`step` holds the bits of a float32. They read as a negative step, which a walk does not take.

A leaf's answer is the mean target. With two classes it is the share of the second. With more it
is the class itself if the leaf is pure, and else `-1 - i`, where the tree's mixtures from `i` on
hold the number of classes present, and then each of them followed by its share. With several
outputs a mixture holds their numbers, or the shares of all their classes, side by side.
"""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.compiling import Array, inlined

NODE = np.dtype([("value", np.float64), ("step", np.int32), ("test", np.uint32)], align=True)
GAPS_GO_RIGHT = 1
CATEGORICAL = 2
FLAG_BITS = 2

_LIGHTEST, _HEAVIEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
LARGEST = float(np.finfo(np.float64).max)


class Trees(NamedTuple):
    """Any number of trees, end to end."""

    nodes: Array
    node_starts: Array  # one more than there are trees
    mixtures: Array
    mixture_starts: Array
    positions: Array  # by tree and level: the place in the tree's order from 1, or 0 for a gap
    n_classes: int  # 0 for regression
    unit: float  # a power of two near the largest answer; sums in this unit cannot overflow


def count_trees(trees: Trees) -> int:
    return len(trees.node_starts) - 1


def slice_trees(trees: Trees, start: int, stop: int) -> Trees:
    """A view of some of the trees."""
    nodes, mixtures = trees.node_starts[start : stop + 1], trees.mixture_starts[start : stop + 1]
    return Trees(
        trees.nodes[nodes[0] : nodes[-1]],
        nodes - nodes[0],
        trees.mixtures[mixtures[0] : mixtures[-1]],
        mixtures - mixtures[0],
        trees.positions[start:stop],
        trees.n_classes,
        trees.unit,
    )


def join_trees(parts: list[Trees]) -> Trees:
    """Trees that were grown apart, on the same columns, laid end to end."""
    if len(parts) == 1:
        return parts[0]
    return parts[0]._replace(
        unit=max(part.unit for part in parts),
        nodes=np.concatenate([part.nodes.view(np.uint64) for part in parts]).view(NODE),
        node_starts=starts_of(np.concatenate([np.diff(part.node_starts) for part in parts])),
        mixtures=np.concatenate([part.mixtures for part in parts]),
        mixture_starts=starts_of(np.concatenate([np.diff(part.mixture_starts) for part in parts])),
        positions=np.concatenate([part.positions for part in parts]),
    )


def starts_of(sizes: Array) -> Array:
    """Where each piece starts when they are laid end to end, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


@inlined
def threshold_between(below: float, above: float) -> float:
    """The midpoint of two values, as nearly as it still separates them."""
    middle = max(below, -LARGEST) / 2 + min(above, LARGEST) / 2
    # Between adjacent doubles the midpoint may round up, and would then separate nothing.
    return middle if below <= middle < above else below


@inlined
def write_split(node: Any, step: int, feature: int, flags: int, threshold: float) -> None:
    node.value = threshold
    node.step = step
    node.test = feature << FLAG_BITS | flags


@inlined
def write_leaf(node: Any, answer: float, weight: float) -> None:
    node.value = answer
    node.step = np.float32(-min(max(weight, _LIGHTEST), _HEAVIEST)).view(np.int32)
    node.test = 0


@inlined
def write_mixture(sums: Array, weight: float, mixtures: Array, used: int) -> tuple[float, int]:
    """Store `sums / weight` after the first `used`. Gives the leaf's answer, and how much is then used."""
    stop, label = used + 1, 0
    for column in range(len(sums)):
        # A mixture is never empty, even where every output is 0.
        if sums[column] != 0 or (column == len(sums) - 1 and stop == used + 1):
            mixtures[stop], mixtures[stop + 1] = column, sums[column] / weight
            stop, label = stop + 2, column
    if stop == used + 3 and sums[label] == weight:
        return np.float64(label), used
    mixtures[used] = (stop - used) // 2
    return -1.0 - used, stop


@inlined
def add_class_shares(
    answer: float, mixtures: Array, start: int, weight: float, sums: Array, row: int
) -> None:
    """Add `weight` times a leaf's class shares to a row of `sums`. For more than two classes."""
    if answer >= 0:
        sums[row, np.uint32(answer)] += weight
    else:
        first = start + int(-1 - answer)
        for i in range(int(mixtures[first])):
            sums[row, np.uint32(mixtures[first + 1 + 2 * i])] += weight * mixtures[first + 2 + 2 * i]


def class_shares(tree: Trees, answer: float) -> Array:
    """The class shares of a leaf of a single tree."""
    if tree.n_classes <= 2:
        return np.array([1 - answer, answer])[: tree.n_classes]
    shares = np.zeros((1, tree.n_classes))
    add_class_shares.py_func(answer, tree.mixtures, 0, 1.0, shares, 0)  # type: ignore[attr-defined]
    return shares[0]


@inlined
def top_class(answer: float, mixtures: Array, start: int) -> float:
    """A leaf's commonest class, the first on a tie. For more than two classes."""
    if answer < 0:
        first, top_share = start + int(-1 - answer), -1.0
        for i in range(int(mixtures[first])):
            if mixtures[first + 2 + 2 * i] > top_share:
                answer, top_share = mixtures[first + 1 + 2 * i], mixtures[first + 2 + 2 * i]
    return answer


@inlined
def share_beyond_chance(answer: float, mixtures: Array, start: int, label: float, chance: Array) -> float:
    """A leaf's share of one class, less its mean share of a class that is drawn by `chance`.

    For more than two classes.
    """
    if answer >= 0:
        return (answer == label) - chance[np.uint32(answer)]
    first, excess = start + int(-1 - answer), 0.0
    for i in range(int(mixtures[first])):
        present, share = mixtures[first + 1 + 2 * i], mixtures[first + 2 + 2 * i]
        excess += share * ((present == label) - chance[np.uint32(present)])
    return excess


@inlined
def point_answer(n_classes: int, answer: float, mixtures: Array, start: int) -> float:
    """What a leaf would predict alone: its number, or its commonest class."""
    if n_classes > 2:
        return top_class(answer, mixtures, start)
    return np.float64(answer > 0.5) if n_classes else answer


@inlined
def add_answer(
    n_classes: int, answer: float, mixtures: Array, start: int, weight: float, sums: Array, row: int
) -> None:
    """Add `weight` times a leaf's answer to a row of `sums`, which has a column for each class, or one."""
    if n_classes > 2:
        add_class_shares(answer, mixtures, start, weight, sums, row)
    elif n_classes:
        sums[row, 0] += weight * (1 - answer)
        sums[row, n_classes - 1] += weight * answer
    else:
        sums[row, 0] += weight * answer


@inlined
def leaf_weight(node: Any) -> float:
    return -np.float64(np.int32(node.step).view(np.float32))
