"""Write rows as an Excel workbook: numbers as numbers, dates as dates, and text that stays text."""

import datetime
import tempfile
from collections.abc import Callable, Iterable
from typing import IO, Any

import polars as pl
from rich.cells import cell_len
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.options import quoted
from bagwood.tables.files.parse.columns import as_text
from bagwood.tables.files.write import require_cells

# Excel's limits. The header takes one row.
MOST_ROWS = 1_048_575
_MOST_COLUMNS = 16_384
_MOST_CHARACTERS = 32_767
_LARGEST_WHOLE = 10**15  # It keeps 15 digits.
_FIRST_DAY = datetime.date(1900, 3, 1)  # Its calendar is wrong before this, and has no earlier year.
_DAY_ZERO = datetime.datetime(1899, 12, 30)

_ROWS_IN_A_BATCH = 10_000
_ROWS_MEASURED = 200
_WIDEST_COLUMN = 40

# Finds the numbers and dates that a table holds as text: by a column's position, they or null.
ValueFinder = Callable[[pl.DataFrame], dict[int, pl.Series]]
_Writer = Callable[[int, int, Any], Any]


def _too_large(what: str) -> ArgumentError:
    return ArgumentError(
        f"A workbook holds at most {what}. End ", argument("output"), " in .csv or .parquet."
    )


def check_row_count(n_rows: int) -> None:
    if n_rows > MOST_ROWS:
        raise _too_large(f"{MOST_ROWS:,} rows below its header, and the table has more")


def write_workbook(blocks: Iterable[pl.DataFrame], file: IO[bytes], find_values: ValueFinder) -> None:
    """Text is written as text, but for the cells in which `find_values` finds a value."""
    table = _whole_table(blocks)
    found = find_values(table)
    columns = [_split_cells(column, found.get(place, column)) for place, column in enumerate(table)]
    with tempfile.TemporaryDirectory(prefix="bagwood-") as folder:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = book.add_worksheet()
        write_text = _text_writer(sheet)
        bold = book.add_format({"bold": True})
        sheet.set_row(0, None, bold)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, table.height, table.width - 1)
        parts: list[tuple[int, _Writer, pl.Series]] = []
        for place, (name, (values, text)) in enumerate(zip(table.columns, columns, strict=True)):
            write_text(0, place, name)
            sheet.set_column(place, place, _width(table.to_series(place)))
            parts += [(place, *_value_writer(book, sheet, values)), (place, write_text, text)]
        _write_rows([part for part in parts if part[2].null_count() < table.height], table.height)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from error  # the system's own error, such as a full disk


def _whole_table(blocks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    whole = []
    for block in blocks:
        if block.width > _MOST_COLUMNS:
            raise _too_large(f"{_MOST_COLUMNS:,} columns, and there are {block.width:,}")
        whole.append(block)
    table = pl.concat(whole, how="vertical_relaxed")
    check_row_count(table.height)
    return table


def _split_cells(column: pl.Series, values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The cells that Excel holds as values, and the others as text. Each is null where the other is not."""
    require_cells(column, "a workbook")
    text = as_text(column.fill_nan(None) if column.dtype.is_float() else column)
    is_value = _fits_a_cell(values).fill_null(False)
    values, text = pl.select(values=pl.when(is_value).then(values), text=pl.when(~is_value).then(text))
    if (text.str.len_chars() > _MOST_CHARACTERS).any():
        raise _too_large(f"{_MOST_CHARACTERS:,} characters in a cell, and {quoted(column.name)} has more")
    return values, text


def _fits_a_cell(values: pl.Series) -> pl.Series:
    dtype = values.dtype
    if dtype.is_float():
        return values.is_finite()
    if dtype.is_numeric():
        return values.cast(pl.Float64).abs() < _LARGEST_WHOLE
    if dtype in (pl.Date, pl.Datetime) and getattr(dtype, "time_zone", None) is None:
        return values.cast(pl.Date) >= _FIRST_DAY
    return values.is_not_null() & (dtype == pl.Boolean)


def _value_writer(book: Any, sheet: Any, values: pl.Series) -> tuple[_Writer, pl.Series]:
    """What writes the values, and the values as it takes them."""
    if values.dtype == pl.Boolean:
        return sheet.write_boolean, values
    if values.dtype not in (pl.Date, pl.Datetime) or values.null_count() == len(values):
        return sheet.write_number, values
    style = book.add_format(
        {"num_format": "yyyy-mm-dd" if values.dtype == pl.Date else "yyyy-mm-dd hh:mm:ss"}
    )
    since_zero = values.cast(pl.Datetime("us")) - _DAY_ZERO
    days = since_zero.dt.total_microseconds() / 86_400e6
    return lambda row, column, day: sheet.write_number(row, column, day, style), days


def _text_writer(sheet: Any) -> _Writer:
    def write_text(row: int, column: int, text: str) -> None:
        if text.startswith("<r>"):  # XlsxWriter would take it for its own markup. In pieces it is escaped.
            sheet.write_rich_string(row, column, "<", "r", text[2:])
        else:
            sheet.write_string(row, column, text)

    return write_text


def _width(column: pl.Series) -> int:
    """In letters. A long fraction is shown rounded, so it needs no more room."""
    cells = [] if column.dtype.is_float() else as_text(column.head(_ROWS_MEASURED)).drop_nulls().to_list()
    name_and_button = cell_len(column.name) + 2
    return min(max(10, name_and_button, *map(cell_len, cells)) + 2, _WIDEST_COLUMN)


def _write_rows(parts: list[tuple[int, _Writer, pl.Series]], n_rows: int) -> None:
    """Row by row, so that XlsxWriter holds only one."""
    for start in range(0, n_rows, _ROWS_IN_A_BATCH):
        batch = [cells.slice(start, _ROWS_IN_A_BATCH).to_list() for _, _, cells in parts]
        for row, cells_of_row in enumerate(zip(*batch, strict=True), start + 1):
            for (place, write, _), cell in zip(parts, cells_of_row, strict=True):
                if cell is not None:
                    write(row, place, cell)
