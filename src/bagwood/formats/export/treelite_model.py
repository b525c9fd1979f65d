"""A sum of trees as a Treelite model.

Treelite's builder takes several calls for each node. So it builds trees of one leaf, and their
arrays are then replaced whole, under the names of Treelite's serialization format, version 4.
"""

from typing import Any

import numpy as np
import treelite
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from bagwood.analysis.additive import Additive
from bagwood.formats.export.legend import legend
from bagwood.runtime.compiling import Array
from bagwood.tables.schema import Schema
from bagwood.trees.nodes import FLAG_BITS, GAPS_GO_RIGHT, Trees, count_trees, slice_trees
from bagwood.trees.unfolding import LevelLists, Levels, leaf_classes, level_lists

MAX_LIST_BYTES = 2**31
_CATEGORICAL_TEST, _LESS_OR_EQUAL = 2, 3
_TASK_AND_POSTPROCESSOR = {
    "identity": ("kRegressor", "identity"),
    "log": ("kRegressor", "exponential"),
    "logit": ("kBinaryClf", "sigmoid"),
    "softmax": ("kMultiClf", "softmax"),
    "shares": ("kMultiClf", "identity_multiclass"),
}


def build_treelite(additive: Additive, schema: Schema, classes: Array | None) -> treelite.Model:
    _refuse_later_steps(additive)
    all_trees, levels = additive.tree_sum.trees, _levels(schema)
    trees = [slice_trees(all_trees, number, number + 1) for number in range(count_trees(all_trees))]
    lists = [level_lists(tree, levels, schema.level_counts) for tree in trees]
    _refuse_long_lists(trees, lists, schema)
    factors, base_scores = _factors_and_base_scores(additive)
    model = _model_of_stubs(additive, schema, classes, base_scores)
    for number, tree in enumerate(trees):
        accessor = model.get_tree_accessor(number)
        for name, array in (_splits(tree, lists[number]) | _leaves(tree, factors[number])).items():
            accessor.set_field(name, array)
    return model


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
            "forest_, which predicts the same classes."
        )


def _refuse_long_lists(trees: list[Trees], lists: list[LevelLists], schema: Schema) -> None:
    listed = np.zeros(len(schema.kinds))
    for tree, its_lists in zip(trees, lists, strict=True):
        np.add.at(listed, tree.nodes["test"][its_lists.splits] >> FLAG_BITS, its_lists.counts.astype(float))
    if (size := 4 * listed.sum()) > MAX_LIST_BYTES:
        raise ValueError(
            f"{schema.title(int(listed.argmax()))} has too many levels for Treelite, which lists them at "
            "each "
            f"split and would take {size / 1e9:.1f} GB. Export to ONNX, or fit with a larger "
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
    return additive.is_mean and additive.tree_sum.trees.unit * len(additive.tree_sum.weights) < 1e300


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


def _model_of_stubs(
    additive: Additive, schema: Schema, classes: Array | None, base_scores: Array
) -> treelite.Model:
    (task, postprocessor), outputs = _TASK_AND_POSTPROCESSOR[additive.link], additive.tree_sum.outputs
    width = max(additive.tree_sum.trees.n_classes, 1)
    builder: Any = ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=Metadata(
            num_feature=len(schema.kinds),
            task_type=task,
            average_tree_output=_averages(additive),
            num_target=1,
            num_class=[len(base_scores)],
            leaf_vector_shape=(1, width),
        ),
        tree_annotation=TreeAnnotation(
            num_tree=len(outputs),
            target_id=[0] * len(outputs),
            class_id=[-1] * len(outputs) if width > 1 else outputs.tolist(),
        ),
        postprocessor=PostProcessorFunc(postprocessor),
        base_scores=base_scores.tolist(),
        attributes=legend(schema, classes),
    )
    for _ in outputs:
        builder.start_tree()
        builder.start_node(0)
        builder.leaf([0.0] * width if width > 1 else 0.0)
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _ranges(name: str, nodes: Array, counts: Array | int, n_nodes: int) -> dict[str, Array]:
    """Where each node's part of the array `name` begins and ends. Only `nodes` have a part."""
    sizes = np.zeros(n_nodes, np.uint64)
    sizes[nodes] = counts
    ends = sizes.cumsum()
    return {f"{name}_begin": ends - sizes, f"{name}_end": ends}


def _splits(tree: Trees, lists: LevelLists) -> dict[str, Array]:
    nodes, n_nodes = tree.nodes, len(tree.nodes)
    is_split, gaps_go_left = nodes["step"] > 0, nodes["test"] & GAPS_GO_RIGHT == 0
    # Arithmetic makes a leaf's links -1 much faster than np.where, which guesses a branch for each node.
    left = (np.arange(1, n_nodes + 1, dtype=np.int32) + nodes["step"]) * is_split - 1
    kinds, comparisons = is_split.astype(np.int8), is_split * np.int8(_LESS_OR_EQUAL)
    kinds[lists.splits], comparisons[lists.splits] = _CATEGORICAL_TEST, 0
    return {
        "num_nodes": np.array([n_nodes], np.int32),
        "has_categorical_split": np.array([len(lists.splits) > 0], np.uint8),
        "node_type": kinds,
        "cleft": left,
        "cright": left + is_split,
        "split_index": (nodes["test"] >> FLAG_BITS).astype(np.int32) - ~is_split,
        "default_left": gaps_go_left.view(np.uint8),
        "threshold": np.ascontiguousarray(nodes["value"]),
        "cmp": comparisons,
        # So any code that is not listed, such as that of an unseen level, follows the gaps.
        "category_list_right_child": gaps_go_left.view(np.uint8),
        "category_list": lists.spelled_out(),
    } | _ranges("category_list", lists.splits, lists.counts, n_nodes)


def _leaves(tree: Trees, factor: float) -> dict[str, Array]:
    leaves, values = np.flatnonzero(tree.nodes["step"] < 0), np.zeros(len(tree.nodes))
    answers, width = tree.nodes["value"][leaves], tree.n_classes if tree.n_classes > 1 else 0
    vectors = np.zeros((len(leaves), width))
    if width > 2:
        counts, classes, shares = leaf_classes(tree, leaves)
        vectors[np.repeat(np.arange(len(leaves)), counts), classes] = factor * shares
    elif width == 2:
        vectors[:, 0], vectors[:, 1] = factor * (1 - answers), factor * answers
    else:
        values[leaves] = factor * (1 - answers if tree.n_classes else answers)
    ranges = _ranges("leaf_vector", leaves, width, len(values))
    return {"leaf_value": values, "leaf_vector": vectors.ravel()} | ranges
