"""Split a text file into cells, a block of rows at a time."""

import codecs
import csv
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.files.parse.column_batches import stack
from bagwood.tables.files.read.dialect import Opener, decoded
from bagwood.tables.files.read.limits import (
    LONGEST_CELL,
    MOST_COLUMNS,
    cell_too_long,
    is_hollow,
    row_too_wide,
)
from bagwood.tables.files.read.quotes import may_hold_rows, with_literal_quotes

_BYTES_ARE_UTF8 = ("ascii", "utf-8", "utf-8-sig")
_MOST_LINES_IN_A_CELL = 1000
_CELLS_IN_A_SLOW_BLOCK = 500_000


class Grid(NamedTuple):
    """Rows of cells as a file has them. An empty line and a row of bare separators are both all gaps."""

    cells: pl.DataFrame
    find_empty_lines: Callable[[], Array]  # tells those two apart, at some cost


def _rest_of_cell(text: str, file: IO[str]) -> str:
    """The further lines that it takes to close the last quote of some text."""
    lines: list[str] = []
    quotes = text.count('"') if '"' in text else 0
    while quotes % 2 and len(lines) < _MOST_LINES_IN_A_CELL and (line := file.readline()):
        lines.append(line)
        quotes += line.count('"')
    return "".join(lines)


def _records(lines: Iterable[str], separator: str, first_row: int, width: int = 0) -> Iterator[list[str]]:
    row = first_row
    csv.field_size_limit(LONGEST_CELL)
    lines = with_literal_quotes(lines, separator, width)
    try:
        for record in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            if len(record) > MOST_COLUMNS:
                raise row_too_wide(row)
            yield record
            row += 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise cell_too_long(row) from error
        raise ValueError(
            f"row {row} has a quoted cell that does not end at a separator ({error}). Mend its quotes."
        ) from error


def first_records(opener: Opener, encoding: str, separator: str, n_rows: int) -> list[list[str]]:
    with decoded(opener, encoding) as file:
        return list(itertools.islice(_records(file, separator, 1), n_rows))


def too_many_cells(row: int, found: int, expected: int) -> ValueError:
    return ValueError(
        f"row {row} has {found} cells, but the table has {expected} columns. Put quotes around a cell that "
        "holds the separator, or give the right --separator."
    )


def text_blocks(opener: Opener, encoding: str, separator: str, width: int, size: int) -> Iterator[Grid]:
    """Every row, even an empty one, in blocks of about `size` characters. -1 is the whole file."""
    names, row = list(map(str, range(width))), 1
    if size < 0 and encoding in _BYTES_ARE_UTF8:
        with opener() as raw:
            data = raw.read().removeprefix(codecs.BOM_UTF8)
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
        if grid := _regular_block(data, separator, names):
            yield grid
            return
    with decoded(opener, encoding) as file:
        while text := file.read(size) + file.readline():
            text += _rest_of_cell(text, file)
            grid = _regular_block(text.encode(), separator, names)
            if grid is None:
                records = _records(itertools.chain(io.StringIO(text), file), separator, row, width)
                yield from _irregular_blocks(records, names, row)
                return
            yield grid
            row += grid.cells.height


def _refuse_hollow(n_rows: int, width: int, n_written: int) -> None:
    if is_hollow(n_rows * width, n_written):
        raise ValueError(
            f"one of its first rows has {width:,} cells, but most have hardly any. Mend that row, or give "
            "the right --separator."
        )


def _regular_block(data: bytes, separator: str, names: list[str]) -> Grid | None:
    """Polars is many times quicker than Python's reader, but takes only the standard's quotes and spaces."""
    if is_hollow(len(data) * len(names), len(data)):
        _refuse_hollow(data.count(b"\n"), len(names), len(data))
    if separator == " " or (b'"' in data and (f'{separator} "'.encode() in data or data.count(b'"') % 2)):
        return None
    try:
        cells = _read_with_polars(data, separator, names)
    except pl.exceptions.PolarsError:
        return None
    has_cells_of_many_lines = b'"' in data and cells.height < _count_lines(data)
    if has_cells_of_many_lines and may_hold_rows(cells, separator):
        return None
    if _may_have_long_cell(data, has_cells_of_many_lines) and _longest_cell(cells) > LONGEST_CELL:
        return None  # Python's reader names the row.
    return Grid(cells, lambda: _empty_lines(_records(io.StringIO(data.decode()), separator, 1)))


def _read_with_polars(data: bytes, separator: str, names: list[str]) -> pl.DataFrame:
    """Polars takes the width from the first line. Putting a full one before it costs a copy of the text."""
    first_line = data[: data.find(b"\n") + 1]
    is_full = b'"' not in first_line and first_line.count(separator.encode()) == len(names) - 1 > 0
    if is_full:
        return pl.read_csv(data, has_header=False, new_columns=names, separator=separator, infer_schema=False)
    header = f"{separator.join(names)}\n".encode()
    return pl.read_csv(header + data, separator=separator, infer_schema=False)


def _count_lines(data: bytes) -> int:
    """NumPy counts several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _may_have_long_cell(data: bytes, has_cells_of_many_lines: bool) -> bool:
    """A long cell on one line covers a whole stretch of half its length."""
    step = LONGEST_CELL // 2
    starts = range(0, len(data) - step, step)
    return has_cells_of_many_lines or any(data.find(b"\n", start, start + step) < 0 for start in starts)


def _longest_cell(cells: pl.DataFrame) -> int:
    return int(stack(cells.get_columns()).str.len_bytes().fill_null(0).to_numpy().max(initial=0))


def _empty_lines(records: Iterable[list[str]]) -> Array:
    return np.fromiter((len(record) < 2 for record in records), bool)


def _irregular_blocks(records: Iterator[list[str]], names: list[str], row: int) -> Iterator[Grid]:
    width, first_row, n_written = len(names), row, 0
    while rows := list(itertools.islice(records, 100 + _CELLS_IN_A_SLOW_BLOCK // width)):
        n_written += sum(map(len, rows))
        _refuse_hollow(row + len(rows) - first_row, width, n_written)
        empty_lines = _empty_lines(rows)
        for record in rows:
            if "".join(record[width:]).strip():
                raise too_many_cells(row, len(record), width)
            record[:] = record[:width] + [""] * (width - len(record))
            row += 1
        columns = zip(names, zip(*rows, strict=True), strict=True)
        cells = pl.DataFrame({name: pl.Series(cells, dtype=pl.String) for name, cells in columns})
        yield Grid(cells.select(pl.all().replace("", None)), empty_lines.copy)
