"""Share the trees of a forest out among threads, and gather them in order."""

import math
from collections.abc import Callable

import numpy as np

from bagwood.runtime.compiling import Array
from bagwood.runtime.threads import new_stop_flag, per_thread, run_tasks
from bagwood.sampling import Bags
from bagwood.tables.matrix import as_matrix
from bagwood.trees.blocks import Block, with_block
from bagwood.trees.grower import Harvest, choose_ordering_channels, grow_trees
from bagwood.trees.nodes import NODE, Trees, starts_of
from bagwood.trees.ranking import Ranks
from bagwood.trees.sparse_gathering import with_sparse_room, without_empty_columns
from bagwood.trees.sparse_ranking import SparseRanks
from bagwood.trees.stacking import Stack
from bagwood.trees.thresholds import place_thresholds
from bagwood.trees.workspace import RANDOM_CUT, Rules, Sample, Targets, Workspace, new_workspace

# Small trees are grown many to a task, so that Python's share of the time stays small.
_WORK_IN_A_TASK = 1_000_000
_BYTES_TO_INDEX_A_TREE = 40


def make_targets(values: Array, n_classes: int, weights: Array | None) -> Targets:
    """Prepare class numbers, or finite numbers if `n_classes` is 0."""
    if n_classes:
        # On 16-bit numbers NumPy's stable sort is a radix sort.
        labels = values.astype(np.min_scalar_type(n_classes))
        row_order = np.argsort(labels, kind="stable").astype(np.uint32)
        class_starts = np.sort(labels, kind="stable").searchsorted(
            np.arange(n_classes + 1, dtype=labels.dtype)
        )
        return Targets(np.empty(0), 1.0, n_classes, row_order, class_starts)
    if weights is not None:
        values = np.where(weights > 0, values, 0.0)
    unit = binary_unit(values)
    return Targets(
        values / unit, unit, 0, np.arange(len(values), dtype=np.uint32), np.array([0, len(values)])
    )


def make_output_targets(
    columns: Array, output_of_column: Array, are_classes: bool, n_classes: int
) -> Targets:
    """Prepare rows by outputs: numbers below 2 in size, or the column of each class."""
    if (len(columns) + 16) * (len(output_of_column) + 5) >= 2**32:
        raise ValueError(
            f"y has too many outputs or classes, {len(output_of_column):,}, for {len(columns):,} rows. "
            "Fit a model for each output."
        )
    outputs, rows = np.array(columns.T, np.float64, order="C"), np.arange(len(columns), dtype=np.uint32)
    return Targets(
        outputs[0], 1.0, n_classes, rows, np.array([0, len(rows)]), outputs, output_of_column, are_classes
    )


def as_counts(targets: Targets) -> Targets:
    """Numeric targets in the form that the Poisson criterion reads."""
    if len(targets.outputs):
        return targets
    return targets._replace(outputs=targets.values[None], output_of_column=np.zeros(1, np.intp))


def binary_unit(values: Array) -> float:
    """The power of two nearest below the largest magnitude. Dividing by it rounds nothing."""
    return math.ldexp(1.0, max(math.frexp(float(np.abs(values).max(initial=0)))[1] - 1, -1022))


def workspace_for(bags: Bags, table: Ranks, targets: Targets) -> Workspace:
    work = new_workspace(bags, len(table.level_starts) - 1, int(table.level_starts[-1]) - 1, targets)
    return with_sparse_room(work, bags.n_rows) if isinstance(table, SparseRanks) else work


def room_for_trees(n_trees: int, n_rows: int, targets: Targets) -> tuple[Array, Array]:
    """For their nodes and their mixtures."""
    # A tree has under two nodes a row. A mixed leaf of k rows takes at most 1 + 2k numbers an output.
    mixture_room = 1 + 2 * max(len(targets.outputs), 1) if targets.n_classes > 2 else 0
    return np.empty(2 * n_rows * n_trees, NODE), np.empty(mixture_room * n_rows * n_trees)


def whole_table(work: Workspace, table: Ranks, targets: Targets, bags: Bags) -> Block:
    return Block(0, table, Sample(work.tags, bags.weight_per_draw, targets.values, np.empty(0, np.uint32)))


def with_best_orders(work: Workspace, whole: Block, targets: Targets, bags: Bags, rules: Rules) -> Rules:
    """The rules of a single tree, told which of several classes orders each column's levels."""
    chosen = np.zeros(len(work.features), np.int64)
    choose_ordering_channels(work, whole, targets, bags, rules._replace(features_per_tree=1), chosen)
    return rules._replace(ordering_channels=chosen)


def chain_work(features_per_node: int, n_rows: int, max_depth: int) -> int:
    """The work of the deepest tree, whose every split takes off one row, as on alternating classes."""
    return (features_per_node + 2) * n_rows * min(n_rows // 2, max_depth + 1)


def plant_trees(
    values: Array,
    table: Ranks,
    targets: Targets,
    bags: Bags,
    rules: Rules,
    members: range,
    n_jobs: int | None,
    advance: Callable[[int], None],
) -> Trees:
    """Grow a tree on the bag of each of these members. `advance` is told how many more are done."""
    n_trees = len(members)
    n_rows, n_levels = len(values), int(table.level_starts[-1]) - 1
    if isinstance(table, SparseRanks):
        rules = without_empty_columns(rules, table)
    tree_work = (rules.features_per_node + 2) * (n_rows + 50) * min(n_rows.bit_length(), rules.max_depth + 1)
    n_batches = -(-n_trees // max(1, _WORK_IN_A_TASK // tree_work))
    matrix, stop = as_matrix(values), new_stop_flag()
    stack = Stack(n_trees, _BYTES_TO_INDEX_A_TREE + 2 * n_levels)
    sizes = np.empty((n_trees, 2), np.int64)
    positions = np.empty((n_trees, n_levels + 1 if n_levels else 0), np.uint16)

    @per_thread
    def scratch() -> tuple[Workspace, Block, Block]:
        work = workspace_for(bags, table, targets)
        whole = whole_table(work, table, targets, bags)
        work, block = with_block(work, whole, targets, rules)
        return work, whole, block

    if n_levels and targets.n_classes > 2 and not rules.mix_level_orders:
        rules = with_best_orders(*scratch()[:2], targets, bags, rules)

    def grow_batch(first: int, last: int) -> None:
        nodes, mixtures = room_for_trees(last - first, n_rows, targets)
        harvest = Harvest(nodes, mixtures, sizes[first:last], positions[first:last])
        grow_trees(*scratch(), targets, bags, rules, members.start + first, harvest, stop)
        if not stop[0] and last > first:
            n_nodes, n_mixtures = harvest.sizes.sum(axis=0)
            nodes.resize(n_nodes, refcheck=False)
            mixtures.resize(n_mixtures, refcheck=False)
            if rules.cuts != RANDOM_CUT:
                place_thresholds(nodes, matrix)
            stack.put(first, last, nodes, mixtures)
            advance(last - first)

    def take_turn(number: int) -> None:
        # Tidying first leaves the last copies until the threads have given up their scratch memory.
        stack.tidy()
        grow_batch(n_trees * number // n_batches, n_trees * (number + 1) // n_batches)

    if not grow_trees.overloads:  # type: ignore[attr-defined]
        grow_batch(0, 0)  # Compile on this thread, where Ctrl-C can interrupt it.
    trees_in_a_batch = -(-n_trees // max(n_batches, 1))
    worst_work = trees_in_a_batch * chain_work(rules.features_per_node, n_rows, rules.max_depth)
    run_tasks(take_turn, range(n_batches), n_jobs, tree_work * n_trees, stop, worst_work)
    nodes, mixtures = stack.finish()
    node_starts, mixture_starts = starts_of(sizes[:, 0]), starts_of(sizes[:, 1])
    return Trees(nodes, node_starts, mixtures, mixture_starts, positions, targets.n_classes, targets.unit)
