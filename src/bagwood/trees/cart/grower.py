"""Grow CART trees, depth first. One grower serves classes and numbers, a tree and a forest."""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, low_half, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import (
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
from bagwood.trees.cart.categorical import BY_TARGET, order_all_levels, order_levels
from bagwood.trees.cart.fast.cache_blocking import CacheBlock, fill_block
from bagwood.trees.cart.fast.deferred_thresholds import name_table_rows, record_split
from bagwood.trees.cart.fast.pre_pruning import can_afford, grade_of, spend, start_budget
from bagwood.trees.cart.fast.two_rows import is_plain_pair, pair_split, part_pair
from bagwood.trees.cart.histograms import gather_ranks
from bagwood.trees.cart.node_stats import NodeStats, compute_node_stats, target_of, weight_of
from bagwood.trees.cart.params import RANDOM_CUT, CartParams
from bagwood.trees.cart.split import TIE, Split
from bagwood.trees.cart.splitter import find_split
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.workspace import DRAW_BITS, GAP, TOP_GRADE, CartWorkspace, RowData
from bagwood.trees.format.leaves import write_leaf_vector
from bagwood.trees.format.nodes import write_leaf
from bagwood.trees.ranks.table import Ranks, has_levels


class TreeBuffer(NamedTuple):
    """Room for a batch of trees, laid end to end."""

    nodes: Array
    leaf_vectors: Array
    sizes: Array  # by tree: how many nodes, and how much of `leaf_vectors`
    positions: Array


class _Tree(NamedTuple):
    """The tree being grown."""

    nodes: Array
    leaf_vectors: Array
    n_pending: int
    n_nodes: int
    mixtures_used: int


@inlined
def _fill_bag(work: CartWorkspace, bags: Bags, targets: Targets, member: int) -> int:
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
def _choose_features(work: CartWorkspace, params: CartParams) -> None:
    features = work.features[: len(params.features)]
    for place in range(len(features)):
        features[place] = params.features[place]
    draw_features(work.generator, features, params.features_per_tree)


@inlined
def _may_split(work: CartWorkspace, params: CartParams, node: NodeStats, depth: int) -> bool:
    is_large = (node.n_rows >= params.min_split) & (
        node.weight >= 2 * params.min_leaf_fraction * work.root_weight[0]
    )
    return is_large & (depth < params.max_depth) & (not node.is_pure)


@inlined
def _answer(
    work: CartWorkspace, targets: Targets, node: NodeStats, leaf_vectors: Array, used: int
) -> tuple[float, int]:
    """A leaf's answer as `nodes.py` lays it out, and how much of `leaf_vectors` is then used."""
    if targets.n_classes == 0:
        return node.mean * targets.scale, used
    if len(targets.outputs):
        return write_leaf_vector(work.column_means, 1.0, leaf_vectors, used)
    if node.is_pure:
        return np.float64(work.channels[0].label), used
    if targets.n_classes == 2:
        return work.channels[1].mean, used
    leaf_vectors[used] = node.n_scored
    for i in range(node.n_scored):
        leaf_vectors[used + 1 + 2 * i] = work.channels[i].label
        leaf_vectors[used + 2 + 2 * i] = work.channels[i].total / node.weight
    return -1.0 - used, used + 1 + 2 * node.n_scored


@inlined
def _partition(work: CartWorkspace, split: Split, start: int, n_rows: int) -> tuple[int, int, int]:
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
    work: CartWorkspace, place: int, node: int, start: int, stop: int, depth: int, n_constant: int, grade: int
) -> None:
    waiting = work.pending[unsigned(place)]
    waiting.node = node
    waiting.start = start
    waiting.stop = stop
    waiting.depth = depth
    waiting.n_constant = n_constant
    waiting.grade = grade


@inlined
def _write_single_row(leaf: Any, sample: RowData, targets: Targets, row: int) -> None:
    write_leaf(leaf, target_of(sample, row) * targets.scale, weight_of(sample, row))


@inlined
def _grow_node(
    work: CartWorkspace, table: Ranks, sample: RowData, targets: Targets, params: CartParams, tree: _Tree
) -> _Tree:
    """Make the last waiting node a leaf, or split it and let its children wait."""
    nodes, leaf_vectors, n_pending, n_nodes, mixtures_used = tree
    waiting = work.pending[unsigned(n_pending - 1)]
    index, depth, start, end = waiting.node, waiting.depth, signed(waiting.start), signed(waiting.stop)
    if (end - start == 1) & (len(targets.outputs) == 0):
        _write_single_row(nodes[index], sample, targets, work.bag_rows[unsigned(start)])
        return _Tree(nodes, leaf_vectors, n_pending - 1, n_nodes, mixtures_used)
    is_pair = end - start == 2 and is_plain_pair(work, table, sample, targets, params, start, depth)
    if is_pair:
        feature, below, above = part_pair(work, table, params, start, signed(waiting.n_constant))
        if feature >= 0:
            split = pair_split(work, table, sample, params, feature, below, above)
            record_split(nodes[index], n_nodes - index, table, params, split, below, above)
            _write_single_row(nodes[n_nodes], sample, targets, low_half(below))
            _write_single_row(nodes[n_nodes + 1], sample, targets, low_half(above))
            return _Tree(nodes, leaf_vectors, n_pending - 1, n_nodes + 2, mixtures_used)
    node = compute_node_stats(work, sample, targets, params, start, end - start)
    if depth == 0:
        work.root_weight[0] = node.weight
        start_budget(work, params, node)
    if not is_pair and _may_split(work, params, node, depth) and can_afford(work, signed(waiting.grade)):
        if depth == 0:
            order_all_levels(work, table, node, params)
        split, n_constant = find_split(work, table, node, params, signed(waiting.n_constant))
        grade = grade_of(params, node, split.gain, waiting.grade)
        if split.feature >= 0 and can_afford(work, grade):
            spend(work, params, grade)
            gather_ranks(work, table, node, split.feature, False)
            n_left, below, above = _partition(work, split, start, node.n_rows)
            record_split(nodes[index], n_nodes - index, table, params, split, below, above)
            _push(work, n_pending - 1, n_nodes + 1, start + n_left, end, depth + 1, n_constant, grade)
            _push(work, n_pending, n_nodes, start, start + n_left, depth + 1, n_constant, grade)
            return _Tree(nodes, leaf_vectors, n_pending + 1, n_nodes + 2, mixtures_used)
    answer, mixtures_used = _answer(work, targets, node, leaf_vectors, mixtures_used)
    write_leaf(nodes[index], answer, node.weight)
    return _Tree(nodes, leaf_vectors, n_pending - 1, n_nodes, mixtures_used)


@kernel
def grow_trees(
    work: CartWorkspace,
    whole: CacheBlock,
    block: CacheBlock,
    targets: Targets,
    bags: Bags,
    params: CartParams,
    first_member: int,
    harvest: TreeBuffer,
    stop: Array,
) -> None:
    """Grow a tree for each row of `harvest.sizes`. Gives up as soon as `stop[0]` is set."""
    nodes, leaf_vectors = harvest.nodes, harvest.leaf_vectors
    for number in range(len(harvest.sizes)):
        _push(work, 0, 0, 0, _fill_bag(work, bags, targets, first_member + number), 0, 0, TOP_GRADE)
        _choose_features(work, params)
        for level in range(len(work.positions)):
            work.positions[level] = 0
        tree = _Tree(nodes, leaf_vectors, signed(1), signed(1), signed(0))
        while tree.n_pending > 0 and not stop[0]:
            waiting, n_others = work.pending[tree.n_pending - 1], tree.n_pending - 1
            top, first_below, start, end = waiting.node, tree.n_nodes, waiting.start, waiting.stop
            fits = end - start <= block.most_rows
            if fits:
                fill_block(block, whole.table, whole.sample, work, signed(start), signed(end))
            source = block if fits else whole
            # Grow the whole subtree, unless its top is to be split for the parts to fit the block.
            while tree.n_pending > n_others and not stop[0]:
                tree = _grow_node(work, source.table, source.sample, targets, params, tree)
                if block.most_rows and not fits:
                    break
            if fits and params.cuts != RANDOM_CUT and not stop[0]:
                name_table_rows(nodes[top : top + 1], block.sample)
                name_table_rows(nodes[first_below : tree.n_nodes], block.sample)
        if stop[0]:
            return
        harvest.sizes[number, 0], harvest.sizes[number, 1] = tree.n_nodes, tree.mixtures_used
        for level in range(harvest.positions.shape[1]):
            harvest.positions[number, level] = work.positions[level]
        nodes, leaf_vectors = nodes[tree.n_nodes :], leaf_vectors[tree.mixtures_used :]


@kernel
def choose_ordering_channels(
    work: CartWorkspace, whole: CacheBlock, targets: Targets, bags: Bags, params: CartParams, chosen: Array
) -> None:
    """For each categorical column of a single tree, the class whose order gives the best first cut.

    `params` must allow one feature a tree.
    """
    table, n_rows = whole.table, _fill_bag(work, bags, targets, 0)
    root = compute_node_stats(work, whole.sample, targets, params, 0, n_rows)
    work.root_weight[0] = root.weight
    for feature in range(len(chosen)):
        if has_levels(table, feature) and not root.is_pure:
            work.features[0], best_gain = feature, -np.inf
            for channel_number in range(root.n_scored):
                order_levels(work, table, root, feature, channel_number, params.mix_level_orders, BY_TARGET)
                split = find_split(work, table, root, params, signed(0))[0]
                # Two orders often give the same cut. Rounding must not choose between them.
                if split.gain * (1 - TIE) > best_gain:
                    chosen[feature], best_gain = channel_number, split.gain
