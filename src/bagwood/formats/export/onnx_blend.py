"""A blend as an ONNX graph: each term's derived columns and raw scores, and then their weighted sum."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from bagwood.formats.export.onnx_graph import ML_DOMAIN, OnnxGraph
from bagwood.formats.export.onnx_inputs import OnnxInputs
from bagwood.formats.export.onnx_model import (
    add_outputs,
    add_predictions,
    add_tree_sums,
    inverse_link,
    start_graph,
)
from bagwood.models.auto.derived import DerivedColumns
from bagwood.models.auto.fit import BlendFit
from bagwood.models.auto.level_statistics import KEY_BASE, LevelStatistics
from bagwood.models.auto.linear import LinearModel
from bagwood.models.auto.standardising import FURTHEST
from bagwood.models.auto.terms import ForestTerm, LinearTerm, Term, TreesTerm
from bagwood.models.calibration import ROUNDER
from bagwood.runtime.arrays import Array, starts_of
from bagwood.tables.schema import Schema

_OPERATORS = {np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div", np.floor: "Floor"}


class _Value(np.lib.mixins.NDArrayOperatorsMixin):
    """A value of the graph on which a formula can run as it does on an array. Each step adds a node."""

    def __init__(self, graph: OnnxGraph, name: str) -> None:
        self._graph = graph
        self.name = name

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> "_Value":
        inputs = [operand.name if isinstance(operand, _Value) else operand for operand in operands]
        return _Value(self._graph, self._graph.apply(_OPERATORS[ufunc], *inputs))


def build_blend_onnx(fit: BlendFit) -> onnx.ModelProto:
    sums = [(term.fit.additive(), term.fit.schema) for _, term in fit.terms if isinstance(term, TreesTerm)]
    graph, inputs = start_graph(fit, sums)
    scores: Any = fit.intercepts
    for weight, term in fit.terms:
        weighted = graph.apply("Mul", _add_term(graph, term, inputs, fit.schema), weight)
        scores = graph.apply("Add", scores, weighted)
    scores = graph.apply("Mul", scores, fit.scale)
    add_outputs(graph, inverse_link(graph, scores, fit.link), fit)
    return graph.model


def _add_term(graph: OnnxGraph, term: Term, inputs: OnnxInputs, schema: Schema) -> str:
    if isinstance(term, LinearTerm):
        return _add_linear(graph, term.model, inputs, schema)
    assert isinstance(term, TreesTerm)
    additive = term.fit.additive()
    sums = add_tree_sums(graph, additive, _add_derived(graph, term.derived, inputs, schema), term.fit.schema)
    if not (isinstance(term, ForestTerm) and term.fit.n_classes):
        return sums
    rounded = graph.apply("Sub", graph.apply("Add", add_predictions(graph, sums, additive), ROUNDER), ROUNDER)
    logarithms = graph.apply("Log", graph.apply("Add", rounded, term.floors))
    if term.fit.n_classes != 2:
        return logarithms
    return graph.apply("Sub", _columns(graph, logarithms, [1]), _columns(graph, logarithms, [0]))


def _columns(graph: OnnxGraph, matrix: str, columns: Any) -> str:
    return graph.apply("Gather", matrix, columns, axis=1)


def _add_derived(graph: OnnxGraph, derived: DerivedColumns, inputs: OnnxInputs, schema: Schema) -> OnnxInputs:
    def cells_of(column: int) -> _Value:
        return _Value(graph, _columns(graph, inputs.matrix, [column]))

    blocks = [formula.apply(cells_of).name for formula in derived.formulas]
    blocks += [_add_statistics(graph, statistics, inputs, schema) for statistics in derived.statistics]
    return inputs._replace(matrix=graph.apply("Concat", inputs.matrix, *blocks, axis=1))


def _add_statistics(graph: OnnxGraph, statistics: LevelStatistics, inputs: OnnxInputs, schema: Schema) -> str:
    """The graph numbers levels within each column, so the keys are made again from those codes."""
    first, last = statistics.columns[0], statistics.columns[-1]
    n_before = starts_of(schema.level_counts)
    first_codes, last_codes = (
        np.maximum(levels - n_before[column], 0)
        for levels, column in zip(np.divmod(statistics.keys, KEY_BASE), (first, last), strict=True)
    )
    places = graph.apply(
        "LabelEncoder",
        graph.apply("Add", graph.apply("Mul", inputs.codes[first], KEY_BASE), inputs.codes[last]),
        domain=ML_DOMAIN,
        keys_int64s=first_codes * KEY_BASE + last_codes,
        values_int64s=1 + np.arange(len(statistics.keys)),
        default_int64=0,
    )
    return graph.apply("GatherND", np.pad(statistics.statistics, ((1, 0), (0, 0))), places)


def _add_linear(graph: OnnxGraph, model: LinearModel, inputs: OnnxInputs, schema: Schema) -> str:
    of_numbers, of_missing, of_levels = np.split(model.coefficients, np.arange(1, 3) * len(schema.kinds))
    parts = []
    numeric = np.flatnonzero(schema.level_counts == 0)
    if len(numeric):
        scales, centres, spreads = (by_column[numeric] for by_column in model.design.standardising)
        cells = _columns(graph, inputs.matrix, numeric)
        standard = graph.apply("Div", graph.apply("Sub", graph.apply("Div", cells, scales), centres), spreads)
        is_missing = graph.apply("IsNaN", cells)
        known = graph.apply("Where", is_missing, 0.0, graph.apply("Clip", standard, -FURTHEST, FURTHEST))
        parts.append(graph.apply("MatMul", known, of_numbers[numeric]))
        missing = graph.apply("Cast", is_missing, to=TensorProto.DOUBLE)
        parts.append(graph.apply("MatMul", missing, of_missing[numeric]))
    starts = starts_of(schema.level_counts)
    for column in np.flatnonzero(schema.level_counts).tolist():
        by_code: Array = np.vstack([of_missing[column], of_levels[starts[column] : starts[column + 1]]])
        parts.append(graph.apply("GatherND", by_code, inputs.codes[column]))
    return graph.apply("Add", graph.apply("Sum", *parts), model.intercepts)
