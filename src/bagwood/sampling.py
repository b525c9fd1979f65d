"""The bag sampler: a seed and a member's number give the times that each row is drawn.

Bags are regenerated and never stored, so what is drawn here is part of the model file's format.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import prefetch
from bagwood.runtime.memory import require_memory
from bagwood.runtime.random import draw_below, draw_many_below, draw_unit, start_generator
from bagwood.runtime.threads import per_thread, run_tasks, spans

# No unit is drawn more than this many times as often as the average one. Each is then left
# out of about exp(-3), or 5%, of the bags at least.
_CAP_OVER_MEAN = 3
# A weight this far below the largest is lost in any sum with it. Any lighter, its square would be 0.
_LIGHTEST = 2.0**-120
_BYTES_TO_DRAW_A_ROW = 24
_DRAWN_TOGETHER, _UNITS_IN_CACHE = 256, 1 << 20


class Bags(NamedTuple):
    """All that decides the bags. A unit is what one draw takes: a group, or else a row."""

    seed: int  # unsigned
    n_rows: int
    n_units: int
    n_draws: int  # 0: no drawing, every member gets every row once
    replace: bool
    unit_of_row: Array  # empty: each row is a unit. Rows that take no part have unit `n_units`
    acceptance: Array  # by unit, the chance that a draw of it stands; empty: always
    weight_per_draw: Array  # by row; empty: 1


def plan_bags(
    seed: int,
    n_rows: int,
    share: float | None,
    weights: Array | None,
    groups: Array | None,
    replace: bool = True,
) -> Bags:
    """Plan bags that each make `share` draws for every unit. With None, nothing is drawn.

    Without replacement a unit's chance cannot follow its weight, so its rows keep their weights.
    """
    unit_of_row = np.empty(0, np.uint32) if groups is None else groups.astype(np.uint32)
    n_units = n_rows if groups is None else int(groups.max()) + 1
    acceptance = weight_per_draw = np.empty(0)
    if weights is not None:
        weight_per_draw = weights = np.maximum(weights / weights.max(), _LIGHTEST * (weights > 0))
        units = np.arange(n_rows) if groups is None else groups
        members = np.bincount(units, weights > 0)
        taking_part = members > 0
        if not taking_part.all():
            n_units = int(taking_part.sum())
            unit_of_row = np.where(taking_part, taking_part.cumsum() - 1, n_units)[units].astype(np.uint32)
        if share is not None and replace:
            mean_weights = np.bincount(units, weights) / np.maximum(members, 1)
            capped = np.minimum(mean_weights, _weight_cap(mean_weights[taking_part]))
            if capped[taking_part].min() < capped.max():
                acceptance = capped[taking_part] / capped.max()
            # What the cap takes from a row's chance comes back as its weight in the bag.
            weight_per_draw = weights / np.where(taking_part, capped, 1)[units]
    # The nudge keeps n * (k / n) from rounding down to k - 1.
    n_draws = 0 if share is None else max(1, int(n_units * share * (1 + 2**-50)))
    return Bags(unsigned(seed), n_rows, n_units, n_draws, replace, unit_of_row, acceptance, weight_per_draw)


def _weight_cap(weights: Array) -> float:
    """Solve c = 3 * mean(min(weights, c)).

    With the k largest weights capped, c = 3 * (sum of the others) / (n - 3k). The right k is
    the first at which the largest of the others is no longer above c.
    """
    ascending = np.sort(weights)
    n_capped = np.arange(-(-len(weights) // _CAP_OVER_MEAN))
    caps = _CAP_OVER_MEAN * ascending.cumsum()[::-1][n_capped] / (len(weights) - _CAP_OVER_MEAN * n_capped)
    return float(caps[np.argmax(ascending[::-1][n_capped] <= caps)])


def new_counts(bags: Bags) -> Array:
    """Room for `draw_bag`."""
    return np.empty(bags.n_units + 1 + _DRAWN_TOGETHER, np.uint32)


@inlined
def _count_plain_draws(bags: Bags, generator: Array, counts: Array) -> None:
    """The draws of `draw_bag` where each stands, many at a time so that their cache misses overlap."""
    units = counts[bags.n_units + 1 :]
    for n_drawn in range(0, bags.n_draws, len(units)):
        n_next = min(len(units), bags.n_draws - n_drawn)
        draw_many_below(generator, bags.n_units, units, n_next)
        for unit in units[: n_next * (bags.n_units > _UNITS_IN_CACHE)]:
            prefetch(counts, unit)
        for unit in units[:n_next]:
            counts[unit] += 1


@inlined
def draw_bag(bags: Bags, member: int, generator: Array, counts: Array) -> None:
    """Count each unit's draws. The member may go on to use `generator`, which is started here."""
    start_generator(generator, bags.seed, member)
    for unit in range(bags.n_units):
        counts[unit] = bags.n_draws == 0
    counts[bags.n_units] = 0
    if bags.replace and len(bags.acceptance) == 0:
        return _count_plain_draws(bags, generator, counts)
    drawn = 0
    while drawn < bags.n_draws:
        unit = unsigned(draw_below(generator, bags.n_units))
        # Rejection needs no table, and under the cap at least a third of the draws stand.
        stands = len(bags.acceptance) == 0 or draw_unit(generator) < bags.acceptance[unit]
        stands &= bags.replace or counts[unit] == 0
        counts[unit] += stands
        drawn += stands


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


@kernel
def _list_units(bags: Bags, first_member: int, generator: Array, units: Array) -> None:
    for i in range(len(units)):
        draw_next_units(bags, first_member + i, 0, generator, units[i])


def drawn_units(bags: Bags, first_member: int, stop_member: int) -> Array:
    """Members by draws: the units of bags without weights, in the order in which they were drawn."""
    units = np.empty((stop_member - first_member, bags.n_draws), np.intp)
    _list_units(bags, first_member, np.empty(1, np.uint64), units)
    return units


@inlined
def times_drawn(bags: Bags, counts: Array, row: int) -> Any:
    """How often the bag in `counts` holds a row, or the row's group."""
    return counts[bags.unit_of_row[row]] if len(bags.unit_of_row) else counts[row]


@inlined
def draw_features(generator: Array, features: Array, n_drawn: int) -> None:
    """Bring a member's own features to the front, once its bag is drawn."""
    for place in range(n_drawn if n_drawn < len(features) else 0):
        drawn = place + draw_below(generator, len(features) - place)
        features[place], features[drawn] = features[drawn], features[place]


@kernel
def _count_rows(
    bags: Bags, member: int, generator: Array, counts: Array, by_row: Array, features: Array, n_features: int
) -> None:
    draw_bag(bags, member, generator, counts)
    draw_features(generator, features, n_features)
    for row in range(bags.n_rows):
        by_row[row] = times_drawn(bags, counts, row)


def draw_member(bags: Bags, member: int, features: Array, n_features: int) -> tuple[Array, Array]:
    """How often one bag holds each row, and the member's `n_features` of the features, in order."""
    by_row, features = np.empty(bags.n_rows, np.intp), features.astype(np.uint32)
    _count_rows(bags, member, np.empty(1, np.uint64), new_counts(bags), by_row, features, n_features)
    if len(bags.weight_per_draw):
        by_row[bags.weight_per_draw == 0] = 0
    return by_row, np.sort(features[:n_features]).astype(np.intp)


def _require_room_to_draw(n_rows: int) -> None:
    """A model file only says how many rows there were, so a small one can ask for much."""
    require_memory(_BYTES_TO_DRAW_A_ROW * n_rows, f"Drawing from {n_rows:,} rows", "Use a larger machine.")


def drawn_rows(bags: Bags, member: int) -> Array:
    """The rows of one bag in ascending order, each as often as it was drawn."""
    _require_room_to_draw(bags.n_rows)
    return np.repeat(np.arange(bags.n_rows), draw_member(bags, member, np.empty(0), 0)[0])


def oob_mask_by_group(marks: Array, groups: Array) -> Array:
    """The marks of only those rows whose whole group the member left out."""
    together, n_groups = np.empty_like(marks), int(groups.max()) + 1
    for member, its_marks in enumerate(marks):
        is_left_out = np.unpackbits(its_marks.view(np.uint8), bitorder="little").view(bool)
        by_row = is_left_out[: len(groups)]
        is_learnt = np.zeros(n_groups, bool)
        is_learnt[groups[~by_row]] = True
        by_row[:] = ~is_learnt[groups]
        together[member] = np.packbits(is_left_out, bitorder="little").view(np.uint64)
    return together


def rows_in_mask(marks: Array, n_rows: int) -> Array:
    """One member's marks as the numbers of their rows."""
    # NumPy finds true values far faster than it finds ones.
    return np.flatnonzero(np.unpackbits(marks.view(np.uint8), count=n_rows, bitorder="little").view(bool))


@kernel
def _mark_left_out(bags: Bags, first_member: int, generator: Array, counts: Array, marks: Array) -> None:
    for i in range(len(marks)):
        draw_bag(bags, first_member + i, generator, counts)
        for word in range(marks.shape[1]):
            bits = unsigned(0)
            for bit in range(min(64, bags.n_rows - 64 * word)):
                bits |= unsigned(times_drawn(bags, counts, 64 * word + bit) == 0) << unsigned(bit)
            marks[i, word] = bits


def draw_oob_mask(bags: Bags, n_members: int, n_jobs: int | None, first: int = 0) -> Array:
    """For each member a bit for each row, set if its bag left the row out. 64 rows to a word."""
    marks = np.empty((n_members, -(-bags.n_rows // 64)), np.uint64)

    def mark(span: tuple[int, int]) -> None:
        _mark_left_out(bags, first + span[0], np.empty(1, np.uint64), new_counts(bags), marks[slice(*span)])

    work = 3 * (bags.n_rows + bags.n_draws)
    run_tasks(mark, spans(n_members, 1_000_000 // work), n_jobs, work * n_members)
    return marks


@inlined
def _set_chance(sums: Array, item: int, chance: float) -> None:
    """Sums are made afresh and never subtracted from, so putting a chance back restores their bits."""
    node = unsigned(len(sums) // 2 + item)
    sums[node] = chance
    while node > 1:
        chance += sums[node ^ unsigned(1)]
        node >>= unsigned(1)
        sums[node] = chance


@inlined
def _draw_item(sums: Array, generator: Array) -> int:
    node, point = 1, draw_unit(generator) * sums[1]
    while node < len(sums) // 2:
        left = sums[unsigned(2 * node)]
        # Rounding must not lead into a branch with nothing left in it.
        goes_right = (point >= left) & (sums[unsigned(2 * node + 1)] > 0)
        node, point = 2 * node + goes_right, point - left * goes_right
    return node - len(sums) // 2


@kernel
def _sum_chances(sums: Array) -> None:
    """Make a binary tree of sums over the second half. Node i has the children 2i and 2i + 1."""
    for node in range(len(sums) // 2 - 1, 0, -1):
        sums[node] = sums[2 * node] + sums[2 * node + 1]


@kernel
def _draw_subsamples(
    seed: int, first_member: int, replace: bool, chances: Array, sums: Array, generator: Array, drawn: Array
) -> None:
    for i in range(len(drawn)):
        start_generator(generator, seed, first_member + i)
        for j in range(drawn.shape[1]):
            drawn[i, j] = _draw_item(sums, generator)
            if not replace:
                _set_chance(sums, drawn[i, j], 0.0)
        if not replace:
            for item in drawn[i]:
                _set_chance(sums, item, chances[item])


def subsampler(
    seed: int, n_items: int, weights: Array | None, n_draws: int, replace: bool
) -> Callable[[int, int], Array]:
    """Give a function that draws the items of the members from `first` up to `stop`, as members by draws.

    Each draw is in proportion to the weights, and takes log(n_items) steps. Without `replace`,
    `n_draws` items at least must have a positive weight.
    """
    _require_room_to_draw(n_items)
    items = np.arange(n_items) if weights is None else np.flatnonzero(weights)
    if n_draws >= len(items) and not replace:
        return lambda first, stop: np.tile(items, (stop - first, 1))
    chances = np.ones(n_items) if weights is None else np.maximum(weights[items] / weights.max(), _LIGHTEST)

    @per_thread
    def own_sums() -> Array:
        sums = np.tile(chances, 2)
        _sum_chances(sums)
        return sums

    def draw(first: int, stop: int) -> Array:
        drawn = np.empty((stop - first, n_draws), np.intp)
        _draw_subsamples(unsigned(seed), first, replace, chances, own_sums(), np.empty(1, np.uint64), drawn)
        return items[drawn]

    return draw
