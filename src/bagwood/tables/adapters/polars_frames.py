"""Polars' frames. The module is loaded only when there is one, since importing Polars takes a while."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.adapters.source import Distinct, Header, Source, distinct_cells, distinct_objects
from bagwood.tables.values import Kind

_KINDS: dict[Any, Kind] = {
    pl.Boolean: "number",
    **dict.fromkeys((pl.Date, pl.Datetime), "date"),
    **dict.fromkeys((pl.Duration, pl.Time), "duration"),
    **dict.fromkeys((pl.String, pl.Categorical, pl.Enum), "category"),
}
_FIT_FLOAT32 = {pl.Boolean, pl.Float32, pl.Int8, pl.Int16, pl.UInt8, pl.UInt16}
# NumPy takes these as they are, with null as NaN.
_PLAIN = _FIT_FLOAT32 - {pl.Boolean} | {pl.Float64, pl.Int32, pl.Int64, pl.UInt32}
_BEYOND_NUMPY = pl.Int128, pl.UInt128


def _kind(dtype: Any) -> Kind | None:
    return "number" if dtype.is_numeric() else _KINDS.get(dtype)


class PolarsSource(Source):
    def __init__(self, frame: pl.DataFrame) -> None:
        self.shape = frame.shape
        self.native = frame

    def _read_types(self) -> list[Any]:
        return list(map(type, self.native.dtypes))

    def _read_header(self) -> Header:
        return Header.of(self.native.columns, self._read_types(), _kind, key=PolarsSource)

    def _has_header(self, header: Header) -> bool:
        is_named_alike = header.key is PolarsSource and self.native.columns == header.labels
        return is_named_alike and self._read_types() == header.types

    def _fits_float32(self, column_type: Any) -> bool:
        return column_type in _FIT_FLOAT32

    def _series(self, column: int) -> pl.Series:
        # Without its name, which Polars would take for a pattern if it were between ^ and $.
        return self.native.to_series(column).alias("cell")

    def _plain(self, series: pl.Series) -> pl.Series:
        """A numeric series in a type that NumPy takes."""
        dtype = type(series.dtype)
        if dtype in _PLAIN:
            return series
        return series.cast(pl.UInt8 if dtype is pl.Boolean else pl.Float64)

    def numbers(self, columns: Sequence[int]) -> Array:
        chosen = self.native if self._is_all(columns) else self.native[:, columns]
        if not _PLAIN.issuperset(self._types_of(columns)):
            chosen = pl.DataFrame(list(map(self._plain, chosen)))
        if self.shape[0] == 1:  # `to_numpy` takes longer over each column than Python does over a cell.
            return np.array([chosen.row(0)], self.float_type(columns))
        return np.require(chosen.to_numpy(), self.float_type(columns), "A")

    def number_column(self, column: int) -> Array:
        return self._plain(self._series(column)).to_numpy()

    def times(self, column: int) -> Array:
        series = self._series(column)
        return (series.cast(pl.Duration("ns")) if series.dtype == pl.Time else series).to_numpy()

    def zone(self, column: int) -> str | None:
        return getattr(self.native.to_series(column).dtype, "time_zone", None)

    def is_categorical(self, column: int) -> bool:
        return self.header.types[column] in (pl.Categorical, pl.Enum)

    def count_missing(self, column: int) -> int:
        if self.kinds()[column] == "category":
            return self.native.to_series(column).null_count()
        return super().count_missing(column)

    def distinct(self, column: int) -> Distinct:
        series = self._series(column)
        dtype = self.header.types[column]
        if dtype is pl.String:
            levels = pl.Enum(series.unique().drop_nulls())
            return Distinct(_codes(series.cast(levels)), levels.categories.to_list())
        if dtype is pl.Categorical or dtype is pl.Enum:
            present = series.unique().drop_nulls()
            own_codes = _codes(present)
            # The last item is for null, whose code is -1.
            code_of = np.full(own_codes.max(initial=0) + 2, -1)
            code_of[own_codes] = np.arange(len(present))
            return Distinct(code_of[_codes(series)], present.to_list())
        is_in_numpy = (dtype.is_numeric() or dtype is pl.Boolean) and dtype not in _BEYOND_NUMPY
        if is_in_numpy and not series.null_count():
            return distinct_cells(series.to_numpy())
        return distinct_objects(series.to_list())

    def prepare_texts(self, column: int, texts: list[str]) -> Any:
        return pl.Enum(texts) if self.header.types[column] is pl.String else None

    def find_texts(self, column: int, prepared: Any) -> Array:
        return _codes(self._series(column).cast(prepared, strict=False))

    def cells(self, columns: Sequence[int]) -> list[list[Any]]:
        chosen = map(self.native.to_series, columns)
        # Python and Polars may round a decimal to different floats.
        if pl.Decimal in self.header.kind_of_type:
            return [(self._plain(one) if one.dtype.is_decimal() else one).to_list() for one in chosen]
        return [series.to_list() for series in chosen]


def _codes(levels: pl.Series) -> Array:
    """The physical codes of a categorical series, with -1 for null."""
    codes = levels.to_physical()
    if codes.null_count():
        codes = codes.cast(pl.Int64).fill_null(-1)
    return codes.to_numpy().astype(np.intp)
