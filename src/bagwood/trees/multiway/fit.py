"""From a ranked table to a finished multiway tree."""

from statistics import NormalDist

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import is_compiled, kernel
from bagwood.runtime.threads import new_stop_flag, run_tasks
from bagwood.trees.multiway.grower import grow
from bagwood.trees.multiway.pruning import ConfidenceFactor, prune
from bagwood.trees.multiway.tree import MULTIWAY_NODE, MultiwayTree, fill_derived_fields
from bagwood.trees.multiway.workspace import (
    CLASS_WEIGHTS,
    NODES,
    NONE,
    MultiwayParams,
    MultiwayWorkspace,
    new_search,
    new_workspace,
)
from bagwood.trees.ranks.table import Ranks, count_levels, has_levels

# Nearly every tree stays within this many NODES, CASES and CLASS_WEIGHTS for each of its root's cases.
# Memory is spent only where it is written.
_CAPACITIES_FOR_A_CASE = 3, 16, 16
_WORK_FOR_A_CELL = 8  # nanoseconds, at each depth of the tree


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
    labels = target.astype(np.uint32)
    n_levels = count_levels(table)
    capacities = len(rows) * np.array(_CAPACITIES_FOR_A_CASE)
    stop = new_stop_flag()

    def attempt(n_cases: int) -> MultiwayTree | None:
        """The tree of the first `n_cases`, or None if it was interrupted or ran out of room."""
        work = new_workspace(labels, n_classes, rows[:n_cases], case_weights[:n_cases], capacities, stop)
        search = new_search(len(target), features, len(table.distinct), n_levels)
        grow(work, search, table, params, seed)
        if params.confidence:
            prune(work, table, ConfidenceFactor(params.confidence, -NormalDist().inv_cdf(params.confidence)))
        if stop[0] or work.has_overflowed.any():
            capacities[work.has_overflowed] *= 4
            return None
        return _finish_tree(work, table, search.known_levels, params.is_c45)

    last_kernel = prune if params.confidence else grow
    if not is_compiled(last_kernel):
        attempt(1)  # Compile on this thread, where Ctrl-C can interrupt it.

    cells_at_each_depth = (params.features_per_node + 4) * len(rows)
    usual_work = _WORK_FOR_A_CELL * cells_at_each_depth * len(rows).bit_length()
    worst_work = cells_at_each_depth * len(rows) // 2  # if each test splits off one row
    # Missing values multiply cases without a useful bound, so a tree may have to start again in more room.
    tree = None
    while tree is None:
        [tree] = run_tasks(attempt, [len(rows)], 1, usual_work, stop, worst_work)
    return tree


def _finish_tree(work: MultiwayWorkspace, table: Ranks, known_levels: Array, is_c45: bool) -> MultiwayTree:
    nodes = np.zeros(work.used[NODES], MULTIWAY_NODE)
    sources = np.zeros(work.used[NODES], np.int32)
    classes = np.empty(work.used[CLASS_WEIGHTS], np.uint32)
    class_weights = np.empty(work.used[CLASS_WEIGHTS])
    n_nodes, n_class_weights = _copy_breadth_first(work, table, sources, nodes, classes, class_weights)
    # Copied as bytes, since NumPy would copy records field by field.
    nodes = nodes[:n_nodes].view(np.uint8).copy().view(MULTIWAY_NODE)
    fill_derived_fields(nodes)
    return MultiwayTree(
        nodes=nodes,
        node_classes=classes[:n_class_weights].copy(),
        node_class_weights=class_weights[:n_class_weights].copy(),
        known_levels=known_levels,
        n_classes=len(work.slots),
        is_c45=is_c45,
    )


@kernel
def _copy_breadth_first(
    work: MultiwayWorkspace, table: Ranks, sources: Array, nodes: Array, classes: Array, class_weights: Array
) -> tuple[int, int]:
    """Copy the nodes that pruning left. Gives their number, and that of their class weights.

    `nodes` and `sources` must be zeros. `sources` is the queue of linked nodes, and so starts at the root.
    """
    n_nodes = 1
    n_class_weights = 0
    index = 0
    while index < n_nodes:
        source = work.nodes[sources[index]]
        node = nodes[index]
        node.branch = source.branch
        node.class_start = n_class_weights
        node.class_count = source.class_stop - source.class_start
        for i in range(source.class_start, source.class_stop):
            classes[n_class_weights] = work.node_classes[i]
            class_weights[n_class_weights] = work.node_class_weights[i]
            node.weight += work.node_class_weights[i]
            n_class_weights += 1

        node.first_child = n_nodes
        if source.feature != NONE:
            node.feature = source.feature
            node.threshold = source.threshold
            node.by_level = has_levels(table, source.feature)
            child = source.first_child
            while child != NONE:
                # A child with no class weights was reached only by a subtree raising that was rejected.
                has_class_weights = work.nodes[child].class_stop > 0
                if has_class_weights:
                    sources[n_nodes] = child
                    n_nodes += 1
                child = work.nodes[child].sibling
        node.n_children = n_nodes - node.first_child
        index += 1
    return n_nodes, n_class_weights
