"""Remember the range of each column of numbers, and notice a later value that lies far outside it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.files.options import counted, quoted

_COLUMNS_SHOWN = 5


def find_ranges(columns: Iterable[pl.Series]) -> dict[str, list[float]]:
    ranges = {}
    for column in columns:
        if column.dtype.is_numeric() and column.null_count() < len(column):
            least = float(cast(float, column.min()))
            greatest = float(cast(float, column.max()))
            # `FarValues` widens the range by its own width at each end, which must not overflow.
            if least < greatest and math.isfinite(3 * max(-least, greatest)):
                ranges[column.name] = [least, greatest]
    return ranges


class FarValues:
    """Counts the values that lie further outside their training range than that range is wide."""

    def __init__(self, ranges: Mapping[str, Sequence[float]]) -> None:
        self._ranges = ranges
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, columns: Mapping[str, pl.Series], rows: Array) -> None:
        names = [name for name in self._ranges if name in columns and columns[name].dtype.is_numeric()]
        if not names:
            return
        numbers = pl.DataFrame([columns[name] for name in names])
        values = numbers.cast(pl.Float64).to_numpy().T  # (n_columns, n_rows)
        ranges = np.array([self._ranges[name] for name in names])  # (n_columns, 2)
        least, greatest = ranges[:, :1], ranges[:, 1:]
        width = greatest - least
        is_far = (values < least - width) | (values > greatest + width)
        for place in np.flatnonzero(is_far.any(axis=1)):
            first = is_far[place].argmax()
            self._counts[names[place]] += int(is_far[place].sum())
            self._examples.setdefault(names[place], f"{values[place, first]:g} in row {rows[first]}")

    def notices(self) -> list[str]:
        notices = [
            f"Column {quoted(name)} has {counted(count, 'value')} far outside its training range of "
            f"{self._ranges[name][0]:g} to {self._ranges[name][1]:g}, such as {self._examples[name]}. Check "
            "its unit."
            for name, count in self._counts.most_common(_COLUMNS_SHOWN)
        ]
        n_more = len(self._counts) - len(notices)
        if n_more:
            verb = "has" if n_more == 1 else "have"
            notices.append(f"So {verb} {counted(n_more, 'other column')}.")
        return notices
