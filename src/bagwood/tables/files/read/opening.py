"""Open one or more files of any format as blocks of rows under the columns' names."""

import contextlib
import dataclasses
import functools
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, cast

import numpy as np
import polars as pl
from isal import igzip, isal_zlib

from bagwood.runtime.messages import argument, prefixed
from bagwood.tables.adapters.arrow_parquet import scan_parquet
from bagwood.tables.files.options import FileOptions, Notes, quoted
from bagwood.tables.files.read import dialect, limits, text_files
from bagwood.tables.files.read.data_rows import RowBlock, data_blocks
from bagwood.tables.files.read.header import (
    HEAD_ROWS,
    HeaderLayout,
    find_layout,
    looks_like_data,
    name_columns,
    plain_name,
)
from bagwood.tables.files.read.named_columns import OpenFile
from bagwood.tables.files.read.parquet_files import parquet_blocks
from bagwood.tables.files.read.several import TablePart, join_parts
from bagwood.tables.parse_settings import Reading

if TYPE_CHECKING:
    from bagwood.tables.files.read.workbooks import WorkbookSheet

FilePath = str | os.PathLike[str]
FilePaths = FilePath | Sequence[FilePath]  # Several are read as one table.

# A file's first bytes tell its format, where its name may not.
_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# A header may start with PAR1 too, but goes on as a line of text.
_PARQUET = re.compile(rb"PAR1(?![^\x00-\x08\x0b-\x1f]*[\r\n]|[^\x00-\x08\x0b-\x1f]{60})")
_FIRST_BYTES = 64
_DAMAGE_ERRORS: tuple[Any, ...] = (  # Polars gives its PanicException no usable type.
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    igzip.BadGzipFile,
    isal_zlib.error,
    EOFError,
)
_CHARACTERS_IN_A_BLOCK = 1 << 21
_CELLS_IN_A_BLOCK = 1 << 19
_WHOLE_FILE = -1  # as the size of a block

_Source = Path | bytes  # A pipe can be read only once, so its bytes are kept.


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OpenRequest:
    """The arguments of `open_file`."""

    options: FileOptions
    notes: Notes
    wanted: set[str]  # in lower case
    trained_on: Reading
    stream: bool
    keep_empty: bool

    @property
    def n_head_rows(self) -> int:
        """How many rows to search for the header."""
        return HEAD_ROWS + (self.options.header_row or 0)

    def find_layout(
        self, head: Sequence[Sequence[str | None]], merged_down: Set[int] = frozenset()
    ) -> HeaderLayout:
        joins_rows = not self.trained_on.is_first_revision
        return find_layout(
            head, self.options, self.wanted, self.notes, joins_rows=joins_rows, merged_down=merged_down
        )


def each_path(paths: FilePaths) -> list[FilePath]:
    return list(paths) if isinstance(paths, list | tuple) else [cast(FilePath, paths)]


def name_of(paths: FilePaths) -> str:
    """For a message."""
    return " with ".join(os.fspath(path) for path in each_path(paths))


def open_file(
    paths: FilePaths,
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
    request = _OpenRequest(
        options=options,
        notes=notes,
        wanted={name.strip().lower() for name in wanted},
        trained_on=trained_on or Reading(),
        stream=stream,
        keep_empty=keep_empty,
    )
    files = each_path(paths)
    _refuse_none_or_repeats(files)
    return join_parts([part for path in files for part in _open_parts(path, request)], options, notes)


def _refuse_none_or_repeats(paths: list[FilePath]) -> None:
    if not paths:
        raise ValueError("The list of files is empty.")
    for path, count in Counter(map(os.path.realpath, paths)).items():
        if count > 1:
            raise ValueError(f"{path} is given twice, which would repeat its rows.")


def _open_parts(path: FilePath, request: _OpenRequest) -> list[TablePart]:
    """A file, or its sheets."""
    name = os.fspath(path)
    with _naming_file_in_errors(name):
        source = Path(path) if os.path.isfile(path) else _read_pipe(path)
        files = _open_by_format(source, request)

    def named_blocks(file: OpenFile, title: str) -> Iterator[RowBlock]:
        with _naming_file_in_errors(title):
            yield from file.blocks

    titles = [name] if len(files) == 1 else [f"sheet {quoted(file.sheet)} of {name}" for file in files]
    return [
        TablePart(title, dataclasses.replace(file, blocks=named_blocks(file, title)))
        for title, file in zip(titles, files, strict=True)
    ]


@contextlib.contextmanager
def _naming_file_in_errors(path: FilePath) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise prefixed(f"{os.fspath(path)} cannot be read: ", error) from error
    except _DAMAGE_ERRORS as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{os.fspath(path)} is damaged or cut short: {cause}") from error


def _read_pipe(path: FilePath) -> bytes:
    with open(path, "rb") as pipe:
        return b"".join(limits.bounded_chunks(pipe))


def _open_bytes(source: _Source) -> IO[bytes]:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _open_gzip(source: _Source) -> IO[bytes]:
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    return cast(IO[bytes], igzip.open(file))  # type: ignore[no-untyped-call]


def _open_by_format(source: _Source, request: _OpenRequest) -> list[OpenFile]:
    with _open_bytes(source) as file:
        start = file.read(_FIRST_BYTES)
        if start.startswith(_WORKBOOKS):
            return _open_workbook(start + file.read(), request)
    if _PARQUET.match(start):
        return [_open_parquet(source, request)]
    open_source = _open_gzip if start.startswith(_GZIP) else _open_bytes
    opener = functools.partial(open_source, source)
    n_stored = len(source) if isinstance(source, bytes) else source.stat().st_size
    with opener() as file:
        limits.check_text_size(file, n_stored)
    return [_open_text(opener, request)]


def _open_parquet(source: _Source, request: _OpenRequest) -> OpenFile:
    table = scan_parquet(source)
    schema = table.collect_schema()
    names = [plain_name(name) for name in schema.names()]
    if not names:
        raise ValueError("it has no columns.")
    size = _CELLS_IN_A_BLOCK if request.stream else _WHOLE_FILE
    return OpenFile(
        format="parquet",
        names=names,
        blocks=parquet_blocks(table, names, request.notes, size),
        dtypes=dict(zip(names, schema.dtypes(), strict=True)),
    )


def _open_workbook(data: bytes, request: _OpenRequest) -> list[OpenFile]:
    from bagwood.tables.files.read.workbooks import read_sheets

    sheets = read_sheets(data, request.options, request.trained_on, request.wanted, request.notes)
    return [_open_sheet(sheet, request) for sheet in sheets]


def _open_sheet(sheet: "WorkbookSheet", request: _OpenRequest) -> OpenFile:
    from bagwood.tables.files.read.workbooks import fill_merged

    merged_down = {merged.top + 1 for merged in sheet.merged if merged.bottom > merged.top}
    layout = request.find_layout(sheet.cells.head(request.n_head_rows).rows(), merged_down)
    cells = fill_merged(sheet, layout.rows_above, request.notes)
    # A sheet has no empty lines, only rows of empty cells.
    grid = text_files.CellGrid(cells, lambda: np.zeros(cells.height, bool))
    return dataclasses.replace(_open_grids("workbook", [grid], layout, request), sheet=sheet.name)


def _open_text(opener: dialect.Opener, request: _OpenRequest) -> OpenFile:
    options = request.options
    trained_on = request.trained_on
    encoding = options.encoding or dialect.find_encoding(opener, trained_on.encoding)
    separator = options.separator or dialect.find_separator(
        opener, encoding, trained_on.separator, request.wanted
    )
    is_encoding_guessed = not options.encoding and not encoding.startswith(("ascii", "utf"))
    if is_encoding_guessed:
        request.notes.notices.append(
            f"Read the text as {encoding}. If letters look wrong, give " + argument("encoding") + "."
        )
    head = text_files.first_records(opener, encoding, separator, request.n_head_rows)
    layout = request.find_layout(head)
    width = max(map(len, head))
    size = _CHARACTERS_IN_A_BLOCK if request.stream else _WHOLE_FILE
    grids = text_files.text_blocks(opener, encoding, separator, width, size)
    file = _open_grids("text", grids, layout, request)
    return dataclasses.replace(
        file, encoding=encoding, separator=separator, is_encoding_guessed=is_encoding_guessed
    )


def _open_grids(
    file_format: Literal["text", "workbook"],
    grids: Iterable[text_files.CellGrid],
    layout: HeaderLayout,
    request: _OpenRequest,
) -> OpenFile:
    """Name the columns, and take the rows of data from below the header."""
    options = request.options
    has_header = options.header is not False
    is_header_assumed = options.header is None and not options.header_row
    names = name_columns(layout, has_header, request.notes)
    return OpenFile(
        format=file_format,
        names=names,
        blocks=data_blocks(grids, layout, names, request.notes, request.keep_empty, options.keep_totals),
        unnamed={name for name, given in zip(names, layout.names, strict=True) if not given},
        has_header=has_header,
        may_lack_header=is_header_assumed and looks_like_data(layout.names),
        aliases=_unique_parts(layout, names),
    )


def _unique_parts(layout: HeaderLayout, names: list[str]) -> dict[str, str]:
    """Each part of a joined name that only one column has, with that column's name."""
    n_columns = Counter(part for parts in layout.parts for part in parts)
    pairs = zip(layout.parts, names, strict=False)
    return {part: name for parts, name in pairs for part in parts if n_columns[part] == 1}
