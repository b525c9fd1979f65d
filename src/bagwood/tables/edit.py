"""Edit a table without leaving its own library and types: pick rows or columns, or replace some cells.

Arrays and sparse matrices are indexed directly. Frames go through Narwhals, in `_select` and
`_with_columns`. Lists become arrays, and dicts and record arrays become Polars frames, in `open_table`.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from bagwood.runtime.arrays import Array
from bagwood.tables.adapters.arrow_tables import with_plain_types
from bagwood.tables.plain_text import read_plain
from bagwood.tables.sources import Source, is_instance, open_table
from bagwood.tables.values import kind_of

_ALL = slice(None)


class Patch(NamedTuple):
    """What goes into some rows of one column: floats, or objects such as its own library gave out."""

    rows: Array
    values: Array


def take(table: Any, indices: Any, axis: int) -> Any:
    """The rows (axis 0) or the columns (axis 1) at some positions, or under a mask."""
    is_plain_array = type(table) is np.ndarray and table.ndim == 2
    if not is_plain_array:
        table = _as_indexable(table, axis)
        indices = np.asarray(indices)
    if isinstance(table, np.ndarray) or issparse(table):
        return table[indices] if axis == 0 else table[:, indices]
    if indices.dtype == bool:
        indices = np.flatnonzero(indices)
    return _select(table, indices, _ALL) if axis == 0 else _select(table, _ALL, indices)


def permute_columns(table: Any, columns: Array, order: Array) -> Any:
    """A copy of some rows that `take` gave, in which the cells of `columns` come in another order."""
    if issparse(table):
        cells = table.tocoo(copy=True)
        is_moved = np.isin(cells.col, columns)
        cells.row[is_moved] = np.argsort(order)[cells.row[is_moved]]
        return type(table)((cells.data, (cells.row, cells.col)), table.shape)
    if isinstance(table, np.ndarray):
        permuted = table.copy()
        permuted[:, columns] = table[:, columns][order]
        return permuted
    return _with_columns(table, {column: _select(table, order, column) for column in columns.tolist()})


def with_cells_from(source: Source, rows: Array, donors: dict[int, Array]) -> Any:
    """Some rows, in which each column in `donors` takes its cells from the rows that are given for it."""
    table = source.native
    if isinstance(table, np.ndarray):
        edited = table[rows]
        for column, donor_rows in donors.items():
            edited[:, column] = table[donor_rows, column]
        return edited
    donated = {column: _select(table, donor_rows, column) for column, donor_rows in donors.items()}
    return _with_columns(_select(table, rows, _ALL), donated, keeps_index=False)


def patched(table: Any, positions: list[int], patches: dict[int, Patch]) -> Any:
    """A copy of the columns at `positions`. The patches are keyed by place in that list."""
    chosen = take(open_table(table).native, positions, axis=1)
    if isinstance(chosen, np.ndarray):
        return _patch_array(chosen, patches)
    filled = {column: _patch_series(_select(chosen, _ALL, column), one) for column, one in patches.items()}
    if is_instance(table, "pyarrow", "Table"):
        return _write_back_to_arrow(take(table, positions, axis=1), filled)
    return _with_columns(chosen, filled)


def as_column_holds(fills: Array, source: Source, column: int) -> Array:
    """Numbers or dates to fill a column with: as text if it holds its own as text, and else as values."""
    kind_by_type = source.kinds()[column]
    may_hold_text = kind_by_type in (None, "category")
    if may_hold_text and any(isinstance(cell, str) for cell in source.distinct(column).values):
        return np.array([str(fill) for fill in fills.tolist()], object)
    if kind_by_type == "category":  # It is typed as text, and all its cells are missing.
        return fills
    fills_are_text = fills.dtype == object and any(isinstance(fill, str) for fill in fills)
    return np.array([read_plain(fill) for fill in fills]) if fills_are_text else fills


def _as_indexable(table: Any, axis: int) -> Any:
    """Arrow cannot pick rows from its rarer types, which pandas may hold too, so those are made plain."""
    if is_instance(table, "pyarrow", "Table"):
        return with_plain_types(table) if axis == 0 else table
    keeps_rare_types = axis == 1 and is_instance(table, "pandas", "DataFrame")
    return table if keeps_rare_types else open_table(table).native


def _in_narwhals(native: Any) -> Any:
    import narwhals.stable.v2 as nw  # Most processes never edit a frame.

    return nw.from_native(native, eager_only=True, allow_series=True)


def _select(frame: Any, rows: Array | slice, columns: Array | slice | int) -> Any:
    """`frame[rows, columns]` by position. A single column comes as a series."""
    # Narwhals refuses repeated labels, which a pandas frame may have in columns that a model ignores.
    if is_instance(frame, "pandas", "DataFrame"):
        # Without the shallow copy, pandas 2 warns whoever writes to the result.
        return frame.iloc[rows, columns].copy(deep=False)
    return _in_narwhals(frame)[rows, columns].to_native()


def _with_columns(frame: Any, series_by_position: dict[int, Any], keeps_index: bool = True) -> Any:
    """A copy of a frame with some columns replaced. Only pandas has an index to keep or to reset."""
    # Narwhals rebuilds a pandas frame from its columns. That changes the type of labels that are not
    # text, and takes over ten times as long at 200 columns.
    if is_instance(frame, "pandas", "DataFrame"):
        frame = frame.copy() if keeps_index else frame.reset_index(drop=True)
        for position, series in series_by_position.items():
            frame.isetitem(position, series.set_axis(frame.index))
        return frame
    wrapped = _in_narwhals(frame)
    names = wrapped.columns
    replacements = [
        _in_narwhals(series).alias(names[position]) for position, series in series_by_position.items()
    ]
    return wrapped.with_columns(replacements).to_native()


def _are_numbers(patch: Patch) -> bool:
    return patch.values.dtype != object or all(kind_of(value) == "number" for value in patch.values)


def _replaces_nan_column(patch: Patch, n_rows: int) -> bool:
    """A column of nothing but NaN is typed as floats, even where it stands for text or dates."""
    return len(patch.rows) == n_rows and not _are_numbers(patch)


def _patch_array(array: Array, patches: dict[int, Patch]) -> Array:
    if array.dtype.kind == "f" and not all(map(_are_numbers, patches.values())):
        array = array.astype(object)
    elif array.dtype.kind == "U":  # A fill may be longer than any text that is there.
        texts = (patch.values.astype(str) for patch in patches.values())
        array = array.astype(np.result_type(array, *texts))
    for column, (rows, values) in patches.items():
        array[rows, column] = values
    return array


def _patch_series(series: Any, patch: Patch) -> Any:
    """A copy of a pandas or Polars series with a patch written in, in the series' exact type.

    Narwhals cannot do this. Its types are coarser than the libraries' own, it cannot add a category,
    and its `scatter` fails on decimals and 128-bit integers in Polars 1.
    """
    patch_in_library = _patch_pandas if is_instance(series, "pandas", "Series") else _patch_polars
    return patch_in_library(series, patch)


def _patch_pandas(series: Any, patch: Patch) -> Any:
    new_series = type(series)
    rows, values = patch
    if series.dtype == "category":
        return new_series(_patch_categorical(series.array, patch))
    if series.dtype.kind == "f" and _replaces_nan_column(patch, len(series)):
        return new_series(values.tolist())
    if series.dtype.kind in "iub" and values.dtype.kind == "f":
        values = values.round()
    cells = series.array.copy()
    cells[rows] = new_series(values, dtype=values.dtype).astype(series.dtype).array
    return new_series(cells, dtype=series.dtype)


def _patch_categorical(cells: Any, patch: Patch) -> Any:
    """The categories may be many, so they are searched and never listed."""
    new_codes = cells.categories.get_indexer_for(patch.values)
    is_new_category = new_codes < 0
    if is_new_category.any():
        cells = cells.add_categories(list(dict.fromkeys(patch.values[is_new_category])))
        new_codes = cells.categories.get_indexer_for(patch.values)
    codes = cells.codes.copy()
    codes[patch.rows] = new_codes
    return type(cells).from_codes(codes, dtype=cells.dtype)


def _patch_polars(series: Any, patch: Patch) -> Any:
    import polars as pl

    series = series.alias("cell")  # Polars would take a name between ^ and $ for a pattern.
    fills = pl.Series(series.name, patch.values.tolist(), strict=False)
    dtype = series.dtype
    if dtype == pl.Null or (dtype.is_float() and _replaces_nan_column(patch, len(series))):
        return fills
    if dtype == pl.Enum:
        dtype = pl.Enum(pl.concat([dtype.categories, fills]).unique(maintain_order=True))
    elif dtype.is_integer() and fills.dtype.is_float():
        fills = fills.round()
    # The fills are appended, and each patched row is pointed at its fill.
    picks = np.arange(len(series))
    picks[patch.rows] = len(series) + np.arange(len(fills))
    return pl.concat([series.cast(dtype), fills.cast(dtype)]).gather(picks)


def _write_back_to_arrow(table: Any, filled: dict[int, Any]) -> Any:
    """An Arrow table is patched as Polars series. Each gets back its field, which Narwhals would not keep."""
    types = sys.modules["pyarrow"].types
    for column, series in filled.items():
        field = table.field(column)
        cells = series.to_arrow()
        was_nan_column = types.is_floating(field.type) and not series.dtype.is_float()
        if types.is_null(field.type) or was_nan_column:
            field = field.with_type(cells.type)
        table = table.set_column(column, field, cells.cast(field.type))
    return table
