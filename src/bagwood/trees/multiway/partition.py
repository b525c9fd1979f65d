"""Send cases down a draft, depth first. Growing and pruning both move by these steps.

Dealing sorts a node's cases by branch, so a child's cases are part of its parent's. Only where
cases with a gap must go down every branch does a child get a copy, past those in use.
"""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import load_word, where
from bagwood.trees.multiway.workspace import CASES, NODES, NONE, TALLIES, Draft, add_leaf, is_halted
from bagwood.trees.ranks.radix_sort import sort_by_bits
from bagwood.trees.ranks.table import Ranks, has_levels, locate_column


@kernel
def count_classes(draft: Draft, index: int) -> int:
    """Give each class in a node a slot, and find its weight and errors. Gives the number of slots."""
    node, slots, n_slots = draft.nodes[index], draft.slots, 0
    rows, weights = draft.rows[node.start : node.stop], draft.weights[node.start : node.stop]
    for i in range(len(rows)):
        label = draft.labels[rows[i]]
        if draft.slot_of[label] == NONE:
            draft.slot_of[label], slots[n_slots].label, slots[n_slots].total = n_slots, label, 0.0
            n_slots += 1
        draft.case_slots[i] = draft.slot_of[label]
        slots[draft.case_slots[i]].total += weights[i]
    weight = heaviest = 0.0
    for slot in slots[:n_slots]:
        draft.slot_of[slot.label] = NONE
        weight, heaviest = weight + slot.total, max(heaviest, slot.total)
    node.weight, node.errors = weight, weight - heaviest
    return n_slots


@inlined
def keep_tally(draft: Draft, node: Any, n_slots: int) -> None:
    """Make the classes just counted the node's answer."""
    start = draft.used[TALLIES]
    if start + n_slots > len(draft.tally_labels):
        draft.is_short[TALLIES] = True
        return
    for i in range(n_slots):
        draft.tally_labels[start + i] = draft.slots[i].label
        draft.tally_weights[start + i] = draft.slots[i].total
    node.tally_start = start
    node.tally_stop = draft.used[TALLIES] = start + n_slots


@inlined
def read_ranks(table: Ranks, feature: int, rows: Array, ranks: Array) -> tuple[int, int, bool]:
    """Look up the rows' ranks. Gives the lowest and highest that are known, and whether there is a gap."""
    start, stride, mask = locate_column(table, feature, len(rows))
    below_lowest, highest, least = np.uint32(0xFFFFFFFF), np.uint32(0), np.uint32(1)
    for i in range(len(rows)):
        ranks[i] = load_word(table.packed, unsigned(start + rows[i] * stride)) & mask
    for i in range(len(rows)):
        # Taking away 1 wraps a gap round to the largest number.
        below_lowest = min(below_lowest, np.uint32(ranks[i] - np.uint32(1)))
        highest, least = max(highest, ranks[i]), min(least, ranks[i])
    return min(signed(below_lowest) + 1, max(signed(highest), 1)), signed(highest), least == 0


@kernel
def sort_cases(draft: Draft, n_cases: int, lowest: int, highest: int) -> None:
    """Order the cases in hand by rank, gaps first. `sorted_case` reads the result."""
    for i in range(n_cases):
        draft.sorting[0, i] = max(signed(draft.case_ranks[i]) - lowest + 1, 0) << 32 | i
    n_bits = 0
    while (highest - lowest + 1) >> n_bits:
        n_bits += 1
    sort_by_bits(draft.sorting, draft.digit_counts, n_cases, 32, 32 + n_bits)


@inlined
def sorted_case(draft: Draft, place: int) -> Any:
    return np.uint32(draft.sorting[0, unsigned(place)])


@inlined
def _sort_by_side(draft: Draft, n_cases: int, cut: int) -> None:
    """`sort_cases` for the three branches of a cut, which replace the ranks."""
    ranks, n_gaps, n_not_above = draft.case_ranks, 0, 0
    for i in range(n_cases):
        n_gaps += ranks[i] == 0
        n_not_above += ranks[i] <= cut
        ranks[i] = (ranks[i] != 0) + (ranks[i] > cut)
    gap, left, right = signed(0), n_gaps, n_not_above
    for i in range(n_cases):
        side = ranks[i]
        draft.sorting[0, unsigned(where(side == 2, right, where(side == 1, left, gap)))] = i
        gap, left, right = gap + (side == 0), left + (side == 1), right + (side == 2)


@inlined
def _sort_by_branch(draft: Draft, table: Ranks, node: Any) -> None:
    """Put a node's cases in the order of their branches, which are left in `case_ranks`."""
    rows, weights = draft.rows[node.start : node.stop], draft.weights[node.start : node.stop]
    lowest, highest, _ = read_ranks(table, node.feature, rows, draft.case_ranks)
    if has_levels(table, node.feature):
        sort_cases(draft, len(rows), lowest, highest)
    else:
        _sort_by_side(draft, len(rows), node.cut)
    for i in range(len(rows)):
        case = sorted_case(draft, i)
        draft.sorting[0, i] = signed(draft.case_ranks[case]) << 32 | signed(rows[case])
        draft.sorting[1, i] = np.float64(weights[case]).view(np.uint64)
    for i in range(len(rows)):
        draft.case_ranks[i], rows[i] = draft.sorting[0, i] >> unsigned(32), np.uint32(draft.sorting[0, i])
        weights[i] = unsigned(draft.sorting[1, i]).view(np.float64)


@inlined
def _child_for(draft: Draft, node: Any, previous: int, branch: int) -> int:
    """The child of this branch, which comes after `previous`. It is added if there is none."""
    child = node.first_child if previous == NONE else draft.nodes[previous].sibling
    while child != NONE and draft.nodes[child].branch < branch:
        previous, child = child, draft.nodes[child].sibling
    if child != NONE and draft.nodes[child].branch == branch:
        return child
    child = add_leaf(draft, branch, child)
    if previous == NONE:
        node.first_child = child
    else:
        draft.nodes[previous].sibling = child
    return child


@kernel
def deal(draft: Draft, table: Ranks, index: int, spreads_gaps: bool) -> None:
    """Share a node's cases among its children, by its test."""
    node, branches = draft.nodes[index], draft.case_ranks
    _sort_by_branch(draft, table, node)
    child = signed(node.first_child)
    while child != NONE:
        draft.nodes[child].start = draft.nodes[child].stop = 0
        child = draft.nodes[child].sibling
    weights = draft.weights[node.start : node.stop]
    node.n_gaps, node.known_weight, stop = 0, 0.0, 0
    while stop < len(weights):
        start, branch, weight = stop, branches[stop], 0.0
        while stop < len(weights) and branches[unsigned(stop)] == branch:
            weight, stop = weight + weights[unsigned(stop)], stop + 1
        if spreads_gaps and branch == 0:
            node.n_gaps = stop
        elif draft.used[NODES] == len(draft.nodes):
            draft.is_short[NODES] = True
        else:
            child = _child_for(draft, node, child, signed(branch))
            taker = draft.nodes[child]
            taker.parent, taker.weight, taker.free = index, weight, node.free
            taker.start, taker.stop = node.start + start, node.start + stop
            node.known_weight += weight


@inlined
def _add_gaps(draft: Draft, node: Any) -> None:
    """Copy a node's cases, and add its share of each that had a gap at its parent."""
    parent = draft.nodes[node.parent]
    share, stop = node.weight / parent.known_weight, node.free
    if stop + node.stop - node.start + parent.n_gaps > len(draft.rows):
        draft.is_short[CASES] = True
        return
    for first, last, factor in (
        (node.start, node.stop, 1.0),
        (parent.start, parent.start + parent.n_gaps, share),
    ):
        for i in range(first, last):
            weight = draft.weights[unsigned(i)] * factor
            draft.rows[unsigned(stop)], draft.weights[unsigned(stop)] = draft.rows[unsigned(i)], weight
            stop += weight > 0
    node.start, node.stop, node.free = node.free, stop, stop


@kernel
def enter(draft: Draft, index: int) -> int:
    """The first of a node and its later siblings to have been dealt cases, made ready; or NONE."""
    while index != NONE and draft.nodes[index].start == draft.nodes[index].stop:
        index = draft.nodes[index].sibling
    if index != NONE and draft.nodes[draft.nodes[index].parent].n_gaps:
        _add_gaps(draft, draft.nodes[index])
    return index


@inlined
def enter_child(draft: Draft, table: Ranks, index: int, spreads_gaps: bool) -> int:
    """Deal a node's cases and go to its first child. A leaf gives NONE."""
    if draft.nodes[index].feature == NONE:
        return NONE
    deal(draft, table, index, spreads_gaps)
    return enter(draft, signed(draft.nodes[index].first_child))


@inlined
def enter_next(draft: Draft, table: Ranks, index: int, root: int, spreads_gaps: bool) -> int:
    """Go to the next node under `root`, parents before children. Gives NONE at the end."""
    following = enter_child(draft, table, index, spreads_gaps)
    while following == NONE and index != root:
        following, index = enter(draft, signed(draft.nodes[index].sibling)), draft.nodes[index].parent
    return NONE if is_halted(draft) else following
