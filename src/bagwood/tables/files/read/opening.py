"""Open a file of any format as blocks of rows under the columns' names."""

import contextlib
import dataclasses
import functools
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import polars as pl
from isal import igzip, isal_zlib

from bagwood.tables.adapters.arrow_parquet import scan_parquet
from bagwood.tables.columns import missing_columns
from bagwood.tables.files.options import FileOptions, Notes
from bagwood.tables.files.parse.levels import folded
from bagwood.tables.files.read import dialect, limits, text_files
from bagwood.tables.files.read.data_rows import RowBlock, data_blocks
from bagwood.tables.files.read.header import (
    HEAD_ROWS,
    Layout,
    find_layout,
    looks_like_data,
    name_columns,
    plain_name,
)
from bagwood.tables.files.read.parquet_files import parquet_blocks
from bagwood.tables.parse_settings import Reading

FilePath = str | os.PathLike[str]

# A file's first bytes tell its format, where its name may not.
_GZIP, _WORKBOOKS = b"\x1f\x8b", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# A header may start with PAR1 too, but goes on as a line of text.
_PARQUET = re.compile(rb"PAR1(?![^\x00-\x08\x0b-\x1f]*[\r\n]|[^\x00-\x08\x0b-\x1f]{60})")
_FIRST_BYTES = 64
_DAMAGE: tuple[Any, ...] = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    igzip.BadGzipFile,
    isal_zlib.error,
    EOFError,
)
_CHARACTERS_IN_A_BLOCK = 1 << 21
_CELLS_IN_A_BLOCK = 1 << 19
NO_HEADER_HINT = "Its first row looks like data. If it has no header, add --no-header."


@dataclasses.dataclass
class OpenFile:
    """Cells are text, unless the format is Parquet."""

    format: Literal["text", "workbook", "parquet"]
    names: list[str]
    blocks: Iterator[RowBlock]
    unnamed: set[str] = dataclasses.field(default_factory=set)
    has_header: bool = True
    may_lack_header: bool = False
    separator: str | None = None
    encoding: str | None = None
    is_encoding_guessed: bool = False
    sheet: str | None = None
    aliases: dict[str, str] = dataclasses.field(default_factory=dict)  # from part of a name to the name

    def find(self, wanted: Iterable[str]) -> list[str]:
        """The file's own name for each wanted column. How words are typed counts only between rivals."""
        wanted = list(wanted)
        found = {name: name for name in {*wanted} & {*self.names}}
        if absent := [name for name in wanted if name not in found]:
            others = [name for name in self.names if name not in found]
            by_key = dict(zip(_name_keys([*self.aliases]), self.aliases.values(), strict=True))
            by_key |= dict(zip(_name_keys(self.names[::-1]), self.names[::-1], strict=True))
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
        if self.separator == dialect.NO_SEPARATOR:
            return " If it has more columns, give --separator."
        if self.is_encoding_guessed:
            return f" The encoding was guessed to be {self.encoding}. If names look wrong, give --encoding."
        return ""

    def whole(self) -> RowBlock:
        cells, rows = zip(*self.blocks, strict=True)
        return RowBlock(pl.concat(cells), np.concatenate(rows))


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
    with _blaming(path):
        source = Path(path) if os.path.isfile(path) else _read_pipe(path)
        names = {name.strip().lower() for name in wanted}
        opened = _open(source, options, notes, names, trained_on or Reading(), stream, keep_empty)

    def blocks(inner: Iterator[RowBlock]) -> Iterator[RowBlock]:
        with _blaming(path):
            yield from inner

    return dataclasses.replace(opened, blocks=blocks(opened.blocks))


def _read_pipe(path: FilePath) -> bytes:
    """A pipe can be read only once."""
    with open(path, "rb") as pipe:
        return b"".join(limits.bounded_chunks(pipe))


def _open_bytes(source: Path | bytes) -> IO[bytes]:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _open_gzip(source: Path | bytes) -> Any:
    return igzip.open(io.BytesIO(source) if isinstance(source, bytes) else source)  # type: ignore[no-untyped-call]


def _text_opener(source: Path | bytes, is_gzip: bool) -> dialect.Opener:
    """The way to a text file's bytes, if they are within the limits."""
    opener = functools.partial(_open_gzip if is_gzip else _open_bytes, source)
    with opener() as file:
        limits.check_text_size(file, len(source) if isinstance(source, bytes) else source.stat().st_size)
    return opener


def _find_form(
    opener: dialect.Opener, options: FileOptions, trained_on: Reading, wanted: set[str]
) -> tuple[str, str]:
    """A text file's encoding and separator."""
    encoding = options.encoding or dialect.find_encoding(opener, trained_on.encoding)
    separator = options.separator or dialect.find_separator(opener, encoding, trained_on.separator, wanted)
    return encoding, separator


def _unique_parts(layout: Layout, names: list[str]) -> dict[str, str]:
    """Each part of a joined name that only one column has, with that column's name."""
    n_columns = Counter(part for parts in layout.parts for part in parts)
    pairs = zip(layout.parts, names, strict=False)
    return {part: name for parts, name in pairs for part in parts if n_columns[part] == 1}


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
        start = file.read(_FIRST_BYTES)
        workbook = start + file.read() if start.startswith(_WORKBOOKS) else None
    if _PARQUET.match(start):
        table = scan_parquet(source)
        names = list(map(plain_name, table.collect_schema().names()))
        if not names:
            raise ValueError("it has no columns.")
        size = _CELLS_IN_A_BLOCK if stream else -1
        return OpenFile("parquet", names, parquet_blocks(table, names, notes, size))
    has_header = options.header is not False
    opened = OpenFile("workbook" if workbook else "text", [], iter(()), has_header=has_header)
    n_head = HEAD_ROWS + (options.header_row or 0)
    joins_rows = not trained_on.is_first_revision
    if workbook:
        from bagwood.tables.files.read.workbooks import fill_merged, read_sheet

        sheet = read_sheet(workbook, options.sheet, trained_on, wanted, notes)
        merged_down = {one.top + 1 for one in sheet.merged if one.bottom > one.top}
        first_rows = sheet.cells.head(n_head).rows()
        layout = find_layout(
            first_rows, options, wanted, notes, joins_rows=joins_rows, merged_down=merged_down
        )
        opened.sheet, cells = sheet.name, fill_merged(sheet, layout.rows_above, notes)
        grids = iter([text_files.Grid(cells, lambda: np.zeros(cells.height, bool))])
    else:
        opener = _text_opener(source, start.startswith(_GZIP))
        opened.encoding, opened.separator = form = _find_form(opener, options, trained_on, wanted)
        opened.is_encoding_guessed = not (options.encoding or opened.encoding.startswith(("ascii", "utf")))
        if opened.is_encoding_guessed:
            notes.notices.append(
                f"Read the text as {opened.encoding}. If letters look wrong, give --encoding."
            )
        head = text_files.first_records(opener, *form, n_head)
        layout = find_layout(head, options, wanted, notes, joins_rows=joins_rows)
        size = _CHARACTERS_IN_A_BLOCK if stream else -1
        grids = text_files.text_blocks(opener, *form, max(map(len, head)), size)
    opened.names = name_columns(layout, opened.has_header, notes)
    opened.aliases = _unique_parts(layout, opened.names)
    opened.unnamed = {name for name, given in zip(opened.names, layout.names, strict=True) if not given}
    opened.may_lack_header = (
        options.header is None and not options.header_row and looks_like_data(layout.names)
    )
    opened.blocks = data_blocks(grids, layout, opened.names, notes, keep_empty, options.keep_totals)
    return opened
