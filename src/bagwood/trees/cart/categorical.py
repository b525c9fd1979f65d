"""Put each categorical feature's levels in an order, so that it can be cut like a number.

Each tree orders them from its own bag. One order for the whole forest would leak the targets of
out-of-bag rows into the trees that are meant not to have seen them.
"""

from bagwood.runtime.arrays import signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import LANES, add_pair, load_word, store, where
from bagwood.runtime.random import draw_below
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import CartParams
from bagwood.trees.cart.workspace import CartWorkspace
from bagwood.trees.ranks.radix_sort import ordered_bits, sort_by_bits
from bagwood.trees.ranks.table import Ranks, count_levels, has_levels, locate_column

# Ordering thin levels by the target fits noise, so each tree of a forest draws one of these for them.
_N_ORDERS = 3
BY_TARGET, _BY_FREQUENCY, _AT_RANDOM = range(_N_ORDERS)
# Levels are thin if in-bag rows / levels < clip(levels, _ALWAYS_THIN, _NEVER_THIN).
_ALWAYS_THIN, _NEVER_THIN = 10, 300
# Levels are sorted as `sortable(number) << LEVEL_BITS | level`.
LEVEL_BITS = 16
_LEVEL_MASK = (1 << LEVEL_BITS) - 1


@overridable
def begin_tree(work: CartWorkspace, table: Ranks, root: NodeStats, params: CartParams) -> None:
    """Ready a tree's features before its root is searched, by ordering the levels of each categorical one.

    For a sparse table, which has no levels, fast/sparse.py replaces this step.
    """
    if count_levels(table) == 0:
        return
    channel_number = root.stop_scored - 1
    thin_order = BY_TARGET
    if params.mix_level_orders:
        thin_order = draw_below(work.generator, _N_ORDERS)
        if root.stop_scored > 2:
            channel_number = root.first_scored + draw_below(
                work.generator, root.stop_scored - root.first_scored
            )
    for place in range(params.features_per_tree):
        feature = signed(work.features[place])
        if has_levels(table, feature):
            if len(params.ordering_channels):
                channel_number = params.ordering_channels[feature]
            order_levels(work, table, root, feature, channel_number, params.mix_level_orders, thin_order)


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
    """Set a feature's `work.positions` by the mean of one channel, or by `thin_order` if its levels are thin.

    A level that the bag lacks keeps the position 0, and so counts as missing.
    """
    _sum_by_level(work, table, root, feature, channel_number)
    first, stop = table.level_starts[feature], table.level_starts[feature + 1]
    levels = work.sorting[0]
    n_present = 0
    for level in range(first, stop):
        if work.level_sums[level, 0] > 0:
            # The shuffle keeps tied levels from lining up by name in every tree.
            place = draw_below(work.generator, n_present + 1) if shuffle else n_present
            levels[n_present] = levels[place]
            levels[place] = level - first
            n_present += 1

    is_thin = root.n_rows < n_present * min(max(n_present, _ALWAYS_THIN), _NEVER_THIN)
    order = thin_order if is_thin else BY_TARGET
    if order != _AT_RANDOM:
        for i in range(n_present):
            weight = work.level_sums[first + signed(levels[i]), 0]
            amount = work.level_sums[first + signed(levels[i]), 1]
            number = amount / weight if order == BY_TARGET else weight
            levels[i] |= sortable(number) << unsigned(LEVEL_BITS)
        sort_by_bits(work.sorting, work.digit_counts, n_present, LEVEL_BITS, 64)
    for i in range(n_present):
        work.positions[first + (signed(levels[i]) & _LEVEL_MASK)] = i + 1


@inlined
def sortable(number: float) -> int:
    """A float's ordered bits, less the last few, to make room for a level."""
    return ordered_bits(number) >> unsigned(LEVEL_BITS)


@inlined
def _sum_by_level(
    work: CartWorkspace, table: Ranks, root: NodeStats, feature: int, channel_number: int
) -> None:
    """Put each level's weight into `work.level_sums[level, 0]`, and its sum of one channel beside that."""
    levels = range(table.level_starts[feature], table.level_starts[feature + 1])
    for level in levels:
        store(work.level_sums, (level, 0), 0.0)
    start, stride, mask = locate_column(table, feature, root.n_rows)
    summed = work.channels[channel_number]
    for number in range(root.n_weight_channels):
        weighing = work.channels[number]
        for i in range(signed(weighing.start), signed(weighing.stop)):
            level = unsigned(load_word(table.packed, start + work.rows[unsigned(i)] * stride) & mask)
            weight = work.amounts[unsigned(weighing.offset + i)]
            is_summed = (summed.start <= i) & (i < summed.stop)
            amount = where(is_summed, work.amounts[unsigned(summed.offset + i)], 0.0)
            # Rows take turns among four pairs of sums, or those of a common level would wait for one another.
            add_pair(work.level_sums, (level, 2 * (i & 3)), weight, amount)
    for level in levels:
        for place in range(2, LANES):
            work.level_sums[level, place & 1] += work.level_sums[level, place]
