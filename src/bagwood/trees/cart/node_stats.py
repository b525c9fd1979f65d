"""Read a node's rows once, and lay out the channels that the search for its split will sum.

    targets    channels
    classes    the weight of each class that the node holds, so 26 classes cost what 2 do deep in a tree
    numbers    the weight, and weight * (y - mean)
    columns    the weight, and for each column that varies: weight * (y - mean), or for a deviance weight * y

Where leaves have a least size, one more channel counts the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    count,
    counting_from,
    largest,
    load,
    repeat,
    signed_floats,
    smallest,
    store,
    total,
    where,
    whole_lanes,
    with_lane,
)
from bagwood.trees.cart.params import CartParams, uses_logarithms
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.workspace import DRAW_BITS, DRAW_MASK, CartWorkspace, Record, RowData
from bagwood.trees.format.leaves import NUMBER

_LANE_BITS = LANES.bit_length() - 1


class NodeStats(NamedTuple):
    """A node's rows in brief. The channels themselves are in the workspace."""

    n_rows: int  # distinct ones
    weight: float
    has_whole_weights: bool  # a row's weight is the times that it was drawn
    is_pure: bool
    by_class: bool  # each channel is a class of the one output. `mean` and `error` are then unused
    mean: float  # of a numeric target
    error: float  # the weighted squared error, or half the Poisson deviance, summed over the columns
    n_weight_channels: int  # the channels before this one add up to the weight
    first_scored: int  # the channels from this one up to `stop_scored` hold the targets
    stop_scored: int
    first_summed: int  # the search sums the channels from this one up to `n_channels`
    n_channels: int


@overridable
def compute_node_stats(
    work: CartWorkspace, row_data: RowData, targets: Targets, params: CartParams, start: int, stop: int
) -> NodeStats:
    """Summarise the node that holds `work.bag_rows[start:stop]`, and copy those to `work.rows`.

    For times to an event, survival/log_rank.py replaces this step.
    """
    n_rows = stop - start
    list_rows(work.bag_rows, start, n_rows, work.rows)
    has_columns = len(targets.outputs) > 0
    by_class = (targets.leaf_kind != NUMBER) & (not has_columns)
    mean = 0.0
    error = 0.0
    n_weight_channels = 1
    first_scored = 1
    if by_class:
        weight, stop_scored = _summarise_classes(work, row_data, n_rows)
        is_pure = stop_scored == 1
        n_weight_channels = stop_scored
        first_scored = 1 if stop_scored == 2 else 0  # Of two classes, either one determines the other.
        for number in range(unsigned(first_scored), unsigned(stop_scored)):
            work.channels[number].mean = work.channels[number].total / weight
    elif has_columns:
        weight, stop_scored, error = _summarise_columns(work, row_data, targets, params.criterion, n_rows)
        is_pure = stop_scored == 1
        mean = work.column_means[0]
    else:
        weight, mean, is_pure, error = _summarise_numbers(work, row_data, n_rows)
        stop_scored = 2
    n_channels = stop_scored
    if params.min_leaf > 1:
        add_row_count(work.amounts, work.channels, stop_scored, n_rows)
        n_channels += 1
    return NodeStats(
        n_rows=n_rows,
        weight=weight,
        has_whole_weights=len(row_data.weight_per_draw) == 0,
        is_pure=is_pure,
        by_class=by_class,
        mean=mean,
        error=error,
        n_weight_channels=n_weight_channels,
        first_scored=first_scored,
        stop_scored=stop_scored,
        first_summed=signed(0),
        n_channels=n_channels,
    )


@inlined
def summed_channels(node: NodeStats) -> range:
    """The numbers of the channels that the search sums."""
    return range(node.first_summed, node.n_channels)


@inlined
def sets_of(channel: Record) -> range:
    """The sets of lanes that hold a channel's rows."""
    return range(signed(channel.start) >> _LANE_BITS, whole_lanes(signed(channel.stop)))


@inlined
def _summarise_classes(work: CartWorkspace, row_data: RowData, n_rows: int) -> tuple[float, int]:
    """Gives the weight and the number of classes.

    The rows come class by class. A channel spans only its own run, so together they span the node once.
    """
    n_sets = whole_lanes(n_rows)
    node_tags = work.ranks  # borrowed, since no feature is being tried yet
    for i in range(n_sets):
        store(node_tags, i * LANES, fetch(row_data.tags, work.rows, i))

    weight = 0.0
    n_classes = 0
    start = 0
    while start < n_rows:
        label = node_tags[unsigned(start)] >> DRAW_BITS
        offset = n_classes * LANES  # Two runs may share a set of lanes, so each lies one set further on.
        class_weight = repeat(0.0)
        stop = start
        i = start >> _LANE_BITS
        while stop >= i * LANES and i < n_sets:  # while the run reaches the i-th set
            tags = load(node_tags, i * LANES)
            in_class = (tags >> DRAW_BITS == label) & (counting_from(i * LANES) < n_rows)
            weights = _weights(row_data.weight_per_draw, work.rows, i, tags, in_class)
            store(work.amounts, offset + i * LANES, weights)
            class_weight += weights
            stop += count(in_class)
            i += 1
        channel = work.channels[unsigned(n_classes)]
        set_channel(channel, offset, start, stop, total(class_weight))
        channel.label = label
        weight += total(class_weight)
        n_classes += 1
        start = stop
    return weight, n_classes


@inlined
def _summarise_numbers(
    work: CartWorkspace, row_data: RowData, n_rows: int
) -> tuple[float, float, bool, float]:
    """Gives the weight, the mean, whether the targets are all equal, and their squared error."""
    n_sets = whole_lanes(n_rows)
    offset = n_sets * LANES
    weight_sums = repeat(0.0)
    moments = repeat(0.0)
    lows, highs = repeat(np.inf), repeat(-np.inf)
    for i in range(n_sets):
        weights = store_weights(row_data, work.rows, i, n_rows, work.amounts)
        values = fetch(row_data.values, work.rows, i)
        store(work.amounts, offset + i * LANES, values)
        weight_sums += weights
        moments += weights * values
        lows, highs = min(lows, values), max(highs, values)
    weight = total(weight_sums)
    low, high = smallest(lows), largest(highs)
    # Rounding must not carry the mean outside the values, least of all where they are equal.
    mean = min(max(total(moments) / weight, low), high)

    # The deviations sum to what rounding left in the mean, and the squared error is corrected for that.
    residue, squares = _weigh_deviations(work.amounts, offset, n_sets, mean)
    set_channel(work.channels[0], 0, 0, n_rows, weight)
    set_channel(work.channels[1], offset, 0, n_rows, residue)
    work.channels[1].mean = residue / weight
    return weight, mean, low == high, squares - residue * (residue / weight)


@inlined
def _summarise_columns(
    work: CartWorkspace, row_data: RowData, targets: Targets, criterion: int, n_rows: int
) -> tuple[float, int, float]:
    """Fills `work.column_means`. Gives the weight, the number of channels, and the error."""
    n_sets = whole_lanes(n_rows)
    weight = 0.0
    for i in range(n_sets):
        weight += total(store_weights(row_data, work.rows, i, n_rows, work.amounts))
    set_channel(work.channels[0], 0, 0, n_rows, weight)
    _mark_present_columns(targets, work.rows, n_rows, work.column_means)

    stop_scored = 1
    error = 0.0
    for column in range(len(work.column_means)):
        if work.column_means[column] == 0:
            continue
        offset = stop_scored * n_sets * LANES
        mean, varies = _gather_column(targets, column, work.rows, n_sets, weight, work.amounts, offset)
        work.column_means[column] = mean
        if not varies:
            continue
        if uses_logarithms(criterion):
            error += _half_deviance(work.amounts, offset, n_sets, mean)
            column_total, _ = _weigh_deviations(work.amounts, offset, n_sets, 0.0)
        else:
            column_total, squares = _weigh_deviations(work.amounts, offset, n_sets, mean)
            error += squares
        channel = work.channels[unsigned(stop_scored)]
        set_channel(channel, offset, 0, n_rows, column_total)
        channel.mean = column_total / weight
        stop_scored += 1
    return weight, stop_scored, max(error, 0.0)


@inlined
def _mark_present_columns(targets: Targets, rows: Array, n_rows: int, column_means: Array) -> None:
    """Write 0, which is its mean, for each class that the node lacks, and 1 for each column to be read."""
    for column in range(len(column_means)):
        column_means[column] = 0.0 if targets.are_classes else 1.0
    if targets.are_classes:
        for output in range(len(targets.outputs)):
            for i in range(n_rows):
                column_means[unsigned(targets.outputs[output, rows[i]])] = 1.0


@inlined
def _gather_column(
    targets: Targets, column: int, rows: Array, n_sets: int, weight: float, amounts: Array, offset: int
) -> tuple[float, bool]:
    """Put a column's values into `amounts` from `offset` on. Gives their mean, and whether they vary."""
    by_row = targets.outputs[targets.output_of_column[column]]
    moments = repeat(0.0)
    lows, highs = repeat(np.inf), repeat(-np.inf)
    for i in range(n_sets):
        values = fetch(by_row, rows, i)
        if targets.are_classes:
            values = where(values == column, 1.0, 0.0)
        store(amounts, offset + i * LANES, values)
        moments += load(amounts, i * LANES) * values
        lows, highs = min(lows, values), max(highs, values)
    low, high = smallest(lows), largest(highs)
    return min(max(total(moments) / weight, low), high), low < high


@inlined
def _weigh_deviations(amounts: Array, offset: int, n_sets: int, centre: float) -> tuple[float, float]:
    """Turn each value y from `offset` on into weight * (y - centre). The weights are first in `amounts`.

    Gives the sum of those, and sum(weight * (y - centre)**2).
    """
    sums = repeat(0.0)
    squares = repeat(0.0)
    for i in range(n_sets):
        deviations = load(amounts, offset + i * LANES) - centre
        weighted = load(amounts, i * LANES) * deviations
        store(amounts, offset + i * LANES, weighted)
        sums += weighted
        squares += weighted * deviations
    return total(sums), total(squares)


@inlined
def _half_deviance(amounts: Array, offset: int, n_sets: int, mean: float) -> float:
    """sum(weight * y * log(y / mean)), with `amounts` as in `_weigh_deviations`."""
    deviance = 0.0
    for row in range(n_sets * LANES):
        value = amounts[unsigned(offset + row)]
        weighted = amounts[row] * value
        if weighted > 0:
            deviance += weighted * math.log(value / mean)
    return deviance


@inlined
def add_row_count(amounts: Array, channels: Array, number: int, n_rows: int) -> None:
    """Add a last channel, to which each row adds 1."""
    n_sets = whole_lanes(n_rows)
    offset = channels[unsigned(number - 1)].offset + n_sets * LANES
    for i in range(n_sets):
        store(amounts, offset + i * LANES, where(counting_from(i * LANES) < n_rows, 1.0, 0.0))
    set_channel(channels[unsigned(number)], offset, 0, n_rows, float(n_rows))


@inlined
def set_channel(channel: Record, offset: int, start: int, stop: int, channel_total: float) -> None:
    channel.offset = offset
    channel.start, channel.stop = start, stop
    channel.total = channel_total


@inlined
def list_rows(bag_rows: Array, start: int, n_rows: int, rows: Array) -> None:
    """Spare lanes repeat the first row, so they change no extreme and offer no new cut."""
    first = bag_rows[unsigned(start)]
    for i in range(whole_lanes(n_rows)):
        is_row = counting_from(i * LANES) < n_rows
        store(rows, i * LANES, where(is_row, load(bag_rows, start + i * LANES), first))


@inlined
def fetch(by_row: Array, rows: Array, i: int) -> Lanes:
    """The items of the i-th set of `rows`."""
    items = repeat(by_row[rows[unsigned(i * LANES)]])
    for j in range(1, LANES):
        items = with_lane(items, j, by_row[rows[unsigned(i * LANES + j)]])
    return items


@inlined
def _weights(weight_per_draw: Array, rows: Array, i: int, tags: Lanes, is_counted: Lanes) -> Lanes:
    """The in-bag weights of the i-th set of `rows`, whose tags are given. Those not counted weigh 0."""
    n_draws = signed_floats(where(is_counted, tags & DRAW_MASK, 0))
    return n_draws * fetch(weight_per_draw, rows, i) if len(weight_per_draw) else n_draws


@inlined
def store_weights(row_data: RowData, rows: Array, i: int, n_rows: int, amounts: Array) -> Lanes:
    """Put the weights of the i-th set of `rows` into the i-th set of `amounts`, and give them."""
    is_row = counting_from(i * LANES) < n_rows
    weights = _weights(row_data.weight_per_draw, rows, i, fetch(row_data.tags, rows, i), is_row)
    store(amounts, i * LANES, weights)
    return weights
