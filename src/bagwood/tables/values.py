"""The kinds of column, and what a single Python value counts as."""

import datetime
import decimal
import math
import numbers
from typing import Any, Literal

import numpy as np

from bagwood.runtime.arrays import Array

Kind = Literal["number", "category", "date", "duration"]
Level = str | int | float
# What a message says that a column of each kind holds.
HELD = {"number": "numbers", "category": "categories", "date": "dates", "duration": "times"}

_EPOCH = datetime.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.UTC)
# Both are rounded down: to below the largest float32, and to dates whose microseconds fit 64 bits.
_MAX_FLOAT32 = 1e38
_MAX_DATE_SECONDS = 1e12
_KIND_OF_COMMON_TYPE: dict[type, Kind] = {
    str: "category",
    float: "number",
    int: "number",
    datetime.datetime: "date",
}


def is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves. pandas' NA refuses to be true or false, so it is known by name.
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (value != value) is True
        or (isinstance(value, np.generic) and bool(value != value))
    )


def _is_period(value: Any) -> bool:
    """pandas' span of time, such as a month. It counts as its first moment."""
    return type(value).__name__ == "Period"


def kind_of(value: Any) -> Kind:
    kind = _KIND_OF_COMMON_TYPE.get(type(value))
    if kind:
        return kind
    if isinstance(value, str):
        return "category"
    if isinstance(value, datetime.timedelta | datetime.time | np.timedelta64):
        return "duration"
    if isinstance(value, datetime.date | np.datetime64) or _is_period(value):
        return "date"
    return "number" if isinstance(value, numbers.Real | decimal.Decimal | np.bool_) else "category"


def seconds(times: Array) -> Array:
    """NumPy dates as seconds since 1970, or durations as seconds. Their unit does not matter."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    result = whole.view(np.int64).astype(np.float64)
    if np.datetime_data(times.dtype)[0] in ("ms", "us", "ns"):
        result += (times - whole) / np.timedelta64(1, "s")
    result[np.isnat(times)] = np.nan
    return result


def _in_seconds(span: datetime.timedelta) -> float:
    """In the two steps of `seconds`, so that a time has the same bits however it was held."""
    return float(span.days * 86_400 + span.seconds) + span.microseconds / 1e6


def as_number(value: Any) -> float:
    """A number, date or duration as a float. A date with a time zone is taken in UTC."""
    if type(value) is float:
        return value
    if type(value) is datetime.datetime:
        return _in_seconds(value - (_EPOCH if value.tzinfo is None else _UTC_EPOCH))
    if _is_period(value):
        value = value.to_timestamp()
    if hasattr(value, "to_numpy"):  # pandas' scalars, which can hold nanoseconds
        value = value.to_numpy()
    elif isinstance(value, datetime.datetime):
        value = value.replace(tzinfo=None) - _EPOCH - (value.utcoffset() or datetime.timedelta())
    elif isinstance(value, datetime.date):
        value = value - _EPOCH.date()
    elif isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value, tzinfo=None) - _EPOCH
    if isinstance(value, datetime.timedelta):
        return _in_seconds(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(seconds(np.array([value]))[0])
    return float(value)


def zone_name(zone: Any) -> str | None:
    return None if zone is None else str(zone)


def as_level(value: Any) -> Level:
    """The plain value by which a level is matched and stored: 1, 1.0 and True are one level."""
    if type(value) in (str, int, bool):
        return value
    kind = kind_of(value)
    if kind == "category" or _is_period(value):
        return str(value)
    if kind != "number":
        return describe(as_number(value), kind)
    is_whole = math.isfinite(value) and value == int(value)
    return int(value) if is_whole else float(value)


def roughly(level: Level) -> Level:
    """A level as float32 would hold it."""
    fits_float32 = isinstance(level, float) and abs(level) < _MAX_FLOAT32
    return float(np.float32(level)) if fits_float32 else level


def describe(number: float, kind: Kind) -> str:
    """A column's value as a person would write it."""
    if kind == "date" and abs(number) < _MAX_DATE_SECONDS:
        in_full = str(np.datetime64(round(number * 1e6), "us"))
        return in_full.rstrip("0").removesuffix(".").removesuffix("T00:00:00")
    return f"{number:.15g} s" if kind == "duration" else f"{number:.15g}"
