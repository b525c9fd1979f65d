"""Replace each value by its rank in its column, once for all the trees of a fit."""

from typing import NamedTuple, cast

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel, unsigned
from bagwood.runtime.lanes import LANES, convert, load, repeat, total, whole_lanes
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.tables.sparse import SparseTable
from bagwood.trees.nodes import starts_of
from bagwood.trees.sparse_ranking import rank_entries

BY_COLUMN, BY_ROW = range(2)

_CELLS_IN_A_TASK = 1 << 16
_COLUMNS_IN_A_CACHE_LINE = 8
_WORK_FOR_A_CELL = 8
# In a column this short, comparing each value with each beats a sort.
_SHORT_COLUMN = 256
# Ranks that outgrow the cache are laid out a second time, row by row, unless memory is dearer.
_CACHE_BYTES, _DEAR_BYTES = 1 << 22, 1 << 29


class Ranks(NamedTuple):
    """Ranks count a column's distinct values from 1, and a gap is 0. A level keeps its number.

    In a layout, a row's rank is at `packed[starts[layout, column] + row * strides[layout, column]]`.
    A large node streams through a column. A small one would miss the cache once for each row
    and feature, so it reads row by row, and its whole subtree then finds those rows in cache.
    """

    packed: Array
    starts: Array
    strides: Array  # by column, a rank takes as few bytes as will do
    few_rows: int  # a node with fewer reads BY_ROW
    level_starts: Array  # column c has the levels from level_starts[c] up to level_starts[c + 1]
    distinct: Array  # by column, its values in the order of their ranks; only for random cuts


@inlined
def has_levels(ranks: Ranks, column: int) -> bool:
    return ranks.level_starts[unsigned(column)] != ranks.level_starts[unsigned(column + 1)]


@inlined
def value_of_rank(ranks: Ranks, column: int, rank: int) -> float:
    return ranks.distinct[unsigned(column), unsigned(rank)]


@inlined
def locate_column(ranks: Ranks, column: int, n_rows: int) -> tuple[int, int, int]:
    """The start and stride that suit a node of this size, and the mask that cuts a rank from its word."""
    layout, at = unsigned(n_rows < ranks.few_rows), unsigned(column)
    return ranks.starts[layout, at], ranks.strides[layout, at], (1 << 8 * ranks.strides[BY_COLUMN, at]) - 1


def rank_columns(
    values: Array, level_counts: Array, ignored: Array, keep_distinct: bool, n_jobs: int | None
) -> Ranks:
    """Rank a table. The `ignored` rows count as gaps, so that they move no other row's rank."""
    if isinstance(values, SparseTable):
        return cast(Ranks, rank_entries(values, ignored))
    n_rows, n_columns = values.shape
    level_starts = 1 + starts_of(level_counts)
    column_bytes = n_rows * -(-max(n_rows, int(level_starts[-1])).bit_length() // 8)
    starts, strides = np.empty((2, 2, n_columns), np.int64)
    starts[BY_COLUMN] = np.arange(n_columns) * column_bytes
    # There is room for the widest ranks in both layouts, but memory is spent only where it is
    # written. Three spare bytes let the last rank be read as part of a 32-bit word.
    packed = np.empty(n_columns * column_bytes + min(n_columns * column_bytes, _DEAR_BYTES) + 3, np.uint8)
    ranks = Ranks(
        packed, starts, strides, 0, level_starts, np.empty((n_columns, n_rows if keep_distinct else 0))
    )
    matrix = as_matrix(values)

    def rank_block(span: tuple[int, int]) -> None:
        first, stop = span
        block = np.full((stop - first, n_rows + LANES), np.nan)
        _copy_columns(matrix, first, block)
        block[:, ignored] = np.nan
        room, unranked = np.empty(2 * n_rows + 2, np.uint32), np.empty(len(block), np.bool_)
        _rank_without_sorting(block, first, ranks, room, unranked)
        rest = np.flatnonzero(unranked)
        # NumPy's vectorised sort is several times slower on an array that holds NaN.
        order = np.argsort(np.fmin(block[rest, :n_rows], np.inf))
        _rank_by_order(block, first, rest, order, ranks, room)

    columns_in_a_task = max(_CELLS_IN_A_TASK // n_rows, min(_COLUMNS_IN_A_CACHE_LINE, n_columns // 16))
    run_tasks(rank_block, spans(n_columns, columns_in_a_task), n_jobs, values.size * _WORK_FOR_A_CELL)
    row_bytes = int(strides[BY_COLUMN].sum())
    if not _CACHE_BYTES // 2 < n_rows * row_bytes <= _DEAR_BYTES:
        return ranks
    starts[BY_ROW], strides[BY_ROW] = n_columns * column_bytes + starts_of(strides[BY_COLUMN])[:-1], row_bytes
    run_tasks(
        lambda span: _lay_out_rows(ranks, *span),
        spans(n_rows, _CACHE_BYTES // row_bytes),
        n_jobs,
        values.size,
    )
    return ranks._replace(few_rows=min(_CACHE_BYTES // row_bytes, n_rows // 8))


@kernel
def _copy_columns(matrix: Matrix, first: int, block: Array) -> None:
    for row in range(block.shape[1] - LANES):
        for i in range(block.shape[0]):
            block[i, row] = cell(matrix, row, first + i)


@inlined
def _pack(ranks: Ranks, column: int, values: Array, by_row: Array, highest: int) -> None:
    width = 1 + (highest >= 1 << 8) + (highest >= 1 << 16) + (highest >= 1 << 24)
    start = ranks.starts[BY_COLUMN, column]
    ranks.strides[BY_COLUMN, column] = width
    for byte in range(width):
        for row in range(len(by_row)):
            ranks.packed[unsigned(start + row * width + byte)] = by_row[row] >> 8 * byte
    if not has_levels(ranks, column):
        for row in range(ranks.distinct.shape[1]):
            if by_row[row]:
                ranks.distinct[column, by_row[row] - 1] = values[row]


@inlined
def _lowest_of_short_range(values: Array) -> float:
    """The least value, if all are whole numbers in a range no longer than the column; else NaN."""
    low, high = np.inf, -np.inf
    for value in values:
        low, high = min(low, value), max(high, value)
        if np.floor(value) < value or high - low >= len(values):
            return np.nan
    return low if np.isfinite(low) else np.nan


@inlined
def _close_up(by_row: Array, rank_of: Array) -> int:
    """Renumber from 1 with no number left out, keeping the order and the zeros. Gives the highest."""
    highest = 0
    for number in range(len(by_row) + 1):
        rank_of[number] = 0
    for number in by_row:
        rank_of[number] = number != 0
    for number in range(1, len(by_row) + 1):
        highest += rank_of[number]
        rank_of[number] = highest
    for row in range(len(by_row)):
        by_row[row] = rank_of[by_row[row]]
    return highest


@kernel
def _rank_without_sorting(block: Array, first: int, ranks: Ranks, room: Array, unranked: Array) -> None:
    """Rank levels, short columns, and whole numbers of a short range. Mark the other columns."""
    n_rows = block.shape[1] - LANES
    by_row = room[:n_rows]
    for i in range(len(block)):
        values, column = block[i, :n_rows], first + i
        low = 1.0 if has_levels(ranks, column) else _lowest_of_short_range(values)
        unranked[i] = np.isnan(low) and n_rows > _SHORT_COLUMN
        if unranked[i]:
            continue
        if np.isnan(low):
            for row in range(n_rows):
                not_above = repeat(np.uint64(0))
                for j in range(whole_lanes(n_rows)):
                    not_above += convert(load(block, (i, j * LANES)) <= values[row], np.uint64)
                by_row[row] = total(not_above)
        else:
            for row in range(n_rows):
                by_row[row] = values[row] - low + 1 if values[row] >= low else 0.0
        highest = (
            ranks.level_starts[column + 1] - 1
            if has_levels(ranks, column)
            else _close_up(by_row, room[n_rows:])
        )
        _pack(ranks, column, values, by_row, highest)


@kernel
def _rank_by_order(block: Array, first: int, chosen: Array, order: Array, ranks: Ranks, room: Array) -> None:
    by_row = room[: order.shape[1]]
    for i in range(len(chosen)):
        values, highest, previous = block[chosen[i], : order.shape[1]], 0, np.nan
        for row in order[i]:
            value = values[unsigned(row)]
            if np.isnan(value):
                by_row[row] = 0
            else:
                highest += value != previous
                by_row[unsigned(row)], previous = highest, value
        _pack(ranks, first + chosen[i], values, by_row, highest)


@kernel
def _lay_out_rows(ranks: Ranks, first_row: int, stop_row: int) -> None:
    row_bytes = ranks.strides[BY_ROW, 0]
    for first in range(first_row, stop_row, 64):
        for column in range(ranks.starts.shape[1]):
            width = ranks.strides[BY_COLUMN, column]
            for byte in range(width):
                source, target = ranks.starts[BY_COLUMN, column] + byte, ranks.starts[BY_ROW, column] + byte
                for row in range(first, min(first + 64, stop_row)):
                    ranks.packed[unsigned(target + row * row_bytes)] = ranks.packed[
                        unsigned(source + row * width)
                    ]
