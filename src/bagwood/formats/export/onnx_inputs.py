"""An ONNX graph's inputs, and the nodes that do the schema's work of aligning them."""

from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from bagwood.formats.export.onnx_graph import ML, Graph
from bagwood.tables.schema import Schema
from bagwood.tables.values import Level, roughly


class Inputs(NamedTuple):
    matrix: str  # all the columns, as numbers
    codes: dict[int, str]  # by categorical column: its level's number within it from 1, or 0 for a gap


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


def add_inputs(graph: Graph, schema: Schema) -> Inputs:
    codes, columns = {}, []
    if _takes_a_matrix(schema):
        matrix = graph.input("X", np.float64, len(schema.kinds))
        for column in schema.levels:
            codes[column] = _encode(graph, graph.apply("Gather", matrix, [column], axis=1), schema, column)
        return Inputs(matrix, codes)
    for column, name in enumerate(schema.display_names):
        if column in schema.levels:
            codes[column] = _encode(graph, graph.input(name, object, 1), schema, column, as_text=True)
            columns.append(graph.apply("Cast", codes[column], to=TensorProto.DOUBLE))
        else:
            columns.append(graph.input(name, np.float64, 1))
    return Inputs(graph.apply("Concat", *columns, axis=1), codes)


def _spellings(level: Level, as_text: bool) -> list[Any]:
    """The inputs that stand for a level, the usual one first. As in Python, 1, 1.0 and True are one."""
    if isinstance(level, str):
        return [level]
    if not as_text:
        return [float(level), float(roughly(level))]
    if isinstance(level, float):
        return [
            str(level),
            str(np.float32(level)) if roughly(level) == level and abs(level) < 1e38 else str(level),
        ]
    truths = [str(bool(level)), str(bool(level)).lower()] if level in (0, 1) else []
    return [str(int(level)), f"{int(level)}.0", *truths]


def _encode(graph: Graph, values: str, schema: Schema, column: int, as_text: bool = False) -> str:
    numbers = schema.level_numbers[column]
    code_of: dict[Any, int] = {}
    before = min(numbers.values(), default=1) - 1
    spelled = [(_spellings(level, as_text), number - before) for level, number in numbers.items()]
    # Where two levels share a spelling the later wins: the usual spelling, and of those the level of text.
    for chosen in slice(1, None), slice(1):
        code_of |= {key: code for keys, code in spelled for key in keys[chosen]}
    code_of = code_of or {"" if as_text else 0.0: 0}  # The operator needs a key.
    keys: dict[str, Any] = (
        {"keys_strings": list(code_of)} if as_text else {"keys_tensor": np.array([*code_of])}
    )
    return graph.apply(
        "LabelEncoder",
        values,
        domain=ML,
        **keys,
        values_int64s=np.array([*code_of.values()]),
        default_int64=0,
    )
