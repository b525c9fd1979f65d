"""Send a node's rows to its children."""

import numpy as np

from bagwood.runtime.arrays import signed
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    as_bits,
    first_lanes,
    largest,
    load,
    repeat,
    smallest,
    store,
    store_where,
    where,
    whole_lanes,
)
from bagwood.trees.cart.histograms import gather_ranks
from bagwood.trees.cart.missing_values import with_missing_on_side
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.split import Split
from bagwood.trees.cart.workspace import CartWorkspace
from bagwood.trees.ranks.ranked_rows import MISSING, ranked_row
from bagwood.trees.ranks.table import Ranks


@inlined
def partition_rows(
    work: CartWorkspace, table: Ranks, node: NodeStats, split: Split, start: int
) -> tuple[int, int, int]:
    """Move the left rows to the front of the node's range of `work.bag_rows`, keeping each side's order.

    Gives where the right rows start, and the ranked rows that lie nearest below and above the cut.
    """
    gather_ranks(work, table, node, split.feature, False)
    last_left = with_missing_on_side(repeat(np.uint32(split.rank)), split.missing_left)
    # Whole lanes are written, which may spill onto the next node's rows.
    next_rows = load(work.bag_rows, start + node.n_rows)

    below = rows_below = rows_above = repeat(np.uint32(0))
    above = repeat(np.uint32(MISSING))
    middle = start
    n_right = 0
    for i in range(whole_lanes(node.n_rows)):
        ranks = load(work.ranks, i * LANES)
        rows = load(work.rows, i * LANES)
        is_below = ranks <= split.rank
        below = max(below, where(is_below, ranks, 0))
        above = min(above, where(is_below, MISSING, ranks))
        rows_below = where(ranks == below, rows, rows_below)
        rows_above = where(ranks == above, rows, rows_above)

        in_node = first_lanes(node.n_rows - i * LANES)
        goes_left = as_bits(with_missing_on_side(ranks, split.missing_left) <= last_left)
        middle += store_where(work.bag_rows, middle, in_node & goes_left, rows)
        # The right rows wait in the part of `work.rows` that has been read.
        n_right += store_where(work.rows, n_right, in_node & ~goes_left, rows)

    stop = start + node.n_rows
    for i in range(whole_lanes(stop - middle)):
        store(work.bag_rows, middle + i * LANES, load(work.rows, i * LANES))
    store(work.bag_rows, stop, next_rows)
    return (
        middle,
        _row_of_rank(largest(below), below, rows_below),
        _row_of_rank(smallest(above), above, rows_above),
    )


@inlined
def _row_of_rank(rank: int, ranks: Lanes, rows: Lanes) -> int:
    """As a ranked row. A lane that met no such rank holds row 0, which the others outdo."""
    return ranked_row(signed(rank), signed(largest(where(ranks == rank, rows, 0))))
