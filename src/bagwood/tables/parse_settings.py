"""How a training file's text was read. A schema keeps it, so that later files are read the same way.

The command's options import this module, so it loads no library.
"""

import dataclasses
import math
from typing import Any, Literal, NamedTuple, get_args

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
Notation = Literal[
    "limit",
    "currency",
    "dash for zero",
    "negative",
    "multiplier",
    "Chinese multiplier",
    "month",
    "month with short year",
    "Chinese time",
]
Percent = Literal["signed", "implied"]  # whether a number with no sign is a fraction or a percentage

USUAL_FIRST_YEAR = 1969  # as in POSIX: 68 is 2068, and 69 is 1969
FIRST_YEARS = range(1000, 9901)

# Revisions of the rules for reading files. The first ignores merged cells, two-row headers and totals.
_FIRST_REVISION = 1
_LATEST_REVISION = 2


class Spelling(NamedTuple):
    """How one column's values are written. None means that nothing has settled it."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    has_strays: bool = False  # words among its numbers or dates, which were read as missing
    keeps_case: bool = False  # 'a' and 'A' are different levels
    unit: str | None = None  # what follows each number, such as mm
    notations: tuple[Notation, ...] = ()
    percent: Percent | None = None
    first_year: int = USUAL_FIRST_YEAR  # of the hundred that a two-digit year may stand for


class ColumnProfile(NamedTuple):
    """How a column's values are spread, in the numbers of an aligned table."""

    bins: list[float]  # their upper ends, or levels
    counts: list[int]  # the rows in each bin, then those in none, then the missing
    typical: float | None  # the median, or the commonest level


@dataclasses.dataclass(frozen=True)
class Reading:
    """The decisions about one file. The defaults stand for a model that was fitted on no file."""

    target: str | None = None
    weights: str | None = None
    groups: str | None = None
    header: bool = True
    width: int = 0  # the file's columns, used or not
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    na: list[str] = dataclasses.field(default_factory=list)
    dropped: dict[str, str] = dataclasses.field(default_factory=dict)  # name to reason
    spellings: dict[str, Spelling] = dataclasses.field(default_factory=dict)  # except the default ones
    error: float | None = None  # the model's held-out error, to tell a later one that is too good
    # By column of numbers, [minimum, maximum].
    ranges: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    profiles: dict[str, ColumnProfile] = dataclasses.field(default_factory=dict)  # to tell later drift
    keeps_totals: bool = False
    # For survival: the column of events, and its two values.
    event: str | None = None
    event_value: str | None = None
    censored_value: str | None = None
    revision: int = _LATEST_REVISION  # so that later files are read by the training file's rules

    @property
    def is_first_revision(self) -> bool:
        return self.revision == _FIRST_REVISION

    def spelling(self, name: str | None) -> Spelling:
        return self.spellings.get(name or "", Spelling())

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "spellings": {name: one._asdict() for name, one in self.spellings.items()},
            "profiles": {name: list(one) for name, one in self.profiles.items()},
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Reading":
        spellings = {name: _spelling_from_json(one) for name, one in stored["spellings"].items()}
        revision = stored.get("revision", _FIRST_REVISION)
        profiles = {name: ColumnProfile(*one) for name, one in stored.get("profiles", {}).items()}
        reading = dataclasses.replace(
            cls(**stored), spellings=spellings, profiles=profiles, revision=revision
        )
        if not _is_valid_reading(reading):
            raise ValueError("its record of how the training file was read is wrong")
        return reading


def _spelling_from_json(stored: dict[str, Any]) -> Spelling:
    spelling = Spelling(**stored)
    return spelling._replace(notations=tuple(spelling.notations))


def _is_valid_reading(reading: Reading) -> bool:
    names = (
        reading.target,
        reading.weights,
        reading.groups,
        reading.encoding,
        reading.sheet,
        reading.event,
        reading.event_value,
        reading.censored_value,
    )
    return (
        all(isinstance(name, str | None) for name in names)
        and isinstance(reading.na, list)
        and all(isinstance(text, str) for text in [*reading.na, *reading.dropped.values()])
        and type(reading.width) is int
        and isinstance(reading.ranges, dict)
        and all(map(_is_range, reading.ranges.values()))
        and reading.revision in (_FIRST_REVISION, _LATEST_REVISION)
        and isinstance(reading.error, float | None)
        and (reading.separator is None or is_separator(reading.separator))
        and all(map(_is_valid_spelling, reading.spellings.values()))
        and all(map(_is_valid_profile, reading.profiles.values()))
    )


def _is_valid_spelling(spelling: Spelling) -> bool:
    return (
        spelling.decimal in (None, *get_args(DecimalMark))
        and isinstance(spelling.unit, str | None)
        and spelling.date_order in (None, *get_args(DateOrder))
        and all(notation in get_args(Notation) for notation in spelling.notations)
        and spelling.percent in (None, *get_args(Percent))
        and type(spelling.first_year) is int
        and spelling.first_year in FIRST_YEARS
    )


def _is_valid_profile(profile: ColumnProfile) -> bool:
    return (
        all(
            isinstance(number, float) and math.isfinite(number)
            for number in [*profile.bins, profile.typical or 0.0]
        )
        and all(type(count) is int and 0 <= count < 2**63 for count in profile.counts)
        and len(profile.counts) == len(profile.bins) + 2
        and any(profile.counts)
    )


def _is_range(ends: Any) -> bool:
    is_pair = isinstance(ends, list) and len(ends) == 2
    return is_pair and all(isinstance(end, float) and math.isfinite(end) for end in ends)


def is_separator(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n'
