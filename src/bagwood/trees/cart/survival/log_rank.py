"""The log-rank criterion, in the form whose cuts cost what they do in regression.

Let g be the node's own Nelson-Aalen cumulative hazard at a row's time: the events that the row was expected
to have. If the left side has `excess` more events than it was expected to, the right has as many fewer, and

    gain = excess**2 * (1 / expected_left + 1 / expected_right)

`excess` is the numerator of the log-rank statistic, and the rest stands for its variance. So two steps of the
grower are replaced. They are compiled into a kernel of their own, and other forests pay nothing for them.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overrides
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    convert,
    lane,
    load,
    repeat,
    running_sum,
    store,
    where,
    whole_lanes,
)
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.trees.cart.criteria import EightCuts, gain, left_sum, variance_gain
from bagwood.trees.cart.node_stats import (
    NodeStats,
    add_row_count,
    compute_node_stats,
    fetch,
    list_rows,
    set_channel,
    store_weights,
)
from bagwood.trees.cart.params import CartParams
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.workspace import CartWorkspace, RowData
from bagwood.trees.format.leaves import NUMBER
from bagwood.trees.survival.times import Outcomes, count_event_times, has_event, risk_of_hazard

_WEIGHT, _EXPECTED, _EXCESS, _ROW_COUNT = range(4)  # the channels


class LogRankRule(NamedTuple):
    n_event_times: int


def survival_targets(outcomes: Outcomes) -> Targets:
    """A partition keeps the order of the rows, so those of every node are in the order of their times."""
    n_event_times = len(outcomes.event_times)
    return Targets(
        leaf_kind=NUMBER,
        n_values=1,
        values=outcomes.keys.astype(np.float64),
        scale=power_of_two_scale(np.array([float(n_event_times)])),
        row_order=outcomes.order.astype(np.uint32),
        class_starts=np.array([0, len(outcomes.keys)]),
        log_rank=LogRankRule(n_event_times),
    )


@overrides(compute_node_stats, LogRankRule)
def _compute_node_stats(
    work: CartWorkspace, row_data: RowData, targets: Targets, params: CartParams, start: int, stop: int
) -> NodeStats:
    """The node's `mean` is its risk, which a leaf holds."""
    n_rows = stop - start
    n_sets = whole_lanes(n_rows)
    stretch = n_sets * LANES
    weights = work.amounts
    expected = work.amounts[_EXPECTED * stretch :]
    excess = work.amounts[_EXCESS * stretch :]
    keys = work.ranks  # borrowed, since no feature is being tried yet
    list_rows(work.bag_rows, start, n_rows, work.rows)
    for i in range(n_sets):
        store_weights(row_data, work.rows, i, n_rows, weights)
        store(keys, i * LANES, convert(fetch(row_data.values, work.rows, i), np.uint32))
    store(expected, stretch - LANES, 0.0)
    store(excess, stretch - LANES, 0.0)

    weight, events, risk = _find_hazards(keys, weights, n_rows, targets.log_rank, expected, excess)
    _compare_with_expected(weights, n_sets, expected, excess)

    set_channel(work.channels[_WEIGHT], 0, 0, n_rows, weight)
    set_channel(work.channels[_EXPECTED], _EXPECTED * stretch, 0, n_rows, events)
    set_channel(work.channels[_EXCESS], _EXCESS * stretch, 0, n_rows, 0.0)
    n_channels = _ROW_COUNT
    if params.min_leaf > 1:
        add_row_count(work.amounts, work.channels, _ROW_COUNT, n_rows)
        n_channels += 1
    return NodeStats(
        n_rows=n_rows,
        weight=weight,
        has_whole_weights=len(row_data.weight_per_draw) == 0,
        is_pure=(events == 0) | (keys[0] == keys[unsigned(n_rows - 1)]),
        by_class=False,
        mean=risk / targets.scale,
        error=4 * weight,  # It scales ties. No gain reaches it, so no split counts as perfect.
        n_weight_channels=signed(1),
        first_scored=signed(_EXCESS),
        stop_scored=signed(_ROW_COUNT),
        first_summed=signed(0),
        n_channels=n_channels,
    )


@inlined
def _find_hazards(
    keys: Array, weights: Array, n_rows: int, rule: LogRankRule, hazards: Array, events: Array
) -> tuple[float, float, float]:
    """Write each time's hazard at the first of its rows, and each row's weight if it has an event.

    Gives the node's weight, its events and its risk. Going back in time, the rows at risk only add up.
    """
    at_risk = all_events = events_now = risk = 0.0
    for i in range(n_rows - 1, -1, -1):
        row = unsigned(i)
        n_times = count_event_times(keys[row])
        events[row] = weights[row] * has_event(keys[row])
        at_risk += weights[row]
        events_now += events[row]
        all_events += events[row]
        is_first = (i == 0) | (count_event_times(keys[unsigned(max(i - 1, 0))]) != n_times)
        hazards[row] = where(is_first, events_now / at_risk, 0.0)
        risk += risk_of_hazard(hazards[row], n_times, rule.n_event_times)
        events_now = where(is_first, 0.0, events_now)
    return at_risk, all_events, risk


@inlined
def _compare_with_expected(weights: Array, n_sets: int, hazards: Array, events: Array) -> None:
    """Turn the hazards into each row's expected events, and its events into their excess over those."""
    before = repeat(0.0)
    for i in range(n_sets):
        cumulative = running_sum(load(hazards, i * LANES))
        expected = load(weights, i * LANES) * (before + cumulative)
        store(hazards, i * LANES, expected)
        store(events, i * LANES, load(events, i * LANES) - expected)
        before += lane(cumulative, LANES - 1)


@overrides(gain, LogRankRule)
def _log_rank_gain(
    work: CartWorkspace,
    criterion: int,
    node: NodeStats,
    node_impurity: float,
    cuts: EightCuts,
    left_weight: Lanes,
) -> Lanes:
    """The same formula as that of the variance, with expected events in the place of weights."""
    excess = left_sum(cuts, _EXCESS)
    return variance_gain(excess * excess, left_sum(cuts, _EXPECTED), cuts.channels[_EXPECTED].total)
