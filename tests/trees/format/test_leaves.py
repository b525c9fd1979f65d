"""Leaf vectors, against the layout in the docstring of `leaves.py`."""

import numpy as np
import pytest

from bagwood.runtime.jit.decorators import kernel
from bagwood.trees.format.leaf_entries import list_entries
from bagwood.trees.format.leaves import VECTOR, leaf_vector, write_leaf_vector
from bagwood.trees.format.serialize import unpack_numeric_outputs, unpack_trees
from bagwood.trees.predict.aggregate import predict_mean


def stump(values, leaf_vectors, n_columns, unpack=unpack_trees):
    """One split on feature 0 at 0.5, read from the arrays of a model file."""
    arrays = {
        "node_counts": np.array([3]),
        "is_split": np.packbits([1, 0, 0]),
        "steps": np.array([1]),
        "tests": np.array([0]),
        "thresholds": np.array([0.5]),
        "answers": np.array(values, float),
        "leaf_weights": np.ones(2, np.float32),
        "mixture_sizes": np.array([len(leaf_vectors)]),
        "mixtures": np.array(leaf_vectors, float),
        "positions": np.empty((1, 0), np.uint16),
        "unit": np.ones(1),
    }
    return unpack(arrays, np.zeros(1, np.int64), n_columns)


@kernel
def write_vectors(sums, weight, values, leaf_vectors):
    used = 0
    for leaf in range(len(sums)):
        values[leaf], used = write_leaf_vector(sums[leaf], weight, leaf_vectors, used)
    return used


def test_the_writer_gives_the_documented_numbers():
    sums = np.array([[1.0, 0, 3], [0, 4, 0], [0, 0, 0]])
    values = np.empty(3)
    leaf_vectors = np.empty(20)
    used = write_vectors(sums, 4.0, values, leaf_vectors)
    assert values.tolist() == [-1, 1, -6]
    assert leaf_vectors[:used].tolist() == [2, 0, 0.25, 2, 0.75, 1, 2, 0]


def test_the_readers_take_the_documented_numbers():
    tree = stump([-1, 1], [2, 0, 0.25, 2, 0.75], 3)
    assert leaf_vector(tree, -1.0).tolist() == [0.25, 0, 0.75]
    assert leaf_vector(tree, 1.0).tolist() == [0, 1, 0]
    counts, columns, amounts = list_entries(tree, np.array([1, 2]))
    assert counts.tolist() == [2, 1]
    assert columns.tolist() == [0, 2, 1]
    assert amounts.tolist() == [0.25, 0.75, 1]


@pytest.mark.parametrize("column_of_zero", [1, 2])
def test_two_numeric_outputs_are_a_vector_even_in_a_file_that_pads_them(column_of_zero):
    tree = stump([-1, -6], [2, 0, -1.5, 1, 1.0, 1, column_of_zero, 0], 2, unpack_numeric_outputs)
    assert (tree.leaf_kind, tree.n_values) == (VECTOR, 2)
    assert leaf_vector(tree, -6.0).tolist() == [0, 0]
    assert predict_mean(tree, np.array([[0.0], [1.0]]), False, 1).tolist() == [[-1.5, 1], [0, 0]]


def test_a_value_beyond_the_last_column_is_refused():
    with pytest.raises(ValueError, match="do not form trees"):
        stump([-1, 0], [1, 2, 0.5], 2, unpack_numeric_outputs)
