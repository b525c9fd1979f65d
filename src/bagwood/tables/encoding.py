"""Turn a table's columns into the one array of numbers that trees read."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.adapters.source import Distinct, Source, distinct_objects
from bagwood.tables.plain_text import read_as
from bagwood.tables.values import (
    HELD,
    Kind,
    Level,
    as_level,
    as_number,
    is_missing,
    kind_of,
    roughly,
    seconds,
)

if TYPE_CHECKING:
    from bagwood.tables.schema import Schema

# A call to a frame's library costs as much as taking this many cells through Python one by one,
_CELLS_PER_CALL = 400
# or as copying a column of this many rows. Shorter columns are fetched many to a call.
_ROWS_PER_CALL = 4096
_CELLS_PER_GROUP = 1 << 19
# Nanoseconds a cell, from which `run_tasks` decides whether threads will pay.
_WORK_FOR_A_NUMBER = 1
_WORK_FOR_A_LEVEL = 10
# A library hashes all the levels anew for each search, so it pays only up to this many levels a row.
_MAX_LEVELS_PER_ROW = 4
# Kernels are compiled again for float32, which a small table with levels does not repay.
_MIN_CELLS_FOR_FLOAT32 = 1_000_000
# float32 holds whole numbers exactly up to here.
_MAX_LEVELS_IN_FLOAT32 = 1 << 24


class _LevelSearch(NamedTuple):
    """A column's levels in the form in which the table's own library searches them."""

    texts: Any
    numbers: Array  # each text's level number, and then 0 for a cell that is none of them


class Encoder:
    """How to read the tables that have one header. `positions` are those of the schema's columns there.

    Below, a `column` is the schema's, and a `position` is the table's.
    """

    def __init__(self, schema: "Schema", source: Source, positions: Sequence[int]) -> None:
        self.header = source.header
        columns = range(len(positions))
        is_in_order = positions == columns or positions == list(columns)
        self.positions = columns if is_in_order else positions
        # By column, what its type in this table says that it holds.
        typed_as = source.kinds() if is_in_order else list(map(source.kinds().__getitem__, positions))
        self._typed_as = typed_as

        # Numeric columns are copied, and the others are converted. Counting spares a wide table a loop.
        self._numeric: Sequence[int] = columns
        self._converted: list[int] = []
        is_all_numeric = typed_as.count("number") == schema.kinds.count("number") == len(columns)
        if not is_all_numeric:
            self._converted = [one for one in columns if not typed_as[one] == schema.kinds[one] == "number"]
            self._numeric = sorted(set(columns) - set(self._converted))
        self._is_one_call = is_all_numeric and is_in_order and len(columns) == source.shape[1]

        # A few rows are read cell by cell, as Python's values. Typed times are not, since Python's lack
        # their full precision.
        self._categorical = [
            column
            for column in self._converted
            if schema.kinds[column] == "category" and typed_as[column] not in ("date", "duration")
        ]
        # Python objects, or text that spells numbers or dates.
        self._untyped = [
            column
            for column in self._converted
            if schema.kinds[column] != "category" and typed_as[column] in (None, "category")
        ]
        self._by_cell = [] if is_all_numeric else sorted([*self._numeric, *self._categorical, *self._untyped])
        self._by_column = sorted(set(self._converted).difference(self._by_cell))

        self._dtype = self._float_type(schema, source)
        self._searches: dict[int, _LevelSearch | None] = {}

    def _float_type(self, schema: "Schema", source: Source) -> type:
        """float32 if it holds the table's numbers exactly, and the other columns are levels."""
        if not self._converted:
            return source.float_type(self.positions)
        has_few_levels = sum(map(len, schema.levels.values())) < _MAX_LEVELS_IN_FLOAT32
        if self._numeric and self._categorical == self._converted and has_few_levels:
            return source.float_type([self.positions[column] for column in self._numeric])
        return np.float64

    def encode(
        self,
        schema: "Schema",
        source: Source,
        n_jobs: int | None = 1,
        distinct: Mapping[int, Distinct] | None = None,
    ) -> Array:
        """The table as numbers, (n_rows, n_columns). `distinct` holds any columns that were read already."""
        if self._is_one_call:
            values = source.numbers(self.positions)
            # If it is not contiguous, each kernel's caller would make a copy of its own.
            return values if values.flags.forc else values.copy("K")
        shape = source.shape[0], len(self.positions)
        n_cells = shape[0] * shape[1]
        stays_float64 = self._converted and n_cells < _MIN_CELLS_FOR_FLOAT32
        values = np.empty(shape, np.float64 if stays_float64 else self._dtype, order="F")
        n_calls = len(self._categorical) + len(self._untyped)
        has_few_rows = n_cells <= _CELLS_PER_CALL * n_calls
        if distinct is None and has_few_rows:
            return self._encode_few_rows(schema, source, values)
        return self._encode_columns(schema, source, values, n_jobs, distinct or {})

    def _encode_columns(
        self,
        schema: "Schema",
        source: Source,
        values: Array,
        n_jobs: int | None,
        distinct: Mapping[int, Distinct],
    ) -> Array:
        """A task is a column that needs converting, or a group of numeric ones."""

        def fill(task: int | Sequence[int]) -> None:
            if isinstance(task, int):
                self._fill_column(schema, source, task, values[:, task], distinct.get(task))
            elif len(task) == 1:
                values[:, task[0]] = source.number_column(self.positions[task[0]])
            else:
                values[:, task] = source.numbers([self.positions[column] for column in task])

        n_rows = len(values)
        are_columns_long = n_rows >= _ROWS_PER_CALL
        group_size = 1 if are_columns_long else _CELLS_PER_GROUP // n_rows
        groups = [self._numeric[start:stop] for start, stop in spans(len(self._numeric), group_size)]
        tasks: list[int | Sequence[int]] = [*self._converted, *groups]
        work = n_rows * (_WORK_FOR_A_NUMBER * len(self._numeric) + _WORK_FOR_A_LEVEL * len(self._converted))
        run_tasks(fill, tasks, n_jobs if are_columns_long else 1, work)
        return values

    def _encode_few_rows(self, schema: "Schema", source: Source, values: Array) -> Array:
        columns = self._by_cell
        cells = dict(zip(columns, source.cells([self.positions[column] for column in columns]), strict=True))
        for column in self._categorical:
            cells[column] = _number_cells(schema, column, cells[column])
        for column in self._untyped:
            cells[column] = _read_cells(schema, column, cells[column])
        values.T[columns] = list(cells.values())
        for column in self._by_column:
            self._fill_column(schema, source, column, values[:, column], None)
        return values

    def _fill_column(
        self, schema: "Schema", source: Source, column: int, out: Array, cells: Distinct | None
    ) -> None:
        """Convert one column into `out`. `cells` are its distinct values, if they were read already."""
        kind = schema.kinds[column]
        if kind == "category":
            self._fill_levels(schema, source, column, out, cells)
        elif kind == self._typed_as[column]:
            self._fill_times(schema, source, column, out)
        else:
            out[:] = _read_distinct(schema, column, cells or source.distinct(self.positions[column]))

    def _fill_times(self, schema: "Schema", source: Source, column: int, out: Array) -> None:
        position = self.positions[column]
        out[:] = seconds(source.times(position))
        lacks_zone = schema.zone(column) and not source.zone(position)
        if lacks_zone and not np.isnan(out).all():
            first_filled_row = int(np.argmin(np.isnan(out)))
            raise _no_zone_error(schema, column, first_filled_row)

    def _fill_levels(
        self, schema: "Schema", source: Source, column: int, out: Array, cells: Distinct | None
    ) -> None:
        position = self.positions[column]
        search = self._search(schema, source, column) if cells is None else None
        if search:
            codes = source.find_texts(position, search.texts)
            numbers = search.numbers.astype(out.dtype)
        else:
            cells = cells or source.distinct(position)
            codes = cells.codes
            numbers = np.array([*_number_levels(schema, column, cells), 0], out.dtype)
        # The code of a missing cell, -1, wraps round to the 0 after the level numbers.
        numbers.take(codes, out=out, mode="wrap")

    def _search(self, schema: "Schema", source: Source, column: int) -> _LevelSearch | None:
        """None if the table's library cannot search this column, or if the rows are too few to repay it."""
        number_of: dict[Any, int] = schema.level_numbers[column]
        if len(number_of) > _MAX_LEVELS_PER_ROW * source.shape[0]:
            return None
        if column not in self._searches:
            texts = None
            if set(map(type, number_of)) == {str}:
                with contextlib.suppress(UnicodeError):  # half of a surrogate pair
                    texts = source.prepare_texts(self.positions[column], list(number_of))
            numbers: Array = np.array([*number_of.values(), 0])
            self._searches[column] = None if texts is None else _LevelSearch(texts, numbers)
        return self._searches[column]


def _first_row(column: Distinct, code: int) -> int:
    return int(np.argmax(column.codes == code))


def _wrong_value_error(column: Distinct, code: int, expectation: str) -> ValueError:
    """`expectation` says what the column should hold. It may be a `Message` that names an argument."""
    row = _first_row(column, code)
    return ArgumentError(
        expectation, f", but row {row} holds {column.values[code]!r}. Convert it, or make it missing."
    )


def _no_zone_error(schema: "Schema", column: int, row: int) -> ValueError:
    return ValueError(
        f"{schema.title(column)} held times in the zone {schema.zone(column)} in training, but row {row} "
        "holds a time with no zone. Give the times their zone: in text as an offset such as +01:00, in "
        "pandas with dt.tz_localize, or in Polars with dt.replace_time_zone."
    )


def numbers_from(column: Distinct, kind: Kind, expectation: str) -> Array:
    """A column of Python's values as numbers. `expectation` opens the error for one of another kind."""
    for code, value in enumerate(column.values):
        if kind_of(value) != kind:
            raise _wrong_value_error(column, code, expectation)
    return np.array([*map(as_number, column.values), np.nan])[column.codes]


def _read_cell(cell: Any, kind: Kind, needs_zone: bool) -> float | None:
    """A cell as a number, or None if it does not fit its column."""
    value = read_as(cell, kind)
    lacks_zone = needs_zone and getattr(value, "tzinfo", None) is None
    if kind_of(value) == kind and not lacks_zone:
        return as_number(value)
    return np.nan if is_missing(value) else None


def _read_distinct(schema: "Schema", column: int, cells: Distinct) -> Array:
    """A column of numbers, dates or durations whose type does not say so."""
    kind = schema.kinds[column]
    needs_zone = schema.zone(column) is not None
    numbers = [_read_cell(cell, kind, needs_zone) for cell in cells.values]
    if None not in numbers:
        return np.array([*numbers, np.nan])[cells.codes]
    code = numbers.index(None)
    is_right_kind = kind_of(read_as(cells.values[code], kind)) == kind
    if is_right_kind:
        raise _no_zone_error(schema, column, _first_row(cells, code))
    raise _wrong_value_error(cells, code, f"{schema.title(column)} held {HELD[kind]} in training")


def _read_cells(schema: "Schema", column: int, cells: list[Any]) -> Any:
    """`_read_distinct` for a few cells. Their distinct values are found only to word an error."""
    kind = schema.kinds[column]
    needs_zone = schema.zone(column) is not None
    numbers = [_read_cell(cell, kind, needs_zone) for cell in cells]
    return _read_distinct(schema, column, distinct_objects(cells)) if None in numbers else numbers


def _number_cells(schema: "Schema", column: int, cells: list[Any]) -> list[int]:
    """The level number of each of a few cells."""
    with contextlib.suppress(KeyError, TypeError):  # a missing cell, an unseen level, or a list
        return list(map(schema.level_numbers[column].__getitem__, cells))
    found = distinct_objects(cells)
    numbers = [*_number_levels(schema, column, found), 0]
    return [numbers[code] for code in found.codes.tolist()]


def _number_levels(schema: "Schema", column: int, found: Distinct) -> list[int]:
    """The level number of each distinct value, or 0 for one that training did not hold."""
    number_of = schema.level_numbers[column]
    if not number_of:  # Every cell was missing in training, so no split reads this column.
        return [0] * len(found.values)
    are_levels = set(map(type, found.values)) <= {str, int}
    levels: list[Level] = found.values if are_levels else list(map(as_level, found.values))
    numbers = [number_of.get(level, 0) for level in levels]
    if not are_levels:
        numbers = _match_unseen_floats(number_of, levels, numbers)
    if levels and not any(numbers):
        _refuse_levels_of_another_type(schema, column, found, levels)
    return numbers


def _match_unseen_floats(number_of: dict[Level, int], levels: list[Level], numbers: list[int]) -> list[int]:
    """0.1 is the same level whether it was held as float32 or as float64."""
    pairs = list(zip(levels, numbers, strict=True))
    if not any(isinstance(level, float) and not number for level, number in pairs):
        return numbers
    in_float32 = {roughly(level): number for level, number in number_of.items()}
    return [number or in_float32.get(roughly(level), 0) for level, number in pairs]


def _refuse_levels_of_another_type(
    schema: "Schema", column: int, found: Distinct, levels: list[Level]
) -> None:
    """Codes that were read once as numbers and once as text would otherwise all pass as unseen levels."""
    are_text = {isinstance(level, str) for level in levels}
    trained_levels = schema.levels[column]
    if not any(isinstance(level, str) in are_text for level in trained_levels):
        expectation = f"{schema.title(column)} held categories such as {trained_levels[0]!r} in training"
        raise _wrong_value_error(found, 0, expectation)
