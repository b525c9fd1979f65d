"""Share the trees of a forest out among threads, and gather them in order."""

import math
from collections.abc import Callable

import numpy as np

from bagwood.runtime.compiling import Array
from bagwood.runtime.threads import new_stop_flag, per_thread, run_tasks, spans
from bagwood.sampling import Bags, new_counts
from bagwood.tables.matrix import as_matrix
from bagwood.trees.grower import Harvest, choose_ordering_channels, grow_trees, place_thresholds
from bagwood.trees.nodes import NODE, Trees, starts_of
from bagwood.trees.ranking import Ranks
from bagwood.trees.sparse_gathering import with_sparse_room, without_empty_columns
from bagwood.trees.sparse_ranking import SparseRanks
from bagwood.trees.workspace import RANDOM_CUT, Rules, Targets, Workspace, new_workspace

# Small trees are grown many to a task, so that Python's share of the time stays small.
_WORK_IN_A_TASK = 1_000_000


def make_targets(values: Array, n_classes: int, weights: Array | None) -> Targets:
    """Prepare class numbers, or finite numbers if `n_classes` is 0."""
    if n_classes:
        # On 16-bit numbers NumPy's stable sort is a radix sort.
        row_order = np.argsort(values.astype(np.min_scalar_type(n_classes)), kind="stable")
        return Targets(values.astype(np.float64), 1.0, n_classes, row_order.astype(np.uint32))
    if weights is not None:
        values = np.where(weights > 0, values, 0.0)
    unit = binary_unit(values)
    return Targets(values / unit, unit, 0, np.arange(len(values), dtype=np.uint32))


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
    return Targets(outputs[0], 1.0, n_classes, rows, outputs, output_of_column, are_classes)


def as_counts(targets: Targets) -> Targets:
    """Numeric targets in the form that the Poisson criterion reads."""
    if len(targets.outputs):
        return targets
    return targets._replace(outputs=targets.values[None], output_of_column=np.zeros(1, np.intp))


def binary_unit(values: Array) -> float:
    """The power of two nearest below the largest magnitude. Dividing by it rounds nothing."""
    return math.ldexp(1.0, max(math.frexp(float(np.abs(values).max(initial=0)))[1] - 1, -1022))


def new_room(bags: Bags, table: Ranks, targets: Targets, n_trees: int) -> tuple[Workspace, Array, Array]:
    """A workspace, and room for the nodes and mixtures of some trees."""
    n_features, n_levels = len(table.level_starts) - 1, int(table.level_starts[-1]) - 1
    work = new_workspace(new_counts(bags), bags.n_rows, n_features, n_levels, targets)
    # A tree has under two nodes a row. A mixed leaf of k rows takes at most 1 + 2k numbers an output.
    mixture_room = 1 + 2 * max(len(targets.outputs), 1) if targets.n_classes > 2 else 0
    return (
        with_sparse_room(work, bags.n_rows) if isinstance(table, SparseRanks) else work,
        np.empty(2 * bags.n_rows * n_trees, NODE),
        np.empty(mixture_room * bags.n_rows * n_trees),
    )


def with_best_orders(work: Workspace, table: Ranks, targets: Targets, bags: Bags, rules: Rules) -> Rules:
    """The rules of a single tree, told which of several classes orders each column's levels."""
    chosen = np.zeros(len(work.features), np.int64)
    choose_ordering_channels(work, table, targets, bags, rules._replace(features_per_tree=1), chosen)
    return rules._replace(ordering_channels=chosen)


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
    batch = min(max(1, _WORK_IN_A_TASK // tree_work), n_trees)
    matrix, stop = as_matrix(values), new_stop_flag()
    sizes = np.empty((n_trees, 2), np.int64)
    positions = np.empty((n_trees, n_levels + 1 if n_levels else 0), np.uint16)
    scratch = per_thread(lambda: new_room(bags, table, targets, batch))
    if n_levels and targets.n_classes > 2 and not rules.mix_level_orders:
        rules = with_best_orders(scratch()[0], table, targets, bags, rules)

    def grow_batch(span: tuple[int, int]) -> tuple[Array, Array]:
        first, last = span
        work, nodes, mixtures = scratch()
        grow_trees(
            work,
            table,
            targets,
            bags,
            rules,
            members.start + first,
            Harvest(nodes, mixtures, sizes[first:last], positions[first:last]),
            stop,
        )
        n_nodes, n_mixtures = (0, 0) if stop[0] else sizes[first:last].sum(axis=0)
        if rules.cuts != RANDOM_CUT:
            place_thresholds(nodes[:n_nodes], matrix)
        advance(last - first)
        return nodes[:n_nodes].view(np.uint64).copy(), mixtures[:n_mixtures].copy()

    if not grow_trees.overloads:  # type: ignore[attr-defined]
        grow_batch((0, 0))  # Compile on this thread, where Ctrl-C can interrupt it.
    tasks = spans(n_trees, batch)
    batches = run_tasks(grow_batch, tasks, n_jobs, tree_work * n_trees, stop)
    node_starts, mixture_starts = starts_of(sizes[:, 0]), starts_of(sizes[:, 1])
    trees = Trees(
        np.empty(node_starts[-1], NODE),
        node_starts,
        np.empty(mixture_starts[-1]),
        mixture_starts,
        positions,
        targets.n_classes,
        targets.unit,
    )

    def move_batch(number: int) -> None:
        first, last = tasks[number]
        nodes, mixtures = batches[number]
        trees.nodes[node_starts[first] : node_starts[last]].view(np.uint64)[:] = nodes
        trees.mixtures[mixture_starts[first] : mixture_starts[last]] = mixtures
        # Letting each batch go at once keeps the forest from being in memory twice.
        batches[number] = np.empty(0), np.empty(0)

    run_tasks(move_batch, range(len(tasks)), n_jobs, 4 * len(trees.nodes))
    return trees
