"""A tree while it is grown and pruned: its rules, its linked nodes, and the room that it works in."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined

NONE = -1
# Weights, gains and ratios that differ by less than this are equal.
TOLERANCE = 1e-6
# The arrays whose size is not known beforehand, as positions in `Draft.used` and `Draft.is_short`.
NODES, CASES, TALLIES = range(3)

_MOST_CELLS = 1 << 17
_CELLS_FOR_A_CASE = 6

# Only a branch that some case takes has a node, so a column of many levels costs little.
DRAFT_NODE = np.dtype(
    [
        ("parent", np.int32),
        ("first_child", np.int32),
        ("sibling", np.int32),  # the next, in the order of their branches
        ("branch", np.int32),  # as `tree.py` numbers them
        ("feature", np.int32),  # NONE in a leaf
        ("cut", np.int32),  # the highest rank that is not above the threshold
        ("threshold", np.float64),
        ("tally_start", np.int64),
        ("tally_stop", np.int64),
        ("cost", np.float64),  # of the subtree: its errors while growing, its charge while pruning
        # The rest describe the cases that were last sent here.
        ("start", np.int64),
        ("stop", np.int64),
        ("n_gaps", np.int64),  # the first cases, which go down every branch
        ("free", np.int64),  # where the cases of this node and its ancestors end
        ("known_weight", np.float64),  # of the cases that go down one branch only
        ("weight", np.float64),
        ("errors", np.float64),  # as a leaf
    ],
    align=True,
)
# A cut lies between the ranks `below` and `above`.
CANDIDATE = np.dtype(
    [
        ("feature", np.int64),
        ("gain", np.float64),
        ("ratio", np.float64),
        ("below", np.int64),
        ("above", np.int64),
    ]
)
# Cases of one rank and one class. A slot is a class's number among those in the node.
BUNDLE = np.dtype([("rank", np.uint32), ("slot", np.uint32), ("weight", np.float64)])
SLOT = np.dtype(
    [
        ("label", np.int64),
        ("total", np.float64),
        ("known", np.float64),
        ("left", np.float64),
        ("term", np.float64),
    ]
)


class MultiwayParams(NamedTuple):
    is_c45: bool  # or else ID3
    features_per_node: int
    min_cases: float = 0.0
    confidence: float = 0.0  # 0: no pruning


class Draft(NamedTuple):
    """A case is a row with a weight. A node's cases are a range of `rows` and `weights`."""

    nodes: Array
    rows: Array
    weights: Array
    tally_labels: Array  # node after node, the classes present
    tally_weights: Array
    used: Array
    is_short: Array
    stop: Array
    labels: Array  # by row
    slot_of: Array  # by class; NONE between uses
    slots: Array
    # By case of the node in hand:
    case_slots: Array
    case_ranks: Array
    sorting: Array
    digit_counts: Array


class MultiwaySearch(NamedTuple):
    """What only the choice of tests needs."""

    generator: Array
    features: Array
    candidates: Array
    bundles: Array
    histogram: Array  # zero between uses
    whole_terms: Array  # x log x for small whole numbers, which most weights are
    is_averaged: Array  # by feature: whether its gain counts towards the average
    known_levels: Array  # by level number: whether a case has it
    known_ranks: Array  # the same by feature and rank. Rank 0 says that the feature is filled in


_WHOLE_TERMS = np.arange(1 << 14) * np.log2(np.arange(1 << 14).clip(1))


def new_draft(
    labels: Array, n_classes: int, rows: Array, weights: Array, room: list[int], stop: Array
) -> Draft:
    """A lone root that holds the given cases."""
    n_cases = len(rows)
    draft = Draft(
        nodes=np.empty(room[NODES], DRAFT_NODE),
        rows=np.empty(room[CASES], np.uint32),
        weights=np.empty(room[CASES]),
        tally_labels=np.empty(room[TALLIES], np.uint32),
        tally_weights=np.empty(room[TALLIES]),
        used=np.array([0, n_cases, 0], np.int64),
        is_short=np.zeros(3, np.bool_),
        stop=stop,
        labels=labels,
        slot_of=np.full(n_classes, NONE, np.int32),
        slots=np.empty(n_classes, SLOT),
        case_slots=np.empty(n_cases, np.uint32),
        case_ranks=np.empty(n_cases, np.uint32),
        sorting=np.empty((2, n_cases), np.uint64),
        digit_counts=np.empty(256, np.int64),
    )
    draft.rows[:n_cases], draft.weights[:n_cases] = rows, weights
    return draft


def new_search(n_rows: int, features: Array, n_features: int, n_levels: int) -> MultiwaySearch:
    return MultiwaySearch(
        generator=np.empty(1, np.uint64),
        features=features.astype(np.int64),
        candidates=np.empty(n_features, CANDIDATE),
        bundles=np.empty(n_rows + 1, BUNDLE),
        histogram=np.zeros(min(_CELLS_FOR_A_CASE * n_rows, _MOST_CELLS)),
        whole_terms=_WHOLE_TERMS,
        is_averaged=np.empty(n_features, np.bool_),
        known_levels=np.zeros(n_levels + 1, np.bool_),
        known_ranks=np.zeros((n_features, n_rows + 1), np.bool_),
    )


@inlined
def suits_histogram(search: MultiwaySearch, n_cells: int, n_cases: int) -> bool:
    """Whether going through so many cells is quicker than sorting the cases."""
    return n_cells <= min(_CELLS_FOR_A_CASE * n_cases, len(search.histogram))


@inlined
def is_halted(draft: Draft) -> bool:
    return (draft.stop[0] != 0) | draft.is_short[NODES] | draft.is_short[CASES] | draft.is_short[TALLIES]


@inlined
def add_leaf(draft: Draft, branch: int, sibling: int) -> int:
    index = draft.used[NODES]
    draft.used[NODES] += 1
    node = draft.nodes[index]
    node.branch, node.sibling = branch, sibling
    node.parent = node.first_child = node.feature = NONE
    node.tally_start = node.tally_stop = 0
    return index
