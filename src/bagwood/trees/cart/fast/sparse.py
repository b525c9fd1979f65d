"""The grower's steps that differ on a sparse table: which features a node draws, and gathering their ranks.

Most of a node's rows are zero in any one column, and no cut can part those. So they are merged into one
row, which carries what the others leave of each channel's total. The left sums then take time for a
column's entries, and not for the node's rows.
"""

from typing import NamedTuple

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
from bagwood.trees.cart.categorical import begin_tree
from bagwood.trees.cart.fast.cache_blocking import choose_data
from bagwood.trees.cart.fast.small_nodes import find_split_in_small_node
from bagwood.trees.cart.fast.two_rows import try_two_rows
from bagwood.trees.cart.histograms import RankExtent, gather_ranks
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import CartParams
from bagwood.trees.cart.split import Split, no_split
from bagwood.trees.cart.splitter import features_to_draw
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.workspace import CartData, CartWorkspace, Record
from bagwood.trees.ranks.ranked_rows import MISSING
from bagwood.trees.ranks.sparse import SparseRanks
from bagwood.trees.ranks.table import Ranks, value_of_rank

_NEVER_LISTED = np.iinfo(np.int64).max
# Costs, in units of one entry read in sequence.
_COST_OF_A_SEARCH = 12  # of a column, for one row
_COST_OF_A_MISS = 32  # a drawn column that has no entry in the node
# Merging the zeros pays if it leaves no more than this many amounts for each of the node's rows.
_AMOUNTS_FOR_A_ROW = 2


class SparseWorkspace(NamedTuple):
    """Scratch memory for a sparse table.

    Each node gives its rows the next serial numbers. Whatever an earlier node wrote is then below this
    node's first serial, and need not be cleared.
    """

    first_serials: Array  # of the node being split, and of the next
    serials: Array  # by row of the table
    listed_at: Array  # by column, the first serial of the last node that listed it; or _NEVER_LISTED
    channels: Array  # as `compute_node_stats` laid them out
    places: Array  # by entry found, its row's place in the node
    ranks: Array  # by entry found
    merged_start: int  # in `work.amounts`


def with_sparse_workspace(work: CartWorkspace, table: Ranks, n_rows: int) -> CartWorkspace:
    """The workspace, with what a sparse table needs. A dense table needs nothing more."""
    if not isinstance(table, SparseRanks):
        return work
    n_columns = len(work.features)
    merged_start = -(-len(work.amounts) // LANES) * LANES
    scratch = SparseWorkspace(
        first_serials=np.ones(2, np.int64),
        serials=np.zeros(n_rows, np.int64),
        listed_at=np.full(n_columns, _NEVER_LISTED),
        channels=np.empty_like(work.channels),
        places=np.empty(n_rows + 1, np.uint32),
        ranks=np.empty(n_rows + 1, np.uint32),
        merged_start=merged_start,
    )
    return work._replace(
        features=np.empty(2 * n_columns, np.uint32),  # the tree's, and then a node's own list
        amounts=aligned_empty((merged_start + _AMOUNTS_FOR_A_ROW * n_rows,), np.float64),
        sparse=scratch,
    )


def without_empty_columns(params: CartParams, table: Ranks) -> CartParams:
    """Leave out the sparse columns that have no entry, unless each tree draws a subset of the features."""
    tree_draws_features = params.features_per_tree < len(params.features)
    if tree_draws_features or not isinstance(table, SparseRanks):
        return params
    held = params.features[np.diff(table.starts)[params.features] > 0]
    return params._replace(
        features=held, features_per_tree=len(held), features_per_node=min(params.features_per_node, len(held))
    )


@overrides(value_of_rank, SparseRanks)
def _sparse_value_of_rank(table: SparseRanks, column: int, rank: int) -> float:
    return table.distinct[table.starts[column] + column + signed(rank)]


@overrides(begin_tree, SparseRanks)
def _begin_sparse_tree(work: CartWorkspace, table: SparseRanks, root: NodeStats, params: CartParams) -> None:
    """Let the nodes list only this tree's features."""
    for column in params.features:
        work.sparse.listed_at[column] = _NEVER_LISTED
    for column in work.features[: params.features_per_tree]:
        work.sparse.listed_at[column] = 0


@overrides(features_to_draw, SparseRanks)
def _sparse_features_to_draw(
    work: CartWorkspace, table: SparseRanks, node: NodeStats, params: CartParams, n_constant: int
) -> tuple[int, int]:
    """A large node has entries in most columns, and finds them by drawing. A small one lists its own.

    Either way, each column that varies in the node has the same chance. The list lies past the
    tree's features, so the nodes below take all those for constant, and make lists too.
    """
    rows = work.rows[: node.n_rows]
    _begin_node(work.sparse, rows, work.channels, node.n_channels)
    n_to_draw_from = params.features_per_tree - n_constant
    n_entries = node.n_rows * table.row_length  # expected, and the cost of a list
    n_misses = params.features_per_node * n_to_draw_from / n_entries
    cost_of_drawing = min(n_to_draw_from, _COST_OF_A_MISS * n_misses)
    if n_to_draw_from > 0 and cost_of_drawing <= n_entries:
        return n_constant, params.features_per_tree
    start = params.features_per_tree
    return start, _list_columns(work.sparse, table, rows, work.features, start)


@inlined
def _begin_node(scratch: SparseWorkspace, rows: Array, channels: Array, n_channels: int) -> None:
    """Give the node's rows their serials, and save its channels, which merging the zeros overwrites."""
    first = scratch.first_serials[1]
    scratch.first_serials[0] = first
    scratch.first_serials[1] = first + len(rows)
    for i in range(len(rows)):
        scratch.serials[rows[i]] = first + i
    for number in range(n_channels):
        scratch.channels[number] = channels[number]


@inlined
def _list_columns(
    scratch: SparseWorkspace, table: SparseRanks, rows: Array, features: Array, start: int
) -> int:
    """List the columns in which these rows have entries, in `features` from `start` on. Gives the end."""
    serial = scratch.first_serials[0]
    stop = start
    for row in rows:
        for column in table.columns[table.row_starts[row] : table.row_starts[row + 1]]:
            if scratch.listed_at[column] < serial:
                scratch.listed_at[column] = serial
                features[unsigned(stop)] = column
                stop += 1
    return stop


@overrides(gather_ranks, SparseRanks)
def _gather_sparse_ranks(
    work: CartWorkspace, table: SparseRanks, node: NodeStats, feature: int, may_merge_zeros: bool
) -> RankExtent:
    n_found = _find_entries(work.sparse, table, feature, work.rows, node.n_rows)
    zero_rank = table.zero_ranks[unsigned(feature)]
    if n_found == 0:
        return RankExtent(
            low=signed(zero_rank), high=signed(zero_rank), has_missing=False, n_rows=node.n_rows
        )
    has_zeros = n_found < node.n_rows
    n_merged_amounts = node.n_channels * whole_lanes(n_found + 1) * LANES
    if may_merge_zeros and has_zeros and n_merged_amounts <= _AMOUNTS_FOR_A_ROW * node.n_rows:
        _merge_zeros(work.sparse, node, n_found, zero_rank, work.ranks, work.channels, work.amounts)
        return _extent_of(work.ranks, n_found + 1)
    _spread_entries(work.sparse, node, n_found, zero_rank, work.ranks, work.channels)
    return _extent_of(work.ranks, node.n_rows)


@inlined
def _find_entries(scratch: SparseWorkspace, table: SparseRanks, column: int, rows: Array, n_rows: int) -> int:
    """Note the places and ranks of the node's entries in a column, and give their number.

    Both loops are branch-free: what is noted of an entry outside the node is overwritten by the next.
    """
    start, stop = table.starts[unsigned(column)], table.starts[unsigned(column + 1)]
    n_found = 0
    if stop - start <= _COST_OF_A_SEARCH * n_rows:
        first_serial = scratch.first_serials[0]
        for entry in range(unsigned(start), unsigned(stop)):
            place = scratch.serials[table.rows[entry]] - first_serial
            rank = table.ranks[entry]
            scratch.places[unsigned(n_found)] = place
            scratch.ranks[unsigned(n_found)] = rank
            n_found += place >= 0
    else:
        for place in range(n_rows):
            entry = last_up_to(table.rows, start, stop, signed(rows[place]))
            rank = table.ranks[entry]
            scratch.places[unsigned(n_found)] = place
            scratch.ranks[unsigned(n_found)] = rank
            n_found += table.rows[entry] == rows[place]
    return n_found


@inlined
def _merge_zeros(
    scratch: SparseWorkspace,
    node: NodeStats,
    n_found: int,
    zero_rank: int,
    ranks: Array,
    channels: Array,
    amounts: Array,
) -> None:
    """Lay out the entries' ranks and amounts, and after them one row for all the zeros."""
    n_sets = whole_lanes(n_found + 1)
    store(ranks, (n_sets - 1) * LANES, zero_rank)
    for i in range(n_found):
        ranks[i] = scratch.ranks[i]
    for number in range(node.n_channels):
        whole = scratch.channels[number]
        start, stop = whole.start, whole.stop
        source = whole.offset
        offset = scratch.merged_start + number * n_sets * LANES
        store(amounts, offset + (n_sets - 1) * LANES, 0.0)
        entries_total = 0.0
        for i in range(n_found):
            place = scratch.places[i]
            amount = where((start <= place) & (place < stop), amounts[unsigned(source + place)], 0.0)
            amounts[unsigned(offset + i)] = amount
            entries_total += amount
        amounts[unsigned(offset + n_found)] = whole.total - entries_total
        merged = channels[number]
        merged.offset = offset
        merged.start, merged.stop = 0, n_found + 1


@inlined
def _spread_entries(
    scratch: SparseWorkspace, node: NodeStats, n_found: int, zero_rank: int, ranks: Array, channels: Array
) -> None:
    """Give each of the node's rows its own rank, as a dense table does."""
    for i in range(whole_lanes(node.n_rows)):
        store(ranks, i * LANES, zero_rank)
    for i in range(n_found):
        ranks[scratch.places[i]] = scratch.ranks[i]
    store(ranks, node.n_rows, ranks[0])  # Spare lanes repeat the first row.
    for number in range(node.n_channels):
        channels[number] = scratch.channels[number]


@inlined
def _extent_of(ranks: Array, n_rows: int) -> RankExtent:
    low = repeat(np.uint32(MISSING))
    stop = repeat(np.uint32(0))
    has_missing = stop != 0  # False in each lane
    for i in range(whole_lanes(n_rows)):
        some = load(ranks, i * LANES)
        low = min(low, some)
        stop = max(stop, some + 1)  # MISSING wraps round to 0.
        has_missing |= some == MISSING
    return RankExtent(
        low=signed(smallest(low)),
        high=signed(largest(stop)) - 1,
        has_missing=count(has_missing) > 0,
        n_rows=n_rows,
    )


# `applicability.py` turns these three shortcuts off for a sparse table. They still need stubs, since Numba
# compiles both sides of a branch, and they read arrays that a sparse table lacks.


@overrides(choose_data, SparseRanks)
def _no_cache_block(work: CartWorkspace, whole: CartData, block: CartData, pending: Record) -> CartData:
    return whole


@overrides(try_two_rows, SparseRanks)
def _no_two_rows(
    work: CartWorkspace, data: CartData, targets: Targets, params: CartParams, pending: Record, nodes: Array
) -> bool:
    return False


@overrides(find_split_in_small_node, SparseRanks)
def _no_small_nodes(
    work: CartWorkspace,
    table: SparseRanks,
    node: NodeStats,
    params: CartParams,
    node_impurity: float,
    n_constant: int,
) -> tuple[Split, int]:
    return no_split(), n_constant
