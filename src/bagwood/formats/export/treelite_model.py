"""A sum of trees as a Treelite model.

It is written in Treelite's serialization format, version 4, and read from that. Treelite's builder
takes several calls for each node, and its `set_field` never frees an array that it is given.
"""

import itertools
import json
import struct
from typing import Any

import numpy as np
import treelite

from bagwood.formats.export.legend import legend
from bagwood.models.additive import Additive
from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.threads import spans
from bagwood.tables.schema import Schema
from bagwood.trees.format.category_sets import LevelLists, Levels, leaf_classes, level_lists
from bagwood.trees.format.nodes import CATEGORICAL, FLAG_BITS, MISSING_GOES_RIGHT
from bagwood.trees.format.trees import Trees, count_trees, slice_trees

MAX_LIST_BYTES = 2**31
# Treelite copies what it reads three times over, so it gets a few trees at a time.
_NODES_IN_A_PART = 8192
_VERSION, _FLOAT64 = (4, 0, 0), 3
_CATEGORICAL_TEST, _LESS_OR_EQUAL = 2, 3
_BINARY, _REGRESSOR, _MULTICLASS = range(3)
_TASK_AND_POSTPROCESSOR = {
    "identity": (_REGRESSOR, b"identity"),
    "log": (_REGRESSOR, b"exponential"),
    "logit": (_BINARY, b"sigmoid"),
    "softmax": (_MULTICLASS, b"softmax"),
    "shares": (_MULTICLASS, b"identity_multiclass"),
}
# Six empty arrays of the nodes' statistics, and two counts of optional fields.
_END_OF_A_TREE = struct.pack("=6Q2i", *[0] * 8)
_LENGTH = struct.Struct("=Q")

# By tree, the bytes of one of its fields.
Field = list[Any]


def build_treelite(additive: Additive, schema: Schema, classes: Array | None) -> treelite.Model:
    _refuse_later_steps(additive)
    trees, lists = additive.tree_sum.trees, _level_lists(additive.tree_sum.trees, schema)
    factors, base_scores = _factors_and_base_scores(additive)
    n_trees, parts = count_trees(trees), []
    for start, stop in spans(n_trees, max(1, _NODES_IN_A_PART * n_trees // len(trees.nodes))):
        attributes = {} if start else legend(schema, classes)
        header = _header(additive, len(schema.kinds), base_scores, slice(start, stop), attributes)
        fields = _fields(slice_trees(trees, start, stop), lists[start:stop], factors[start:stop])
        content = b"".join(itertools.chain([header], *zip(*fields, strict=True)))
        parts.append(treelite.Model.deserialize_bytes(content))
    return treelite.Model.concatenate(parts) if len(parts) > 1 else parts[0]


def _refuse_later_steps(additive: Additive) -> None:
    """Both steps rescale each row of shares by its own sum, which none of Treelite's postprocessors does."""
    if additive.class_weights is not None and np.ptp(additive.class_weights):
        raise ValueError(
            "Treelite cannot express class_weight, which acts on a forest's averaged shares. "
            "Export to ONNX, or fit with sample_weight instead."
        )
    if additive.link == "shares" and additive.calibration is not None:
        raise ValueError(
            "Treelite cannot express a TunedForestClassifier's recalibration. Export to ONNX, or export its "
            "forest_, whose answers are not recalibrated."
        )


def _level_lists(all_trees: Trees, schema: Schema) -> list[LevelLists]:
    """By tree, or none at all for a table without categories."""
    if not schema.levels:
        return []
    trees = [slice_trees(all_trees, number, number + 1) for number in range(count_trees(all_trees))]
    levels = _levels(schema)
    lists = [level_lists(tree, levels, schema.level_counts) for tree in trees]
    _refuse_long_lists(trees, lists, schema)
    return lists


def _refuse_long_lists(trees: list[Trees], lists: list[LevelLists], schema: Schema) -> None:
    listed = np.zeros(len(schema.kinds))
    for tree, its_lists in zip(trees, lists, strict=True):
        np.add.at(
            listed,
            tree.nodes["feature_and_flags"][its_lists.splits] >> FLAG_BITS,
            its_lists.counts.astype(float),
        )
    if (size := 4 * listed.sum()) > MAX_LIST_BYTES:
        raise ValueError(
            f"{schema.title(int(listed.argmax()))} has too many levels for Treelite, which lists them at "
            f"each split and would take {size / 1e9:.1f} GB. Export to ONNX, or fit with a larger "
            "min_samples_leaf."
        )


def _levels(schema: Schema) -> Levels:
    rows = [
        (column, code, schema.level_numbers[column][level])
        for column, levels in schema.levels.items()
        for code, level in enumerate(levels)
    ]
    columns, codes, numbers = np.array(rows, np.int64).reshape(-1, 3).T
    return Levels(columns, codes.astype(np.uint32), numbers)


def _averages(additive: Additive) -> bool:
    """Dividing once at the end keeps the model's own digits, but a sum of huge answers would overflow."""
    return additive.is_mean and additive.tree_sum.trees.scale * len(additive.tree_sum.weights) < 1e300


def _factors_and_base_scores(additive: Additive) -> tuple[Array, Array]:
    """What each tree's leaves are multiplied by, and what is added to the total."""
    tree_sum, factors = additive.tree_sum, additive.tree_sum.weights
    if _averages(additive):
        votes, total = additive.whole_votes()
        factors = votes * (len(votes) / total)
    if additive.link == "shares":
        return factors, np.zeros(tree_sum.trees.n_classes)
    intercept, slope = (0.0, 1.0) if additive.calibration is None else additive.calibration
    return slope * factors, intercept + slope * tree_sum.constants


def _sized(values: Any, dtype: type) -> bytes:
    return _LENGTH.pack(len(values)) + np.asarray(values, dtype).tobytes()


def _text(text: bytes) -> bytes:
    return _LENGTH.pack(len(text)) + text


def _header(
    additive: Additive, n_columns: int, base_scores: Array, part: slice, attributes: dict[str, Any]
) -> bytes:
    (task, postprocessor), outputs = _TASK_AND_POSTPROCESSOR[additive.link], additive.tree_sum.outputs[part]
    n_trees, width = len(outputs), max(additive.tree_sum.trees.n_classes, 1)
    return b"".join(
        [
            struct.pack("=3i2BQ", *_VERSION, _FLOAT64, _FLOAT64, n_trees),
            struct.pack("=iB?i", n_columns, task, _averages(additive), 1),  # one target
            _sized([len(base_scores)], np.int32),  # its number of classes
            _sized([1, width], np.int32),  # the shape of a leaf
            _sized([0] * n_trees, np.int32),  # each tree's target
            _sized([-1] * n_trees if width > 1 else outputs, np.int32),  # and its class
            _text(postprocessor),
            struct.pack("=2f", 1, 1),  # the postprocessors' scales
            _sized(base_scores, np.float64),
            _text(json.dumps(attributes).encode()),
            struct.pack("=i", 0),  # no optional fields
        ]
    )


def _by_tree(starts: Array, *arrays: Array) -> list[Field]:
    """Each array cut at `starts`, with its length before each piece."""
    cuts = list(itertools.starmap(slice, itertools.pairwise(starts.tolist())))
    lengths = [_LENGTH.pack(cut.stop - cut.start) for cut in cuts]
    return [field for array in arrays for field in (lengths, list(map(array.data.__getitem__, cuts)))]


def _runs(trees: Trees, values: Array, nodes: Array, counts: Array | int) -> list[Field]:
    """Values of which `nodes` have a run each, and where in its tree's each node's run begins and ends."""
    sizes = np.zeros(len(trees.nodes), np.int64)
    sizes[nodes] = counts
    starts = starts_of(sizes)
    firsts = starts[trees.node_starts]
    begins = starts[:-1] - firsts[:-1].repeat(np.diff(trees.node_starts))
    return _by_tree(firsts, values) + _by_tree(trees.node_starts, begins, begins + sizes)


def _fields(trees: Trees, lists: list[LevelLists], factors: Array) -> list[Field]:
    """In the format's order."""
    nodes, sizes = trees.nodes, np.diff(trees.node_starts)
    is_split, gaps_go_left = nodes["left_offset"] > 0, nodes["feature_and_flags"] & MISSING_GOES_RIGHT == 0
    leaves, by_level = np.flatnonzero(~is_split), nodes["feature_and_flags"] & CATEGORICAL != 0
    places = (np.arange(len(nodes)) - trees.node_starts[:-1].repeat(sizes)).astype(np.int32)
    # Arithmetic makes a leaf's links -1 much faster than np.where, which guesses a branch for each node.
    left = (places + 1 + nodes["left_offset"]) * is_split - 1
    kinds, comparisons = is_split.astype(np.int8), is_split * np.int8(_LESS_OR_EQUAL)
    kinds[by_level], comparisons[by_level] = _CATEGORICAL_TEST, 0
    columns = (nodes["feature_and_flags"] >> FLAG_BITS).astype(np.int32) - ~is_split
    values, vectors = _leaves(trees, leaves, factors.repeat(sizes // 2 + 1))
    codes = np.concatenate([np.empty(0, np.uint32), *(one.spelled_out() for one in lists)])
    counts = np.concatenate([np.empty(0, np.intp), *(one.counts for one in lists)])
    has_levels = np.logical_or.reduceat(by_level, trees.node_starts[:-1])
    return [
        list(map(struct.Struct("=i?").pack, sizes.tolist(), has_levels.tolist())),
        *_by_tree(trees.node_starts, kinds, left, left + is_split, columns, gaps_go_left, values),
        # The last is the side of the listed codes, so any other, such as an unseen level's, follows the gaps.
        *_by_tree(trees.node_starts, np.ascontiguousarray(nodes["value"]), comparisons, gaps_go_left),
        *_runs(trees, vectors.ravel(), leaves, vectors.shape[1]),
        *_runs(trees, codes, by_level, counts),
        [_END_OF_A_TREE] * len(sizes),
    ]


def _leaves(trees: Trees, leaves: Array, factors: Array) -> tuple[Array, Array]:
    """A number for each node, and a vector for each leaf. A model uses only one of the two."""
    answers, width = trees.nodes["value"][leaves], trees.n_classes if trees.n_classes > 1 else 0
    values, vectors = np.zeros(len(trees.nodes)), np.zeros((len(leaves), width))
    if width > 2:
        counts, classes, shares = leaf_classes(trees, leaves)
        owners = np.repeat(np.arange(len(leaves)), counts)
        vectors[owners, classes] = factors[owners] * shares
    elif width == 2:
        vectors[:, 0], vectors[:, 1] = factors * (1 - answers), factors * answers
    else:
        values[leaves] = factors * (1 - answers if trees.n_classes else answers)
    return values, vectors
