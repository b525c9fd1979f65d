"""Write values into the gaps of a table, and give it back in its own library and types."""

import sys
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.tables.plain_text import read_plain
from bagwood.tables.sources import Source, is_instance, open_table
from bagwood.tables.values import kind_of


class Patch(NamedTuple):
    """What goes into one column: floats, or objects such as the column's own library gave out."""

    rows: Array
    values: Array


def as_column_holds(fills: Array, source: Source, column: int) -> Array:
    """Numbers or dates, as text if the column spells its own, and else as values."""
    found = source.kinds()[column]
    is_untyped = found in (None, "category")
    if is_untyped and any(isinstance(cell, str) for cell in source.distinct(column).values):
        return np.array([str(fill) for fill in fills.tolist()], object)
    was_text = fills.dtype == object and any(isinstance(fill, str) for fill in fills)
    stays_text = found == "category"  # It is typed as text, and all its cells are gaps.
    return np.array([read_plain(fill) for fill in fills]) if was_text and not stays_text else fills


def patched(table: Any, positions: list[int], patches: dict[int, Patch]) -> Any:
    """A copy of the columns at `positions`. The patches are keyed by place in that list."""
    native = open_table(table).native
    if isinstance(native, np.ndarray):
        return _patch_array(native[:, positions], patches)
    if is_instance(native, "pandas", "DataFrame"):
        frame = native.take(positions, axis=1).copy()
        for column, patch in patches.items():
            frame.isetitem(column, _patch_pandas(frame.iloc[:, column], patch))
        return frame
    frame = native[:, positions]
    filled = {column: _patch_polars(frame.to_series(column), patch) for column, patch in patches.items()}
    if is_instance(table, "pyarrow", "Table"):
        return _replace_in_arrow(table.select(positions), filled)
    return frame.with_columns(filled.values())


def _are_numbers(patch: Patch) -> bool:
    """A column of nothing but NaN is typed as floats, even where it stands for text or dates."""
    return patch.values.dtype != object or all(kind_of(value) == "number" for value in patch.values)


def _patch_array(array: Array, patches: dict[int, Patch]) -> Array:
    if array.dtype.kind == "f" and not all(map(_are_numbers, patches.values())):
        array = array.astype(object)
    elif array.dtype.kind == "U":  # A fill may be longer than any text that is there.
        texts = (patch.values.astype(str) for patch in patches.values())
        array = array.astype(np.result_type(array, *texts))
    for column, (rows, values) in patches.items():
        array[rows, column] = values
    return array


def _patch_pandas(series: Any, patch: Patch) -> Any:
    rows, values = patch
    if series.dtype == "category":
        return type(series)(_patch_categories(series.array, patch), series.index)
    if series.dtype.kind == "f" and len(rows) == len(series) and not _are_numbers(patch):
        return type(series)(values.tolist(), series.index)
    if series.dtype.kind in "iub" and values.dtype.kind == "f":
        values = values.round()
    cells = series.array.copy()
    cells[rows] = type(series)(values, dtype=values.dtype).astype(series.dtype).array
    return type(series)(cells, series.index, series.dtype)


def _patch_categories(cells: Any, patch: Patch) -> Any:
    """The categories may be many, so they are searched and never listed."""
    places = cells.categories.get_indexer_for(patch.values)
    if (places < 0).any():
        cells = cells.add_categories(list(dict.fromkeys(patch.values[places < 0])))
        places = cells.categories.get_indexer_for(patch.values)
    codes = cells.codes.copy()
    codes[patch.rows] = places
    return type(cells).from_codes(codes, dtype=cells.dtype)


def _patch_polars(series: Any, patch: Patch) -> Any:
    import polars as pl

    fills, dtype = pl.Series(series.name, patch.values.tolist(), strict=False), series.dtype
    if dtype == pl.Null or (dtype.is_float() and len(fills) == len(series) and not _are_numbers(patch)):
        return fills
    if dtype == pl.Enum:
        dtype = pl.Enum(pl.concat([dtype.categories, fills]).unique(maintain_order=True))
    elif dtype.is_integer() and fills.dtype.is_float():
        fills = fills.round()
    sources = np.arange(len(series))
    sources[patch.rows] = len(series) + np.arange(len(fills))
    return pl.concat([series.cast(dtype), fills.cast(dtype)]).gather(sources)


def _replace_in_arrow(table: Any, filled: dict[int, Any]) -> Any:
    types = sys.modules["pyarrow"].types
    for column, series in filled.items():
        field, cells = table.field(column), series.to_arrow()
        if types.is_null(field.type) or (types.is_floating(field.type) and not series.dtype.is_float()):
            field = field.with_type(cells.type)
        table = table.set_column(column, field, cells.cast(field.type))
    return table


def with_cells_from(source: Source, rows: Array, donors: dict[int, Array]) -> Any:
    """A table in the source's own library and types. `donors` maps a column to the rows that fill it."""
    table = source.native
    if isinstance(table, np.ndarray):
        grafted = table[rows]
        for column, its_rows in donors.items():
            grafted[:, column] = table[its_rows, column]
        return grafted
    if hasattr(table, "iloc"):
        frame = table.take(rows).reset_index(drop=True)
        for column, its_rows in donors.items():
            frame.isetitem(column, table.iloc[its_rows, column].reset_index(drop=True))
        return frame
    return table[rows].with_columns(table.to_series(column)[its_rows] for column, its_rows in donors.items())
