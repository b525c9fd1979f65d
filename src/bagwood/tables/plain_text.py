"""The plainest numbers and dates, which are all that a frame's text is read as. Files have more rules."""

import datetime
import math
import re
from collections.abc import Sequence
from typing import Any

from bagwood.tables.values import Kind, kind_of

# How Dask spells a column of booleans with missing values.
TRUTHS = {"False": False, "True": True}

# A leading zero marks a code, such as 007.
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_TIME = r"[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
_ZONE = r"Z|[-+][0-9]{2}(?::?[0-9]{2})?"
_DATE = re.compile(rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}(?:[T ]{_TIME}(?:{_ZONE})?)?")
# Longer runs of digits are codes too: as floats, two of them could become one.
_LARGEST_EXACT = 2**53


def is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def _read_number(text: str) -> float | None:
    number = float(text)
    is_long_code = abs(number) >= _LARGEST_EXACT and text.lstrip("+-").isdigit()
    return None if is_long_code or math.isinf(number) else number


def _read_date(text: str) -> datetime.datetime | None:
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:  # no such day
        return None


def read_plain(cell: Any) -> Any:
    """The number or the date that a text spells, or None if it is blank. Any other cell is kept."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if not text:
        return None
    value: Any = None
    if _DATE.fullmatch(text):
        value = _read_date(text)
    elif _NUMBER.fullmatch(text):
        value = _read_number(text)
    return cell if value is None else value


def read_as(cell: Any, kind: Kind) -> Any:
    """`read_plain` for a column whose kind is known. Among numbers, True and False are read too."""
    if kind == "number" and isinstance(cell, str) and cell in TRUTHS:
        return TRUTHS[cell]
    return read_plain(cell)


def plain_kind(cells: Sequence[Any]) -> Kind | None:
    """The kind of a column's distinct cells, if all the filled ones are numbers, or all dates."""
    kinds = set()
    for cell in cells:
        value = read_plain(cell)
        if isinstance(value, str):
            return None
        if value is not None:
            kinds.add(kind_of(value))
    return kinds.pop() if kinds in ({"number"}, {"date"}) else None
