"""Tell a quote that is part of a cell's text from one that encloses the cell.

Most programs write tab-separated text with no quoting, so a cell may start with a quote that never closes.
A standard reader would take every row up to the next quote into that one cell.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

import polars as pl

from bagwood.tables.files.parse.column_batches import stack

_QUOTED_CELL = r' *"(?:[^"]|"")*+"'


def _rows_needed_as_evidence(separator: str) -> int:
    """A cell's own lines seldom hold a tab, but one or two may hold as many commas as a row does."""
    return 1 if separator in "\t|" else 4


def may_hold_rows(cells: pl.DataFrame, separator: str) -> bool:
    """Whether some cell has the lines and the separators of whole rows."""
    n_rows = _rows_needed_as_evidence(separator)
    text = stack(cells.get_columns())
    text = text.filter(text.str.contains("\n", literal=True))
    has_lines = text.str.count_matches("\n", literal=True) >= n_rows
    has_separators = text.str.count_matches(separator, literal=True) >= n_rows * (cells.width - 1)
    return bool((has_lines & has_separators).any())


def with_literal_quotes(lines: Iterable[str], separator: str, width: int = 0) -> Iterator[str]:
    """The lines, with standard quoting around each cell whose own first quote is only text.

    That is so where the quote does not close at the cell's end, and its line and the next are whole rows.
    `width` is the number of cells in a row, if the first lines do not show it.
    """
    if separator == " ":  # R's write.table puts a backslash before a quote inside a cell.
        lines = (line.replace('\\"', '""') for line in lines)
    mark = re.escape(separator)
    cell = rf'(?:{_QUOTED_CELL}|(?! *")[^{mark}\n]*+)'
    complete_line = re.compile(rf"(?:{cell}{mark})*+{cell}\n?")
    open_line = re.compile(rf'(?:{cell}{mark})*+ *"(?:[^"]|"")*+')  # ends inside quotes
    is_inside_cell = False
    for line, *following in _with_following(lines, _rows_needed_as_evidence(separator)):
        if is_inside_cell:
            is_inside_cell = bool(open_line.fullmatch('"' + line))
        elif '"' not in line:
            width = max(width, line.count(separator) + 1)
        elif complete_line.fullmatch(line):
            width = max(width, re.sub(_QUOTED_CELL, "", line).count(separator) + 1)
        elif _are_rows([line, *following], separator, width):
            line = separator.join(map(_in_standard_quotes, line.rstrip("\n").split(separator))) + "\n"
        else:
            is_inside_cell = bool(open_line.fullmatch(line))
        yield line


def _with_following(lines: Iterable[str], n_ahead: int) -> Iterator[tuple[str, ...]]:
    """Each line with the next few. Past the last line they are empty."""
    streams = itertools.tee(itertools.chain(lines, [""] * n_ahead), n_ahead + 1)
    shifted = [itertools.islice(stream, shift, None) for shift, stream in enumerate(streams)]
    return zip(*shifted, strict=False)


def _are_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether each line is a whole row, if its quotes are only text."""
    if separator == " " or width < 2:
        return False
    if _rows_needed_as_evidence(separator) > 1:
        # Prose often has a comma to a line, and a quote close below may well be the cell's end.
        could_be_prose = width == 2 or any('"' in line or not line for line in lines[1:])
        if could_be_prose:
            return False
    return all(line.count(separator) + 1 == width for line in lines if line)


def _in_standard_quotes(cell: str) -> str:
    return cell if re.fullmatch(_QUOTED_CELL, cell) else '"' + cell.replace('"', '""') + '"'
