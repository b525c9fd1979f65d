"""Prune grown trees: by a split's own impurity decrease, to a number of leaves, and by cost and complexity.

A decrease here is the impurity that a split removes, for each unit of its tree's weight.
"""

import heapq
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.threads import run_tasks
from bagwood.trees.cart.params import Criterion
from bagwood.trees.format.leaves import VECTOR, leaf_value_from_sums, room_for_vectors
from bagwood.trees.format.nodes import NODE, copy_split, is_split, leaf_weights, left_child, write_leaf
from bagwood.trees.format.topology import join_subtrees, node_parents, post_order, push_leaf
from bagwood.trees.format.trees import Trees, count_trees, join_trees, slice_trees
from bagwood.trees.impurity_decrease import impurity_decreases

# Decreases this close differ only by rounding, so a limit copied from a split applies to that split.
_ROUNDING = 2.0**-36
_WORK_FOR_A_NODE = 100  # nanoseconds
_NONE = -1  # in place of a node's index


class PruningLimits(NamedTuple):
    """They apply in this order. Impurities are those of the targets divided by the trees' scale."""

    min_decrease: float
    max_leaves: int | None
    leaf_cost: float  # the alpha of cost-complexity pruning


def prune_trees(trees: Trees, criterion: Criterion, limits: PruningLimits, n_jobs: int | None) -> Trees:
    def prune(number: int) -> Trees:
        tree = slice_trees(trees, number, number + 1)
        is_kept = _choose_splits(tree.nodes, _decreases(tree, criterion), limits)
        return _with_only(tree, is_kept)

    first = prune(0)  # Compile on this thread, where Ctrl-C can interrupt it.
    rest = run_tasks(prune, range(1, count_trees(trees)), n_jobs, _WORK_FOR_A_NODE * len(trees.nodes))
    return join_trees([first, *rest])


def _decreases(tree: Trees, criterion: Criterion) -> Array:
    return impurity_decreases(tree, criterion) / leaf_weights(tree.nodes).sum(dtype=np.float64)


def _choose_splits(nodes: Array, decreases: Array, limits: PruningLimits) -> Array:
    """By node, whether it stays a split if its ancestors do."""
    is_kept = is_split(nodes) & (decreases >= limits.min_decrease * (1 - _ROUNDING))
    if limits.max_leaves is not None:
        best = np.empty(len(nodes), np.intp)
        _keep_best_first(nodes, decreases, node_parents(nodes), limits.max_leaves - 1, best, is_kept)
    if limits.leaf_cost:
        _keep_cost_effective(nodes, decreases - limits.leaf_cost * (1 + _ROUNDING), is_kept)
    return is_kept


@kernel
def _keep_best_first(
    nodes: Array, decreases: Array, parents: Array, n_splits: int, best: Array, is_kept: Array
) -> None:
    """Of the kept splits, keep the first `n_splits` of a tree that always splits its most promising leaf.

    `best` is scratch memory: by node, the most promising leaf of its subtree so far.
    """
    for index in range(len(nodes)):
        best[index] = index if is_kept[index] else _NONE
        is_kept[index] = False
    for _ in range(n_splits):
        index = best[0]
        if index == _NONE:
            return
        is_kept[index] = True
        while index >= 0:  # up to the root
            child = left_child(nodes[index], index)
            left, right = best[child], best[child + 1]
            right_wins = left == _NONE or (right != _NONE and decreases[right] > decreases[left])
            best[index] = right if right_wins else left
            index = parents[index]


@kernel
def _keep_cost_effective(nodes: Array, net_decreases: Array, is_kept: Array) -> None:
    """A split stays if it, and what stays below it, removes more impurity than the extra leaves cost.

    `net_decreases` begins as each split's own decrease less the cost of a leaf.
    """
    for index in range(len(nodes) - 1, -1, -1):  # children before their parents
        if is_kept[index]:
            child = left_child(nodes[index], index)
            net_decreases[index] += net_decreases[child] + net_decreases[child + 1]
            is_kept[index] = net_decreases[index] > 0
        if not is_kept[index]:
            net_decreases[index] = 0.0


def _with_only(tree: Trees, is_kept: Array) -> Trees:
    """The tree in which every split that is not kept has become a leaf."""
    places = np.full(len(tree.nodes), _NONE)
    n_nodes = _number_nodes(tree.nodes, is_kept, places)
    nodes = np.empty(n_nodes, NODE)
    # A merged vector is no longer than its parts, but a pure leaf's entry has taken no room so far.
    room = len(tree.leaf_vectors) + room_for_vectors(len(tree.nodes), len(tree.nodes))
    leaf_vectors = np.empty(room if tree.leaf_kind == VECTOR else 0)
    order, stack = post_order(tree)
    used = _write_nodes(tree, order, stack, is_kept, places, nodes, leaf_vectors)
    return tree._replace(
        nodes=nodes,
        node_starts=np.array([0, n_nodes], np.int64),
        leaf_vectors=leaf_vectors[:used].copy(),
        leaf_vector_starts=np.array([0, used], np.int64),
    )


@kernel
def _number_nodes(nodes: Array, is_kept: Array, places: Array) -> int:
    """Give each node that remains its place in the pruned tree, in the same order. Gives their number."""
    places[0] = 0
    n_nodes = 0
    for index in range(len(nodes)):
        if places[index] != _NONE:
            places[index] = n_nodes
            n_nodes += 1
            if is_kept[index]:
                child = left_child(nodes[index], index)
                places[child] = places[child + 1] = 0  # They remain, and are numbered in their turn.
    return n_nodes


@kernel
def _write_nodes(
    tree: Trees, order: Array, stack: Array, is_kept: Array, places: Array, nodes: Array, leaf_vectors: Array
) -> int:
    """A new leaf is the weighted mean of those it replaces. Gives how much of `leaf_vectors` is used."""
    height = 0
    used = 0
    for index in order:
        node = tree.nodes[index]
        if is_split(node):
            height -= 1
            join_subtrees(stack, height)
        else:
            push_leaf(tree, index, stack, height)
            height += 1
        place = places[index]
        if place == _NONE:
            continue
        if is_kept[index]:
            copy_split(node, nodes[place], places[left_child(node, index)] - place)
        elif is_split(node) or tree.leaf_kind == VECTOR:  # Every vector moves to the new `leaf_vectors`.
            sums = stack[height - 1, :-1]
            weight = stack[height - 1, -1]
            value, used = leaf_value_from_sums(tree.leaf_kind, sums, weight, tree.scale, leaf_vectors, used)
            write_leaf(nodes[place], value, weight)
        else:
            nodes[place] = node
    return used


def weakest_links(tree: Trees, criterion: Criterion) -> tuple[Array, Array]:
    """The steps of cost-complexity pruning (Breiman et al. 1984): each one's leaf cost and lost decrease.

    A link is some splits that are pruned together, once a leaf costs their mean decrease. A split takes
    with it each link below that would otherwise outlast it.
    """
    decreases = _decreases(tree, criterion).tolist()
    splits = np.flatnonzero(is_split(tree.nodes))[::-1]  # children before their parents
    children = left_child(tree.nodes[splits], splits)
    # By subtree, a heap of its links as (-cost, decrease, n_splits), so that the costliest comes first.
    heaps: dict[int, list[tuple[float, float, int]]] = {}
    for index, child in zip(splits.tolist(), children.tolist(), strict=True):
        fewer_links, links = sorted([heaps.pop(child, []), heaps.pop(child + 1, [])], key=len)
        for link in fewer_links:
            heapq.heappush(links, link)
        decrease = decreases[index]
        n_splits = 1
        while links and -links[0][0] >= decrease / n_splits * (1 - _ROUNDING):
            _, its_decrease, its_splits = heapq.heappop(links)
            decrease += its_decrease
            n_splits += its_splits
        heapq.heappush(links, (-decrease / n_splits, decrease, n_splits))
        heaps[index] = links
    in_order = np.array(sorted(heaps.get(0, []), reverse=True)).reshape(-1, 3)
    return -in_order[:, 0], in_order[:, 1]
