"""Split a text file into cells, a block of rows at a time."""

import codecs
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple

import chardet
import numpy as np
import polars as pl
from chardet.registry import lookup_encoding

from bagwood.runtime.compiling import Array

Opener = Callable[[], IO[bytes]]

_SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a file of one column
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16"]
_BYTES_ARE_UTF8 = ("ascii", "utf-8", "utf-8-sig")
# CleverCSV's time grows with the square of a word's length.
_LONG_WORD = re.compile(r"([\w.-]{32})[\w.-]+")
_MOST_LINES_IN_A_CELL = 1000
_CELLS_IN_A_SLOW_BLOCK = 500_000
_CHEAP_CELLS, _MOST_CELLS_FOR_ONE_WRITTEN = 4_000_000, 50


class Grid(NamedTuple):
    """Rows of cells as a file has them. An empty line and a row of bare separators are both all gaps."""

    cells: pl.DataFrame
    find_empty_lines: Callable[[], Array]  # tells those two apart, at some cost


def is_hollow(n_cells: int, n_written: int) -> bool:
    """Whether a few far-flung cells would make a small file into a table too large for memory."""
    return n_cells > max(_CHEAP_CELLS, _MOST_CELLS_FOR_ONE_WRITTEN * n_written)


def _telling_lines(opener: Opener) -> bytes:
    """Some lines that go beyond ASCII. The others read the same in most encodings, and drown them."""
    with opener() as file:
        chunks = iter(lambda: file.read(1 << 16), b"")
        first = next(chunks, b"")
        sample = next((chunk for chunk in itertools.chain([first], chunks) if not chunk.isascii()), first)
        sample += file.read(1 << 16)
    if sample.isascii() or b"\0" in sample:  # UTF-16 cannot be cut at a byte.
        return sample
    return b"".join(line for line in sample.splitlines(keepends=True) if not line.isascii())


def find_encoding(opener: Opener, trained_on: str | None) -> str:
    """A short later file gives few clues, so it is taken to be Unicode or in the training file's encoding."""
    sample = _telling_lines(opener)
    known = trained_on and lookup_encoding(trained_on)
    candidates = [*_UNICODE, known] if known and known not in _UNICODE else None
    encoding = chardet.detect(
        sample,
        # A few accents fit the code pages of DOS as well as they fit those in use today.
        encoding_era=chardet.EncodingEra.ALL if candidates else chardet.EncodingEra.MODERN_WEB,
        include_encodings=candidates,
        compat_names=False,
        prefer_superset=not sample.isascii(),
        no_match_encoding=None,
    )["encoding"]
    if encoding is None:
        raise ValueError("it is not text, Parquet or a workbook. If it is text, give its --encoding.")
    return encoding


@contextlib.contextmanager
def _decoded(opener: Opener, encoding: str) -> Iterator[IO[str]]:
    """The text, with every kind of line end as a line feed, and no byte-order mark."""
    try:
        with io.TextIOWrapper(opener(), "utf-8-sig" if encoding == "utf-8" else encoding) as file:
            yield file
    except UnicodeError as error:
        raise ValueError(f"it is not all in the encoding {encoding}. Give the right --encoding.") from error


def find_separator(opener: Opener, encoding: str, trained_on: str | None) -> str:
    with _decoded(opener, encoding) as file:
        sample = file.readline() + "".join(file.readlines(8000))
        sample += _rest_of_cell(sample, file)
    sample = sample.replace("\0", "")  # Fixed-width exports pad with it, and CleverCSV refuses it.
    if not sample.strip():
        raise ValueError("it is empty.")
    candidates = sorted({*_SEPARATORS, *(trained_on or "")})
    # CleverCSV takes longer than the reading of a small file, so it gets only the cases that need judging.
    if len(even := [one for one in candidates if _splits_evenly(sample, one)]) == 1:
        return even[0]
    import clevercsv  # It is slow to import, and most files do not need it.

    dialect = clevercsv.Detector().detect(_LONG_WORD.sub(r"\1", sample), delimiters=candidates)
    if dialect is None:
        raise ValueError("it is not clear what separates its columns. Give --separator.")
    return dialect.delimiter or NO_SEPARATOR


def _splits_evenly(sample: str, separator: str) -> bool:
    if separator not in sample:
        return False
    with contextlib.suppress(ValueError):
        widths = [len(record) for record in _records(io.StringIO(sample), separator, 1) if record]
        return len(widths) > 1 and min(widths) == max(widths) > 1
    return False


def _rest_of_cell(text: str, file: IO[str]) -> str:
    """The further lines that it takes to close the last quote of some text."""
    lines: list[str] = []
    quotes = text.count('"') if '"' in text else 0
    while quotes % 2 and len(lines) < _MOST_LINES_IN_A_CELL and (line := file.readline()):
        lines.append(line)
        quotes += line.count('"')
    return "".join(lines)


def _records(lines: Iterable[str], separator: str, first_row: int) -> Iterator[list[str]]:
    row = first_row
    csv.field_size_limit(2**31 - 1)  # The default refuses a cell of 128 KiB.
    try:
        for record in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            yield record
            row += 1
    except csv.Error as error:
        raise ValueError(
            f"row {row} has a quoted cell that does not end at a separator ({error}). Mend its quotes."
        ) from error


def first_records(opener: Opener, encoding: str, separator: str, n_rows: int) -> list[list[str]]:
    with _decoded(opener, encoding) as file:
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
    with _decoded(opener, encoding) as file:
        while text := file.read(size) + file.readline():
            text += _rest_of_cell(text, file)
            grid = _regular_block(text.encode(), separator, names)
            if grid is None:
                records = _records(itertools.chain(io.StringIO(text), file), separator, row)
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
        header = f"{separator.join(names)}\n".encode()
        cells = pl.read_csv(header + data, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    return Grid(cells, lambda: _empty_lines(_records(io.StringIO(data.decode()), separator, 1)))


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
