"""Settle each column's decimal mark and order of dates.

What the user says comes first, then what the column shows, then what the file's other columns show,
then what the training file did. If it is still unclear, it is refused, or assumed with a notice.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import polars as pl

from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.infer.evidence import ColumnEvidence
from bagwood.tables.files.options import FileOptions, listed, quoted
from bagwood.tables.files.parse.column_batches import any_by_column, stack
from bagwood.tables.files.read.named_columns import OpenFile
from bagwood.tables.parse_settings import DateOrder, DecimalMark, Spelling
from bagwood.tables.values import Kind

# Spreadsheets separate by semicolons where the comma marks decimals.
_USUAL_MARK: dict[str | None, DecimalMark] = {",": ".", ";": ","}
_ROWS_SEARCHED = 500
_FEWEST_OF_EACH_FORM = 2
_GROUPED = r"^\s*-?[1-9]\d{0,2}\.\d{3}\s*$"
_UNGROUPED = r"^\s*-?[1-9]\d{1,2}\s*$"
_SHOWS_ITS_MARK = r"^\s*-?(\d*[.,](\d{1,2}|\d{4,})|(0|\d{4,})[.,]\d{3}|[\d.,]*[.,]\d{3}[.,]\d+)\s*$"


def refuse_points_of_thousands(columns: Sequence[pl.Series], file: OpenFile, options: FileOptions) -> None:
    """Decimals beside 20 and 623 would not all have three digits, so 1.405 may be over a thousand.

    Any cell that shows the file's decimal mark settles that.
    """
    if file.format != "text" or file.separator == "," or options.decimal or not columns:
        return
    heads = [column.head(_ROWS_SEARCHED) for column in columns]
    cells = stack(heads)
    if not len(cells) or cells.str.contains(_SHOWS_ITS_MARK).any():
        return
    are_grouped = any_by_column(cells.str.contains(_GROUPED).fill_null(False), len(heads))
    for column in itertools.compress(columns, are_grouped):
        grouped = column.filter(column.str.contains(_GROUPED))
        n_ungrouped = column.str.contains(_UNGROUPED).sum()
        if (
            min(len(grouped), n_ungrouped) >= _FEWEST_OF_EACH_FORM
            and not column.str.contains(_SHOWS_ITS_MARK).any()
        ):
            raise _unclear_mark_error(column.name, grouped[0], "point")


def _unclear_mark_error(name: str, cell: str, mark: str) -> ArgumentError:
    return ArgumentError(
        f"Column {quoted(name)} holds numbers such as {quoted(cell)}, in which the {mark} may mark decimals "
        "or thousands. Add ",
        argument("decimal", ","),
        " or ",
        argument("decimal", "."),
    )


class FileLocale:
    """How one file writes numbers and dates."""

    def __init__(self, file: OpenFile, options: FileOptions, evidence: Mapping[str, ColumnEvidence]) -> None:
        self._file = file
        self._options = options
        self._evidence = evidence
        # What the file's columns show counts only if they all agree.
        marks = {one.decimal for one in evidence.values() if 2 * one.numbers > one.cells} - {None}
        orders = {one.date_order for one in evidence.values() if 2 * one.dates > one.cells} - {None}
        self._shared_mark = marks.pop() if len(marks) == 1 else None
        self._shared_order = orders.pop() if len(orders) == 1 else None

    def spelling(self, name: str, kind: Kind, trained: Spelling) -> Spelling:
        """`trained`, with the decimal mark or the order of dates that this file has."""
        evidence = self._evidence.get(name, ColumnEvidence())
        if kind == "date":
            order = self._date_order(name, evidence, trained.date_order)
            first_year = self._options.first_year or trained.first_year
            return trained._replace(date_order=order, first_year=first_year)
        mark = self._decimal_mark(name, evidence, trained.decimal) if kind == "number" else None
        return trained._replace(decimal=mark)

    def _date_order(self, name: str, evidence: ColumnEvidence, trained: DateOrder | None) -> DateOrder | None:
        order = self._options.date_order or evidence.date_order or self._shared_order or trained
        if order or not evidence.either_order:
            return order
        if "." in evidence.either_order[:3]:  # Nobody puts the month first in a date with points.
            return "dmy"
        raise ArgumentError(
            f"Column {quoted(name)} holds dates such as {quoted(evidence.either_order)}, in which the day or "
            "the month may come first. Add ",
            argument("date_order", "dmy"),
            " or ",
            argument("date_order", "mdy"),
            ".",
        )

    def _decimal_mark(
        self, name: str, evidence: ColumnEvidence, trained: DecimalMark | None
    ) -> DecimalMark | None:
        has_unclear_comma = "," in (evidence.either_mark or "")
        has_commas = evidence.only_comma or has_unclear_comma
        if self._file.format == "workbook" and not has_commas:
            # A cell that is a number comes with a point. Only text can hold 1.234 and mean a thousand.
            return "," if self._shared_mark == "," and not evidence.only_point else "."
        if self._file.separator == "," and evidence.either_mark and not has_unclear_comma:
            trained = None  # Between commas, 1.500 is one and a half whatever the training file did.
        mark = self._options.decimal or evidence.decimal or self._shared_mark or trained
        if mark or not evidence.either_mark:
            return mark
        if not has_unclear_comma:
            return "."
        if self._file.separator in _USUAL_MARK:
            return _USUAL_MARK[self._file.separator]
        raise _unclear_mark_error(name, evidence.either_mark, "comma")

    def notices(self, spellings: Mapping[str, Spelling]) -> list[str]:
        """The choices that a user might not expect."""
        names_by_choice = defaultdict(list)
        for name, spelling in spellings.items():
            evidence = self._evidence.get(name, ColumnEvidence())
            if self._is_order_notable(spelling, evidence):
                names_by_choice[f"dates in the order {spelling.date_order}", "date_order"].append(name)
            elif self._is_mark_notable(spelling, evidence):
                names_by_choice[f"{spelling.decimal!r} as the decimal mark", "decimal"].append(name)
        return [
            f"Read {listed(names, 3)} with {choice}. For another, give " + argument(option) + "."
            for (choice, option), names in names_by_choice.items()
        ]

    def _is_order_notable(self, spelling: Spelling, evidence: ColumnEvidence) -> bool:
        if self._options.date_order or not spelling.date_order:
            return False
        return bool(evidence.date_order or evidence.either_order)

    def _is_mark_notable(self, spelling: Spelling, evidence: ColumnEvidence) -> bool:
        if self._options.decimal or not spelling.decimal:
            return False
        was_assumed = bool(evidence.either_mark) and not evidence.decimal and not self._shared_mark
        return was_assumed or spelling.decimal == ","
