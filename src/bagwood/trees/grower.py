"""Grow CART trees, depth first. One grower serves classes and numbers, a tree and a forest."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel, signed, unsigned
from bagwood.runtime.lanes import (
    LANES,
    convert,
    count,
    counting_from,
    largest,
    load,
    repeat,
    smallest,
    where,
    whole_lanes,
)
from bagwood.sampling import Bags, draw_bag, draw_features, times_drawn
from bagwood.tables.matrix import Matrix, cell
from bagwood.trees.levels import BY_TARGET, order_all_levels, order_levels
from bagwood.trees.nodes import (
    CATEGORICAL,
    FLAG_BITS,
    GAPS_GO_RIGHT,
    threshold_between,
    write_leaf,
    write_mixture,
    write_split,
)
from bagwood.trees.ranking import Ranks, has_levels
from bagwood.trees.search import TIE, Split, find_split
from bagwood.trees.summary import Summary, summarise
from bagwood.trees.tallies import gather_ranks
from bagwood.trees.workspace import GAP, RANDOM_CUT, Rules, Targets, Workspace


class Harvest(NamedTuple):
    """Room for a batch of trees, laid end to end."""

    nodes: Array
    mixtures: Array
    sizes: Array  # by tree: how many nodes, and how much of `mixtures`
    positions: Array


@inlined
def _fill_bag(work: Workspace, bags: Bags, targets: Targets, member: int) -> int:
    """List the distinct rows of a member's bag. A row drawn twice is one row of twice the weight."""
    draw_bag(bags, member, work.generator, work.counts)
    n_rows = 0
    for row in targets.row_order:
        weight = times_drawn(bags, work.counts, row) * (
            bags.weight_per_draw[row] if len(bags.weight_per_draw) else 1.0
        )
        work.weight_and_target[2 * row], work.weight_and_target[2 * row + 1] = weight, targets.values[row]
        work.bag_rows[unsigned(n_rows)] = row
        n_rows += weight > 0
    return n_rows


@inlined
def _choose_features(work: Workspace, rules: Rules) -> None:
    features = work.features[: len(rules.features)]
    for place in range(len(features)):
        features[place] = rules.features[place]
    draw_features(work.generator, features, rules.features_per_tree)


@inlined
def _may_split(work: Workspace, rules: Rules, node: Summary, depth: int) -> bool:
    is_large = (node.n_rows >= rules.min_split) & (
        node.weight >= 2 * rules.min_leaf_share * work.root_weight[0]
    )
    return is_large & (depth < rules.max_depth) & (not node.is_pure)


@inlined
def _answer(
    work: Workspace, targets: Targets, node: Summary, mixtures: Array, used: int
) -> tuple[float, int]:
    """A leaf's answer as `nodes.py` lays it out, and how much of `mixtures` is then used."""
    if targets.n_classes == 0:
        return node.mean * targets.unit, used
    if len(targets.outputs):
        return write_mixture(work.column_means, 1.0, mixtures, used)
    if node.is_pure:
        return np.float64(work.channels[0].label), used
    if targets.n_classes == 2:
        return work.channels[1].mean, used
    mixtures[used] = node.n_scored
    for i in range(node.n_scored):
        mixtures[used + 1 + 2 * i] = work.channels[i].label
        mixtures[used + 2 + 2 * i] = work.channels[i].total / node.weight
    return -1.0 - used, used + 1 + 2 * node.n_scored


@inlined
def _partition(work: Workspace, split: Split, start: int, n_rows: int) -> tuple[int, int, int]:
    """Move the left rows to the front of the node's range, keeping each side's order.

    Gives their number, and the nearest value on each side of the cut as rank << 32 | row.
    """
    # Adding 1 wraps a gap round from the largest rank to the smallest.
    wrap, n_left = np.uint32(split.gaps_left), 0
    below, above = repeat(unsigned(0)), repeat(unsigned(GAP) << unsigned(32))
    for i in range(whole_lanes(n_rows)):
        ranks = load(work.ranks, i * LANES)
        labelled = convert(ranks, np.uint64) << 32 | convert(load(work.rows, i * LANES), np.uint64)
        below = where(ranks <= split.rank, max(below, labelled), below)
        above = where(ranks <= split.rank, above, min(above, labelled))
        n_left += count((ranks + wrap <= split.rank + wrap) & (counting_from(i * LANES) < n_rows))
    left, right = signed(start), signed(start + n_left)
    for i in range(n_rows):
        goes_left = np.uint32(work.ranks[i] + wrap) <= split.rank + wrap
        work.bag_rows[unsigned(where(goes_left, left, right))] = work.rows[i]
        left, right = left + goes_left, right + 1 - goes_left
    return n_left, largest(below), smallest(above)


@inlined
def _threshold(split: Split, rules: Rules, is_categorical: bool, below: int, above: int) -> float:
    half = unsigned(32)
    if above >> half == unsigned(GAP):
        return np.inf
    if rules.cuts == RANDOM_CUT:
        return split.threshold
    if is_categorical:
        return ((below >> half) + (above >> half)) / 2 + 1
    # Looking the two values up now would stall on memory. `place_thresholds` does it later.
    return unsigned(below << half | unsigned(np.uint32(above))).view(np.float64)


@inlined
def _push(work: Workspace, place: int, node: int, start: int, stop: int, depth: int, n_constant: int) -> None:
    waiting = work.pending[unsigned(place)]
    waiting.node, waiting.start, waiting.stop, waiting.depth, waiting.n_constant = (
        node,
        start,
        stop,
        depth,
        n_constant,
    )


@kernel
def grow_trees(
    work: Workspace,
    table: Ranks,
    targets: Targets,
    bags: Bags,
    rules: Rules,
    first_member: int,
    harvest: Harvest,
    stop: Array,
) -> None:
    """Grow a tree for each row of `harvest.sizes`. Gives up as soon as `stop[0]` is set."""
    nodes, mixtures = harvest.nodes, harvest.mixtures
    for tree in range(len(harvest.sizes)):
        _push(work, 0, 0, 0, _fill_bag(work, bags, targets, first_member + tree), 0, 0)
        _choose_features(work, rules)
        for level in range(len(work.positions)):
            work.positions[level] = 0
        n_pending, n_nodes, mixtures_used = 1, 1, 0
        while n_pending > 0 and not stop[0]:
            n_pending -= 1
            waiting = work.pending[unsigned(n_pending)]
            index, start, end, depth = (
                waiting.node,
                signed(waiting.start),
                signed(waiting.stop),
                waiting.depth,
            )
            if (end - start == 1) & (len(targets.outputs) == 0):
                row = work.bag_rows[unsigned(start)]
                write_leaf(
                    nodes[index],
                    work.weight_and_target[2 * row + 1] * targets.unit,
                    work.weight_and_target[2 * row],
                )
                continue
            node = summarise(work, targets, rules, start, end - start)
            if depth == 0:
                work.root_weight[0] = node.weight
            if _may_split(work, rules, node, depth):
                if depth == 0:
                    order_all_levels(work, table, node, rules)
                split, n_constant = find_split(work, table, node, rules, signed(waiting.n_constant))
                if split.feature >= 0:
                    gather_ranks(work, table, node, split.feature, False)
                    n_left, below, above = _partition(work, split, start, node.n_rows)
                    is_categorical = has_levels(table, split.feature)
                    flags = CATEGORICAL * is_categorical + GAPS_GO_RIGHT * (not split.gaps_left)
                    threshold = _threshold(split, rules, is_categorical, below, above)
                    write_split(nodes[index], n_nodes - index, split.feature, flags, threshold)
                    _push(work, n_pending, n_nodes + 1, start + n_left, end, depth + 1, n_constant)
                    _push(work, n_pending + 1, n_nodes, start, start + n_left, depth + 1, n_constant)
                    n_pending, n_nodes = n_pending + 2, n_nodes + 2
                    continue
            answer, mixtures_used = _answer(work, targets, node, mixtures, mixtures_used)
            write_leaf(nodes[index], answer, node.weight)
        if stop[0]:
            return
        harvest.sizes[tree, 0], harvest.sizes[tree, 1] = n_nodes, mixtures_used
        for level in range(harvest.positions.shape[1]):
            harvest.positions[tree, level] = work.positions[level]
        nodes, mixtures = nodes[n_nodes:], mixtures[mixtures_used:]


@kernel
def choose_ordering_channels(
    work: Workspace, table: Ranks, targets: Targets, bags: Bags, rules: Rules, chosen: Array
) -> None:
    """For each categorical column of a single tree, the class whose order gives the best first cut.

    `rules` must allow one feature a tree.
    """
    root = summarise(work, targets, rules, 0, _fill_bag(work, bags, targets, 0))
    work.root_weight[0] = root.weight
    for feature in range(len(chosen)):
        if has_levels(table, feature) and not root.is_pure:
            work.features[0], best_gain = feature, -np.inf
            for channel_number in range(root.n_scored):
                order_levels(work, table, root, feature, channel_number, rules.mix_level_orders, BY_TARGET)
                split = find_split(work, table, root, rules, signed(0))[0]
                # Two orders often give the same cut. Rounding must not choose between them.
                if split.gain * (1 - TIE) > best_gain:
                    chosen[feature], best_gain = channel_number, split.gain


@kernel
def place_thresholds(nodes: Array, matrix: Matrix) -> None:
    """Replace each pair of rows that the grower left in a split by the midpoint of their values."""
    for node in nodes:
        if node.step > 0 and not node.test & CATEGORICAL and node.value != np.inf:
            rows, feature = signed(np.float64(node.value).view(np.int64)), node.test >> FLAG_BITS
            below, above = (
                np.float64(cell(matrix, rows >> 32, feature)),
                np.float64(cell(matrix, rows & GAP, feature)),
            )
            node.value = threshold_between(below, above)
