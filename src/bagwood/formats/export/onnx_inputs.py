"""An ONNX graph's inputs, and the nodes that do the schema's work of aligning them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from bagwood.formats.export.onnx_graph import ML_DOMAIN, OnnxGraph
from bagwood.tables.schema import Schema
from bagwood.tables.values import Level, roughly


class OnnxInputs(NamedTuple):
    matrix: str  # all the columns, as numbers
    codes: dict[int, str]  # by categorical column: its level's number within it from 1, or 0 if missing


def input_names(schema: Schema) -> list[str]:
    if "" in schema.display_names:
        raise ValueError(
            f"Column {schema.display_names.index('')} has an empty name, which an ONNX input cannot have. "
            "Name it, and fit again."
        )
    return ["X"] if _takes_a_matrix(schema) else schema.display_names


def _takes_a_matrix(schema: Schema) -> bool:
    has_text = any(isinstance(level, str) for levels in schema.levels.values() for level in levels)
    return schema.names is None and not has_text


def add_inputs(graph: OnnxGraph, schema: Schema) -> OnnxInputs:
    codes = {}
    if _takes_a_matrix(schema):
        matrix = graph.input("X", np.float64, len(schema.kinds))
        for column in schema.levels:
            values = graph.apply("Gather", matrix, [column], axis=1)
            codes[column] = _encode(graph, values, schema, column, as_text=False)
        return OnnxInputs(matrix, codes)
    columns = []
    for column, name in enumerate(schema.display_names):
        if column in schema.levels:
            codes[column] = _encode(graph, graph.input(name, object, 1), schema, column, as_text=True)
            columns.append(graph.apply("Cast", codes[column], to=TensorProto.DOUBLE))
        else:
            columns.append(graph.input(name, np.float64, 1))
    return OnnxInputs(graph.apply("Concat", *columns, axis=1), codes)


def _spellings(level: Level, as_text: bool) -> list[str | float]:
    """The inputs that stand for a level, the usual one first. As in Python, 1, 1.0 and True are one."""
    if isinstance(level, str):
        return [level]
    if not as_text:
        return [float(level), float(roughly(level))]
    if isinstance(level, float):
        is_float32 = roughly(level) == level and abs(level) < 1e38
        return [str(level), str(np.float32(level) if is_float32 else level)]
    booleans = [str(bool(level)), str(bool(level)).lower()] if level in (0, 1) else []
    return [str(int(level)), f"{int(level)}.0", *booleans]


def _codes_of_spellings(level_numbers: Mapping[Level, int], as_text: bool) -> dict[str | float, int]:
    """Where two levels share a spelling, the usual spelling wins, and of those the level of text."""
    n_before = min(level_numbers.values(), default=1) - 1
    spelled = [(_spellings(level, as_text), number - n_before) for level, number in level_numbers.items()]
    unusual = {spelling: code for spellings, code in spelled for spelling in spellings[1:]}
    usual = {spellings[0]: code for spellings, code in spelled}
    return unusual | usual


def _encode(graph: OnnxGraph, values: str, schema: Schema, column: int, as_text: bool) -> str:
    """Add the node that turns a column's levels into codes."""
    code_of = _codes_of_spellings(schema.level_numbers[column], as_text)
    if not code_of:  # The operator needs a key.
        code_of = {"" if as_text else 0.0: 0}
    keys: dict[str, Any] = (
        {"keys_strings": list(code_of)} if as_text else {"keys_tensor": np.array([*code_of])}
    )
    return graph.apply(
        "LabelEncoder",
        values,
        domain=ML_DOMAIN,
        **keys,
        values_int64s=np.array([*code_of.values()]),
        default_int64=0,
    )
