"""Split a text file into cells, a block of rows at a time.

Polars reads a block of standard CSV. From the first block that it cannot read, Python's reader takes over.
"""

import codecs
import contextlib
import csv
import io
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.parse.column_batches import stack
from bagwood.tables.files.read.dialect import Opener, decoded
from bagwood.tables.files.read.limits import (
    LONGEST_CELL,
    MOST_COLUMNS,
    cell_too_long,
    is_too_sparse,
    row_too_wide,
)
from bagwood.tables.files.read.quotes import may_hold_rows, with_literal_quotes

_BYTES_ARE_UTF8 = ("ascii", "utf-8", "utf-8-sig")
_MOST_LINES_IN_A_CELL = 1000
_CELLS_IN_A_SLOW_BLOCK = 500_000
_FIELD_LIMIT_LOCK = threading.Lock()


class CellGrid(NamedTuple):
    """Rows of cells as a file has them. An empty line and a row of bare separators are both all null."""

    cells: pl.DataFrame
    find_empty_lines: Callable[[], Array]  # tells those two apart, at some cost


def _rest_of_cell(text: str, file: IO[str]) -> str:
    """The further lines that it takes to close the last quote of some text."""
    lines: list[str] = []
    n_quotes = text.count('"') if '"' in text else 0  # A search is quicker than a count.
    while n_quotes % 2 and len(lines) < _MOST_LINES_IN_A_CELL:
        line = file.readline()
        if not line:
            break
        lines.append(line)
        n_quotes += line.count('"')
    return "".join(lines)


@contextlib.contextmanager
def _allowing_long_cells() -> Iterator[None]:
    """The `csv` module has one limit for the whole process, so the caller's is put back."""
    with _FIELD_LIMIT_LOCK:
        previous = csv.field_size_limit(LONGEST_CELL)
        try:
            yield
        finally:
            csv.field_size_limit(previous)


def _take_records(records: Iterator[list[str]], n_records: int) -> list[list[str]]:
    with _allowing_long_cells():
        return list(itertools.islice(records, n_records))


def _records(lines: Iterable[str], separator: str, first_row: int, width: int = 0) -> Iterator[list[str]]:
    """Each row's cells, from Python's reader. Iterate over it inside `_allowing_long_cells`."""
    row = first_row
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
        return _take_records(_records(file, separator, first_row=1), n_rows)


def too_many_cells(row: int, found: int, expected: int) -> ValueError:
    return ArgumentError(
        f"row {row} has {found} cells, but the table has {expected} columns. Put quotes around a cell that "
        "holds the separator, or give the right " + argument("separator") + "."
    )


def text_blocks(opener: Opener, encoding: str, separator: str, width: int, size: int) -> Iterator[CellGrid]:
    """Every row, even an empty one, in blocks of about `size` characters. -1 is the whole file."""
    names = [str(place) for place in range(width)]
    row = 1
    if size < 0 and encoding in _BYTES_ARE_UTF8:
        with opener() as raw:
            data = raw.read().removeprefix(codecs.BOM_UTF8)
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        grid = _regular_block(data, separator, names)
        if grid is not None:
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


def _refuse_too_sparse(n_rows: int, width: int, n_written: int) -> None:
    if is_too_sparse(n_rows * width, n_written):
        raise ArgumentError(
            f"one of its first rows has {width:,} cells, but most have hardly any. Mend that row, or give "
            "the right " + argument("separator") + "."
        )


def _regular_block(data: bytes, separator: str, names: list[str]) -> CellGrid | None:
    """Polars is many times quicker than Python's reader, but takes only the standard's quotes and spaces."""
    most_lines = len(data)  # This bound spares most files the counting of their lines.
    if is_too_sparse(most_lines * len(names), len(data)):
        _refuse_too_sparse(data.count(b"\n"), len(names), len(data))
    if separator == " " or _has_irregular_quotes(data, separator):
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

    def find_empty_lines() -> Array:
        with _allowing_long_cells():
            return _empty_lines(_records(io.StringIO(data.decode()), separator, first_row=1))

    return CellGrid(cells, find_empty_lines)


def _has_irregular_quotes(data: bytes, separator: str) -> bool:
    """Whether a quote follows a separator and a space, or has no partner."""
    if b'"' not in data:
        return False
    return f'{separator} "'.encode() in data or data.count(b'"') % 2 == 1


def _read_with_polars(data: bytes, separator: str, names: list[str]) -> pl.DataFrame:
    """Polars takes the width from the first line. Putting a full one before it costs a copy of the text."""
    first_line = data[: data.find(b"\n") + 1]
    n_cells = first_line.count(separator.encode()) + 1
    is_full = b'"' not in first_line and len(names) > 1 and n_cells == len(names)
    if is_full:
        return pl.read_csv(data, has_header=False, new_columns=names, separator=separator, infer_schema=False)
    header = f"{separator.join(names)}\n".encode()
    return pl.read_csv(header + data, separator=separator, infer_schema=False)


def _count_lines(data: bytes) -> int:
    """NumPy counts several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _may_have_long_cell(data: bytes, has_cells_of_many_lines: bool) -> bool:
    """If the text is cut into pieces of half the limit, a longer cell on one line fills a whole piece."""
    step = LONGEST_CELL // 2
    starts = range(0, len(data) - step, step)
    return has_cells_of_many_lines or any(data.find(b"\n", start, start + step) < 0 for start in starts)


def _longest_cell(cells: pl.DataFrame) -> int:
    return int(stack(cells.get_columns()).str.len_bytes().fill_null(0).to_numpy().max(initial=0))


def _empty_lines(records: Iterable[list[str]]) -> Array:
    return np.fromiter((len(record) < 2 for record in records), bool)


def _irregular_blocks(records: Iterator[list[str]], names: list[str], row: int) -> Iterator[CellGrid]:
    """Blocks from Python's reader. `row` is the number of the first record."""
    width = len(names)
    first_row = row
    n_written = 0
    rows_in_a_block = 100 + _CELLS_IN_A_SLOW_BLOCK // width
    while rows := _take_records(records, rows_in_a_block):
        n_written += sum(map(len, rows))
        _refuse_too_sparse(row + len(rows) - first_row, width, n_written)
        empty_lines = _empty_lines(rows)
        for record in rows:
            if "".join(record[width:]).strip():
                raise too_many_cells(row, len(record), width)
            record[:] = record[:width] + [""] * (width - len(record))
            row += 1
        columns = zip(names, zip(*rows, strict=True), strict=True)
        cells = pl.DataFrame({name: pl.Series(column, dtype=pl.String) for name, column in columns})
        yield CellGrid(cells.select(pl.all().replace("", None)), empty_lines.copy)
