"""How far a forest misses past the last date that it learnt.

Out-of-bag rows lie among the learnt ones, so they cannot tell. Small forests are grown up to a few earlier
dates, and each is scored on the rows after its date.
"""

import dataclasses

import numpy as np

from bagwood.models.ensemble.bags import BagPlan
from bagwood.models.forest.job import ForestJob
from bagwood.models.state import State
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.sampling import plan_bags
from bagwood.tables.schema import Schema
from bagwood.tables.training.time_column import dated_rows, find_time_column
from bagwood.trees.predict.aggregate import predict_mean

# The fraction of the dated rows that each small forest learns.
_ORIGINS = (0.4, 0.5, 0.6, 0.7, 0.8)
_TREES_FOR_ONE_IN_A_FORECAST = 20
_MOST_ROWS_SCORED = 500


@dataclasses.dataclass(frozen=True, kw_only=True)
class Forecasts:
    """The arrays have an item for each row that a small forest was scored on."""

    column: int
    last_date: float
    horizons: Array  # the time from the small forest's last date to the row's, in seconds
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


def make_forecasts(job: ForestJob, bag_plan: BagPlan, n_trees: int) -> Forecasts | None:
    """For a forest of `n_trees`. None if the table has no time column, or no row is late enough."""
    table = job.table
    column = find_time_column(table)
    if column is None:
        return None
    job = job.ranked()
    rows = dated_rows(table, column)
    dates = table.values[rows, column]
    origins = np.unique(np.quantile(dates, _ORIGINS, method="inverted_cdf"))
    size = max(n_trees // _TREES_FOR_ONE_IN_A_FORECAST, 1)
    rng = np.random.default_rng(bag_plan.seed)
    parts = []
    for number, origin in enumerate(origins[origins < dates.max()]):
        later = rows[dates > origin]
        asked = rng.choice(later, min(len(later), _MOST_ROWS_SCORED), replace=False)
        members = range(number * size, (number + 1) * size)
        misses = _forecast_misses(job, bag_plan, members, rows[dates <= origin], asked)
        parts.append([table.values[asked, column] - origin, misses, table.relative_weights[asked]])
    if not parts:
        return None
    horizons, misses, weights = np.concatenate(parts, axis=1)
    return Forecasts(
        column=column, last_date=float(dates.max()), horizons=horizons, misses=misses, weights=weights
    )


def _forecast_misses(job: ForestJob, bag_plan: BagPlan, members: range, learnt: Array, asked: Array) -> Array:
    table = job.table.only_rows(learnt)
    bags = plan_bags(bag_plan.seed, bag_plan.n_rows, bag_plan.draws_per_row, table.weights, table.groups)
    trees = job.grow_trial(table, bags, members)
    predictions = predict_mean(trees, table.values[asked], False, job.n_jobs)
    with np.errstate(over="ignore"):
        return np.minimum(np.abs(table.target[asked] - predictions), LARGEST)
