"""Grow one CART tree after another on one table, each under weights that the last one decided."""

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import new_stop_flag, run_tasks
from bagwood.sampling import Bags
from bagwood.tables.matrix import as_matrix
from bagwood.trees.cart.fast.deferred_thresholds import place_thresholds
from bagwood.trees.cart.fast.sparse import without_empty_columns
from bagwood.trees.cart.forest import chain_work, room_for_trees, whole_table, with_best_orders, workspace_for
from bagwood.trees.cart.grower import TreeBuffer, grow_trees
from bagwood.trees.cart.params import EVERY_CUT, RANDOM_CUT, CartParams
from bagwood.trees.cart.targets import Targets
from bagwood.trees.format.leaves import leaf_kind_for
from bagwood.trees.format.trees import Trees
from bagwood.trees.ranks.sparse import SparseRanks
from bagwood.trees.ranks.table import BY_COLUMN, Ranks

_WORK_FOR_A_CELL = 4


def _presort(table: Ranks, n_rows: int, n_jobs: int | None) -> Array:
    """By feature, the rows in the order of their ranks. Only numbers with too many ranks for a
    histogram are ever read, and memory is spent only where it is written."""
    widths = table.strides[BY_COLUMN].tolist()
    presorted, rows = np.empty((len(widths), n_rows), np.uint32), np.arange(n_rows, dtype=np.int64)

    def sort_column(column: int) -> None:
        start, width = int(table.starts[BY_COLUMN, column]), widths[column]
        ranks = np.ndarray(n_rows, np.uint32, table.packed.data, start, (width,)) & (1 << 8 * width) - 1
        # With its row in the low half, no key equals another, and every sort gives the same order.
        presorted[column] = np.sort(ranks.astype(np.int64) << 32 | rows)

    columns = np.flatnonzero((table.strides[BY_COLUMN] > 1) & (np.diff(table.level_starts) == 0)).tolist()
    run_tasks(sort_column, columns, n_jobs, 2 * _WORK_FOR_A_CELL * n_rows * len(columns))
    return presorted


class ReusableGrower:
    """All that the trees have in common: the ranks, the rows in sorted order, and scratch memory."""

    def __init__(
        self,
        values: Array,
        table: Ranks,
        targets: Targets,
        bags: Bags,
        params: CartParams,
        n_jobs: int | None,
    ) -> None:
        self._matrix, self._table, self._targets, self._rules = as_matrix(values), table, targets, params
        self._work = workspace_for(bags, table, targets)
        self._nodes, self._mixtures = room_for_trees(1, bags.n_rows, targets)
        if isinstance(table, SparseRanks):
            self._rules = without_empty_columns(params, table)
        elif params.cuts == EVERY_CUT:
            self._work = self._work._replace(presorted=_presort(table, len(values), n_jobs))
        self._tree_work = _WORK_FOR_A_CELL * values.size * min(params.max_depth, len(values).bit_length())

    def grow(self, bags: Bags) -> Trees:
        """The tree that a single CART tree would be, on the first of these bags."""
        work, table, targets, params = self._work, self._table, self._targets, self._rules
        whole = whole_table(work, table, targets, bags)
        n_levels, stop = int(table.level_starts[-1]) - 1, new_stop_flag()
        if n_levels and targets.n_classes > 2:
            params = with_best_orders(work, whole, targets, bags, params)
        positions = np.empty((1, n_levels + 1 if n_levels else 0), np.uint16)
        harvest = TreeBuffer(self._nodes, self._mixtures, np.empty((1, 2), np.int64), positions)

        def fill(harvest: TreeBuffer) -> None:
            grow_trees(work, whole, whole, targets, bags, params, 0, harvest, stop)

        if not grow_trees.overloads:  # type: ignore[attr-defined]
            fill(harvest._replace(sizes=harvest.sizes[:0]))  # Compile where Ctrl-C can interrupt it.
        worst_work = chain_work(params.features_per_node, bags.n_rows, params.max_depth)
        run_tasks(fill, [harvest], 1, self._tree_work, stop, worst_work)
        n_nodes, n_mixtures = harvest.sizes[0].tolist()
        nodes, leaf_vectors = self._nodes[:n_nodes].copy(), self._mixtures[:n_mixtures].copy()
        if params.cuts != RANDOM_CUT:
            place_thresholds(nodes, self._matrix)
        node_starts, leaf_vector_starts = np.array([[0, n_nodes], [0, n_mixtures]], np.int64)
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
