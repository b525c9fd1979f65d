"""Prune grown trees: by a split's own worth, to a number of leaves, and by cost and complexity.

A split's worth is the impurity that it removes, for each unit of its tree's weight.
"""

import heapq
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.threads import run_tasks
from bagwood.trees.cart.params import Criterion
from bagwood.trees.format.leaves import write_leaf_vector
from bagwood.trees.format.nodes import NODE, write_leaf
from bagwood.trees.format.topology import join_subtrees, node_parents, post_order, push_leaf
from bagwood.trees.format.trees import Trees, count_trees, join_trees, slice_trees
from bagwood.trees.impurity import impurity_decreases

# Worths this close differ only by rounding, so a limit that was read off a tree acts at that very split.
_ROUNDING = 2.0**-36
_WORK_FOR_A_NODE = 100


class PruningLimits(NamedTuple):
    """They apply in this order, in the trees' unit."""

    min_decrease: float
    max_leaves: int | None
    leaf_cost: float


def _worths(tree: Trees, criterion: Criterion) -> Array:
    steps = tree.nodes["left_offset"]
    return impurity_decreases(tree, criterion) / -steps[steps < 0].view(np.float32).sum(dtype=np.float64)


@kernel
def _keep_best_first(
    nodes: Array, worths: Array, parents: Array, n_splits: int, best: Array, kept: Array
) -> None:
    """Of the splits in `kept`, keep those that a tree makes if it always splits its most promising leaf.

    `best` holds, by node, the most promising leaf below it so far, or -1.
    """
    for index in range(len(nodes)):
        best[index], kept[index] = index if kept[index] else -1, False
    for _ in range(n_splits):
        index = best[0]
        if index < 0:
            return
        kept[index] = True
        while index >= 0:
            left, right = best[index + nodes[index].left_offset], best[index + nodes[index].left_offset + 1]
            best[index] = right if left < 0 or (right >= 0 and worths[right] > worths[left]) else left
            index = parents[index]


@kernel
def _keep_profitable(nodes: Array, profits: Array, kept: Array) -> None:
    """A split stays if it, and what stays below it, removes more impurity than the extra leaves cost."""
    for index in range(len(nodes) - 1, -1, -1):
        if kept[index]:
            child = index + nodes[index].left_offset
            profits[index] += profits[child] + profits[child + 1]
            kept[index] = profits[index] > 0
        if not kept[index]:
            profits[index] = 0.0


@kernel
def _mark_reached(nodes: Array, kept: Array, reached: Array) -> None:
    reached[0] = True
    for index in range(len(nodes)):
        if reached[index] and kept[index]:
            reached[index + nodes[index].left_offset] = reached[index + nodes[index].left_offset + 1] = True


@kernel
def _write_leaves(
    tree: Trees, order: Array, stack: Array, is_leaf: Array, nodes: Array, leaf_vectors: Array
) -> int:
    """Give each leaf of the pruned tree the weighted mean of the leaves that it replaces."""
    height = used = 0
    for index in order:
        was_split = tree.nodes[index].left_offset > 0
        if was_split:
            height -= 1
            join_subtrees(stack, height)
        else:
            push_leaf(tree, index, stack, height)
            height += 1
        if is_leaf[index] and (was_split or tree.n_classes > 2):
            sums, weight = stack[height - 1, :-1], stack[height - 1, -1]
            answer = sums[-1] / weight * tree.scale if tree.n_classes != 1 else 0.0
            if tree.n_classes > 2:
                answer, used = write_leaf_vector(sums, weight, leaf_vectors, used)
            write_leaf(nodes[index], answer, weight)
    return used


def _choose_splits(tree: Trees, worths: Array, limits: PruningLimits) -> Array:
    nodes = tree.nodes
    kept = (nodes["left_offset"] > 0) & (worths >= limits.min_decrease * (1 - _ROUNDING))
    if limits.max_leaves is not None:
        best = np.empty(len(nodes), np.intp)
        _keep_best_first(nodes, worths, node_parents(nodes), limits.max_leaves - 1, best, kept)
    if limits.leaf_cost:
        _keep_profitable(nodes, worths - limits.leaf_cost * (1 + _ROUNDING), kept)
    return kept


def _with_only(tree: Trees, kept: Array) -> Trees:
    """The tree in which every split that is not kept has become a leaf."""
    reached, nodes = np.zeros(len(kept), bool), tree.nodes.view(np.uint64).copy().view(NODE)
    _mark_reached(nodes, kept, reached)
    # A merged mixture is no longer than its parts, of which a pure leaf would take three numbers.
    leaf_vectors = np.empty(len(tree.leaf_vectors) + 3 * len(nodes) if tree.n_classes > 2 else 0)
    used = _write_leaves(tree, *post_order(tree), reached & ~kept, nodes, leaf_vectors)
    places, splits = np.cumsum(reached), np.flatnonzero(reached & kept)
    nodes["left_offset"][splits] = places[splits + nodes["left_offset"][splits]] - places[splits]
    return tree._replace(
        nodes=nodes[reached],
        node_starts=np.array([0, places[-1]], np.int64),
        leaf_vectors=leaf_vectors[:used].copy(),
        leaf_vector_starts=np.array([0, used], np.int64),
    )


def prune_trees(trees: Trees, criterion: Criterion, limits: PruningLimits, n_jobs: int | None) -> Trees:
    def prune(number: int) -> Trees:
        tree = slice_trees(trees, number, number + 1)
        return _with_only(tree, _choose_splits(tree, _worths(tree, criterion), limits))

    first = prune(0)  # Compile on this thread, where Ctrl-C can interrupt it.
    rest = run_tasks(prune, range(1, count_trees(trees)), n_jobs, _WORK_FOR_A_NODE * len(trees.nodes))
    return join_trees([first, *rest])


def weakest_links(tree: Trees, criterion: Criterion) -> tuple[Array, Array]:
    """The steps of cost-complexity pruning (Breiman et al. 1984): each one's leaf cost and lost worth.

    A link is some splits that go together, at a cost of their mean worth. A split takes with it each
    link below that would otherwise outlast it.
    """
    worths, steps = _worths(tree, criterion).tolist(), tree.nodes["left_offset"].tolist()
    heaps: dict[int, list[tuple[float, float, int]]] = {}  # by subtree: minus the cost, worth, splits
    for index in np.flatnonzero(tree.nodes["left_offset"] > 0)[::-1].tolist():
        few, links = sorted((heaps.pop(index + steps[index] + side, []) for side in (0, 1)), key=len)
        for link in few:
            heapq.heappush(links, link)
        worth, n_splits = worths[index], 1
        while links and -links[0][0] >= worth / n_splits * (1 - _ROUNDING):
            _, its_worth, its_splits = heapq.heappop(links)
            worth, n_splits = worth + its_worth, n_splits + its_splits
        heapq.heappush(links, (-worth / n_splits, worth, n_splits))
        heaps[index] = links
    in_order = np.array(sorted(heaps.get(0, []), reverse=True)).reshape(-1, 3)
    return -in_order[:, 0], in_order[:, 1]
