"""Grow a tree by ID3 (Quinlan 1986) or C4.5 (Quinlan 1993): choose each node's test, top down."""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.random import draw_below, start_generator
from bagwood.runtime.scaling import LARGEST
from bagwood.trees.format.nodes import threshold_between
from bagwood.trees.multiway.criteria import NO_TEST, bundle_cases, score_test
from bagwood.trees.multiway.partition import count_classes, enter_next, keep_tally, read_ranks
from bagwood.trees.multiway.workspace import (
    CASES,
    NODES,
    NONE,
    TOLERANCE,
    Draft,
    MultiwayParams,
    MultiwaySearch,
    add_leaf,
    is_halted,
)
from bagwood.trees.ranks.table import Ranks, has_levels

# A column with this many levels for each case has a high gain whatever it holds.
_MANY_LEVELS = 0.3
# How far a gain may fall below the average, and by how much a subtree must cut its root's errors.
_SLACK = 1e-3
_A_FEW_ULPS = 2.0**-51


@inlined
def _mark_known(draft: Draft, table: Ranks, feature: int, is_known: Array) -> int:
    """Mark the ranks that the tree's own cases have, and count them. The table may hold other rows."""
    rows, n_known = draft.rows[: draft.used[CASES]], 0
    read_ranks(table, feature, rows, draft.case_ranks)
    is_known[0] = True
    for rank in draft.case_ranks:
        n_known += not is_known[rank]
        is_known[rank] = True
    return n_known


@inlined
def _survey_levels(draft: Draft, search: MultiwaySearch, table: Ranks, weight: float) -> None:
    n_averaged = 0
    for feature in search.features:
        search.is_averaged[feature] = (
            not has_levels(table, feature)
            or _mark_known(draft, table, feature, search.known_levels) < _MANY_LEVELS * weight - TOLERANCE
        )
        n_averaged += search.is_averaged[feature]
    search.known_levels[0] = False
    for feature in search.features:
        search.is_averaged[feature] |= n_averaged == 0


@inlined
def _list_tests(
    draft: Draft,
    search: MultiwaySearch,
    table: Ranks,
    params: MultiwayParams,
    node: Any,
    n_slots: int,
    n_classes: int,
) -> int:
    """Score features that vary in the node, and count them. C4.5 draws on until one has some gain."""
    features, rows = search.features, draft.rows[node.start : node.stop]
    n_tests, has_choice = 0, False
    for place in range(len(features)):
        if (n_tests >= params.features_per_node and has_choice) or draft.stop[0]:
            break
        if params.features_per_node < len(features):
            drawn = place + draw_below(search.generator, len(features) - place)
            features[place], features[drawn] = features[drawn], features[place]
        feature, test = features[place], search.candidates[n_tests]
        lowest, highest, has_gap = read_ranks(table, feature, rows, draft.case_ranks)
        if lowest < highest or (lowest == highest and has_gap and not params.is_c45):
            bundles = search.bundles[: bundle_cases(draft, search, node, n_slots, lowest, highest)]
            by_level = has_levels(table, feature)
            score_test(search.whole_terms, bundles, draft.slots[:n_slots], params, by_level, n_classes, test)
            test.feature = feature
            has_choice |= not params.is_c45 or (search.is_averaged[feature] and test.gain > TOLERANCE)
            n_tests += 1
    return n_tests


@inlined
def _choose_by_gain(tests: Array) -> int:
    chosen = NONE
    for i in range(len(tests)):
        if chosen == NONE or tests[i].gain > tests[chosen].gain + TOLERANCE:
            chosen = i
    return chosen


@inlined
def _choose_by_ratio(tests: Array, is_averaged: Array) -> int:
    """The best gain ratio among the tests of at least average gain."""
    total, n_averaged = 0.0, 0
    for test in tests:
        if test.gain != NO_TEST and is_averaged[test.feature]:
            total, n_averaged = total + test.gain, n_averaged + 1
    chosen, best = NONE, 0.0
    for i in range(len(tests) if n_averaged else 0):
        if tests[i].gain >= total / n_averaged - _SLACK and tests[i].ratio > best + TOLERANCE:
            chosen, best = i, tests[i].ratio
    return chosen


@inlined
def _place_threshold(
    draft: Draft, search: MultiwaySearch, table: Ranks, params: MultiwayParams, node: Any, test: Any
) -> None:
    """ID3 cuts at the midpoint, and C4.5 at the largest training value that is not above it."""
    values, is_known = table.distinct[test.feature], search.known_ranks[test.feature]
    below, above = values[test.below - 1], values[test.above - 1]
    node.cut = test.below
    node.threshold = threshold_between(below, above) if test.below < test.above else np.inf
    if params.is_c45:
        if not is_known[0]:
            _mark_known(draft, table, test.feature, is_known)
        limit = node.threshold + _A_FEW_ULPS * min(max(abs(below), abs(above)), LARGEST)
        for rank in range(test.below + 1, test.above):
            if values[rank - 1] > limit:
                break
            if is_known[rank]:
                node.cut = rank
        node.threshold = values[node.cut - 1]


@inlined
def _may_split(node: Any, params: MultiwayParams, n_slots: int) -> bool:
    if params.is_c45:
        return node.weight > 2 * params.min_cases - TOLERANCE and node.errors >= TOLERANCE
    return n_slots > 1


@inlined
def _collapse(nodes: Array) -> None:
    """Make a leaf of each subtree that is wrong on as many training cases as its root."""
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if node.feature == NONE:
            node.cost = node.errors
        elif node.cost >= node.errors - _SLACK:
            node.feature = NONE
        if index:
            nodes[node.parent].cost += node.cost


@kernel
def grow(draft: Draft, search: MultiwaySearch, table: Ranks, params: MultiwayParams, seed: int) -> None:
    start_generator(search.generator, unsigned(seed), 0)
    index = add_leaf(draft, 0, NONE)
    root = draft.nodes[index]
    root.start, root.stop, root.free = 0, draft.used[CASES], draft.used[CASES]
    n_classes = count_classes(draft, index)
    _survey_levels(draft, search, table, root.weight)
    while index != NONE:
        node, n_slots = draft.nodes[index], count_classes(draft, index)
        keep_tally(draft, node, n_slots)
        node.cost = node.threshold = 0.0
        if _may_split(node, params, n_slots):
            tests = search.candidates[: _list_tests(draft, search, table, params, node, n_slots, n_classes)]
            chosen = _choose_by_ratio(tests, search.is_averaged) if params.is_c45 else _choose_by_gain(tests)
            if chosen != NONE:
                node.feature = tests[chosen].feature
                if not has_levels(table, signed(node.feature)):
                    _place_threshold(draft, search, table, params, node, tests[chosen])
        index = enter_next(draft, table, index, 0, params.is_c45)
    if params.is_c45 and not is_halted(draft):
        _collapse(draft.nodes[: draft.used[NODES]])
