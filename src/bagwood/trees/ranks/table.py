"""Replace each value by its rank in its column, once for all the trees of a fit."""

from typing import NamedTuple, cast

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel, overridable
from bagwood.runtime.jit.simd import load_word, store_word
from bagwood.runtime.threads import per_thread, run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.tables.sparse import SparseTable
from bagwood.trees.cart.workspace import FEW_ROWS
from bagwood.trees.ranks.column import Columns, new_columns, rank_values
from bagwood.trees.ranks.sparse import rank_entries

BY_COLUMN, BY_ROW = range(2)
# A rank is read and written as part of a 32-bit word, which may reach this far past it.
SPARE_BYTES = 3

_CELLS_IN_A_TASK, _MOST_CELLS_IN_A_TASK = 1 << 15, 1 << 21
_COLUMNS_IN_A_CACHE_LINE = 8
_WORK_FOR_A_CELL = 4
_CACHE_BYTES = 1 << 22
# Ranks that take more than this are not laid out a second time.
_DEAR_BYTES = 1 << 28


class Ranks(NamedTuple):
    """Ranks count a column's distinct values from 1, and a gap is 0. A level keeps its number.

    In a layout, a row's rank is at `packed[starts[layout, column] + row * strides[layout, column]]`.
    A large node streams through a column. A small one would miss the cache once for each row
    and feature, so it reads row by row, and its whole subtree then finds those rows in cache.
    """

    packed: Array
    starts: Array
    strides: Array  # by column, a rank takes as few bytes as will do
    few_rows: int  # a node with fewer reads BY_ROW; 0: there is no such layout
    level_starts: Array  # column c has the levels from level_starts[c] up to level_starts[c + 1]
    distinct: Array  # by column, its values in the order of their ranks; only for random cuts


@overridable
def has_levels(ranks: Ranks, column: int) -> bool:
    return ranks.level_starts[unsigned(column)] != ranks.level_starts[unsigned(column + 1)]


@overridable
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
    widest = -(-max(n_rows, int(level_starts[-1])).bit_length() // 8)
    # There is room for the widest ranks in both layouts, but memory is spent only where it is written.
    column_bytes = n_rows * widest + SPARE_BYTES
    rows_start, rows_bytes = n_columns * column_bytes, n_rows * (n_columns * widest + SPARE_BYTES)
    starts, strides = np.empty((2, 2, n_columns), np.int64)
    starts[BY_COLUMN] = np.arange(n_columns) * column_bytes
    packed = np.empty(rows_start + min(rows_bytes, _DEAR_BYTES), np.uint8)
    ranks = Ranks(
        packed, starts, strides, 0, level_starts, np.empty((n_columns, n_rows if keep_distinct else 0))
    )
    _fill_columns(ranks, values, ignored, n_jobs)
    if n_rows * row_bytes(ranks) > _DEAR_BYTES:
        return ranks
    ranks = with_room_for_rows(ranks, rows_start, n_rows)
    tasks = spans(n_rows, max(_CACHE_BYTES // row_bytes(ranks), 64))
    run_tasks(lambda span: _lay_out_span(ranks, *span), tasks, n_jobs, values.size // 2)
    return ranks


def row_bytes(ranks: Ranks) -> int:
    return int(ranks.strides[BY_COLUMN].sum()) + SPARE_BYTES


def with_room_for_rows(ranks: Ranks, start: int, n_rows: int) -> Ranks:
    """Place the layout by row in `packed`, from `start` on. `lay_out_rows` fills it."""
    stride = row_bytes(ranks)
    ranks.starts[BY_ROW], ranks.strides[BY_ROW] = start + starts_of(ranks.strides[BY_COLUMN])[:-1], stride
    outgrows_cache = 2 * n_rows * stride > _CACHE_BYTES
    return ranks._replace(
        few_rows=max(min(_CACHE_BYTES // stride, n_rows // 8) * outgrows_cache, FEW_ROWS + 1)
    )


def _fill_columns(ranks: Ranks, values: Array, ignored: Array, n_jobs: int | None) -> None:
    (n_rows, n_columns), matrix = values.shape, as_matrix(values)
    # Neighbouring columns share their cache lines, so they are read together where there is room.
    together = max(n_columns // 16, min(n_columns // 4, _MOST_CELLS_IN_A_TASK // n_rows))
    in_a_task = max(_CELLS_IN_A_TASK // n_rows, min(together, _COLUMNS_IN_A_CACHE_LINE), 1)
    own_columns = per_thread(lambda: new_columns(min(in_a_task, n_columns), n_rows))

    def rank_some(span: tuple[int, int]) -> None:
        (first, stop), columns = span, own_columns()
        _copy_columns(matrix, first, stop, ignored, columns)
        rank_values(columns, ranks.level_starts[first : stop + 1])
        _pack_columns(columns, first, stop, ranks)

    run_tasks(rank_some, spans(n_columns, in_a_task), n_jobs, values.size * _WORK_FOR_A_CELL)


@kernel
def _copy_columns(matrix: Matrix, first: int, stop: int, ignored: Array, columns: Columns) -> None:
    for first_row in range(0, columns.n_rows, 64):
        for i in range(stop - first):
            for row in range(unsigned(first_row), unsigned(min(first_row + 64, columns.n_rows))):
                columns.values[i, row] = cell(matrix, row, first + i)
    for i in range(stop - first):
        for row in ignored:
            columns.values[i, row] = np.nan


@kernel
def _pack_columns(columns: Columns, first: int, stop: int, ranks: Ranks) -> None:
    for column in range(first, stop):
        by_row, highest = columns.ranks[column - first], columns.highest[column - first]
        width = 1 + (highest >= 1 << 8) + (highest >= 1 << 16) + (highest >= 1 << 24)
        start, ranks.strides[BY_COLUMN, column] = ranks.starts[BY_COLUMN, column], width
        for row in range(columns.n_rows):
            store_word(ranks.packed, start + row * width, by_row[row])
        if not has_levels(ranks, column):
            for row in range(ranks.distinct.shape[1]):
                if by_row[row]:
                    ranks.distinct[column, by_row[row] - 1] = columns.values[column - first, row]


@inlined
def lay_out_rows(ranks: Ranks, first_row: int, stop_row: int) -> None:
    """Copy some rows from one layout to the other. What a word writes too many, the next column mends."""
    stride = ranks.strides[BY_ROW, 0]
    for first in range(first_row, stop_row, 64):
        for column in range(ranks.starts.shape[1]):
            source, width = ranks.starts[BY_COLUMN, column], ranks.strides[BY_COLUMN, column]
            target = ranks.starts[BY_ROW, column]
            for row in range(first, min(first + 64, stop_row)):
                store_word(ranks.packed, target + row * stride, load_word(ranks.packed, source + row * width))


@kernel
def _lay_out_span(ranks: Ranks, first_row: int, stop_row: int) -> None:
    lay_out_rows(ranks, first_row, stop_row)
