"""A sum of trees as an ONNX graph: inputs, trees, and then the steps of `Additive.predictions` as nodes."""

import json

import numpy as np
import onnx

from bagwood.formats.export.legend import legend, plain_classes
from bagwood.formats.export.onnx_graph import OnnxGraph
from bagwood.formats.export.onnx_inputs import add_inputs, input_names
from bagwood.formats.export.onnx_trees import TreeOperator, add_operator, count_bytes, plan_operators
from bagwood.models.additive import Additive
from bagwood.models.calibration import ROUNDER, PowerLaw
from bagwood.runtime.arrays import Array
from bagwood.tables.schema import Schema
from bagwood.trees.format.leaves import PROBABILITY

MAX_BYTES = 2**31 - 1  # the largest message of Protocol Buffers


def build_onnx(additive: Additive, schema: Schema, classes: Array | None) -> onnx.ModelProto:
    graph = OnnxGraph(input_names(schema))
    legend_json = json.dumps(legend(schema, classes))
    weights, total_weight = additive.whole_votes()
    scale = additive.tree_sum.trees.scale
    operators = plan_operators(additive.tree_sum._replace(weights=weights), schema)
    _refuse_too_large(operators, schema, legend_json)
    graph.model.metadata_props.add(key="bagwood", value=legend_json)
    inputs = add_inputs(graph, schema)
    sums = graph.apply("Sum", *(add_operator(graph, operator, inputs, schema) for operator in operators))
    if additive.is_mean:
        sums = graph.apply("Div", sums, total_weight)
    else:
        sums = graph.apply("Add", sums, additive.tree_sum.constants / scale)
    if scale != 1:
        sums = graph.apply("Mul", sums, scale)
    if classes is None:
        graph.output("prediction", _regression_output(graph, sums, additive), np.float64)
    else:
        _add_class_outputs(graph, _class_probabilities(graph, sums, additive), plain_classes(classes))
    return graph.model


def _refuse_too_large(operators: list[TreeOperator], schema: Schema, legend_json: str) -> None:
    # Names and levels are written in the legend, and again in the nodes that read the inputs.
    size = sum(count_bytes(operator, schema) for operator in operators) + 8 * len(legend_json) + 2000
    if size > MAX_BYTES:
        raise ValueError(
            f"The ONNX file would take about {size / 1e9:.1f} GB, and the format ends at 2 GB. Fit with "
            "fewer trees or a larger min_samples_leaf, or export to Treelite."
        )


def _regression_output(graph: OnnxGraph, sums: str, additive: Additive) -> str:
    if additive.link == "log":
        sums = graph.apply("Exp", sums)
    if additive.calibration is not None:
        intercept, slope = additive.calibration
        sums = graph.apply("Add", graph.apply("Mul", sums, slope), intercept)
    return graph.apply("Squeeze", sums, [1])


def _class_probabilities(graph: OnnxGraph, sums: str, additive: Additive) -> str:
    """The links are nodes of their own, since ONNX Runtime rounds a `post_transform` to float32."""
    if additive.link == "logit":
        return graph.apply("Sigmoid", graph.apply("Mul", sums, [-1.0, 1.0]))
    if additive.link == "softmax":
        return graph.apply("Softmax", sums, axis=1)
    trees = additive.tree_sum.trees
    probabilities = sums
    if trees.leaf_kind == PROBABILITY:
        # The trees sum only the probability of the second class.
        by_class = [graph.apply("Sub", 1.0, sums), sums]
        probabilities = graph.apply("Concat", *by_class[: trees.n_values], axis=1)
    if additive.class_weights is not None:
        probabilities = graph.apply("Mul", probabilities, additive.class_weights)
        has_weight = graph.apply("Greater", graph.apply("ReduceSum", probabilities, [1]), 0.0)
        # If no class with a vote has any weight, the weights decide.
        probabilities = graph.apply("Where", has_weight, probabilities, additive.class_weights)
        probabilities = _normalised(graph, probabilities, additive)
    if additive.calibration is not None:
        exponent, floor, factors = PowerLaw.of(additive.calibration)
        if additive.is_monotone:
            probabilities = graph.apply("Sub", graph.apply("Add", probabilities, ROUNDER), ROUNDER)
        powers = graph.apply("Pow", graph.apply("Add", probabilities, floor), exponent)
        probabilities = _normalised(graph, graph.apply("Mul", powers, factors), additive)
    return probabilities


def _normalised(graph: OnnxGraph, amounts: str, additive: Additive) -> str:
    """As `normalise` does."""
    if additive.is_monotone and additive.tree_sum.trees.n_values == 2:
        odds_against = graph.apply("Div", graph.apply("Gather", amounts, [1, 0], axis=1), amounts)
        return graph.apply("Div", 1.0, graph.apply("Add", odds_against, 1.0))
    return graph.apply("Div", amounts, graph.apply("ReduceSum", amounts, [1]))


def _add_class_outputs(graph: OnnxGraph, probabilities: str, labels: Array) -> None:
    if labels.dtype.kind == "U":
        labels = labels.astype(object)
    chosen = graph.apply("ArgMax", probabilities, axis=1, keepdims=0)
    graph.output("prediction", graph.apply("Gather", labels, chosen), labels.dtype)
    graph.output("probabilities", probabilities, np.float64, len(labels))
