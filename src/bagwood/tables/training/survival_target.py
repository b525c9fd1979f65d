"""Read a target of times to an event, some of which are censored."""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.tables.columns import refuse_name
from bagwood.tables.edit import take
from bagwood.tables.sources import is_record_array, open_table
from bagwood.tables.training.columns import read_labels, read_numbers, refuse_rows, shape_of

_FIRST_ROWS = 100
_FORM = (
    "y must have two columns, as a table or a record array: whether the event happened (True or False, or 1 "
    "or 0), and the time of the event or of censoring"
)


def holds_survival(y: Any) -> bool:
    """Whether it has two columns, of which one holds truth values."""
    return _has_two_columns(y) and sum(map(_holds_truths, _two_columns(y).values())) == 1


def read_survival_target(y: Any, n_rows: int, weights: Array | None = None) -> Array:
    """As (n_rows, 2): the time, and 1 for an event or 0 for censoring. The columns come in either order."""
    refuse_name(y, "y")
    if not _has_two_columns(y):
        raise ValueError(f"{_FORM}. But it has the shape {shape_of(y)}.")
    columns = _two_columns(y)
    event_name = _find_event_column(columns)
    (time_name,) = columns.keys() - {event_name}
    labels, codes = read_labels(columns[event_name], n_rows, event_name)
    events = labels.astype(np.float64)[codes]
    times = read_numbers(columns[time_name], n_rows, time_name)
    refuse_rows(times < 0, time_name, "negative", "It gives the times, which count from 0.")
    if not events[slice(None) if weights is None else weights > 0].any():
        rows = "row" if weights is None else "row that has weight"
        raise ValueError(
            f"{event_name} has no event: every {rows} is censored, so there is nothing to learn."
        )
    return np.column_stack([times, events])


def _has_two_columns(y: Any) -> bool:
    return len(y.dtype.names) == 2 if is_record_array(y) else shape_of(y)[1:] == (2,)


def _two_columns(y: Any) -> dict[str, Any]:
    """By what a message calls each."""
    if is_record_array(y):
        return {f"Column {name!r} of y": y[name][:, None] for name in y.dtype.names}
    table = open_table(y)
    labels = table.labels if table.labels and len(set(table.labels)) == 2 else [0, 1]
    return {f"Column {label!r} of y": take(table.native, [i], axis=1) for i, label in enumerate(labels)}


def _distinct_values(column: Any) -> list[Any]:
    return open_table(column, one_column=True).distinct(0).values


def _first_values(column: Any) -> list[Any]:
    """These tell most columns of times from one of events, without listing every time."""
    return _distinct_values(take(column, np.arange(min(len(column), _FIRST_ROWS)), axis=0))


def _holds_truths(column: Any) -> bool:
    return any(isinstance(value, bool | np.bool_) for value in _first_values(column))


def _holds_zeros_and_ones(column: Any) -> bool:
    return all(set(list_values(column)) <= {0, 1} for list_values in (_first_values, _distinct_values))


def _find_event_column(columns: dict[str, Any]) -> str:
    """The one of truth values, or else the one of zeros and ones."""
    of_truths = [name for name, column in columns.items() if _holds_truths(column)]
    candidates = [name for name in of_truths or columns if _holds_zeros_and_ones(columns[name])]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise ValueError(f"{_FORM}. But either could be the event. Make it alone True or False.")
    values = {name: _distinct_values(column) for name, column in columns.items()}
    likeliest = min(values, key=lambda name: len(values[name]))
    found = values[likeliest]
    shown = ", ".join(map(repr, np.array(found[:5], object).tolist()))
    raise ValueError(
        f"{_FORM}. {likeliest} seems to be the event, but has {len(found):,} different values, such as "
        f"{shown}. Compare it with the value that means the event."
    )
