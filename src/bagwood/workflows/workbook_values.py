"""Which cells of text a workbook of predictions holds as numbers or dates. None may change its meaning."""

import dataclasses
from collections.abc import Callable

import numpy as np
import polars as pl

from bagwood.tables.files.infer.column_types import ColumnTyper
from bagwood.tables.files.later_values import TIME_WITH_ZONE
from bagwood.tables.files.options import FileOptions, Notes
from bagwood.tables.files.parse.columns import ColumnForm, convert
from bagwood.tables.files.read.named_columns import OpenFile
from bagwood.tables.files.read.several import DECIMAL_COMMA
from bagwood.tables.parse_settings import Spelling
from bagwood.tables.schema import Schema
from bagwood.tables.values import Kind
from bagwood.workflows.predict_file import reason_columns

# Notations that a number shows without loss.
_NOTATIONS_OF_AMOUNTS = {"currency", "negative", "dash for zero"}
_DECIMAL_POINT = r"\.(\d{1,2}|\d{4,})\b|\b0\.\d"
_CURRENCY = r"\p{Sc}|[A-Z]{3}"
_MORE_DIGITS_THAN_EXCEL_KEEPS = r"^\D*\d{16}"
_LIKE_A_CODE = r"^\s*\+|\dE\d"  # as a telephone number, or 12E10


@dataclasses.dataclass(frozen=True, kw_only=True)
class WorkbookValues:
    schema: Schema  # the model's
    spellings: Callable[[], dict[str, Spelling]]  # by which the model read its columns; known only afterwards
    n_copied: int  # the leading columns, which are as the file has them
    file: OpenFile | None
    options: FileOptions

    def __call__(self, table: pl.DataFrame) -> dict[int, pl.Series]:
        kinds = dict(zip(self.schema.display_names, self.schema.kinds, strict=True))
        spellings = self.spellings()
        texts = {place: table.to_series(place) for place in range(self.n_copied)}
        texts = {place: text for place, text in texts.items() if text.dtype == pl.String}
        has_commas = any(one.decimal == "," for one in spellings.values()) or any(
            text.str.contains(DECIMAL_COMMA).any() for text in texts.values()
        )
        found = {}
        for place, text in texts.items():
            if text.name in kinds:
                values = _parse_feature(text, kinds[text.name], spellings.get(text.name, Spelling()))
            else:
                values = self._parse_other(text, has_commas)
            if values is not None:
                found[place] = values
        numeric = [name for name, kind in kinds.items() if kind == "number"]
        answers = set(table.columns[self.n_copied :])
        for reason, value, _ in map(reason_columns, range(len(kinds))):
            if value in answers:
                numbers = table[value].cast(pl.Float64, strict=False)
                found[table.get_column_index(value)] = numbers.set(
                    ~table[reason].is_in(numeric).fill_null(False), None
                )
        return found

    def _parse_other(self, text: pl.Series, has_commas: bool) -> pl.Series | None:
        """A column that the model does not read. `has_commas` says that some column has decimal commas."""
        assert self.file is not None
        options = dataclasses.replace(self.options, na=())
        if has_commas and self.file.format == "text" and not text.str.contains(_DECIMAL_POINT).any():
            options.decimal = options.decimal or ","
        typer = ColumnTyper(file=self.file, options=options, fixed={}, notes=Notes())
        try:
            typed, spellings = typer.type_columns([text], np.arange(len(text)))
        except ValueError:  # It can be read in two ways.
            return None
        values = typed[text.name]
        if values.dtype in (pl.Date, pl.Datetime):
            return None if text.str.contains(TIME_WITH_ZONE).any() else values
        if not values.dtype.is_numeric():
            return _as_truths(text)
        return (
            None
            if _loses_marks(text, spellings.get(text.name, Spelling())) or _may_be_codes(text, values)
            else values
        )


def _parse_feature(text: pl.Series, kind: Kind, spelling: Spelling) -> pl.Series | None:
    """Just as the model read it."""
    if kind in ("category", "duration"):
        return None
    converted, _ = convert([text], {text.name: ColumnForm(kind, spelling)}, (), np.arange(len(text)))
    values = converted[text.name]
    if kind == "date":
        has_times = (values.dt.truncate("1d") != values).any()
        return (
            None
            if text.str.contains(TIME_WITH_ZONE).any()
            else values.cast(values.dtype if has_times else pl.Date)
        )
    if not text.str.contains(r"\d").any():
        return _as_truths(text)
    return None if _loses_marks(text, spelling) else values


def _as_truths(text: pl.Series) -> pl.Series | None:
    words = text.str.to_lowercase()
    return words == "true" if words.drop_nulls().is_in(["true", "false"]).all() else None


def _loses_marks(text: pl.Series, spelling: Spelling) -> bool:
    has_other_notations = not _NOTATIONS_OF_AMOUNTS.issuperset(spelling.notations)
    n_currencies = text.str.extract(_CURRENCY, 0).drop_nulls().n_unique()
    is_too_long = text.str.contains(_MORE_DIGITS_THAN_EXCEL_KEEPS).any()
    return bool(spelling.unit or spelling.percent or has_other_notations or n_currencies > 1 or is_too_long)


def _may_be_codes(text: pl.Series, values: pl.Series) -> bool:
    """As where 1.1 and 1.10 both occur."""
    is_number = values.is_not_null()
    would_merge = values.drop_nulls().n_unique() < text.filter(is_number).str.strip_chars().n_unique()
    return would_merge or text.str.contains(_LIKE_A_CODE).any()
