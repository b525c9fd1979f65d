"""Search eight features of a small node at once, one in each lane.

Most nodes of a full tree hold a handful of rows, so what a feature costs before its first cut
decides the total. Here eight share that cost. The i-th set of cuts lies at the node's i-th row.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import low_half, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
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
from bagwood.trees.cart.criteria import score_cuts
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.params import CartParams
from bagwood.trees.cart.split import TIE, Split, first_best_cuts, is_perfect, no_split, swap, weigh_cut
from bagwood.trees.cart.workspace import GAP, CartWorkspace
from bagwood.trees.ranks.table import BY_COLUMN, BY_ROW, Ranks, has_levels


class _Extents(NamedTuple):
    """The ranks of eight features in a node."""

    low: Lanes
    stop: Lanes  # one above the highest
    has_gaps: Lanes  # 0 or 1


@inlined
def _gather_ranks(work: CartWorkspace, table: Ranks, n_rows: int, features: Lanes) -> _Extents:
    """Fill `work.keys` with each row's ranks in these features."""
    starts = repeat(unsigned(0))
    widths = are_levels = has_gaps = stop = repeat(np.uint32(0))
    for j in range(LANES):
        starts = with_lane(starts, j, table.starts[BY_ROW, lane(features, j)])
        widths = with_lane(widths, j, table.strides[BY_COLUMN, lane(features, j)])
    masks, low = GAP >> 32 - 8 * widths, repeat(np.uint32(GAP))
    any_levels, stride = table.level_starts[-1] > 1, table.strides[BY_ROW, 0]
    for j in range(LANES if any_levels else 0):
        are_levels = with_lane(are_levels, j, has_levels(table, signed(lane(features, j))))
    for i in range(n_rows):
        stored, row_start = stop, unsigned(work.rows[i] * stride)
        for j in range(LANES):
            stored = with_lane(stored, j, load_word(table.packed, row_start + lane(starts, j)))
        stored &= masks
        if any_levels:
            levels = positions = where(are_levels != 0, stored, 0)
            for j in range(LANES):
                positions = with_lane(positions, j, work.positions[lane(levels, j)])
            stored = where(are_levels != 0, positions, stored)
        store(work.keys, i * LANES, stored - 1)
        low, stop = min(low, stored - 1), max(stop, stored)
        has_gaps |= convert(stored == 0, np.uint32)
    return _Extents(low, stop, has_gaps)


@inlined
def _tally_gaps(work: CartWorkspace, node: NodeStats) -> None:
    for number in range(node.n_channels):
        channel, gaps = work.channels[number], repeat(0.0)
        for row in range(signed(channel.start), signed(channel.stop)):
            gaps += where(
                load(work.keys, row * LANES) == GAP, work.amounts[unsigned(channel.offset + row)], 0.0
            )
        store(work.gaps, number * LANES, gaps)


@inlined
def _tally_cuts(work: CartWorkspace, node: NodeStats) -> None:
    """Compare every row with every other. Four sets of cuts at a time share the loads and the loop."""
    for first in range((node.n_rows + 3) >> 2):
        at = 4 * first * LANES
        keys_0, keys_1 = load(work.keys, at), load(work.keys, at + LANES)
        keys_2, keys_3 = load(work.keys, at + 2 * LANES), load(work.keys, at + 3 * LANES)
        for number in range(node.n_channels):
            channel = work.channels[number]
            left_0 = left_1 = left_2 = left_3 = repeat(0.0)
            for row in range(signed(channel.start), signed(channel.stop)):
                ranks, amount = load(work.keys, row * LANES), work.amounts[unsigned(channel.offset + row)]
                left_0 = where(ranks <= keys_0, left_0 + amount, left_0)
                left_1 = where(ranks <= keys_1, left_1 + amount, left_1)
                left_2 = where(ranks <= keys_2, left_2 + amount, left_2)
                left_3 = where(ranks <= keys_3, left_3 + amount, left_3)
            store(work.left, (number, at), left_0)
            store(work.left, (number, at + LANES), left_1)
            store(work.left, (number, at + 2 * LANES), left_2)
            store(work.left, (number, at + 3 * LANES), left_3)


@inlined
def _draw_features(work: CartWorkspace, place: int, stop: int) -> tuple[Lanes, Lanes]:
    """Bring eight drawn features to `place`, and say how far each came. Spare lanes hold any feature."""
    left_to_draw = stop - place - min(counting_from(0), stop - place)
    distances, features = peek_below(work.generator, left_to_draw), left_to_draw
    for j in range(LANES):
        its_place = min(place + j, stop - 1)
        swap(work.features, its_place, its_place + signed(lane(distances, j)))
        features = with_lane(features, j, work.features[unsigned(its_place)])
    return features, distances


@inlined
def _put_back(work: CartWorkspace, place: int, stop: int, distances: Lanes, n_kept: int) -> None:
    """Undo all but the first of the draws."""
    skip(work.generator, n_kept)
    distances = where(counting_from(0) < n_kept, 0, distances)
    for j in range(LANES - 1, 0, -1):
        its_place = min(place + j, stop - 1)
        swap(work.features, its_place, its_place + signed(lane(distances, j)))


@inlined
def _improve_split(
    work: CartWorkspace,
    node: NodeStats,
    params: CartParams,
    node_impurity: float,
    features: Lanes,
    key_limit: Lanes,
    has_gaps: Lanes,
    best: Split,
) -> tuple[Split, int]:
    """The best cut of the features in `work.keys` and its lane, or else `best` and -1.

    A lane whose limit is 0 has no cut.
    """
    tie, n_cuts, any_gaps = node_impurity * TIE, node.n_rows * LANES, count(has_gaps) > 0
    best_lane = signed(-1)
    _tally_cuts(work, node)
    if any_gaps:
        _tally_gaps(work, node)
    for side in range(1 + any_gaps):
        gains = score_cuts(work, node, params, node_impurity, n_cuts, key_limit, side == 1)
        gain = largest(gains)
        least_gain = max(gain - tie, 0.0)
        j = lowest_set_bit(as_bits(gains >= least_gain) | 1 << LANES)
        # Of equal cuts, that of the feature drawn first wins.
        if (best.gain + where(j < best_lane, -tie, tie) < gain) & (gain >= 0.0):
            cut, best_lane = low_half(lane(first_best_cuts(work, n_cuts, least_gain), j)), j
            gaps_left, weight = weigh_cut(work, node, cut, lane(has_gaps, j), side == 1)
            best = Split(signed(lane(features, j)), gain, signed(work.keys[cut]), gaps_left, weight, np.nan)
        # With the gaps on the left, the highest rank is no longer a cut.
        key_limit = where(has_gaps, key_limit - 1, 0)
    return best, best_lane


@inlined
def find_split_abreast(
    work: CartWorkspace,
    table: Ranks,
    node: NodeStats,
    params: CartParams,
    node_impurity: float,
    n_constant: int,
) -> tuple[Split, int]:
    """What `find_split_in_turn` gives, from the same draws."""
    best, place, stop = no_split(), n_constant, params.features_per_tree
    while place < stop:
        features, distances = _draw_features(work, place, stop)
        extents = _gather_ranks(work, table, node.n_rows, features)
        key_limit = extents.stop + extents.has_gaps - 1
        varies = convert(extents.low < key_limit, np.uint32)
        n_wanted = max(params.features_per_node - (place - n_constant), 1)
        is_wanted = (running_sum(varies) - varies < n_wanted) & (counting_from(place) < stop)
        is_tried, n_drawn = is_wanted & (varies == 1), count(is_wanted)
        if count(is_tried):
            key_limit, has_gaps = where(is_tried, key_limit, 0), is_tried & (extents.has_gaps == 1)
            best, j = _improve_split(work, node, params, node_impurity, features, key_limit, has_gaps, best)
            n_drawn = where(is_perfect(best, node_impurity), j + 1, n_drawn)
        _put_back(work, place, stop, distances, n_drawn)
        constant = as_bits((varies == 0) & (counting_from(0) < n_drawn))
        while constant:
            swap(work.features, place + lowest_set_bit(constant), n_constant)
            constant, n_constant = constant & constant - 1, n_constant + 1
        place += n_drawn
        has_enough = place - n_constant >= params.features_per_node and best.feature >= 0
        if has_enough or is_perfect(best, node_impurity):
            break
    return best, n_constant
