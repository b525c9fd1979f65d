"""The gain and gain ratio of the best test on one feature.

With logarithms to base 2, cases of weight w, whose classes weigh c, hold this many bits:

    information = w log w - sum(c log c)

A test sends them down branches of weight b. In the split information, missing values are one more branch.

    gain              = (information - sum(information of each branch)) / w
    split information = (w log w - sum(b log b)) / w
    gain ratio        = gain / split information

The functions leave out the division by w until the end. `logs` is the search's `xlogx_table`.
"""

import math
from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.multiway.partition import sort_cases, sorted_case
from bagwood.trees.multiway.workspace import (
    TOLERANCE,
    MultiwayParams,
    MultiwaySearch,
    MultiwayWorkspace,
    suits_histogram,
)

INVALID_GAIN = -math.inf
# C4.5 asks for a tenth of the mean class weight on each side of a cut, but never more than this.
_MOST_ASKED_OF_A_SIDE = 25.0


@inlined
def group_cases(
    work: MultiwayWorkspace, search: MultiwaySearch, node: Any, n_slots: int, lowest: int, highest: int
) -> int:
    """List the cases whose ranks were just read in `search.groups`, by rank with missing values first.

    Gives the number of groups. Cases are merged where a histogram suits; otherwise each is a group.
    """
    weights = work.weights[node.start : node.stop]
    groups = search.groups
    # Key 0 is for missing values, and key 1 for the lowest rank.
    n_keys = highest - lowest + 2
    if not suits_histogram(search, n_keys * n_slots, len(weights)):
        sort_cases(work, len(weights), lowest, highest)
        for i in range(len(weights)):
            case = sorted_case(work, i)
            group = groups[i]
            group.rank = work.case_ranks[case]
            group.slot = work.case_slots[case]
            group.weight = weights[case]
        return len(weights)

    for i in range(len(weights)):
        key = max(signed(work.case_ranks[i]) - lowest + 1, 0)
        search.histogram[unsigned(key * n_slots + work.case_slots[i])] += weights[i]
    n_groups = 0
    for key in range(n_keys):
        rank = key + lowest - 1 if key else 0
        for slot in range(n_slots):
            cell = unsigned(key * n_slots + slot)
            weight = search.histogram[cell]
            search.histogram[cell] = 0.0
            group = groups[unsigned(n_groups)]
            group.rank = rank
            group.slot = slot
            group.weight = weight
            # Branch-free: an empty group is overwritten by the next.
            n_groups += weight > 0
    return n_groups


@inlined
def score_test(
    logs: Array,
    groups: Array,
    slots: Array,
    params: MultiwayParams,
    by_level: bool,
    n_classes: int,
    test: Any,
) -> None:
    """Fill in a test from groups that are not all missing. If C4.5 rejects it, its gain is INVALID_GAIN."""
    n_missing, known, missing, information = _set_missing_aside(logs, groups, slots, params.is_c45)
    known_groups = groups[n_missing:]
    weight = known + missing
    if by_level:
        remaining, branch_terms, n_large = _split_by_level(logs, known_groups, slots, params.min_cases)
        gain = information - remaining
        is_valid = n_large >= 2
    else:
        least = _least_on_a_side(known, n_classes, params.min_cases) if params.is_c45 else -math.inf
        margin = TOLERANCE * weight
        remaining, branch_terms, n_cuts = _split_at_cut(logs, known_groups, slots, known, least, margin, test)
        gain = information - remaining
        if params.is_c45 and n_cuts > 0:
            # C4.5 (release 8) pays for the bits that it takes to say which cut was chosen.
            gain -= math.log2(np.float64(n_cuts))
        is_valid = n_cuts > 0 and gain > margin
    split_information = _xlogx(logs, weight) - branch_terms - _xlogx(logs, missing)
    is_rejected = params.is_c45 and not is_valid
    test.gain = INVALID_GAIN if is_rejected else gain / weight
    test.gain_ratio = gain / split_information if split_information > TOLERANCE else 0.0


@inlined
def _least_on_a_side(known: float, n_classes: int, min_cases: float) -> float:
    """The weight that each side of a cut must exceed in C4.5."""
    tenth = 0.1 * known / n_classes
    if tenth < min_cases + TOLERANCE:
        return min_cases - TOLERANCE
    return min(tenth, _MOST_ASKED_OF_A_SIDE) - TOLERANCE


@inlined
def _xlogx(logs: Array, x: float) -> float:
    """x log x, as 0 where x is not positive."""
    whole = signed(min(x, len(logs) - 1.0))
    if whole == x and whole >= 0:
        return logs[unsigned(whole)]
    return x * math.log2(x) if x > 0 else 0.0


@inlined
def _set_missing_aside(
    logs: Array, groups: Array, slots: Array, is_c45: bool
) -> tuple[int, float, float, float]:
    """Find each class's known weight, and make the slots ready for a split.

    Gives the number of groups that are missing, the known weight, the missing weight, and the information
    that a test could remove. In C4.5 that is the known cases'. ID3 gives missing values a branch, and so
    starts from the whole node's, less what stays in that branch.
    """
    for slot in slots:
        slot.in_branch = 0.0
    n_missing = 0
    while groups[n_missing].rank == 0:
        slots[groups[n_missing].slot].in_branch += groups[n_missing].weight
        n_missing += 1
    known = 0.0
    missing = 0.0
    information = 0.0
    for slot in slots:
        class_missing = slot.in_branch
        slot.in_branch = 0.0
        slot.known = slot.weight - class_missing
        slot.xlogx = _xlogx(logs, slot.known)
        known += slot.known
        missing += class_missing
        if is_c45:
            information -= slot.xlogx
        else:
            information -= _xlogx(logs, slot.weight) - _xlogx(logs, class_missing)
    if is_c45:
        information += _xlogx(logs, known)
    else:
        information += _xlogx(logs, known + missing) - _xlogx(logs, missing)
    return n_missing, known, missing, information


@inlined
def _split_by_level(logs: Array, groups: Array, slots: Array, min_cases: float) -> tuple[float, float, int]:
    """For a branch to each level: the information left, sum(b log b), and the branches of `min_cases`."""
    class_terms = branch_terms = 0.0
    n_large = 0
    branch_start = 0
    branch_weight = 0.0
    for i in range(len(groups)):
        slots[groups[i].slot].in_branch += groups[i].weight
        branch_weight += groups[i].weight
        ends_branch = i + 1 == len(groups) or groups[i + 1].rank != groups[i].rank
        if ends_branch:
            # A class in several groups counts once, since its slot is emptied at the first.
            for group in groups[branch_start : i + 1]:
                class_terms += _xlogx(logs, slots[group.slot].in_branch)
                slots[group.slot].in_branch = 0.0
            branch_terms += _xlogx(logs, branch_weight)
            n_large += branch_weight > min_cases - TOLERANCE
            branch_start = i + 1
            branch_weight = 0.0
    return branch_terms - class_terms, branch_terms, n_large


@inlined
def _split_at_cut(
    logs: Array, groups: Array, slots: Array, known: float, least: float, margin: float, test: Any
) -> tuple[float, float, int]:
    """For the best cut with over `least` a side: the information left, sum(b log b), and the cuts tried.

    Its ranks go in `test`. A later cut must win by `margin`. With no cut, all cases stay in one branch.
    """
    class_terms = 0.0
    for slot in slots:
        class_terms += slot.xlogx
    best_branch_terms = _xlogx(logs, known)
    best_remaining = best_branch_terms - class_terms
    test.below = test.above = groups[len(groups) - 1].rank
    to_beat = math.inf
    left_weight = 0.0
    n_cuts = 0
    for i in range(len(groups) - 1):
        group = groups[i]
        next_rank = groups[unsigned(i + 1)].rank
        # Moving a group to the left changes the terms of only its own class.
        slot = slots[group.slot]
        slot.in_branch += group.weight
        left_weight += group.weight
        own_terms = _xlogx(logs, slot.in_branch) + _xlogx(logs, slot.known - slot.in_branch)
        class_terms += own_terms - slot.xlogx
        slot.xlogx = own_terms

        right_weight = known - left_weight
        if next_rank == group.rank or min(left_weight, right_weight) <= least:
            continue
        n_cuts += 1
        branch_terms = _xlogx(logs, left_weight) + _xlogx(logs, right_weight)
        remaining = branch_terms - class_terms
        if remaining < to_beat:
            best_remaining = remaining
            best_branch_terms = branch_terms
            to_beat = remaining - margin
            test.below, test.above = group.rank, next_rank
    return best_remaining, best_branch_terms, n_cuts
