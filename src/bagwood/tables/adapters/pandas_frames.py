"""pandas' frames. pandas is never imported: a user who has such a frame has done that."""

import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.tables.adapters.arrow_tables import ArrowSource, as_arrow_texts, find_in_arrow
from bagwood.tables.adapters.arrow_types import is_rare, plain_column
from bagwood.tables.adapters.source import (
    KIND_OF_DTYPE,
    Distinct,
    Header,
    Source,
    distinct_objects,
    without_missing,
)
from bagwood.tables.values import Kind, zone_name

# Up to this size a frame is fetched as an array to check its types. If they differ, little is wasted.
_MAX_CELLS_TO_PROBE = 1 << 20
# To give a few cells as objects, pandas converts all the column's categories.
_MANY_CATEGORIES = 1000


class _PandasKey(NamedTuple):
    """What a header keeps of the frame as it was given."""

    labels: Any  # its index of columns
    types: list[Any]
    rare_columns: list[int]  # those of Arrow's rarer types


def _kind(dtype: Any) -> Kind | None:
    if isinstance(dtype, np.dtype):
        return KIND_OF_DTYPE.get(dtype.kind)
    if dtype.name.startswith("period"):
        return "date"
    has_levels = dtype.name.startswith(("category", "dictionary", "string")) or dtype.name == "str"
    return "category" if has_levels else KIND_OF_DTYPE.get(dtype.kind)


def _is_arrow(dtype: Any) -> bool:
    return type(dtype).__name__ == "ArrowDtype"


def _is_arrow_dictionary(dtype: Any) -> bool:
    return _is_arrow(dtype) and dtype.name.startswith("dictionary")


def _na_as_nan(dtypes: Collection[Any]) -> dict[str, float]:
    """The argument that makes `pd.NA` into NaN. It costs a pass, so only nullable numbers get it."""
    is_needed = any(not isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    return {"na_value": np.nan} if is_needed else {}


def _as_python(cell: Any) -> Any:
    return cell.item() if isinstance(cell, np.generic) and cell.dtype.kind in "biuf" else cell


def _is_read_alone(dtype: Any) -> bool:
    """Whether the frame's own conversion of a few such cells to objects would be slow, or lose their type."""
    return len(getattr(dtype, "categories", ())) > _MANY_CATEGORIES or _is_arrow_dictionary(dtype)


def _as_objects(cells: Any) -> list[Any]:
    if _is_arrow_dictionary(cells.dtype):
        return cells.__arrow_array__().to_pylist()
    if cells.dtype.name == "category" and len(cells.categories):
        values = cells.categories.take(cells.codes).astype(object).tolist()
        return [None if code < 0 else value for code, value in zip(cells.codes.tolist(), values, strict=True)]
    return cells.astype(object).tolist()


def _rare_columns(types: list[Any]) -> list[int]:
    return [column for column, dtype in enumerate(types) if _is_arrow(dtype) and is_rare(dtype.pyarrow_dtype)]


def _plain_frame(frame: Any, columns: list[int]) -> Any:
    """The frame with plain types in place of Arrow's rarer ones in these columns."""
    if not columns:
        return frame
    frame = frame.copy(deep=False)
    for column in columns:
        cells = frame.iloc[:, column].array
        frame.isetitem(column, type(cells)(plain_column(cells.__arrow_array__())))
    return frame


class PandasSource(Source):
    _floats: Array | None = None  # the whole frame, if checking its header has fetched it

    def __init__(self, frame: Any) -> None:
        self.shape = frame.shape
        self._given = frame

    @functools.cached_property
    def native(self) -> Any:
        return _plain_frame(self._given, self.header.key.rare_columns)

    def adopt(self, header: Header) -> bool:
        fits = self._has_header(header)
        if fits:
            self.header = header
            self.native = _plain_frame(self._given, header.key.rare_columns)
        return fits

    def _read_header(self) -> Header:
        given_types = self._given.dtypes.tolist()
        key = _PandasKey(self._given.columns, given_types, _rare_columns(given_types))
        self.native = _plain_frame(self._given, key.rare_columns)
        types = self.native.dtypes.tolist() if key.rare_columns else given_types
        return Header.of(key.labels.tolist(), types, _kind, key)

    def _has_header(self, header: Header) -> bool:
        key = header.key
        if type(key) is not _PandasKey or not self._given.columns.equals(key.labels):
            return False
        first = header.types[0]
        was_one_float_type = (
            len(header.kind_of_type) == 1 and isinstance(first, np.dtype) and first.kind == "f"
        )
        if was_one_float_type and self.shape[0] * self.shape[1] <= _MAX_CELLS_TO_PROBE:
            # Such a frame gives its array sooner than its list of types, and only numbers give floats.
            floats = self._given.to_numpy()
            if floats.dtype == first and first in (np.float32, np.float64):
                self._floats = floats
            return floats.dtype == first
        return self._given.dtypes.tolist() == key.types

    def _fits_float32(self, column_type: Any) -> bool:
        # Nullable and Arrow types have `numpy_dtype`, and sparse ones have `subtype`.
        dtype = getattr(column_type, "numpy_dtype", getattr(column_type, "subtype", column_type))
        return isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32)

    def _chosen(self, columns: Sequence[int]) -> Any:
        return self.native if self._is_all(columns) else self.native.take(columns, axis=1)

    def numbers(self, columns: Sequence[int]) -> Array:
        if self._floats is not None and self._is_all(columns):
            return self._floats
        na_argument = _na_as_nan(self._types_of(columns))
        return self._chosen(columns).to_numpy(self.float_type(columns), **na_argument)

    def _series(self, column: int) -> Any:
        labels = self.native.columns
        label = (self.labels or [])[column]
        # A name finds a column in half the time that a position takes.
        is_name = type(label) is str and labels.is_unique
        return self.native[label] if is_name else self.native.iloc[:, column]

    def number_column(self, column: int) -> Array:
        series = self._series(column)
        if isinstance(series.dtype, np.dtype):
            return series.to_numpy()
        return series.to_numpy(self.float_type([column]), na_value=np.nan)

    def times(self, column: int) -> Array:
        series = self._series(column)
        if hasattr(series.dtype, "pyarrow_dtype"):
            return ArrowSource.of_column(series.array.__arrow_array__()).times(0)
        if series.dtype.name.startswith("period"):
            return series.dt.to_timestamp().to_numpy()
        in_utc = series.dt.tz_convert(None) if hasattr(series.dtype, "tz") else series
        return in_utc.to_numpy()

    def zone(self, column: int) -> str | None:
        dtype = self.header.key.types[column]
        return zone_name(getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None))

    def is_categorical(self, column: int) -> bool:
        return self.header.types[column].name.startswith(("category", "dictionary"))

    def distinct(self, column: int) -> Distinct:
        cells = self._series(column).array
        if _is_arrow_dictionary(cells.dtype):  # pandas would take a null among its values for a level.
            return ArrowSource.of_column(cells.__arrow_array__()).distinct(0)
        try:
            codes, values = cells.factorize()
        except (TypeError, NotImplementedError):  # lists or dicts in the cells
            return distinct_objects(np.asarray(cells))
        found = Distinct(codes, _as_objects(values))
        # Arrow tells NaN from null. Both are missing here.
        return without_missing(*found) if cells.dtype.kind == "f" else found

    def prepare_texts(self, column: int, texts: list[str]) -> Any:
        dtype = self.header.types[column]
        dtype = dtype.categories.dtype if dtype.name == "category" else dtype
        is_arrow_text = dtype.type is str and getattr(dtype, "storage", None) == "pyarrow"
        return as_arrow_texts(texts) if is_arrow_text else None

    def find_texts(self, column: int, prepared: Any) -> Array:
        cells = self._series(column).array
        if cells.dtype.name != "category":
            return find_in_arrow(cells.__arrow_array__(), prepared)
        # Types that count as equal may list their categories in another order, or as objects.
        categories = cells.categories.array.astype("string[pyarrow]", copy=False)
        return np.append(find_in_arrow(categories.__arrow_array__(), prepared), -1)[cells.codes]

    def cells(self, columns: Sequence[int]) -> list[list[Any]]:
        na_argument = _na_as_nan(self._types_of(columns))
        if self.shape[0] == 1 and not na_argument:
            # A row is quick to take, but any common type other than `object` may have rounded its cells.
            row = self._chosen(columns).iloc[0]
            if row.dtype == object:
                return [[_as_python(cell)] for cell in row.tolist()]
        types = self.header.types
        are_alone = [_is_read_alone(types[column]) for column in columns]
        if any(are_alone):
            others = [column for column, is_alone in zip(columns, are_alone, strict=True) if not is_alone]
            rest = iter(self.cells(others))
            return [
                _as_objects(self._series(column).array) if is_alone else next(rest)
                for column, is_alone in zip(columns, are_alone, strict=True)
            ]
        return self._chosen(columns).to_numpy(object, **na_argument).T.tolist()
