"""What one thread decides between the steps that all of them share. Trees grow best leaf first."""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.random import start_generator
from bagwood.trees.boosting.feature_bundling import Features
from bagwood.trees.boosting.histograms import count_in, hessian_in, scale_to_bits
from bagwood.trees.boosting.splitter import choose_feature, may_split
from bagwood.trees.boosting.workspace import SPARE_SLOTS, BoostedTree, BoostingParams, BoostingSearch, Shards
from bagwood.trees.format.nodes import CATEGORICAL, MISSING_GOES_RIGHT, write_leaf, write_split


class BoostedTreeBuffer(NamedTuple):
    """Room for the trees of some rounds, or of part of one. A split's value is still a position."""

    nodes: Array  # by tree and node
    sizes: Array
    gains: Array  # by tree and node
    positions: Array  # by tree and level
    losses: Array  # by whole round, the sum over held-out rows


@inlined
def _take_slot(tree: BoostedTree, plan: Any, spare: int) -> int:
    if SPARE_SLOTS + plan.n_slots == len(tree.histograms):
        return spare
    plan.n_slots += 1
    return SPARE_SLOTS + plan.n_slots - 1


@inlined
def begin_tree(plan: Any, params: BoostingParams, gradient_sum: float, hessian_sum: float) -> None:
    plan.gradient_scale = scale_to_bits(gradient_sum, 62)
    plan.hessian_scale = scale_to_bits(hessian_sum, 62 - plan.count_bits)
    plan.l2, plan.min_hessian = params.l2 * plan.hessian_scale, params.min_hessian * plan.hessian_scale
    plan.parent, plan.small, plan.large = -1, 0, -1
    plan.n_nodes, plan.n_queued, plan.n_slots, plan.searches, plan.subtracts = 1, 0, 0, True, False


@inlined
def restart_draws(search: BoostingSearch, params: BoostingParams, tree_number: int) -> None:
    start_generator(search.generator, params.seed, tree_number)
    for feature in range(len(search.features)):
        search.features[feature] = feature


@inlined
def make_root(tree: BoostedTree, shards: Shards, params: BoostingParams, plan: Any) -> None:
    root = tree.nodes[0]
    root.gradient = root.mass = root.depth = root.child = 0
    for shard in range(len(shards.sums)):
        root.gradient += shards.sums[shard, 0]
        root.mass += shards.sums[shard, 1]
    root.slot, plan.searches = _take_slot(tree, plan, 0), may_split(root, params, plan)


@inlined
def _enqueue(tree: BoostedTree, plan: Any, index: int) -> None:
    place, plan.n_queued = plan.n_queued, plan.n_queued + 1
    while place and tree.cuts[tree.queue[(place - 1) >> 1]].gain < tree.cuts[index].gain:
        tree.queue[place], place = tree.queue[(place - 1) >> 1], (place - 1) >> 1
    tree.queue[place] = index


@inlined
def _dequeue(tree: BoostedTree, plan: Any) -> int:
    plan.n_queued -= 1
    queue, cuts = tree.queue, tree.cuts
    best, last, place, below = queue[0], queue[plan.n_queued], 0, 1
    while below < plan.n_queued:
        below += below + 1 < plan.n_queued and cuts[queue[below + 1]].gain > cuts[queue[below]].gain
        if cuts[queue[below]].gain <= cuts[last].gain:
            break
        queue[place], place, below = queue[below], below, 2 * below + 1
    queue[place] = last
    return best


@inlined
def queue_children(tree: BoostedTree, search: BoostingSearch, params: BoostingParams, plan: Any) -> None:
    """Give each node that was just searched its best cut, and a place in the queue."""
    for side in range(1 + (plan.large > 0)):
        index = plan.large if side else plan.small
        if may_split(tree.nodes[index], params, plan):
            feature = choose_feature(search, side, params.features_per_node)
            if feature >= 0:
                tree.cuts[index] = search.candidates[feature, side]
                tree.cuts[index].feature = feature
                _enqueue(tree, plan, index)


@inlined
def split_best_leaf(tree: BoostedTree, params: BoostingParams, plan: Any, hessian_is_weight: bool) -> None:
    plan.parent, first = _dequeue(tree, plan), plan.n_nodes
    parent = tree.nodes[plan.parent]
    cut = tree.cuts[plan.parent]
    left = tree.nodes[first]
    right = tree.nodes[first + 1]
    parent.child, plan.n_nodes = first, first + 2
    left.gradient, right.gradient = cut.gradient, parent.gradient - cut.gradient
    left.mass, right.mass = cut.mass, parent.mass - cut.mass
    left.depth = right.depth = parent.depth + 1
    left.child = right.child = 0
    right_is_larger = count_in(right.mass, plan) > count_in(left.mass, plan)
    if cut.gaps_right < 0:
        right_is_heavier = hessian_in(right.mass, plan) > hessian_in(left.mass, plan)
        cut.gaps_right = right_is_heavier if hessian_is_weight else right_is_larger
    plan.small, plan.large = first + 1 - right_is_larger, first + right_is_larger
    plan.searches = plan.n_nodes < len(tree.nodes) and may_split(tree.nodes[plan.large], params, plan)
    plan.subtracts = parent.slot >= SPARE_SLOTS
    if plan.searches:
        tree.nodes[plan.small].slot = _take_slot(tree, plan, 0)
        tree.nodes[plan.large].slot = parent.slot if plan.subtracts else 1


@inlined
def harvest_tree(tree: BoostedTree, features: Features, plan: Any, harvest: BoostedTreeBuffer) -> None:
    nodes, positions = harvest.nodes[plan.n_trees], harvest.positions[plan.n_trees]
    for index in range(plan.n_nodes):
        node, cut = tree.nodes[index], tree.cuts[index]
        if node.child == 0:
            write_leaf(nodes[index], node.value, node.weight)
            continue
        feature = features.records[cut.feature]
        flags = CATEGORICAL * feature.is_categorical + MISSING_GOES_RIGHT * cut.gaps_right
        position = np.inf if cut.position == feature.n_bins - 1 else cut.position + 0.5
        write_split(nodes[index], node.child - index, cut.feature, flags, position)
        harvest.gains[plan.n_trees, index] = (
            cut.gain / plan.gradient_scale * plan.hessian_scale / plan.gradient_scale
        )
    for level in range(len(positions)):
        positions[level] = tree.positions[signed(features.level_places[level])]
    harvest.sizes[plan.n_trees] = plan.n_nodes
    plan.n_trees += 1
