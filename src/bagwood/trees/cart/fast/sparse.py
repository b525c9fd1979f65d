"""The grower's steps that differ on a sparse table: which features a node draws, and gathering them.

Most of a node's rows are zero in any one column, and no cut can part those. So they are *folded*
into one row, which carries what the others leave of each channel's total. The tallies then take
time for a column's entries, and not for the node's rows.
"""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overrides
from bagwood.runtime.jit.simd import (
    LANES,
    aligned_empty,
    count,
    largest,
    load,
    repeat,
    smallest,
    store,
    where,
    whole_lanes,
)
from bagwood.tables.sparse import last_up_to
from bagwood.trees.cart.categorical import order_all_levels
from bagwood.trees.cart.criteria import impurity
from bagwood.trees.cart.fast.cache_blocking import CacheBlock, fill_block
from bagwood.trees.cart.fast.two_rows import is_plain_pair, part_pair
from bagwood.trees.cart.histograms import Extent, gather_ranks
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import CartParams
from bagwood.trees.cart.split import Split
from bagwood.trees.cart.splitter import find_split, find_split_in_turn, offer_features
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.workspace import GAP, CartWorkspace, RowData
from bagwood.trees.ranks.sparse import SparseRanks
from bagwood.trees.ranks.table import has_levels, value_of_rank

_BARRED = np.iinfo(np.int64).max
# In entries read in a row: a search of a column for one row, and a draw that finds nothing.
_COST_OF_A_SEARCH, _COST_OF_A_MISS = 12, 32
# Folding pays if it leaves no more than this many amounts for each of the node's rows.
_AMOUNTS_FOR_A_ROW = 2


class SparseRoom(NamedTuple):
    """Each node's rows take new *tickets* in turn, so what an earlier node wrote need not be cleared."""

    first_ticket: Array  # of the node being split, and of the next
    tickets: Array  # by row of the table
    listed_at: Array  # by column, the first ticket of the last node that listed it; or _BARRED
    channels: Array  # as the node's summary laid them out
    places: Array  # by entry found, its row's place in the node
    ranks: Array  # by entry found
    folded_start: int  # in `work.amounts`


def with_sparse_room(work: CartWorkspace, n_rows: int) -> CartWorkspace:
    n_columns, folded_start = len(work.features), -(-len(work.amounts) // LANES) * LANES
    room = SparseRoom(
        first_ticket=np.ones(2, np.int64),
        tickets=np.zeros(n_rows, np.int64),
        listed_at=np.full(n_columns, _BARRED),
        channels=np.empty_like(work.channels),
        places=np.empty(n_rows + 1, np.uint32),
        ranks=np.empty(n_rows + 1, np.uint32),
        folded_start=folded_start,
    )
    return work._replace(
        features=np.empty(2 * n_columns, np.uint32),
        amounts=aligned_empty((folded_start + _AMOUNTS_FOR_A_ROW * n_rows,), np.float64),
        sparse=room,
    )


def without_empty_columns(params: CartParams, table: SparseRanks) -> CartParams:
    """Spare each tree the columns that no row holds, unless it is to draw its own from them all."""
    if params.features_per_tree < len(params.features):
        return params
    held = params.features[np.diff(table.starts)[params.features] > 0]
    return params._replace(
        features=held, features_per_tree=len(held), features_per_node=min(params.features_per_node, len(held))
    )


@overrides(has_levels, SparseRanks)
def _has_no_levels(table: SparseRanks, column: int) -> bool:
    return False


@overrides(value_of_rank, SparseRanks)
def _entry_of_rank(table: SparseRanks, column: int, rank: int) -> float:
    return table.distinct[table.starts[column] + column + signed(rank)]


@overrides(order_all_levels, SparseRanks)
def _begin_tree(work: CartWorkspace, table: SparseRanks, root: NodeStats, params: CartParams) -> None:
    """There are no levels to order. Instead, mark the columns that this tree's nodes may list."""
    for column in params.features:
        work.sparse.listed_at[column] = _BARRED
    for column in work.features[: params.features_per_tree]:
        work.sparse.listed_at[column] = 0


@overrides(fill_block, SparseRanks)
def _fill_no_block(
    block: CacheBlock, table: SparseRanks, sample: RowData, work: CartWorkspace, start: int, stop: int
) -> None:
    """A sparse table never has one."""


@overrides(is_plain_pair, SparseRanks)
def _is_never_plain(
    work: CartWorkspace,
    table: SparseRanks,
    sample: RowData,
    targets: Targets,
    params: CartParams,
    start: int,
    depth: int,
) -> bool:
    """Two sparse rows differ in few columns, which the full search finds sooner."""
    return False


@overrides(part_pair, SparseRanks)
def _part_no_pair(
    work: CartWorkspace, table: SparseRanks, params: CartParams, start: int, n_constant: int
) -> tuple[int, int, int]:
    return signed(-1), unsigned(0), unsigned(0)


@overrides(find_split, SparseRanks)
def _never_abreast(
    work: CartWorkspace, table: SparseRanks, node: NodeStats, params: CartParams, n_constant: int
) -> tuple[Split, int]:
    return find_split_in_turn(work, table, node, params, impurity(work, node, params), n_constant)  # type: ignore[arg-type]


@inlined
def _list_held_columns(work: CartWorkspace, table: SparseRanks, n_rows: int, start: int) -> int:
    """List them in `work.features` from `start` on, and give where they stop."""
    listed_at, ticket, stop = work.sparse.listed_at, work.sparse.first_ticket[0], start
    for row in work.rows[:n_rows]:
        for column in table.columns[table.row_starts[row] : table.row_starts[row + 1]]:
            if listed_at[column] < ticket:
                listed_at[column], work.features[unsigned(stop)] = ticket, column
                stop += 1
    return stop


@overrides(offer_features, SparseRanks)
def _offer_held_columns(
    work: CartWorkspace, table: SparseRanks, node: NodeStats, params: CartParams, n_constant: int
) -> tuple[int, int]:
    """A large node holds most columns, and finds them by drawing. A small one lists its own.

    Either way, each column that varies in the node has the same chance. The list lies past the
    tree's features, so the nodes below take all those for constant, and make lists too.
    """
    room, ticket = work.sparse, work.sparse.first_ticket[1]
    room.first_ticket[0], room.first_ticket[1] = ticket, ticket + node.n_rows
    for i in range(node.n_rows):
        room.tickets[work.rows[i]] = ticket + i
    for number in range(node.n_channels):
        room.channels[number] = work.channels[number]
    n_entries, n_left = node.n_rows * table.row_length, params.features_per_tree - n_constant
    n_misses = params.features_per_node * n_left / n_entries
    if n_left > 0 and n_entries >= min(n_left, _COST_OF_A_MISS * n_misses):
        return n_constant, params.features_per_tree
    return params.features_per_tree, _list_held_columns(work, table, node.n_rows, params.features_per_tree)


@inlined
def _find_entries(work: CartWorkspace, table: SparseRanks, column: int, n_rows: int) -> int:
    """Note the places and ranks of the node's entries in a column, and give their number."""
    room = work.sparse
    start = table.starts[unsigned(column)]
    stop = table.starts[unsigned(column + 1)]
    n_found = 0
    if stop - start <= _COST_OF_A_SEARCH * n_rows:
        ticket = room.first_ticket[0]
        for entry in range(unsigned(start), unsigned(stop)):
            place = room.tickets[table.rows[entry]] - ticket
            room.places[unsigned(n_found)], room.ranks[unsigned(n_found)] = place, table.ranks[entry]
            n_found += place >= 0
    else:
        for place in range(n_rows):
            entry = last_up_to(table.rows, start, stop, signed(work.rows[place]))
            room.places[unsigned(n_found)], room.ranks[unsigned(n_found)] = place, table.ranks[entry]
            n_found += table.rows[entry] == work.rows[place]
    return n_found


@inlined
def _fold(work: CartWorkspace, node: NodeStats, n_found: int, zero_rank: Any) -> None:
    """Lay out the entries, and after them one row for all the zeros."""
    room, n_sets = work.sparse, whole_lanes(n_found + 1)
    store(work.ranks, (n_sets - 1) * LANES, zero_rank)
    for i in range(n_found):
        work.ranks[i] = room.ranks[i]
    for number in range(node.n_channels):
        whole = room.channels[number]
        folded = work.channels[number]
        offset = room.folded_start + number * n_sets * LANES
        store(work.amounts, offset + (n_sets - 1) * LANES, 0.0)
        first, stop, source, found = whole.start, whole.stop, whole.offset, 0.0
        for i in range(n_found):
            place = room.places[i]
            amount = where((first <= place) & (place < stop), work.amounts[unsigned(source + place)], 0.0)
            work.amounts[unsigned(offset + i)] = amount
            found += amount
        work.amounts[unsigned(offset + n_found)] = whole.total - found
        folded.offset, folded.start, folded.stop = offset, 0, n_found + 1


@inlined
def _spread(work: CartWorkspace, node: NodeStats, n_found: int, zero_rank: Any) -> None:
    """Give each of the node's rows its own rank, as a dense table does."""
    room = work.sparse
    for i in range(whole_lanes(node.n_rows)):
        store(work.ranks, i * LANES, zero_rank)
    for i in range(n_found):
        work.ranks[room.places[i]] = room.ranks[i]
    store(work.ranks, node.n_rows, work.ranks[0])
    for number in range(node.n_channels):
        work.channels[number] = room.channels[number]


@overrides(gather_ranks, SparseRanks)
def _gather_entries(
    work: CartWorkspace, table: SparseRanks, node: NodeStats, feature: int, may_fold: bool
) -> Extent:
    n_found, zero_rank = _find_entries(work, table, feature, node.n_rows), table.zero_ranks[unsigned(feature)]
    if n_found == 0:
        return Extent(signed(zero_rank), signed(zero_rank), False, node.n_rows)
    n_amounts = node.n_channels * whole_lanes(n_found + 1) * LANES
    if may_fold and n_found < node.n_rows and n_amounts <= _AMOUNTS_FOR_A_ROW * node.n_rows:
        n_rows = n_found + 1
        _fold(work, node, n_found, zero_rank)
    else:
        n_rows = node.n_rows
        _spread(work, node, n_found, zero_rank)
    low, high = repeat(np.uint32(GAP)), repeat(np.uint32(0))
    has_gaps = low < high
    for i in range(whole_lanes(n_rows)):
        ranks = load(work.ranks, i * LANES)
        # Adding 1 wraps a gap round to 0.
        low, high, has_gaps = min(low, ranks), max(high, ranks + 1), has_gaps | (ranks == GAP)
    return Extent(signed(smallest(low)), signed(largest(high)) - 1, count(has_gaps) > 0, n_rows)
