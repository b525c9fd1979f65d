"""Put each categorical column's levels in an order, so that it can be cut like a number.

Each tree orders from its own bag. One order for the whole forest would leak the targets of
out-of-bag rows into the trees that are meant not to have seen them.
"""

import numpy as np

from bagwood.runtime.arrays import signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import LANES, add_pair, load_word, store
from bagwood.runtime.random import draw_below
from bagwood.trees.cart.node_stats import NodeStats, amount_of_row
from bagwood.trees.cart.params import CartParams
from bagwood.trees.cart.workspace import CartWorkspace
from bagwood.trees.ranks.radix_sort import ordered_bits, sort_by_bits
from bagwood.trees.ranks.table import Ranks, has_levels, locate_column

BY_TARGET, _BY_FREQUENCY, _AT_RANDOM = range(3)
# Ordering thin levels by the target fits noise, and the more so the more levels there are. They
# are thin if they have fewer in-bag rows each than their own number, held within these bounds.
_ALWAYS_THIN, _NEVER_THIN = 10, 300
LEVEL_BITS = 16


@inlined
def _sum_by_level(
    work: CartWorkspace, table: Ranks, root: NodeStats, feature: int, channel_number: int
) -> None:
    """Sum each level's weight, and its part of one channel."""
    levels = range(table.level_starts[feature], table.level_starts[feature + 1])
    for level in levels:
        store(work.level_sums, (level, 0), 0.0)
    start, stride, mask = locate_column(table, feature, root.n_rows)
    for number in range(root.n_weighing):
        channel = work.channels[number]
        for i in range(signed(channel.start), signed(channel.stop)):
            level = unsigned(load_word(table.packed, start + work.rows[unsigned(i)] * stride) & mask)
            weight, amount = (
                work.amounts[unsigned(channel.offset + i)],
                amount_of_row(work, channel_number, i),
            )
            # Rows take turns among four pairs of sums, or those of a common level would wait for one another.
            add_pair(work.level_sums, (level, 2 * (i & 3)), weight, amount)
    for level in levels:
        for copy in range(2, LANES):
            work.level_sums[level, copy & 1] += work.level_sums[level, copy]


@inlined
def sortable(number: float) -> int:
    """A float's ordered bits, less enough to make room for a level."""
    return ordered_bits(number) >> unsigned(LEVEL_BITS)


@inlined
def order_levels(
    work: CartWorkspace,
    table: Ranks,
    root: NodeStats,
    feature: int,
    channel_number: int,
    shuffle: bool,
    thin_order: int,
) -> None:
    """Set a column's `work.positions` by the mean of one channel, or by `thin_order` if it is thin."""
    _sum_by_level(work, table, root, feature, channel_number)
    first, levels, n_present = table.level_starts[feature], work.sorting[0], 0
    for level in range(first, table.level_starts[feature + 1]):
        if work.level_sums[level, 0] > 0:
            # Shuffle as we go, so that in a forest tied levels do not line up by name.
            place = draw_below(work.generator, n_present + 1) if shuffle else n_present
            levels[n_present] = levels[place]
            levels[place] = level - first
            n_present += 1
    is_thin = root.n_rows < n_present * min(max(n_present, _ALWAYS_THIN), _NEVER_THIN)
    order = thin_order if is_thin else BY_TARGET
    if order != _AT_RANDOM:
        for i in range(n_present):
            sums = work.level_sums[first + np.int64(levels[i])]
            levels[i] |= sortable(sums[1] / sums[0] if order == BY_TARGET else sums[0]) << unsigned(
                LEVEL_BITS
            )
        sort_by_bits(work.sorting, work.digit_counts, n_present, LEVEL_BITS, 64)
    for i in range(n_present):
        work.positions[first + np.uint16(levels[i])] = i + 1


@overridable
def order_all_levels(work: CartWorkspace, table: Ranks, root: NodeStats, params: CartParams) -> None:
    """Order every categorical column for a new tree. Levels outside its bag count as gaps."""
    if table.level_starts[-1] == 1:
        return
    channel_number = root.n_scored - 1
    thin_order = draw_below(work.generator, 3) if params.mix_level_orders else BY_TARGET
    if params.mix_level_orders and root.n_scored > 2:
        channel_number = root.first_scored + draw_below(work.generator, root.n_scored - root.first_scored)
    for place in range(params.features_per_tree):
        feature = signed(work.features[place])
        if has_levels(table, feature):
            if len(params.ordering_channels):
                channel_number = params.ordering_channels[feature]
            order_levels(work, table, root, feature, channel_number, params.mix_level_orders, thin_order)
