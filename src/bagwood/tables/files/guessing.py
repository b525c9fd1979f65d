"""Decide what each column of a training file holds, and convert it."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.compiling import Array
from bagwood.tables.files.clues import Clues, gather_clues
from bagwood.tables.files.converting import as_text, convert, without_codes
from bagwood.tables.files.habits import Habits
from bagwood.tables.files.levels import merge_levels
from bagwood.tables.files.opening import OpenFile
from bagwood.tables.files.options import FileOptions, Notes, listed, quoted
from bagwood.tables.files.stacks import any_by_column, as_floats, stack, unstack
from bagwood.tables.files.units import shared_unit, without_unit
from bagwood.tables.reading import Spelling
from bagwood.tables.values import Kind

# A column is of a kind if this share of its cells are. The others are strays.
_MOST_CELLS = 0.9
# So is a column of many different numbers beside a few words, such as 'unknown', however common those are.
_MANY_NUMBERS, _FEW_WORDS = 10, 3
_EXACT_WHOLE = 2**53
_FIRST_ROWS = 1000
# A leading zero, or more digits than a float holds, is lost in a number.
_CODE, _CODE_DIGITS = r"^\s*(?:0[0-9]+|[0-9]{16,})\s*$", 16
_WORD = re.compile(r"[^\W\d]{3}|.[-/:].*[-/:]")
_USUAL_GAPS = ["NA", "?", "N/A", "n/a", "null", "NULL"]


class Typed(NamedTuple):
    columns: dict[str, pl.Series]
    spellings: dict[str, Spelling]


@dataclasses.dataclass
class Guesser:
    """Types the columns of one file. `fixed` holds the kinds that the user gave."""

    file: OpenFile
    options: FileOptions
    fixed: Mapping[str, Kind]
    notes: Notes

    def type_columns(self, columns: Sequence[pl.Series], rows: Array) -> Typed:
        typed = Typed({column.name: column for column in columns}, {})
        if self.file.format == "parquet":
            typed.columns.update({column.name: self._from_parquet(column) for column in columns})
            text = [column for column in typed.columns.values() if column.dtype == pl.String]
            self._convert([column for column in text if self.fixed.get(column.name) == "number"], rows, typed)
        else:
            self._convert(
                [column for column in columns if self.fixed.get(column.name) != "category"], rows, typed
            )
        text = [column for column in typed.columns.values() if isinstance(column.dtype, pl.String)]
        merged, cased = merge_levels(text, self.options, self.file.format != "parquet", self.notes)
        typed.columns.update({column.name: column for column in merged})
        typed.spellings.update(dict.fromkeys(cased, Spelling(keeps_case=True)))
        return typed

    def _from_parquet(self, column: pl.Series) -> pl.Series:
        """Parquet says what a column holds, so its text is never taken for numbers."""
        dtype, fixed = column.dtype, self.fixed.get(column.name)
        if dtype.is_numeric():
            column = without_codes(column, self.options.na)
        elif fixed == "number" and dtype.is_temporal():
            raise ValueError(f"Column {quoted(column.name)} must hold numbers, but it holds {dtype}.")
        is_long = dtype in (pl.Int64, pl.UInt64) and not fixed and (column > _EXACT_WHOLE).any()
        return (
            as_text(column)
            if is_long or fixed == "category" or dtype in (pl.Categorical, pl.Enum)
            else column
        )

    def _convert(self, columns: list[pl.Series], rows: Array, typed: Typed) -> None:
        plain = _plain_numbers(columns, self.options.na)
        others = [column for column in columns if column.name not in plain]
        units = {column.name: unit for column in others if (unit := shared_unit(column, self.options.na))}
        others = [without_unit(column, units.get(column.name)) for column in others]
        plain |= _plain_numbers([column for column in others if column.name in units], self.options.na)
        clues = gather_clues([column for column in others if column.name not in plain], self.options.na)
        has_commas = any(one.only_comma or one.either_mark for one in clues.values())
        # Where commas may be decimal marks, 1.234 is no longer plain, and 0.5 is a clue.
        if has_commas or self.options.decimal == "," or self.file.separator == ";":
            columns = [without_unit(column, units.get(column.name)) for column in columns]
            clues |= gather_clues([column for column in columns if column.name in plain], self.options.na)
        habits = Habits(self.file, self.options, clues)
        kinds = {name: self._kind(name, one) for name, one in clues.items()}
        forms = {
            name: (kind, habits.spelling(name, kind, Spelling()))
            for name, kind in kinds.items()
            if kind != "category"
        }
        values, strays = convert(
            [without_unit(typed.columns[name], units.get(name)) for name in forms],
            forms,
            self.options.na,
            rows,
        )
        values |= {name: plain[name] for name in plain if name not in clues}
        truths = {name for name in forms if 0 < clues[name].truths >= _MOST_CELLS * clues[name].cells}
        values = self._narrowed(values, typed.columns, truths)
        typed.columns.update(values)
        for name, (kind, spelling) in forms.items():
            if name in values:
                typed.spellings[name] = spelling._replace(has_strays=name in strays)
            if name in values and name in strays:
                fix = " If they are gaps, give --na. If it holds categories, give --categorical."
                self.notes.warnings.append(strays[name].warning(name, kind) + fix)
        for name in filter(values.__contains__, units):
            typed.spellings[name] = typed.spellings.get(name, Spelling())._replace(unit=units[name])
            self.notes.notices.append(
                f"Read column {quoted(name)} as numbers in {quoted(units[name])}. For labels, give "
                "--categorical."
            )
        self.notes.notices += habits.notices(typed.spellings)

    def _kind(self, name: str, clues: Clues) -> Kind:
        enough = _MOST_CELLS * clues.cells
        has_few_words = clues.distinct_numbers > _MANY_NUMBERS and clues.distinct_words <= _FEW_WORDS
        if name in self.fixed and clues.cells and not clues.numbers + clues.truths:
            raise ValueError(f"Column {quoted(name)} must hold numbers, but it has none.")
        if name in self.fixed or clues.numbers >= enough or has_few_words or clues.truths == clues.cells:
            return "number"
        if clues.dates >= max(enough, clues.durations):
            return "date"
        if clues.durations >= enough:
            return "duration"
        if 2 * clues.numbers >= clues.cells:
            self.notes.notices.append(
                f"Column {quoted(name)} mixes numbers and words, so it is read as categories. To make the "
                "words missing, give --numeric."
            )
        return "category"

    def _narrowed(
        self, values: dict[str, pl.Series], text: Mapping[str, pl.Series], truths: Collection[str]
    ) -> dict[str, pl.Series]:
        """Whole numbers as integers and days as dates. Codes that only look like numbers are left out."""
        narrow, floats = dict(values), []
        for name, column in values.items():
            dtype = type(column.dtype)
            if dtype is pl.Float64:
                floats.append(column)
            elif dtype is pl.Datetime and (column.dt.truncate("1d") == column).all():
                narrow[name] = column.cast(pl.Date)
        whole = _whole_columns(floats)
        if not whole:
            return narrow
        are_codes = _are_codes([text[column.name] for column in whole])
        codes = []
        for column, is_code in zip(whole, are_codes, strict=True):
            if is_code and column.name not in self.fixed:
                codes.append(narrow.pop(column.name).name)
            elif not (np.abs(column.to_numpy()) > _EXACT_WHOLE).any():
                narrow[column.name] = column.cast(pl.Boolean if column.name in truths else pl.Int64)
        if codes:
            self.notes.notices.append(
                f"Read {listed(codes)} as codes, for their leading zeros or their length. For numbers, give "
                "--numeric."
            )
        return narrow


def _plain_numbers(columns: Sequence[pl.Series], na: Sequence[str]) -> dict[str, pl.Series]:
    """The columns that hold only numbers as a program writes them, and gaps. Most need no more than this."""
    # The first cell rules out most columns of words and dates.
    columns = [column for column in columns if len(column) and not _WORD.search(column[0] or "")]
    if not columns:
        return {}
    cells, values = stack(columns), as_floats(columns)
    is_odd = [False] * len(columns)
    if values.null_count() > cells.null_count():
        is_odd = any_by_column(values.is_null() & ~cells.is_in(_USUAL_GAPS), len(columns))
    numbers = unstack(without_codes(values, na), columns)
    return {column.name: column for column, is_out in zip(numbers, is_odd, strict=True) if not is_out}


def _whole_columns(columns: list[pl.Series]) -> list[pl.Series]:
    # The first rows rule out most of the others.
    if columns and len(columns[0]) > _FIRST_ROWS:
        hopeful = {column.name for column in _whole_columns([one.head(_FIRST_ROWS) for one in columns])}
        columns = [column for column in columns if column.name in hopeful]
    if not columns:
        return []
    values = stack(columns)
    has_fraction = any_by_column(values != values.floor(), len(columns))
    return [column for column, is_out in zip(columns, has_fraction, strict=True) if not is_out]


def _are_codes(columns: list[pl.Series]) -> list[bool]:
    cells = stack(columns)
    lengths = cells.str.len_bytes()
    # These tests are quicker than the pattern. A space and a zero both come before "1".
    is_suspect = (lengths >= _CODE_DIGITS) | ((lengths > 1) & (cells < "1"))
    if not is_suspect.any():
        return [False] * len(columns)
    suspects = is_suspect.arg_true()
    places = suspects.filter(cells.gather(suspects).str.contains(_CODE)).to_numpy() // max(1, len(columns[0]))
    return np.isin(np.arange(len(columns)), places).tolist()
