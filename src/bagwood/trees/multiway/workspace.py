"""A tree while it is grown and pruned: its parameters, its linked nodes, and its scratch memory.

As in C4.5, a *case* is a row with a weight. A row whose tested value is missing becomes a fractional
case in every branch.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined
from bagwood.trees.ranks.radix_sort import N_DIGITS

# No node, feature, test or slot.
NONE = -1
# Weights, gains and gain ratios that differ by less than this are equal.
TOLERANCE = 1e-6
# The arrays whose size is not known beforehand, as indices into `used` and `has_overflowed`.
NODES, CASES, CLASS_WEIGHTS = range(3)

# A histogram is quicker than sorting up to this many cells for each case, and while it stays in cache.
_CELLS_FOR_A_CASE = 6
_MOST_CELLS = 1 << 17

# Only a branch that some case takes has a node, so a column of many levels costs little.
LINKED_NODE = np.dtype(
    [
        ("parent", np.int32),
        ("first_child", np.int32),
        ("sibling", np.int32),  # the next, in the order of their branches
        ("branch", np.int32),  # as `tree.py` numbers them
        ("feature", np.int32),  # NONE in a leaf
        ("cut", np.int32),  # the highest rank that is not above the threshold
        ("threshold", np.float64),
        ("class_start", np.int64),  # its range of `node_classes` and `node_class_weights`
        ("class_stop", np.int64),
        ("subtree_errors", np.float64),  # on the training cases while growing, and estimated while pruning
        # The rest describe the cases that were last sent here.
        ("start", np.int64),  # their range of `rows` and `weights`
        ("stop", np.int64),
        ("n_missing", np.int64),  # the first cases, which go down every branch
        ("first_free", np.int64),  # where the cases of this node and its ancestors end
        ("known_weight", np.float64),  # of the cases that go down one branch only
        ("weight", np.float64),
        ("leaf_errors", np.float64),  # the weight of those not in the heaviest class
    ],
    align=True,
)
# The best test on one feature.
CANDIDATE_TEST = np.dtype(
    [
        ("feature", np.int64),
        ("gain", np.float64),
        ("gain_ratio", np.float64),
        ("below", np.int64),  # for a numeric feature, the two ranks between which it is cut
        ("above", np.int64),
    ]
)
# Each class present in the current node has a slot, so that absent classes cost nothing.
CLASS_SLOT = np.dtype(
    [
        ("label", np.int64),
        ("weight", np.float64),
        # The rest are for the feature being scored.
        ("known", np.float64),  # the weight of its cases that have a value
        ("in_branch", np.float64),  # the weight so far in the branch being summed
        ("xlogx", np.float64),  # the sum of w log w over its weights on the two sides of the cut
    ]
)
# Cases that have the same rank and the same class.
CASE_GROUP = np.dtype([("rank", np.uint32), ("slot", np.uint32), ("weight", np.float64)])

_XLOGX_TABLE = np.arange(1 << 14) * np.log2(np.arange(1 << 14).clip(1))


class MultiwayParams(NamedTuple):
    is_c45: bool  # or else ID3
    features_per_node: int
    min_cases: float = 0.0
    confidence: float = 0.0  # 0: no pruning


class MultiwayWorkspace(NamedTuple):
    """What both growing and pruning need."""

    nodes: Array  # of LINKED_NODE
    rows: Array  # of the cases. A node's cases are a range of this and of `weights`
    weights: Array
    node_classes: Array  # node after node, the classes present
    node_class_weights: Array
    used: Array  # how many NODES, CASES and CLASS_WEIGHTS there are. CASES counts only the root's
    has_overflowed: Array  # whether each of those ran out of room
    stop: Array  # set to interrupt
    labels: Array  # (n_rows,)
    slot_of: Array  # (n_classes,): NONE between uses
    slots: Array  # of CLASS_SLOT
    # For each case of the current node:
    case_slots: Array
    case_ranks: Array
    sorting: Array  # (2, n_cases): see `sort_by_bits`
    digit_counts: Array


class MultiwaySearch(NamedTuple):
    """What only the choice of tests needs."""

    generator: Array
    features: Array  # shuffled as they are drawn
    tests: Array  # of CANDIDATE_TEST
    groups: Array  # of CASE_GROUP
    histogram: Array  # weights by rank and slot; zero between uses
    xlogx_table: Array  # x log x for small whole numbers, which most weights are
    is_averaged: Array  # (n_features,): whether its gain counts towards the average gain
    known_levels: Array  # (n_levels + 1,): whether a case has it
    known_ranks: Array  # (n_features, n_rows + 1): likewise. Rank 0 is set once a feature's are filled in


def new_workspace(
    labels: Array, n_classes: int, rows: Array, weights: Array, capacities: Array, stop: Array
) -> MultiwayWorkspace:
    """A workspace that holds the root's cases, and as yet no node."""
    n_cases = len(rows)
    work = MultiwayWorkspace(
        nodes=np.empty(capacities[NODES], LINKED_NODE),
        rows=np.empty(capacities[CASES], np.uint32),
        weights=np.empty(capacities[CASES]),
        node_classes=np.empty(capacities[CLASS_WEIGHTS], np.uint32),
        node_class_weights=np.empty(capacities[CLASS_WEIGHTS]),
        used=np.zeros(len(capacities), np.int64),
        has_overflowed=np.zeros(len(capacities), np.bool_),
        stop=stop,
        labels=labels,
        slot_of=np.full(n_classes, NONE, np.int32),
        slots=np.empty(n_classes, CLASS_SLOT),
        case_slots=np.empty(n_cases, np.uint32),
        case_ranks=np.empty(n_cases, np.uint32),
        sorting=np.empty((2, n_cases), np.uint64),
        digit_counts=np.empty(N_DIGITS, np.int64),
    )
    work.rows[:n_cases] = rows
    work.weights[:n_cases] = weights
    work.used[CASES] = n_cases
    return work


def new_search(n_rows: int, features: Array, n_features: int, n_levels: int) -> MultiwaySearch:
    return MultiwaySearch(
        generator=np.empty(1, np.uint64),
        features=features.astype(np.int64),
        tests=np.empty(n_features, CANDIDATE_TEST),
        groups=np.empty(n_rows + 1, CASE_GROUP),
        histogram=np.zeros(min(_CELLS_FOR_A_CASE * n_rows, _MOST_CELLS)),
        xlogx_table=_XLOGX_TABLE,
        is_averaged=np.empty(n_features, np.bool_),
        known_levels=np.zeros(n_levels + 1, np.bool_),
        known_ranks=np.zeros((n_features, n_rows + 1), np.bool_),
    )


@inlined
def suits_histogram(search: MultiwaySearch, n_cells: int, n_cases: int) -> bool:
    """Whether going through this many cells is quicker than sorting the cases."""
    return n_cells <= min(_CELLS_FOR_A_CASE * n_cases, len(search.histogram))


@inlined
def is_halted(work: MultiwayWorkspace) -> bool:
    """Whether the fit was interrupted, or must start again with more room."""
    overflowed = work.has_overflowed
    return (work.stop[0] != 0) | overflowed[NODES] | overflowed[CASES] | overflowed[CLASS_WEIGHTS]


@inlined
def add_leaf(work: MultiwayWorkspace, branch: int, sibling: int) -> int:
    index = work.used[NODES]
    work.used[NODES] += 1
    node = work.nodes[index]
    node.branch = branch
    node.sibling = sibling
    node.parent = NONE
    node.first_child = NONE
    node.feature = NONE
    node.class_start = node.class_stop = 0
    return index
