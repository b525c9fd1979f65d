"""Search eight features of a small node at once, one in each lane.

Most nodes of a full tree hold a handful of rows, so what a feature costs before its first cut
decides the total. Here eight share that cost. The i-th set of cuts lies at the node's i-th row.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    add_where,
    as_bits,
    convert,
    count,
    counting_from,
    lane,
    largest,
    load,
    load_word,
    lowest_set_bit,
    repeat,
    running_sum,
    store,
    where,
    with_lane,
)
from bagwood.runtime.random import peek_below, skip
from bagwood.trees.cart.histograms import as_floats
from bagwood.trees.cart.missing_values import missing_goes_left, sides_to_try
from bagwood.trees.cart.node_stats import NodeStats, summed_channels
from bagwood.trees.cart.params import CartParams
from bagwood.trees.cart.split import (
    TIE,
    Split,
    apply_constraints,
    first_best_cuts,
    is_found,
    is_perfect,
    no_split,
    score_cuts,
    swap,
    weight_on_left,
)
from bagwood.trees.cart.workspace import CartWorkspace
from bagwood.trees.ranks.ranked_rows import MISSING
from bagwood.trees.ranks.table import BY_COLUMN, BY_ROW, FEW_ROWS, Ranks, count_levels, has_levels

# Lanes beyond `features_per_node` are wasted, so this search is faster only up to this many rows a feature.
_ROWS_FOR_A_LANE = 5


class _LaneExtents(NamedTuple):
    """The ranks of eight features in a node."""

    low: Lanes
    stop: Lanes  # one above the highest
    has_missing: Lanes  # 0 or 1


@inlined
def is_small_node(node: NodeStats, features_per_node: int, few_rows: int) -> bool:
    """Whether this search pays. `few_rows` is the table's, which must have a layout by row."""
    return (node.n_rows <= min(FEW_ROWS, _ROWS_FOR_A_LANE * features_per_node)) & (few_rows > 0)


@overridable
def find_split_in_small_node(
    work: CartWorkspace,
    table: Ranks,
    node: NodeStats,
    params: CartParams,
    node_impurity: float,
    n_constant: int,
) -> tuple[Split, int]:
    """What `find_split` gives, from the same draws: those that it would not have made are undone.

    It reads packed ranks, so fast/sparse.py replaces it by a stub.
    """
    best = no_split()
    place = n_constant
    stop = params.features_per_tree
    while place < stop:
        features, distances = _draw_features(work.generator, work.features, place, stop)
        extents = _gather_ranks(table, work.positions, work.rows, node.n_rows, features, work.keys)
        # This is `key_limit` of missing_values.py, with the missing values on the right.
        key_limit = extents.stop + extents.has_missing - 1
        varies = convert(extents.low < key_limit, np.uint32)

        n_wanted = max(params.features_per_node - (place - n_constant), 1)
        n_varying_before = running_sum(varies) - varies
        is_drawn = (n_varying_before < n_wanted) & (counting_from(place) < stop)
        is_tried = is_drawn & (varies == 1)
        n_drawn = count(is_drawn)
        if count(is_tried):
            key_limit = where(is_tried, key_limit, 0)
            has_missing = is_tried & (extents.has_missing == 1)
            best, j = _try_features(work, node, params, node_impurity, features, key_limit, has_missing, best)
            n_drawn = where(is_perfect(best, node_impurity), j + 1, n_drawn)
        _undo_draws(work.generator, work.features, place, stop, distances, n_drawn)

        constant_lanes = as_bits((varies == 0) & (counting_from(0) < n_drawn))
        while constant_lanes:
            swap(work.features, place + lowest_set_bit(constant_lanes), n_constant)
            n_constant += 1
            constant_lanes &= constant_lanes - 1  # clears the lowest set bit
        place += n_drawn
        n_tried = place - n_constant
        if is_perfect(best, node_impurity) or (is_found(best) and n_tried >= params.features_per_node):
            break
    return best, n_constant


@inlined
def _draw_features(generator: Array, features: Array, place: int, stop: int) -> tuple[Lanes, Lanes]:
    """Bring eight drawn features to `place`. Gives them, and how far each came. Spare lanes hold any."""
    left_to_draw = stop - place - min(counting_from(0), stop - place)
    distances = peek_below(generator, left_to_draw)
    drawn = repeat(np.uint32(0))
    for j in range(LANES):
        its_place = min(place + j, stop - 1)
        swap(features, its_place, its_place + signed(lane(distances, j)))
        drawn = with_lane(drawn, j, features[unsigned(its_place)])
    return drawn, distances


@inlined
def _undo_draws(
    generator: Array, features: Array, place: int, stop: int, distances: Lanes, n_kept: int
) -> None:
    """Undo all but the first `n_kept` of the eight draws. At least one is kept."""
    skip(generator, n_kept)
    # Branch-free: a draw that is kept swaps its feature with itself.
    distances = where(counting_from(0) < n_kept, 0, distances)
    for j in range(LANES - 1, 0, -1):
        its_place = min(place + j, stop - 1)
        swap(features, its_place, its_place + signed(lane(distances, j)))


@inlined
def _gather_ranks(
    table: Ranks, positions: Array, rows: Array, n_rows: int, features: Lanes, keys: Array
) -> _LaneExtents:
    """As `gather_ranks` does, fill the i-th set of `keys` with the i-th row's ranks in these features."""
    starts = repeat(unsigned(0))
    widths = repeat(np.uint32(0))
    for j in range(LANES):
        starts = with_lane(starts, j, table.starts[BY_ROW, lane(features, j)])
        widths = with_lane(widths, j, table.strides[BY_COLUMN, lane(features, j)])
    masks = 0xFFFFFFFF >> (32 - 8 * widths)
    stride = table.strides[BY_ROW, 0]
    any_levels = count_levels(table) > 0
    is_categorical = repeat(np.uint32(0))
    if any_levels:
        for j in range(LANES):
            is_categorical = with_lane(is_categorical, j, has_levels(table, signed(lane(features, j))))

    low = repeat(np.uint32(MISSING))
    stop = repeat(np.uint32(0))
    has_missing = repeat(np.uint32(0))
    for i in range(n_rows):
        row_start = unsigned(rows[i] * stride)
        stored = repeat(np.uint32(0))
        for j in range(LANES):
            stored = with_lane(stored, j, load_word(table.packed, row_start + lane(starts, j)))
        stored &= masks
        if any_levels:
            levels = in_order = where(is_categorical != 0, stored, 0)
            for j in range(LANES):
                in_order = with_lane(in_order, j, positions[lane(levels, j)])
            stored = where(is_categorical != 0, in_order, stored)
        ranks = stored - 1
        store(keys, i * LANES, ranks)
        low = min(low, ranks)
        stop = max(stop, stored)
        has_missing |= convert(stored == 0, np.uint32)
    return _LaneExtents(low, stop, has_missing)


@inlined
def _try_features(
    work: CartWorkspace,
    node: NodeStats,
    params: CartParams,
    node_impurity: float,
    features: Lanes,
    key_limit: Lanes,
    has_missing: Lanes,
    best: Split,
) -> tuple[Split, int]:
    """The best cut of the features in `work.keys` and its lane, or else `best` and -1.

    A lane whose limit is 0 has no cut.
    """
    tie = node_impurity * TIE
    n_cuts = node.n_rows * LANES
    any_missing = count(has_missing) > 0
    float_keys = work.gains  # borrowed until the cuts are scored
    for i in range(node.n_rows):
        store(float_keys, i * LANES, as_floats(load(work.keys, i * LANES)))
    _sum_left(float_keys, work.amounts, work.channels, node, work.left_sums)
    if any_missing:
        _sum_missing(work.keys, work.amounts, work.channels, node, work.missing_sums)
    last_keys = where(has_missing, key_limit - 1, key_limit)
    best_lane = signed(-1)
    for side in sides_to_try(any_missing):
        gains = score_cuts(work, node, params, node_impurity, n_cuts, key_limit, side)
        gains = apply_constraints(work, node, tie, features, last_keys, n_cuts, side, gains)
        gain = largest(gains)
        least_gain = max(gain - tie, 0.0)
        j = lowest_set_bit(as_bits(gains >= least_gain) | 1 << LANES)  # the first best lane, or LANES
        # Of equal cuts, that of the feature drawn first wins.
        gain_to_beat = best.gain + where(j < best_lane, -tie, tie)
        if (gain > gain_to_beat) & (gain >= 0.0):
            best_lane = j
            _, best_cuts = first_best_cuts(work.keys, work.gains, n_cuts, least_gain)
            cut = lane(best_cuts, j)
            left_weight = weight_on_left(work.left_sums, work.missing_sums, node, cut, side)
            best = Split(
                feature=signed(lane(features, j)),
                gain=gain,
                rank=signed(work.keys[cut]),
                missing_left=missing_goes_left(lane(has_missing, j), side, left_weight, node.weight),
                left_weight=left_weight,
                threshold=np.nan,
            )
        # With the missing values on the left, the highest rank is no longer a cut.
        key_limit = where(has_missing, key_limit - 1, 0)
    return best, best_lane


@inlined
def _sum_left(keys: Array, amounts: Array, channels: Array, node: NodeStats, left_sums: Array) -> None:
    """Compare every row with every other. Four sets of cuts at a time share the loads and the loop."""
    for group in range((node.n_rows + 3) >> 2):
        first = 4 * group * LANES
        keys_0 = load(keys, first)
        keys_1 = load(keys, first + LANES)
        keys_2 = load(keys, first + 2 * LANES)
        keys_3 = load(keys, first + 3 * LANES)
        for number in summed_channels(node):
            channel = channels[number]
            left_0 = left_1 = left_2 = left_3 = repeat(0.0)
            for row in range(signed(channel.start), signed(channel.stop)):
                ranks = load(keys, row * LANES)
                amount = amounts[unsigned(channel.offset + row)]
                left_0 = add_where(ranks <= keys_0, left_0, amount)
                left_1 = add_where(ranks <= keys_1, left_1, amount)
                left_2 = add_where(ranks <= keys_2, left_2, amount)
                left_3 = add_where(ranks <= keys_3, left_3, amount)
            store(left_sums, (number, first), left_0)
            store(left_sums, (number, first + LANES), left_1)
            store(left_sums, (number, first + 2 * LANES), left_2)
            store(left_sums, (number, first + 3 * LANES), left_3)


@inlined
def _sum_missing(keys: Array, amounts: Array, channels: Array, node: NodeStats, missing_sums: Array) -> None:
    """As `sum_missing` does, but with each feature's sum in its own lane."""
    for number in summed_channels(node):
        channel = channels[number]
        sums = repeat(0.0)
        for row in range(signed(channel.start), signed(channel.stop)):
            is_missing = load(keys, row * LANES) == MISSING
            sums += where(is_missing, amounts[unsigned(channel.offset + row)], 0.0)
        store(missing_sums, number * LANES, sums)
