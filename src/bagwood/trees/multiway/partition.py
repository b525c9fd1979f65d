"""Send cases down the linked nodes, depth first. Growing and pruning both move by these steps.

A node's cases are sorted by branch in place, so a child's cases are a range of its parent's. Only where
cases with a missing value must go down every branch does a child get a copy, past those in use.
"""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import load_word, where
from bagwood.trees.multiway.tree import ABOVE, AT_MOST, MISSING
from bagwood.trees.multiway.workspace import (
    CASES,
    CLASS_WEIGHTS,
    NODES,
    NONE,
    MultiwayWorkspace,
    add_leaf,
    is_halted,
)
from bagwood.trees.ranks.radix_sort import sort_by_bits
from bagwood.trees.ranks.table import Ranks, has_levels, locate_column


@kernel
def sum_class_weights(work: MultiwayWorkspace, index: int) -> int:
    """Sum a node's class weights into slots, and set its weight and errors. Gives the number of slots."""
    node = work.nodes[index]
    rows = work.rows[node.start : node.stop]
    weights = work.weights[node.start : node.stop]
    slots = work.slots
    n_slots = 0
    for i in range(len(rows)):
        label = work.labels[rows[i]]
        if work.slot_of[label] == NONE:
            work.slot_of[label] = n_slots
            slots[n_slots].label = label
            slots[n_slots].weight = 0.0
            n_slots += 1
        work.case_slots[i] = work.slot_of[label]
        slots[work.case_slots[i]].weight += weights[i]
    weight = 0.0
    heaviest = 0.0
    for slot in slots[:n_slots]:
        work.slot_of[slot.label] = NONE
        weight += slot.weight
        heaviest = max(heaviest, slot.weight)
    node.weight = weight
    node.leaf_errors = weight - heaviest
    return n_slots


@inlined
def store_class_weights(work: MultiwayWorkspace, node: Any, n_slots: int) -> None:
    """Keep the class weights that were just summed as the node's own."""
    start = work.used[CLASS_WEIGHTS]
    if start + n_slots > len(work.node_classes):
        work.has_overflowed[CLASS_WEIGHTS] = True
        return
    for i in range(n_slots):
        work.node_classes[start + i] = work.slots[i].label
        work.node_class_weights[start + i] = work.slots[i].weight
    node.class_start = start
    node.class_stop = start + n_slots
    work.used[CLASS_WEIGHTS] = node.class_stop


@inlined
def read_ranks(table: Ranks, feature: int, rows: Array, ranks: Array) -> tuple[int, int, bool]:
    """Look up the rows' ranks. Gives the lowest and highest known ones, and whether any is missing.

    If all are missing, the lowest is 1 and the highest 0.
    """
    start, stride, mask = locate_column(table, feature, len(rows))
    for i in range(len(rows)):
        ranks[i] = load_word(table.packed, unsigned(start + rows[i] * stride)) & mask
    below_lowest = np.uint32(0xFFFFFFFF)
    highest = np.uint32(0)
    lowest_with_missing = np.uint32(1)
    for i in range(len(rows)):
        # Branch-free: subtracting 1 wraps a missing value's rank, 0, round to the largest number.
        below_lowest = min(below_lowest, np.uint32(ranks[i] - np.uint32(1)))
        highest = max(highest, ranks[i])
        lowest_with_missing = min(lowest_with_missing, ranks[i])
    lowest = signed(below_lowest) + 1 if highest > 0 else 1
    return lowest, signed(highest), lowest_with_missing == 0


@kernel
def sort_cases(work: MultiwayWorkspace, n_cases: int, lowest: int, highest: int) -> None:
    """Order the cases whose ranks were just read, missing values first. `sorted_case` reads the result."""
    for i in range(n_cases):
        key = max(signed(work.case_ranks[i]) - lowest + 1, 0)
        work.sorting[0, i] = key << 32 | i
    n_bits = 0
    while (highest - lowest + 1) >> n_bits:
        n_bits += 1
    sort_by_bits(work.sorting, work.digit_counts, n_cases, 32, 32 + n_bits)


@inlined
def sorted_case(work: MultiwayWorkspace, place: int) -> Any:
    return np.uint32(work.sorting[0, unsigned(place)])


@inlined
def _sort_by_side(work: MultiwayWorkspace, n_cases: int, cut: int) -> None:
    """`sort_cases` for the three branches of a cut, by counting. The branches replace the ranks."""
    ranks = work.case_ranks
    n_missing = 0
    n_not_above = 0
    # Both loops are branch-free, since a case's side cannot be predicted.
    for i in range(n_cases):
        n_missing += ranks[i] == 0
        n_not_above += ranks[i] <= cut
        ranks[i] = (ranks[i] != 0) + (ranks[i] > cut)  # MISSING, AT_MOST or ABOVE
    next_missing = signed(0)
    next_at_most = n_missing
    next_above = n_not_above
    for i in range(n_cases):
        branch = ranks[i]
        place = where(branch == ABOVE, next_above, where(branch == AT_MOST, next_at_most, next_missing))
        work.sorting[0, unsigned(place)] = i
        next_missing += branch == MISSING
        next_at_most += branch == AT_MOST
        next_above += branch == ABOVE


@inlined
def _sort_by_branch(work: MultiwayWorkspace, table: Ranks, node: Any) -> None:
    """Put a node's cases in the order of their branches, which are left in `case_ranks`."""
    rows = work.rows[node.start : node.stop]
    weights = work.weights[node.start : node.stop]
    lowest, highest, _ = read_ranks(table, node.feature, rows, work.case_ranks)
    if has_levels(table, node.feature):
        sort_cases(work, len(rows), lowest, highest)
    else:
        _sort_by_side(work, len(rows), node.cut)
    # Permute by way of `sorting`. One half of it takes the branch and the row, and the other the weight.
    for i in range(len(rows)):
        case = sorted_case(work, i)
        work.sorting[0, i] = signed(work.case_ranks[case]) << 32 | signed(rows[case])
        work.sorting[1, i] = np.float64(weights[case]).view(np.uint64)
    for i in range(len(rows)):
        branch_and_row = work.sorting[0, i]
        work.case_ranks[i] = branch_and_row >> unsigned(32)
        rows[i] = np.uint32(branch_and_row)
        weights[i] = unsigned(work.sorting[1, i]).view(np.float64)


@inlined
def _find_or_add_child(work: MultiwayWorkspace, node: Any, previous: int, branch: int) -> int:
    """The child of this branch, which comes after the child `previous` unless that is NONE."""
    child = node.first_child if previous == NONE else work.nodes[previous].sibling
    while child != NONE and work.nodes[child].branch < branch:
        previous, child = child, work.nodes[child].sibling
    if child != NONE and work.nodes[child].branch == branch:
        return child
    added = add_leaf(work, branch, child)
    if previous == NONE:
        node.first_child = added
    else:
        work.nodes[previous].sibling = added
    return added


@kernel
def _partition_cases(work: MultiwayWorkspace, table: Ranks, index: int, spreads_missing: bool) -> None:
    """Divide a node's cases among its children, by its test.

    With `spreads_missing`, as in C4.5, missing values get no child, and `enter` spreads them later.
    """
    node = work.nodes[index]
    _sort_by_branch(work, table, node)
    # While pruning, the node has children already, and some may now get no case.
    child = signed(node.first_child)
    while child != NONE:
        work.nodes[child].start = work.nodes[child].stop = 0
        child = work.nodes[child].sibling

    branches = work.case_ranks
    weights = work.weights[node.start : node.stop]
    node.n_missing = 0
    node.known_weight = 0.0
    stop = 0
    while stop < len(weights):
        start = stop
        branch = branches[start]
        weight = 0.0
        while stop < len(weights) and branches[unsigned(stop)] == branch:
            weight += weights[unsigned(stop)]
            stop += 1
        if spreads_missing and branch == MISSING:
            node.n_missing = stop
        elif work.used[NODES] == len(work.nodes):
            work.has_overflowed[NODES] = True
        else:
            child = _find_or_add_child(work, node, child, signed(branch))
            child_node = work.nodes[child]
            child_node.parent = index
            child_node.start, child_node.stop = node.start + start, node.start + stop
            child_node.first_free = node.first_free
            child_node.weight = weight
            node.known_weight += weight


@inlined
def _add_fractional_cases(work: MultiwayWorkspace, node: Any) -> None:
    """Copy a node's cases, and add its fraction of each whose value was missing at its parent."""
    parent = work.nodes[node.parent]
    n_cases = node.stop - node.start + parent.n_missing
    if node.first_free + n_cases > len(work.rows):
        work.has_overflowed[CASES] = True
        return
    own_cases = (node.start, node.stop, 1.0)
    fractional_cases = (parent.start, parent.start + parent.n_missing, node.weight / parent.known_weight)
    end = node.first_free
    for start, stop, fraction in (own_cases, fractional_cases):
        for i in range(start, stop):
            weight = work.weights[unsigned(i)] * fraction
            work.rows[unsigned(end)] = work.rows[unsigned(i)]
            work.weights[unsigned(end)] = weight
            # Branch-free: a case whose weight underflows is overwritten by the next.
            end += weight > 0
    node.start, node.stop = node.first_free, end
    node.first_free = end


@kernel
def enter(work: MultiwayWorkspace, index: int) -> int:
    """Go to the first of a node and its later siblings that has cases, and complete those. Or give NONE."""
    while index != NONE and work.nodes[index].start == work.nodes[index].stop:
        index = work.nodes[index].sibling
    if index != NONE and work.nodes[work.nodes[index].parent].n_missing > 0:
        _add_fractional_cases(work, work.nodes[index])
    return index


@inlined
def enter_child(work: MultiwayWorkspace, table: Ranks, index: int, spreads_missing: bool) -> int:
    """Partition a node's cases and go to its first child. A leaf gives NONE."""
    if work.nodes[index].feature == NONE:
        return NONE
    _partition_cases(work, table, index, spreads_missing)
    return enter(work, signed(work.nodes[index].first_child))


@inlined
def enter_next(work: MultiwayWorkspace, table: Ranks, index: int, root: int, spreads_missing: bool) -> int:
    """Go to the next node under `root`, parents before children. Gives NONE at the end."""
    following = enter_child(work, table, index, spreads_missing)
    while following == NONE and index != root:
        following = enter(work, signed(work.nodes[index].sibling))
        index = work.nodes[index].parent
    return NONE if is_halted(work) else following
