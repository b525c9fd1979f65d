"""Open a table of any library, and pick from it without leaving that library."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import issparse

from bagwood.runtime.arrays import Array
from bagwood.tables.adapters.arrow_tables import ArrowSource, with_plain_types
from bagwood.tables.adapters.numpy_arrays import ArraySource, SparseSource
from bagwood.tables.adapters.pandas_frames import PandasSource
from bagwood.tables.adapters.source import Distinct, Source
from bagwood.tables.sparse import refuse_sparse

__all__ = ["Distinct", "Source", "is_instance", "is_record_array", "open_table", "permute_columns", "take"]


def is_instance(value: Any, library: str, name: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], name))


def _as_array(table: Any) -> Array:
    array = np.asarray(table)
    if np.ma.is_masked(table):
        return np.where(table.mask, np.nan if array.dtype.kind == "f" else None, array)  # type: ignore[arg-type]
    if array.dtype.kind == "U" and isinstance(table, list | tuple):
        # NumPy turns all of a list into text if any of it is.
        return np.array(table, object)
    return array


def _through_polars(table: Any) -> Source:
    from bagwood.tables.adapters.polars_frames import PolarsSource

    polars = sys.modules["polars"]
    return PolarsSource(table if isinstance(table, polars.DataFrame) else polars.DataFrame(table))


def is_record_array(table: Any) -> bool:
    return isinstance(table, np.ndarray) and table.dtype.names is not None


def _refuse_likely_slips(table: Any) -> None:
    if isinstance(table, str | os.PathLike):
        raise ValueError(
            f"Expected a table, but got {str(table)[:200]!r}. If that is a file, read it first with "
            "bagwood.read_table(path)."
        )
    for library, one_row in ("pandas", "X.iloc[[0]]"), ("polars", "X[:1]"):
        if is_instance(table, library, "Series"):
            raise ValueError(
                "Expected a table, but got a Series. For one row, pass a frame of one row, such as "
                f"{one_row}. "
                "For one column, pass series.to_frame()."
            )


def open_table(table: Any, one_column: bool = False) -> Source:
    """Open a table, or with `one_column` a series or a flat array as a table of one column."""
    if one_column:
        refuse_sparse(table, "A column of values")
        if is_instance(table, "pyarrow", "Array") or is_instance(table, "pyarrow", "ChunkedArray"):
            return ArrowSource.of_column(table)
        if is_instance(table, "pandas", "Series") or is_instance(table, "polars", "Series"):
            table = table.to_frame()
    if is_instance(table, "pandas", "DataFrame"):
        return PandasSource(table)
    if is_instance(table, "polars", "DataFrame"):
        return _through_polars(table)
    if is_instance(table, "polars", "LazyFrame"):
        raise TypeError("A LazyFrame holds no rows yet. Call its collect() first.")
    if is_instance(table, "dask.dataframe", "DataFrame"):
        raise TypeError(
            "A Dask DataFrame is not in memory. Use bagwood.distributed, or call its compute() first."
        )
    if is_instance(table, "pyarrow", "Table") or is_instance(table, "pyarrow", "RecordBatch"):
        return ArrowSource(table)
    if issparse(table):
        return SparseSource(table)
    if hasattr(table, "__arrow_c_stream__") and len(getattr(table, "shape", (0, 0))) == 2:
        return _through_polars(table)
    if isinstance(table, Mapping) or is_record_array(table):
        from bagwood.tables.adapters.dicts import frame_of_columns

        return _through_polars(frame_of_columns(table))
    _refuse_likely_slips(table)
    array = _as_array(table)
    if one_column and array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.dtype.kind == "c":
        from sklearn.utils import check_array

        check_array(array, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    return ArraySource(array)


def take(table: Any, indices: Any, axis: int) -> Any:
    """Some rows (axis 0) or columns (axis 1) of a table, in the table's own library and types."""
    if type(table) is np.ndarray and table.ndim == 2:
        return table[indices] if axis == 0 else table[:, indices]
    is_arrow = is_instance(table, "pyarrow", "Table")
    keeps_types = axis == 1 and (is_arrow or is_instance(table, "pandas", "DataFrame"))
    if not keeps_types:  # Arrow cannot pick rows from its rarer types.
        table = with_plain_types(table) if is_arrow else open_table(table).native
    from sklearn.utils import _safe_indexing

    return _safe_indexing(table, np.asarray(indices), axis=axis)


def permute_columns(table: Any, columns: Array, order: Array) -> Any:
    """A copy of what `take` gave, in which some columns' cells come in another order."""
    if issparse(table):
        cells = table.tocoo(copy=True)
        is_moved = np.isin(cells.col, columns)
        cells.row[is_moved] = np.argsort(order)[cells.row[is_moved]]
        return type(table)((cells.data, (cells.row, cells.col)), table.shape)
    moved = take(take(table, columns, axis=1), order, axis=0)
    if is_instance(table, "polars", "DataFrame"):
        return table.with_columns(moved)
    if is_instance(table, "pyarrow", "Table"):
        for column, cells in zip(columns.tolist(), moved.columns, strict=True):
            table = table.set_column(column, table.field(column), cells)
        return table
    table = table.copy()
    if is_instance(table, "pandas", "DataFrame"):
        table.isetitem(columns.tolist(), moved.set_axis(table.index))
    else:
        table[:, columns] = moved
    return table
