"""Decide whether a file's target holds classes or quantities, and check the weights and the groups."""

import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.infer.classes import count_classes, warn_of_typos
from bagwood.tables.files.options import CATEGORICAL, Notes, Task, counted, quoted
from bagwood.tables.training.infer_task import MOST_NUMBERED_CLASSES, are_numbered_classes

_FEW_TEXTS = 20  # So many are classes, however few the rows.


def decide_task(target: pl.Series, task: Task | None, rows: Array, notes: Notes) -> tuple[Task, pl.Series]:
    """The task, unless it is given, and the target in the type that suits it."""
    n_values = target.n_unique()
    _check_target(target, n_values, rows)
    is_numeric = target.dtype.is_numeric()
    if task is None and is_numeric:
        task = _task_for_numbers(target, n_values, notes)
    elif task is None:
        _refuse_too_many_texts(target, n_values)
    if task == "regression":
        return task, target.cast(pl.Float64)
    if is_numeric:
        return "classification", target.cast(pl.Int64 if _are_whole(target) else pl.String)
    if target.dtype == pl.String and n_values > 2:
        notes.warnings += warn_of_typos(target.name, count_classes(target))
    return "classification", target


def _check_target(target: pl.Series, n_values: int, rows: Array) -> None:
    name = quoted(target.name)
    if target.dtype.is_temporal():
        raise ArgumentError(
            f"The target {name} holds values such as {quoted(target[0])}, which are not numbers. To take "
            "them as classes, name it in " + CATEGORICAL + "."
        )
    if n_values == 1:
        raise ValueError(
            f"The target {name} is {quoted(target[0])} in every row, so there is nothing to learn."
        )
    if target.dtype.is_numeric():
        refuse_cells(target.cast(pl.Float64).is_infinite(), rows, "is the target, but is infinite")


def _task_for_numbers(target: pl.Series, n_values: int, notes: Notes) -> Task:
    has_classes = are_numbered_classes(target.cast(pl.Float64).to_numpy())
    task: Task = "classification" if has_classes else "regression"
    could_be_either = 2 < n_values <= 10 * MOST_NUMBERED_CLASSES and _are_whole(target)
    if could_be_either:
        other_task = "regression" if has_classes else "classification"
        notes.notices.append(
            f"The target {quoted(target.name)} holds {n_values} different whole numbers, so the task is "
            f"{task}. For {other_task}, give " + argument("task") + "."
        )
    return task


def _are_whole(numbers: pl.Series) -> bool:
    return bool((numbers.cast(pl.Float64) % 1 == 0).all())


def _refuse_too_many_texts(target: pl.Series, n_values: int) -> None:
    if n_values > max(_FEW_TEXTS, len(target) / 2):
        raise ArgumentError(
            f"The target {quoted(target.name)} holds {n_values:,} different texts in {len(target):,} rows, "
            f"such as {quoted(target[0])}. Give ",
            argument("task", "regression"),
            " if they are numbers, or ",
            argument("task", "classification"),
            " if classes.",
        )


def check_times(times: pl.Series, rows: Array) -> pl.Series:
    """A row with no time is not left out, since the rows that lack one are seldom like the rest."""
    times = times.cast(pl.Float64)
    refuse_cells(times.is_nan().fill_null(True), rows, "gives the times, but is missing")
    refuse_cells((times < 0) | times.is_infinite(), rows, "gives the times, but is negative or infinite")
    return times


def check_weights_and_groups(weights: pl.Series | None, groups: pl.Series | None, rows: Array) -> None:
    if weights is not None:
        numbers = weights.cast(pl.Float64)
        is_valid = (numbers.is_finite() & (numbers >= 0)).fill_null(False)
        refuse_cells(~is_valid, rows, "gives the weights, but is missing, negative or infinite")
    if groups is not None:
        refuse_cells(groups.is_null(), rows, "gives the groups, but is missing")


def refuse_cells(is_faulty: pl.Series, rows: Array, fault: str) -> None:
    if is_faulty.any():
        first_row = rows[is_faulty.arg_true()[0]]
        raise ValueError(
            f"Column {quoted(is_faulty.name)} {fault} in {counted(int(is_faulty.sum()), 'row')}, first in "
            f"row {first_row}. Mend or remove those rows."
        )
