"""What the schema asks of a table, whichever library holds it."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.tables.values import Kind, is_missing

KIND_OF_DTYPE: dict[str, Kind] = {
    **dict.fromkeys("biuf", "number"),
    **dict.fromkeys("UST", "category"),
    "M": "date",
    "m": "duration",
}


class Distinct(NamedTuple):
    """A column as its distinct values, in any order, and for each row a code: -1 if it is missing."""

    codes: Array
    values: list[Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Header:
    """All that is known of a table's columns without reading a row."""

    labels: list[Any] | None
    types: list[Any]  # the library's own
    kind_of_type: dict[Any, Kind | None]  # for the types that there are
    key: Any = None  # what the source that read it needs to know such a table again

    @classmethod
    def of(
        cls, labels: list[Any] | None, types: list[Any], kind: Callable[[Any], Kind | None], key: Any = None
    ) -> "Header":
        # Hashing every type of a wide table takes long, and most wide tables have only one.
        is_one_type = len(types) > 1 and types[0] is types[-1] and types.count(types[0]) == len(types)
        distinct_types = set(types[:1] if is_one_type else types)
        return cls(
            labels=labels, types=types, kind_of_type={one: kind(one) for one in distinct_types}, key=key
        )

    @functools.cached_property
    def kinds(self) -> list[Kind | None]:
        if len(self.kind_of_type) == 1:
            return [*self.kind_of_type.values()] * len(self.types)
        return list(map(self.kind_of_type.__getitem__, self.types))


class Source(ABC):
    """A table. Columns are given by position, and `range(n_columns)` is the quickest way to give all."""

    native: Any  # an array, or a pandas or Polars frame
    shape: tuple[int, int]

    @functools.cached_property
    def header(self) -> Header:
        return self._read_header()

    def adopt(self, header: Header) -> bool:
        """Take an earlier table's header, if it is this one's too. Checking costs less than reading."""
        fits = self._has_header(header)
        if fits:
            self.header = header
        return fits

    @property
    def labels(self) -> list[Any] | None:
        """The columns' names as the table has them."""
        return self.header.labels

    def kinds(self) -> list[Kind | None]:
        """What each column's type says that it holds, or None where only its values can tell."""
        return self.header.kinds

    def float_type(self, columns: Sequence[int]) -> type:
        """float32 if it holds all these numeric columns exactly, or else float64."""
        return np.float32 if all(map(self._fits_float32, self._types_of(columns))) else np.float64

    def _is_all(self, columns: Sequence[int]) -> bool:
        """Whether these are all the table's columns, in their order."""
        every = range(self.shape[1])
        return columns == every or (len(columns) == len(every) and columns == list(every))

    def _types_of(self, columns: Sequence[int]) -> Collection[Any]:
        """The distinct types of some columns."""
        header = self.header
        return header.kind_of_type if self._is_all(columns) else set(map(header.types.__getitem__, columns))

    @abstractmethod
    def _read_header(self) -> Header: ...

    def _has_header(self, header: Header) -> bool:
        return False

    @abstractmethod
    def _fits_float32(self, column_type: Any) -> bool: ...

    @abstractmethod
    def numbers(self, columns: Sequence[int]) -> Array:
        """Numeric columns as an array of their `float_type`, which may share the table's memory."""

    def number_column(self, column: int) -> Array:
        """One numeric column in any numeric type, so that the caller's copy is the only one."""
        return self.numbers([column])[:, 0]

    @abstractmethod
    def times(self, column: int) -> Array:
        """A column of dates in UTC, or of durations, as NumPy holds them."""

    def zone(self, column: int) -> str | None:
        """The time zone in the type of a column of dates."""
        return None

    def is_categorical(self, column: int) -> bool:
        """Whether its type declares it to be categories, as that of text does not."""
        return False

    @abstractmethod
    def distinct(self, column: int) -> Distinct:
        """A column of any type."""

    def count_missing(self, column: int) -> int:
        return int(np.count_nonzero(self.distinct(column).codes < 0))

    def prepare_texts(self, column: int, texts: list[str]) -> Any:
        """Texts in the form that `find_texts` takes, or None if the library cannot search this column."""
        return None

    def find_texts(self, column: int, prepared: Any) -> Array:
        """The position of each cell among the prepared texts, or -1."""
        raise NotImplementedError

    @abstractmethod
    def cells(self, columns: Sequence[int]) -> list[list[Any]]:
        """Columns as lists of Python's values, for a few rows. A missing number is None or NaN."""


def distinct_objects(cells: Sequence[Any] | Array) -> Distinct:
    """Of Python's values."""
    code_of: dict[Any, int] = {}
    try:
        codes = np.fromiter((code_of.setdefault(cell, len(code_of)) for cell in cells), np.intp, len(cells))
    except TypeError:  # a list or a dict in a cell
        return distinct_objects([cell if _can_hash(cell) else str(cell) for cell in cells])
    return without_missing(codes, list(code_of))


def _can_hash(cell: Any) -> bool:
    try:
        hash(cell)
    except TypeError:
        return False
    return True


def distinct_cells(cells: Array) -> Distinct:
    """Of an array of any type."""
    if cells.dtype.kind in "OT":
        return distinct_objects(cells)
    are_small_integers = (
        cells.dtype.kind in "biu" and len(cells) and cells.min() >= 0 and cells.max() < len(cells)
    )
    if are_small_integers:
        # Counting takes a fifth of the memory that sorting does.
        numbers = cells.astype(np.intp, copy=False)
        is_held = np.bincount(numbers) > 0
        code_of = is_held.cumsum() - 1
        return Distinct(code_of[numbers], np.flatnonzero(is_held).astype(cells.dtype).tolist())
    values, codes = np.unique(cells, return_inverse=True)
    # `tolist` would turn times in nanoseconds into integers.
    listed = list(values) if cells.dtype.kind in "Mm" else values.tolist()
    return without_missing(codes, listed, is_present=values == values)


def without_missing(codes: Array, values: list[Any], is_present: Array | None = None) -> Distinct:
    """Drop the missing ones among distinct values, and give their rows the code -1."""
    if is_present is None:
        is_present = np.array([not is_missing(value) for value in values])
    if is_present.all():
        return Distinct(codes, values)
    # The last item is for the codes that are -1 already.
    new_code_of = np.append(np.where(is_present, is_present.cumsum() - 1, -1), -1)
    present = [value for value, is_kept in zip(values, is_present, strict=True) if is_kept]
    return Distinct(new_code_of[codes], present)
