"""From a path to a typed table, or to all that a fit needs."""

import dataclasses
import logging
import warnings
from collections.abc import Sequence
from typing import Any

import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError
from bagwood.tables.files.infer.categoricals import as_categoricals, could_be_retyped
from bagwood.tables.files.infer.classes import count_classes, list_classes
from bagwood.tables.files.infer.drop_columns import find_columns_to_drop
from bagwood.tables.files.infer.events import read_events
from bagwood.tables.files.infer.missing_codes import warn_of_codes
from bagwood.tables.files.infer.ranges import find_ranges
from bagwood.tables.files.infer.target import check_times, check_weights_and_groups, decide_task
from bagwood.tables.files.options import (
    CATEGORICAL,
    NUMERIC,
    FileOptions,
    Notes,
    Roles,
    Task,
    counted,
    listed,
    quoted,
)
from bagwood.tables.files.read.opening import FilePaths, name_of
from bagwood.tables.files.typed_file import TypedFile, read_typed_file
from bagwood.tables.parse_settings import Reading


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset:
    """A file, ready to fit. Categories are text or categoricals, so an estimator needs no list of them."""

    features: pl.DataFrame
    target: pl.Series | None
    events: pl.Series | None  # With them, the target holds times.
    weights: pl.Series | None
    groups: pl.Series | None
    task: Task | None
    directions: dict[str, int]  # 1 for each column that is named as increasing, and -1 as decreasing
    rows: Array  # each row's number in the file
    reading: Reading
    notices: list[str]
    warnings: list[str]

    @property
    def y(self) -> pl.Series | pl.DataFrame | None:
        """As an estimator takes it."""
        return self.target if self.events is None else pl.DataFrame([self.events, self.target])

    @property
    def dropped(self) -> dict[str, str]:
        """Each column that was left out, and why."""
        return self.reading.dropped

    @property
    def categorical(self) -> list[str]:
        return [name for name, dtype in self.features.schema.items() if dtype in (pl.String, pl.Categorical)]

    def list_classes(self) -> list[str]:
        """A line with each class and its number of rows, if the target holds classes."""
        if self.target is None or self.task != "classification":
            return []
        return [list_classes(self.target.name, count_classes(self.target))]

    def to_json(self) -> dict[str, Any]:
        """What was read, as a command's `--json` gives it."""
        return {
            "task": self.task,
            "target": self.reading.target,
            "rows": self.features.height,
            "features": self.features.columns,
            "categorical": self.categorical,
            "dropped": self.dropped,
            "notices": self.notices,
        }


def read_table(
    path: FilePaths, *, categorical: Sequence[str] = (), numeric: Sequence[str] = (), **options: Any
) -> pl.DataFrame:
    """Read a CSV, TSV, gzip, Parquet or Excel file as the command does, with every row and column of data.

    Parameters
    ----------
    path : str, path, or a list of them
        The file. Its first bytes give its format, whatever its name. Several files with the same columns
        are read as one table.
    categorical, numeric : list of str
        Columns to read as categories, or as numbers, whatever they seem to hold.
    **options
        What is otherwise worked out from the file: `header` (False if there is none), `header_row`
        (from 1), `sheet` (a name, a number from 1, or a list of them), `all_sheets`, `separator`,
        `encoding`, `na` (more values that mean missing),
        `decimal` ("." or ","), `date_order` ("dmy", "mdy" or "ymd"), `first_year`
        (the earliest that a two-digit year stands for), `keep_case` (whether "a" and "A" are different
        levels) and `keep_totals` (whether rows that look like totals are data).

    Returns
    -------
    polars.DataFrame
        Numbers, truth values, dates and times in their own types, categories as text, and missing values
        as null. A column that is named in `categorical`, or whose categories look like numbers or dates,
        is a Polars categorical, so that an estimator takes it as categories too.

    Raises
    ------
    ValueError
        If the file is damaged, or can be read in two ways. The message names the argument that settles it.
    """
    notes = Notes()
    roles = Roles(categorical=categorical, numeric=numeric)
    file = read_typed_file(path, roles, FileOptions(**options), notes)
    for message in notes.changes:
        logging.getLogger("bagwood").warning(message)
    for message in notes.warnings:
        warnings.warn(message, stacklevel=2)
    retyped = [name for name, column in file.columns.items() if could_be_retyped(column, in_part=False)]
    return as_categoricals(file.columns.values(), {*file.roles.categorical, *retyped})


def read_dataset(path: FilePaths, roles: Roles | None = None, options: FileOptions | None = None) -> Dataset:
    """Read a file, leave out the rows and columns that a model cannot use, and decide the task."""
    notes = Notes()
    file = read_typed_file(path, roles or Roles(), options or FileOptions(), notes)
    roles = file.roles
    if not len(file.block.rows):
        raise ValueError(f"{name_of(path)} has a header but no rows of data.")
    columns, rows = _rows_with_target(file, notes)
    target = columns.pop(roles.target) if roles.target else None
    weights = columns.pop(roles.weights) if roles.weights else None
    groups = columns.pop(roles.groups) if roles.groups else None
    task: Task | None = None
    events = None
    reading = file.reading
    if target is not None and roles.event:
        task, target = "survival", check_times(target, rows)
        events, event_value = read_events(file.block.cells[roles.event], roles.positive, reading.na, rows)
        notes.notices.append(_describe_events(events, event_value))
        censored = file.block.cells[roles.event].filter(~events).cast(pl.String).head(1).to_list()
        reading = dataclasses.replace(
            reading, event_value=event_value, censored_value=next(iter(censored), None)
        )
        del columns[roles.event]
    elif target is not None:
        task, target = decide_task(target, roles.task, rows, notes)
    check_weights_and_groups(weights, groups, rows)
    features, dropped = _choose_features(columns, file, notes)
    notes.warnings += warn_of_codes(features if target is None else [target, *features])
    # A fold of cross-validation holds only a part of each column.
    retyped = {column.name for column in features if could_be_retyped(column, in_part=True)}
    return Dataset(
        features=as_categoricals(features, retyped),
        target=target,
        events=events,
        weights=weights,
        groups=groups,
        task=task,
        directions=dict.fromkeys(roles.increasing, 1) | dict.fromkeys(roles.decreasing, -1),
        rows=rows,
        reading=dataclasses.replace(reading, dropped=dropped, ranges=find_ranges(features)),
        notices=notes.notices,
        warnings=notes.warnings,
    )


def _describe_events(events: pl.Series, event_value: str) -> str:
    n_events = int(events.sum())
    if not n_events:
        raise ValueError(f"Column {quoted(events.name)} has no event: every row is censored.")
    return (
        f"Read {quoted(event_value)} in {quoted(events.name)} as the event, in "
        f"{counted(n_events, 'row')}. The other {len(events) - n_events:,} are censored."
    )


def _rows_with_target(file: TypedFile, notes: Notes) -> tuple[dict[str, pl.Series], Array]:
    """The columns without the rows whose target is missing, and the numbers of the rows that stay."""
    table = pl.DataFrame(file.columns)
    rows = file.block.rows
    target = file.roles.target
    n_missing = file.columns[target].null_count() if target and not file.roles.event else 0
    if n_missing == len(rows):
        raise ValueError(f"The target {quoted(target)} has no values.")
    if target and n_missing:
        notes.notices.append(f"Left out {counted(n_missing, 'row')} with no {quoted(target)}.")
        has_target = file.columns[target].is_not_null()
        table = table.filter(has_target)
        rows = rows[has_target.to_numpy()]
    return {column.name: column for column in table}, rows


def _choose_features(
    columns: dict[str, pl.Series], file: TypedFile, notes: Notes
) -> tuple[list[pl.Series], dict[str, str]]:
    """The columns to learn from, and why each other one was dropped."""
    always_kept = {*file.roles.categorical, *file.roles.numeric}
    unusable = find_columns_to_drop(columns, file.columns, file.block.cells, always_kept, notes)
    dropped = file.reading.dropped | unusable
    features = [column for name, column in columns.items() if name not in dropped]
    if not features:
        cause = f", having dropped {listed(dropped)}" if dropped else ""
        advice = "To keep a dropped one, name it in " + NUMERIC + " or " + CATEGORICAL + "."
        raise ArgumentError(f"No column is left to learn from{cause}. ", advice)
    return features, dropped
