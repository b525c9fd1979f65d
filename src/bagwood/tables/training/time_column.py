"""Find the date column that is likeliest to be a table's time, and not, say, a birthday."""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable

# The rows follow a column if this fraction of its changes go one way. A panel starts again for each subject.
_FRACTION_IN_ORDER = 0.75


def find_time_column(table: TrainingTable) -> int | None:
    """Of the date columns that vary: one that most rows have, then one that they follow, then the latest."""
    if table.schema.is_numeric:
        return None
    priorities = {}
    for column in table.features.tolist():
        if table.schema.kinds[column] != "date":
            continue
        dates = table.values[dated_rows(table, column), column]
        varies = len(dates) > 0 and dates.min() < dates.max()
        if varies:
            is_mostly_filled = 2 * len(dates) > len(table.target)
            priorities[column] = (is_mostly_filled, is_in_order(dates), np.median(dates))
    return max(priorities, key=priorities.__getitem__, default=None)


def dated_rows(table: TrainingTable, column: int) -> Array:
    """The rows that have a weight, and a date in this column."""
    return np.flatnonzero((table.relative_weights > 0) & np.isfinite(table.values[:, column]))


def is_in_order(dates: Array) -> bool:
    """Whether they come oldest first or newest first, for the most part."""
    steps = np.diff(dates)
    n_rises = np.count_nonzero(steps > 0)
    n_falls = np.count_nonzero(steps < 0)
    return bool(max(n_rises, n_falls) >= _FRACTION_IN_ORDER * (n_rises + n_falls))
