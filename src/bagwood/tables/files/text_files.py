"""Split a text file into cells, a block of rows at a time."""

import contextlib
import csv
import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import chardet
import clevercsv
import polars as pl
from chardet.registry import lookup_encoding

Opener = Callable[[], IO[bytes]]

_SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a file of one column
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16"]
_MOST_LINES_IN_A_CELL = 1000
_CELLS_IN_A_SLOW_BLOCK = 500_000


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
    dialect = clevercsv.Detector().detect(sample, delimiters=sorted({*_SEPARATORS, *(trained_on or "")}))
    if dialect is None:
        raise ValueError("it is not clear what separates its columns. Give --separator.")
    return dialect.delimiter or NO_SEPARATOR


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


def text_blocks(
    opener: Opener, encoding: str, separator: str, width: int, size: int
) -> Iterator[pl.DataFrame]:
    """Every row, even an empty one, in blocks of about `size` characters. -1 is the whole file."""
    names, row = list(map(str, range(width))), 1
    with _decoded(opener, encoding) as file:
        while text := file.read(size) + file.readline():
            text += _rest_of_cell(text, file)
            block = _regular_block(text, separator, names)
            if block is None:
                records = _records(itertools.chain(io.StringIO(text), file), separator, row)
                yield from _irregular_blocks(records, names, row)
                return
            yield block
            row += block.height


def _regular_block(text: str, separator: str, names: list[str]) -> pl.DataFrame | None:
    """Polars is many times quicker than Python's reader, but takes only the standard's quotes and spaces."""
    if separator == " " or ('"' in text and (f'{separator} "' in text or text.count('"') % 2)):
        return None
    try:
        return pl.read_csv(
            f"{separator.join(names)}\n{text}".encode(), separator=separator, infer_schema=False
        )
    except pl.exceptions.PolarsError:
        return None


def _irregular_blocks(records: Iterator[list[str]], names: list[str], row: int) -> Iterator[pl.DataFrame]:
    width = len(names)
    while rows := list(itertools.islice(records, 100 + _CELLS_IN_A_SLOW_BLOCK // width)):
        for record in rows:
            if "".join(record[width:]).strip():
                raise too_many_cells(row, len(record), width)
            record[:] = record[:width] + [""] * (width - len(record))
            row += 1
        columns = zip(names, zip(*rows, strict=True), strict=True)
        yield pl.DataFrame({name: pl.Series(cells, dtype=pl.String) for name, cells in columns}).select(
            pl.all().replace("", None)
        )
