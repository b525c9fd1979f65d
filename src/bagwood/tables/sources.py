"""One way to read the columns of a NumPy or sparse array, or of a pandas, Polars or Arrow table.

Numeric columns are read together, in one call to the table's own library, because a call for
each column would take longer than growing a forest on a wide table.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from bagwood.runtime.compiling import Array
from bagwood.tables.sparse import check_sparse, read_sparse, refuse_sparse
from bagwood.tables.values import Kind, is_missing

_KIND_OF_DTYPE: dict[str, Kind] = {
    **dict.fromkeys("biuf", "number"),
    **dict.fromkeys("UST", "category"),
    "M": "date",
    "m": "duration",
}


class Distinct(NamedTuple):
    """A column as its distinct values, in any order, and for each row a code. A gap is -1."""

    codes: Array
    values: list[Any]


class Source(ABC):
    """A table. `labels` are its columns' names as it has them, or None."""

    native: Any
    labels: list[Any] | None
    shape: tuple[int, int]

    @abstractmethod
    def kinds(self) -> list[Kind | None]:
        """What each column's type says that it holds, or None where only its values can tell."""

    @abstractmethod
    def numbers(self, columns: list[int]) -> Array:
        """Numeric columns as a float32 or float64 array, which may share the table's memory."""

    @abstractmethod
    def times(self, column: int) -> Array:
        """A column of dates in UTC, or of durations, as NumPy holds them."""

    @abstractmethod
    def distinct(self, column: int) -> Distinct:
        """Any column."""


def _float_type(dtypes: Any) -> type:
    """float32 if it holds all these types exactly."""
    return (
        np.float32
        if all(isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32) for dtype in dtypes)
        else np.float64
    )


def _distinct_objects(cells: Array) -> Distinct:
    code_of: dict[Any, int] = {}
    try:
        codes = np.fromiter((code_of.setdefault(cell, len(code_of)) for cell in cells), np.intp, len(cells))
    except TypeError:  # a list or a dict in a cell
        return _distinct_objects(np.array([cell if cell.__hash__ else str(cell) for cell in cells], object))
    return _without_gaps(codes, list(code_of))


def _without_gaps(codes: Array, values: list[Any], present: Array | None = None) -> Distinct:
    present = np.array([not is_missing(value) for value in values]) if present is None else present
    if present.all():
        return Distinct(codes, values)
    return Distinct(
        np.append(np.where(present, present.cumsum() - 1, -1), -1)[codes],
        [value for value, kept in zip(values, present, strict=True) if kept],
    )


def _distinct_cells(cells: Array) -> Distinct:
    if cells.dtype.kind in "OT":
        return _distinct_objects(cells)
    values, codes = np.unique(cells, return_inverse=True)
    return _without_gaps(
        codes, list(values) if cells.dtype.kind in "Mm" else values.tolist(), values == values
    )


class _ArraySource(Source):
    def __init__(self, array: Array) -> None:
        self.labels, self.shape, self.native = None, array.shape, array

    def kinds(self) -> list[Kind | None]:
        return [_KIND_OF_DTYPE.get(self.native.dtype.kind)] * self.shape[1]

    def numbers(self, columns: list[int]) -> Array:
        chosen = self.native if columns == list(range(self.shape[1])) else self.native[:, columns]
        return np.require(chosen, _float_type([chosen.dtype]), "A")

    def times(self, column: int) -> Array:
        return self.native[:, column]

    def distinct(self, column: int) -> Distinct:
        return _distinct_cells(self.native[:, column])


class _SparseSource(_ArraySource):
    def __init__(self, table: Any) -> None:
        check_sparse(table)
        # The other formats cannot pick rows and columns, or only slowly.
        super().__init__(table if table.format in ("csr", "csc") else table.tocsr())

    def numbers(self, columns: list[int]) -> Array:
        return read_sparse(self.native if columns == list(range(self.shape[1])) else self.native[:, columns])

    def distinct(self, column: int) -> Distinct:
        return _distinct_cells(self.native[:, [column]].toarray()[:, 0])


class _PandasSource(Source):
    def __init__(self, frame: Any) -> None:
        self.labels, self.shape, self.native = frame.columns.tolist(), frame.shape, frame
        self._dtypes = frame.dtypes.tolist()

    def kinds(self) -> list[Kind | None]:
        kind_of_dtype = {dtype: self._kind(dtype) for dtype in set(self._dtypes)}
        return [kind_of_dtype[dtype] for dtype in self._dtypes]

    @staticmethod
    def _kind(dtype: Any) -> Kind | None:
        return (
            "category"
            if dtype.name.startswith(("category", "dictionary", "string")) or dtype.name == "str"
            else _KIND_OF_DTYPE.get(dtype.kind)
        )

    def numbers(self, columns: list[int]) -> Array:
        chosen = self.native if columns == list(range(self.shape[1])) else self.native.take(columns, axis=1)
        dtypes = {self._dtypes[column] for column in columns}
        gaps = {} if all(isinstance(dtype, np.dtype) for dtype in dtypes) else {"na_value": np.nan}
        return chosen.to_numpy(_float_type(dtypes), **gaps)

    def times(self, column: int) -> Array:
        series = self.native.iloc[:, column]
        if hasattr(series.dtype, "pyarrow_dtype"):
            return open_table(series.array.__arrow_array__(), one_column=True).times(0)
        return (series.dt.tz_convert(None) if hasattr(series.dtype, "tz") else series).to_numpy()

    def distinct(self, column: int) -> Distinct:
        cells = self.native.iloc[:, column].array
        try:
            codes, values = cells.factorize()
        except (TypeError, NotImplementedError):  # lists or dicts in the cells
            return _distinct_objects(np.asarray(cells))
        found = Distinct(codes, values.astype(object).tolist())
        # Arrow tells NaN from null. Both are gaps here.
        return _without_gaps(*found) if cells.dtype.kind == "f" else found


class _PolarsSource(Source):
    def __init__(self, frame: Any) -> None:
        self.labels, self.shape, self.native = frame.columns, frame.shape, frame
        self._dtypes = frame.dtypes

    def kinds(self) -> list[Kind | None]:
        import polars as pl

        kinds: dict[Any, Kind] = {
            pl.Boolean: "number",
            pl.Date: "date",
            pl.Datetime: "date",
            pl.Duration: "duration",
            pl.Time: "duration",
        }
        kinds |= dict.fromkeys((pl.String, pl.Categorical, pl.Enum), "category")
        return ["number" if dtype.is_numeric() else kinds.get(type(dtype)) for dtype in self._dtypes]

    def numbers(self, columns: list[int]) -> Array:
        import polars as pl

        chosen = self.native if columns == list(range(self.shape[1])) else self.native[:, columns]
        dtypes = {type(self._dtypes[column]) for column in columns}
        if not dtypes <= {
            pl.Float32,
            pl.Float64,
            pl.Int8,
            pl.Int16,
            pl.Int32,
            pl.Int64,
            pl.UInt8,
            pl.UInt16,
            pl.UInt32,
        }:
            chosen = chosen.cast(pl.Float64)
        array = chosen.to_numpy()
        return np.require(array, _float_type([array.dtype]), "A")

    def times(self, column: int) -> Array:
        import polars as pl

        series = self.native.to_series(column)
        return (series.cast(pl.Duration("ns")) if series.dtype == pl.Time else series).to_numpy()

    def distinct(self, column: int) -> Distinct:
        import polars as pl

        series = self.native.to_series(column)
        if series.dtype in (pl.String, pl.Categorical, pl.Enum):
            values = series.drop_nulls().unique().cast(pl.String)
            codes = series.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1)
            return Distinct(codes.to_numpy(), values.to_list())
        if (series.dtype.is_numeric() or series.dtype == pl.Boolean) and not series.null_count():
            return _distinct_cells(series.to_numpy())
        return _distinct_objects(np.fromiter(series, object, len(series)))


class _ArrowSource(_PolarsSource):
    """Polars would turn a dictionary of numbers into plain numbers, and pandas' index into a feature."""

    def __init__(self, table: Any) -> None:
        import polars as pl
        import pyarrow as pa

        table = table.select(
            [i for i, name in enumerate(table.column_names) if not name.startswith("__index_level_")]
        )
        super().__init__(pl.DataFrame(table))
        self._are_levels = [pa.types.is_dictionary(field.type) for field in table.schema]

    def kinds(self) -> list[Kind | None]:
        return [
            "category" if is_level else kind
            for is_level, kind in zip(self._are_levels, super().kinds(), strict=True)
        ]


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


def open_table(table: Any, one_column: bool = False) -> Source:
    """Open a table, or with `one_column` a series or a flat array as a table of one column."""
    if issparse(table):
        if one_column:
            refuse_sparse(table, "A column of values")
        return _SparseSource(table)
    if one_column and (is_instance(table, "pandas", "Series") or is_instance(table, "polars", "Series")):
        table = table.to_frame()
    elif one_column and (
        is_instance(table, "pyarrow", "Array") or is_instance(table, "pyarrow", "ChunkedArray")
    ):
        table = sys.modules["pyarrow"].table([table], ["column"])
    if is_instance(table, "pandas", "DataFrame"):
        return _PandasSource(table)
    if is_instance(table, "polars", "DataFrame"):
        return _PolarsSource(table)
    if is_instance(table, "polars", "LazyFrame"):
        raise TypeError("A LazyFrame holds no rows yet. Call its collect() first.")
    if is_instance(table, "pyarrow", "Table") or is_instance(table, "pyarrow", "RecordBatch"):
        return _ArrowSource(table)
    is_arrow = hasattr(table, "__arrow_c_stream__") and len(getattr(table, "shape", (0, 0))) == 2
    if is_arrow or isinstance(table, Mapping) or (isinstance(table, np.ndarray) and table.dtype.names):
        import polars as pl

        return _PolarsSource(pl.DataFrame(table))
    array = _as_array(table)
    if one_column and array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.dtype.kind == "c":
        from sklearn.utils import check_array

        check_array(array, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    return _ArraySource(array)


def take(table: Any, indices: Any, axis: int) -> Any:
    """Some rows (axis 0) or columns (axis 1) of a table, in the table's own library and types."""
    if type(table) is np.ndarray and table.ndim == 2:
        return table[indices] if axis == 0 else table[:, indices]
    if not is_instance(table, "pyarrow", "Table"):
        table = open_table(table).native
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
