"""Copy a subtree's rows out of a huge table, into a block that is a small table of its own.

A node that holds one in a hundred of a table's rows misses the cache for each rank that it reads,
and so does every node below it. In a block the rows lie side by side again, in both layouts.
"""

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import aligned_empty, load_word, prefetch, store_word
from bagwood.trees.cart.params import CartParams
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.workspace import CartData, CartWorkspace, Record, RowData, amounts_for
from bagwood.trees.ranks.table import (
    BY_COLUMN,
    FEW_ROWS,
    SPARE_BYTES,
    Ranks,
    count_columns,
    lay_out_rows,
    row_bytes,
    with_room_for_rows,
)

_BLOCK_BYTES = 40 << 20
_LOOK_AHEAD = 128  # rows
# Copying reads every column once, and growing reads the drawn ones about this many times.
_READS_OF_A_ROW = 16


def with_cache_block(
    work: CartWorkspace, whole: CartData, targets: Targets, params: CartParams
) -> tuple[CartWorkspace, CartData | None]:
    """Make room for a block, if the table is too large to have a layout by row, and copying will pay."""
    table, row_data = whole
    has_row_layout = table.few_rows > 0
    is_too_wide = count_columns(table) > _READS_OF_A_ROW * params.features_per_node
    if not work.shortcuts.cache_blocking or has_row_layout or is_too_wide:
        return work, None

    n_rows = max(_BLOCK_BYTES // row_bytes(table), FEW_ROWS)
    column_starts = starts_of(n_rows * table.strides[BY_COLUMN] + SPARE_BYTES)
    rows_start = column_starts[-1]
    n_bytes = rows_start + n_rows * row_bytes(table)
    # Only nodes too large for a block use the amounts past `n_amounts`, so the block's ranks can lie there.
    n_amounts = amounts_for(n_rows, targets)
    amounts = aligned_empty((max(len(work.amounts), n_amounts + n_bytes // 8 + 1),), np.float64)
    block_table = table._replace(
        packed=amounts[n_amounts:].view(np.uint8),
        starts=np.tile(column_starts[:-1], (2, 1)),
        strides=table.strides.copy(),
    )
    block_row_data = RowData(
        tags=np.empty(n_rows, np.uint32),
        weight_per_draw=np.empty(n_rows if len(row_data.weight_per_draw) else 0),
        values=np.empty(n_rows if len(row_data.values) else 0),
        table_rows=np.empty(n_rows, np.uint32),
    )
    block = CartData(with_room_for_rows(block_table, rows_start, n_rows), block_row_data)
    return work._replace(amounts=amounts), block


@inlined
def has_cache_block(block_row_data: RowData) -> bool:
    """Without a block, the grower is given the whole table in its place, which has no `table_rows`."""
    return len(block_row_data.table_rows) > 0


@overridable
def choose_data(work: CartWorkspace, whole: CartData, block: CartData, pending: Record) -> CartData:
    """The rows that a node reads. If it is the first on its path to fit the block, they are copied there.

    Growth is depth first, so its subtree is finished before the block is filled again.
    It reads packed ranks, so fast/sparse.py replaces it by a stub.
    """
    n_rows = pending.stop - pending.start
    if n_rows <= len(block.row_data.table_rows) and not pending.is_in_block:
        table_rows = block.row_data.table_rows[:n_rows]
        bag_rows = work.bag_rows[pending.start : pending.stop]
        _renumber(bag_rows, table_rows, len(whole.row_data.tags), work.digit_counts)
        _copy_ranks(whole.table, table_rows, block.table)
        _copy_items(whole.row_data.tags, table_rows, block.row_data.tags)
        _copy_items(whole.row_data.weight_per_draw, table_rows, block.row_data.weight_per_draw)
        _copy_items(whole.row_data.values, table_rows, block.row_data.values)
        pending.is_in_block = True
    return block if pending.is_in_block else whole


@inlined
def _renumber(rows: Array, table_rows: Array, n_table_rows: int, places: Array) -> None:
    """Replace `rows` by their numbers in the block, and note in `table_rows` where each came from.

    This is a counting sort by stretch of the table, so that one pass along a column finds them all.
    """
    shift = 0
    while n_table_rows >> shift >= len(places) - 1:
        shift += 1
    for stretch in range(len(places)):
        places[stretch] = 0
    for row in rows:
        places[(row >> shift) + 1] += 1
    for stretch in range(1, len(places)):
        places[stretch] += places[stretch - 1]
    for i in range(len(rows)):
        row = rows[i]
        place = places[row >> shift]
        table_rows[place] = row
        rows[i] = place
        places[row >> shift] += 1


@inlined
def _copy_ranks(table: Ranks, rows: Array, block: Ranks) -> None:
    for column in range(table.starts.shape[1]):
        source = table.starts[BY_COLUMN, column]
        target = block.starts[BY_COLUMN, column]
        width = table.strides[BY_COLUMN, column]
        for i in range(len(rows)):
            prefetch(table.packed, source + rows[unsigned(min(i + _LOOK_AHEAD, len(rows) - 1))] * width)
            store_word(block.packed, target + i * width, load_word(table.packed, source + rows[i] * width))
    lay_out_rows(block, 0, len(rows))


@inlined
def _copy_items(source: Array, rows: Array, target: Array) -> None:
    if len(source):
        for i in range(len(rows)):
            target[i] = source[rows[i]]
