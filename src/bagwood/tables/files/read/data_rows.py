"""Take the rows of data from below the header, and leave out empty rows, totals and footnotes."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.files.options import Notes, counted, quoted
from bagwood.tables.files.read.header import NUMBER, Layout, trimmed
from bagwood.tables.files.read.text_files import Grid, too_many_cells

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
    grids: Iterable[Grid], layout: Layout, names: list[str], notes: Notes, keep_empty: bool, keep_totals: bool
) -> Iterator[RowBlock]:
    """The rows of data. There is at least one block, though it may be empty.

    With `keep_empty`, a row of empty cells inside the table is a row of gaps. An empty line never is.
    """
    start, n_filled, n_given, n_left_out = 1, 0, 0, 0
    waiting: list[Array] = []  # rows of gaps, which are inside the table only if data follows
    for grid, following in itertools.pairwise(itertools.chain(grids, [None])):
        assert grid is not None
        cells, is_last = grid.cells, following is None
        rows = np.arange(start, start + cells.height)
        start += cells.height
        # In a table of one column, "" is how a missing value is written.
        is_blank = cells.to_series().is_null().to_numpy() if cells.width == 1 else _blank_rows(cells)
        is_data = rows > layout.rows_above
        # With nothing else below the header, rows of gaps are all that the file can mean.
        is_all_gaps = is_last and keep_empty and len(names) > 1 and not n_filled and is_blank[is_data].all()
        if is_last and not is_all_gaps:
            is_data[_find_foot(cells, rows, is_blank, is_data, keep_totals, notes) :] = False
        if len(names) > 1 and (is_left_out := is_data & is_blank).any():
            is_left_out &= grid.find_empty_lines() if keep_empty else True
            n_left_out += int(is_left_out.sum())
            is_data &= ~is_left_out
        filled = np.flatnonzero(is_data & ~is_blank)
        blocks = []
        if len(filled) or is_all_gaps:
            blocks, waiting = [_gaps(some, names) for some in waiting if len(some)], []
        if keep_empty and not is_last:
            end = filled[-1] + 1 if len(filled) else 0
            waiting.append(rows[end:][is_data[end:]])
            is_data[end:] = False
        blocks.append(_pick(cells, rows, is_data, names))
        n_filled, n_given = n_filled + len(filled), n_given + sum(len(block.rows) for block in blocks)
        yield from blocks
    if n_left_out:
        notes.notices.append(f"Left out {counted(n_left_out, 'empty row')}.")
    if keep_empty and n_given > n_filled:
        notes.notices.append(f"Kept {counted(n_given - n_filled, 'row')} of empty cells, read as missing.")


def _gaps(rows: Array, names: list[str]) -> RowBlock:
    return RowBlock(pl.DataFrame(schema=dict.fromkeys(names, pl.String)).clear(len(rows)), rows)


def _pick(cells: pl.DataFrame, rows: Array, is_data: Array, names: list[str]) -> RowBlock:
    if cells.width > len(names):
        if (is_long := is_data & ~_blank_rows(cells[:, len(names) :])).any():
            raise too_many_cells(rows[is_long.argmax()], cells.width, len(names))
        cells = cells[:, : len(names)]
    kept = np.flatnonzero(is_data)
    is_one_run = len(kept) and kept[-1] - kept[0] < len(kept)
    cells = cells.slice(int(kept[0]), len(kept)) if is_one_run else cells[kept]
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


def _find_foot(
    grid: pl.DataFrame, rows: Array, is_blank: Array, is_data: Array, keep_totals: bool, notes: Notes
) -> int:
    """Where the data ends, and only totals, footnotes and empty rows follow."""
    filled = np.flatnonzero(is_data & ~is_blank)[-_FOOT_ROWS:].tolist()
    end = filled[-1] + 1 if filled else 0
    for before, row in reversed(list(itertools.pairwise(filled if grid.width > 1 else []))):
        cells = trimmed(grid.row(row))
        place = next(place for place, cell in enumerate(cells) if cell)
        label = cells[place]
        rest = [cell for cell in cells if cell not in ("", label)]  # A merged label fills several cells.
        is_remark = not rest and place == 0 and grid.width > 2 and not NUMBER.fullmatch(label)
        is_total = (
            not keep_totals
            and _TOTAL.fullmatch(label)
            and rest
            and all(map(NUMBER.search, rest))
            and (grid.to_series(place) == label).sum() <= 1
        )
        if not (is_remark or is_total):
            break
        # A row with one cell is a footnote only if a gap sets it off, or it closes a Markdown fence.
        if is_total or row > before + 1 or label == "```":
            end = before + 1
            option = " To read it as data, give --keep-totals." if is_total else ""
            notes.tell_change(
                f"Left out {quoted(label)} in row {rows[row]}, which is below the table.{option}"
            )
    return end
