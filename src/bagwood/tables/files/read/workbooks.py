"""Take a sheet of an Excel workbook as cells of text, so that it is read as its CSV export would be."""

import datetime
import io
import zipfile
import zlib
from collections.abc import Iterable, Set
from typing import NamedTuple

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bagwood.runtime.messages import argument
from bagwood.tables.files.options import FileOptions, Notes, counted, listed, quoted
from bagwood.tables.files.read.header import HEAD_ROWS, NUMBER, count_named
from bagwood.tables.files.read.workbook_sizes import refuse_huge_parts
from bagwood.tables.parse_settings import Reading

_DAMAGE_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    UnicodeError,
    OverflowError,
)
_DAY_ZERO = datetime.datetime(1899, 12, 31)


class MergedRange(NamedTuple):
    """A range of cells that show one value. Rows and columns count from 0, and include both ends."""

    top: int
    left: int
    bottom: int
    right: int


class WorkbookSheet(NamedTuple):
    name: str
    cells: pl.DataFrame  # from the sheet's first row, and from its first column that is used
    merged: list[MergedRange]


def read_sheets(
    data: bytes, options: FileOptions, trained_on: Reading, wanted: Set[str], notes: Notes
) -> list[WorkbookSheet]:
    """By default there is one: the first visible sheet that names the wanted columns, or the largest."""
    try:
        if data.startswith(b"PK"):
            refuse_huge_parts(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = _choose_sheets(book, options, trained_on.sheet, wanted, notes)
        has_merges = not _is_open_document(data)
        sheets = [_load(book, name, trained_on.is_first_revision, has_merges) for name in names]
        filled = [sheet for sheet in sheets if sheet.cells.width]
        return filled if options.all_sheets and filled else sheets
    except _DAMAGE_ERRORS as error:
        raise ValueError(
            "it is a damaged or locked workbook, or an archive that must be unpacked first."
        ) from error


def _is_open_document(data: bytes) -> bool:
    """Such a file names its type at its start. calamine cannot give its merged cells."""
    return b"vnd.oasis.opendocument" in data[:100]


def _choose_sheets(
    book: CalamineWorkbook, options: FileOptions, trained_on: str | None, wanted: Set[str], notes: Notes
) -> list[str]:
    if options.sheets:
        return list(dict.fromkeys(_find_sheet(chosen, book.sheet_names) for chosen in options.sheets))
    if options.all_sheets:
        return _visible_sheets(book)
    name = trained_on if trained_on in book.sheet_names else _best_sheet(book, _visible_sheets(book), wanted)
    if len(book.sheet_names) > 1:
        notes.notices.append(
            f"Read the sheet {quoted(name)}, of {listed(book.sheet_names)}. For another, give "
            + argument("sheet")
            + ", and for all as one table "
            + argument("all_sheets", True)
            + "."
        )
    return [name]


def _visible_sheets(book: CalamineWorkbook) -> list[str]:
    sheets = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    if not sheets:
        raise ValueError("it has no sheets.")
    visible = [one for one in sheets if one.visible == SheetVisibleEnum.Visible]
    return [one.name for one in visible or sheets]


def _find_sheet(chosen: str, names: list[str]) -> str:
    by_key = {str(number): name for number, name in enumerate(names, 1)}
    by_key |= {name.strip().casefold(): name for name in names}
    key = chosen.strip().casefold()
    if key not in by_key:
        raise ValueError(f"it has no sheet {quoted(chosen)}. It has {listed(names, 10)}.")
    return by_key[key]


def _best_sheet(book: CalamineWorkbook, names: list[str], wanted: Set[str]) -> str:
    if len(names) == 1:
        return names[0]
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    return max(sheets, key=lambda sheet: _sheet_score(sheet, wanted)).name


def _sheet_score(sheet: CalamineSheet, wanted: Set[str]) -> tuple[int, int]:
    """The most wanted names win. Of tables that tie, the first wins, and of other sheets the largest."""
    head = sheet.to_python(nrows=HEAD_ROWS)
    n_named = max((count_named(map(_as_text, row), wanted) for row in head), default=0)
    # A sheet of notes may list the columns' names too, but one to a row and in few columns.
    is_table = n_named > 0 and sheet.width > 2
    if is_table:
        return n_named + 1, 0
    return n_named, sheet.height * sheet.width


def _load(book: CalamineWorkbook, name: str, is_first_revision: bool, has_merges: bool) -> WorkbookSheet:
    has_merges = has_merges and not is_first_revision
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    first_row, first_column = sheet.start or (0, 0)
    columns = {}
    for place, values in enumerate(zip(*sheet.to_python(), strict=True)):
        cells: Iterable[object] = map(_duration_as_date, values) if is_first_revision else values
        columns[str(place)] = pl.Series([None] * first_row + list(map(_as_text, cells)), dtype=pl.String)
    corners = sheet.merged_cell_ranges if has_merges else []
    merged = [
        MergedRange(top=top, left=left - first_column, bottom=bottom, right=right - first_column)
        for (top, left), (bottom, right) in corners
    ]
    return WorkbookSheet(name, pl.DataFrame(columns), merged)


def _duration_as_date(value: object) -> object:
    """Models of the first revision learnt a duration of a day or more as a date in 1900."""
    if not (isinstance(value, datetime.timedelta) and value.days > 0):
        return value
    # A spreadsheet's calendar has a 29 February 1900.
    if value.days >= 60:
        value -= datetime.timedelta(days=1)
    moment = _DAY_ZERO + value
    return moment.date() if moment.time() == datetime.time() else moment


def _as_text(value: object) -> str | None:
    """An empty cell, and one that holds an error, come as empty text."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, str):
        return value or None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime.timedelta):
        hours, rest = divmod(abs(value), datetime.timedelta(hours=1))
        sign = "-" if value.days < 0 else ""
        minutes_and_seconds = str(rest).removeprefix("0:").removesuffix("000")
        return f"{sign}{hours:02}:{minutes_and_seconds}"
    if isinstance(value, datetime.datetime | datetime.time) and value.microsecond:
        return str(value).removesuffix("000")
    return str(value)


def fill_merged(sheet: WorkbookSheet, rows_above: int, notes: Notes) -> pl.DataFrame:
    """The cells, with each merged value below the header in all of its range."""
    cells = sheet.cells
    ranges = [one for one in sheet.merged if rows_above <= one.top < cells.height]
    ranges = [one for one in ranges if 0 <= one.left < cells.width and not _is_heading(one, cells)]
    if not ranges:
        return cells
    # Where each cell takes its value from, counted down the columns laid end to end.
    sources = np.arange(cells.width * cells.height).reshape(cells.width, cells.height)
    for top, left, bottom, right in ranges:
        sources[left : right + 1, top : bottom + 1] = left * cells.height + top
    notes.notices.append(f"Filled {counted(len(ranges), 'range')} of merged cells, each with its value.")
    stacked = pl.concat(cells.get_columns(), rechunk=True)
    return pl.DataFrame({name: stacked[places] for name, places in zip(cells.columns, sources, strict=True)})


def _is_heading(merged: MergedRange, cells: pl.DataFrame) -> bool:
    """A heading or a footnote is text that is merged across a row that holds nothing else."""
    if merged.right == merged.left:
        return False
    filled = list(filter(None, cells.row(merged.top)))
    return len(filled) == 1 and not NUMBER.fullmatch(filled[0])
