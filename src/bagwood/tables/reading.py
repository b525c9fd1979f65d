"""How a training file's text was read. A schema keeps it, so that later files are read the same way.

The command's options import this module, so it loads no library.
"""

import dataclasses
from typing import Any, Literal, NamedTuple, get_args

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]


class Spelling(NamedTuple):
    """How one column's values are written. None is what nothing has settled."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    has_strays: bool = False  # words among its numbers or dates, which were read as gaps
    keeps_case: bool = False  # 'a' and 'A' are different levels
    unit: str | None = None  # what follows each number, such as mm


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
    spellings: dict[str, Spelling] = dataclasses.field(default_factory=dict)  # bar the default ones
    error: float | None = None  # the model's honest error on the file, to tell one that is too good

    def spelling(self, name: str | None) -> Spelling:
        return self.spellings.get(name or "", Spelling())

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"spellings": {name: one._asdict() for name, one in self.spellings.items()}}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Reading":
        spellings = {name: Spelling(**one) for name, one in stored["spellings"].items()}
        reading = dataclasses.replace(cls(**stored), spellings=spellings)
        names = (
            reading.target,
            reading.weights,
            reading.groups,
            reading.encoding,
            reading.sheet,
        )
        is_sound = (
            all(isinstance(name, str | None) for name in names)
            and isinstance(reading.na, list)
            and all(isinstance(text, str) for text in [*reading.na, *reading.dropped.values()])
            and type(reading.width) is int
            and isinstance(reading.error, float | None)
            and (reading.separator is None or is_separator(reading.separator))
            and all(
                one.decimal in (None, *get_args(DecimalMark))
                and isinstance(one.unit, str | None)
                and one.date_order in (None, *get_args(DateOrder))
                for one in spellings.values()
            )
        )
        if not is_sound:
            raise ValueError("its record of how the training file was read is wrong")
        return reading


def is_separator(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n'
