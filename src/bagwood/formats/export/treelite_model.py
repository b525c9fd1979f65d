"""A sum of trees as a Treelite model.

It is written in Treelite's serialization format, version 4, and read from that. Treelite's builder
takes several calls for each node, and its `set_field` never frees an array that it is given. Joining models
holds them twice and reading from bytes more often, so a large model goes through a temporary file.
"""

import itertools
import json
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import treelite

from bagwood.formats.export.legend import legend
from bagwood.models.additive import Additive
from bagwood.models.fit import Fit
from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.runtime.threads import spans
from bagwood.tables.schema import Schema
from bagwood.trees.format.category_sets import CategorySets, LevelIndex, find_category_sets
from bagwood.trees.format.leaf_entries import list_entries
from bagwood.trees.format.leaves import NUMBER, VECTOR
from bagwood.trees.format.nodes import feature_of, is_categorical, is_split, left_child, missing_goes_right
from bagwood.trees.format.trees import Trees, count_trees, slice_trees

MAX_LIST_BYTES = 2**31
# The format has this many bytes for a node, and beside them a leaf has a number for each class.
_BYTES_IN_A_NODE = 64
_BYTES_IN_A_PART = 1 << 19  # A few trees are laid out at a time, so that their arrays stay in cache.
_MOST_BYTES_IN_MEMORY = 1 << 22

_VERSION = (4, 0, 0)
# The format's codes for a type, a kind of node, a comparison and the tasks:
_FLOAT64 = 3
_CATEGORICAL_TEST = 2
_LESS_OR_EQUAL = 3
_BINARY, _REGRESSOR, _MULTICLASS = range(3)
_TASK_AND_POSTPROCESSOR = {
    "identity": (_REGRESSOR, b"identity"),
    "log": (_REGRESSOR, b"exponential"),
    "logit": (_BINARY, b"sigmoid"),
    "softmax": (_MULTICLASS, b"softmax"),
    "probabilities": (_MULTICLASS, b"identity_multiclass"),
}
# Six empty arrays of the nodes' statistics, and two counts of optional fields.
_END_OF_A_TREE = struct.pack("=6Q2i", *[0] * 8)
_LENGTH = struct.Struct("=Q")

# By tree, the bytes of one of its fields.
_Field = Sequence[bytes | memoryview]


def build_treelite(fit: Fit, additive: Additive) -> treelite.Model:
    schema = fit.schema
    _refuse_renormalising(additive)
    trees = additive.tree_sum.trees
    sets = _category_sets(trees, schema)
    factors, base_scores = _factors_and_base_scores(additive)
    n_trees = count_trees(trees)
    n_listed = sum(int(its_sets.counts.sum()) for its_sets in sets)
    n_bytes = len(trees.nodes) * (_BYTES_IN_A_NODE + 4 * trees.n_values) + 4 * n_listed

    def pieces() -> Iterator[bytes | memoryview]:
        yield _header(additive, len(schema.kinds), base_scores, legend(fit))
        for start, stop in spans(n_trees, _BYTES_IN_A_PART * n_trees // n_bytes):
            fields = _fields(slice_trees(trees, start, stop), sets[start:stop], factors[start:stop])
            yield from itertools.chain(*zip(*fields, strict=True))

    if n_bytes <= _MOST_BYTES_IN_MEMORY:
        return treelite.Model.deserialize_bytes(b"".join(pieces()))
    with tempfile.TemporaryDirectory(prefix="bagwood-") as folder:
        path = Path(folder, "model")
        with path.open("wb") as file:
            file.writelines(pieces())
        return treelite.Model.deserialize(path)


def _refuse_renormalising(additive: Additive) -> None:
    """Class weights and recalibration divide each row of probabilities by its sum, as Treelite cannot."""
    if additive.class_weights is not None and np.ptp(additive.class_weights):
        raise ArgumentError(
            "Treelite cannot express class_weight, which acts on a forest's averaged probabilities. "
            "Export to ONNX, or fit with ",
            argument("sample_weight"),
            " instead.",
        )
    if additive.link == "probabilities" and additive.calibration is not None:
        raise ValueError(
            "Treelite cannot express a TunedForestClassifier's recalibration. Export to ONNX, or export its "
            "forest_, whose predictions are not recalibrated."
        )


def _category_sets(all_trees: Trees, schema: Schema) -> list[CategorySets]:
    """By tree, or none at all for a table without categories."""
    if not schema.levels:
        return []
    trees = [slice_trees(all_trees, number, number + 1) for number in range(count_trees(all_trees))]
    levels = _index_levels(schema)
    sets = [find_category_sets(tree, levels, schema.level_counts) for tree in trees]
    _refuse_large_sets(trees, sets, schema)
    return sets


def _refuse_large_sets(trees: list[Trees], sets: list[CategorySets], schema: Schema) -> None:
    listed = np.zeros(len(schema.kinds))
    for tree, its_sets in zip(trees, sets, strict=True):
        np.add.at(listed, feature_of(tree.nodes[its_sets.splits]), its_sets.counts.astype(float))
    size = 4 * listed.sum()
    if size > MAX_LIST_BYTES:
        raise ValueError(
            f"{schema.title(int(listed.argmax()))} has too many levels for Treelite, which lists them at "
            f"each split and would take {size / 1e9:.1f} GB. Export to ONNX, or fit with a larger "
            "min_samples_leaf."
        )


def _index_levels(schema: Schema) -> LevelIndex:
    rows = [
        (column, code, schema.level_numbers[column][level])
        for column, levels in schema.levels.items()
        for code, level in enumerate(levels)
    ]
    columns, codes, numbers = np.array(rows, np.int64).reshape(-1, 3).T
    return LevelIndex(columns, codes.astype(np.uint32), numbers)


def _averages(additive: Additive) -> bool:
    """Dividing once at the end keeps the model's own digits, but a sum of huge values would overflow."""
    return additive.is_mean and additive.tree_sum.trees.scale * len(additive.tree_sum.weights) < 1e300


def _factors_and_base_scores(additive: Additive) -> tuple[Array, Array]:
    """What each tree's leaves are multiplied by, and what is added to the total."""
    tree_sum = additive.tree_sum
    factors = tree_sum.weights
    if _averages(additive):
        votes, total = additive.whole_votes()
        factors = votes * (len(votes) / total)
    if additive.link == "probabilities":
        return factors, np.zeros(tree_sum.trees.n_values)
    intercept, slope = (0.0, 1.0) if additive.calibration is None else additive.calibration
    return slope * factors, intercept + slope * tree_sum.constants


def _sized(values: Array | list[int], dtype: type) -> bytes:
    """An array, with its length before it."""
    return _LENGTH.pack(len(values)) + np.asarray(values, dtype).tobytes()


def _text(text: bytes) -> bytes:
    return _LENGTH.pack(len(text)) + text


def _header(additive: Additive, n_columns: int, base_scores: Array, attributes: dict[str, Any]) -> bytes:
    task, postprocessor = _TASK_AND_POSTPROCESSOR[additive.link]
    outputs = additive.tree_sum.outputs
    n_trees = len(outputs)
    width = additive.tree_sum.trees.n_values
    return b"".join(
        [
            struct.pack("=3i2BQ", *_VERSION, _FLOAT64, _FLOAT64, n_trees),
            struct.pack("=iB?i", n_columns, task, _averages(additive), 1),  # one target
            _sized([len(base_scores)], np.int32),  # its number of classes
            _sized([1, width], np.int32),  # the shape of a leaf
            _sized([0] * n_trees, np.int32),  # each tree's target
            _sized([-1] * n_trees if width > 1 else outputs, np.int32),  # and its class; -1 is all
            _text(postprocessor),
            struct.pack("=2f", 1, 1),  # the postprocessors' scales
            _sized(base_scores, np.float64),
            _text(json.dumps(attributes).encode()),
            struct.pack("=i", 0),  # no optional fields
        ]
    )


def _by_tree(starts: Array, *arrays: Array) -> list[_Field]:
    """Each array cut at `starts`, with its length before each piece."""
    cuts = list(itertools.starmap(slice, itertools.pairwise(starts.tolist())))
    lengths = [_LENGTH.pack(cut.stop - cut.start) for cut in cuts]
    return [field for array in arrays for field in (lengths, list(map(array.data.__getitem__, cuts)))]


def _runs(trees: Trees, values: Array, nodes: Array, counts: Array | int) -> list[_Field]:
    """Three fields: `values`, of which `nodes` have a run each, and where each run begins and ends."""
    sizes = np.zeros(len(trees.nodes), np.int64)
    sizes[nodes] = counts
    starts = starts_of(sizes)
    firsts = starts[trees.node_starts]
    begins = starts[:-1] - firsts[:-1].repeat(np.diff(trees.node_starts))
    return _by_tree(firsts, values) + _by_tree(trees.node_starts, begins, begins + sizes)


def _fields(trees: Trees, sets: list[CategorySets], factors: Array) -> list[_Field]:
    """In the format's order."""
    nodes = trees.nodes
    sizes = np.diff(trees.node_starts)
    split_mask = is_split(nodes)
    categorical_mask = is_categorical(nodes)
    leaves = np.flatnonzero(~split_mask)
    indices = (np.arange(len(nodes)) - trees.node_starts[:-1].repeat(sizes)).astype(np.int32)
    # A leaf has -1 for its children and its column. Arithmetic is much faster than np.where, which branches.
    left = (left_child(nodes, indices) + 1) * split_mask - 1
    right = left + split_mask
    columns = feature_of(nodes).astype(np.int32) - ~split_mask
    kinds = split_mask.astype(np.int8)
    kinds[categorical_mask] = _CATEGORICAL_TEST
    comparisons = split_mask * np.int8(_LESS_OR_EQUAL)
    comparisons[categorical_mask] = 0
    thresholds = np.ascontiguousarray(nodes["value"])
    missing_goes_left = ~missing_goes_right(nodes)
    # The set is on the other side, so that a code outside it, such as an unseen level's, counts as missing.
    set_goes_right = missing_goes_left
    n_leaves = sizes // 2 + 1
    values, vectors = _leaf_outputs(trees, leaves, factors.repeat(n_leaves))
    codes = np.concatenate([np.empty(0, np.uint32), *(its_sets.all_codes() for its_sets in sets)])
    set_sizes = np.concatenate([np.empty(0, np.intp), *(its_sets.counts for its_sets in sets)])
    has_levels = np.logical_or.reduceat(categorical_mask, trees.node_starts[:-1])
    return [
        list(map(struct.Struct("=i?").pack, sizes.tolist(), has_levels.tolist())),
        *_by_tree(trees.node_starts, kinds, left, right, columns, missing_goes_left, values),
        *_by_tree(trees.node_starts, thresholds, comparisons, set_goes_right),
        *_runs(trees, vectors.ravel(), leaves, vectors.shape[1]),
        *_runs(trees, codes, categorical_mask, set_sizes),
        [_END_OF_A_TREE] * len(sizes),
    ]


def _leaf_outputs(trees: Trees, leaves: Array, factors: Array) -> tuple[Array, Array]:
    """A number for each node, and a vector for each leaf. Only trees of several classes use the vectors."""
    leaf_values = trees.nodes["value"][leaves]
    numbers = np.zeros(len(trees.nodes))
    vectors = np.zeros((len(leaves), trees.n_values if trees.n_values > 1 else 0))
    if trees.leaf_kind == NUMBER:
        numbers[leaves] = factors * leaf_values
    elif trees.leaf_kind == VECTOR:
        counts, classes, probabilities = list_entries(trees, leaves)
        leaf_of_entry = np.repeat(np.arange(len(leaves)), counts)
        vectors[leaf_of_entry, classes] = factors[leaf_of_entry] * probabilities
    elif trees.n_values == 2:
        vectors[:, 0] = factors * (1 - leaf_values)
        vectors[:, 1] = factors * leaf_values
    else:
        numbers[leaves] = factors * (1 - leaf_values)
    return numbers, vectors
