"""Copy a subtree's rows out of a huge table, into a block that is a small table of its own.

A node that holds one in a hundred of a table's rows misses the cache for each rank that it reads,
and so does every node below it. In a block the rows lie side by side again, in both layouts.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import aligned_empty, load_word, prefetch, store_word
from bagwood.trees.cart.params import CartParams
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.workspace import FEW_ROWS, CartWorkspace, RowData, amounts_for
from bagwood.trees.ranks.sparse import SparseRanks
from bagwood.trees.ranks.table import (
    BY_COLUMN,
    SPARE_BYTES,
    Ranks,
    lay_out_rows,
    row_bytes,
    with_room_for_rows,
)

_BLOCK_BYTES = 40 << 20
_LOOK_AHEAD = 128
# Copying reads every column once, and growing reads the drawn ones about this many times.
_READS_OF_A_ROW = 16


class CacheBlock(NamedTuple):
    most_rows: int  # 0: subtrees are grown in place
    table: Ranks
    sample: RowData


def with_block(
    work: CartWorkspace, whole: CacheBlock, targets: Targets, params: CartParams
) -> tuple[CartWorkspace, CacheBlock]:
    """Make room for a block, if the table is too large to have a layout by row, and copying will pay."""
    _, table, sample = whole
    is_wide = len(table.level_starts) - 1 > _READS_OF_A_ROW * params.features_per_node
    if isinstance(table, SparseRanks) or table.few_rows or is_wide or len(targets.outputs):
        return work, whole
    n_rows = max(_BLOCK_BYTES // row_bytes(table), FEW_ROWS)
    starts = starts_of(n_rows * table.strides[BY_COLUMN] + SPARE_BYTES)
    # Only the nodes above the blocks use most of the amounts, so the two share that memory.
    in_use, n_bytes = amounts_for(n_rows, targets), starts[-1] + n_rows * row_bytes(table)
    amounts = aligned_empty((max(len(work.amounts), in_use + n_bytes // 8 + 1),), np.float64)
    ranks = table._replace(
        packed=amounts[in_use:].view(np.uint8),
        starts=np.tile(starts[:-1], (2, 1)),
        strides=table.strides.copy(),
    )
    copies = RowData(
        tags=np.empty(n_rows, np.uint32),
        weight_per_draw=np.empty(n_rows if len(sample.weight_per_draw) else 0),
        values=np.empty(n_rows if len(sample.values) else 0),
        table_rows=np.empty(n_rows, np.uint32),
    )
    return work._replace(amounts=amounts), CacheBlock(
        n_rows, with_room_for_rows(ranks, starts[-1], n_rows), copies
    )


@inlined
def _copy_items(source: Array, rows: Array, target: Array) -> None:
    for i in range(len(rows) if len(source) else 0):
        target[i] = source[rows[i]]


@inlined
def _renumber(rows: Array, table_rows: Array, n_table_rows: int, places: Array) -> None:
    """Number the rows stretch by stretch of the table, so that one pass along a column finds them all."""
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
        table_rows[places[row >> shift]], rows[i] = row, places[row >> shift]
        places[row >> shift] += 1


@overridable
def fill_block(
    block: CacheBlock, table: Ranks, sample: RowData, work: CartWorkspace, start: int, stop: int
) -> None:
    """Copy a node's rows, and leave their numbers in the block in their place."""
    rows = block.sample.table_rows[: stop - start]
    _renumber(work.bag_rows[start:stop], rows, len(sample.tags), work.digit_counts)
    for column in range(table.starts.shape[1]):
        source, width = table.starts[BY_COLUMN, column], table.strides[BY_COLUMN, column]
        target = block.table.starts[BY_COLUMN, column]
        for i in range(len(rows)):
            prefetch(table.packed, source + rows[unsigned(min(i + _LOOK_AHEAD, len(rows) - 1))] * width)
            store_word(
                block.table.packed, target + i * width, load_word(table.packed, source + rows[i] * width)
            )
    lay_out_rows(block.table, 0, len(rows))
    _copy_items(sample.tags, rows, block.sample.tags)
    _copy_items(sample.weight_per_draw, rows, block.sample.weight_per_draw)
    _copy_items(sample.values, rows, block.sample.values)
