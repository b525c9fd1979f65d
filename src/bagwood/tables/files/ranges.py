"""Remember the range of each column of numbers, and notice a later value that lies far outside it."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np
import polars as pl

from bagwood.runtime.compiling import Array
from bagwood.tables.files.options import counted, quoted

_COLUMNS_TOLD = 5


def find_ranges(columns: Iterable[pl.Series]) -> dict[str, list[float]]:
    ranges = {}
    for column in columns:
        if column.dtype.is_numeric() and column.null_count() < len(column):
            least, greatest = float(cast(float, column.min())), float(cast(float, column.max()))
            if least < greatest and math.isfinite(greatest - least):
                ranges[column.name] = [least, greatest]
    return ranges


class FarValues:
    """Counts the values that lie further outside their training range than that range is wide."""

    def __init__(self, ranges: Mapping[str, Sequence[float]]) -> None:
        self._ranges = ranges
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, features: pl.DataFrame, rows: Array) -> None:
        for column in features if features.height else []:
            if column.name in self._ranges and column.dtype.is_numeric():
                self._add_column(column, rows)

    def _add_column(self, column: pl.Series, rows: Array) -> None:
        least, greatest = self._ranges[column.name]
        width, values = greatest - least, column.cast(pl.Float64).to_numpy()
        if len(far := np.flatnonzero((values < least - width) | (values > greatest + width))):
            self._counts[column.name] += len(far)
            self._examples.setdefault(column.name, f"{values[far[0]]:g} in row {rows[far[0]]}")

    def notices(self) -> list[str]:
        told = [
            f"Column {quoted(name)} has {counted(count, 'value')} far outside its training range of "
            f"{self._ranges[name][0]:g} to {self._ranges[name][1]:g}, such as {self._examples[name]}. Check "
            "its unit."
            for name, count in self._counts.most_common(_COLUMNS_TOLD)
        ]
        if n_more := len(self._counts) - len(told):
            told.append(f"So {'has' if n_more == 1 else 'have'} {counted(n_more, 'other column')}.")
        return told
