"""Write blocks of rows as CSV that is safe to open in a spreadsheet, as Parquet, or as JSON."""

import codecs
import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import polars as pl

from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.options import quoted
from bagwood.tables.files.parse import cells as parsing
from bagwood.tables.files.parse.columns import as_text, is_single

_BYTES_HELD_IN_MEMORY = 1 << 24


def write_csv(blocks: Iterable[pl.DataFrame], file: IO[bytes], to_terminal: bool = False) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    for part in _csv_parts(blocks, to_terminal):
        file.write(part)


def write_marked_csv(blocks: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """As `write_csv`. If it holds more than ASCII, it starts with the mark by which Excel knows UTF-8."""
    parts = _csv_parts(blocks, to_terminal=False)
    with tempfile.SpooledTemporaryFile(_BYTES_HELD_IN_MEMORY) as held_back:
        for part in parts:
            held_back.write(part)
            if not part.isascii():
                file.write(codecs.BOM_UTF8)
                break
        held_back.seek(0)
        shutil.copyfileobj(held_back, file)
    file.writelines(parts)


def _csv_parts(blocks: Iterable[pl.DataFrame], to_terminal: bool) -> Iterator[bytes]:
    for number, block in enumerate(blocks):
        if number == 0:
            names = _made_safe(pl.Series(block.columns), to_terminal)
            yield pl.DataFrame([names.to_list()], orient="row").write_csv(include_header=False).encode()
        columns = [_made_safe(column, to_terminal) for column in block]
        yield pl.DataFrame(columns).write_csv(include_header=False).encode()


def require_cells(column: pl.Series, format_name: str) -> None:
    """Refuse a column of lists or records."""
    if not is_single(column.dtype):
        raise ArgumentError(
            f"Column {quoted(column.name)} does not fit in {format_name}. Give an ",
            argument("output", in_python="output file"),
            " that ends in .parquet.",
        )


def _made_safe(column: pl.Series, to_terminal: bool) -> pl.Series:
    """Text with its formulas escaped, and for a terminal its control characters replaced."""
    require_cells(column, "CSV")
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Duration):
        return column
    text = as_text(column)
    if to_terminal:
        text = text.str.replace_all(r"[\p{Cc}&&[^\n\t]]", "\ufffd")
    suspects = text.filter(text.str.contains(r"^\s*[-+=@][\s\S]")).unique()
    if suspects.is_empty():
        return text
    plain = suspects.str.strip_chars().str.to_lowercase()
    is_number = parsing.numbers(plain, ".").is_not_null() | parsing.numbers(plain, ",").is_not_null()
    would_run = suspects.filter(~is_number & (plain.str.len_chars() > 1))
    return text.replace(would_run, "'" + would_run)


@contextlib.contextmanager
def _system_errors() -> Iterator[None]:
    """Polars reports a full disk only in the text of its own error."""
    try:
        yield
    except pl.exceptions.ComputeError as error:
        found = re.search(r"(?:os error|Errno) (\d+)", str(error))
        if found:
            code = int(found[1])
            raise OSError(code, os.strerror(code)) from error
        raise


def write_parquet(blocks: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    # Polars cannot add to a Parquet file, but it can join several without holding them all.
    with tempfile.TemporaryDirectory(prefix="bagwood-") as folder, _system_errors():
        parts = []
        for number, block in enumerate(blocks):
            parts.append(Path(folder, f"{number}.parquet"))
            block.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)


def write_json_rows(blocks: Iterable[pl.DataFrame], file: IO[bytes], opening: bytes) -> None:
    """`opening`, and a list with an object for each row. If the first block fails, nothing is written."""
    has_rows = False
    for number, block in enumerate(blocks):
        rows = block.write_json().encode()[1:-1]  # without the brackets
        if number == 0:
            file.write(opening + b"[")
        if rows:
            file.write(b"," + rows if has_rows else rows)
            has_rows = True
    file.write(b"]")
