"""From a path to a typed table, or to all that a fit needs."""

import dataclasses
import logging
import os
import warnings
from collections.abc import Sequence
from typing import Any

import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.files.infer.categoricals import as_categoricals, could_be_retyped
from bagwood.tables.files.infer.classes import count_classes, list_classes, merge_yes_and_no, warn_of_slips
from bagwood.tables.files.infer.column_types import Guesser, Typed
from bagwood.tables.files.infer.drop_columns import screen, warn_of_codes
from bagwood.tables.files.infer.ranges import find_ranges
from bagwood.tables.files.options import FileOptions, Notes, Roles, Task, counted, listed, quoted
from bagwood.tables.files.parse.columns import require_single
from bagwood.tables.files.read.data_rows import RowBlock
from bagwood.tables.files.read.opening import NO_HEADER_HINT, FilePath, OpenFile, open_file
from bagwood.tables.files.summary_rows.search import without_totals
from bagwood.tables.parse_settings import Reading, Spelling
from bagwood.tables.training.infer_task import MOST_NUMBERED_CLASSES, are_numbered_classes
from bagwood.tables.values import Kind


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A file, ready to fit. Categories are text or categoricals, so an estimator needs no list of them."""

    features: pl.DataFrame
    target: pl.Series | None
    weights: pl.Series | None
    groups: pl.Series | None
    task: Task | None
    rows: Array  # each row's number in the file
    reading: Reading
    notices: list[str]
    warnings: list[str]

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

    def attach_to(self, model: Any, **findings: Any) -> None:
        """Have a fitted model, and so its file, remember how this file was read, and more of a `Reading`."""
        model._fitted.schema.remember(reading=dataclasses.replace(self.reading, **findings))


def read_table(
    path: FilePath, *, categorical: Sequence[str] = (), numeric: Sequence[str] = (), **options: Any
) -> pl.DataFrame:
    """Read a CSV, TSV, gzip, Parquet or Excel file as the command does, with every row and column of data.

    Parameters
    ----------
    path : str or path
        The file. Its first bytes give its format, whatever its name.
    categorical, numeric : list of str
        Columns to read as categories, or as numbers, whatever they seem to hold.
    **options
        What is otherwise worked out from the file: `header` (False if there is none), `header_row`
        (from 1), `sheet` (a name, or a number from 1), `separator`, `encoding`, `na` (more values
        that mean missing), `decimal` ("." or ","), `date_order` ("dmy", "mdy" or "ymd"), `first_year`
        (the earliest that a two-digit year stands for), `keep_case` (whether "a" and "A" are different
        levels) and `keep_totals` (whether rows that look like totals are data).

    Returns
    -------
    polars.DataFrame
        Numbers, truth values, dates and times in their own types, categories as text, and gaps as null.
        A column that is named in `categorical`, or whose categories look like numbers or dates, is a
        Polars categorical, so that an estimator takes it as categories too.

    Raises
    ------
    ValueError
        If the file is damaged, or can be read in two ways. The message names the option that settles it.
    """
    notes = Notes()
    roles, columns, _, _ = _read(
        path, Roles(categorical=categorical, numeric=numeric), FileOptions(**options), notes
    )
    for message in notes.changes:
        logging.getLogger("bagwood").warning(message)
    for message in notes.warnings:
        warnings.warn(message, stacklevel=2)
    text = [column for column in columns.values() if column.dtype == pl.String]
    retyped = [column.name for column in text if could_be_retyped(column, in_part=False)]
    return as_categoricals(columns.values(), {*roles.categorical, *retyped})


def read_dataset(path: FilePath, roles: Roles | None = None, options: FileOptions | None = None) -> Dataset:
    """Read a file, leave out the rows and columns that a model cannot use, and decide the task."""
    notes = Notes()
    roles, columns, (cells, rows), reading = _read(path, roles or Roles(), options or FileOptions(), notes)
    if not len(rows):
        raise ValueError(f"{os.fspath(path)} has a header but no rows of data.")
    table = pl.DataFrame(columns)
    if roles.target and (n_gaps := columns[roles.target].null_count()):
        if n_gaps == len(rows):
            raise ValueError(f"The target {quoted(roles.target)} has no values.")
        notes.notices.append(f"Left out {counted(n_gaps, 'row')} with no {quoted(roles.target)}.")
        has_target = columns[roles.target].is_not_null()
        table, rows = table.filter(has_target), rows[has_target.to_numpy()]
    features = {column.name: column for column in table}
    target, weights, groups = (
        features.pop(name) if name else None for name in (roles.target, roles.weights, roles.groups)
    )
    task = None
    if target is not None:
        task, target = _decide_task(target, roles.task, rows, notes)
    _check_weights_and_groups(weights, groups, rows)
    named = {*roles.categorical, *roles.numeric}
    dropped = reading.dropped | screen(features, columns, cells, named, notes)
    kept = [column for name, column in features.items() if name not in dropped]
    if not kept:
        raise ValueError(
            f"No column is left to learn from{', having dropped ' * bool(dropped)}{listed(dropped)}. To "
            "keep a dropped one, name it in --numeric or --categorical."
        )
    notes.warnings += warn_of_codes(kept if target is None else [target, *kept])
    reading = dataclasses.replace(reading, dropped=dropped, ranges=find_ranges(kept))
    # A fold of cross-validation holds only a part of each column.
    text = [column for column in kept if column.dtype == pl.String]
    table = as_categoricals(kept, {column.name for column in text if could_be_retyped(column, in_part=True)})
    return Dataset(table, target, weights, groups, task, rows, reading, notes.notices, notes.warnings)


def _read(
    path: FilePath, roles: Roles, options: FileOptions, notes: Notes
) -> tuple[Roles, dict[str, pl.Series], RowBlock, Reading]:
    """The roles under the file's own names, the typed columns, their cells, and what was decided."""
    file = open_file(path, options, notes, wanted=filter(None, [roles.target]))
    roles = _with_own_names(roles, file)
    if file.may_lack_header:
        notes.warnings.append(f"The columns are named {listed(file.names, 3)}. {NO_HEADER_HINT}")
    block, table_notes = file.whole(), Notes()
    typed = _type_columns(file, block, roles, options, table_notes)
    if file.format != "parquet" and not options.keep_totals:
        data = without_totals(block, typed.columns, typed.spellings, notes)
        if len(data.rows) < len(block.rows):
            # The totals' labels and decimals have a say in the columns' kinds, so those are decided again.
            block, table_notes = data, Notes()
            typed = _type_columns(file, block, roles, options, table_notes)
    notes.notices += table_notes.notices
    notes.warnings += table_notes.warnings
    reading = Reading(
        target=roles.target,
        weights=roles.weights,
        groups=roles.groups,
        header=file.has_header,
        width=len(file.names),
        separator=file.separator,
        encoding=file.encoding,
        sheet=file.sheet,
        na=list(options.na),
        dropped=dict.fromkeys(roles.drop, "named in --drop"),
        spellings={name: one for name, one in typed.spellings.items() if one != Spelling()},
        keeps_totals=options.keep_totals,
    )
    return roles, typed.columns, block, reading


def _type_columns(file: OpenFile, block: RowBlock, roles: Roles, options: FileOptions, notes: Notes) -> Typed:
    cells, rows = block
    fixed: dict[str, Kind] = {}
    fixed |= {name: "number" for name in (*roles.numeric, roles.weights) if name}
    fixed |= {name: "category" for name in (*roles.categorical, roles.groups) if name}
    if roles.target and roles.task == "regression":
        fixed[roles.target] = "number"
    for name in filter(None, [*fixed, roles.target]):
        require_single(cells[name])
    # The empty columns that a spreadsheet leaves beside a table have no name.
    spare = {name for name in file.unnamed if cells[name].null_count() == len(rows) and name not in fixed}
    left_out = {*roles.drop, *(spare - {roles.target})}
    columns = {column.name: column for column in cells if column.name not in left_out}
    if roles.target and roles.target not in fixed and columns[roles.target].dtype == pl.String:
        columns[roles.target] = merge_yes_and_no(columns[roles.target], options.na, notes)
    return Guesser(file, options, fixed, notes, roles.target).type_columns(list(columns.values()), rows)


def _with_own_names(roles: Roles, file: OpenFile) -> Roles:
    found: dict[str, Any] = {}
    for role in "target", "weights", "groups":
        found[role] = None if getattr(roles, role) is None else file.find([getattr(roles, role)])[0]
    for role in "drop", "categorical", "numeric":
        found[role] = file.find_listed(getattr(roles, role))
    for rivals in ("target", "weights", "groups", "drop"), ("categorical", "numeric"):
        role_of: dict[str, str] = {}
        for role in rivals:
            for name in found[role] if isinstance(found[role], list) else filter(None, [found[role]]):
                # Whoever drops the column of groups or weights wants it out of the features, as it is anyway.
                if role_of.setdefault(name, role) != role and not (
                    role == "drop" and name != found["target"]
                ):
                    raise ValueError(
                        f"Column {quoted(name)} is named in both --{role_of[name]} and --{role}."
                    )
    found["drop"] = [name for name in found["drop"] if name not in (found["weights"], found["groups"])]
    return dataclasses.replace(roles, **found)


def _refuse_rows(faulty: pl.Series, rows: Array, what: str) -> None:
    if faulty.any():
        raise ValueError(
            f"Column {quoted(faulty.name)} {what} in {counted(int(faulty.sum()), 'row')}, first in row "
            f"{rows[faulty.arg_true()[0]]}. Mend or remove those rows."
        )


def _check_weights_and_groups(weights: pl.Series | None, groups: pl.Series | None, rows: Array) -> None:
    if weights is not None:
        numbers = weights.cast(pl.Float64)
        is_weight = (numbers.is_finite() & (numbers >= 0)).fill_null(False)
        _refuse_rows(~is_weight, rows, "gives the weights, but is missing, negative or infinite")
    if groups is not None:
        _refuse_rows(groups.is_null(), rows, "gives the groups, but is missing")


def _decide_task(target: pl.Series, task: Task | None, rows: Array, notes: Notes) -> tuple[Task, pl.Series]:
    name, is_numeric = quoted(target.name), target.dtype.is_numeric()
    if target.dtype.is_temporal():
        raise ValueError(
            f"The target {name} holds values such as {quoted(target[0])}, which are not numbers. To take "
            "them as classes, name it in --categorical."
        )
    n_values = target.n_unique()
    if n_values == 1:
        raise ValueError(
            f"The target {name} is {quoted(target[0])} in every row, so there is nothing to learn."
        )
    if is_numeric:
        _refuse_rows(target.cast(pl.Float64).is_infinite(), rows, "is the target, but is infinite")
    is_whole = is_numeric and bool((target.cast(pl.Float64) % 1 == 0).all())
    if task is None and is_numeric:
        tasks: list[Task] = ["classification", "regression"]
        task, other = tasks if are_numbered_classes(target.cast(pl.Float64).to_numpy()) else tasks[::-1]
        if is_whole and 2 < n_values <= 10 * MOST_NUMBERED_CLASSES:
            notes.notices.append(
                f"The target {name} holds {n_values} different whole numbers, so the task is {task}. For "
                f"{other}, give --task."
            )
    elif task is None and n_values > max(20, len(target) / 2):
        raise ValueError(
            f"The target {name} holds {n_values:,} different texts in {len(target):,} rows, such as "
            f"{quoted(target[0])}. Give --task regression if they are numbers, or --task classification if "
            "classes."
        )
    if task == "regression":
        return task, target.cast(pl.Float64)
    if target.dtype == pl.String and n_values > 2:
        notes.warnings += warn_of_slips(target.name, count_classes(target))
    return "classification", target.cast(pl.Int64 if is_whole else pl.String) if is_numeric else target
