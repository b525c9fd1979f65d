"""What a report lists of a table: its columns, its worst rows, and what has drifted. Each cell is text."""

from collections.abc import Sequence

import numpy as np

from bagwood.analysis.diagnostics.drift import Drift, known_cells
from bagwood.runtime.arrays import Array
from bagwood.tables.parse_settings import ColumnProfile
from bagwood.tables.schema import Schema
from bagwood.tables.shown_cells import describe_cell
from bagwood.trees.survival.times import EVENT, TIME
from bagwood.views.tabular import format_cell, format_number
from bagwood.workflows.assess import Assessment

Table = list[Sequence[str]]  # Its first row is the header.

_COLUMNS_LISTED = 200
_WORST_ROWS = 10
_CELLS_OF_A_ROW = 3
_LEVELS_NAMED = 3


def _leading_columns(assessment: Assessment, n_columns: int) -> list[int]:
    """A sparse table's columns cannot be read one by one, so it has none."""
    if not isinstance(assessment.table.values, np.ndarray):
        return []
    return np.argsort(-assessment.importance.mean, kind="stable")[:n_columns].tolist()


def summarise_columns(assessment: Assessment) -> Table:
    """In the table's order. Of a wide table, only the most important."""
    table = assessment.table
    schema = table.schema
    names = schema.display_names
    rows: Table = [("Column", "Kind", "Values", "Missing")]
    for column in sorted(_leading_columns(assessment, _COLUMNS_LISTED)):
        cells = table.values[:, column]
        kind = schema.kinds[column]
        known = known_cells(cells, kind == "category")
        describe = _describe_levels if kind == "category" else _describe_range
        values = describe(schema, column, known) if len(known) else ""
        n_missing = len(cells) - len(known)
        missing = f"{n_missing:,} ({n_missing / len(cells):.1%})" if n_missing else "0"
        rows.append((names[column], kind, values, missing))
    return rows


def _describe_range(schema: Schema, column: int, known: Array) -> str:
    return " to ".join(describe_cell(schema, column, end) for end in np.unique([known.min(), known.max()]))


def _describe_levels(schema: Schema, column: int, known: Array) -> str:
    counts = np.bincount(known.astype(np.intp))
    n_levels = np.count_nonzero(counts)
    commonest = np.argsort(-counts, kind="stable")[: min(n_levels, _LEVELS_NAMED)]
    named = ", ".join(format_cell(describe_cell(schema, column, level)) for level in commonest)
    return named if n_levels <= _LEVELS_NAMED else f"{named} and {n_levels - _LEVELS_NAMED:,} more"


def list_worst_rows(assessment: Assessment, row_numbers: Array | None) -> Table:
    """Those of the largest loss among the mistakes, with their cells in the leading columns."""
    held_out = assessment.held_out
    table = assessment.table
    is_mistake = held_out.is_scored & (held_out.errors > 0)
    mistakes = np.flatnonzero(is_mistake)
    worst = mistakes[np.argsort(-held_out.losses[mistakes], kind="stable")[:_WORST_ROWS]]
    columns = _leading_columns(assessment, _CELLS_OF_A_ROW)
    names = table.schema.display_names
    title = "Risk" if held_out.is_survival else "Predicted"
    rows: Table = [("Row", "Actual", title, *(names[column] for column in columns))]
    answers = held_out.answers
    for row in worst:
        actual = held_out.target[row]
        if held_out.is_survival:
            outcome = "event" if actual[EVENT] else "censored"
            pair = f"{outcome} at {format_number(actual[TIME])}", format_number(answers[row])
        elif held_out.classes is None:
            pair = format_number(actual), format_number(answers[row])
        else:
            probability = held_out.predictions[row, answers[row]]
            pair = str(held_out.classes[actual]), f"{held_out.classes[answers[row]]} ({probability:.0%})"
        cells = (describe_cell(table.schema, column, table.values[row, column]) for column in columns)
        rows.append((str(row if row_numbers is None else row_numbers[row]), *pair, *cells))
    return rows


def list_drift(schema: Schema, drifts: list[Drift]) -> Table:
    names = schema.display_names
    rows: Table = [("Column", "Drifted", "Shift", "In training", "Now")]
    for column, shift, has_drifted, training, later in drifts:
        both = (_describe_profile(schema, column, profile) for profile in (training, later))
        rows.append((names[column], "yes" if has_drifted else "no", f"{shift:.1%}", *both))
    return rows


def _describe_profile(schema: Schema, column: int, profile: ColumnProfile) -> str:
    is_category = schema.kinds[column] == "category"
    parts = []
    if profile.typical is not None:
        parts.append(
            f"{'commonest' if is_category else 'median'} {describe_cell(schema, column, profile.typical)}"
        )
    if profile.counts[-1]:
        parts.append(
            f"{profile.counts[-1] / sum(profile.counts):.1%} {'missing or new' if is_category else 'missing'}"
        )
    return ", ".join(parts)
