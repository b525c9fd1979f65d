"""Trees to and from the arrays of a model file.

Splits and leaves are stored apart, each field in an array of its own, which compresses well.
Whatever is unpacked is checked, since a kernel would follow a bad index out of its array.
"""

from collections.abc import Mapping

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.trees.format.leaves import leaf_kind_for
from bagwood.trees.format.nodes import CATEGORICAL, FLAG_BITS, NODE, leaf_weight
from bagwood.trees.format.trees import Trees


def _narrowest(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(int(numbers.max(initial=0))))


@kernel
def _deal_out(nodes: Array, steps: Array, tests: Array, cuts: Array, answers: Array, weights: Array) -> None:
    """Each node is written as both kinds, which is faster than to guess. The splits need a spare place."""
    split = 0
    for index in range(len(nodes)):
        node, leaf = nodes[index], index - split
        steps[split], tests[split], cuts[split] = node.left_offset, node.feature_and_flags, node.value
        answers[leaf], weights[leaf] = node.value, leaf_weight(node)
        split += node.left_offset > 0


def pack_trees(trees: Trees) -> dict[str, Array]:
    is_split = trees.nodes["left_offset"] > 0
    n_splits = np.count_nonzero(is_split)
    steps, tests, thresholds = (np.empty(n_splits + 1, dtype) for dtype in (np.int32, np.uint32, np.float64))
    answers, weights = (np.empty(len(is_split) - n_splits, dtype) for dtype in (np.float64, np.float32))
    _deal_out(trees.nodes, steps, tests, thresholds, answers, weights)
    return {
        "node_counts": np.diff(trees.node_starts),
        "is_split": np.packbits(is_split),
        "steps": _narrowest(steps[:-1]),
        "tests": _narrowest(tests[:-1]),
        "thresholds": thresholds[:-1],
        "answers": answers,
        "leaf_weights": weights,
        "mixture_sizes": np.diff(trees.leaf_vector_starts),
        "mixtures": trees.leaf_vectors,
        "positions": trees.positions,
        "unit": np.array([trees.scale]),
    }


def unpack_trees(
    arrays: Mapping[str, Array],
    level_counts: Array,
    n_classes: int,
    holds_numbers: bool = False,
    output_sizes: Array | None = None,
) -> Trees:
    """With `holds_numbers`, mixtures hold numeric outputs from -2 to 2, and not shares.

    `output_sizes` are the numbers of classes of several outputs.
    """
    node_counts = stored_array(arrays, "node_counts", np.int64, (None,), 1, 2**31)
    n_trees, n_nodes, n_levels = len(node_counts), int(node_counts.sum()), int(level_counts.sum())
    require(n_trees > 0, "it holds no tree")
    is_split = np.unpackbits(
        stored_array(arrays, "is_split", np.uint8, (-(-n_nodes // 8),)), count=n_nodes
    ).view(bool)
    is_leaf, n_splits = ~is_split, int(np.count_nonzero(is_split))
    splits, leaves = (n_splits,), (n_nodes - n_splits,)
    limits, largest = np.finfo(np.float32), np.finfo(np.float64).max
    nodes = np.zeros(n_nodes, NODE)
    nodes["left_offset"][is_split] = stored_array(arrays, "steps", np.int32, splits, 1)
    nodes["feature_and_flags"][is_split] = stored_array(
        arrays, "tests", np.uint32, splits, 0, (len(level_counts) << FLAG_BITS) - 1
    )
    nodes["value"][is_split] = stored_array(arrays, "thresholds", np.float64, splits, -np.inf)
    lowest, highest = (
        (-largest, largest) if n_classes == 0 else (-(2.0**52) if n_classes > 2 else 0, n_classes - 1)
    )
    nodes["value"][is_leaf] = stored_array(arrays, "answers", np.float64, leaves, lowest, highest)
    weights = stored_array(arrays, "leaf_weights", np.float32, leaves, limits.tiny, limits.max)
    nodes["left_offset"][is_leaf] = (-weights).view(np.int32)
    leaf_vector_starts = starts_of(stored_array(arrays, "mixture_sizes", np.int64, (n_trees,), 0, 2**34))
    trees = Trees(
        nodes,
        starts_of(node_counts),
        stored_array(
            arrays, "mixtures", np.float64, (int(leaf_vector_starts[-1]),), -2 * holds_numbers, n_classes
        ),
        leaf_vector_starts,
        stored_array(arrays, "positions", np.uint16, (n_trees, n_levels + 1 if n_levels else 0)),
        n_classes,
        leaf_kind_for(n_classes),
        max(n_classes, 1),
        float(
            stored_array(arrays, "unit", np.float64, (1,), *((1, 1) if n_classes else (2.0**-1022, largest)))[
                0
            ]
        ),
    )
    require(
        _are_sound(trees, level_counts, 1.0 + holds_numbers, np.zeros(n_nodes, np.bool_)),
        "its nodes do not form trees",
    )
    if n_classes > 2 and not holds_numbers:
        sizes = np.array([n_classes]) if output_sizes is None else output_sizes
        owners = np.repeat(np.arange(len(sizes)), sizes)
        require(_sum_to_one(trees, owners, np.empty(len(sizes))), "a leaf's shares do not sum to one")
    return trees


@kernel
def _sum_to_one(trees: Trees, output_of_class: Array, sums: Array) -> bool:
    for tree in range(len(trees.node_starts) - 1):
        for index in range(trees.node_starts[tree], trees.node_starts[tree + 1]):
            node = trees.nodes[index]
            if (node.left_offset > 0) | ((node.value >= 0) & (len(sums) == 1)):
                continue
            if node.value >= 0:
                return False
            first = trees.leaf_vector_starts[tree] + int(-1 - node.value)
            for output in range(len(sums)):
                sums[output] = 0.0
            for pair in range(first + 1, first + 2 * int(trees.leaf_vectors[first]), 2):
                if trees.leaf_vectors[pair] >= len(output_of_class):
                    return False
                sums[output_of_class[int(trees.leaf_vectors[pair])]] += trees.leaf_vectors[pair + 1]
            for total in sums:
                if abs(total - 1) > 1e-6:
                    return False
    return True


@inlined
def _is_mixture(leaf_vectors: Array, first: int, n_classes: int, largest: float) -> bool:
    if (
        first >= len(leaf_vectors)
        or leaf_vectors[first] < 1
        or first + 2 * int(leaf_vectors[first]) >= len(leaf_vectors)
    ):
        return False
    for i in range(int(leaf_vectors[first])):
        if not 0 <= leaf_vectors[first + 1 + 2 * i] < n_classes or leaf_vectors[first + 2 + 2 * i] > largest:
            return False
    return True


@kernel
def _are_sound(trees: Trees, level_counts: Array, largest_share: float, has_parent: Array) -> bool:
    """Every node but a root has one parent, which comes before it, so no walk can loop."""
    for tree in range(len(trees.node_starts) - 1):
        root, stop = trees.node_starts[tree], trees.node_starts[tree + 1]
        leaf_vectors = trees.leaf_vectors[trees.leaf_vector_starts[tree] : trees.leaf_vector_starts[tree + 1]]
        for index in range(root, stop):
            node = trees.nodes[index]
            if has_parent[index] == (index == root):
                return False
            if node.left_offset > 0:
                child = index + node.left_offset
                if child + 1 >= stop or has_parent[child] or has_parent[child + 1]:
                    return False
                if (node.feature_and_flags & CATEGORICAL != 0) != (
                    level_counts[node.feature_and_flags >> FLAG_BITS] > 0
                ):
                    return False
                has_parent[child] = has_parent[child + 1] = True
            elif (
                trees.n_classes > 2
                and node.value < 0
                and not (
                    node.value <= -1
                    and _is_mixture(leaf_vectors, int(-1 - node.value), trees.n_classes, largest_share)
                )
            ):
                return False
    return True
