"""A dict of columns, or a record array, as a Polars frame. Polars would go by each column's first value."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from bagwood.tables.values import is_missing, kind_of

_UNITS_OF_POLARS = "D", "ms", "us", "ns"
_PLAIN_TYPES = {str, int, float, bool}


def _from_values(cells: Sequence[Any]) -> Sequence[Any] | pl.Series:
    """Python's values in the one type that holds them all, with None for the missing ones."""
    types = set(map(type, cells))
    if len(types) == 1 and types <= _PLAIN_TYPES:
        return cells
    values = [None if is_missing(cell) else cell for cell in cells]
    examples = {type(value): value for value in values if value is not None}.values()
    if len(examples) <= 1:
        return values
    if all(isinstance(value, str) for value in examples):
        return [None if value is None else str(value) for value in values]
    if all(isinstance(value, int | np.integer) for value in examples):
        return [None if value is None else int(value) for value in values]
    if all(kind_of(value) == "number" for value in examples):
        return [None if value is None else float(value) for value in values]
    return pl.Series(values, dtype=pl.Object)


def _as_column(cells: Any) -> Any:
    if isinstance(cells, list | tuple):
        return _from_values(cells)
    if not isinstance(cells, np.ndarray) or cells.ndim != 1:
        return cells
    if cells.dtype == object:
        return _from_values(cells.tolist())
    if cells.dtype.kind in "Mm" and np.datetime_data(cells.dtype)[0] not in _UNITS_OF_POLARS:
        return cells.astype(f"{cells.dtype.kind}8[us]")
    return cells


def frame_of_columns(table: Any) -> pl.DataFrame:
    names = table if isinstance(table, Mapping) else table.dtype.names
    try:
        return pl.DataFrame({str(name): _as_column(table[name]) for name in names})
    except pl.exceptions.ShapeError as error:
        raise ValueError(f"The table's columns must all have the same length: {error}") from error
