"""Grow CART trees, depth first. One grower serves classes and numbers, a tree and a forest."""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel, low_half, signed, unsigned
from bagwood.runtime.lanes import (
    LANES,
    compress,
    convert,
    count,
    counting_from,
    largest,
    load,
    repeat,
    smallest,
    store,
    where,
    whole_lanes,
)
from bagwood.sampling import Bags, draw_bag, draw_features, times_drawn
from bagwood.trees.blocks import Block, fill_block
from bagwood.trees.budget import can_afford, grade_of, spend, start_budget
from bagwood.trees.levels import BY_TARGET, order_all_levels, order_levels
from bagwood.trees.nodes import write_leaf, write_mixture
from bagwood.trees.pairs import is_plain_pair, pair_split, part_pair
from bagwood.trees.ranking import Ranks, has_levels
from bagwood.trees.search import find_split
from bagwood.trees.splits import TIE, Split
from bagwood.trees.summary import Summary, summarise, target_of, weight_of
from bagwood.trees.tallies import gather_ranks
from bagwood.trees.thresholds import name_table_rows, record_split
from bagwood.trees.workspace import DRAW_BITS, GAP, RANDOM_CUT, TOP_GRADE, Rules, Sample, Targets, Workspace


class Harvest(NamedTuple):
    """Room for a batch of trees, laid end to end."""

    nodes: Array
    mixtures: Array
    sizes: Array  # by tree: how many nodes, and how much of `mixtures`
    positions: Array


class _Tree(NamedTuple):
    """The tree being grown."""

    nodes: Array
    mixtures: Array
    n_pending: int
    n_nodes: int
    mixtures_used: int


@inlined
def _fill_bag(work: Workspace, bags: Bags, targets: Targets, member: int) -> int:
    """List the distinct rows of a member's bag. A row drawn twice is one row of twice the weight."""
    draw_bag(bags, member, work.generator, work.counts)
    n_rows = 0
    for label in range(len(targets.class_starts) - 1):
        for row in targets.row_order[targets.class_starts[label] : targets.class_starts[label + 1]]:
            n_draws = times_drawn(bags, work.counts, row)
            work.tags[row], work.bag_rows[unsigned(n_rows)] = label << DRAW_BITS | n_draws, row
            n_rows += (n_draws > 0) & (len(bags.weight_per_draw) == 0 or bags.weight_per_draw[row] > 0)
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
    wrap, n_left, n_right = np.uint32(split.gaps_left), 0, 0
    below, above = repeat(unsigned(0)), repeat(unsigned(GAP) << unsigned(32))
    neighbours = load(work.bag_rows, start + n_rows)  # whole lanes are written, and may spill on these
    for i in range(whole_lanes(n_rows)):
        ranks, rows = load(work.ranks, i * LANES), load(work.rows, i * LANES)
        labelled = convert(ranks, np.uint64) << 32 | convert(rows, np.uint64)
        below = where(ranks <= split.rank, max(below, labelled), below)
        above = where(ranks <= split.rank, above, min(above, labelled))
        goes_left = (ranks + wrap <= split.rank + wrap) & (counting_from(i * LANES) < n_rows)
        store(work.bag_rows, start + n_left, compress(goes_left, rows))
        n_left += count(goes_left)
    for i in range(whole_lanes(n_rows)):
        goes_right = load(work.ranks, i * LANES) + wrap > split.rank + wrap
        store(work.bag_rows, start + n_left + n_right, compress(goes_right, load(work.rows, i * LANES)))
        n_right += count(goes_right)
    store(work.bag_rows, start + n_rows, neighbours)
    return n_left, largest(below), smallest(above)


@inlined
def _push(
    work: Workspace, place: int, node: int, start: int, stop: int, depth: int, n_constant: int, grade: int
) -> None:
    waiting = work.pending[unsigned(place)]
    waiting.node = node
    waiting.start = start
    waiting.stop = stop
    waiting.depth = depth
    waiting.n_constant = n_constant
    waiting.grade = grade


@inlined
def _write_single_row(leaf: Any, sample: Sample, targets: Targets, row: int) -> None:
    write_leaf(leaf, target_of(sample, row) * targets.unit, weight_of(sample, row))


@inlined
def _grow_node(
    work: Workspace, table: Ranks, sample: Sample, targets: Targets, rules: Rules, tree: _Tree
) -> _Tree:
    """Make the last waiting node a leaf, or split it and let its children wait."""
    nodes, mixtures, n_pending, n_nodes, mixtures_used = tree
    waiting = work.pending[unsigned(n_pending - 1)]
    index, depth, start, end = waiting.node, waiting.depth, signed(waiting.start), signed(waiting.stop)
    if (end - start == 1) & (len(targets.outputs) == 0):
        _write_single_row(nodes[index], sample, targets, work.bag_rows[unsigned(start)])
        return _Tree(nodes, mixtures, n_pending - 1, n_nodes, mixtures_used)
    is_pair = end - start == 2 and is_plain_pair(work, table, sample, targets, rules, start, depth)
    if is_pair:
        feature, below, above = part_pair(work, table, rules, start, signed(waiting.n_constant))
        if feature >= 0:
            split = pair_split(work, table, sample, rules, feature, below, above)
            record_split(nodes[index], n_nodes - index, table, rules, split, below, above)
            _write_single_row(nodes[n_nodes], sample, targets, low_half(below))
            _write_single_row(nodes[n_nodes + 1], sample, targets, low_half(above))
            return _Tree(nodes, mixtures, n_pending - 1, n_nodes + 2, mixtures_used)
    node = summarise(work, sample, targets, rules, start, end - start)
    if depth == 0:
        work.root_weight[0] = node.weight
        start_budget(work, rules, node)
    if not is_pair and _may_split(work, rules, node, depth) and can_afford(work, signed(waiting.grade)):
        if depth == 0:
            order_all_levels(work, table, node, rules)
        split, n_constant = find_split(work, table, node, rules, signed(waiting.n_constant))
        grade = grade_of(rules, node, split.gain, waiting.grade)
        if split.feature >= 0 and can_afford(work, grade):
            spend(work, rules, grade)
            gather_ranks(work, table, node, split.feature, False)
            n_left, below, above = _partition(work, split, start, node.n_rows)
            record_split(nodes[index], n_nodes - index, table, rules, split, below, above)
            _push(work, n_pending - 1, n_nodes + 1, start + n_left, end, depth + 1, n_constant, grade)
            _push(work, n_pending, n_nodes, start, start + n_left, depth + 1, n_constant, grade)
            return _Tree(nodes, mixtures, n_pending + 1, n_nodes + 2, mixtures_used)
    answer, mixtures_used = _answer(work, targets, node, mixtures, mixtures_used)
    write_leaf(nodes[index], answer, node.weight)
    return _Tree(nodes, mixtures, n_pending - 1, n_nodes, mixtures_used)


@kernel
def grow_trees(
    work: Workspace,
    whole: Block,
    block: Block,
    targets: Targets,
    bags: Bags,
    rules: Rules,
    first_member: int,
    harvest: Harvest,
    stop: Array,
) -> None:
    """Grow a tree for each row of `harvest.sizes`. Gives up as soon as `stop[0]` is set."""
    nodes, mixtures = harvest.nodes, harvest.mixtures
    for number in range(len(harvest.sizes)):
        _push(work, 0, 0, 0, _fill_bag(work, bags, targets, first_member + number), 0, 0, TOP_GRADE)
        _choose_features(work, rules)
        for level in range(len(work.positions)):
            work.positions[level] = 0
        tree = _Tree(nodes, mixtures, signed(1), signed(1), signed(0))
        while tree.n_pending > 0 and not stop[0]:
            waiting, n_others = work.pending[tree.n_pending - 1], tree.n_pending - 1
            top, first_below, start, end = waiting.node, tree.n_nodes, waiting.start, waiting.stop
            fits = end - start <= block.most_rows
            if fits:
                fill_block(block, whole.table, whole.sample, work, signed(start), signed(end))
            source = block if fits else whole
            # Grow the whole subtree, unless its top is to be split for the parts to fit the block.
            while tree.n_pending > n_others and not stop[0]:
                tree = _grow_node(work, source.table, source.sample, targets, rules, tree)
                if block.most_rows and not fits:
                    break
            if fits and rules.cuts != RANDOM_CUT and not stop[0]:
                name_table_rows(nodes[top : top + 1], block.sample)
                name_table_rows(nodes[first_below : tree.n_nodes], block.sample)
        if stop[0]:
            return
        harvest.sizes[number, 0], harvest.sizes[number, 1] = tree.n_nodes, tree.mixtures_used
        for level in range(harvest.positions.shape[1]):
            harvest.positions[number, level] = work.positions[level]
        nodes, mixtures = nodes[tree.n_nodes :], mixtures[tree.mixtures_used :]


@kernel
def choose_ordering_channels(
    work: Workspace, whole: Block, targets: Targets, bags: Bags, rules: Rules, chosen: Array
) -> None:
    """For each categorical column of a single tree, the class whose order gives the best first cut.

    `rules` must allow one feature a tree.
    """
    table, n_rows = whole.table, _fill_bag(work, bags, targets, 0)
    root = summarise(work, whole.sample, targets, rules, 0, n_rows)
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
