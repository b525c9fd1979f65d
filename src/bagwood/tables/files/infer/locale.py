"""Settle each column's decimal mark and order of dates.

What the user says comes first, then what the column shows, then what the file's other columns show,
then what the training file did. What is still open after that is asked, or assumed and told.
"""

from collections import defaultdict
from collections.abc import Mapping

from bagwood.tables.files.infer.evidence import Clues
from bagwood.tables.files.options import FileOptions, listed, quoted
from bagwood.tables.files.read.opening import OpenFile
from bagwood.tables.parse_settings import DateOrder, DecimalMark, Spelling
from bagwood.tables.values import Kind

# Spreadsheets separate by semicolons where the comma marks decimals.
_USUAL_MARK: dict[str | None, DecimalMark] = {",": ".", ";": ","}


class Habits:
    """How one file writes numbers and dates."""

    def __init__(self, file: OpenFile, options: FileOptions, clues: Mapping[str, Clues]) -> None:
        self._file, self._options, self._clues = file, options, clues
        marks = {one.decimal for one in clues.values() if 2 * one.numbers > one.cells} - {None}
        orders = {one.date_order for one in clues.values() if 2 * one.dates > one.cells} - {None}
        self._decimal = marks.pop() if len(marks) == 1 else None
        self._order = orders.pop() if len(orders) == 1 else None

    def spelling(self, name: str, kind: Kind, trained: Spelling) -> Spelling:
        """`trained`, with the decimal mark or the order of dates that this file has."""
        clues = self._clues.get(name, Clues())
        if kind == "date":
            order = self._date_order(name, clues, trained.date_order)
            return trained._replace(
                date_order=order, first_year=self._options.first_year or trained.first_year
            )
        mark = self._decimal_mark(name, clues, trained.decimal) if kind == "number" else None
        return trained._replace(decimal=mark)

    def _date_order(self, name: str, clues: Clues, trained: DateOrder | None) -> DateOrder | None:
        order = self._options.date_order or clues.date_order or self._order or trained
        if order or not clues.either_order:
            return order
        if "." in clues.either_order[:3]:  # Nobody puts the month first in a date with points.
            return "dmy"
        raise ValueError(
            f"Column {quoted(name)} holds dates such as {quoted(clues.either_order)}, in which the day or "
            "the month may come first. Add --date-order dmy or --date-order mdy."
        )

    def _decimal_mark(self, name: str, clues: Clues, trained: DecimalMark | None) -> DecimalMark | None:
        is_open_comma = "," in (clues.either_mark or "")
        if self._file.format == "workbook" and not (clues.only_comma or is_open_comma):
            # A cell that is a number comes with a point. Only text can hold 1.234 and mean a thousand.
            return "," if self._decimal == "," and not clues.only_point else "."
        if self._file.separator == "," and clues.either_mark and not is_open_comma:
            trained = None  # Between commas, 1.500 is one and a half whatever the training file did.
        mark = self._options.decimal or clues.decimal or self._decimal or trained
        if mark or not clues.either_mark:
            return mark
        if not is_open_comma:
            return "."
        if self._file.separator in _USUAL_MARK:
            return _USUAL_MARK[self._file.separator]
        raise ValueError(
            f"Column {quoted(name)} holds numbers such as {quoted(clues.either_mark)}, in which the comma "
            "may mark decimals or thousands. Add --decimal ',' or --decimal '.'"
        )

    def notices(self, spellings: Mapping[str, Spelling]) -> list[str]:
        """The choices that a reader might not expect."""
        told = defaultdict(list)
        for name, spelling in spellings.items():
            clues = self._clues.get(name, Clues())
            was_assumed = clues.either_mark and not (clues.decimal or self._decimal)
            if (
                spelling.date_order
                and (clues.date_order or clues.either_order)
                and not self._options.date_order
            ):
                told[f"dates in the order {spelling.date_order}", "--date-order"].append(name)
            elif spelling.decimal and not self._options.decimal and (was_assumed or spelling.decimal == ","):
                told[f"{spelling.decimal!r} as the decimal mark", "--decimal"].append(name)
        return [
            f"Read {listed(names, 3)} with {what}. For another, give {option}."
            for (what, option), names in told.items()
        ]
