"""Monotone constraints: from the argument `monotonic_cst` to a direction for each column."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, Message, argument
from bagwood.tables.columns import find_columns
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import TrainingTable

_ARGUMENT = argument("monotonic_cst")


def read_directions(monotonic_cst: Any, table: TrainingTable) -> Array:
    """By column, 1 if the prediction may only rise with it, -1 if it may only fall, and else 0.

    The array is empty if no column is constrained. With two classes the prediction is the second's
    probability.
    """
    directions = directions_by_column(monotonic_cst, table.schema)
    if not directions.any():
        return directions[:0]
    constrained = np.flatnonzero(directions).tolist()
    first = _argument_for(directions[constrained[0]])
    if table.target.ndim > 1:
        raise ArgumentError(first, " needs one output, but y has several. Fit a model for each.")
    if table.n_classes > 2:
        raise ArgumentError(
            first,
            f" needs numbers or two classes, but the target has {table.n_classes} classes. Their "
            "probabilities cannot all rise together.",
        )
    for column in constrained:
        if table.schema.kinds[column] == "category":
            raise ArgumentError(
                _argument_for(directions[column]),
                f" constrains {table.schema.display_names[column]!r}, which is a category and so has no "
                "order. Give it as numbers, or leave it unconstrained.",
            )
    return directions


def shared_directions(estimators: Sequence[Any], schema: Schema) -> Array:
    """By column, the direction that all these estimators have, and so their mean has too. Else 0."""
    first, *others = (directions_by_column(getattr(one, "monotonic_cst", None), schema) for one in estimators)
    for other in others:
        first[first != other] = 0
    return first


def require_same_directions(earlier: Array | None, later: Array | None) -> None:
    """For a warm start, whose earlier members cannot be made to keep a new constraint."""
    if not np.array_equal(np.asarray(earlier), np.asarray(later)):
        raise ValueError(
            "warm_start=True keeps members that were grown under another monotonic_cst. Put it back, or set "
            "warm_start=False."
        )


def _argument_for(direction: int) -> Message:
    """The command has an option for each direction."""
    return argument("increasing" if direction > 0 else "decreasing", in_python="monotonic_cst")


def directions_by_column(monotonic_cst: Any, schema: Schema) -> Array:
    """The argument as an item for every column, whether it came as a list, a dict or None."""
    n_columns = len(schema.kinds)
    directions = np.zeros(n_columns, np.int8)
    if monotonic_cst is None:
        return directions
    if isinstance(monotonic_cst, Mapping):
        columns = find_columns(list(monotonic_cst), schema.names, n_columns, "monotonic_cst")
        values = list(monotonic_cst.values())
    elif np.ndim(monotonic_cst) == 1 and not _has_names(monotonic_cst):
        columns = list(range(n_columns))
        values = list(monotonic_cst)
        if len(values) != n_columns:
            raise ArgumentError(
                _ARGUMENT, f" has {len(values)} items, but the table has {n_columns} columns."
            )
    else:
        raise ArgumentError(
            _ARGUMENT, f" must be a list by position or a dict by name, but is {monotonic_cst!r}."
        )
    for column, value in zip(columns, values, strict=True):
        if not isinstance(value, numbers.Real) or value not in (-1, 0, 1):
            name = schema.display_names[column]
            raise ArgumentError(_ARGUMENT, f" must hold -1, 0 or 1, but has {value!r} for {name!r}.")
        directions[column] = float(value)
    return directions


def _has_names(monotonic_cst: Any) -> bool:
    """As a pandas Series may. Reading it by position would ignore them without a word."""
    return hasattr(monotonic_cst, "items") and any(isinstance(key, str) for key, _ in monotonic_cst.items())
