"""Take a sheet of an Excel workbook as cells of text, so that it is read as its CSV export would be."""

import io
import re
import zipfile
import zlib
from collections.abc import Set

import fastexcel
import polars as pl

from bagwood.tables.files.layout import HEAD_ROWS, count_named
from bagwood.tables.files.options import Notes, listed, quoted
from bagwood.tables.files.text_files import is_hollow

# The place of a cell that has content. One that is only formatted closes its own tag.
_CELL = re.compile(rb"""<(?:\w{1,20}:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,19})["'][^<>]*(?<!/)>""")
_TEXT_COUNT = re.compile(rb"""uniqueCount\s*=\s*["']\+?0*(\d{1,30})""")
_DAMAGE = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError)


def read_sheet(
    data: bytes, chosen: str | int | None, trained_on: str | None, wanted: Set[str], notes: Notes
) -> tuple[str, pl.DataFrame]:
    """A sheet's name and cells. By default it is the first that names the wanted columns, or the largest."""
    try:
        if data.startswith(b"PK"):
            _refuse_huge_parts(data)
        book = fastexcel.read_excel(data)
        names = book.sheet_names
        if chosen is not None:
            names = [_find_sheet(str(chosen), names)]
        elif trained_on in names:
            names = [trained_on]
        if not names:
            raise ValueError("it has no sheets.")
        texts = {name: _load(book, name, "string") for name in names}
        name = max(names, key=lambda name: _promise(texts[name], wanted))
        if chosen is None and len(book.sheet_names) > 1:
            notes.notices.append(
                f"Read the sheet {quoted(name)}, of {listed(book.sheet_names)}. For another, give --sheet."
            )
        return name, _exact_text(texts[name], _load(book, name, "float"))
    except _DAMAGE as error:
        raise ValueError(
            "it is a damaged or locked workbook, or an archive that must be unpacked first."
        ) from error


def _refuse_huge_parts(data: bytes) -> None:
    """fastexcel ends the whole process if it cannot have the memory that a file asks for."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in archive.namelist():
            if "sheet" in name.lower():
                _refuse_far_cells(archive.read(name))
            elif "sharedstrings" in name.lower():
                texts = archive.read(name)
                if any(int(count) > len(texts) for count in _TEXT_COUNT.findall(texts)):
                    raise ValueError("it is a damaged workbook, which declares more texts than it holds.")


def _refuse_far_cells(sheet: bytes) -> None:
    """A sheet is loaded as a full rectangle, however few cells it has."""
    if not (places := _CELL.findall(sheet)):
        return
    columns, rows = map(set, zip(*places, strict=True))
    column = max((letters.upper() for letters in columns), key=lambda letters: (len(letters), letters))
    width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(column)))
    if is_hollow(width * (height := max(map(int, rows))), len(places)):
        raise ValueError(
            f"a sheet with only {len(places):,} cells reaches to column {column.decode()} and row {height}. "
            "Delete the cells that lie far from its table."
        )


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _find_sheet(chosen: str, names: list[str]) -> str:
    by_key = {str(number): name for number, name in enumerate(names, 1)}
    by_key |= {name.strip().casefold(): name for name in names}
    if (key := chosen.strip().casefold()) not in by_key:
        raise ValueError(f"it has no sheet {quoted(chosen)}. It has {listed(names, 10)}.")
    return by_key[key]


def _promise(cells: pl.DataFrame, wanted: Set[str]) -> tuple[int, int]:
    named = max((count_named(row, wanted) for row in cells.head(HEAD_ROWS).rows()), default=0)
    # A sheet of notes may list the columns' names too, but one to a row and in few columns.
    is_table = named > 0 and cells.width > 2
    return named + is_table, 0 if is_table else cells.height * cells.width


def _exact_text(text: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """fastexcel's text has only nine decimals, and gives a date to a time and a time to a date."""
    return text.select(
        pl.when(column.cast(pl.Float64, strict=False) != exact)
        .then(exact.cast(pl.String))
        .otherwise(column.str.replace(r"^1899-12-3[01] (\d\d:)|^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}${2}"))
        .alias(str(position))
        for position, (column, exact) in enumerate(zip(text, numbers, strict=True))
    )
