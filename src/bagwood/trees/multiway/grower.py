"""Grow a tree by ID3 (Quinlan 1986) or C4.5 (Quinlan 1993): choose each node's test, top down."""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.random import draw_below, start_generator
from bagwood.runtime.scaling import LARGEST
from bagwood.trees.format.nodes import threshold_between
from bagwood.trees.multiway.criteria import INVALID_GAIN, group_cases, score_test
from bagwood.trees.multiway.partition import enter_next, read_ranks, store_class_weights, sum_class_weights
from bagwood.trees.multiway.workspace import (
    CASES,
    NODES,
    NONE,
    TOLERANCE,
    MultiwayParams,
    MultiwaySearch,
    MultiwayWorkspace,
    add_leaf,
    is_halted,
)
from bagwood.trees.ranks.table import Ranks, has_levels

# A feature with this many levels for each case has a high gain whatever it holds.
_MANY_LEVELS = 0.3
# How far a gain may fall below the average, and by how much a subtree must lower its root's errors.
_SLACK = 1e-3
_A_FEW_ULPS = 2.0**-51


@kernel
def grow(
    work: MultiwayWorkspace, search: MultiwaySearch, table: Ranks, params: MultiwayParams, seed: int
) -> None:
    start_generator(search.generator, unsigned(seed), 0)
    index = add_leaf(work, 0, NONE)
    root = work.nodes[index]
    root.start = 0
    root.stop = root.first_free = work.used[CASES]
    n_classes = sum_class_weights(work, index)
    _find_known_levels(work, search, table, root.weight)

    while index != NONE:
        node = work.nodes[index]
        n_slots = sum_class_weights(work, index)
        store_class_weights(work, node, n_slots)
        node.subtree_errors = 0.0
        node.threshold = 0.0
        if _may_split(node, params, n_slots):
            n_tests = _score_tests(work, search, table, params, node, n_slots, n_classes)
            tests = search.tests[:n_tests]
            best = _best_gain_ratio(tests, search.is_averaged) if params.is_c45 else _best_gain(tests)
            if best != NONE:
                node.feature = tests[best].feature
                if not has_levels(table, signed(node.feature)):
                    _place_threshold(work, search, table, params, node, tests[best])
        index = enter_next(work, table, index, 0, params.is_c45)

    if params.is_c45 and not is_halted(work):
        _collapse(work.nodes[: work.used[NODES]])


@inlined
def _find_known_levels(work: MultiwayWorkspace, search: MultiwaySearch, table: Ranks, weight: float) -> None:
    """Fill in `known_levels` and `is_averaged`.

    C4.5 leaves features of many levels out of the average gain, unless there are no others.
    """
    n_averaged = 0
    for feature in search.features:
        is_averaged = True
        if has_levels(table, feature):
            n_levels = _mark_known_ranks(work, table, feature, search.known_levels)
            is_averaged = n_levels < _MANY_LEVELS * weight - TOLERANCE
        search.is_averaged[feature] = is_averaged
        n_averaged += is_averaged
    search.known_levels[0] = False
    if n_averaged == 0:
        for feature in search.features:
            search.is_averaged[feature] = True


@inlined
def _mark_known_ranks(work: MultiwayWorkspace, table: Ranks, feature: int, is_known: Array) -> int:
    """Mark the ranks that the tree's own cases have, and count them. The table may hold other rows.

    Rank 0, of missing values, is always marked and never counted.
    """
    read_ranks(table, feature, work.rows[: work.used[CASES]], work.case_ranks)
    is_known[0] = True
    n_known = 0
    for rank in work.case_ranks:
        n_known += not is_known[rank]
        is_known[rank] = True
    return n_known


@inlined
def _may_split(node: Any, params: MultiwayParams, n_slots: int) -> bool:
    if params.is_c45:
        return node.weight > 2 * params.min_cases - TOLERANCE and node.leaf_errors >= TOLERANCE
    return n_slots > 1


@inlined
def _score_tests(
    work: MultiwayWorkspace,
    search: MultiwaySearch,
    table: Ranks,
    params: MultiwayParams,
    node: Any,
    n_slots: int,
    n_classes: int,
) -> int:
    """Score `features_per_node` features that vary in the node, and give the number scored.

    C4.5 goes on drawing until one of them has some gain.
    """
    features = search.features
    rows = work.rows[node.start : node.stop]
    slots = work.slots[:n_slots]
    n_tests = 0
    has_usable_test = False
    for place in range(len(features)):
        has_enough = n_tests >= params.features_per_node and has_usable_test
        if has_enough or work.stop[0]:
            break
        # One draw at a time, since the number needed is not known beforehand.
        if params.features_per_node < len(features):
            drawn = place + draw_below(search.generator, len(features) - place)
            features[place], features[drawn] = features[drawn], features[place]
        feature = features[place]

        lowest, highest, has_missing = read_ranks(table, feature, rows, work.case_ranks)
        # ID3 gives missing values a branch, so it can also tell them from a single value.
        varies = lowest < highest or (lowest == highest and has_missing and not params.is_c45)
        if not varies:
            continue
        n_groups = group_cases(work, search, node, n_slots, lowest, highest)
        test = search.tests[n_tests]
        test.feature = feature
        by_level = has_levels(table, feature)
        score_test(search.xlogx_table, search.groups[:n_groups], slots, params, by_level, n_classes, test)
        n_tests += 1
        if not params.is_c45 or (search.is_averaged[feature] and test.gain > TOLERANCE):
            has_usable_test = True
    return n_tests


@inlined
def _best_gain(tests: Array) -> int:
    """ID3's choice."""
    best = NONE
    for i in range(len(tests)):
        if best == NONE or tests[i].gain > tests[best].gain + TOLERANCE:
            best = i
    return best


@inlined
def _best_gain_ratio(tests: Array, is_averaged: Array) -> int:
    """C4.5's choice: the best gain ratio among the tests of at least average gain."""
    total_gain = 0.0
    n_averaged = 0
    for test in tests:
        if test.gain != INVALID_GAIN and is_averaged[test.feature]:
            total_gain += test.gain
            n_averaged += 1
    if n_averaged == 0:
        return NONE
    least_gain = total_gain / n_averaged - _SLACK
    best = NONE
    best_ratio = 0.0
    for i in range(len(tests)):
        if tests[i].gain >= least_gain and tests[i].gain_ratio > best_ratio + TOLERANCE:
            best = i
            best_ratio = tests[i].gain_ratio
    return best


@inlined
def _place_threshold(
    work: MultiwayWorkspace,
    search: MultiwaySearch,
    table: Ranks,
    params: MultiwayParams,
    node: Any,
    test: Any,
) -> None:
    """ID3 cuts at the midpoint, and C4.5 at the largest training value that is not above it."""
    values = table.distinct[test.feature]
    below, above = values[test.below - 1], values[test.above - 1]
    separates_only_missing = test.below == test.above
    midpoint = np.inf if separates_only_missing else threshold_between(below, above)
    node.cut = test.below
    if not params.is_c45:
        node.threshold = midpoint
        return

    is_known = search.known_ranks[test.feature]
    is_filled_in = is_known[0]
    if not is_filled_in:
        _mark_known_ranks(work, table, test.feature, is_known)
    # A value that is the midpoint but for rounding counts as not above it.
    limit = midpoint + _A_FEW_ULPS * min(max(abs(below), abs(above)), LARGEST)
    for rank in range(test.below + 1, test.above):
        if values[rank - 1] > limit:
            break
        if is_known[rank]:
            node.cut = rank
    node.threshold = values[node.cut - 1]


@inlined
def _collapse(nodes: Array) -> None:
    """Make a leaf of each subtree that is wrong on as many training cases as its root."""
    # Children come after their parents.
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if node.feature == NONE:
            node.subtree_errors = node.leaf_errors
        elif node.subtree_errors >= node.leaf_errors - _SLACK:
            node.feature = NONE
        if index > 0:
            nodes[node.parent].subtree_errors += node.subtree_errors
