"""Derived columns that follow from a row's own cells: parts of a date, and arithmetic on two numbers.

A formula uses only arithmetic and `np.floor`, so that the export can run it on a graph's values too.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bagwood.models.auto.standardising import standardise_columns
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import TrainingTable

_SECONDS_IN_A_DAY = 86_400.0
_DAYS_IN_FOUR_YEARS = 1461.0
# The calendar is counted from 1 March 1968, so that each leap day is the last day of its year.
_DAYS_BEFORE_1970 = 671.0
_MOST_DATES = 8


def _remainder(numbers: Any, divisor: float) -> Any:
    return numbers - np.floor(numbers / divisor) * divisor


def _weekday(days: Any) -> Any:
    """From 0 on Monday. 1 January 1970 was a Thursday."""
    return _remainder(np.floor(days) + 3.0, 7.0)


def _day_of_year(days: Any) -> Any:
    """From 0 on 1 March. Every fourth year is taken for a leap year, which holds from 1901 to 2099."""
    return np.floor(_remainder(4.0 * (np.floor(days) + _DAYS_BEFORE_1970) + 3.0, _DAYS_IN_FOUR_YEARS) / 4.0)


def _day_of_month(days: Any) -> Any:
    """From 0. Counted from March, the months' lengths repeat after five months, or 153 days."""
    return np.floor(_remainder(5.0 * _day_of_year(days) + 2.0, 153.0) / 5.0)


def _time_of_day(days: Any) -> Any:
    """In minutes. Half a second is added so that rounding cannot put a whole minute into the one before."""
    return np.floor(_remainder(days, 1.0) * 1440.0 + 1 / 120)


OF_A_DATE: dict[str, Callable[..., Any]] = {
    "weekday": _weekday,
    "day of the year": _day_of_year,
    "day of the month": _day_of_month,
    "time of day": _time_of_day,
}
OF_TWO_NUMBERS: dict[str, Callable[..., Any]] = {
    "difference": np.subtract,
    "sum": np.add,
    "product": np.multiply,
    "ratio": np.divide,
}
FORMULAS = OF_A_DATE | OF_TWO_NUMBERS


class Formula(NamedTuple):
    name: str  # a key of FORMULAS
    columns: Sequence[int]
    units: Sequence[float]  # each column is first divided by its own

    @classmethod
    def from_stored(cls, stored: list[Any], schema: Schema) -> "Formula":
        name, columns, units = stored
        require(name in FORMULAS, "it has an unknown formula")
        require(len(columns) == len(units) == 1 + (name in OF_TWO_NUMBERS), "a formula lacks an operand")
        are_columns = all(type(column) is int and 0 <= column < len(schema.kinds) for column in columns)
        require(are_columns, "a formula reads a column that it lacks")
        return cls(name, columns, list(map(float, units)))

    def apply(self, cells_of: Callable[[int], Any]) -> Any:
        operands = (cells_of(column) / unit for column, unit in zip(self.columns, self.units, strict=True))
        return FORMULAS[self.name](*operands)

    def compute(self, values: Array) -> Array:
        with np.errstate(all="ignore"):  # Trees take infinite and missing values.
            return self.apply(lambda column: np.asarray(values[:, column], np.float64))


def calendar_formulas(table: TrainingTable, columns: Array) -> list[Formula]:
    """For the dates among these columns, each part that varies, and the time between any two."""
    dates = [column for column in columns.tolist() if table.schema.kinds[column] == "date"][:_MOST_DATES]
    formulas = [Formula(name, [column], [_SECONDS_IN_A_DAY]) for column in dates for name in OF_A_DATE]
    formulas += [Formula("difference", list(pair), [1.0, 1.0]) for pair in itertools.combinations(dates, 2)]
    return [formula for formula in formulas if _varies(formula.compute(table.values))]


def _varies(cells: Array) -> bool:
    return bool(np.fmin.reduce(cells) < np.fmax.reduce(cells))


def arithmetic_formulas(values: Array, columns: Sequence[int]) -> Iterator[Formula]:
    """For each pair of these columns. They are measured in their own spreads, so units do not matter."""
    standard = standardise_columns(values[:, columns])
    spreads = dict(zip(columns, (standard.scales * standard.spreads).tolist(), strict=True))
    for pair in itertools.combinations(columns, 2):
        for name in OF_TWO_NUMBERS:
            yield Formula(name, list(pair), [spreads[column] for column in pair])
