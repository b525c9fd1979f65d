"""A column's distinct training values. Filling from them keeps a count whole, and a date a date."""

import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from bagwood.models.state import State
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.sources import Distinct

# How a file holds a column of one of these types: as whole numbers of this unit.
_AS_TICKS = {"int": "int64", "date": "M8[D]", "datetime": "M8[us]", "utc": "M8[us]", "timedelta": "m8[us]"}


class SeenValues(NamedTuple):
    numbers: Array  # ascending
    values: Array  # the objects that those numbers stand for

    @classmethod
    def of(cls, column: Distinct, numbers: Array, is_category: bool) -> "SeenValues | None":
        """None for a column of floats, which can hold any prediction."""
        if not is_category and any(isinstance(value, float | np.floating) for value in column.values):
            return None
        by_code = np.empty(len(column.values) + 1)  # The last place takes the missing values' code, -1.
        by_code[column.codes] = numbers
        order = np.argsort(by_code[:-1], kind="stable")
        return cls(by_code[order], _as_objects(column.values)[order])

    def nearest(self, numbers: Array) -> Array:
        midpoints = self.numbers[:-1] / 2 + self.numbers[1:] / 2
        return self.values[np.searchsorted(midpoints, numbers)]

    def to_state(self, for_file: bool) -> State:
        values = self.values.tolist()
        stored = _store_values(values) if for_file else State({"type": "object", "values": values}, {})
        return stored.plus({}, {"numbers": self.numbers})

    @classmethod
    def from_state(cls, state: State) -> "SeenValues":
        values = _restore_values(state)
        require(len(values), "a column has no value to fill from")
        return cls(stored_array(state.arrays, "numbers", np.float64, (len(values),)), _as_objects(values))


def _as_objects(values: list[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def _type_of(value: Any) -> str:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.dtype.str
    if isinstance(value, datetime.datetime):
        return "datetime" if value.tzinfo is None else "utc"
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return "int" if abs(int(value)) < 2**63 else "long int"
    if isinstance(value, str | bool | float | np.bool_ | np.floating):
        return "object"
    named = {datetime.date: "date", datetime.timedelta: "timedelta", Decimal: "decimal"}
    return next((name for kind, name in named.items() if isinstance(value, kind)), type(value).__name__)


def _store_values(values: list[Any]) -> State:
    types = set(map(_type_of, values))
    if types <= {"object", "int", "long int"} and types != {"int"}:
        plain = [value.item() if isinstance(value, np.generic) else value for value in values]
        return State({"type": "object", "values": plain}, {})
    if types == {"decimal"}:
        return State({"type": "decimal", "values": list(map(str, values))}, {})
    name = types.pop()
    if name == "utc":
        values = [value.astimezone(datetime.UTC).replace(tzinfo=None) for value in values]
    if types or not (name in _AS_TICKS or name[1:3] in ("M8", "m8")):
        raise TypeError(f"A model file cannot hold an imputer's values such as {values[0]!r}. Use pickle.")
    # pandas' dates and durations may have nanoseconds, which Python's own cannot hold.
    if any(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0) for value in values):
        stored = _store_values([value.as_unit("ns").to_numpy() for value in values])
        return stored.plus({"type": "utc ns"}, {}) if name == "utc" else stored
    return State({"type": name}, {"ticks": np.array(values, _AS_TICKS.get(name, name)).view(np.int64)})


def _restore_values(state: State) -> list[Any]:
    name = state.header["type"]
    if name == "object":
        return list(state.header["values"])
    if name == "decimal":
        return list(map(Decimal, state.header["values"]))
    ticks = stored_array(state.arrays, "ticks", np.int64, (None,))
    if name == "utc ns":
        import pandas as pd  # No other library has such values, so the imputer was fitted with it.

        return list(pd.to_datetime(ticks, unit="ns", utc=True))
    if name not in _AS_TICKS:
        require(np.dtype(name).kind in "Mm", "a column's values have an unknown type")
        return list(ticks.view(name))
    values = ticks.view(_AS_TICKS[name]).tolist()
    return [value.replace(tzinfo=datetime.UTC) for value in values] if name == "utc" else values
