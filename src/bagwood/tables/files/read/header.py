"""Find the header among a file's first rows, with any titles above it and units below it."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import numpy as np
import polars as pl

from bagwood.tables.files.options import FileOptions, Notes, listed
from bagwood.tables.files.parse.cells import MISSING_AMONG_NUMBERS
from bagwood.tables.files.read.two_row_headers import is_like_data, join_rows

HEAD_ROWS = 50
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)


class Layout(NamedTuple):
    names: list[str]  # empty for a column that has none
    rows_above: int  # all that comes before the data
    parts: Sequence[Sequence[str]] = ()  # of each name, if the header has two rows


def trimmed(row: Iterable[str | None]) -> list[str]:
    return [cell.strip() if cell else "" for cell in row]


def _filled(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _has_number(row: Sequence[str]) -> bool:
    return any(map(NUMBER.fullmatch, row))


def plain_name(name: str) -> str:
    """Polars takes a name between ^ and $ for a pattern. A space after it ends that, and still matches it."""
    return f"{name} " if name.startswith("^") and name.endswith("$") else name


def count_named(row: Iterable[str | None], wanted: Set[str]) -> int:
    return len(wanted & {cell.strip().lower() for cell in row if cell})


def find_layout(
    head: Sequence[Sequence[str | None]],
    options: FileOptions,
    wanted: Set[str],
    notes: Notes,
    *,
    joins_rows: bool,
    merged_down: Set[int] = frozenset(),
) -> Layout:
    """`wanted` are names, in lower case, that the header is expected to hold.

    With `joins_rows`, the header may have two rows. `merged_down` are those with a cell merged into the next.
    """
    rows = {number: row for number, row in enumerate(map(trimmed, head), 1) if any(row)}
    if not rows:
        raise ValueError("it is empty.")
    if options.header is False:
        return Layout([""] * max(map(len, rows.values())), 0)
    number = options.header_row or _find_header(rows, wanted)
    if number not in rows:
        raise ValueError(f"row {number} is empty, so it cannot be the --header-row.")
    may_have_two_rows = joins_rows and options.header_row is None
    if may_have_two_rows and (layout := _two_row_layout(rows, number, merged_down)):
        notes.notices.append(
            f"Joined rows {layout.rows_above - 1} and {layout.rows_above} as the header. For one row, give "
            "--header-row."
        )
    else:
        layout = _one_row_layout(rows, number)
        if options.header_row is None and number > min(rows):
            notes.notices.append(
                f"Took row {number} as the header, and left out what is above it. For another, give "
                "--header-row."
            )
    if _has_units(_below(rows, layout.rows_above), options.na):
        layout = layout._replace(rows_above=min(later for later in rows if later > layout.rows_above))
        notes.notices.append(f"Left out row {layout.rows_above}, which gives units and not values.")
    return layout


def _below(rows: dict[int, list[str]], number: int) -> list[list[str]]:
    return [row for later, row in rows.items() if later > number]


def _one_row_layout(rows: dict[int, list[str]], number: int) -> Layout:
    names = list(map(_tidy_name, rows[number]))
    return Layout(["", *names] if _has_row_names(names, _below(rows, number)) else names, number)


def _two_row_layout(rows: dict[int, list[str]], number: int, merged_down: Set[int]) -> Layout | None:
    """The header that row `number` makes with the row above or below it, if any."""
    for upper, lower in (number - 1, number), (number, number + 1):
        if upper not in rows or lower not in rows:
            continue
        if parts := join_rows(rows[upper], rows[lower], _below(rows, lower), upper in merged_down):
            return Layout([_tidy_name(" ".join(one)) for one in parts], lower, parts)
    return None


def _tidy_name(name: str) -> str:
    return plain_name(" ".join(name.split()))


def _find_header(rows: dict[int, list[str]], wanted: Set[str]) -> int:
    """The fullest row of names between any short titles and the first full row with a number."""
    filled = {number: _filled(row) for number, row in rows.items()}
    most, usual = max(filled.values()), statistics.median_low(filled.values())
    first, *rest = itertools.dropwhile(lambda number: 2 * filled[number] < most, rows)
    above_data = list(
        itertools.takewhile(lambda number: filled[number] < usual or not _has_number(rows[number]), rest)
    )
    if above_data == rest:  # With no numbers to go by, only a fuller row displaces the first.
        above_data = [number for number in rest[:1] if _filled(rows[number][1:]) > _filled(rows[first][1:])]
    candidates = [first, *(number for number in above_data if not _has_number(rows[number]))]
    if len(candidates) == 1:
        return first

    def fitness(number: int) -> tuple[int, bool, int]:
        row = rows[number]
        # A header often has no name for a first column of row labels.
        return count_named(row, wanted), not is_like_data(row, _below(rows, number)), _filled(row[1:])

    return max(candidates, key=fitness)


def _has_row_names(names: list[str], rows: list[list[str]]) -> bool:
    """R writes a label before each row, and no cell for it in the header."""
    return (
        len(names) > 1
        and len({row[0] for row in rows}) == len(rows) > 1
        and all(len(row) == len(names) + 1 for row in rows)
        and any(row[-1] for row in rows)
    )


def _has_units(rows: list[list[str]], na: Sequence[str]) -> bool:
    """Whether the first row has words over the columns of numbers, and nothing over the others."""
    if len(rows) < 3 or _has_number(rows[0]):
        return False
    units = {place: cell for place, cell in enumerate(rows[0]) if cell}
    return (
        len(units) > 1
        and not any(cell in na or cell.lower() in MISSING_AMONG_NUMBERS - {"-"} for cell in units.values())
        and all(2 * sum(_has_number(row[place : place + 1]) for row in rows) > len(rows) for place in units)
    )


def looks_like_data(names: list[str]) -> bool:
    """Names may be numbers, such as years or wavelengths, but those come in order."""
    numbers = pl.Series(names, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    steps = np.diff(numbers)
    in_order = (steps > 0).all() or (steps < 0).all()
    return 2 * len(numbers) > len(names) and not (in_order and (len(numbers) > 4 or (abs(steps) == 1).all()))


def name_columns(layout: Layout, has_header: bool, notes: Notes) -> list[str]:
    """A name of its own for each column."""
    taken, seen, names = set(layout.names), Counter[str](), []
    for position, given in enumerate(layout.names, 1):
        name = stem = given or (f"column {position}" if has_header else str(position))
        seen[stem] += 1
        while name in taken and not (name == given and seen[stem] == 1):
            name = f"{stem} ({max(2, seen[stem])})" if name == stem else f"{name}'"
        taken.add(name)
        names.append(name)
    if renamed := [name for name, given in zip(names, layout.names, strict=True) if given and name != given]:
        notes.warnings.append(
            f"Some columns have the same name. The later ones are called {listed(renamed)}."
        )
    return names
