"""Trees as ONNX's `TreeEnsemble` operator.

A leaf there feeds one class, so a tree whose leaves hold several is written several times. Copy k holds the
k-th class of each leaf, and omits the branches in which no leaf has that many.

A set of levels at each split would take room for splits times levels. So, as in our own traversal, a
level is first looked up in the tree's order, and every split compares a number with a threshold.
"""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from bagwood.formats.export.onnx_graph import ML_DOMAIN, OnnxGraph
from bagwood.formats.export.onnx_inputs import OnnxInputs
from bagwood.runtime.arrays import Array, indices_within_runs, starts_of
from bagwood.tables.schema import Schema
from bagwood.trees.format.leaf_entries import find_stored_vectors, list_entries
from bagwood.trees.format.leaves import VECTOR, count_entries
from bagwood.trees.format.nodes import (
    feature_of,
    is_categorical,
    is_leaf,
    is_split,
    left_child,
    missing_goes_right,
)
from bagwood.trees.format.topology import node_parents
from bagwood.trees.format.tree_sum import TreeSum
from bagwood.trees.format.trees import Trees, count_trees, slice_trees, tree_of_each_node

# An operator takes at most this many trees and looked-up columns, which bounds the memory for a row.
_MAX_TREES = 128
_MAX_LOOKUPS = 512


class TreeOperator(NamedTuple):
    """The trees of one `TreeEnsemble` node."""

    tree_sum: TreeSum
    copies: Array  # by node, how many times it is written


def plan_operators(tree_sum: TreeSum, schema: Schema) -> list[TreeOperator]:
    n_trees = count_trees(tree_sum.trees)
    n_categorical = max(len(schema.levels), 1)
    size = max(min(_MAX_TREES, _MAX_LOOKUPS // n_categorical), 1)
    operators = []
    for start in range(0, n_trees, size):
        stop = min(start + size, n_trees)
        trees = slice_trees(tree_sum.trees, start, stop)
        its_sum = tree_sum._replace(
            trees=trees, weights=tree_sum.weights[start:stop], outputs=tree_sum.outputs[start:stop]
        )
        operators.append(TreeOperator(its_sum, _count_copies(trees)))
    return operators


def _count_copies(trees: Trees) -> Array:
    """By node, the most classes in any leaf below it."""
    copies = np.ones(len(trees.nodes), np.int32)
    raised, firsts = find_stored_vectors(trees)  # `raised` are the nodes whose count has just gone up.
    if not len(raised):
        return copies
    copies[raised] = count_entries(trees.leaf_vectors, firsts)
    parents = node_parents(trees.nodes)
    while len(raised):
        exceeds_parent = (parents[raised] >= 0) & (copies[parents[raised]] < copies[raised])
        children = raised[exceeds_parent]
        raised = parents[children]
        np.maximum.at(copies, raised, copies[children])
    return copies


def _integer_bytes(largest: int) -> int:
    """Protocol Buffers write a tag, and then seven bits to a byte."""
    return 1 + -(-max(largest.bit_length(), 1) // 7)


def count_bytes(operator: TreeOperator, schema: Schema) -> int:
    """A little more than the operator takes in a file."""
    trees = operator.tree_sum.trees
    n_roots = int(operator.copies[trees.node_starts[:-1]].sum())
    n_splits = int(operator.copies.sum(where=is_split(trees.nodes)))
    n_leaves = int(operator.copies.sum()) - n_splits
    n_lookups = count_trees(trees) * len(schema.levels)
    feature_bytes = _integer_bytes(len(schema.kinds) + n_lookups)
    child_bytes = _integer_bytes(n_splits + n_leaves)
    # A threshold, a mode, three flags, a feature and two children.
    split_bytes = 8 + 1 + 3 * 2 + feature_bytes + 2 * child_bytes
    leaf_bytes = 8 + _integer_bytes(len(operator.tree_sum.constants))
    lookup_bytes = 4 * (trees.positions.size + n_lookups) + 200 * len(schema.levels)
    return (n_splits + 2 * n_roots) * split_bytes + n_leaves * leaf_bytes + lookup_bytes + 1000


def add_operator(graph: OnnxGraph, operator: TreeOperator, inputs: OnnxInputs, schema: Schema) -> str:
    """Gives the name of its sums, which are (n_rows, n_outputs) and divided by the trees' scale."""
    trees = operator.tree_sum.trees
    matrix, features = _look_up_levels(graph, trees, inputs, schema)
    tests = _test_attributes(trees, operator.copies, features)
    n_spare_leaves = _separate_root_child_ids(tests)
    return graph.apply(
        "TreeEnsemble",
        matrix,
        domain=ML_DOMAIN,
        n_targets=len(operator.tree_sum.constants),
        **tests,
        **_leaf_attributes(operator.tree_sum, 1 + n_spare_leaves),
    )


def _look_up_levels(graph: OnnxGraph, trees: Trees, inputs: OnnxInputs, schema: Schema) -> tuple[str, Array]:
    """The matrix with a further column for each order of levels, and the column that each node tests."""
    features = feature_of(trees.nodes).astype(np.int64)
    splits = np.flatnonzero(is_categorical(trees.nodes))
    if not len(splits):
        return inputs.matrix, features
    columns = features[splits]
    tree_of_split = tree_of_each_node(trees)[splits]
    level_starts = 1 + starts_of(schema.level_counts)
    blocks = [inputs.matrix]
    width = len(schema.kinds)
    for column in np.flatnonzero(np.bincount(columns)).tolist():
        on_column = columns == column
        is_tested_by = np.bincount(tree_of_split[on_column], minlength=count_trees(trees)) > 0
        features[splits[on_column]] = width + (is_tested_by.cumsum() - 1)[tree_of_split[on_column]]
        positions = trees.positions[is_tested_by, level_starts[column] : level_starts[column + 1]]
        # By code and tree. Code 0 is a missing value.
        positions = np.pad(positions, ((0, 0), (1, 0))).T
        table = graph.apply("Cast", np.where(positions, positions, np.float32(np.nan)), to=TensorProto.DOUBLE)
        blocks.append(graph.apply("GatherND", table, inputs.codes[column]))
        width += positions.shape[1]
    return graph.apply("Concat", *blocks, axis=1), features


def _test_attributes(trees: Trees, copies: Array, features: Array) -> dict[str, Array]:
    """The attributes of inner nodes. A node's copies lie together, and leaf 0 adds nothing."""
    roots = trees.node_starts[:-1]
    leaf_mask = is_leaf(trees.nodes)
    # A tree of one leaf gets a test that every row passes. ONNX Runtime misreads the standard's own form.
    test_mask = ~leaf_mask
    test_mask[roots] = True
    test_ids = starts_of(copies * test_mask)[:-1]
    leaf_ids = 1 + starts_of(copies * leaf_mask)[:-1]
    ids = np.where(leaf_mask, leaf_ids, test_ids)

    # From here on, arrays are by written test.
    distinct_tests = np.flatnonzero(test_mask)
    tests = np.repeat(distinct_tests, copies[distinct_tests])
    copy = indices_within_runs(copies[distinct_tests])
    nodes = trees.nodes.take(tests)
    has_children = is_split(nodes)
    left = np.where(has_children, left_child(nodes, tests), tests)
    attributes = {
        "tree_roots": np.repeat(test_ids[roots], copies[roots]) + indices_within_runs(copies[roots]),
        "nodes_featureids": features[tests],
        "nodes_modes": np.zeros(len(tests), np.uint8),  # BRANCH_LEQ
        "nodes_splits": np.where(has_children, nodes["value"], np.inf),
        "nodes_missing_value_tracks_true": ~missing_goes_right(nodes),
    }
    for side, children, exists in ("true", left, True), ("false", left + has_children, has_children):
        is_written = exists & (copy < copies[children])
        attributes[f"nodes_{side}nodeids"] = (ids[children] + copy) * is_written
        attributes[f"nodes_{side}leafs"] = leaf_mask[children] | ~is_written
    return attributes


def _separate_root_child_ids(tests: dict[str, Array]) -> int:
    """Move the leaves' ids up until no root has one id on both sides, and say by how much.

    ONNX Runtime before 1.24 takes such a root for a leaf, though one id is a leaf's and one a test's.
    """
    roots = tests["tree_roots"]
    # 1 if only the false side is a leaf, -1 if only the true side is, and else 0.
    direction = tests["nodes_falseleafs"][roots].astype(np.int64) - tests["nodes_trueleafs"][roots]
    differences = tests["nodes_truenodeids"][roots] - tests["nodes_falsenodeids"][roots]
    clashing_shifts = (differences * direction)[direction != 0].tolist()
    shift = min(set(range(len(clashing_shifts) + 1)) - set(clashing_shifts))
    if shift:
        for side in "true", "false":
            tests[f"nodes_{side}nodeids"] += shift * tests[f"nodes_{side}leafs"]
    return shift


def _leaf_attributes(tree_sum: TreeSum, n_empty: int) -> dict[str, Array]:
    """The first `n_empty` leaves add nothing."""
    trees = tree_sum.trees
    leaves = np.flatnonzero(is_leaf(trees.nodes))
    its_trees = tree_of_each_node(trees)[leaves]
    if trees.leaf_kind == VECTOR:
        counts, outputs, leaf_values = list_entries(trees, leaves)
        its_trees = np.repeat(its_trees, counts)
    else:
        outputs = tree_sum.outputs[its_trees].astype(np.int64)
        leaf_values = trees.nodes["value"][leaves] / trees.scale
    return {
        "leaf_targetids": np.pad(outputs, (n_empty, 0)),
        "leaf_weights": np.pad(leaf_values * tree_sum.weights[its_trees], (n_empty, 0)),
    }
