"""The limits that keep a small or endless file from filling the memory. docs/limits.md states them."""

from collections.abc import Iterator
from typing import IO

_MEGABYTE = 1_000_000
LONGEST_CELL = 10 * _MEGABYTE
_LONGEST_LINE = 32 * _MEGABYTE
MOST_COLUMNS = 1_000_000
# Any file may expand to `_FREE_EXPANSION`. Beyond that, only to `_MOST_EXPANSION` times its own size.
_FREE_EXPANSION = 250 * _MEGABYTE
_MOST_EXPANSION = 200
# Any table may span `_FREE_CELLS`. Beyond that, only so many cells for each one that is written.
_FREE_CELLS = 4_000_000
_MOST_CELLS_FOR_ONE_WRITTEN = 50


def is_too_sparse(n_cells: int, n_written: int) -> bool:
    """Whether a few distant cells would make a small file into a table too large for memory."""
    return n_cells > max(_FREE_CELLS, _MOST_CELLS_FOR_ONE_WRITTEN * n_written)


def refuse_expansion(n_expanded: int, n_stored: int, advice: str) -> None:
    if n_expanded > max(_FREE_EXPANSION, _MOST_EXPANSION * n_stored):
        raise ValueError(
            f"it expands to over {_FREE_EXPANSION // _MEGABYTE} MB and over {_MOST_EXPANSION} times its "
            f"size, which is the limit. {advice}"
        )


def cell_too_long(row: int) -> ValueError:
    return ValueError(
        f"row {row} has a cell of over {LONGEST_CELL // _MEGABYTE} MB, which is the limit. Shorten it, or "
        "close its quotes."
    )


def row_too_wide(row: int) -> ValueError:
    return ValueError(f"row {row} has over {MOST_COLUMNS:,} cells, which is the limit for a text file.")


def bounded_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """A file's bytes, until a line passes the limit."""
    n_unbroken = 0
    while chunk := file.read(_MEGABYTE):
        has_line_end = b"\n" in chunk or b"\r" in chunk
        n_unbroken = 0 if has_line_end else n_unbroken + len(chunk)
        if n_unbroken > _LONGEST_LINE:
            raise ValueError(f"it has a line of over {_LONGEST_LINE // _MEGABYTE} MB, which is the limit.")
        yield chunk


def check_text_size(file: IO[bytes], n_stored: int) -> None:
    """Read through the text without keeping it, so that a refusal takes no memory."""
    n_expanded = 0
    for chunk in bounded_chunks(file):
        n_expanded += len(chunk)
        refuse_expansion(n_expanded, n_stored, "If it is sound, unpack it first.")
