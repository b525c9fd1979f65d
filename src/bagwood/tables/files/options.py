"""What a user may say about a file, and what they are told in return."""

import codecs
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.parse_settings import FIRST_YEARS, DateOrder, DecimalMark, is_separator

Task = Literal["classification", "regression", "survival"]

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}
_LONGEST_QUOTE = 60

# The arguments that several messages name. Those that take a list show it.
CATEGORICAL = argument("categorical", in_python="categorical=[...]")
NUMERIC = argument("numeric", in_python="numeric=[...]")


@dataclasses.dataclass
class FileOptions:
    """Each of these settles something that is otherwise worked out from the file."""

    header: bool | None = None
    header_row: int | None = None  # counted from 1
    sheet: str | int | Sequence[str | int] | None = None  # by name, or by number from 1
    all_sheets: bool = False
    separator: str | None = None
    encoding: str | None = None
    na: Sequence[str] = ()
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    first_year: int | None = None  # the earliest that a two-digit year stands for
    keep_case: bool = False
    keep_totals: bool = False

    @property
    def sheets(self) -> list[str]:
        if self.sheet is None:
            return []
        return list(map(str, self.sheet)) if isinstance(self.sheet, list | tuple) else [str(self.sheet)]

    def __post_init__(self) -> None:
        if self.all_sheets and self.sheets:
            raise ArgumentError(
                "Give ", argument("sheet"), " or ", argument("all_sheets", True), ", not both."
            )
        na = [self.na] if isinstance(self.na, str) else self.na
        self.na = [str(word).strip() for word in na]
        if self.separator is not None:
            self.separator = _as_separator(self.separator)
        if self.encoding is not None:
            self.encoding = _as_codec_name(self.encoding)
        _check_choice("decimal", self.decimal, get_args(DecimalMark))
        _check_choice("date_order", self.date_order, get_args(DateOrder))
        if self.first_year is not None and self.first_year not in FIRST_YEARS:
            raise ArgumentError(
                argument("first_year"), f" must be a year such as 1930, not {self.first_year!r}."
            )
        if self.header_row is not None and (self.header_row < 1 or self.header is False):
            raise ArgumentError(
                argument("header_row"),
                " counts from 1, and does not go with ",
                argument("header", False),
                ".",
            )


def _as_separator(given: str) -> str:
    separator = _NAMED_SEPARATORS.get(given.lower(), given)
    if not is_separator(separator):
        raise ArgumentError(argument("separator"), f" must be one ASCII character or 'tab', not {given!r}.")
    return separator


def _as_codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)  # Unlike `codecs.lookup`, this refuses a codec that is not for text.
    except LookupError:
        raise ArgumentError(
            argument("encoding"), f" {encoding!r} is unknown. Usual ones are utf-8, cp1252 and gb18030."
        ) from None
    return codecs.lookup(encoding).name


def _check_choice(name: str, value: str | None, allowed: Sequence[str]) -> None:
    if value is not None and value not in allowed:
        raise ArgumentError(argument(name), f" must be one of {listed(allowed)}, not {value!r}.")


@dataclasses.dataclass(frozen=True)
class Roles:
    """What the user says of the columns. One named as categorical or numeric is always kept."""

    target: str | None = None
    task: Task | None = None
    event: str | None = None  # With it, the target is a time.
    positive: str | None = None  # the value that means the event, or the class that a threshold is for
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    groups: str | None = None
    weights: str | None = None
    # The prediction may only rise, or only fall, with these.
    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()


@dataclasses.dataclass
class Notes:
    """Notices say what was decided. Warnings say what may make the result wrong."""

    notices: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)
    changes: list[str] = dataclasses.field(default_factory=list)  # a subset of the notices

    def add_change(self, notice: str) -> None:
        """A notice that rows were left out or values rewritten. `read_table` logs only these."""
        self.notices.append(notice)
        self.changes.append(notice)


def quoted(value: object) -> str:
    """A value as text in quotes, cut short if it is long."""
    text = str(value)
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - 3] + "..."
    return repr(text)


def listed(values: Iterable[object], most: int = 5) -> str:
    """The first few values, each `quoted`, and how many more there are."""
    items = list(values)
    n_more = len(items) - most
    shown = ", ".join(map(quoted, items[:most]))
    return f"{shown} and {n_more:,} more" if n_more > 0 else shown


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
