"""Open a table of any library as a `Source`."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import issparse

from bagwood.runtime.arrays import Array
from bagwood.tables.adapters.arrow_tables import ArrowSource
from bagwood.tables.adapters.numpy_arrays import ArraySource, SparseSource
from bagwood.tables.adapters.pandas_frames import PandasSource
from bagwood.tables.adapters.source import Distinct, Source
from bagwood.tables.sparse import refuse_sparse

__all__ = ["Distinct", "Source", "is_instance", "is_record_array", "open_table"]


def is_instance(value: Any, library: str, name: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], name))


def _as_array(table: Any) -> Array:
    array = np.asarray(table)
    if np.ma.is_masked(table):
        missing: Any = np.nan if array.dtype.kind == "f" else None
        return np.where(table.mask, missing, array)
    if array.dtype.kind == "U" and isinstance(table, list | tuple):
        # NumPy turns all of a list into text if any of it is.
        return np.array(table, object)
    return array


def _through_polars(table: Any) -> Source:
    from bagwood.tables.adapters.polars_frames import PolarsSource

    polars = sys.modules["polars"]
    return PolarsSource(table if isinstance(table, polars.DataFrame) else polars.DataFrame(table))


def _streams_a_table(table: Any) -> bool:
    """Whether another library's object gives out a table by Arrow's protocol. A series has it too."""
    return hasattr(table, "__arrow_c_stream__") and len(getattr(table, "shape", (0, 0))) == 2


def is_record_array(table: Any) -> bool:
    return isinstance(table, np.ndarray) and table.dtype.names is not None


def _refuse_path_or_series(table: Any) -> None:
    if isinstance(table, str | os.PathLike):
        raise ValueError(
            f"Expected a table, but got {str(table)[:200]!r}. If that is a file, read it first with "
            "bagwood.read_table(path)."
        )
    for library, one_row in ("pandas", "X.iloc[[0]]"), ("polars", "X[:1]"):
        if is_instance(table, library, "Series"):
            raise ValueError(
                "Expected a table, but got a Series. For one row, pass a frame of one row, such as "
                f"{one_row}. For one column, pass series.to_frame()."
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
    if _streams_a_table(table):
        return _through_polars(table)
    if isinstance(table, Mapping) or is_record_array(table):
        from bagwood.tables.adapters.dicts import frame_of_columns

        return _through_polars(frame_of_columns(table))
    _refuse_path_or_series(table)
    array = _as_array(table)
    if one_column and array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.dtype.kind == "c":
        from sklearn.utils import check_array

        # It raises the error that scikit-learn's users and checks expect.
        check_array(array, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    return ArraySource(array)
