"""What a leaf's `value` means. That depends on the trees' `leaf_kind`.

    NUMBER       the prediction itself
    PROBABILITY  with one or two classes, the probability of the second
    VECTOR       a sparse vector: the probabilities of more than two classes, or several outputs side by side

A vector whose only entry is a 1, as in a pure leaf, is stored as that entry's column. Any other is stored
as `-1 - i`. The tree's `leaf_vectors` from `i` on then hold the number of entries, and each entry's column
followed by its value.
"""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.format.trees import Trees

NUMBER, PROBABILITY, VECTOR = range(3)


def leaf_kind_for(n_classes: int) -> int:
    """For one output. `n_classes` is 0 for a numeric target."""
    if n_classes == 0:
        return NUMBER
    return PROBABILITY if n_classes <= 2 else VECTOR


def room_for_vectors(n_vectors: int, n_entries: int) -> int:
    """The numbers that so many vectors take, with so many entries in all."""
    return n_vectors + 2 * n_entries


@inlined
def write_entry(leaf_vectors: Array, used: int, entry: int, column: int, value: float) -> None:
    """Write an entry of the vector that follows the first `used` numbers."""
    leaf_vectors[used + 1 + 2 * entry] = column
    leaf_vectors[used + 2 + 2 * entry] = value


@inlined
def close_vector(leaf_vectors: Array, used: int, n_entries: int) -> tuple[float, int]:
    """End that vector. Gives the leaf's value, and how many numbers are then used."""
    leaf_vectors[used] = n_entries
    return -1.0 - used, used + 1 + 2 * n_entries


@inlined
def write_leaf_vector(sums: Array, weight: float, leaf_vectors: Array, used: int) -> tuple[float, int]:
    """Store `sums / weight`. Gives the leaf's value, and how many numbers are then used."""
    n_entries = last_column = 0
    for column in range(len(sums)):
        # A vector is never empty, even where every output is 0.
        is_last_chance = column == len(sums) - 1 and n_entries == 0
        if sums[column] != 0 or is_last_chance:
            write_entry(leaf_vectors, used, n_entries, column, sums[column] / weight)
            n_entries += 1
            last_column = column
    if n_entries == 1 and sums[last_column] == weight:
        return np.float64(last_column), used
    return close_vector(leaf_vectors, used, n_entries)


@inlined
def add_leaf_vector(
    answer: float, leaf_vectors: Array, start: int, weight: float, sums: Array, row: int
) -> None:
    """Add `weight` times a leaf's class shares to a row of `sums`. For more than two classes."""
    if answer >= 0:
        sums[row, np.uint32(answer)] += weight
    else:
        first = start + int(-1 - answer)
        for i in range(int(leaf_vectors[first])):
            sums[row, np.uint32(leaf_vectors[first + 1 + 2 * i])] += weight * leaf_vectors[first + 2 + 2 * i]


def leaf_vector(tree: Trees, answer: float) -> Array:
    """The class shares of a leaf of a single tree."""
    if tree.n_classes <= 2:
        return np.array([1 - answer, answer])[: tree.n_classes]
    shares = np.zeros((1, tree.n_classes))
    add_leaf_vector.py_func(answer, tree.leaf_vectors, 0, 1.0, shares, 0)  # type: ignore[attr-defined]
    return shares[0]


@inlined
def top_class(answer: float, leaf_vectors: Array, start: int) -> float:
    """A leaf's commonest class, the first on a tie. For more than two classes."""
    if answer < 0:
        first, top_share = start + int(-1 - answer), -1.0
        for i in range(int(leaf_vectors[first])):
            if leaf_vectors[first + 2 + 2 * i] > top_share:
                answer, top_share = leaf_vectors[first + 1 + 2 * i], leaf_vectors[first + 2 + 2 * i]
    return answer


@inlined
def probability_beyond_chance(
    answer: float, leaf_vectors: Array, start: int, label: float, chance: Array
) -> float:
    """A leaf's share of one class, less its mean share of a class that is drawn by `chance`.

    For more than two classes.
    """
    if answer >= 0:
        return (answer == label) - chance[np.uint32(answer)]
    first, excess = start + int(-1 - answer), 0.0
    for i in range(int(leaf_vectors[first])):
        present, share = leaf_vectors[first + 1 + 2 * i], leaf_vectors[first + 2 + 2 * i]
        excess += share * ((present == label) - chance[np.uint32(present)])
    return excess


@inlined
def hard_prediction(n_classes: int, answer: float, leaf_vectors: Array, start: int) -> float:
    """What a leaf would predict alone: its number, or its commonest class."""
    if n_classes > 2:
        return top_class(answer, leaf_vectors, start)
    return np.float64(answer > 0.5) if n_classes else answer


@inlined
def add_leaf_value(
    n_classes: int, answer: float, leaf_vectors: Array, start: int, weight: float, sums: Array, row: int
) -> None:
    """Add `weight` times a leaf's answer to a row of `sums`, which has a column for each class, or one."""
    if n_classes > 2:
        add_leaf_vector(answer, leaf_vectors, start, weight, sums, row)
    elif n_classes:
        sums[row, 0] += weight * (1 - answer)
        sums[row, n_classes - 1] += weight * answer
    else:
        sums[row, 0] += weight * answer
