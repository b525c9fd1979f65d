"""What a user may say about a file, and what they are told in return."""

import codecs
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from bagwood.tables.parse_settings import FIRST_YEARS, DateOrder, DecimalMark, is_separator

Task = Literal["classification", "regression"]

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}


@dataclasses.dataclass
class FileOptions:
    """Each of these settles something that is otherwise worked out from the file."""

    header: bool | None = None
    header_row: int | None = None  # counted from 1
    sheet: str | int | None = None  # a name, or a number counted from 1
    separator: str | None = None
    encoding: str | None = None
    na: Sequence[str] = ()
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    first_year: int | None = None  # of the hundred that a two-digit year may stand for
    keep_case: bool = False
    keep_totals: bool = False

    def __post_init__(self) -> None:
        self.na = [str(word).strip() for word in ([self.na] if isinstance(self.na, str) else self.na)]
        if self.separator is not None:
            self.separator = _NAMED_SEPARATORS.get(self.separator.lower(), self.separator)
            if not is_separator(self.separator):
                raise ValueError(f"--separator must be one ASCII character or 'tab', not {self.separator!r}.")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise ValueError(
                    f"--encoding {self.encoding!r} is unknown. Usual ones are utf-8, cp1252 and gb18030."
                ) from None
            self.encoding = codecs.lookup(self.encoding).name
        for name, value, allowed in (
            ("decimal", self.decimal, get_args(DecimalMark)),
            ("date-order", self.date_order, get_args(DateOrder)),
        ):
            if value not in (None, *allowed):
                raise ValueError(f"--{name} must be one of {listed(allowed)}, not {value!r}.")
        if self.first_year is not None and self.first_year not in FIRST_YEARS:
            raise ValueError(f"--first-year must be a year such as 1930, not {self.first_year!r}.")
        if self.header_row is not None and (self.header_row < 1 or self.header is False):
            raise ValueError("--header-row counts from 1, and does not go with --no-header.")


@dataclasses.dataclass(frozen=True)
class Roles:
    """What the user says of the columns. One named as categorical or numeric is always kept."""

    target: str | None = None
    task: Task | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    groups: str | None = None
    weights: str | None = None


@dataclasses.dataclass
class Notes:
    """Notices say what was decided. Warnings say what may make the answer wrong."""

    notices: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    changes: list[str] = dataclasses.field(default_factory=list)  # the notices of rows or values that changed

    def tell_change(self, notice: str) -> None:
        self.notices.append(notice)
        self.changes.append(notice)


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Iterable[object], most: int = 5) -> str:
    items = list(values)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(quoted, items[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
