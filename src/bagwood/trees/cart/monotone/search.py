"""The grower's steps that differ under monotone constraints: which cuts are allowed, and keeping the bounds.

They are compiled into a kernel of their own, so a fit without constraints pays nothing for them.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed
from bagwood.runtime.jit.decorators import inlined, overrides
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    count,
    lane,
    load,
    repeat,
    store,
    where,
    whole_lanes,
    with_lane,
)
from bagwood.trees.cart.criteria import NO_GAIN, EightCuts, left_sum
from bagwood.trees.cart.fast.packed_sums import PACKED, is_packed, unpack_sums
from bagwood.trees.cart.fast.single_row import target_of_row, weight_of_row
from bagwood.trees.cart.grower import pass_bounds_down
from bagwood.trees.cart.missing_values import LEFT
from bagwood.trees.cart.monotone.bounds import HIGH, LOW, bound_children, new_bounds
from bagwood.trees.cart.node_stats import NodeStats
from bagwood.trees.cart.split import TIE, apply_constraints
from bagwood.trees.cart.workspace import CartWorkspace, Record, RowData
from bagwood.trees.ranks.ranked_rows import MISSING, rank_of


class MonotoneWorkspace(NamedTuple):
    directions: Array  # by feature
    bounds: Array  # by node of the tree being grown


def with_monotone_workspace(work: CartWorkspace, directions: Array | None, n_rows: int) -> CartWorkspace:
    """The workspace, with what constraints need if there are any."""
    if directions is None:
        return work
    return work._replace(monotone=MonotoneWorkspace(directions, new_bounds(2 * n_rows)))


@overrides(apply_constraints, MonotoneWorkspace)
def _refuse_unordered_cuts(
    work: CartWorkspace,
    node: NodeStats,
    tie: float,
    features: Lanes,
    last_keys: Lanes,
    n_cuts: int,
    missing_side: int,
    best_gains: Lanes,
) -> Lanes:
    """If the left side sums to `excess` more than w_left * mean, as in `variance_gain`, then

        mean_left = mean + excess / w_left        mean_right = mean - excess / w_right

    So the sign of the excess gives their order, and the bounds are tested without a division.
    """
    directions = repeat(0.0)
    for j in range(LANES):
        directions = with_lane(directions, j, work.monotone.directions[lane(features, j)])
    if count(directions == 0.0) == LANES:
        return best_gains

    index = work.stack[work.tree.n_pending].index  # The node being split was the last to leave the stack.
    mean = work.channels[1].mean if node.by_class else node.mean
    # A mean that lies on a bound is within it, however it was rounded.
    room_below = (mean - work.monotone.bounds[index, LOW]) * (1 + TIE)
    room_above = (work.monotone.bounds[index, HIGH] - mean) * (1 + TIE)
    left_room = where(directions > 0.0, repeat(room_below), room_above)
    right_room = where(directions > 0.0, repeat(room_above), room_below)

    best = repeat(NO_GAIN)
    for i in range(whole_lanes(n_cuts)):
        cuts = EightCuts(
            first=i * LANES,
            missing_left=missing_side == LEFT,
            left_sums=work.left_sums,
            missing_sums=work.missing_sums,
            channels=work.channels,
        )
        left_weight, excess = _weight_and_excess(node, cuts)
        gains = load(work.gains, cuts.first)
        # Above 0 if the means are in order. Equal means would only narrow the bounds, and gain nothing.
        rise = 0.0 - directions * excess
        is_ordered = (rise > 0.0) & (gains > tie)
        is_within = (rise <= left_room * left_weight) & (rise <= right_room * (node.weight - left_weight))
        is_free = (directions == 0.0) | (load(work.keys, cuts.first) == last_keys)
        gains = where(is_free | (is_ordered & is_within), gains, NO_GAIN)
        store(work.gains, cuts.first, gains)
        best = max(gains, best)
    return best


@inlined
def _weight_and_excess(node: NodeStats, cuts: EightCuts) -> tuple[Lanes, Lanes]:
    """Of each cut's left side. Channel 1 holds the target, or the second class's part of the weight."""
    if is_packed(node):
        packed = cuts.channels[PACKED]
        return unpack_sums(left_sum(cuts, PACKED), packed.mean, packed.scale)
    target_sum = left_sum(cuts, 1)
    left_weight = left_sum(cuts, 0) + target_sum * np.float64(node.by_class)
    return left_weight, target_sum - left_weight * cuts.channels[1].mean


@overrides(pass_bounds_down, MonotoneWorkspace)
def _pass_bounds_down(
    work: CartWorkspace, row_data: RowData, parent: Record, feature: int, left: int, middle: int, above: int
) -> None:
    parts_present_from_missing = rank_of(above) == MISSING
    direction = 0 if parts_present_from_missing else work.monotone.directions[feature]
    between_means = 0.0
    if direction != 0:
        left_mean = _mean_of_rows(row_data, work.bag_rows[signed(parent.start) : middle])
        right_mean = _mean_of_rows(row_data, work.bag_rows[middle : signed(parent.stop)])
        between_means = (left_mean + right_mean) / 2
    bound_children(work.monotone.bounds, signed(parent.index), left, direction, between_means)


@inlined
def _mean_of_rows(row_data: RowData, rows: Array) -> float:
    weight = moment = 0.0
    for row in rows:
        its_weight = weight_of_row(row_data, signed(row))
        weight += its_weight
        moment += its_weight * target_of_row(row_data, signed(row))
    return moment / weight
