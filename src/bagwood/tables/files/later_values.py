"""Parse a later file's numbers, dates and durations. Training fixed each column's kind, but not its form."""

from collections.abc import Container, Mapping
from typing import NamedTuple

import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.infer.evidence import gather_evidence
from bagwood.tables.files.infer.locale import FileLocale, refuse_points_of_thousands
from bagwood.tables.files.options import FileOptions, quoted
from bagwood.tables.files.parse import notations, percentages
from bagwood.tables.files.parse.column_batches import stack
from bagwood.tables.files.parse.columns import ColumnForm, StrayCells, convert, in_usual_form
from bagwood.tables.files.read.named_columns import OpenFile
from bagwood.tables.parse_settings import Reading, Spelling
from bagwood.tables.values import HELD, Kind

TIME_WITH_ZONE = r"(?i):\d\d.*(?:z|utc|gmt|[-+]\d\d:?(?:\d\d)?)\s*$"
_LONGEST_MISSING_WORD = 60  # that a message suggests


class ParsedColumns(NamedTuple):
    """Each is by the column's name."""

    values: dict[str, pl.Series]
    strays: dict[str, StrayCells]
    spellings: dict[str, Spelling]


class LaterValueParser:
    """Parses one file, a block at a time. `zoned` are the columns that had a time zone in training."""

    def __init__(
        self,
        file: OpenFile,
        options: FileOptions,
        reading: Reading,
        kinds: Mapping[str, Kind],
        zoned: Container[str],
    ) -> None:
        self._file = file
        self._options = options
        self._reading = reading
        self._kinds = kinds
        self._zoned = zoned
        self._spellings: dict[str, Spelling] = {}  # settled by the first block that has rows
        self._strays: dict[str, StrayCells] = {}
        self._notation_notices: dict[str, str] = {}

    def notices(self) -> list[str]:
        return list(self._notation_notices.values())

    def warnings(self) -> list[str]:
        return [strays.warning(name, self._kinds[name]) for name, strays in self._strays.items()]

    def parse(self, columns: list[pl.Series], rows: Array) -> ParsedColumns:
        self._settle_spellings(columns)
        na = self._options.na
        names = [column.name for column in columns]
        forms = {name: ColumnForm(self._kinds[name], self.spelling(name)) for name in names}
        values, strays = convert(columns, forms, na, rows)
        # A stray cell may be in a notation that training did not use.
        retried = [column for column in columns if column.name in strays and self._may_retry(column.name)]
        for column in retried:
            kind, spelling = forms[column.name]
            widened = spelling._replace(notations=notations.for_later_cells(kind, spelling))
            forms[column.name] = ColumnForm(kind, widened)
            del strays[column.name]
        retried_values, retried_strays = convert(retried, forms, na, rows)
        spellings = {name: form.spelling for name, form in forms.items()}
        return ParsedColumns(values | retried_values, strays | retried_strays, spellings)

    def parse_and_check(self, columns: list[pl.Series], rows: Array) -> dict[str, pl.Series]:
        """The values. Cells that do not fit the training file's are refused, or kept for the notes."""
        values, strays, spellings = self.parse(columns, rows)
        for name, found in strays.items():
            self._add_strays(name, found)
        for column in columns:
            name = column.name
            if name in self._zoned:
                values[name] = _with_zone(values[name], column)
            if name not in self._notation_notices:
                notice = notations.notice(column, values[name], spellings[name].notations)
                if notice:
                    self._notation_notices[name] = notice
        self._check_percent_signs(columns, values, rows)
        return values

    def spelling(self, name: str) -> Spelling:
        return self._spellings.get(name) or self._reading.spelling(name)

    def _settle_spellings(self, columns: list[pl.Series]) -> None:
        """A later file may come from another program, so what it shows overrules training."""
        unsettled = [column for column in columns if column.name not in self._spellings]
        if not unsettled or unsettled[0].is_empty():
            return
        known_marks = {self._options.decimal, *(one.decimal for one in self._reading.spellings.values())}
        if known_marks == {None} and not self._reading.is_first_revision:
            refuse_points_of_thousands(unsettled, self._file, self._options)
        has_commas = "," in known_marks or stack(unsettled).str.contains(",", literal=True).any()
        # Without commas the decimal mark is certain, and only dates need evidence.
        examined = [
            in_usual_form(column, self._reading.spelling(column.name))
            for column in unsettled
            if has_commas or self._kinds[column.name] == "date"
        ]
        locale = FileLocale(self._file, self._options, gather_evidence(examined, self._options.na))
        for column in unsettled:
            name = column.name
            self._spellings[name] = locale.spelling(name, self._kinds[name], self._reading.spelling(name))

    def _may_retry(self, name: str) -> bool:
        """A model of the first revision may have learnt such cells as missing values."""
        return not (self._reading.is_first_revision and self._reading.spelling(name).has_strays)

    def _add_strays(self, name: str, found: StrayCells) -> None:
        if not self._reading.spelling(name).has_strays:
            raise ArgumentError(
                f"Column {quoted(name)} held {HELD[self._kinds[name]]} in training, but row {found.row} "
                f"holds {quoted(found.text)}. If that means missing, add ",
                argument("na", [found.text[:_LONGEST_MISSING_WORD]]),
                ".",
            )
        earlier = self._strays.get(name)
        if earlier is None:
            self._strays[name] = found
        else:
            self._strays[name] = earlier._replace(n_cells=earlier.n_cells + found.n_cells)

    def _check_percent_signs(self, text: list[pl.Series], values: dict[str, pl.Series], rows: Array) -> None:
        ranges = self._reading.ranges
        columns = [column for column in text if column.name in ranges]
        for column in columns:
            if self.spelling(column.name).percent == "signed":
                percentages.refuse_missing_sign(values[column.name], column, ranges[column.name], rows)
        unsigned = [column for column in columns if not self.spelling(column.name).percent]
        for column in percentages.with_signs(unsigned):
            percentages.refuse_new_sign(column, ranges[column.name], rows)


def _with_zone(times: pl.Series, text: pl.Series) -> pl.Series:
    """Times whose text gave a zone were converted to UTC. A model that had a zone needs them marked so."""
    gives_zone = text.str.contains(TIME_WITH_ZONE)
    return times.dt.replace_time_zone("UTC") if gives_zone.filter(times.is_not_null()).all() else times
