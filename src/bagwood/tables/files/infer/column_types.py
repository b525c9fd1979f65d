"""Decide what each column of a training file holds, and convert it."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import argument
from bagwood.tables.files.infer.evidence import ColumnEvidence, gather_evidence
from bagwood.tables.files.infer.locale import FileLocale, refuse_points_of_thousands
from bagwood.tables.files.infer.plain_numbers import are_codes, parse_plain_numbers, whole_columns
from bagwood.tables.files.options import CATEGORICAL, NUMERIC, FileOptions, Notes, listed, quoted
from bagwood.tables.files.parse import centuries, notations, percentages
from bagwood.tables.files.parse.columns import (
    ColumnForm,
    Forms,
    StrayCells,
    as_text,
    convert,
    in_usual_form,
    without_codes,
)
from bagwood.tables.files.parse.levels import merge_levels
from bagwood.tables.files.parse.units import shared_unit
from bagwood.tables.files.read.named_columns import OpenFile
from bagwood.tables.parse_settings import Spelling
from bagwood.tables.values import Kind

# A column is of a kind if this fraction of its cells are. The others are strays.
_MOST_CELLS = 0.9
# Many different numbers beside a few words, such as 'unknown', are numbers however common the words are.
_MANY_NUMBERS = 10
_FEW_WORDS = 3
_LARGEST_EXACT_WHOLE = 2**53  # in a float64
_ADVICE_FOR_STRAYS = (
    " If they are gaps, give "
    + argument("na", in_python="na=[...]")
    + ". If it holds categories, give "
    + CATEGORICAL
    + "."
)


class TypedColumns(NamedTuple):
    """Each is by the column's name."""

    columns: dict[str, pl.Series]
    spellings: dict[str, Spelling]


@dataclasses.dataclass(kw_only=True)
class ColumnTyper:
    """Types the columns of one file. `fixed` holds the kinds that the user gave."""

    file: OpenFile
    options: FileOptions
    fixed: Mapping[str, Kind]
    notes: Notes
    target: str | None = None

    def type_columns(self, columns: Sequence[pl.Series], rows: Array) -> TypedColumns:
        is_parquet = self.file.format == "parquet"
        if is_parquet:
            # Parquet says what a column holds, so its text is taken for numbers only on request.
            columns = [self._from_parquet(column) for column in columns]
            text = [column for column in columns if column.dtype == pl.String]
            to_parse = [column for column in text if self.fixed.get(column.name) == "number"]
        else:
            to_parse = [column for column in columns if self.fixed.get(column.name) != "category"]
        values, spellings = self._parse_values(to_parse, rows)
        typed = {column.name: column for column in columns} | values
        # What is still text holds categories.
        categories = [column for column in typed.values() if isinstance(column.dtype, pl.String)]
        merged, cased = merge_levels(
            categories, self.options, has_missing_words=not is_parquet, notes=self.notes
        )
        typed |= {column.name: column for column in merged}
        spellings |= dict.fromkeys(cased, Spelling(keeps_case=True))
        return TypedColumns(typed, spellings)

    def _from_parquet(self, column: pl.Series) -> pl.Series:
        dtype = column.dtype
        fixed = self.fixed.get(column.name)
        if dtype.is_numeric():
            column = without_codes(column, self.options.na)
        elif fixed == "number" and dtype.is_temporal():
            raise ValueError(f"Column {quoted(column.name)} must hold numbers, but it holds {dtype}.")
        is_long_code = dtype in (pl.Int64, pl.UInt64) and not fixed and (column > _LARGEST_EXACT_WHOLE).any()
        if is_long_code or fixed == "category" or dtype in (pl.Categorical, pl.Enum):
            return as_text(column)
        return column

    def _parse_values(self, columns: list[pl.Series], rows: Array) -> TypedColumns:
        """Those of some columns of text that hold numbers, dates or durations."""
        na = self.options.na
        cells = {column.name: column for column in columns}
        refuse_points_of_thousands(columns, self.file, self.options)
        plain = parse_plain_numbers(columns, na)
        unusual = [column for column in columns if column.name not in plain]

        # Decide each column's form.
        written = self._notations_and_units(unusual)
        rewritten = [in_usual_form(column, written[column.name]) for column in unusual]
        evidence = gather_evidence(rewritten, na)
        if self._may_have_decimal_commas(evidence):
            # Then 1.234 is no longer plain, and 0.5 is evidence.
            evidence |= gather_evidence([cells[name] for name in plain], na)
        locale = FileLocale(self.file, self.options, evidence)
        forms = self._decide_forms(evidence, written, locale)

        # Convert. Percent signs and two-digit years can be decided only from the values.
        values, strays = convert([cells[name] for name in forms], forms, na, rows)
        numbers = [
            column for column in unusual if column.name in forms and forms[column.name].kind == "number"
        ]
        for column in numbers:
            self.notes.notices += notations.currency_notices(column)
        revised = _with_percent(numbers, values, forms) | self._with_centuries(cells, values, forms)
        forms |= revised
        revised_values, _ = convert([cells[name] for name in revised], forms, na, rows)
        values |= revised_values
        values |= {name: column for name, column in plain.items() if name not in evidence}
        truth_columns = {name for name in forms if _are_truth_values(evidence[name])}
        values = self._narrowed(values, cells, truth_columns)

        spellings = {}
        for name, form in forms.items():
            if name in values:
                spellings[name] = form.spelling._replace(has_strays=name in strays)
                self._note_conversion(cells[name], values[name], form, strays.get(name))
        self.notes.notices += locale.notices(spellings)
        return TypedColumns(values, spellings)

    def _notations_and_units(self, columns: list[pl.Series]) -> dict[str, Spelling]:
        found = notations.find_notations(columns)
        if self.target in found:  # A target of months holds classes, since no model predicts a date.
            found[self.target] = tuple(one for one in found[self.target] if one not in notations.OF_DATES)
        written = {}
        for column in columns:
            used = found.get(column.name, ())
            unit = shared_unit(notations.rewrite(column, used), self.options.na)
            written[column.name] = Spelling(notations=used, unit=unit)
        return written

    def _may_have_decimal_commas(self, evidence: Mapping[str, ColumnEvidence]) -> bool:
        shows_commas = any(one.only_comma or one.either_mark for one in evidence.values())
        return shows_commas or self.options.decimal == "," or self.file.separator == ";"

    def _decide_forms(
        self, evidence: Mapping[str, ColumnEvidence], written: Mapping[str, Spelling], locale: FileLocale
    ) -> Forms:
        """The forms of all the columns but those of categories."""
        kinds = {name: self._decide_kind(name, one) for name, one in evidence.items()}
        return {
            name: ColumnForm(kind, locale.spelling(name, kind, written.get(name, Spelling())))
            for name, kind in kinds.items()
            if kind != "category"
        }

    def _decide_kind(self, name: str, evidence: ColumnEvidence) -> Kind:
        if name in self.fixed:  # Only those that are fixed as numbers come here.
            if evidence.cells and not (evidence.numbers or evidence.truths):
                raise ValueError(f"Column {quoted(name)} must hold numbers, but it has none.")
            return "number"
        enough = _MOST_CELLS * evidence.cells
        has_few_words = evidence.distinct_numbers > _MANY_NUMBERS and evidence.distinct_words <= _FEW_WORDS
        if evidence.numbers >= enough or has_few_words or evidence.truths == evidence.cells:
            return "number"
        if evidence.dates >= max(enough, evidence.durations):
            return "date"
        if evidence.durations >= enough:
            return "duration"
        if 2 * evidence.numbers >= evidence.cells:
            self.notes.notices.append(
                f"Column {quoted(name)} mixes numbers and words, so it is read as categories. To make the "
                "words missing, give " + NUMERIC + "."
            )
        return "category"

    def _with_centuries(
        self, cells: Mapping[str, pl.Series], values: Mapping[str, pl.Series], forms: Forms
    ) -> Forms:
        """The forms of the columns whose two-digit years may not lie in the usual hundred."""
        if self.options.first_year:
            return {}
        revised = {}
        for name, (kind, spelling) in forms.items():
            if kind != "date":
                continue
            years = centuries.short_years(values[name], cells[name])
            if len(years):
                first_year = centuries.first_year(years)
                self.notes.notices.append(centuries.notice(name, years, first_year))
                revised[name] = ColumnForm(kind, spelling._replace(first_year=first_year))
        return revised

    def _narrowed(
        self, values: dict[str, pl.Series], cells: Mapping[str, pl.Series], truth_columns: Collection[str]
    ) -> dict[str, pl.Series]:
        """Whole numbers as integers and days as dates. Codes that only look like numbers are left out."""
        narrowed = dict(values)
        floats = []
        for name, column in values.items():
            dtype = type(column.dtype)  # Comparing classes is much quicker than comparing Polars' types.
            if dtype is pl.Float64:
                floats.append(column)
            elif dtype is pl.Datetime and (column.dt.truncate("1d") == column).all():
                narrowed[name] = column.cast(pl.Date)
        whole = whole_columns(floats)
        if not whole:
            return narrowed
        codes = []
        for column, is_code in zip(whole, are_codes([cells[one.name] for one in whole]), strict=True):
            if is_code and column.name not in self.fixed:
                codes.append(column.name)
                del narrowed[column.name]
            elif not (np.abs(column.to_numpy()) > _LARGEST_EXACT_WHOLE).any():
                narrowed[column.name] = column.cast(pl.Boolean if column.name in truth_columns else pl.Int64)
        if codes:
            finding = f"Read {listed(codes)} as codes, for their leading zeros or their length."
            self.notes.notices.append(f"{finding} For numbers, give " + NUMERIC + ".")
        return narrowed

    def _note_conversion(
        self, cells: pl.Series, values: pl.Series, form: ColumnForm, strays: StrayCells | None
    ) -> None:
        examples = notations.notice(cells, values, form.spelling.notations)
        if examples:
            self.notes.add_change(examples)
        name = quoted(cells.name)
        findings = []
        if form.spelling.unit:
            findings.append(f"Read column {name} as numbers in {quoted(form.spelling.unit)}.")
        if form.spelling.percent == "implied":
            findings.append(
                f"Read the numbers with no % sign in column {name} as percentages, like the rest."
            )
        self.notes.notices += [f"{finding} For labels, give " + CATEGORICAL + "." for finding in findings]
        if strays:
            self.notes.warnings.append(strays.warning(cells.name, form.kind) + _ADVICE_FOR_STRAYS)


def _with_percent(columns: list[pl.Series], values: Mapping[str, pl.Series], forms: Forms) -> Forms:
    """The forms of the columns that have percent signs."""
    revised = {}
    for column in percentages.with_signs(columns):
        kind, spelling = forms[column.name]
        percent = percentages.judge_signs(values[column.name], column)
        revised[column.name] = ColumnForm(kind, spelling._replace(percent=percent))
    return revised


def _are_truth_values(evidence: ColumnEvidence) -> bool:
    return evidence.truths > 0 and evidence.truths >= _MOST_CELLS * evidence.cells
