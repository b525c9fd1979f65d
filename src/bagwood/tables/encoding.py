"""Turn a table's columns into the one array of numbers that trees read."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bagwood.runtime.arrays import Array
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
_CELLS_FOR_A_CALL = 400
# or as copying a column of this many rows. Shorter columns are fetched many to a call.
_ROWS_FOR_A_CALL = 4096
_CELLS_IN_A_GROUP = 1 << 19
_WORK_FOR_A_NUMBER, _WORK_FOR_A_LEVEL = 1, 10
# A library hashes all the levels anew for each search, which a few rows do not repay.
_LEVELS_FOR_A_ROW = 4
# Kernels are compiled again for float32, which a small table with levels does not repay.
_CELLS_WORTH_FLOAT32 = 1_000_000
_MOST_LEVELS_IN_FLOAT32 = 1 << 24


class Encoder:
    """How to read the tables that have one header. `positions` are those of the schema's columns there."""

    def __init__(self, schema: "Schema", source: Source, positions: Sequence[int]) -> None:
        self.header, columns = source.header, range(len(positions))
        is_whole = positions == columns or positions == list(columns)
        found = source.kinds() if is_whole else list(map(source.kinds().__getitem__, positions))
        self.positions, self._found = columns if is_whole else positions, found
        self._numeric: Sequence[int] = columns
        self._others: list[int] = []
        if found.count("number") + schema.kinds.count("number") < 2 * len(found):
            self._others = [one for one in columns if not found[one] == "number" == schema.kinds[one]]
            self._numeric = sorted(set(columns) - set(self._others))
        self._is_one_call = not self._others and is_whole and len(positions) == source.shape[1]
        # A column of dates comes from its library in full precision, which Python's dates lack.
        self._levels = [
            column
            for column in self._others
            if schema.kinds[column] == "category" and found[column] not in ("date", "duration")
        ]
        # Python objects, or text that spells numbers or dates.
        self._by_value = [
            column
            for column in self._others
            if schema.kinds[column] != "category" and found[column] in (None, "category")
        ]
        # How a few rows are read.
        self._by_cell = sorted([*self._numeric, *self._levels, *self._by_value]) if self._others else []
        self._by_column = sorted(set(self._others).difference(self._by_cell))
        self._dtype = self._float_type(schema, source)
        self._searches: dict[int, tuple[Any, Array] | None] = {}

    def _float_type(self, schema: "Schema", source: Source) -> type:
        """float32 where the table's numbers ask for no more, and the rest are levels that it holds too."""
        if not self._others:
            return source.float_type(self.positions)
        has_few_levels = sum(map(len, schema.levels.values())) < _MOST_LEVELS_IN_FLOAT32
        if self._numeric and self._levels == self._others and has_few_levels:
            return source.float_type([self.positions[column] for column in self._numeric])
        return np.float64

    def encode(
        self,
        schema: "Schema",
        source: Source,
        n_jobs: int | None = 1,
        distinct: Mapping[int, Distinct] | None = None,
    ) -> Array:
        """The table as numbers. `distinct` holds any columns that were read already."""
        if self._is_one_call:
            values = source.numbers(self.positions)
            # Otherwise each kernel's caller would make a copy of its own.
            return values if values.flags.forc else values.copy("K")
        shape = source.shape[0], len(self.positions)
        is_small = self._others and shape[0] * shape[1] < _CELLS_WORTH_FLOAT32
        values = np.empty(shape, np.float64 if is_small else self._dtype, order="F")
        n_calls = len(self._levels) + len(self._by_value)
        is_few = values.size <= _CELLS_FOR_A_CALL * n_calls
        if distinct is None and is_few:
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

        n_rows, numeric = len(values), self._numeric
        group_size = 1 if n_rows >= _ROWS_FOR_A_CALL else _CELLS_IN_A_GROUP // n_rows
        groups = [numeric[start:stop] for start, stop in spans(len(numeric), group_size)]
        work = n_rows * (_WORK_FOR_A_NUMBER * len(numeric) + _WORK_FOR_A_LEVEL * len(self._others))
        tasks: list[int | Sequence[int]] = [*self._others, *groups]
        run_tasks(fill, tasks, n_jobs if n_rows >= _ROWS_FOR_A_CALL else 1, work)
        return values

    def _encode_few_rows(self, schema: "Schema", source: Source, values: Array) -> Array:
        columns = self._by_cell
        cells = dict(zip(columns, source.cells([self.positions[column] for column in columns]), strict=True))
        for column in self._levels:
            cells[column] = _number_cells(schema, column, cells[column])
        for column in self._by_value:
            cells[column] = _read_cells(schema, column, cells[column])
        values.T[columns] = list(cells.values())
        for column in self._by_column:
            self._fill_column(schema, source, column, values[:, column], None)
        return values

    def _fill_column(
        self, schema: "Schema", source: Source, column: int, out: Array, cells: Distinct | None
    ) -> None:
        """A gap's code, -1, wraps round to the 0 after the level numbers."""
        position, kind = self.positions[column], schema.kinds[column]
        if kind == self._found[column] != "category":
            out[:] = seconds(source.times(position))
            if schema.zone(column) and not source.zone(position) and not np.isnan(out).all():
                raise _lacks_zone(schema, column, int(np.argmin(np.isnan(out))))
            return
        if kind == "category" and cells is None and (search := self._search(schema, source, column)):
            prepared, numbers = search
            numbers.astype(out.dtype).take(source.find_texts(position, prepared), out=out, mode="wrap")
            return
        cells = cells or source.distinct(position)
        if kind == "category":
            numbers = np.array([*_number_levels(schema, column, cells), 0], out.dtype)
            numbers.take(cells.codes, out=out, mode="wrap")
        else:
            out[:] = _read_distinct(schema, column, cells)

    def _search(self, schema: "Schema", source: Source, column: int) -> tuple[Any, Array] | None:
        """A column's levels as the table's own library searches them, and their numbers."""
        number_of: dict[Any, int] = schema.level_numbers[column]
        if len(number_of) > _LEVELS_FOR_A_ROW * source.shape[0]:
            return None
        if column not in self._searches:
            prepared = None
            if set(map(type, number_of)) == {str}:
                with contextlib.suppress(UnicodeError):  # half of a surrogate pair
                    prepared = source.prepare_texts(self.positions[column], list(number_of))
            numbers: Array = np.array([*number_of.values(), 0])
            self._searches[column] = None if prepared is None else (prepared, numbers)
        return self._searches[column]


def _first_row(column: Distinct, code: int) -> int:
    return int(np.argmax(column.codes == code))


def _misfit(column: Distinct, code: int, expectation: str) -> ValueError:
    return ValueError(
        f"{expectation}, but row {_first_row(column, code)} holds {column.values[code]!r}. Convert it, or "
        "make it missing."
    )


def _lacks_zone(schema: "Schema", column: int, row: int) -> ValueError:
    return ValueError(
        f"{schema.title(column)} held times in the zone {schema.zone(column)} in training, but row {row} "
        "holds a time with no zone. Give the times their zone: in text as an offset such as +01:00, in "
        "pandas with dt.tz_localize, or in Polars with dt.replace_time_zone."
    )


def numbers_from(column: Distinct, kind: Kind, expectation: str) -> Array:
    """A column whose type does not say `kind`, value by value."""
    for code, value in enumerate(column.values):
        if kind_of(value) != kind:
            raise _misfit(column, code, expectation)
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
    kind, needs_zone = schema.kinds[column], schema.zone(column) is not None
    numbers = [_read_cell(cell, kind, needs_zone) for cell in cells.values]
    if None not in numbers:
        return np.array([*numbers, np.nan])[cells.codes]
    code = numbers.index(None)
    if kind_of(read_as(cells.values[code], kind)) == kind:
        raise _lacks_zone(schema, column, _first_row(cells, code))
    raise _misfit(cells, code, f"{schema.title(column)} held {HELD[kind]} in training")


def _read_cells(schema: "Schema", column: int, cells: list[Any]) -> Any:
    """The same for a few cells, which do not repay finding the distinct ones unless one is at fault."""
    kind, needs_zone = schema.kinds[column], schema.zone(column) is not None
    numbers = [_read_cell(cell, kind, needs_zone) for cell in cells]
    return _read_distinct(schema, column, distinct_objects(cells)) if None in numbers else numbers


def _number_cells(schema: "Schema", column: int, cells: list[Any]) -> list[int]:
    """The level number of each of a few cells."""
    with contextlib.suppress(KeyError, TypeError):  # a gap, an unseen level, or a list
        return list(map(schema.level_numbers[column].__getitem__, cells))
    found = distinct_objects(cells)
    numbers = [*_number_levels(schema, column, found), 0]
    return [numbers[code] for code in found.codes.tolist()]


def _number_levels(schema: "Schema", column: int, found: Distinct) -> list[int]:
    """The level number of each distinct value, or 0 for one that training did not hold."""
    number_of = schema.level_numbers[column]
    if not number_of:  # Only gaps in training. No split reads such a column.
        return [0] * len(found.values)
    types = set(map(type, found.values))
    levels: list[Level] = found.values if types <= {str, int} else list(map(as_level, found.values))
    numbers = [number_of.get(level, 0) for level in levels]
    if not types <= {str, int} and any(
        isinstance(level, float) and not number for level, number in zip(levels, numbers, strict=True)
    ):
        # 0.1 is the same level whether it was held as float32 or as float64.
        rough = {roughly(level): number for level, number in number_of.items()}
        numbers = [
            number or rough.get(roughly(level), 0) for level, number in zip(levels, numbers, strict=True)
        ]
    # Codes read once as numbers and once as text would otherwise all pass as unseen levels.
    if levels and not any(numbers):
        are_text = {isinstance(level, str) for level in levels}
        if not any(isinstance(level, str) in are_text for level in number_of):
            example = schema.levels[column][0]
            raise _misfit(found, 0, f"{schema.title(column)} held categories such as {example!r} in training")
    return numbers
