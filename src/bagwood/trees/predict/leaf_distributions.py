"""Quantile regression forests (Meinshausen 2006).

Every leaf keeps the distribution of its in-bag targets. A row's distribution is the mean of those of its
leaves, and its quantiles are read from that.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import lowest_set_bit
from bagwood.runtime.threads import count_threads, per_thread, run_tasks, spans
from bagwood.sampling import Bags, drawn_rows
from bagwood.trees.format.trees import Trees, count_trees, slice_trees
from bagwood.trees.predict.traverse import find_leaves

# One of a leaf's distinct targets, by its rank among all, and its probability in the leaf.
ATOM = np.dtype([("rank", np.uint32), ("probability", np.float32)], align=True)
LEAST_PROBABILITY = float(np.finfo(np.float32).tiny)

_WORK_FOR_A_WALK = 40  # nanoseconds for one row in one tree; a further atom takes about 1
_WALKS_IN_A_TASK = 100_000
_ATOMS_IN_A_TASK = 4_000_000
# Out of bag, a row pools leaves until they hold about this many atoms.
_ATOMS_POOLED = 8000
_FEWEST_LEAVES_POOLED = 10
# Probabilities are rounded to float32, so a sum that should just reach a level may fall this far short.
_ROUNDING = 1 - 2.0**-23


class LeafDistributions(NamedTuple):
    """A tree has at most one atom for each row of its bag, however large its leaves are."""

    targets: Array  # the distinct ones, in ascending order
    atoms: Array
    starts: Array  # by node of the forest, where its atoms start; and where the last one's end


class _InBagRows(NamedTuple):
    """The distinct rows of some bags, each bag in the order of its targets."""

    leaves: Array
    ranks: Array
    weights: Array


class _RankHistogram(NamedTuple):
    """Mass by rank, with two tiers of bits that find the ranks in use, in order and with no sort."""

    mass: Array
    used: Array  # a bit for each rank
    used_words: Array  # a bit for each word of `used`


@kernel
def _count_atoms(rows: _InBagRows, sizes: Array, leaf_weights: Array, last_rank: Array) -> None:
    """Equal targets reach a leaf one after the other, and make one atom."""
    for i in range(len(rows.leaves)):
        leaf = unsigned(rows.leaves[i])
        sizes[leaf] += last_rank[leaf] != rows.ranks[i]
        leaf_weights[leaf] += rows.weights[i]
        last_rank[leaf] = rows.ranks[i]


@kernel
def _fill_atoms(
    rows: _InBagRows, ends: Array, leaf_weights: Array, last_rank: Array, ranks: Array, probabilities: Array
) -> None:
    """`ends` begins as each leaf's start, and moves on with each new atom."""
    for i in range(len(rows.leaves)):
        leaf = unsigned(rows.leaves[i])
        ends[leaf] += last_rank[leaf] != rows.ranks[i]
        atom = unsigned(ends[leaf] - 1)
        ranks[atom] = rows.ranks[i]
        last_rank[leaf] = rows.ranks[i]
        probabilities[atom] += rows.weights[i] / leaf_weights[leaf]


def as_atoms(ranks: Array, probabilities: Array) -> Array:
    atoms = np.empty(len(ranks), ATOM)
    atoms["rank"] = ranks
    atoms["probability"] = np.maximum(probabilities, LEAST_PROBABILITY)
    return atoms


def _make_atoms(rows: _InBagRows, n_nodes: int) -> tuple[Array, Array]:
    """Each node's number of atoms, and the atoms as words, which NumPy copies faster than records."""
    sizes = np.zeros(n_nodes, np.uint32)
    leaf_weights = np.zeros(n_nodes)
    _count_atoms(rows, sizes, leaf_weights, np.full(n_nodes, -1))
    starts = starts_of(sizes)
    ranks = np.empty(starts[-1], np.uint32)
    probabilities = np.zeros(starts[-1])
    _fill_atoms(rows, starts, leaf_weights, np.full(n_nodes, -1), ranks, probabilities)
    return sizes, as_atoms(ranks, probabilities).view(np.uint64)


def gather_distributions(
    trees: Trees, bags: Bags, values: Array, target: Array, n_jobs: int | None
) -> LeafDistributions:
    """Send each bag down its tree again. A leaf's distribution then has the leaf's value as its mean."""
    n_rows = len(values)
    n_trees = count_trees(trees)
    weights = bags.weight_per_draw if len(bags.weight_per_draw) else np.ones(n_rows)
    order = np.flatnonzero(weights)[np.argsort(target[weights > 0], kind="stable")]
    targets, ranks = np.unique(target[order], return_inverse=True)

    def gather_some(span: tuple[int, int]) -> tuple[Array, Array]:
        some = slice_trees(trees, *span)
        n_draws = np.array(
            [np.bincount(drawn_rows(bags, tree), minlength=n_rows)[order] for tree in range(*span)]
        )
        its_trees, places = np.nonzero(n_draws)
        rows = order[places]
        in_bag = _InBagRows(
            leaves=find_leaves(some, values, 1)[rows, its_trees] + some.node_starts[its_trees],
            ranks=ranks[places],
            weights=n_draws[its_trees, places] * weights[rows],
        )
        return _make_atoms(in_bag, len(some.nodes))

    tasks = spans(n_trees, _WALKS_IN_A_TASK // n_rows)
    parts = run_tasks(gather_some, tasks, n_jobs, n_trees * n_rows * _WORK_FOR_A_WALK)
    sizes, atoms = map(np.concatenate, zip(*parts, strict=True))
    return LeafDistributions(targets, atoms.view(ATOM), starts_of(sizes))


@inlined
def _add_atom(atom: Any, histogram: _RankHistogram) -> None:
    rank = np.int64(atom.rank)
    histogram.mass[atom.rank] += atom.probability
    histogram.used[unsigned(rank >> 6)] |= unsigned(1) << unsigned(rank & 63)
    histogram.used_words[unsigned(rank >> 12)] |= unsigned(1) << unsigned(rank >> 6 & 63)


@inlined
def _pool_atoms(leaves: LeafDistributions, nodes: Array, extents: Array, histogram: _RankHistogram) -> None:
    """Add up the atoms of one row's leaves.

    Every leaf has a first atom, so two loops need no branch, and the cache misses of many trees overlap.
    """
    for tree in range(len(nodes)):
        node = unsigned(nodes[tree])
        extents[tree, 0], extents[tree, 1] = leaves.starts[node], leaves.starts[node + unsigned(1)]
    for tree in range(len(nodes)):
        _add_atom(leaves.atoms[unsigned(extents[tree, 0])], histogram)
    for tree in range(len(nodes)):
        for index in range(extents[tree, 0] + 1, extents[tree, 1]):
            _add_atom(leaves.atoms[unsigned(index)], histogram)


@inlined
def _read_levels(histogram: _RankHistogram, levels: Array, found: Array) -> None:
    """For each of the ascending levels, the first rank at which the mass reaches it. Clears the histogram."""
    mass, used, used_words = histogram
    cumulative = 0.0
    n_found = 0
    rank = 0
    for tier in range(len(used_words)):
        while used_words[tier]:
            word = 64 * tier + lowest_set_bit(used_words[tier])
            used_words[tier] &= used_words[tier] - unsigned(1)
            bits = used[word]
            used[word] = 0
            while bits:
                rank = 64 * word + lowest_set_bit(bits)
                bits &= bits - unsigned(1)
                cumulative += mass[rank]
                mass[rank] = 0.0
                while n_found < len(levels) and cumulative >= levels[n_found]:
                    found[n_found] = rank
                    n_found += 1
    # A level that was never reached gets the greatest rank.
    for i in range(n_found, len(levels)):
        found[i] = rank


@kernel
def _find_ranks(
    leaves: LeafDistributions,
    nodes: Array,
    levels: Array,
    extents: Array,
    histogram: _RankHistogram,
    found: Array,
) -> None:
    for row in range(len(nodes)):
        _pool_atoms(leaves, nodes[row], extents, histogram)
        _read_levels(histogram, levels, found[row])


def find_quantiles(
    trees: Trees, leaves: LeafDistributions, values: Array, levels: Array, n_jobs: int | None
) -> Array:
    """By row and level, the least target at which the mean of the leaves' distributions reaches the level."""

    def leaves_of(rows: slice) -> Array:
        return find_leaves(trees, values[rows], 1) + trees.node_starts[:-1]

    return _pooled_quantiles(trees, leaves, leaves_of, (len(values), count_trees(trees)), levels, n_jobs)


def oob_quantiles(
    trees: Trees, leaves: LeafDistributions, values: Array, is_oob: Array, levels: Array, n_jobs: int | None
) -> Array:
    """The same, from only the trees for which each row is out of bag. `is_oob` is (n_rows, n_trees).

    Every row pools as many leaves, so one that has fewer such trees counts some of them again. Large
    leaves are alike from tree to tree, so fewer of those are pooled.
    """
    n_oob_trees = is_oob.sum(axis=1, keepdims=True)
    most_pooled = max(_ATOMS_POOLED // _atoms_in_a_leaf(trees, leaves), _FEWEST_LEAVES_POOLED)
    # By row, which of its out-of-bag trees it pools.
    picks = np.arange(min(n_oob_trees.max(), most_pooled)) % n_oob_trees

    def leaves_of(rows: slice) -> Array:
        nodes = find_leaves(trees, values[rows], 1) + trees.node_starts[:-1]
        starts = starts_of(n_oob_trees[rows, 0])[:-1, None]
        return nodes[is_oob[rows]][starts + picks[rows]]

    return _pooled_quantiles(trees, leaves, leaves_of, picks.shape, levels, n_jobs)


def _atoms_in_a_leaf(trees: Trees, leaves: LeafDistributions) -> int:
    """On average, rounded up. Half the nodes are leaves."""
    return -(-2 * len(leaves.atoms) // len(trees.nodes))


def _new_histogram(n_ranks: int) -> _RankHistogram:
    return _RankHistogram(
        mass=np.zeros(n_ranks),
        used=np.zeros(n_ranks // 64 + 1, np.uint64),
        used_words=np.zeros(n_ranks // (64 * 64) + 1, np.uint64),
    )


def _pooled_quantiles(
    trees: Trees,
    leaves: LeafDistributions,
    leaves_of: Callable[[slice], Array],
    shape: tuple[int, ...],
    levels: Array,
    n_jobs: int | None,
) -> Array:
    """`leaves_of` gives some rows of an array of this `shape`, which holds the leaves that each row pools."""
    n_rows, n_pooled = shape
    order = np.argsort(levels)
    # Each leaf brings a mass of 1. No sum reaches infinity, so level 1 always gets the greatest target.
    masses = np.where(levels < 1, levels * n_pooled * _ROUNDING, np.inf)[order]
    ranks = np.empty((n_rows, len(levels)), np.intp)
    histogram = per_thread(lambda: _new_histogram(len(leaves.targets)))

    def find_some(span: tuple[int, int]) -> None:
        rows = slice(*span)
        extents = np.empty((n_pooled, 2), np.int64)
        _find_ranks(leaves, leaves_of(rows), masses, extents, histogram(), ranks[rows])

    atoms_for_a_row = n_pooled * _atoms_in_a_leaf(trees, leaves)
    work = n_rows * (n_pooled * _WORK_FOR_A_WALK + atoms_for_a_row)
    rows_in_a_task = min(_ATOMS_IN_A_TASK // atoms_for_a_row, -(-n_rows // count_threads(n_jobs, work)))
    run_tasks(find_some, spans(n_rows, rows_in_a_task), n_jobs, work)
    return leaves.targets[ranks[:, np.argsort(order)]]
