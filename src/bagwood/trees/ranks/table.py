"""Replace each value by its rank in its column, once for all the trees of a fit."""

from typing import NamedTuple, cast

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import also_in_python, inlined, kernel, overridable
from bagwood.runtime.jit.simd import load_word, store_word
from bagwood.runtime.threads import per_thread, run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.tables.sparse import SparseTable
from bagwood.trees.ranks.column import ColumnBatch, new_column_batch, rank_values
from bagwood.trees.ranks.sparse import rank_entries

BY_COLUMN, BY_ROW = range(2)
# A rank is read and written as part of a 32-bit word, which may reach this far past it.
SPARE_BYTES = 3
# A node of up to this many rows always reads by row, if it can, and compares every pair of its rows.
FEW_ROWS = 32

_CELLS_IN_A_TASK = 1 << 15
_MOST_CELLS_IN_A_TASK = 1 << 21
_COLUMNS_IN_A_CACHE_LINE = 8
# Copying between layouts takes this many rows at a time, which stay in the nearest cache.
_ROWS_IN_A_TILE = 64
_CACHE_BYTES = 1 << 22
# Ranks that take more than this are not laid out a second time, by row.
_MOST_ROW_LAYOUT_BYTES = 1 << 28
_WORK_FOR_A_CELL = 4  # nanoseconds to rank one value


class Ranks(NamedTuple):
    """Ranks count a column's distinct values from 1, and a missing value is 0. A level keeps its number.

    In a layout, a row's rank is at `packed[starts[layout, column] + row * strides[layout, column]]`.
    A large node streams through a column. A small one would miss the cache once for each row
    and feature, so it reads row by row, and its whole subtree then finds those rows in cache.
    """

    packed: Array
    starts: Array  # (2, n_columns)
    strides: Array  # (2, n_columns). The stride BY_COLUMN is a rank's width, in as few bytes as will do
    few_rows: int  # a node with fewer reads BY_ROW; 0: there is no such layout
    level_starts: Array  # column c has the levels from level_starts[c] up to level_starts[c + 1]
    distinct: Array  # by column, its values in the order of their ranks; only for random cuts


def count_columns(ranks: Ranks) -> int:
    return len(ranks.level_starts) - 1


@also_in_python
def count_levels(ranks: Ranks) -> int:
    """The levels of all the columns together, which are numbered from 1."""
    return int(ranks.level_starts[-1]) - 1


@inlined
def has_levels(ranks: Ranks, column: int) -> bool:
    return ranks.level_starts[unsigned(column)] != ranks.level_starts[unsigned(column + 1)]


@overridable
def value_of_rank(ranks: Ranks, column: int, rank: int) -> float:
    """For a rank that counts from 0. For a sparse table, cart/fast/sparse.py replaces this step."""
    return ranks.distinct[unsigned(column), unsigned(rank)]


@inlined
def locate_column(ranks: Ranks, column: int, n_rows: int) -> tuple[int, int, int]:
    """The start and stride that suit a node of this size, and the mask that cuts a rank from its word."""
    layout = unsigned(BY_ROW if n_rows < ranks.few_rows else BY_COLUMN)
    at = unsigned(column)
    mask = (1 << 8 * ranks.strides[BY_COLUMN, at]) - 1
    return ranks.starts[layout, at], ranks.strides[layout, at], mask


def rank_columns(
    values: Array, level_counts: Array, ignored: Array, keep_distinct: bool, n_jobs: int | None
) -> Ranks:
    """Rank a table. The `ignored` rows count as missing, so that they move no other row's rank."""
    if isinstance(values, SparseTable):
        return cast(Ranks, rank_entries(values, ignored))
    n_rows = len(values)
    ranks, rows_start = _new_ranks(n_rows, level_counts, keep_distinct)
    _fill_columns(ranks, values, ignored, n_jobs)
    if n_rows * row_bytes(ranks) > _MOST_ROW_LAYOUT_BYTES:
        return ranks
    ranks = with_room_for_rows(ranks, rows_start, n_rows)
    tasks = spans(n_rows, max(_CACHE_BYTES // row_bytes(ranks), _ROWS_IN_A_TILE))
    run_tasks(lambda span: _lay_out_span(ranks, *span), tasks, n_jobs, values.size // 2)
    return ranks


def _new_ranks(n_rows: int, level_counts: Array, keep_distinct: bool) -> tuple[Ranks, int]:
    """Ranks that are yet to be filled, and where in `packed` their layout by row may start.

    There is room for the widest ranks in both layouts, but memory is spent only where it is written.
    """
    n_columns = len(level_counts)
    level_starts = 1 + starts_of(level_counts)
    highest = max(n_rows, int(level_starts[-1]))
    widest = -(-highest.bit_length() // 8)
    column_bytes = n_rows * widest + SPARE_BYTES
    rows_start = n_columns * column_bytes
    rows_bytes = min(n_rows * (n_columns * widest + SPARE_BYTES), _MOST_ROW_LAYOUT_BYTES)
    starts, strides = np.empty((2, 2, n_columns), np.int64)
    starts[BY_COLUMN] = np.arange(n_columns) * column_bytes
    ranks = Ranks(
        packed=np.empty(rows_start + rows_bytes, np.uint8),
        starts=starts,
        strides=strides,
        few_rows=0,
        level_starts=level_starts,
        distinct=np.empty((n_columns, n_rows if keep_distinct else 0)),
    )
    return ranks, rows_start


def row_bytes(ranks: Ranks) -> int:
    return int(ranks.strides[BY_COLUMN].sum()) + SPARE_BYTES


def with_room_for_rows(ranks: Ranks, start: int, n_rows: int) -> Ranks:
    """Place the layout by row in `packed`, from `start` on. `lay_out_rows` fills it."""
    stride = row_bytes(ranks)
    ranks.starts[BY_ROW] = start + starts_of(ranks.strides[BY_COLUMN])[:-1]
    ranks.strides[BY_ROW] = stride
    few_rows = FEW_ROWS + 1
    outgrows_cache = 2 * n_rows * stride > _CACHE_BYTES
    if outgrows_cache:
        # A larger node gains too, if its rows fit the cache and lie far apart in a column.
        few_rows = max(few_rows, min(_CACHE_BYTES // stride, n_rows // 8))
    return ranks._replace(few_rows=few_rows)


def _fill_columns(ranks: Ranks, values: Array, ignored: Array, n_jobs: int | None) -> None:
    n_rows, n_columns = values.shape
    matrix = as_matrix(values)
    # Neighbouring columns share their cache lines, so they are read together where there is room.
    most_columns = max(n_columns // 16, min(n_columns // 4, _MOST_CELLS_IN_A_TASK // n_rows))
    columns_in_a_task = max(_CELLS_IN_A_TASK // n_rows, min(most_columns, _COLUMNS_IN_A_CACHE_LINE), 1)
    own_batch = per_thread(lambda: new_column_batch(min(columns_in_a_task, n_columns), n_rows))

    def rank_some(span: tuple[int, int]) -> None:
        first, stop = span
        batch = own_batch()
        _copy_columns(matrix, first, stop, ignored, batch)
        rank_values(batch, ranks.level_starts[first : stop + 1])
        _pack_columns(batch, first, stop, ranks)

    run_tasks(rank_some, spans(n_columns, columns_in_a_task), n_jobs, values.size * _WORK_FOR_A_CELL)


@kernel
def _copy_columns(matrix: Matrix, first: int, stop: int, ignored: Array, batch: ColumnBatch) -> None:
    for first_row in range(0, batch.n_rows, _ROWS_IN_A_TILE):
        stop_row = min(first_row + _ROWS_IN_A_TILE, batch.n_rows)
        for i in range(stop - first):
            for row in range(unsigned(first_row), unsigned(stop_row)):
                batch.values[i, row] = cell(matrix, row, first + i)
    for i in range(stop - first):
        for row in ignored:
            batch.values[i, row] = np.nan


@kernel
def _pack_columns(batch: ColumnBatch, first: int, stop: int, ranks: Ranks) -> None:
    """Write a batch into the layout by column, and into `ranks.distinct` if that has room."""
    for column in range(first, stop):
        by_row = batch.ranks[column - first]
        highest = batch.highest[column - first]
        width = 1
        while highest >> 8 * width:
            width += 1
        ranks.strides[BY_COLUMN, column] = width
        start = ranks.starts[BY_COLUMN, column]
        for row in range(batch.n_rows):
            store_word(ranks.packed, start + row * width, by_row[row])
        if ranks.distinct.shape[1] > 0 and not has_levels(ranks, column):
            for row in range(batch.n_rows):
                if by_row[row]:
                    ranks.distinct[column, by_row[row] - 1] = batch.values[column - first, row]


@inlined
def lay_out_rows(ranks: Ranks, first_row: int, stop_row: int) -> None:
    """Copy some rows from the layout by column to that by row.

    Each rank is written as a whole word. The next column then overwrites the bytes that were too many.
    """
    stride = ranks.strides[BY_ROW, 0]
    for first in range(first_row, stop_row, _ROWS_IN_A_TILE):
        for column in range(ranks.starts.shape[1]):
            source = ranks.starts[BY_COLUMN, column]
            target = ranks.starts[BY_ROW, column]
            width = ranks.strides[BY_COLUMN, column]
            for row in range(first, min(first + _ROWS_IN_A_TILE, stop_row)):
                store_word(ranks.packed, target + row * stride, load_word(ranks.packed, source + row * width))


@kernel
def _lay_out_span(ranks: Ranks, first_row: int, stop_row: int) -> None:
    lay_out_rows(ranks, first_row, stop_row)
