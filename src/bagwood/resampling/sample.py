"""The user's data: checked once, then taken by rows in its own type, or read as numbers."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.tables.encoding import numbers_from
from bagwood.tables.sources import is_record_array, open_table
from bagwood.tables.training.table import MAX_ROWS
from bagwood.views.text import with_article


class OriginalSample:
    """An array, a series or a frame, whose rows are the observations. Resamples are drawn from it."""

    def __init__(self, data: Any) -> None:
        self.data = _with_rows(data)
        shape = self.data.shape if hasattr(self.data, "shape") else (len(self.data),)
        _check_shape(shape)
        self.n_rows: int = shape[0]
        fields = self.data.dtype.names if is_record_array(self.data) else None
        # The shape of one row, which is () for one column.
        self.column_shape: tuple[int, ...] = (len(fields),) if fields else shape[1:]
        self.is_series = len(shape) == 1 and not isinstance(self.data, np.ndarray)
        # A subclass of an array, such as a masked one, may index and sum in ways of its own.
        is_plain_vector = type(self.data) is np.ndarray and not self.column_shape
        self.is_plain_column = self.is_series or is_plain_vector
        table = self.data.reshape(self.n_rows, -1) if len(shape) > 2 else self.data
        self._source = open_table(table, one_column=True)
        self.labels = self._source.labels if self.column_shape else None

    def row_taker(self) -> Callable[[Array], Any]:
        """A function from row numbers to a copy of those rows."""
        if isinstance(self.data, np.ndarray):
            return functools.partial(self.data.take, axis=0)
        # pandas and Arrow have `take`. Polars is indexed by rows.
        return self.data.take if hasattr(type(self.data), "take") else self.data.__getitem__

    @property
    def has_missing(self) -> bool:
        return bool(self._is_missing.any())

    def is_one_finite_column(self) -> bool:
        """Whether it is a series or a plain vector, of finite numbers."""
        if not self.is_plain_column or list(self._source.kinds()) != ["number"]:
            return False
        return bool(np.isfinite(self._source.numbers([0])).all())

    def refuse_missing(self, advice: str) -> None:
        self._refuse(self._is_missing, "missing (NaN or None)", advice)

    @functools.cached_property
    def _is_missing(self) -> Array:
        """(n_rows, n_columns)"""
        kinds = self._source.kinds()
        is_missing = np.empty(self._source.shape, bool)
        numeric = [column for column, kind in enumerate(kinds) if kind == "number"]
        if numeric:
            is_missing[:, numeric] = np.isnan(self._source.numbers(numeric))
        for column, kind in enumerate(kinds):
            if kind != "number":
                is_missing[:, column] = self._source.distinct(column).codes < 0
        return is_missing

    def finite_numbers(self) -> Array:
        """The data as (n_rows, n_columns) numbers. Any that is missing or infinite is refused."""
        self.refuse_missing("Drop those rows or fill them in.")
        kinds = self._source.kinds()
        if set(kinds) == {"number"}:
            numbers = self._source.numbers(list(range(len(kinds))))
        else:
            numbers = np.column_stack([self._read_column(column, kind) for column, kind in enumerate(kinds)])
        self._refuse(np.isinf(numbers), "infinite (inf)", "Drop those rows or give them finite values.")
        return numbers

    def _read_column(self, column: int, kind: str | None) -> Array:
        if kind == "number":
            return self._source.numbers([column])[:, 0]
        complaint = f"For a named statistic, {self._describe(column)} must hold numbers"
        return numbers_from(self._source.distinct(column), "number", complaint)

    def _describe(self, column: int) -> str:
        if not self.column_shape:
            return "data"
        label = self.labels[column] if self.labels else column
        return f"data's column {label!r}"

    def _refuse(self, is_faulty: Array, fault: str, advice: str) -> None:
        if is_faulty.any():
            column = int(is_faulty.any(axis=0).argmax())
            rows = np.flatnonzero(is_faulty[:, column])
            raise ValueError(
                f"{self._describe(column)} is {fault} in {len(rows):,} of {self.n_rows:,} rows, first in row "
                f"{rows[0]}. {advice}"
            )


def _check_shape(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise ValueError(f"data is empty: its shape is {shape}. The bootstrap needs at least 2 rows.")
    if not 2 <= shape[0] <= MAX_ROWS:
        raise ValueError(
            f"data must have from 2 to {MAX_ROWS:,} rows, one for each observation, but has {shape[0]:,}."
        )


def _with_rows(data: Any) -> Any:
    """Frames, series and arrays stay as they are. A dict of columns becomes a frame, and a list an array."""
    if isinstance(data, tuple) and any(np.ndim(item) for item in data):
        raise ValueError(
            "data is a tuple of sequences, which could be rows or columns. Pass one array or frame with a "
            "row for each observation, such as numpy.column_stack(data)."
        )
    if isinstance(data, Mapping):
        return open_table(data).native
    # pandas has `iloc`, and Polars and Arrow have `slice`. A lazy frame has no length.
    is_frame_or_series = hasattr(data, "__len__") and (hasattr(data, "iloc") or hasattr(data, "slice"))
    if is_frame_or_series:
        return data
    array = np.asanyarray(data)
    if array.ndim == 0:
        raise TypeError(
            f"data must be an array, a list, a series or a frame, but is {with_article(type(data).__name__)}."
        )
    # NumPy turns all of a list into text if any of it is, and NaN would then be "nan".
    became_text = array.dtype.kind == "U" and array is not data
    return np.array(data, object) if became_text else array
