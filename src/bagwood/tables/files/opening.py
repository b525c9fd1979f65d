"""Open a file of any format as blocks of rows under the columns' names."""

import contextlib
import dataclasses
import functools
import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import polars as pl

from bagwood.tables.columns import missing_columns
from bagwood.tables.files import text_files
from bagwood.tables.files.body import Block, data_blocks
from bagwood.tables.files.layout import (
    HEAD_ROWS,
    find_layout,
    looks_like_data,
    name_columns,
    plain_name,
)
from bagwood.tables.files.levels import folded
from bagwood.tables.files.options import FileOptions, Notes
from bagwood.tables.files.parquet_files import parquet_blocks
from bagwood.tables.libraries.arrow_parquet import scan_parquet
from bagwood.tables.reading import Reading

FilePath = str | os.PathLike[str]

# A file's first bytes tell its format, where its name may not.
_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, gzip.BadGzipFile, zlib.error, EOFError)
_CHARACTERS_IN_A_BLOCK = 1 << 21
_CELLS_IN_A_BLOCK = 1 << 19
NO_HEADER_HINT = "Its first row looks like data. If it has no header, add --no-header."


@dataclasses.dataclass
class OpenFile:
    """Cells are text, unless the format is Parquet."""

    format: Literal["text", "workbook", "parquet"]
    names: list[str]
    blocks: Iterator[Block]
    unnamed: set[str] = dataclasses.field(default_factory=set)
    has_header: bool = True
    may_lack_header: bool = False
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def find(self, wanted: Iterable[str]) -> list[str]:
        """The file's own name for each wanted column. How words are typed counts only between rivals."""
        wanted = list(wanted)
        found = {name: name for name in {*wanted} & {*self.names}}
        if absent := [name for name in wanted if name not in found]:
            others = [name for name in self.names if name not in found]
            by_key = dict(zip(_name_keys(self.names[::-1]), self.names[::-1], strict=True))
            keys = _name_keys(absent)
            near = {name: by_key[key] for name, key in zip(absent, keys, strict=True) if key in by_key}
            found |= {name: match for name, match in near.items() if match not in found}
            if absent := [name for name in absent if name not in found]:
                raise ValueError(f"{missing_columns(absent, others)}{self._hint()}")
        return [found[name] for name in wanted]

    def find_listed(self, wanted: Iterable[str]) -> list[str]:
        """The same for an option's values, each a name or several with commas between."""
        known = set(_name_keys(self.names)) if wanted else set()
        names = []
        for value in [wanted] if isinstance(wanted, str) else wanted:
            names += value.split(",") if "," in value and _name_keys([value])[0] not in known else [value]
        return list(dict.fromkeys(self.find(names)))

    def _hint(self) -> str:
        if self.may_lack_header:
            return f" {NO_HEADER_HINT}"
        return " If it has more columns, give --separator." * (self.separator == text_files.NO_SEPARATOR)

    def whole(self) -> Block:
        cells, rows = zip(*self.blocks, strict=True)
        return Block(pl.concat(cells), np.concatenate(rows))


def _name_keys(names: list[str]) -> pl.Series:
    """'Body Mass' and 'body_mass' are one name."""
    return folded(pl.Series(names, dtype=pl.String)).str.replace_all("_", " ", literal=True)


@contextlib.contextmanager
def _blaming(path: FilePath) -> Iterator[None]:
    """Put the file's name to whatever goes wrong in reading it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)} cannot be read: {error}") from error
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{os.fspath(path)} is damaged or cut short: {cause}") from error


def open_file(
    path: FilePath,
    options: FileOptions,
    notes: Notes,
    *,
    wanted: Iterable[str] = (),
    trained_on: Reading | None = None,
    stream: bool = False,
    keep_empty: bool = False,
) -> OpenFile:
    """`wanted` names help to find the sheet and the header.

    With `stream`, blocks are of a bounded size. With `keep_empty`, they hold the rows of empty cells too.
    """
    # A pipe can be read only once.
    source = Path(path) if os.path.isfile(path) else Path(path).read_bytes()
    with _blaming(path):
        names = {name.strip().lower() for name in wanted}
        opened = _open(source, options, notes, names, trained_on or Reading(), stream, keep_empty)

    def blocks(inner: Iterator[Block]) -> Iterator[Block]:
        with _blaming(path):
            yield from inner

    return dataclasses.replace(opened, blocks=blocks(opened.blocks))


def _open_bytes(source: Path | bytes) -> IO[bytes]:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _open_gzip(source: Path | bytes) -> Any:
    return gzip.open(io.BytesIO(source) if isinstance(source, bytes) else source)


def _find_form(
    opener: text_files.Opener, options: FileOptions, trained_on: Reading, notes: Notes
) -> tuple[str, str]:
    """A text file's encoding and separator."""
    encoding = options.encoding or text_files.find_encoding(opener, trained_on.encoding)
    if not (options.encoding or encoding.startswith(("ascii", "utf"))):
        notes.notices.append(f"Read the text as {encoding}. If letters look wrong, give --encoding.")
    return encoding, options.separator or text_files.find_separator(opener, encoding, trained_on.separator)


def _open(
    source: Path | bytes,
    options: FileOptions,
    notes: Notes,
    wanted: set[str],
    trained_on: Reading,
    stream: bool,
    keep_empty: bool,
) -> OpenFile:
    with _open_bytes(source) as file:
        start = file.read(4)
        workbook = start + file.read() if start in _WORKBOOKS else None
    if start == _PARQUET:
        table = scan_parquet(source)
        names = list(map(plain_name, table.collect_schema().names()))
        if not names:
            raise ValueError("it has no columns.")
        size = _CELLS_IN_A_BLOCK if stream else -1
        return OpenFile("parquet", names, parquet_blocks(table, names, notes, size))
    has_header = options.header is not False
    opened = OpenFile("workbook" if workbook else "text", [], iter(()), has_header=has_header)
    n_head = HEAD_ROWS + (options.header_row or 0)
    if workbook:
        from bagwood.tables.files.workbooks import read_sheet

        opened.sheet, cells = read_sheet(workbook, options.sheet, trained_on.sheet, wanted, notes)
        layout = find_layout(cells.head(n_head).rows(), options, wanted, notes)
        grids = iter([text_files.Grid(cells, lambda: np.zeros(cells.height, bool))])
    else:
        opener = functools.partial(_open_gzip if start.startswith(_GZIP) else _open_bytes, source)
        opened.encoding, opened.separator = form = _find_form(opener, options, trained_on, notes)
        head = text_files.first_records(opener, *form, n_head)
        layout = find_layout(head, options, wanted, notes)
        size = _CHARACTERS_IN_A_BLOCK if stream else -1
        grids = text_files.text_blocks(opener, *form, max(map(len, head)), size)
    opened.names = name_columns(layout, opened.has_header, notes)
    opened.unnamed = {name for name, given in zip(opened.names, layout.names, strict=True) if not given}
    opened.may_lack_header = (
        options.header is None and not options.header_row and looks_like_data(layout.names)
    )
    opened.blocks = data_blocks(grids, layout, opened.names, notes, keep_empty)
    return opened
