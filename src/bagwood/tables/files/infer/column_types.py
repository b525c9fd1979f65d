"""Decide what each column of a training file holds, and convert it."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.files.infer.evidence import Clues, gather_clues
from bagwood.tables.files.infer.locale import Habits
from bagwood.tables.files.options import FileOptions, Notes, listed, quoted
from bagwood.tables.files.parse import centuries, notations, percentages
from bagwood.tables.files.parse.column_batches import any_by_column, as_floats, stack, unstack
from bagwood.tables.files.parse.columns import Forms, as_text, convert, in_usual_form, without_codes
from bagwood.tables.files.parse.levels import merge_levels
from bagwood.tables.files.parse.units import shared_unit
from bagwood.tables.files.read.opening import OpenFile
from bagwood.tables.parse_settings import Spelling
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
    target: str | None = None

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
        na = self.options.na
        plain = _plain_numbers(columns, na)
        unusual = [column for column in columns if column.name not in plain]
        written = self._notations_and_units(unusual)
        others = [in_usual_form(column, written[column.name]) for column in unusual]
        clues = gather_clues(others, na)
        has_commas = any(one.only_comma or one.either_mark for one in clues.values())
        # Where commas may be decimal marks, 1.234 is no longer plain, and 0.5 is a clue.
        if has_commas or self.options.decimal == "," or self.file.separator == ";":
            clues |= gather_clues([column for column in columns if column.name in plain], na)
        habits = Habits(self.file, self.options, clues)
        kinds = {name: self._kind(name, one) for name, one in clues.items()}
        forms: Forms = {
            name: (kind, habits.spelling(name, kind, written[name]))
            for name, kind in kinds.items()
            if kind != "category"
        }
        cells = {name: typed.columns[name] for name in forms}
        values, strays = convert(list(cells.values()), forms, na, rows)
        numbers = [one for one in unusual if kinds[one.name] == "number"]
        self.notes.notices += [text for one in numbers for text in notations.tell_currencies(one)]
        revised = self._with_percent(numbers, values, forms) | self._with_centuries(cells, values, forms)
        forms |= revised
        values |= convert([cells[name] for name in revised], forms, na, rows)[0]
        values |= {name: plain[name] for name in plain if name not in clues}
        truths = {name for name in forms if 0 < clues[name].truths >= _MOST_CELLS * clues[name].cells}
        values = self._narrowed(values, typed.columns, truths)
        typed.columns.update(values)
        for name in filter(values.__contains__, forms):
            kind, spelling = forms[name]
            typed.spellings[name] = spelling._replace(has_strays=name in strays)
            self._tell_spelling(cells[name], values[name], spelling)
            if name in strays:
                fix = " If they are gaps, give --na. If it holds categories, give --categorical."
                self.notes.warnings.append(strays[name].warning(name, kind) + fix)
        self.notes.notices += habits.notices(typed.spellings)

    def _notations_and_units(self, columns: list[pl.Series]) -> defaultdict[str, Spelling]:
        found = notations.find_notations(columns)
        if self.target in found:  # A target of months holds classes, since no model predicts a date.
            found[self.target] = tuple(one for one in found[self.target] if one not in notations.OF_DATES)
        written = defaultdict[str, Spelling](Spelling)
        for column in columns:
            used = found.get(column.name, ())
            unit = shared_unit(notations.rewrite(column, used), self.options.na)
            written[column.name] = Spelling(notations=used, unit=unit)
        return written

    def _with_percent(self, columns: list[pl.Series], values: Mapping[str, pl.Series], forms: Forms) -> Forms:
        """The forms of the columns that have percent signs."""
        revised: Forms = {}
        for column in percentages.with_signs(columns):
            kind, spelling = forms[column.name]
            percent = percentages.judge_signs(values[column.name], column)
            revised[column.name] = kind, spelling._replace(percent=percent)
        return revised

    def _with_centuries(
        self, cells: Mapping[str, pl.Series], values: Mapping[str, pl.Series], forms: Forms
    ) -> Forms:
        """The forms of the columns whose two-digit years do not fit the usual hundred."""
        revised: Forms = {}
        for name, (kind, spelling) in forms.items():
            if kind != "date" or self.options.first_year:
                continue
            if len(years := centuries.short_years(values[name], cells[name])):
                first_year = centuries.first_year(years)
                self.notes.notices.append(centuries.notice(name, years, first_year))
                revised[name] = kind, spelling._replace(first_year=first_year)
        return revised

    def _tell_spelling(self, cells: pl.Series, values: pl.Series, spelling: Spelling) -> None:
        name, told = quoted(cells.name), []
        if examples := notations.notice(cells, values, spelling.notations):
            self.notes.tell_change(examples)
        if spelling.unit:
            told.append(f"Read column {name} as numbers in {quoted(spelling.unit)}.")
        if spelling.percent == "implied":
            told.append(f"Read the numbers with no % sign in column {name} as percentages, like the rest.")
        self.notes.notices += [f"{text} For labels, give --categorical." for text in told]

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
