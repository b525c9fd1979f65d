"""Find the header among a file's first rows, with any titles above it and units below it."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.options import FileOptions, Notes, listed
from bagwood.tables.files.parse.cells import MISSING_AMONG_NUMBERS
from bagwood.tables.files.read.two_row_headers import is_like_data, join_rows

HEAD_ROWS = 50
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)


class HeaderLayout(NamedTuple):
    names: list[str]  # empty for a column that has none
    rows_above: int  # all that comes before the data
    parts: Sequence[Sequence[str]] = ()  # of each name, if the header has two rows


def trimmed(row: Iterable[str | None]) -> list[str]:
    return [cell.strip() if cell else "" for cell in row]


def _count_filled(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _has_number(row: Sequence[str]) -> bool:
    return any(map(NUMBER.fullmatch, row))


def plain_name(name: str) -> str:
    """Polars takes a name between ^ and $ for a pattern. A trailing space prevents that."""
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
) -> HeaderLayout:
    """`wanted` are names, in lower case, that the header is expected to hold.

    With `joins_rows`, the header may have two rows. `merged_down` are those with a cell merged into the next.
    """
    rows = {number: row for number, row in enumerate(map(trimmed, head), 1) if any(row)}
    if not rows:
        raise ValueError("it is empty.")
    if options.header is False:
        return HeaderLayout([""] * max(map(len, rows.values())), 0)
    number = options.header_row or _find_header(rows, wanted)
    if number not in rows:
        raise ArgumentError(f"row {number} is empty, so it cannot be the ", argument("header_row"), ".")
    may_have_two_rows = joins_rows and options.header_row is None
    layout = _two_row_layout(rows, number, merged_down) if may_have_two_rows else None
    if layout:
        joined = f"Joined rows {layout.rows_above - 1} and {layout.rows_above} as the header."
        notes.notices.append(f"{joined} For one row, give " + argument("header_row") + ".")
    else:
        layout = _one_row_layout(rows, number)
        if options.header_row is None and number > min(rows):
            taken = f"Took row {number} as the header, and left out what is above it."
            notes.notices.append(f"{taken} For another, give " + argument("header_row") + ".")
    if _has_units(_below(rows, layout.rows_above), options.na):
        units_row = min(later for later in rows if later > layout.rows_above)
        layout = layout._replace(rows_above=units_row)
        notes.notices.append(f"Left out row {units_row}, which gives units and not values.")
    return layout


def _below(rows: dict[int, list[str]], number: int) -> list[list[str]]:
    return [row for later, row in rows.items() if later > number]


def _one_row_layout(rows: dict[int, list[str]], number: int) -> HeaderLayout:
    names = list(map(_tidy_name, rows[number]))
    if _has_row_names(names, _below(rows, number)):
        names = ["", *names]
    return HeaderLayout(names, number)


def _two_row_layout(rows: dict[int, list[str]], number: int, merged_down: Set[int]) -> HeaderLayout | None:
    """The header that row `number` makes with the row above or below it, if any."""
    for upper, lower in (number - 1, number), (number, number + 1):
        if upper not in rows or lower not in rows:
            continue
        parts = join_rows(rows[upper], rows[lower], _below(rows, lower), upper in merged_down)
        if parts:
            return HeaderLayout([_tidy_name(" ".join(one)) for one in parts], lower, parts)
    return None


def _tidy_name(name: str) -> str:
    return plain_name(" ".join(name.split()))


def _find_header(rows: dict[int, list[str]], wanted: Set[str]) -> int:
    """The fullest row of names between any short titles and the first full row with a number."""
    filled = {number: _count_filled(row) for number, row in rows.items()}
    most = max(filled.values())
    usual = statistics.median_low(filled.values())

    def is_title(number: int) -> bool:
        return 2 * filled[number] < most

    def is_before_data(number: int) -> bool:
        return filled[number] < usual or not _has_number(rows[number])

    first, *rest = itertools.dropwhile(is_title, rows)
    above_data = list(itertools.takewhile(is_before_data, rest))
    if above_data == rest:  # With no numbers to go by, only a fuller row displaces the first.
        above_data = [
            number for number in rest[:1] if _count_filled(rows[number][1:]) > _count_filled(rows[first][1:])
        ]
    candidates = [first, *(number for number in above_data if not _has_number(rows[number]))]
    if len(candidates) == 1:
        return first

    def fitness(number: int) -> tuple[int, bool, int]:
        row = rows[number]
        # A header often has no name for a first column of row labels.
        return count_named(row, wanted), not is_like_data(row, _below(rows, number)), _count_filled(row[1:])

    return max(candidates, key=fitness)


def _has_row_names(names: list[str], rows: list[list[str]]) -> bool:
    """R writes a label before each row, and no cell for it in the header."""
    if len(names) < 2 or len(rows) < 2:
        return False
    are_labels_unique = len({row[0] for row in rows}) == len(rows)
    have_one_more_cell = all(len(row) == len(names) + 1 for row in rows)
    return are_labels_unique and have_one_more_cell and any(row[-1] for row in rows)


def _has_units(rows: list[list[str]], na: Sequence[str]) -> bool:
    """Whether the first row has words over the columns of numbers, and nothing over the others."""
    if len(rows) < 3 or _has_number(rows[0]):
        return False
    units = {place: cell for place, cell in enumerate(rows[0]) if cell}
    missing_words = MISSING_AMONG_NUMBERS - {"-"}  # A dash stands for no unit.
    has_missing = any(cell in na or cell.lower() in missing_words for cell in units.values())
    return len(units) > 1 and not has_missing and all(_is_mostly_numbers(rows, place) for place in units)


def _is_mostly_numbers(rows: list[list[str]], place: int) -> bool:
    return 2 * sum(_has_number(row[place : place + 1]) for row in rows) > len(rows)


def looks_like_data(names: list[str]) -> bool:
    """Names may be numbers, such as years or wavelengths, but those come in order."""
    numbers = pl.Series(names, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    steps = np.diff(numbers)
    is_sorted = (steps > 0).all() or (steps < 0).all()
    # A few numbers may be sorted by chance, unless they are consecutive.
    are_names = is_sorted and (len(numbers) > 4 or (abs(steps) == 1).all())
    return 2 * len(numbers) > len(names) and not are_names


def name_columns(layout: HeaderLayout, has_header: bool, notes: Notes) -> list[str]:
    """A unique name for each column: 'a', 'a (2)' and so on. A name from the header keeps its first use."""
    taken = set(layout.names)
    n_uses = Counter[str]()
    names = []
    for position, given in enumerate(layout.names, 1):
        made_up = f"column {position}" if has_header else str(position)
        name = given or made_up
        n_uses[name] += 1
        is_first_use = bool(given) and n_uses[name] == 1
        if name in taken and not is_first_use:
            name = f"{name} ({max(2, n_uses[name])})"
            while name in taken:
                name += "'"
        taken.add(name)
        names.append(name)
    renamed = [name for name, given in zip(names, layout.names, strict=True) if given and name != given]
    if renamed:
        notes.warnings.append(
            f"Some columns have the same name. The later ones are called {listed(renamed)}."
        )
    return names
