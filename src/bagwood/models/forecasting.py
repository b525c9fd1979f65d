"""How far a model misses past the last date that it learnt.

Held-out rows lie among the learnt ones, so they cannot tell. Small models are fitted up to a few earlier
dates, and each is scored on the rows after its date.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from bagwood.models.state import State
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import TrainingTable
from bagwood.tables.training.time_column import dated_rows, find_time_column

# The fraction of the dated rows that each small model learns.
_ORIGINS = (0.4, 0.5, 0.6, 0.7, 0.8)
_MOST_ROWS_SCORED = 500


@dataclasses.dataclass(frozen=True, kw_only=True)
class Forecasts:
    """The arrays have an item for each row that a small model was scored on."""

    column: int
    last_date: float
    horizons: Array  # the time from the small model's last date to the row's, in seconds
    misses: Array  # the size of the residual
    weights: Array

    def to_state(self) -> State:
        header = {"column": self.column, "last_date": self.last_date}
        return State(header, {"forecasts": np.array([self.horizons, self.misses, self.weights])})

    @classmethod
    def from_state(cls, state: State, schema: Schema) -> "Forecasts":
        column = state.header["column"]
        last_date = float(state.header["last_date"])
        dates = [place for place, kind in enumerate(schema.kinds) if kind == "date"]
        require(type(column) is int and column in dates, "its forecasts are not by a date")
        horizons, misses, weights = stored_array(state.arrays, "forecasts", np.float64, (3, None), 0, LARGEST)
        require(len(weights) and weights.all() and horizons.all(), "its forecasts are wrong")
        return cls(column=column, last_date=last_date, horizons=horizons, misses=misses, weights=weights)


def make_forecasts(
    table: TrainingTable, seed: int, forecast: Callable[[int, Array, Array], Array]
) -> Forecasts | None:
    """None if the table has no time column, or no row is late enough.

    `forecast(number, learnt, asked)` fits the small model of that number to some rows, and predicts others.
    """
    column = find_time_column(table)
    if column is None:
        return None
    rows = dated_rows(table, column)
    dates = table.values[rows, column]
    origins = np.unique(np.quantile(dates, _ORIGINS, method="inverted_cdf"))
    rng = np.random.default_rng(seed)
    parts = []
    for number, origin in enumerate(origins[origins < dates.max()]):
        later = rows[dates > origin]
        asked = rng.choice(later, min(len(later), _MOST_ROWS_SCORED), replace=False)
        predictions = forecast(number, rows[dates <= origin], asked)
        with np.errstate(over="ignore"):
            misses = np.minimum(np.abs(table.target[asked] - predictions), LARGEST)
        parts.append([table.values[asked, column] - origin, misses, table.relative_weights[asked]])
    if not parts:
        return None
    horizons, misses, weights = np.concatenate(parts, axis=1)
    return Forecasts(
        column=column, last_date=float(dates.max()), horizons=horizons, misses=misses, weights=weights
    )
