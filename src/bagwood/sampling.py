"""The sampler: a seed and a member's number decide which rows the member gets.

`plan_bags` turns weights and groups into a plan, `draw_bag` draws one bag from it, and `draw_oob_mask` finds
the rows that are out of each bag. `subsampler` is for samples far smaller than the table.

Bags are regenerated and never stored, so what is drawn here is part of the model file's format.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import prefetch
from bagwood.runtime.memory import require_memory
from bagwood.runtime.random import draw_below, draw_many_below, draw_uniform, start_generator
from bagwood.runtime.threads import per_thread, run_tasks, spans

# No unit is drawn more than this many times as often as the average one. Each is then out of
# about exp(-3), or 5%, of the bags at least.
_CAP_OVER_MEAN = 3
# A lighter weight is raised to this fraction of the largest, so that its square does not underflow to 0.
# Either way it is lost in any sum with the largest.
_MIN_WEIGHT = 2.0**-120
_BYTES_TO_DRAW_A_ROW = 24
_DRAWS_IN_A_BATCH = 256
# The counts of this many units fit in the processor's cache, and need no prefetching.
_UNITS_IN_CACHE = 1 << 20
_WORK_FOR_A_ROW_OR_DRAW = 3  # nanoseconds, in `draw_oob_mask`
_WORK_IN_A_TASK = 1_000_000


class Bags(NamedTuple):
    """All that decides the bags. A unit is what one draw takes: a group, or else a row."""

    seed: int  # unsigned
    n_rows: int
    n_units: int
    n_draws: int  # 0: no drawing, every member gets every row once
    replace: bool
    unit_of_row: Array  # (n_rows,), or empty if each row is a unit. `n_units` for a row that is never drawn
    acceptance: Array  # (n_units,): the probability that a draw of the unit is accepted. Empty: 1
    weight_per_draw: Array  # (n_rows,). Empty: 1


def plan_bags(
    seed: int,
    n_rows: int,
    fraction: float | None,
    weights: Array | None,
    groups: Array | None,
    replace: bool = True,
) -> Bags:
    """Plan bags of `fraction * n_units` draws each. With None, nothing is drawn.

    With replacement, a unit is drawn in proportion to its mean weight. Without, its probability cannot
    follow its weight, so its rows keep their weights. A unit with no weight is never drawn.
    """
    n_units = n_rows if groups is None else int(groups.max()) + 1
    unit_of_row = np.empty(0, np.uint32) if groups is None else groups.astype(np.uint32)
    acceptance = np.empty(0)
    weight_per_draw = np.empty(0)
    if weights is not None:
        weight_per_draw = np.maximum(weights / weights.max(), _MIN_WEIGHT * (weights > 0))
        units = np.arange(n_rows) if groups is None else groups
        n_weighted_rows = np.bincount(units, weight_per_draw > 0)
        has_weight = n_weighted_rows > 0
        if not has_weight.all():
            n_units = int(has_weight.sum())
            renumbered = np.where(has_weight, has_weight.cumsum() - 1, n_units)
            unit_of_row = renumbered[units].astype(np.uint32)
        if fraction is not None and replace:
            acceptance, weight_per_draw = _plan_weighted_draws(weight_per_draw, units, n_weighted_rows)
    # The last factor keeps n * (k / n) from rounding down to k - 1.
    n_draws = 0 if fraction is None else max(1, int(n_units * fraction * (1 + 2**-50)))
    return Bags(
        seed=unsigned(seed),
        n_rows=n_rows,
        n_units=n_units,
        n_draws=n_draws,
        replace=replace,
        unit_of_row=unit_of_row,
        acceptance=acceptance,
        weight_per_draw=weight_per_draw,
    )


def _plan_weighted_draws(weights: Array, units: Array, n_weighted_rows: Array) -> tuple[Array, Array]:
    """Split the weights so that `acceptance[unit] * weight_per_draw[row]` is proportional to them."""
    has_weight = n_weighted_rows > 0
    mean_weights = np.bincount(units, weights) / np.maximum(n_weighted_rows, 1)
    capped = np.minimum(mean_weights, _weight_cap(mean_weights[has_weight]))
    is_uniform = capped[has_weight].min() >= capped.max()
    acceptance = np.empty(0) if is_uniform else capped[has_weight] / capped.max()
    # What the cap takes from a row's probability comes back as its weight in the bag.
    return acceptance, weights / np.where(has_weight, capped, 1)[units]


def _weight_cap(weights: Array) -> float:
    """Solve c = 3 * mean(min(weights, c)).

    With the k largest weights capped, c = 3 * (sum of the others) / (n - 3k). The right k is
    the first at which the largest of the others is no longer above c.
    """
    ascending = np.sort(weights)
    n_capped = np.arange(-(-len(weights) // _CAP_OVER_MEAN))
    sum_of_others = ascending.cumsum()[::-1][n_capped]
    largest_of_others = ascending[::-1][n_capped]
    caps = _CAP_OVER_MEAN * sum_of_others / (len(weights) - _CAP_OVER_MEAN * n_capped)
    return float(caps[np.argmax(largest_of_others <= caps)])


# Drawing a bag, in compiled code


def new_counts(bags: Bags) -> Array:
    """Room for `draw_bag`: each unit's count, a 0 for the rows that are never drawn, and a batch of draws."""
    return np.empty(bags.n_units + 1 + _DRAWS_IN_A_BATCH, np.uint32)


@inlined
def draw_bag(bags: Bags, member: int, generator: Array, counts: Array) -> None:
    """Count each unit's draws. The member may go on to use `generator`, which is started here."""
    start_generator(generator, bags.seed, member)
    initial_count = 1 if bags.n_draws == 0 else 0
    for unit in range(bags.n_units):
        counts[unit] = initial_count
    counts[bags.n_units] = 0
    accepts_every_draw = bags.replace and len(bags.acceptance) == 0
    if accepts_every_draw:
        _count_uniform_draws(bags, generator, counts)
    else:
        _count_accepted_draws(bags, generator, counts)


@inlined
def _count_uniform_draws(bags: Bags, generator: Array, counts: Array) -> None:
    """The plain bootstrap. It draws a batch at a time, so that their cache misses overlap."""
    batch = counts[bags.n_units + 1 :]
    for n_drawn in range(0, bags.n_draws, len(batch)):
        n_next = min(len(batch), bags.n_draws - n_drawn)
        draw_many_below(generator, bags.n_units, batch, n_next)
        units = batch[:n_next]
        if bags.n_units > _UNITS_IN_CACHE:
            for unit in units:
                prefetch(counts, unit)
        for unit in units:
            counts[unit] += 1


@inlined
def _count_accepted_draws(bags: Bags, generator: Array, counts: Array) -> None:
    """Rejection sampling, which needs no table. The cap on weights accepts at least a third of the draws."""
    n_drawn = 0
    while n_drawn < bags.n_draws:
        unit = unsigned(draw_below(generator, bags.n_units))
        is_accepted = len(bags.acceptance) == 0 or draw_uniform(generator) < bags.acceptance[unit]
        is_accepted &= bags.replace or counts[unit] == 0
        # A branch on a random outcome would be mispredicted, so 0 or 1 is added.
        counts[unit] += is_accepted
        n_drawn += is_accepted


@inlined
def times_drawn(bags: Bags, counts: Array, row: int) -> int:
    """How often the bag in `counts` holds a row, or the row's group."""
    return counts[bags.unit_of_row[row]] if len(bags.unit_of_row) else counts[row]


@inlined
def draw_features(generator: Array, features: Array, n_drawn: int) -> None:
    """Bring a member's own features to the front, by a partial Fisher-Yates shuffle, after its bag."""
    if n_drawn >= len(features):
        return
    for position in range(n_drawn):
        drawn = position + draw_below(generator, len(features) - position)
        features[position], features[drawn] = features[drawn], features[position]


@inlined
def draw_next_units(bags: Bags, member: int, n_drawn: int, generator: Array, units: Array) -> int:
    """List a bag's draws after the first `n_drawn`, as many as `units` holds, and say how many.

    These are the draws that `draw_bag` counts, for bags that were planned without weights.
    """
    if n_drawn == 0:
        start_generator(generator, bags.seed, member)
    n_next = min(len(units), bags.n_draws - n_drawn)
    draw_many_below(generator, bags.n_units, units, n_next)
    return n_next


# Drawing a bag, from Python


def draw_member(bags: Bags, member: int, features: Array, n_features: int) -> tuple[Array, Array]:
    """How often one bag holds each row, and the member's `n_features` of the features, in order."""
    row_counts = np.empty(bags.n_rows, np.intp)
    features = features.astype(np.uint32)
    _count_rows(bags, member, np.empty(1, np.uint64), new_counts(bags), row_counts, features, n_features)
    if len(bags.weight_per_draw):
        # A group that was drawn may have rows of no weight.
        row_counts[bags.weight_per_draw == 0] = 0
    return row_counts, np.sort(features[:n_features]).astype(np.intp)


@kernel
def _count_rows(
    bags: Bags,
    member: int,
    generator: Array,
    counts: Array,
    row_counts: Array,
    features: Array,
    n_features: int,
) -> None:
    draw_bag(bags, member, generator, counts)
    draw_features(generator, features, n_features)
    for row in range(bags.n_rows):
        row_counts[row] = times_drawn(bags, counts, row)


def drawn_rows(bags: Bags, member: int) -> Array:
    """The rows of one bag in ascending order, each as often as it was drawn."""
    _require_room_to_draw(bags.n_rows)
    row_counts, _ = draw_member(bags, member, features=np.empty(0), n_features=0)
    return np.repeat(np.arange(bags.n_rows), row_counts)


def one_row_of_each_unit(bags: Bags) -> Array:
    if not len(bags.unit_of_row):
        return np.arange(bags.n_rows)
    return np.unique(bags.unit_of_row, return_index=True)[1][: bags.n_units]


def chances_out_of_bag(bags: Bags) -> Array:
    """By unit, for bags that are drawn with replacement."""
    acceptance = bags.acceptance if len(bags.acceptance) else np.ones(bags.n_units)
    return (1 - acceptance / acceptance.sum()) ** bags.n_draws


def _require_room_to_draw(n_rows: int) -> None:
    """A model file only says how many rows there were, so a small file can ask for much memory."""
    require_memory(_BYTES_TO_DRAW_A_ROW * n_rows, f"Drawing from {n_rows:,} rows", "Use a larger machine.")


def drawn_units(bags: Bags, first_member: int, stop_member: int) -> Array:
    """(n_members, n_draws): the units of bags without weights, in the order in which they were drawn."""
    units = np.empty((stop_member - first_member, bags.n_draws), np.intp)
    _list_units(bags, first_member, np.empty(1, np.uint64), units)
    return units


@kernel
def _list_units(bags: Bags, first_member: int, generator: Array, units: Array) -> None:
    for i in range(len(units)):
        draw_next_units(bags, first_member + i, 0, generator, units[i])


# Out-of-bag masks


def draw_oob_mask(bags: Bags, n_members: int, n_jobs: int | None, first: int = 0) -> Array:
    """(n_members, ceil(n_rows / 64)) words: bit `row % 64` of word `row // 64` is set if out of the bag."""
    oob_mask = np.empty((n_members, -(-bags.n_rows // 64)), np.uint64)

    def fill(span: tuple[int, int]) -> None:
        start, stop = span
        _fill_oob_mask(bags, first + start, np.empty(1, np.uint64), new_counts(bags), oob_mask[start:stop])

    member_work = _WORK_FOR_A_ROW_OR_DRAW * (bags.n_rows + bags.n_draws)
    run_tasks(fill, spans(n_members, _WORK_IN_A_TASK // member_work), n_jobs, member_work * n_members)
    return oob_mask


@kernel
def _fill_oob_mask(bags: Bags, first_member: int, generator: Array, counts: Array, oob_mask: Array) -> None:
    for i in range(len(oob_mask)):
        draw_bag(bags, first_member + i, generator, counts)
        for word in range(oob_mask.shape[1]):
            bits = unsigned(0)
            for bit in range(min(64, bags.n_rows - 64 * word)):
                is_oob = times_drawn(bags, counts, 64 * word + bit) == 0
                bits |= unsigned(is_oob) << unsigned(bit)
            oob_mask[i, word] = bits


def oob_mask_by_group(oob_mask: Array, groups: Array) -> Array:
    """The mask of only those rows whose whole group is out of the member's bag."""
    n_groups = int(groups.max()) + 1
    by_group = np.empty_like(oob_mask)
    for member, member_mask in enumerate(oob_mask):
        bits = np.unpackbits(member_mask.view(np.uint8), bitorder="little").view(bool)
        is_oob = bits[: len(groups)]  # a view, without the padding of the last word
        group_is_in_bag = np.zeros(n_groups, bool)
        group_is_in_bag[groups[~is_oob]] = True
        is_oob[:] = ~group_is_in_bag[groups]
        by_group[member] = np.packbits(bits, bitorder="little").view(np.uint64)
    return by_group


def rows_in_mask(member_mask: Array, n_rows: int) -> Array:
    """The rows whose bits are set in one member's mask."""
    bits = np.unpackbits(member_mask.view(np.uint8), count=n_rows, bitorder="little")
    # NumPy finds true values far faster than it finds ones.
    return np.flatnonzero(bits.view(bool))


# Subsamples. These are drawn from a *sum tree*, an array of length 2n whose second half holds the items'
# weights. Node i is the sum of nodes 2i and 2i + 1, so node 1 is the total.


def subsampler(
    seed: int, n_items: int, weights: Array | None, n_draws: int, replace: bool
) -> Callable[[int, int], Array]:
    """Give a function that draws the items of the members from `first` up to `stop`: (n_members, n_draws).

    Each draw is in proportion to the weights, and takes log(n_items) steps. Without `replace`,
    `n_draws` items at least must have a positive weight.
    """
    _require_room_to_draw(n_items)
    items = np.arange(n_items) if weights is None else np.flatnonzero(weights)
    takes_every_item = n_draws >= len(items) and not replace
    if takes_every_item:
        return lambda first, stop: np.tile(items, (stop - first, 1))
    scaled = np.ones(n_items) if weights is None else np.maximum(weights[items] / weights.max(), _MIN_WEIGHT)

    @per_thread
    def sum_tree() -> Array:
        sums = np.tile(scaled, 2)
        _fill_sum_tree(sums)
        return sums

    def draw(first: int, stop: int) -> Array:
        drawn = np.empty((stop - first, n_draws), np.intp)
        _draw_subsamples(unsigned(seed), first, replace, scaled, sum_tree(), np.empty(1, np.uint64), drawn)
        return items[drawn]

    return draw


@kernel
def _fill_sum_tree(sums: Array) -> None:
    for node in range(len(sums) // 2 - 1, 0, -1):
        sums[node] = sums[2 * node] + sums[2 * node + 1]


@kernel
def _draw_subsamples(
    seed: int, first_member: int, replace: bool, weights: Array, sums: Array, generator: Array, drawn: Array
) -> None:
    for i in range(len(drawn)):
        start_generator(generator, seed, first_member + i)
        for j in range(drawn.shape[1]):
            drawn[i, j] = _draw_item(sums, generator)
            if not replace:
                _set_weight(sums, drawn[i, j], 0.0)
        if not replace:
            for item in drawn[i]:
                _set_weight(sums, item, weights[item])


@inlined
def _draw_item(sums: Array, generator: Array) -> int:
    """Descend to the item in whose stretch of [0, total) a uniform point falls."""
    n_items = len(sums) // 2
    point = draw_uniform(generator) * sums[1]
    node = 1
    while node < n_items:
        left_sum = sums[unsigned(2 * node)]
        right_sum = sums[unsigned(2 * node + 1)]
        # Rounding must not lead into a subtree with no weight. The side is random, so no branch is used.
        goes_right = (point >= left_sum) & (right_sum > 0)
        node = 2 * node + goes_right
        point -= left_sum * goes_right
    return node - n_items


@inlined
def _set_weight(sums: Array, item: int, weight: float) -> None:
    """Sums are made afresh and never subtracted from, so putting a weight back restores their bits."""
    node = unsigned(len(sums) // 2 + item)
    subtree_sum = weight
    sums[node] = subtree_sum
    while node > 1:
        sibling = node ^ unsigned(1)
        subtree_sum += sums[sibling]
        node >>= unsigned(1)
        sums[node] = subtree_sum
