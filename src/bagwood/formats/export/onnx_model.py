"""A sum of trees as an ONNX graph: inputs, trees, and then the steps of `Additive.predictions` as nodes."""

import json

import numpy as np
import onnx

from bagwood.formats.export.legend import legend, plain_classes
from bagwood.formats.export.onnx_graph import OnnxGraph
from bagwood.formats.export.onnx_inputs import OnnxInputs, add_inputs, input_names
from bagwood.formats.export.onnx_trees import add_operator, count_bytes, plan_operators
from bagwood.models.additive import Additive
from bagwood.models.calibration import ROUNDER, PowerLaw
from bagwood.models.fit import Fit
from bagwood.tables.schema import Schema
from bagwood.trees.format.leaves import PROBABILITY

MAX_BYTES = 2**31 - 1  # the largest message of Protocol Buffers


def build_onnx(fit: Fit, additive: Additive) -> onnx.ModelProto:
    graph, inputs = start_graph(fit, [(additive, fit.schema)])
    sums = add_tree_sums(graph, additive, inputs, fit.schema)
    add_outputs(graph, add_predictions(graph, sums, additive), fit)
    return graph.model


def start_graph(fit: Fit, tree_sums: list[tuple[Additive, Schema]]) -> tuple[OnnxGraph, OnnxInputs]:
    """A graph with the legend and the inputs, unless these sums of trees would be too large for it."""
    graph = OnnxGraph(input_names(fit.schema))
    legend_json = json.dumps(legend(fit))
    # Names and levels are written in the legend, and again in the nodes that read the inputs.
    size = 8 * len(legend_json) + 2000
    for additive, schema in tree_sums:
        size += sum(count_bytes(operator, schema) for operator in plan_operators(additive.tree_sum, schema))
    if size > MAX_BYTES:
        raise ValueError(
            f"The ONNX file would take about {size / 1e9:.1f} GB, and the format ends at 2 GB. Fit with "
            "fewer trees or a larger min_samples_leaf, or export to Treelite."
        )
    graph.model.metadata_props.add(key="bagwood", value=legend_json)
    return graph, add_inputs(graph, fit.schema)


def add_tree_sums(graph: OnnxGraph, additive: Additive, inputs: OnnxInputs, schema: Schema) -> str:
    weights, total_weight = additive.whole_votes()
    scale = additive.tree_sum.trees.scale
    operators = plan_operators(additive.tree_sum._replace(weights=weights), schema)
    sums = graph.apply("Sum", *(add_operator(graph, operator, inputs, schema) for operator in operators))
    if additive.is_mean:
        sums = graph.apply("Div", sums, total_weight)
    else:
        sums = graph.apply("Add", sums, additive.tree_sum.constants / scale)
    return sums if scale == 1 else graph.apply("Mul", sums, scale)


def inverse_link(graph: OnnxGraph, scores: str, link: str) -> str:
    """The links are nodes of their own, since ONNX Runtime rounds a `post_transform` to float32."""
    if link == "logit":
        return graph.apply("Sigmoid", graph.apply("Mul", scores, [-1.0, 1.0]))
    if link == "softmax":
        return graph.apply("Softmax", scores, axis=1)
    return graph.apply("Exp", scores) if link == "log" else scores


def add_predictions(graph: OnnxGraph, sums: str, additive: Additive) -> str:
    """A column of numbers, or one of probabilities for each class."""
    if additive.link == "probabilities":
        return _adjusted_probabilities(graph, sums, additive)
    predictions = inverse_link(graph, sums, additive.link)
    if additive.calibration is None:
        return predictions
    intercept, slope = additive.calibration
    return graph.apply("Add", graph.apply("Mul", predictions, slope), intercept)


def _adjusted_probabilities(graph: OnnxGraph, sums: str, additive: Additive) -> str:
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


def add_outputs(graph: OnnxGraph, predictions: str, fit: Fit) -> None:
    if fit.classes is None:
        graph.output("prediction", graph.apply("Squeeze", predictions, [1]), np.float64)
        return
    labels = plain_classes(fit.classes)
    if labels.dtype.kind == "U":
        labels = labels.astype(object)
    if fit.decision is None:
        chosen = graph.apply("ArgMax", predictions, axis=1, keepdims=0)
    else:
        position = fit.decision.position
        of_positive = graph.apply("Gather", predictions, position, axis=1)
        is_flagged = graph.apply("GreaterOrEqual", of_positive, fit.decision.threshold)
        chosen = graph.apply("Where", is_flagged, position, 1 - position)
    graph.output("prediction", graph.apply("Gather", labels, chosen), labels.dtype)
    graph.output("probabilities", predictions, np.float64, len(labels))
