"""How far a forest misses past the last date that it learnt.

Out-of-bag rows lie among the learnt ones, so they cannot tell. Small forests are grown up to a few earlier
dates, and each is scored on the rows after its date.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import TrainingTable
from bagwood.tables.training.time_column import dated_rows

# The share of the dated rows that each small forest learns.
_ORIGINS = (0.4, 0.5, 0.6, 0.7, 0.8)
_MOST_ROWS_SCORED = 500


@dataclasses.dataclass(frozen=True, kw_only=True)
class Forecasts:
    """The arrays have an item for each row that a small forest was scored on."""

    column: int
    last_date: float
    horizons: Array  # the time from the small forest's last date to the row's, in seconds
    misses: Array  # the size of the residual
    weights: Array

    def to_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        header = {"column": self.column, "last_date": self.last_date}
        return header, {"forecasts": np.array([self.horizons, self.misses, self.weights])}

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: Mapping[str, Array], schema: Schema) -> "Forecasts":
        column, last_date = header["column"], float(header["last_date"])
        dates = [place for place, kind in enumerate(schema.kinds) if kind == "date"]
        require(type(column) is int and column in dates, "its forecasts are not by a date")
        horizons, misses, weights = stored_array(arrays, "forecasts", np.float64, (3, None), 0, LARGEST)
        require(len(weights) and weights.all() and horizons.all(), "its forecasts are wrong")
        return cls(column=column, last_date=last_date, horizons=horizons, misses=misses, weights=weights)


def make_forecasts(
    table: TrainingTable, column: int, seed: int, forecast: Callable[[int, Array, Array], Array]
) -> Forecasts | None:
    """`forecast(number, learnt, asked)` gives a small forest's predictions. None if no row is late enough."""
    rows, rng, weights = dated_rows(table, column), np.random.default_rng(seed), table.relative_weights
    dates, parts = table.values[rows, column], []
    for number, origin in enumerate(np.unique(np.quantile(dates, _ORIGINS, method="inverted_cdf"))):
        later = rows[dates > origin]
        if len(later):
            asked = rng.choice(later, min(len(later), _MOST_ROWS_SCORED), replace=False)
            with np.errstate(over="ignore"):
                misses = np.abs(table.target[asked] - forecast(number, rows[dates <= origin], asked))
            parts.append([table.values[asked, column] - origin, np.minimum(misses, LARGEST), weights[asked]])
    if not parts:
        return None
    horizons, misses, weights = np.concatenate(parts, axis=1)
    return Forecasts(
        column=column, last_date=float(dates.max()), horizons=horizons, misses=misses, weights=weights
    )
