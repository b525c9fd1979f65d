"""pandas' frames. pandas is never imported: a user who has such a frame has done that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bagwood.runtime.compiling import Array
from bagwood.tables.libraries.arrow_tables import ArrowSource, as_arrow_texts, find_in_arrow
from bagwood.tables.libraries.source import (
    KIND_OF_DTYPE,
    Distinct,
    Header,
    Source,
    distinct_objects,
    without_gaps,
)
from bagwood.tables.values import Kind

_CELLS_WORTH_A_TRY = 1 << 20
# To give a few cells as objects, pandas converts all the column's categories.
_MANY_CATEGORIES = 1000


def _kind(dtype: Any) -> Kind | None:
    if isinstance(dtype, np.dtype):
        return KIND_OF_DTYPE.get(dtype.kind)
    is_text = dtype.name.startswith(("category", "dictionary", "string")) or dtype.name == "str"
    return "category" if is_text else KIND_OF_DTYPE.get(dtype.kind)


def _gaps_as_nan(dtypes: Any) -> dict[str, float]:
    """The argument that makes `pd.NA` into NaN. It costs a pass, so only nullable numbers get it."""
    is_needed = any(not isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    return {"na_value": np.nan} if is_needed else {}


def _as_python(cell: Any) -> Any:
    return cell.item() if isinstance(cell, np.generic) and cell.dtype.kind in "biuf" else cell


def _as_objects(cells: Any) -> list[Any]:
    if cells.dtype.name == "category" and len(cells.categories):
        values = cells.categories.take(cells.codes).astype(object).tolist()
        return [None if code < 0 else value for code, value in zip(cells.codes.tolist(), values, strict=True)]
    return cells.astype(object).tolist()


class PandasSource(Source):
    def __init__(self, frame: Any) -> None:
        self.shape, self.native = frame.shape, frame

    def _read_header(self) -> Header:
        columns = self.native.columns
        return Header.of(columns.tolist(), self.native.dtypes.tolist(), _kind, (PandasSource, columns))

    def _has_header(self, header: Header) -> bool:
        if header.key[0] is not PandasSource or not self.native.columns.equals(header.key[1]):
            return False
        first = header.types[0]
        is_one_array = len(header.kind_of_type) == 1 and isinstance(first, np.dtype) and first.kind == "f"
        if is_one_array and self.shape[0] * self.shape[1] <= _CELLS_WORTH_A_TRY:
            # Such a frame gives its array for less than its list of types, and only numbers give floats.
            return self.native.to_numpy().dtype == first
        return self.native.dtypes.tolist() == header.types

    def _fits_float32(self, column_type: Any) -> bool:
        dtype = getattr(column_type, "numpy_dtype", getattr(column_type, "subtype", column_type))
        return isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32)

    def _chosen(self, columns: Sequence[int]) -> Any:
        return self.native if self._is_all(columns) else self.native.take(columns, axis=1)

    def numbers(self, columns: Sequence[int]) -> Array:
        gaps = _gaps_as_nan(self._types_of(columns))
        return self._chosen(columns).to_numpy(self.float_type(columns), **gaps)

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
        return (series.dt.tz_convert(None) if hasattr(series.dtype, "tz") else series).to_numpy()

    def distinct(self, column: int) -> Distinct:
        cells = self._series(column).array
        try:
            codes, values = cells.factorize()
        except (TypeError, NotImplementedError):  # lists or dicts in the cells
            return distinct_objects(np.asarray(cells))
        found = Distinct(codes, _as_objects(values))
        # Arrow tells NaN from null. Both are gaps here.
        return without_gaps(*found) if cells.dtype.kind == "f" else found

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
        gaps, types = _gaps_as_nan(self._types_of(columns)), self.header.types
        # A row is quick to take, but any common type but `object` may have rounded its cells.
        if self.shape[0] == 1 and not gaps and (row := self._chosen(columns).iloc[0]).dtype == object:
            return [[_as_python(cell)] for cell in row.tolist()]
        is_long = [len(getattr(types[column], "categories", ())) > _MANY_CATEGORIES for column in columns]
        if any(is_long):
            others = [column for column, long in zip(columns, is_long, strict=True) if not long]
            rest = iter(self.cells(others))
            return [
                _as_objects(self._series(column).array) if long else next(rest)
                for column, long in zip(columns, is_long, strict=True)
            ]
        return self._chosen(columns).to_numpy(object, **gaps).T.tolist()
