"""Trees as ONNX's `TreeEnsemble` operator.

A leaf there feeds one class, so a tree with mixed leaves is written several times. Copy k holds the
k-th class of each leaf, and leaves out the branches in which no leaf has that many.

A set of levels at each split would take room for splits times levels. So, as in our own walk, a
level is first looked up in the tree's order, and every split compares a number with a threshold.
"""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from bagwood.formats.export.onnx_graph import ML, Graph
from bagwood.formats.export.onnx_inputs import Inputs
from bagwood.runtime.arrays import Array, starts_of
from bagwood.tables.schema import Schema
from bagwood.trees.format.category_sets import count_off, leaf_classes, mixed_leaves, tree_of_each_node
from bagwood.trees.format.nodes import CATEGORICAL, FLAG_BITS, MISSING_GOES_RIGHT
from bagwood.trees.format.topology import node_parents
from bagwood.trees.format.tree_sum import TreeSum
from bagwood.trees.format.trees import Trees, count_trees, slice_trees

# An operator takes so many trees, and so many looked-up columns, which bounds the memory that a row needs.
_MOST_TREES, _MOST_LOOKUPS = 128, 512


class Grove(NamedTuple):
    """The trees of one operator."""

    tree_sum: TreeSum
    copies: Array  # by node, how many times it is written


def plan_groves(tree_sum: TreeSum, schema: Schema) -> list[Grove]:
    n_trees, groves = count_trees(tree_sum.trees), []
    size = min(_MOST_TREES, _MOST_LOOKUPS // max(len(schema.levels), 1)) or 1
    for first in range(0, n_trees, size):
        trees = slice_trees(tree_sum.trees, first, min(first + size, n_trees))
        part = slice(first, first + size)
        its_sum = TreeSum(trees, tree_sum.weights[part], tree_sum.outputs[part], tree_sum.constants)
        groves.append(Grove(its_sum, _count_copies(trees)))
    return groves


def _count_copies(trees: Trees) -> Array:
    """By node, the most classes in any leaf below it."""
    copies, (risen, starts) = np.ones(len(trees.nodes), np.int32), mixed_leaves(trees)
    if len(risen):
        copies[risen], parents = trees.leaf_vectors[starts], node_parents(trees.nodes)
        while len(risen):
            risen = risen[(parents[risen] >= 0) & (copies[parents[risen]] < copies[risen])]
            np.maximum.at(copies, parents[risen], copies[risen])
            risen = parents[risen]
    return copies


def _integer_bytes(largest: int) -> int:
    """Protocol Buffers write a tag, and then seven bits to a byte."""
    return 1 + -(-max(largest.bit_length(), 1) // 7)


def count_bytes(grove: Grove, schema: Schema) -> int:
    """A little more than the grove takes in a file."""
    trees, n_columns = grove.tree_sum.trees, len(schema.kinds)
    n_roots = int(grove.copies[trees.node_starts[:-1]].sum())
    n_splits = int(grove.copies.sum(where=trees.nodes["left_offset"] > 0))
    n_leaves = int(grove.copies.sum()) - n_splits
    n_lookups = count_trees(trees) * len(schema.levels)
    # A threshold, a mode, three flags, a feature and two links.
    split_bytes = (
        8 + 1 + 3 * 2 + _integer_bytes(n_columns + n_lookups) + 2 * _integer_bytes(n_splits + n_leaves)
    )
    leaf_bytes = 8 + _integer_bytes(len(grove.tree_sum.constants))
    lookup_bytes = 4 * (trees.positions.size + n_lookups) + 200 * len(schema.levels)
    return (n_splits + 2 * n_roots) * split_bytes + n_leaves * leaf_bytes + lookup_bytes + 1000


def add_grove(graph: Graph, grove: Grove, inputs: Inputs, schema: Schema) -> str:
    """The name of the grove's sums, by row and output, in the trees' unit."""
    trees = grove.tree_sum.trees
    matrix, features = _look_up_levels(graph, trees, inputs, schema)
    tests = _tests(trees, grove.copies, features)
    n_spare = _tell_branches_apart(tests)
    return graph.apply(
        "TreeEnsemble",
        matrix,
        domain=ML,
        n_targets=len(grove.tree_sum.constants),
        **tests,
        **_leaves(grove.tree_sum, 1 + n_spare),
    )


def _look_up_levels(graph: Graph, trees: Trees, inputs: Inputs, schema: Schema) -> tuple[str, Array]:
    """The matrix with a further column for each order of levels, and the column that each node tests."""
    features = (trees.nodes["feature_and_flags"] >> FLAG_BITS).astype(np.int64)
    splits = np.flatnonzero(trees.nodes["feature_and_flags"] & CATEGORICAL)
    if not len(splits):
        return inputs.matrix, features
    columns, owners = features[splits], tree_of_each_node(trees)[splits]
    blocks, width, firsts = [inputs.matrix], len(schema.kinds), 1 + starts_of(schema.level_counts)
    for column in np.flatnonzero(np.bincount(columns)).tolist():
        chosen = columns == column
        is_user = np.bincount(owners[chosen], minlength=count_trees(trees)) > 0
        features[splits[chosen]] = width + (is_user.cumsum() - 1)[owners[chosen]]
        positions = np.pad(trees.positions[is_user, firsts[column] : firsts[column + 1]], ((0, 0), (1, 0))).T
        table = graph.apply("Cast", np.where(positions, positions, np.float32(np.nan)), to=TensorProto.DOUBLE)
        blocks.append(graph.apply("GatherND", table, inputs.codes[column]))
        width += positions.shape[1]
    return graph.apply("Concat", *blocks, axis=1), features


def _tests(trees: Trees, copies: Array, features: Array) -> dict[str, Array]:
    """The attributes of inner nodes. A node's copies lie together, and leaf 0 adds nothing."""
    is_leaf, roots = trees.nodes["left_offset"] < 0, trees.node_starts[:-1]
    is_test = ~is_leaf
    is_test[roots] = True
    test_ids, leaf_ids = starts_of(copies * is_test)[:-1], 1 + starts_of(copies * is_leaf)[:-1]
    tests, ids = np.flatnonzero(is_test), np.where(is_leaf, leaf_ids, test_ids)
    tests, copy = np.repeat(tests, copies[tests]), count_off(copies[tests])
    nodes = trees.nodes.take(tests)
    # A tree of one leaf gets a test that every row passes. ONNX Runtime misreads the standard's own form.
    is_split, left = nodes["left_offset"] > 0, tests + np.maximum(nodes["left_offset"], 0)
    attributes = {
        "tree_roots": np.repeat(test_ids[roots], copies[roots]) + count_off(copies[roots]),
        "nodes_featureids": features[tests],
        "nodes_modes": np.zeros(len(tests), np.uint8),  # BRANCH_LEQ
        "nodes_splits": np.where(is_split, nodes["value"], np.inf),
        "nodes_missing_value_tracks_true": nodes["feature_and_flags"] & MISSING_GOES_RIGHT == 0,
    }
    for side, children, exists in ("true", left, True), ("false", left + is_split, is_split):
        is_written = exists & (copy < copies[children])
        attributes[f"nodes_{side}nodeids"] = (ids[children] + copy) * is_written
        attributes[f"nodes_{side}leafs"] = is_leaf[children] | ~is_written
    return attributes


def _tell_branches_apart(tests: dict[str, Array]) -> int:
    """Move the leaves' numbers up until no root has one number on both sides, and say by how much.

    ONNX Runtime before 1.24 takes such a root for a leaf, though one number is a leaf's and one a test's.
    """
    roots = tests["tree_roots"]
    direction = tests["nodes_falseleafs"][roots].astype(np.int64) - tests["nodes_trueleafs"][roots]
    clashes = ((tests["nodes_truenodeids"][roots] - tests["nodes_falsenodeids"][roots]) * direction)[
        direction != 0
    ]
    shift = min(set(range(len(clashes) + 1)) - set(clashes.tolist()))
    if shift:
        for side in "true", "false":
            tests[f"nodes_{side}nodeids"] += shift * tests[f"nodes_{side}leafs"]
    return shift


def _leaves(tree_sum: TreeSum, n_empty: int) -> dict[str, Array]:
    trees = tree_sum.trees
    leaves = np.flatnonzero(trees.nodes["left_offset"] < 0)
    owners = tree_of_each_node(trees)[leaves]
    if trees.n_classes > 2:
        counts, outputs, amounts = leaf_classes(trees, leaves)
        owners = np.repeat(owners, counts)
    else:
        outputs = tree_sum.outputs[owners].astype(np.int64)
        amounts = trees.nodes["value"][leaves] / trees.scale
    return {
        "leaf_targetids": np.pad(outputs, (n_empty, 0)),
        "leaf_weights": np.pad(amounts * tree_sum.weights[owners], (n_empty, 0)),
    }
