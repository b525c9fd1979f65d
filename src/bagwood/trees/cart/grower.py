"""Grow CART trees, depth first (Breiman et al. 1984). One grower serves classes, numbers and survival.

A node owns a range of `work.bag_rows`, and waits on a stack until it is made a leaf or split.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel, overridable
from bagwood.sampling import Bags, draw_bag, draw_features, times_drawn
from bagwood.trees.cart.categorical import BY_TARGET, begin_tree, order_levels
from bagwood.trees.cart.fast.cache_blocking import choose_data, has_cache_block
from bagwood.trees.cart.fast.pre_pruning import admit_split, is_within_budget
from bagwood.trees.cart.fast.single_row import try_single_row
from bagwood.trees.cart.fast.two_rows import try_two_rows
from bagwood.trees.cart.node_stats import NodeStats, compute_node_stats
from bagwood.trees.cart.params import CartParams
from bagwood.trees.cart.partition import partition_rows
from bagwood.trees.cart.split import TIE, is_found, no_split
from bagwood.trees.cart.splitter import find_split
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.thresholds import record_split
from bagwood.trees.cart.workspace import DRAW_BITS, TOP_PRIORITY, CartData, CartWorkspace, Record, RowData
from bagwood.trees.format.leaves import (
    NUMBER,
    PROBABILITY,
    close_vector,
    pure_leaf_value,
    write_entry,
    write_leaf_vector,
)
from bagwood.trees.format.nodes import write_leaf
from bagwood.trees.ranks.table import has_levels


class CartBuffer(NamedTuple):
    """Room for a batch of trees, laid end to end."""

    nodes: Array
    leaf_vectors: Array
    sizes: Array  # (n_trees, 2): how many nodes, and how much of `leaf_vectors`
    positions: Array  # as in `Trees`


@kernel
def grow_trees(
    work: CartWorkspace,
    whole: CartData,
    block: CartData,
    targets: Targets,
    bags: Bags,
    params: CartParams,
    first_member: int,
    buffer: CartBuffer,
    stop: Array,
) -> None:
    """Grow a tree for each row of `buffer.sizes`. Gives up as soon as `stop[0]` is set."""
    tree = work.tree
    data = whole
    nodes = buffer.nodes
    leaf_vectors = buffer.leaf_vectors
    for number in range(len(buffer.sizes)):
        n_rows = _draw_rows(work, bags, targets, first_member + number)
        _draw_tree_features(work.generator, work.features, params)
        _push_root(tree, work.stack, n_rows)
        while tree.n_pending > 0:
            if stop[0]:
                return
            pending = _pop(tree, work.stack)
            if has_cache_block(block.row_data):
                data = choose_data(work, whole, block, pending)
            _grow_node(work, data, targets, params, pending, nodes, leaf_vectors)
        _store_tree(tree, work.positions, buffer, number)
        nodes = nodes[tree.n_nodes :]
        leaf_vectors = leaf_vectors[tree.vectors_used :]


@inlined
def _grow_node(
    work: CartWorkspace,
    data: CartData,
    targets: Targets,
    params: CartParams,
    pending: Record,
    nodes: Array,
    leaf_vectors: Array,
) -> None:
    """Split a node and push its children, or make it a leaf."""
    if try_single_row(work, data.row_data, targets, pending, nodes):
        return
    if try_two_rows(work, data, targets, params, pending, nodes):
        return
    node = compute_node_stats(
        work, data.row_data, targets, params, signed(pending.start), signed(pending.stop)
    )
    if pending.depth == 0:
        work.tree.root_weight = node.weight
    split = no_split()
    if _may_split(work.tree, params, pending, node) and is_within_budget(work.budget, pending):
        if pending.depth == 0:
            begin_tree(work, data.table, node, params)
        split, pending.n_constant = find_split(work, data.table, node, params, signed(pending.n_constant))
    if is_found(split) and admit_split(work.shortcuts, work.budget, params, pending, node, split.gain):
        middle, below, above = partition_rows(work, data.table, node, split, signed(pending.start))
        left = record_split(work.tree, nodes, pending, data, params.cut_strategy, split, below, above)
        pass_bounds_down(work, data.row_data, pending, split.feature, left, middle, above)
        _push_children(work.tree, work.stack, pending, left, middle)
    else:
        value, work.tree.vectors_used = _leaf_value(work, targets, node, leaf_vectors)
        write_leaf(nodes[pending.index], value, node.weight)


@inlined
def _may_split(tree: Record, params: CartParams, pending: Record, node: NodeStats) -> bool:
    """The stopping rules."""
    is_shallow = pending.depth < params.max_depth
    has_rows = node.n_rows >= params.min_split
    has_weight = node.weight >= 2 * params.min_leaf_fraction * tree.root_weight
    return is_shallow & has_rows & has_weight & (not node.is_pure)


@overridable
def pass_bounds_down(
    work: CartWorkspace, row_data: RowData, parent: Record, feature: int, left: int, middle: int, above: int
) -> None:
    """Only under monotone constraints do a split's children have bounds. monotone/search.py gives those."""


@inlined
def _leaf_value(
    work: CartWorkspace, targets: Targets, node: NodeStats, leaf_vectors: Array
) -> tuple[float, int]:
    """The weighted mean of the node's targets, and how much of `leaf_vectors` is then used."""
    used = work.tree.vectors_used
    if targets.leaf_kind == NUMBER:
        return node.mean * targets.scale, used
    if not node.by_class:
        return write_leaf_vector(work.column_means, 1.0, leaf_vectors, used)
    if node.is_pure:
        return pure_leaf_value(signed(work.channels[0].label)), used
    if targets.leaf_kind == PROBABILITY:
        return work.channels[1].mean, used
    for entry in range(node.stop_scored):
        channel = work.channels[entry]
        write_entry(leaf_vectors, used, entry, signed(channel.label), channel.total / node.weight)
    return close_vector(leaf_vectors, used, node.stop_scored)


@inlined
def _draw_rows(work: CartWorkspace, bags: Bags, targets: Targets, member: int) -> int:
    """List and count the distinct rows of a member's bag. A row drawn twice is one of twice the weight."""
    draw_bag(bags, member, work.generator, work.counts)
    n_rows = 0
    for label in range(len(targets.class_starts) - 1):
        for row in targets.row_order[targets.class_starts[label] : targets.class_starts[label + 1]]:
            n_draws = times_drawn(bags, work.counts, row)
            has_weight = len(bags.weight_per_draw) == 0 or bags.weight_per_draw[row] > 0
            work.tags[row] = label << DRAW_BITS | n_draws
            # Branch-free: an out-of-bag row is overwritten by the next row.
            work.bag_rows[unsigned(n_rows)] = row
            n_rows += (n_draws > 0) & has_weight
    return n_rows


@inlined
def _draw_tree_features(generator: Array, features: Array, params: CartParams) -> None:
    """Put the features that this tree may use at the front of `features`."""
    for place in range(len(params.features)):
        features[place] = params.features[place]
    draw_features(generator, features[: len(params.features)], params.features_per_tree)


@inlined
def _push_root(tree: Record, stack: Array, n_rows: int) -> None:
    root = stack[0]
    root.index = 0
    root.start, root.stop = 0, n_rows
    root.depth = 0
    root.n_constant = 0
    root.priority = TOP_PRIORITY
    root.is_in_block = False
    tree.n_pending = 1
    tree.n_nodes = 1
    tree.vectors_used = 0


@inlined
def _pop(tree: Record, stack: Array) -> Record:
    """The top of the stack. It is valid until the next push."""
    tree.n_pending -= 1
    return stack[unsigned(tree.n_pending)]


@inlined
def _push_children(tree: Record, stack: Array, parent: Record, left: int, middle: int) -> None:
    """The left child goes on top. The right is written last, since it overwrites the parent."""
    _write_child(stack[unsigned(tree.n_pending + 1)], parent, left, signed(parent.start), middle)
    _write_child(stack[unsigned(tree.n_pending)], parent, left + 1, middle, signed(parent.stop))
    tree.n_pending += 2


@inlined
def _write_child(child: Record, parent: Record, index: int, start: int, stop: int) -> None:
    child.index = index
    child.start, child.stop = start, stop
    child.depth = parent.depth + 1
    child.n_constant = parent.n_constant
    child.priority = parent.priority
    child.is_in_block = parent.is_in_block


@inlined
def _store_tree(tree: Record, positions: Array, buffer: CartBuffer, number: int) -> None:
    """Note a tree's size, and move its order of levels into the buffer. Its nodes are there already."""
    buffer.sizes[number, 0] = tree.n_nodes
    buffer.sizes[number, 1] = tree.vectors_used
    for level in range(buffer.positions.shape[1]):
        buffer.positions[number, level] = positions[level]
        positions[level] = 0


@kernel
def choose_ordering_channels(
    work: CartWorkspace, whole: CartData, targets: Targets, bags: Bags, params: CartParams, chosen: Array
) -> None:
    """For each categorical feature of a single tree, choose the channel whose order gives the best root.

    `params` must allow one feature a tree.
    """
    n_rows = _draw_rows(work, bags, targets, 0)
    root = compute_node_stats(work, whole.row_data, targets, params, 0, n_rows)
    if root.is_pure:
        return
    work.tree.root_weight = root.weight
    for feature in range(len(chosen)):
        if not has_levels(whole.table, feature):
            continue
        work.features[0] = feature
        best_gain = -np.inf
        for channel_number in range(root.stop_scored):
            order_levels(work, whole.table, root, feature, channel_number, params.mix_level_orders, BY_TARGET)
            split, _ = find_split(work, whole.table, root, params, 0)
            # Two orders often give the same cut. Rounding must not choose between them.
            if split.gain * (1 - TIE) > best_gain:
                best_gain = split.gain
                chosen[feature] = channel_number
    for level in range(len(work.positions)):
        work.positions[level] = 0  # A tree starts with no level in order.
