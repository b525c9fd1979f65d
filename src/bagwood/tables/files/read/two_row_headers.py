"""A header of two rows: names of groups above, and the names within each group below."""

import re
from collections.abc import Sequence

from bagwood.tables.files.parse.cells import MISSING_AMONG_NUMBERS

Row = Sequence[str]

_YEAR = re.compile(r"(19|20)\d\d")
_LETTER = re.compile(r"[^\W\d_]")
_DIGITS = re.compile(r"\d+")
_DETECTION_LIMIT = re.compile(r"[<>] ?\d*[.,]\d+")


def join_rows(upper: Row, lower: Row, data: Sequence[Row], are_merged: bool) -> list[list[str]] | None:
    """The parts of each column's name, or None if the rows are not one header.

    `are_merged` is whether some cell of a workbook spans both rows.
    """
    if len(upper) < len(lower) or not any(upper[1:]):
        return None
    lower = [*lower, *[""] * (len(upper) - len(lower))]
    groups = _spread(upper, lower)
    # A group spans at least two neighbouring columns that have names of their own.
    has_group = any(
        groups[place] and groups[place] == groups[place - 1] and lower[place] and lower[place - 1]
        for place in range(1, len(groups))
    )
    if not has_group or _is_enough_alone(upper, lower) or not _holds_names(lower, data, are_merged):
        return None
    # A cell that is merged across both rows counts once.
    parts = [list(dict.fromkeys(filter(None, pair))) for pair in zip(groups, lower, strict=True)]
    names = [tuple(one) for one in parts if one]
    return parts if len(set(names)) == len(names) else None


def _spread(upper: Row, lower: Row) -> list[str]:
    """A group's name is written once, over the first of its columns."""
    groups = list(upper)
    for place in range(1, len(groups)):
        if not groups[place] and lower[place] and lower[place - 1]:
            groups[place] = groups[place - 1]
    return groups


def _is_enough_alone(upper: Row, lower: Row) -> bool:
    """Whether the lower row has words of its own for every column, so that the groups add nothing."""
    names = [name for group, name in zip(upper, lower, strict=True) if group or name]
    return all(map(_LETTER.search, names)) and len(set(names)) == len(names)


def _holds_names(row: Row, data: Sequence[Row], are_merged: bool) -> bool:
    """A row of names has words or years, and some stand over columns of numbers."""
    names = {place: cell for place, cell in enumerate(row) if cell}
    are_words = all(_LETTER.search(cell) or _YEAR.fullmatch(cell) for cell in names.values())
    if not are_words or any(cell.lower() in MISSING_AMONG_NUMBERS for cell in names.values()):
        return False
    if are_merged:
        return True
    return any(_has_amounts(data, place) for place in names) and not is_like_data(row, data)


def is_like_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row has a cell such as '<0.5', or a word that its column repeats. 'S2' repeats 'S1'."""
    if any(map(_DETECTION_LIMIT.fullmatch, row)):
        return True
    words = {place: _DIGITS.sub("0", cell) for place, cell in enumerate(row) if _LETTER.search(cell)}
    others = [other for other in below if other != row]  # A header may be repeated on each page.
    return any(
        _DIGITS.sub("0", cell) == words[place]
        for other in others
        for place, cell in enumerate(other)
        if place in words
    )


def _has_amounts(data: Sequence[Row], place: int) -> bool:
    cells = [row[place] for row in data if place < len(row) and row[place]]
    return 2 * sum(map(_is_amount, cells)) > len(cells)


def _is_amount(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and not _LETTER.search(cell) and not _YEAR.fullmatch(cell)
