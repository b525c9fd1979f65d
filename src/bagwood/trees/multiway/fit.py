"""From a ranked table to a finished multiway tree."""

from statistics import NormalDist

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.threads import new_stop_flag, run_tasks
from bagwood.trees.multiway.grower import grow
from bagwood.trees.multiway.pruning import Confidence, prune
from bagwood.trees.multiway.tree import NODE, MultiwayTree, with_shortcuts
from bagwood.trees.multiway.workspace import (
    NODES,
    NONE,
    TALLIES,
    Draft,
    MultiwayParams,
    new_draft,
    new_search,
)
from bagwood.trees.ranks.table import Ranks, has_levels

# For each case, the nodes, cases and tallied classes that nearly every tree stays within.
# Memory is spent only where it is written.
_ROOM_FOR_A_CASE = 3, 16, 16
_WORK_FOR_A_CELL = 8


def grow_multiway_tree(
    table: Ranks,
    features: Array,
    target: Array,
    n_classes: int,
    weights: Array | None,
    params: MultiwayParams,
    seed: int,
) -> MultiwayTree:
    """Grow and prune a tree on the rows of positive weight. `table` must have kept its distinct values."""
    rows = np.arange(len(target)) if weights is None else np.flatnonzero(weights)
    case_weights = np.ones(len(rows)) if weights is None else weights[rows]
    labels, n_features, stop = target.astype(np.uint32), len(table.distinct), new_stop_flag()
    room = [size * len(rows) for size in _ROOM_FOR_A_CASE]

    def attempt(n_cases: int) -> MultiwayTree | None:
        draft = new_draft(labels, n_classes, rows[:n_cases], case_weights[:n_cases], room, stop)
        search = new_search(len(target), features, n_features, int(table.level_starts[-1]) - 1)
        grow(draft, search, table, params, seed)
        if params.confidence:
            prune(draft, table, Confidence(params.confidence, -NormalDist().inv_cdf(params.confidence)))
        for part in np.flatnonzero(draft.is_short):
            room[part] *= 4
        if stop[0] or draft.is_short.any():
            return None
        return MultiwayTree(*_harvest(draft, table), search.known_levels, n_classes, params.is_c45)

    if not (prune if params.confidence else grow).overloads:  # type: ignore[union-attr]
        attempt(1)  # Compile on this thread, where Ctrl-C can interrupt it.
    work = _WORK_FOR_A_CELL * (params.features_per_node + 4) * len(rows) * len(rows).bit_length()
    worst_work = (params.features_per_node + 4) * len(rows) ** 2 // 2  # if each split takes off one row
    # Gaps multiply cases without a useful bound, so a tree that outgrows its room starts again in more.
    while (tree := run_tasks(attempt, [len(rows)], 1, work, stop, worst_work)[0]) is None:
        pass
    return tree


def _harvest(draft: Draft, table: Ranks) -> tuple[Array, Array, Array]:
    nodes, sources = np.zeros(draft.used[NODES], NODE), np.zeros(draft.used[NODES], np.int32)
    labels, weights = np.empty(draft.used[TALLIES], np.uint32), np.empty(draft.used[TALLIES])
    n_nodes, n_tallied = _lay_out(draft, table, sources, nodes, labels, weights)
    return (
        with_shortcuts(nodes[:n_nodes].view(np.uint8).copy().view(NODE)),
        labels[:n_tallied].copy(),
        weights[:n_tallied].copy(),
    )


@kernel
def _lay_out(
    draft: Draft, table: Ranks, sources: Array, nodes: Array, labels: Array, weights: Array
) -> tuple[int, int]:
    """Copy the draft's nodes breadth first, into zeros. Gives the numbers of nodes and tallied classes."""
    index, n_nodes, n_tallied = 0, 1, 0
    while index < n_nodes:
        source, node = draft.nodes[sources[index]], nodes[index]
        node.branch, node.first_child = source.branch, n_nodes
        node.tally_start, node.tally_size = n_tallied, source.tally_stop - source.tally_start
        for i in range(source.tally_start, source.tally_stop):
            labels[n_tallied], weights[n_tallied] = draft.tally_labels[i], draft.tally_weights[i]
            node.weight += draft.tally_weights[i]
            n_tallied += 1
        if source.feature != NONE:
            node.feature, node.threshold = source.feature, source.threshold
            node.by_level, child = has_levels(table, source.feature), source.first_child
            while child != NONE:
                # A child with no tally was reached only while pruning tried out a change.
                if draft.nodes[child].tally_stop:
                    sources[n_nodes], n_nodes = child, n_nodes + 1
                child = draft.nodes[child].sibling
        node.n_children = n_nodes - node.first_child
        index += 1
    return n_nodes, n_tallied
