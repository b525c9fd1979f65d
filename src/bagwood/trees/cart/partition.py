"""Send a node's rows to its children."""

import numpy as np

from bagwood.runtime.arrays import unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import (
    LANES,
    compress,
    convert,
    count,
    counting_from,
    largest,
    load,
    repeat,
    smallest,
    store,
    where,
    whole_lanes,
)
from bagwood.trees.cart.histograms import gather_ranks
from bagwood.trees.cart.missing_values import with_missing_on_side
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.split import Split
from bagwood.trees.cart.workspace import CartWorkspace
from bagwood.trees.ranks.ranked_rows import MISSING_ROW, RANK_SHIFT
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

    below = repeat(unsigned(0))
    above = repeat(MISSING_ROW)
    middle = start
    for i in range(whole_lanes(node.n_rows)):
        ranks = load(work.ranks, i * LANES)
        rows = load(work.rows, i * LANES)
        ranked_rows = convert(ranks, np.uint64) << RANK_SHIFT | convert(rows, np.uint64)
        below = where(ranks <= split.rank, max(below, ranked_rows), below)
        above = where(ranks <= split.rank, above, min(above, ranked_rows))
        is_row = counting_from(i * LANES) < node.n_rows
        goes_left = is_row & (with_missing_on_side(ranks, split.missing_left) <= last_left)
        store(work.bag_rows, middle, compress(goes_left, rows))
        middle += count(goes_left)

    stop = middle
    for i in range(whole_lanes(node.n_rows)):
        goes_right = with_missing_on_side(load(work.ranks, i * LANES), split.missing_left) > last_left
        store(work.bag_rows, stop, compress(goes_right, load(work.rows, i * LANES)))
        stop += count(goes_right)

    store(work.bag_rows, start + node.n_rows, next_rows)
    return middle, largest(below), smallest(above)
