"""Write blocks of rows as CSV that is safe to open in a spreadsheet, as Parquet, or as JSON."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import polars as pl

from bagwood.tables.files.options import quoted
from bagwood.tables.files.parse import cells as parsing
from bagwood.tables.files.parse.columns import as_text, is_single


def write_csv(blocks: Iterable[pl.DataFrame], file: IO[bytes], to_terminal: bool = False) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    for number, block in enumerate(blocks):
        if not number:
            names = _guarded(pl.Series(block.columns), to_terminal)
            file.write(pl.DataFrame([names.to_list()], orient="row").write_csv(include_header=False).encode())
        columns = [_guarded(column, to_terminal) for column in block]
        file.write(pl.DataFrame(columns).write_csv(include_header=False).encode())


def _guarded(column: pl.Series, to_terminal: bool) -> pl.Series:
    if not is_single(column.dtype):
        raise ValueError(
            f"Column {quoted(column.name)} does not fit in CSV. Give an --output that ends in .parquet."
        )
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
    """Polars tells of a full disk only in the text of an error of its own."""
    try:
        yield
    except pl.exceptions.ComputeError as error:
        if found := re.search(r"(?:os error|Errno) (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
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
    """A list with an object for each row. Even the `opening` waits until the first block is ready."""
    before, comma = opening + b"[", b""
    for block in blocks:
        rows = block.write_json().encode()[1:-1]
        file.write(before + (comma + rows if rows else b""))
        before, comma = b"", b"," if rows else comma
    file.write(b"]")
