"""Warn of numbers that look like codes for a missing value, as -200 and 9999 do."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import argument
from bagwood.tables.files.options import listed

_LOW_CODE = re.compile(r"-(9+(\.9+)?|[1-9]00+|(7|8)\3+|32768)")
_HIGH_CODE = re.compile(r"99+(\.9+)?")
_FIRST_ROWS = 1000
_FEWEST_OTHER_VALUES = 3


def warn_of_codes(columns: Iterable[pl.Series]) -> list[str]:
    """A warning for each round value that stands apart at one end of some columns."""
    names_by_code = defaultdict(list)
    for column in columns:
        if column.dtype.is_numeric() and column.null_count() < len(column):
            for code in _find_codes(column):
                names_by_code[code].append(column.name)
    return [
        f"The value {code} stands apart in {listed(names)}, and may be a code for missing. If so, add "
        + argument("na", [code])
        + "."
        for code, names in names_by_code.items()
    ]


def _find_codes(column: pl.Series) -> list[str]:
    codes = []
    for end, pattern in (column.min(), _LOW_CODE), (column.max(), _HIGH_CODE):
        code = format(end, ".7g")
        if not pattern.fullmatch(code):
            continue
        values = column.drop_nulls().cast(pl.Float64).to_numpy()
        if _stands_apart(values, values.min() if pattern is _LOW_CODE else values.max()):
            codes.append(code)
    return codes


def _stands_apart(values: Array, end: float) -> bool:
    rest = values[values != end]
    if len(np.unique(rest[:_FIRST_ROWS])) < _FEWEST_OTHER_VALUES:
        return False
    distance = np.abs(rest - end).min()
    spread = np.ptp(rest)
    if distance > 3 * spread:
        return True
    is_repeated = len(values) - len(rest) > 1
    is_only_negative = end < 0 <= rest.min()
    return bool(is_repeated and (distance > spread or is_only_negative))
