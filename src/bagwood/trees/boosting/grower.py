"""Grow a tree best leaf first.

    begin_tree, make_root
    repeat:
        queue_new_leaves    each takes its best cut, and waits in a queue by gain
        split_best_leaf     until the queue is empty or the tree has `max_leaves`

These decisions read only sums, and one thread makes them. The work on rows comes between them, in the
steps of `scheduler.py`.
"""

import numpy as np

from bagwood.runtime.arrays import Array, signed
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.random import scramble, start_generator
from bagwood.trees.boosting.histograms import PACKED_BITS, SUM_BITS, count_in, hessian_in, scale_to_bits
from bagwood.trees.boosting.leaf_queue import pop_best_leaf, push_leaf
from bagwood.trees.boosting.monotonic import pass_bounds_down, remove_bounds
from bagwood.trees.boosting.records import (
    LEFT,
    NO_CHILD,
    RIGHT,
    UNDECIDED,
    BoostingCut,
    BoostingNode,
    RoundState,
)
from bagwood.trees.boosting.splitter import NO_FEATURE, choose_feature, may_split
from bagwood.trees.boosting.workspace import (
    N_SPARE_SLOTS,
    SPARE_FOR_LARGER,
    SPARE_FOR_SMALLER,
    BoostedTree,
    BoostingParams,
    BoostingSearch,
)


@inlined
def begin_tree(
    search: BoostingSearch,
    params: BoostingParams,
    state: RoundState,
    n_outputs: int,
    gradient_sum: float,
    hessian_sum: float,
) -> None:
    """Start from a lone root. `gradient_sum` is that of the gradients' absolute values."""
    state.gradient_scale = scale_to_bits(gradient_sum, SUM_BITS)
    state.hessian_scale = scale_to_bits(hessian_sum, min(SUM_BITS, PACKED_BITS - state.count_bits))
    # A whole number adds exactly, so cuts that mirror each other tie, whatever the units.
    state.l2 = np.rint(params.l2 * state.hessian_scale)
    state.min_hessian = params.min_hessian * state.hessian_scale
    state.n_nodes = 1
    state.n_queued = 0
    state.n_slots_taken = 0

    state.is_root = True
    state.n_new_leaves = 1
    state.smaller = 0
    state.needs_search = True
    state.subtracts = False
    state.n_summed = 1

    # A tree's draws depend only on its number, and not on what was grown before it.
    start_generator(search.generator, params.seed, state.round * n_outputs + state.output)
    state.origin = signed(scramble(search.generator[0]))
    for feature in range(len(search.features)):
        search.features[feature] = feature


@inlined
def make_root(tree: BoostedTree, root_sums: Array, params: BoostingParams, state: RoundState) -> None:
    """Fill in the root, once every shard has drawn its rows."""
    root: BoostingNode = tree.nodes[0]
    root.gradient = root.packed = 0
    for shard in range(len(root_sums)):
        root.gradient += root_sums[shard, 0]
        root.packed += root_sums[shard, 1]
    root.depth = 0
    root.left_child = NO_CHILD
    remove_bounds(root)
    root.slot = _take_slot(len(tree.histograms), state)
    state.needs_search = may_split(root, params, state)


@inlined
def queue_new_leaves(
    tree: BoostedTree, search: BoostingSearch, params: BoostingParams, state: RoundState
) -> None:
    """Give each leaf that was just searched its best cut, and a place in the queue."""
    for which in range(state.n_new_leaves):
        leaf = state.larger if which else state.smaller
        if not may_split(tree.nodes[leaf], params, state):
            continue
        feature = choose_feature(search, which, params.features_per_node)
        if feature != NO_FEATURE:
            tree.cuts[leaf] = search.candidates[feature, which]
            tree.cuts[leaf].feature = feature
            push_leaf(tree.queue, tree.cuts, state, leaf)


@inlined
def split_best_leaf(
    tree: BoostedTree, features: Array, params: BoostingParams, state: RoundState, hessian_is_weight: bool
) -> None:
    """Give the leaf of greatest gain two children, which become the new leaves."""
    state.parent = pop_best_leaf(tree.queue, tree.cuts, state)
    parent: BoostingNode = tree.nodes[state.parent]
    cut: BoostingCut = tree.cuts[state.parent]
    parent.left_child = state.n_nodes
    state.n_nodes += 2

    left: BoostingNode = tree.nodes[parent.left_child]
    right: BoostingNode = tree.nodes[parent.left_child + 1]
    left.gradient = cut.left_gradient
    left.packed = cut.left_packed
    right.gradient = parent.gradient - left.gradient
    right.packed = parent.packed - left.packed
    left.depth = right.depth = parent.depth + 1
    left.left_child = right.left_child = NO_CHILD
    if params.is_constrained:
        left_step = -left.gradient / (hessian_in(left.packed, state) + state.l2)
        right_step = -right.gradient / (hessian_in(right.packed, state) + state.l2)
        pass_bounds_down(tree.nodes, state.parent, cut, features[cut.feature], left_step, right_step)

    right_is_larger = count_in(right.packed, state) > count_in(left.packed, state)
    if cut.missing_side == UNDECIDED:
        # Missing values follow the greater weight. Where the hessians are not weights, rows stand in.
        right_is_heavier = right_is_larger
        if hessian_is_weight:
            right_is_heavier = hessian_in(right.packed, state) > hessian_in(left.packed, state)
        cut.missing_side = RIGHT if right_is_heavier else LEFT

    state.is_root = False
    state.n_new_leaves = 2
    if right_is_larger:
        state.smaller, state.larger = parent.left_child, parent.left_child + 1
    else:
        state.smaller, state.larger = parent.left_child + 1, parent.left_child
    _plan_search(tree.nodes, len(tree.histograms), params, state)


@inlined
def _plan_search(nodes: Array, n_slots: int, params: BoostingParams, state: RoundState) -> None:
    """Decide whether two new children are searched, and how they get their histograms.

    If the parent kept its histogram, the larger child inherits it and subtracts the smaller's.
    """
    parent_slot = nodes[state.parent].slot
    is_tree_full = state.n_nodes == len(nodes)
    state.needs_search = not is_tree_full and may_split(nodes[state.larger], params, state)
    state.subtracts = parent_slot >= N_SPARE_SLOTS
    state.n_summed = 1 if state.subtracts else 2
    if state.needs_search:
        nodes[state.smaller].slot = _take_slot(n_slots, state)
        nodes[state.larger].slot = parent_slot if state.subtracts else SPARE_FOR_LARGER


@inlined
def _take_slot(n_slots: int, state: RoundState) -> int:
    """A slot for the histogram of the root or of a smaller child: a new one, or a spare if none is left."""
    slot = N_SPARE_SLOTS + state.n_slots_taken
    if slot == n_slots:
        return SPARE_FOR_SMALLER
    state.n_slots_taken += 1
    return slot
