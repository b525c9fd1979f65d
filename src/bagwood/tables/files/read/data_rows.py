"""Take the rows of data from below the header, and leave out empty rows, totals and footnotes."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import argument
from bagwood.tables.files.options import Notes, counted, quoted
from bagwood.tables.files.read.header import NUMBER, HeaderLayout, trimmed
from bagwood.tables.files.read.text_files import CellGrid, too_many_cells

_FOOT_ROWS = 20
_TOTAL = re.compile(
    r"((grand )?totals?|sum|summe|gesamt|totale?|totaal|итого|合计|总计|合計):?", re.IGNORECASE
)


class RowBlock(NamedTuple):
    """Some of a table's rows, and the number that each has in the file, counted from 1."""

    cells: pl.DataFrame
    rows: Array

    def without(self, places: Array) -> "RowBlock":
        kept = np.delete(np.arange(len(self.rows)), places)
        return RowBlock(self.cells[kept], self.rows[kept])


def data_blocks(
    grids: Iterable[CellGrid],
    layout: HeaderLayout,
    names: list[str],
    notes: Notes,
    keep_empty: bool,
    keep_totals: bool,
) -> Iterator[RowBlock]:
    """The rows of data. There is at least one block, though it may be empty.

    With `keep_empty`, a row of empty cells inside the table is a row of missing values.
    An empty line never is.
    """
    first_row = 1
    n_filled = 0  # the rows of data that hold something
    n_given = 0
    n_left_out = 0
    held_back: list[Array] = []  # blank rows, which are inside the table only if data follows
    has_one_column = len(names) == 1
    for grid, is_last in _marking_last(grids):
        cells = grid.cells
        rows = np.arange(first_row, first_row + cells.height)
        first_row += cells.height
        is_blank = cells.to_series().is_null().to_numpy() if cells.width == 1 else _blank_rows(cells)
        is_data = rows > layout.rows_above

        # With nothing else below the header, blank rows can only be meant as rows of missing values.
        keeps_only_blanks = (
            is_last and keep_empty and not has_one_column and not n_filled and is_blank[is_data].all()
        )
        if is_last and not keeps_only_blanks:
            end = _find_end_of_data(cells, rows, is_data & ~is_blank, keep_totals, notes)
            is_data[end:] = False

        # In a table of one column, a blank row is how a missing value is written.
        is_left_out = is_data & is_blank
        if not has_one_column and is_left_out.any():
            if keep_empty:
                is_left_out &= grid.find_empty_lines()
            n_left_out += int(is_left_out.sum())
            is_data &= ~is_left_out

        filled = np.flatnonzero(is_data & ~is_blank)
        blocks = []
        if len(filled) or keeps_only_blanks:
            blocks = [_missing_rows(blank_rows, names) for blank_rows in held_back if len(blank_rows)]
            held_back = []
        if keep_empty and not is_last:
            end = filled[-1] + 1 if len(filled) else 0
            held_back.append(rows[end:][is_data[end:]])
            is_data[end:] = False
        blocks.append(_take_rows(cells, rows, is_data, names))
        n_filled += len(filled)
        n_given += sum(len(block.rows) for block in blocks)
        yield from blocks
    if n_left_out:
        notes.notices.append(f"Left out {counted(n_left_out, 'empty row')}.")
    if keep_empty and n_given > n_filled:
        notes.notices.append(f"Kept {counted(n_given - n_filled, 'row')} of empty cells, read as missing.")


def _marking_last(grids: Iterable[CellGrid]) -> Iterator[tuple[CellGrid, bool]]:
    previous = None
    for grid in grids:
        if previous is not None:
            yield previous, False
        previous = grid
    if previous is not None:
        yield previous, True


def _missing_rows(rows: Array, names: list[str]) -> RowBlock:
    return RowBlock(pl.DataFrame(schema=dict.fromkeys(names, pl.String)).clear(len(rows)), rows)


def _take_rows(cells: pl.DataFrame, rows: Array, is_data: Array, names: list[str]) -> RowBlock:
    """The rows of data, under the columns' names. None may have a cell beyond the last name."""
    if cells.width > len(names):
        is_too_long = is_data & ~_blank_rows(cells[:, len(names) :])
        if is_too_long.any():
            raise too_many_cells(rows[is_too_long.argmax()], cells.width, len(names))
        cells = cells[:, : len(names)]
    kept = np.flatnonzero(is_data)
    is_contiguous = len(kept) > 0 and kept[-1] - kept[0] + 1 == len(kept)
    cells = cells.slice(int(kept[0]), len(kept)) if is_contiguous else cells[kept]  # A slice needs no copy.
    cells.columns = names
    return RowBlock(cells, rows[kept])


def _blank_rows(grid: pl.DataFrame) -> Array:
    # Comparing is quicker than trimming, and clears every cell that starts with a visible ASCII letter.
    first = grid.to_series()
    rows = ((first < "!") | (first > "~")).fill_null(True).arg_true().to_numpy()
    for column in map(grid.to_series, range(grid.width)):
        if not len(rows):
            break
        rows = rows[(column.gather(rows).str.strip_chars().fill_null("") == "").to_numpy()]
    is_blank = np.zeros(grid.height, bool)
    is_blank[rows] = True
    return is_blank


def _find_end_of_data(
    grid: pl.DataFrame, rows: Array, is_filled: Array, keep_totals: bool, notes: Notes
) -> int:
    """The place from which only totals, footnotes and empty rows follow."""
    filled = np.flatnonzero(is_filled)[-_FOOT_ROWS:].tolist()
    end = filled[-1] + 1 if filled else 0
    if grid.width <= 1:
        return end
    for above, place in reversed(list(itertools.pairwise(filled))):
        cells = trimmed(grid.row(place))
        label = next(cell for cell in cells if cell)
        label_column = cells.index(label)
        others = [cell for cell in cells if cell not in ("", label)]  # A merged label fills several cells.
        is_remark = not others and label_column == 0 and grid.width > 2 and not NUMBER.fullmatch(label)
        is_total = not keep_totals and _is_total(label, others, grid.to_series(label_column))
        if not (is_remark or is_total):
            break
        # A row with one cell is a footnote only if an empty row sets it off, or it closes a Markdown fence.
        is_set_off = place > above + 1 or label == "```"
        if is_total or is_set_off:
            end = above + 1
            notice = f"Left out {quoted(label)} in row {rows[place]}, which is below the table."
            if is_total:
                notice += " To read it as data, give " + argument("keep_totals", True) + "."
            notes.add_change(notice)
    return end


def _is_total(label: str, others: list[str], label_column: pl.Series) -> bool:
    """Whether a row holds numbers, and a word for a total that no other row has."""
    if not (others and _TOTAL.fullmatch(label)):
        return False
    return all(map(NUMBER.search, others)) and (label_column == label).sum() <= 1
