"""Trees to and from the arrays of a model file.

Splits and leaves are stored apart, each field in an array of its own, which compresses well. These arrays
have other names in the file than in the code:

    steps      left_offset           answers     the leaves' values
    tests      feature_and_flags     mixtures    leaf_vectors
    unit       scale
"""

from collections.abc import Mapping

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.trees.format.leaf_entries import find_stored_vectors
from bagwood.trees.format.leaves import NUMBER, PROBABILITY, VECTOR, leaf_kind_for, read_entry
from bagwood.trees.format.nodes import FLAG_BITS, NODE, is_split, leaf_weight
from bagwood.trees.format.trees import Trees, positions_shape
from bagwood.trees.format.validation import require_probabilities, require_sound_trees

_FLOAT32 = np.finfo(np.float32)
_FLOAT64 = np.finfo(np.float64)
# Several numeric outputs are stored divided by their scale, which brings them within this of 0.
_LARGEST_SCALED_OUTPUT = 2.0


def _narrowest(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(int(numbers.max(initial=0))))


@kernel
def _separate_fields(
    nodes: Array, offsets: Array, tests: Array, thresholds: Array, values: Array, weights: Array
) -> None:
    """Each node is written as both kinds, which is faster than a branch. The splits need a spare place."""
    split = 0
    for index in range(len(nodes)):
        node = nodes[index]
        leaf = index - split
        offsets[split] = node.left_offset
        tests[split] = node.feature_and_flags
        thresholds[split] = node.value
        values[leaf] = node.value
        weights[leaf] = leaf_weight(node)
        split += is_split(node)


def pack_trees(trees: Trees) -> dict[str, Array]:
    split_mask = is_split(trees.nodes)
    n_splits = np.count_nonzero(split_mask)
    n_leaves = len(split_mask) - n_splits
    offsets = np.empty(n_splits + 1, np.int32)
    tests = np.empty(n_splits + 1, np.uint32)
    thresholds = np.empty(n_splits + 1)
    values = np.empty(n_leaves)
    weights = np.empty(n_leaves, np.float32)
    _separate_fields(trees.nodes, offsets, tests, thresholds, values, weights)
    return {
        "node_counts": np.diff(trees.node_starts),
        "is_split": np.packbits(split_mask),
        "steps": _narrowest(offsets[:-1]),
        "tests": _narrowest(tests[:-1]),
        "thresholds": thresholds[:-1],
        "answers": values,
        "leaf_weights": weights,
        "mixture_sizes": np.diff(trees.leaf_vector_starts),
        "mixtures": trees.leaf_vectors,
        "positions": trees.positions,
        "unit": np.array([trees.scale]),
    }


def unpack_trees(arrays: Mapping[str, Array], level_counts: Array, n_classes: int) -> Trees:
    """Checked trees for one output. `n_classes` is 0 for a numeric target."""
    trees = _unpack(arrays, level_counts, leaf_kind_for(n_classes), max(n_classes, 1), lowest_entry=0)
    require_sound_trees(trees, level_counts, largest_entry=1.0)
    if trees.leaf_kind == VECTOR:
        require_probabilities(trees, np.array([n_classes]))
    return trees


def unpack_class_outputs(arrays: Mapping[str, Array], level_counts: Array, output_sizes: Array) -> Trees:
    """Checked trees for several outputs, which have `output_sizes` classes each."""
    trees = _unpack(arrays, level_counts, VECTOR, int(output_sizes.sum()), lowest_entry=0)
    require_sound_trees(trees, level_counts, largest_entry=1.0)
    require_probabilities(trees, output_sizes)
    return trees


def unpack_numeric_outputs(arrays: Mapping[str, Array], level_counts: Array, n_outputs: int) -> Trees:
    """Checked trees for several numeric outputs."""
    trees = _unpack(arrays, level_counts, VECTOR, n_outputs, lowest_entry=-_LARGEST_SCALED_OUTPUT)
    if n_outputs == 2:
        trees = _without_third_column(trees, level_counts)
    require_sound_trees(trees, level_counts, _LARGEST_SCALED_OUTPUT)
    return trees


def _unpack(
    arrays: Mapping[str, Array], level_counts: Array, leaf_kind: int, n_values: int, lowest_entry: float
) -> Trees:
    """Each array's shape and range are checked, but not yet that the nodes form trees."""
    node_counts = stored_array(arrays, "node_counts", np.int64, (None,), 1, 2**31)
    n_trees = len(node_counts)
    require(n_trees > 0, "it holds no tree")
    nodes = _unpack_nodes(arrays, int(node_counts.sum()), len(level_counts), leaf_kind, n_values)
    vector_starts = starts_of(stored_array(arrays, "mixture_sizes", np.int64, (n_trees,), 0, 2**34))
    vectors_shape = (int(vector_starts[-1]),)
    n_levels = int(level_counts.sum())
    scale_range = (_FLOAT64.tiny, _FLOAT64.max) if leaf_kind == NUMBER else (1, 1)
    return Trees(
        nodes=nodes,
        node_starts=starts_of(node_counts),
        leaf_vectors=stored_array(arrays, "mixtures", np.float64, vectors_shape, lowest_entry, n_values),
        leaf_vector_starts=vector_starts,
        positions=stored_array(arrays, "positions", np.uint16, positions_shape(n_trees, n_levels)),
        leaf_kind=leaf_kind,
        n_values=n_values,
        scale=float(stored_array(arrays, "unit", np.float64, (1,), *scale_range)[0]),
    )


def _leaf_value_range(leaf_kind: int, n_values: int) -> tuple[float, float]:
    if leaf_kind == NUMBER:
        return float(_FLOAT64.min), float(_FLOAT64.max)
    if leaf_kind == PROBABILITY:
        return 0, n_values - 1
    return -(2.0**52), n_values - 1


def _unpack_nodes(
    arrays: Mapping[str, Array], n_nodes: int, n_features: int, leaf_kind: int, n_values: int
) -> Array:
    split_bits = stored_array(arrays, "is_split", np.uint8, (-(-n_nodes // 8),))
    split_mask = np.unpackbits(split_bits, count=n_nodes).view(bool)
    n_splits = int(np.count_nonzero(split_mask))
    nodes = np.zeros(n_nodes, NODE)

    shape = (n_splits,)
    largest_test = (n_features << FLAG_BITS) - 1
    nodes["left_offset"][split_mask] = stored_array(arrays, "steps", np.int32, shape, 1)
    nodes["feature_and_flags"][split_mask] = stored_array(arrays, "tests", np.uint32, shape, 0, largest_test)
    nodes["value"][split_mask] = stored_array(arrays, "thresholds", np.float64, shape, -np.inf)

    leaf_mask = ~split_mask
    shape = (n_nodes - n_splits,)
    lowest, highest = _leaf_value_range(leaf_kind, n_values)
    nodes["value"][leaf_mask] = stored_array(arrays, "answers", np.float64, shape, lowest, highest)
    weights = stored_array(arrays, "leaf_weights", np.float32, shape, _FLOAT32.tiny, _FLOAT32.max)
    nodes["left_offset"][leaf_mask] = (-weights).view(np.int32)
    return nodes


def _without_third_column(trees: Trees, level_counts: Array) -> Trees:
    """Earlier releases padded two numeric outputs to three columns.

    A vector is never empty, so a pruned tree's leaf of two zeros had one entry: a 0 in the third column.
    That entry moves to the second column.
    """
    require_sound_trees(trees._replace(n_values=3), level_counts, _LARGEST_SCALED_OUTPUT)
    _, firsts = find_stored_vectors(trees)
    leaf_vectors = trees.leaf_vectors.copy()
    columns, amounts = read_entry(leaf_vectors, firsts, 0)
    is_padding = (columns == 2) & (amounts == 0)
    leaf_vectors[firsts[is_padding] + 1] = 1  # A vector's first column follows its number of entries.
    return trees._replace(leaf_vectors=leaf_vectors)
