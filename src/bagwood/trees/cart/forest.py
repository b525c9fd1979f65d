"""Share the trees of a forest out among threads, and gather them in order."""

from collections.abc import Callable

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.threads import new_stop_flag, per_thread, run_tasks
from bagwood.sampling import Bags
from bagwood.tables.matrix import as_matrix
from bagwood.trees.cart.fast.cache_blocking import CacheBlock, with_block
from bagwood.trees.cart.fast.deferred_thresholds import place_thresholds
from bagwood.trees.cart.fast.sparse import with_sparse_room, without_empty_columns
from bagwood.trees.cart.grower import TreeBuffer, choose_ordering_channels, grow_trees
from bagwood.trees.cart.params import RANDOM_CUT, CartParams
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.workspace import CartWorkspace, RowData, new_workspace
from bagwood.trees.format.forest_buffer import ForestBuffer
from bagwood.trees.format.leaves import leaf_kind_for
from bagwood.trees.format.nodes import NODE
from bagwood.trees.format.trees import Trees
from bagwood.trees.ranks.sparse import SparseRanks
from bagwood.trees.ranks.table import Ranks

# Small trees are grown many to a task, so that Python's share of the time stays small.
_WORK_IN_A_TASK = 1_000_000
_BYTES_TO_INDEX_A_TREE = 40


def workspace_for(bags: Bags, table: Ranks, targets: Targets) -> CartWorkspace:
    work = new_workspace(bags, len(table.level_starts) - 1, int(table.level_starts[-1]) - 1, targets)
    return with_sparse_room(work, bags.n_rows) if isinstance(table, SparseRanks) else work


def room_for_trees(n_trees: int, n_rows: int, targets: Targets) -> tuple[Array, Array]:
    """For their nodes and their mixtures."""
    # A tree has under two nodes a row. A mixed leaf of k rows takes at most 1 + 2k numbers an output.
    mixture_room = 1 + 2 * max(len(targets.outputs), 1) if targets.n_classes > 2 else 0
    return np.empty(2 * n_rows * n_trees, NODE), np.empty(mixture_room * n_rows * n_trees)


def whole_table(work: CartWorkspace, table: Ranks, targets: Targets, bags: Bags) -> CacheBlock:
    return CacheBlock(
        0, table, RowData(work.tags, bags.weight_per_draw, targets.values, np.empty(0, np.uint32))
    )


def with_best_orders(
    work: CartWorkspace, whole: CacheBlock, targets: Targets, bags: Bags, params: CartParams
) -> CartParams:
    """The rules of a single tree, told which of several classes orders each column's levels."""
    chosen = np.zeros(len(work.features), np.int64)
    choose_ordering_channels(work, whole, targets, bags, params._replace(features_per_tree=1), chosen)
    return params._replace(ordering_channels=chosen)


def chain_work(features_per_node: int, n_rows: int, max_depth: int) -> int:
    """The work of the deepest tree, whose every split takes off one row, as on alternating classes."""
    return (features_per_node + 2) * n_rows * min(n_rows // 2, max_depth + 1)


def grow_forest(
    values: Array,
    table: Ranks,
    targets: Targets,
    bags: Bags,
    params: CartParams,
    members: range,
    n_jobs: int | None,
    advance: Callable[[int], None],
) -> Trees:
    """Grow a tree on the bag of each of these members. `advance` is told how many more are done."""
    n_trees = len(members)
    n_rows, n_levels = len(values), int(table.level_starts[-1]) - 1
    if isinstance(table, SparseRanks):
        params = without_empty_columns(params, table)
    tree_work = (
        (params.features_per_node + 2) * (n_rows + 50) * min(n_rows.bit_length(), params.max_depth + 1)
    )
    n_batches = -(-n_trees // max(1, _WORK_IN_A_TASK // tree_work))
    matrix, stop = as_matrix(values), new_stop_flag()
    stack = ForestBuffer(n_trees, _BYTES_TO_INDEX_A_TREE + 2 * n_levels)
    sizes = np.empty((n_trees, 2), np.int64)
    positions = np.empty((n_trees, n_levels + 1 if n_levels else 0), np.uint16)

    @per_thread
    def scratch() -> tuple[CartWorkspace, CacheBlock, CacheBlock]:
        work = workspace_for(bags, table, targets)
        whole = whole_table(work, table, targets, bags)
        work, block = with_block(work, whole, targets, params)
        return work, whole, block

    if n_levels and targets.n_classes > 2 and not params.mix_level_orders:
        params = with_best_orders(*scratch()[:2], targets, bags, params)

    def grow_batch(first: int, last: int) -> None:
        nodes, leaf_vectors = room_for_trees(last - first, n_rows, targets)
        harvest = TreeBuffer(nodes, leaf_vectors, sizes[first:last], positions[first:last])
        grow_trees(*scratch(), targets, bags, params, members.start + first, harvest, stop)
        if not stop[0] and last > first:
            n_nodes, n_mixtures = harvest.sizes.sum(axis=0)
            nodes.resize(n_nodes, refcheck=False)
            leaf_vectors.resize(n_mixtures, refcheck=False)
            if params.cuts != RANDOM_CUT:
                place_thresholds(nodes, matrix)
            stack.put(first, last, nodes, leaf_vectors)
            advance(last - first)

    def take_turn(number: int) -> None:
        # Tidying first leaves the last copies until the threads have given up their scratch memory.
        stack.tidy()
        grow_batch(n_trees * number // n_batches, n_trees * (number + 1) // n_batches)

    if not grow_trees.overloads:  # type: ignore[attr-defined]
        grow_batch(0, 0)  # Compile on this thread, where Ctrl-C can interrupt it.
    trees_in_a_batch = -(-n_trees // max(n_batches, 1))
    worst_work = trees_in_a_batch * chain_work(params.features_per_node, n_rows, params.max_depth)
    run_tasks(take_turn, range(n_batches), n_jobs, tree_work * n_trees, stop, worst_work)
    nodes, leaf_vectors = stack.finish()
    node_starts, leaf_vector_starts = starts_of(sizes[:, 0]), starts_of(sizes[:, 1])
    return Trees(
        nodes,
        node_starts,
        leaf_vectors,
        leaf_vector_starts,
        positions,
        targets.n_classes,
        leaf_kind_for(targets.n_classes),
        max(targets.n_classes, 1),
        targets.scale,
    )
