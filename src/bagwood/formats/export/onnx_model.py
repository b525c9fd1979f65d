"""A sum of trees as an ONNX graph: inputs, trees, and then the steps of `Additive.answers` as nodes."""

import json

import numpy as np
import onnx

from bagwood.formats.export.legend import legend, plain_classes
from bagwood.formats.export.onnx_graph import Graph
from bagwood.formats.export.onnx_inputs import add_inputs, input_names
from bagwood.formats.export.onnx_trees import Grove, add_grove, count_bytes, plan_groves
from bagwood.models.additive import Additive
from bagwood.models.calibration import PowerLaw
from bagwood.runtime.arrays import Array
from bagwood.tables.schema import Schema

MAX_BYTES = 2**31 - 1  # the largest message of Protocol Buffers


def build_onnx(additive: Additive, schema: Schema, classes: Array | None) -> onnx.ModelProto:
    graph, described = Graph(input_names(schema)), json.dumps(legend(schema, classes))
    (weights, total), scale = additive.whole_votes(), additive.tree_sum.trees.scale
    groves = plan_groves(additive.tree_sum._replace(weights=weights), schema)
    _refuse_too_large(groves, schema, described)
    graph.model.metadata_props.add(key="bagwood", value=described)
    inputs = add_inputs(graph, schema)
    sums = graph.apply("Sum", *(add_grove(graph, grove, inputs, schema) for grove in groves))
    if additive.is_mean:
        sums = graph.apply("Div", sums, total)
    else:
        sums = graph.apply("Add", sums, additive.tree_sum.constants / scale)
    if scale != 1:
        sums = graph.apply("Mul", sums, scale)
    if classes is None:
        graph.output("prediction", _numbers(graph, sums, additive), np.float64)
    else:
        _add_class_outputs(graph, _probabilities(graph, sums, additive), plain_classes(classes))
    return graph.model


def _refuse_too_large(groves: list[Grove], schema: Schema, described: str) -> None:
    # Names and levels are written in the legend, and again in the nodes that read the inputs.
    size = sum(count_bytes(grove, schema) for grove in groves) + 8 * len(described) + 2000
    if size > MAX_BYTES:
        raise ValueError(
            f"The ONNX file would take about {size / 1e9:.1f} GB, and the format ends at 2 GB. Fit with "
            "fewer trees or a larger min_samples_leaf, or export to Treelite."
        )


def _numbers(graph: Graph, sums: str, additive: Additive) -> str:
    if additive.link == "log":
        sums = graph.apply("Exp", sums)
    if additive.calibration is not None:
        intercept, slope = additive.calibration
        sums = graph.apply("Add", graph.apply("Mul", sums, slope), intercept)
    return graph.apply("Squeeze", sums, [1])


def _probabilities(graph: Graph, sums: str, additive: Additive) -> str:
    """The links are nodes of their own, since ONNX Runtime rounds a `post_transform` to float32."""
    if additive.link == "logit":
        return graph.apply("Sigmoid", graph.apply("Mul", sums, [-1.0, 1.0]))
    if additive.link == "softmax":
        return graph.apply("Softmax", sums, axis=1)
    shares, n_classes = sums, additive.tree_sum.trees.n_classes
    if n_classes <= 2:
        shares = graph.apply("Concat", *[graph.apply("Sub", 1.0, sums), sums][:n_classes], axis=1)
    if additive.class_weights is not None:
        shares = graph.apply("Mul", shares, additive.class_weights)
        has_weight = graph.apply("Greater", graph.apply("ReduceSum", shares, [1]), 0.0)
        shares = _summing_to_one(graph, graph.apply("Where", has_weight, shares, additive.class_weights))
    if additive.calibration is not None:
        exponent, floor, factors = PowerLaw.of(additive.calibration)
        powers = graph.apply("Pow", graph.apply("Add", shares, floor), exponent)
        shares = _summing_to_one(graph, graph.apply("Mul", powers, factors))
    return shares


def _summing_to_one(graph: Graph, shares: str) -> str:
    return graph.apply("Div", shares, graph.apply("ReduceSum", shares, [1]))


def _add_class_outputs(graph: Graph, probabilities: str, labels: Array) -> None:
    labels = labels.astype(object) if labels.dtype.kind == "U" else labels
    chosen = graph.apply("ArgMax", probabilities, axis=1, keepdims=0)
    graph.output("prediction", graph.apply("Gather", labels, chosen), labels.dtype)
    graph.output("probabilities", probabilities, np.float64, len(labels))
