"""Read a node's rows once, and lay out what the search for its split will sum."""

import math
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    convert,
    count,
    counting_from,
    largest,
    load,
    repeat,
    smallest,
    store,
    total,
    where,
    whole_lanes,
    with_lane,
)
from bagwood.trees.cart.params import CartParams, uses_logarithms
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.workspace import DRAW_BITS, CartWorkspace, RowData


class NodeStats(NamedTuple):
    """A node's rows in brief.

    For classes, each class that is present has a channel, so 26 classes cost what 2 do deep in
    a tree. For numbers, channel 0 is the weight and channel 1 the weighted deviation from the
    mean. Several outputs have the weight too, and then a channel for each column that varies in
    the node. Where leaves have a least size, one more channel counts the rows.
    """

    n_rows: int
    weight: float
    mean: float  # of a numeric target
    is_pure: bool
    error: float  # over the scored channels: the squared error, or the deviance of columns
    n_weighing: int  # the channels before this one add up to the weight
    first_scored: int  # squared error is scored from this channel up to `n_scored`
    n_scored: int
    n_channels: int


@inlined
def _set_channel(
    work: CartWorkspace, number: int, offset: int, start: int, stop: int, channel_total: float
) -> None:
    channel = work.channels[unsigned(number)]
    channel.offset, channel.start, channel.stop, channel.total = offset, start, stop, channel_total


@inlined
def _list_rows(work: CartWorkspace, start: int, n_rows: int) -> None:
    """Fill `work.rows`. Spare lanes repeat the first row, so they change no extreme and offer no new cut."""
    first = work.bag_rows[unsigned(start)]
    for i in range(whole_lanes(n_rows)):
        is_row = counting_from(i * LANES) < n_rows
        store(work.rows, i * LANES, where(is_row, load(work.bag_rows, start + i * LANES), first))


@overridable
def _fetch(by_row: Array, work: CartWorkspace, i: int) -> Lanes:
    """The items of the node's i-th set of rows."""
    items = repeat(by_row[work.rows[unsigned(i * LANES)]])
    for j in range(1, LANES):
        items = with_lane(items, j, by_row[work.rows[unsigned(i * LANES + j)]])
    return items


@inlined
def _weights(work: CartWorkspace, sample: RowData, tags: Lanes, i: int, counted: Lanes) -> Lanes:
    weights = where(counted, convert(tags & (1 << DRAW_BITS) - 1, np.float64), 0.0)
    return weights * _fetch(sample.weight_per_draw, work, i) if len(sample.weight_per_draw) else weights


@inlined
def _weigh_rows(work: CartWorkspace, sample: RowData, i: int, n_rows: int) -> Lanes:
    """Put the weights of a set of rows at the start of `work.amounts`."""
    weights = _weights(work, sample, _fetch(sample.tags, work, i), i, counting_from(i * LANES) < n_rows)
    store(work.amounts, i * LANES, weights)
    return weights


@inlined
def _summarise_numbers(work: CartWorkspace, sample: RowData, n_rows: int) -> tuple[float, float, bool, float]:
    n_sets = whole_lanes(n_rows)
    weight = moment = repeat(0.0)
    low, high = repeat(np.inf), repeat(-np.inf)
    for i in range(n_sets):
        weights, values = _weigh_rows(work, sample, i, n_rows), _fetch(sample.values, work, i)
        store(work.amounts, (n_sets + i) * LANES, values)
        weight, moment = weight + weights, moment + weights * values
        low, high = min(low, values), max(high, values)
    weight, low, high = total(weight), smallest(low), largest(high)
    # Rounding must not carry the mean outside the values, least of all where they are equal.
    mean = min(max(total(moment) / weight, low), high)
    residue = squares = repeat(0.0)
    for i in range(n_sets):
        deviations = load(work.amounts, (n_sets + i) * LANES) - mean
        weighted = load(work.amounts, i * LANES) * deviations
        store(work.amounts, (n_sets + i) * LANES, weighted)
        residue, squares = residue + weighted, squares + weighted * deviations
    _set_channel(work, 0, 0, 0, n_rows, weight)
    _set_channel(work, 1, n_sets * LANES, 0, n_rows, total(residue))
    work.channels[1].mean = work.channels[1].total / weight
    return weight, mean, low == high, total(squares) - work.channels[1].total * work.channels[1].mean


@inlined
def _summarise_classes(work: CartWorkspace, sample: RowData, n_rows: int) -> tuple[float, int]:
    """A class's channel spans only its own run of rows, so all of them together span the node once."""
    weight, n_present, start, n_sets, all_tags = 0.0, 0, 0, whole_lanes(n_rows), work.ranks
    for i in range(n_sets):
        store(all_tags, i * LANES, _fetch(sample.tags, work, i))
    while start < n_rows:
        label, class_weight = all_tags[unsigned(start)] >> DRAW_BITS, repeat(0.0)
        # Two runs may share a set of lanes, so each channel lies one set further on.
        offset, stop, i = n_present * LANES, start, start >> 3
        while stop >= i * LANES and i < n_sets:
            tags = load(all_tags, i * LANES)
            in_class = (tags >> DRAW_BITS == label) & (counting_from(i * LANES) < n_rows)
            weights = _weights(work, sample, tags, i, in_class)
            store(work.amounts, offset + i * LANES, weights)
            class_weight, stop, i = class_weight + weights, stop + count(in_class), i + 1
        _set_channel(work, n_present, offset, start, stop, total(class_weight))
        work.channels[unsigned(n_present)].label = label
        weight, n_present, start = weight + total(class_weight), n_present + 1, stop
    return weight, n_present


@inlined
def _mark_present_columns(work: CartWorkspace, targets: Targets, n_rows: int) -> None:
    """Most classes are absent deep in a tree. They get a mean of 0 and need no pass of their own."""
    for column in range(len(work.column_means)):
        work.column_means[column] = not targets.are_classes
    for output in range(len(targets.outputs) * targets.are_classes):
        for i in range(n_rows):
            work.column_means[unsigned(targets.outputs[output, work.rows[i]])] = 1.0


@inlined
def _gather_column(
    work: CartWorkspace, targets: Targets, column: int, offset: int, n_sets: int, weight: float
) -> bool:
    """Put a column's values into `work.amounts`, note their mean, and say whether they vary."""
    by_row, moment = targets.outputs[targets.output_of_column[column]], repeat(0.0)
    low, high = repeat(np.inf), repeat(-np.inf)
    for i in range(n_sets):
        values = _fetch(by_row, work, i)
        if targets.are_classes:
            values = where(values == column, 1.0, 0.0)
        store(work.amounts, offset + i * LANES, values)
        moment += load(work.amounts, i * LANES) * values
        low, high = min(low, values), max(high, values)
    work.column_means[column] = min(max(total(moment) / weight, smallest(low)), largest(high))
    return smallest(low) < largest(high)


@inlined
def _weigh_column(
    work: CartWorkspace, offset: int, n_sets: int, mean: float, centre: bool
) -> tuple[float, float]:
    """Multiply a gathered column by the weights. Gives its total and its error."""
    sums = squares = repeat(0.0)
    deviance = 0.0
    for row in range(0 if centre else n_sets * LANES):
        value = work.amounts[unsigned(offset + row)]
        deviance += (
            work.amounts[row] * value * math.log(value / mean) if work.amounts[row] * value > 0 else 0.0
        )
    for i in range(n_sets):
        values = load(work.amounts, offset + i * LANES) - mean * centre
        amounts = load(work.amounts, i * LANES) * values
        store(work.amounts, offset + i * LANES, amounts)
        sums, squares = sums + amounts, squares + amounts * values
    return total(sums), total(squares) if centre else deviance


@inlined
def _summarise_columns(
    work: CartWorkspace, sample: RowData, targets: Targets, n_rows: int, centre: bool
) -> tuple[float, int, float]:
    """Squared error sums deviations from the mean. Deviance, Poisson's or entropy, sums the values."""
    weight, n_scored, error, n_sets = 0.0, 1, 0.0, whole_lanes(n_rows)
    for i in range(n_sets):
        weight += total(_weigh_rows(work, sample, i, n_rows))
    _set_channel(work, 0, 0, 0, n_rows, weight)
    _mark_present_columns(work, targets, n_rows)
    for column in range(len(work.column_means)):
        offset = n_scored * n_sets * LANES
        if work.column_means[column] and _gather_column(work, targets, column, offset, n_sets, weight):
            column_total, its_error = _weigh_column(work, offset, n_sets, work.column_means[column], centre)
            _set_channel(work, n_scored, offset, 0, n_rows, column_total)
            work.channels[unsigned(n_scored)].mean = column_total / weight
            n_scored, error = n_scored + 1, error + its_error
    return weight, n_scored, max(error, 0.0)


@inlined
def compute_node_stats(
    work: CartWorkspace, sample: RowData, targets: Targets, params: CartParams, start: int, n_rows: int
) -> NodeStats:
    """Summarise the node that holds `n_rows` of `work.bag_rows` from `start` on."""
    n_sets, count_rows = whole_lanes(n_rows), params.min_leaf > 1
    _list_rows(work, start, n_rows)
    if len(targets.outputs):
        weight, n_scored, error = _summarise_columns(
            work, sample, targets, n_rows, not uses_logarithms(params.criterion)
        )
        mean, is_pure, n_weighing, first_scored = work.column_means[0], n_scored == 1, 1, 1
    elif targets.n_classes:
        weight, n_scored = _summarise_classes(work, sample, n_rows)
        # Of two classes, one mirrors the other and need not be scored.
        n_weighing, first_scored = n_scored, int(n_scored == 2)
        mean, is_pure, error = 0.0, n_scored == 1, 0.0
        for number in range(unsigned(first_scored), unsigned(n_scored)):
            channel = work.channels[number]
            channel.mean = channel.total / weight
            error += channel.mean * (weight - channel.total)
    else:
        weight, mean, is_pure, error = _summarise_numbers(work, sample, n_rows)
        n_weighing, first_scored, n_scored = 1, 1, 2
    if count_rows:
        offset = work.channels[unsigned(n_scored - 1)].offset + n_sets * LANES
        for i in range(n_sets):
            store(work.amounts, offset + i * LANES, where(counting_from(i * LANES) < n_rows, 1.0, 0.0))
        _set_channel(work, n_scored, offset, 0, n_rows, float(n_rows))
    return NodeStats(
        n_rows,
        weight,
        mean,
        is_pure,
        error,
        n_weighing,
        first_scored,
        n_scored,
        n_scored + count_rows,
    )


@inlined
def sets_of(channel: Any) -> range:
    """The sets of lanes that hold a channel's rows."""
    return range(signed(channel.start) >> 3, whole_lanes(signed(channel.stop)))


@inlined
def amount_of_row(work: CartWorkspace, number: int, row: int) -> float:
    """What one of the node's rows adds to a channel."""
    channel = work.channels[number]
    inside = (channel.start <= row) & (row < channel.stop)
    return where(inside, work.amounts[unsigned(channel.offset + row)], 0.0)


@inlined
def weight_of(sample: RowData, row: int) -> float:
    n_draws = signed(sample.tags[row] & (1 << DRAW_BITS) - 1)
    return n_draws * (sample.weight_per_draw[row] if len(sample.weight_per_draw) else 1.0)


@inlined
def target_of(sample: RowData, row: int) -> float:
    return sample.values[row] if len(sample.values) else np.float64(sample.tags[row] >> DRAW_BITS)
