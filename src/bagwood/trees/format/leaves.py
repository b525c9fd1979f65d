"""What a leaf's `value` means. That depends on the trees' `leaf_kind`.

    NUMBER       the prediction itself
    PROBABILITY  with one or two classes, the probability of the second
    VECTOR       a sparse vector: the probabilities of more than two classes, or several outputs side by side

A one-hot vector, as in a pure leaf, is stored as the column of its 1. Any other is stored as `-1 - i`. The
tree's `leaf_vectors` from `i` on then hold the number of entries, and each entry's column followed by its
value.

Below, `tree_start` is where the tree's part of `leaf_vectors` starts, and `first` is where one vector does.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import also_in_python, inlined

if TYPE_CHECKING:
    from bagwood.trees.format.trees import Trees

NUMBER, PROBABILITY, VECTOR = range(3)


def leaf_kind_for(n_classes: int) -> int:
    """For one output. `n_classes` is 0 for a numeric target."""
    if n_classes == 0:
        return NUMBER
    return PROBABILITY if n_classes <= 2 else VECTOR


def room_for_vectors(n_vectors: int, n_entries: int) -> int:
    """The length of `leaf_vectors` for this many vectors, with this many entries in all."""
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
    n_entries = 0
    last_column = 0
    for column in range(len(sums)):
        # A vector is never empty, even where every output is 0.
        would_end_empty = column == len(sums) - 1 and n_entries == 0
        if sums[column] != 0 or would_end_empty:
            write_entry(leaf_vectors, used, n_entries, column, sums[column] / weight)
            n_entries += 1
            last_column = column
    if n_entries == 1 and sums[last_column] == weight:
        return np.float64(last_column), used
    return close_vector(leaf_vectors, used, n_entries)


@inlined
def pure_leaf_value(label: int) -> float:
    """For a leaf whose rows all have this class. It is the same for PROBABILITY and for VECTOR."""
    return np.float64(label)


@inlined
def leaf_value_from_sums(
    leaf_kind: int, sums: Array, weight: float, scale: float, leaf_vectors: Array, used: int
) -> tuple[float, int]:
    """The value that predicts `sums / weight * scale`, and how much of `leaf_vectors` is then used."""
    if leaf_kind == VECTOR:
        return write_leaf_vector(sums, weight, leaf_vectors, used)
    if leaf_kind == PROBABILITY and len(sums) == 1:
        return 0.0, used  # There is no second class.
    return sums[-1] / weight * scale, used


def encode_dense_vectors(vectors: Array) -> tuple[Array, Array]:
    """The leaf values and `leaf_vectors` for the rows of `vectors`, with an entry in every column."""
    n_vectors, n_columns = vectors.shape
    size = room_for_vectors(1, n_columns)
    leaf_vectors = np.empty((n_vectors, size))
    leaf_vectors[:, 0] = n_columns
    leaf_vectors[:, 1::2] = np.arange(n_columns)
    leaf_vectors[:, 2::2] = vectors
    return -1.0 - size * np.arange(n_vectors), leaf_vectors.ravel()


# These four read a VECTOR leaf. In Python they also take arrays, with an item for each leaf.


@also_in_python
def is_one_hot(value: Any) -> Any:
    """A one-hot leaf's value is the column of its 1. For any other, `find_vector` locates the entries."""
    return value >= 0


@also_in_python
def find_vector(value: Any, tree_start: Any) -> Any:
    return tree_start + np.int64(-1 - value)


@also_in_python
def count_entries(leaf_vectors: Array, first: Any) -> Any:
    return np.int64(leaf_vectors[first])


@also_in_python
def read_entry(leaf_vectors: Array, first: Any, entry: Any) -> tuple[Any, Any]:
    """An entry's column and its value, both as floats."""
    return leaf_vectors[first + 1 + 2 * entry], leaf_vectors[first + 2 + 2 * entry]


@inlined
def is_valid_vector(value: float, leaf_vectors: Array, n_values: int, largest: float) -> bool:
    """Whether a leaf that is not one-hot lies within its own tree's `leaf_vectors`, and is in range."""
    first = find_vector(value, 0)
    if value > -1 or first >= len(leaf_vectors):
        return False
    n_entries = count_entries(leaf_vectors, first)
    if n_entries < 1 or first + 2 * n_entries >= len(leaf_vectors):
        return False
    for entry in range(n_entries):
        column, amount = read_entry(leaf_vectors, first, entry)
        if not 0 <= column < n_values or amount > largest:
            return False
    return True


def leaf_vector(tree: "Trees", value: float) -> Array:
    """The dense form of a PROBABILITY or VECTOR leaf of a single tree."""
    if tree.leaf_kind == PROBABILITY:
        return np.array([1 - value, value])[: tree.n_values]
    vector = np.zeros(tree.n_values)
    if is_one_hot(value):
        vector[int(value)] = 1.0
        return vector
    first = find_vector(value, 0)
    for entry in range(count_entries(tree.leaf_vectors, first)):
        column, amount = read_entry(tree.leaf_vectors, first, entry)
        vector[int(column)] += amount
    return vector


@inlined
def add_leaf_vector(
    value: float, leaf_vectors: Array, tree_start: int, weight: float, sums: Array, row: int
) -> None:
    """Add `weight` times a VECTOR leaf to a row of `sums`."""
    if is_one_hot(value):
        sums[row, np.uint32(value)] += weight
    else:
        first = find_vector(value, tree_start)
        for entry in range(count_entries(leaf_vectors, first)):
            column, amount = read_entry(leaf_vectors, first, entry)
            sums[row, np.uint32(column)] += weight * amount


@inlined
def add_leaf_value(
    leaf_kind: int, value: float, leaf_vectors: Array, tree_start: int, weight: float, sums: Array, row: int
) -> None:
    """Add `weight` times a leaf of any kind to a row of `sums`, which has `n_values + 1` columns.

    The last column is left for the caller's sum of weights.
    """
    if leaf_kind == VECTOR:
        add_leaf_vector(value, leaf_vectors, tree_start, weight, sums, row)
    elif leaf_kind == PROBABILITY:
        # With one class, both parts go to its one column.
        sums[row, 0] += weight * (1 - value)
        sums[row, sums.shape[1] - 2] += weight * value
    else:
        sums[row, 0] += weight * value


@inlined
def hard_prediction(leaf_kind: int, value: float, leaf_vectors: Array, tree_start: int) -> float:
    """What a leaf predicts alone: its number, or its likeliest class, the first on a tie.

    The result is itself a leaf value of the same kind.
    """
    if leaf_kind == PROBABILITY:
        return np.float64(value > 0.5)
    if leaf_kind == NUMBER or is_one_hot(value):
        return value
    first = find_vector(value, tree_start)
    top_class = 0.0
    top_probability = -1.0
    for entry in range(count_entries(leaf_vectors, first)):
        column, probability = read_entry(leaf_vectors, first, entry)
        if probability > top_probability:
            top_class = column
            top_probability = probability
    return top_class


@inlined
def probability_beyond_chance(
    value: float, leaf_vectors: Array, tree_start: int, label: float, chance: Array
) -> float:
    """For a VECTOR leaf of class probabilities p: p[label] - sum(p * chance)."""
    if is_one_hot(value):
        return (value == label) - chance[np.uint32(value)]
    first = find_vector(value, tree_start)
    excess = 0.0
    for entry in range(count_entries(leaf_vectors, first)):
        column, probability = read_entry(leaf_vectors, first, entry)
        excess += probability * ((column == label) - chance[np.uint32(column)])
    return excess
