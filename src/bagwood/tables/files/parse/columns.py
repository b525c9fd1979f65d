"""Convert columns of text whose kind and spelling are known."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.files.options import counted, quoted
from bagwood.tables.files.parse import cells as parsing
from bagwood.tables.files.parse import notations, percentages
from bagwood.tables.files.parse.column_batches import any_by_column, stack, unstack
from bagwood.tables.files.parse.units import without_unit
from bagwood.tables.parse_settings import Spelling
from bagwood.tables.values import HELD, Kind


class ColumnForm(NamedTuple):
    """What a column holds, and how that is written."""

    kind: Kind
    spelling: Spelling


Forms = dict[str, ColumnForm]  # by the column's name


class StrayCells(NamedTuple):
    """The cells of a column that are neither of its kind nor a known spelling of a missing value."""

    n_cells: int
    row: int  # of the first
    text: str  # of the first

    def warning(self, name: str, kind: Kind) -> str:
        return (
            f"Column {quoted(name)} holds {HELD[kind]}, so {counted(self.n_cells, 'other cell')} became "
            f"missing, such as {quoted(self.text)} in row {self.row}."
        )


def convert(
    columns: Sequence[pl.Series], forms: Forms, na: Sequence[str], rows: Array
) -> tuple[dict[str, pl.Series], dict[str, StrayCells]]:
    """By name, the values and any strays. Columns that are written alike are converted together."""
    alike = defaultdict(list)
    for column in columns:
        alike[forms[column.name]].append(column)
    converted: dict[str, pl.Series] = {}
    strays = {}
    for (kind, spelling), group in alike.items():
        cells = stack(group)
        values, is_stray = _convert_cells(in_usual_form(cells, spelling), kind, spelling, na)
        if kind == "number" and "limit" in spelling.notations:
            values = notations.past_limits(values, cells)
        if kind == "number" and spelling.percent == "implied":
            values = percentages.as_fractions(values, cells)
        converted |= {column.name: column for column in unstack(values, group)}
        for place in np.flatnonzero(any_by_column(is_stray, len(group))).tolist():
            column = group[place]
            found = is_stray.slice(place * len(rows), len(rows)).arg_true()
            first = found[0]
            strays[column.name] = StrayCells(n_cells=len(found), row=rows[first], text=column[first].strip())
    return converted, strays


def in_usual_form(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """The text with its notations rewritten, and its unit taken off."""
    return without_unit(notations.rewrite(cells, spelling.notations), spelling.unit)


def _convert_cells(
    cells: pl.Series, kind: Kind, spelling: Spelling, na: Sequence[str]
) -> tuple[pl.Series, pl.Series]:
    """The values, and which cells are strays. Most cells take a cast, and only the rest a full parse."""
    if na:
        cells = cells.set(cells.str.strip_chars().is_in(na).fill_null(False), None)
    values = _parse_quickly(cells, kind, spelling)
    is_stray = values.is_null() & cells.is_not_null()
    if is_stray.any():
        places = is_stray.arg_true()
        rest = cells.gather(places)
        distinct = rest.unique()
        text = parsing.tidy(distinct)
        parsed = _parse(text, kind, spelling)
        values = values.scatter(places, rest.replace_strict(distinct, parsed, return_dtype=values.dtype))
        strays = distinct.filter(parsed.is_null() & ~parsing.is_missing(text, na))
        is_stray = is_stray.scatter(places, rest.is_in(strays.implode()))
    if kind == "number":
        values = without_codes(values, na)
    return values, is_stray


def is_single(dtype: pl.DataType) -> bool:
    """Whether a Parquet column's cells are single values, and not lists, records or bytes."""
    return not (dtype.is_nested() or dtype in (pl.Binary, pl.Object))


def require_single(column: pl.Series) -> None:
    if not is_single(column.dtype):
        raise ValueError(f"Column {quoted(column.name)} holds {column.dtype}, and not single values.")


def as_text(column: pl.Series) -> pl.Series:
    return column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)


def _parse_quickly(cells: pl.Series, kind: Kind, spelling: Spelling) -> pl.Series:
    if kind == "date":
        return parsing.iso_dates(cells)
    if kind == "duration":
        return cells.clear(len(cells)).cast(pl.Duration("us"))
    if spelling.decimal == ",":
        # A point may be a thousands mark, so it is made into something that no number holds.
        cells = cells.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _parse(text: pl.Series, kind: Kind, spelling: Spelling) -> pl.Series:
    if kind == "date":
        dates = parsing.dates(text, spelling.date_order or "dmy", spelling.first_year)
        return dates.fill_null(parsing.serial_dates(text))
    if kind == "duration":
        return parsing.durations(text)
    # The column's own mark decides only the cells that can be read both ways.
    preferred = parsing.numbers(text, "," if spelling.decimal == "," else ".")
    other = parsing.numbers(text, "." if spelling.decimal == "," else ",")
    truth = text.replace_strict({"true": 1.0, "false": 0.0}, default=None, return_dtype=pl.Float64)
    return pl.select(pl.coalesce(preferred, other, truth)).to_series()


def without_codes(values: pl.Series, na: Sequence[str]) -> pl.Series:
    """Numbers with NaN and the user's codes as null. The code -200 is also -200.0 and -200,0."""
    if values.dtype.is_float() and values.is_nan().any():
        values = values.fill_nan(None)
    if not na:
        return values
    codes = _parse(parsing.tidy(pl.Series(na)), "number", Spelling()).drop_nulls()
    if codes.is_empty():
        return values
    codes = codes.cast(values.dtype if values.dtype.is_float() else pl.Float64)
    is_code = values.cast(codes.dtype).is_in(codes.implode())
    return pl.select(pl.when(~is_code).then(values)).to_series().alias(values.name)
