"""Run the grower from Python: a forest's trees on many threads, or one tree after another for AdaBoost."""

from collections.abc import Callable

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.jit.decorators import is_compiled
from bagwood.runtime.threads import new_stop_flag, per_thread, run_tasks, spans
from bagwood.sampling import Bags
from bagwood.tables.matrix import as_matrix
from bagwood.trees.cart.fast.applicability import choose_shortcuts
from bagwood.trees.cart.fast.cache_blocking import with_cache_block
from bagwood.trees.cart.fast.presorted import with_presorted_rows
from bagwood.trees.cart.fast.sparse import with_sparse_workspace, without_empty_columns
from bagwood.trees.cart.grower import CartBuffer, choose_ordering_channels, grow_trees
from bagwood.trees.cart.monotone.search import with_monotone_workspace
from bagwood.trees.cart.params import RANDOM_CUT, CartParams
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.thresholds import place_thresholds
from bagwood.trees.cart.workspace import CartData, RowData, new_workspace
from bagwood.trees.format.forest_buffer import ForestBuffer
from bagwood.trees.format.leaves import VECTOR, room_for_vectors
from bagwood.trees.format.nodes import NODE
from bagwood.trees.format.trees import Trees, positions_shape
from bagwood.trees.ranks.table import Ranks, count_columns, count_levels

_WORK_IN_A_TASK = 1_000_000  # Small trees are grown many to a task, so that little time is spent in Python.
_WORK_FOR_A_CELL = 4  # nanoseconds, at each depth of a tree that tries every cut

_BYTES_TO_INDEX_A_TREE = 40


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
    params = without_empty_columns(params, table)
    forest = ForestBuffer(n_trees, _BYTES_TO_INDEX_A_TREE + 2 * count_levels(table))
    sizes, positions = _new_sizes_and_positions(n_trees, table)
    stop = new_stop_flag()

    @per_thread
    def own_grower() -> _ThreadGrower:
        grower = _ThreadGrower(values, table, targets, bags, params)
        grower.add_cache_block(bags)
        return grower

    if _needs_ordering_channels(table, targets, params):
        params = own_grower().with_ordering_channels(bags)
    if not is_compiled(grow_trees):
        own_grower().compile(bags)

    def grow_batch(span: tuple[int, int]) -> None:
        first, last = span
        # Tidying first leaves the last copies until the threads have given up their scratch memory.
        forest.tidy()
        batch = own_grower().grow(bags, params, members[first:last], stop)
        if not stop[0]:
            sizes[first:last] = batch.sizes
            positions[first:last] = batch.positions
            forest.put(first, last, batch.nodes, batch.leaf_vectors)
            advance(last - first)

    tree_work = _usual_work(params, len(values))
    trees_in_a_batch = max(1, min(_WORK_IN_A_TASK // tree_work, n_trees))
    worst_work = trees_in_a_batch * _worst_work(params, len(values))
    run_tasks(grow_batch, spans(n_trees, trees_in_a_batch), n_jobs, tree_work * n_trees, stop, worst_work)
    nodes, leaf_vectors = forest.finish()
    return _as_trees(
        CartBuffer(nodes=nodes, leaf_vectors=leaf_vectors, sizes=sizes, positions=positions), targets
    )


class ReusableGrower:
    """Grows one tree after another on one table, with new weights each time, as AdaBoost does.

    It keeps the scratch memory and the presorted rows from one tree to the next.
    """

    def __init__(
        self,
        values: Array,
        table: Ranks,
        targets: Targets,
        bags: Bags,
        params: CartParams,
        n_jobs: int | None,
    ) -> None:
        self._targets = targets
        self._params = without_empty_columns(params, table)
        self._needs_ordering_channels = _needs_ordering_channels(table, targets, params)
        self._grower = _ThreadGrower(values, table, targets, bags, self._params)
        self._grower.presort(n_jobs)
        depth = min(params.max_depth, len(values).bit_length())
        self._tree_work = _WORK_FOR_A_CELL * values.size * depth

    def grow(self, bags: Bags) -> Trees:
        """The tree of the first of these bags. They may differ from the constructor's in seed and weights."""
        params = self._grower.with_ordering_channels(bags) if self._needs_ordering_channels else self._params
        if not is_compiled(grow_trees):
            self._grower.compile(bags)
        stop = new_stop_flag()

        def grow_batch(members: range) -> CartBuffer:
            return self._grower.grow(bags, params, members, stop)

        # `run_tasks` moves a long task to another thread, so that this one notices Ctrl-C.
        [batch] = run_tasks(
            grow_batch, [range(1)], 1, self._tree_work, stop, _worst_work(params, bags.n_rows)
        )
        return _as_trees(batch, self._targets)


class _ThreadGrower:
    """The grower, set up on one table with the scratch memory of one thread."""

    def __init__(self, values: Array, table: Ranks, targets: Targets, bags: Bags, params: CartParams) -> None:
        self._matrix = as_matrix(values)
        self._table = table
        self._targets = targets
        self._params = params
        self._n_rows = bags.n_rows
        work = new_workspace(bags, table, targets, choose_shortcuts(table, targets, params))
        work = with_monotone_workspace(work, params.directions, bags.n_rows)
        self._work = with_sparse_workspace(work, table, bags.n_rows)
        self._block: CartData | None = None

    def add_cache_block(self, bags: Bags) -> None:
        """Add one if that is faster. The trees must then be grown on these same bags."""
        self._work, self._block = with_cache_block(self._work, self._whole(bags), self._targets, self._params)

    def presort(self, n_jobs: int | None) -> None:
        """Sort the columns if that is faster. Do not also add a cache block, which renumbers the rows."""
        self._work = with_presorted_rows(self._work, self._table, self._n_rows, n_jobs)

    def with_ordering_channels(self, bags: Bags) -> CartParams:
        """The parameters, with the channel that best orders each categorical feature in the first bag."""
        chosen = np.zeros(count_columns(self._table), np.int64)
        one_feature = self._params._replace(features_per_tree=1)
        choose_ordering_channels(self._work, self._whole(bags), self._targets, bags, one_feature, chosen)
        return self._params._replace(ordering_channels=chosen)

    def compile(self, bags: Bags) -> None:
        """Grow no trees. On the caller's thread, that compiles the grower where Ctrl-C can interrupt it."""
        self.grow(bags, self._params, range(0), new_stop_flag())

    def grow(self, bags: Bags, params: CartParams, members: range, stop: Array) -> CartBuffer:
        """The trees of these members, in a buffer of their size. It is incomplete if `stop[0]` is set."""
        batch = self._new_buffer(len(members))
        whole = self._whole(bags)
        block = whole if self._block is None else self._block
        grow_trees(self._work, whole, block, self._targets, bags, params, members.start, batch, stop)
        if stop[0] or not members:
            return batch
        n_nodes, vectors_used = batch.sizes.sum(axis=0)
        batch.nodes.resize(n_nodes, refcheck=False)
        batch.leaf_vectors.resize(vectors_used, refcheck=False)
        if params.cut_strategy != RANDOM_CUT:
            place_thresholds(batch.nodes, self._matrix)
        return batch

    def _whole(self, bags: Bags) -> CartData:
        row_data = RowData(
            tags=self._work.tags,
            weight_per_draw=bags.weight_per_draw,
            values=self._targets.values,
            table_rows=np.empty(0, np.uint32),
        )
        return CartData(self._table, row_data)

    def _new_buffer(self, n_trees: int) -> CartBuffer:
        """A tree has at most a leaf for each row, and each row adds at most one entry for each output."""
        n_leaves = self._n_rows * n_trees
        n_entries = n_leaves * max(len(self._targets.outputs), 1)
        has_vectors = self._targets.leaf_kind == VECTOR
        sizes, positions = _new_sizes_and_positions(n_trees, self._table)
        return CartBuffer(
            nodes=np.empty(2 * n_leaves, NODE),
            leaf_vectors=np.empty(room_for_vectors(n_leaves, n_entries) if has_vectors else 0),
            sizes=sizes,
            positions=positions,
        )


def _needs_ordering_channels(table: Ranks, targets: Targets, params: CartParams) -> bool:
    """Several classes or outputs give levels several orders. A forest mixes them, but a tree must choose."""
    return count_levels(table) > 0 and targets.leaf_kind == VECTOR and not params.mix_level_orders


def _new_sizes_and_positions(n_trees: int, table: Ranks) -> tuple[Array, Array]:
    """Room for those two fields of a `CartBuffer`."""
    sizes = np.empty((n_trees, 2), np.int64)
    positions = np.empty(positions_shape(n_trees, count_levels(table)), np.uint16)
    return sizes, positions


def _as_trees(buffer: CartBuffer, targets: Targets) -> Trees:
    return Trees(
        nodes=buffer.nodes,
        node_starts=starts_of(buffer.sizes[:, 0]),
        leaf_vectors=buffer.leaf_vectors,
        leaf_vector_starts=starts_of(buffer.sizes[:, 1]),
        positions=buffer.positions,
        leaf_kind=targets.leaf_kind,
        n_values=targets.n_values,
        scale=targets.scale,
    )


def _usual_work(params: CartParams, n_rows: int) -> int:
    """For a balanced tree. At each depth it passes over the rows for each drawn feature, and twice more."""
    depth = min(n_rows.bit_length(), params.max_depth + 1)
    return (params.features_per_node + 2) * (n_rows + 50) * depth  # A tree's set-up costs some 50 rows.


def _worst_work(params: CartParams, n_rows: int) -> int:
    """For the deepest tree, whose every split takes off one row, as on alternating classes."""
    mean_depth = min(n_rows // 2, params.max_depth + 1)
    return (params.features_per_node + 2) * n_rows * mean_depth
