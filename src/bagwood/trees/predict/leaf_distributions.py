"""Keep the distribution of the target in every leaf, and read quantiles from a row's leaves."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import lowest_set_bit
from bagwood.runtime.threads import count_threads, per_thread, run_tasks, spans
from bagwood.sampling import Bags, drawn_rows
from bagwood.trees.format.trees import Trees, count_trees, slice_trees
from bagwood.trees.predict.aggregate import find_leaves

# One of a leaf's distinct targets, by its rank among all, and its share of the leaf's weight.
ATOM = np.dtype([("rank", np.uint32), ("share", np.float32)], align=True)
LEAST_PROBABILITY = float(np.finfo(np.float32).tiny)

_WALKS_IN_A_TASK, _ATOMS_IN_A_TASK = 100_000, 4_000_000
_WORK_FOR_A_WALK = 40
_ATOMS_POOLED, _FEWEST_LEAVES_POOLED = 8000, 10
# Shares are rounded to float32, so a sum that should just reach a level may fall this far short.
_ROUNDING = 1 - 2.0**-23


class LeafDistributions(NamedTuple):
    """A tree has at most one atom for each row of its bag, however large its leaves are."""

    targets: Array  # the distinct ones, in ascending order
    atoms: Array
    starts: Array  # by node of the forest, where its atoms start; and where the last one's end


class _Draws(NamedTuple):
    """The distinct rows of some bags, each bag in the order of its targets."""

    nodes: Array
    ranks: Array
    weights: Array


class _Histogram(NamedTuple):
    """Mass by rank, with two tiers of bits that find the ranks in use, in order and with no sort."""

    mass: Array
    used: Array  # a bit for each rank
    used_words: Array  # a bit for each word of `used`


@kernel
def _count_atoms(draws: _Draws, sizes: Array, totals: Array, last_rank: Array) -> None:
    """Equal targets reach a leaf one after the other, and make one atom."""
    for i in range(len(draws.nodes)):
        node = unsigned(draws.nodes[i])
        sizes[node] += last_rank[node] != draws.ranks[i]
        totals[node] += draws.weights[i]
        last_rank[node] = draws.ranks[i]


@kernel
def _fill_atoms(
    draws: _Draws, ends: Array, totals: Array, last_rank: Array, ranks: Array, shares: Array
) -> None:
    for i in range(len(draws.nodes)):
        node = unsigned(draws.nodes[i])
        ends[node] += last_rank[node] != draws.ranks[i]
        atom = unsigned(ends[node] - 1)
        ranks[atom] = last_rank[node] = draws.ranks[i]
        shares[atom] += draws.weights[i] / totals[node]


def as_atoms(ranks: Array, shares: Array) -> Array:
    atoms = np.empty(len(ranks), ATOM)
    atoms["rank"], atoms["share"] = ranks, np.maximum(shares, LEAST_PROBABILITY)
    return atoms


def _merge_draws(draws: _Draws, n_nodes: int) -> tuple[Array, Array]:
    """Each node's number of atoms, and the atoms as words, which NumPy copies faster than records."""
    sizes, totals = np.zeros(n_nodes, np.uint32), np.zeros(n_nodes)
    _count_atoms(draws, sizes, totals, np.full(n_nodes, -1))
    starts = starts_of(sizes)
    ranks, shares = np.empty(starts[-1], np.uint32), np.zeros(starts[-1])
    _fill_atoms(draws, starts, totals, np.full(n_nodes, -1), ranks, shares)
    return sizes, as_atoms(ranks, shares).view(np.uint64)


def gather_distributions(
    trees: Trees, bags: Bags, values: Array, target: Array, n_jobs: int | None
) -> LeafDistributions:
    """Send each bag down its tree again. A leaf's distribution then has the leaf's answer as its mean."""
    n_rows, n_trees = len(values), count_trees(trees)
    weights = bags.weight_per_draw if len(bags.weight_per_draw) else np.ones(n_rows)
    order = np.flatnonzero(weights)[np.argsort(target[weights > 0], kind="stable")]
    targets, ranks = np.unique(target[order], return_inverse=True)

    def gather_some(span: tuple[int, int]) -> tuple[Array, Array]:
        some = slice_trees(trees, *span)
        counts = np.array(
            [np.bincount(drawn_rows(bags, tree), minlength=n_rows)[order] for tree in range(*span)]
        )
        its_trees, places = np.nonzero(counts)
        rows = order[places]
        nodes = find_leaves(some, values, 1)[rows, its_trees] + some.node_starts[its_trees]
        return _merge_draws(
            _Draws(nodes, ranks[places], counts[its_trees, places] * weights[rows]), len(some.nodes)
        )

    tasks = spans(n_trees, _WALKS_IN_A_TASK // n_rows)
    parts = run_tasks(gather_some, tasks, n_jobs, n_trees * n_rows * _WORK_FOR_A_WALK)
    sizes, atoms = map(np.concatenate, zip(*parts, strict=True))
    return LeafDistributions(targets, atoms.view(ATOM), starts_of(sizes))


@inlined
def _add_atom(atom: Any, histogram: _Histogram) -> None:
    rank = np.int64(atom.rank)
    histogram.mass[atom.rank] += atom.share
    histogram.used[unsigned(rank >> 6)] |= unsigned(1) << unsigned(rank & 63)
    histogram.used_words[unsigned(rank >> 12)] |= unsigned(1) << unsigned(rank >> 6 & 63)


@inlined
def _pool_atoms(leaves: LeafDistributions, nodes: Array, extents: Array, histogram: _Histogram) -> None:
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
def _read_levels(histogram: _Histogram, levels: Array, found: Array) -> None:
    """For each of the ascending levels, the first rank at which the mass reaches it. Clears the histogram."""
    mass, used, used_words = histogram
    below, n_found, rank = 0.0, 0, 0
    for tier in range(len(used_words)):
        while used_words[tier]:
            word = 64 * tier + lowest_set_bit(used_words[tier])
            used_words[tier] &= used_words[tier] - unsigned(1)
            bits, used[word] = used[word], 0
            while bits:
                rank = 64 * word + lowest_set_bit(bits)
                bits &= bits - unsigned(1)
                below, mass[rank] = below + mass[rank], 0.0
                while n_found < len(levels) and below >= levels[n_found]:
                    found[n_found] = rank
                    n_found += 1
    for i in range(n_found, len(levels)):
        found[i] = rank


@kernel
def _find_ranks(
    leaves: LeafDistributions,
    nodes: Array,
    levels: Array,
    extents: Array,
    histogram: _Histogram,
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

    return _pool_leaves(trees, leaves, leaves_of, (len(values), count_trees(trees)), levels, n_jobs)


def oob_quantiles(
    trees: Trees,
    leaves: LeafDistributions,
    values: Array,
    is_left_out: Array,
    levels: Array,
    n_jobs: int | None,
) -> Array:
    """The same, from only the trees that left each row out. `is_left_out` is (n_rows, n_trees).

    Every row pools as many leaves, so one that has fewer such trees counts some of them again. Large
    leaves are alike from tree to tree, so fewer of those are pooled.
    """
    counts = is_left_out.sum(axis=1, keepdims=True)
    n_pooled = max(_ATOMS_POOLED // _atoms_in_a_leaf(trees, leaves), _FEWEST_LEAVES_POOLED)
    turns = np.arange(min(counts.max(), n_pooled)) % counts

    def leaves_of(rows: slice) -> Array:
        nodes = find_leaves(trees, values[rows], 1) + trees.node_starts[:-1]
        starts = starts_of(counts[rows, 0])[:-1, None]
        return nodes[is_left_out[rows]][starts + turns[rows]]

    return _pool_leaves(trees, leaves, leaves_of, turns.shape, levels, n_jobs)


def _atoms_in_a_leaf(trees: Trees, leaves: LeafDistributions) -> int:
    return -(-2 * len(leaves.atoms) // len(trees.nodes))


def _pool_leaves(
    trees: Trees,
    leaves: LeafDistributions,
    leaves_of: Callable[[slice], Array],
    shape: tuple[int, ...],
    levels: Array,
    n_jobs: int | None,
) -> Array:
    """`leaves_of` gives some rows of an array of this `shape`, which holds the nodes that each row pools."""
    (n_rows, n_trees), n_targets = shape, len(leaves.targets)
    order = np.argsort(levels)
    # Each tree brings a mass of 1. No sum reaches infinity, so level 1 gets even a light maximum.
    ascending = np.where(levels < 1, levels * n_trees * _ROUNDING, np.inf)[order]
    found = np.empty((n_rows, len(levels)), np.intp)
    own_histogram = per_thread(
        lambda: _Histogram(
            np.zeros(n_targets), *(np.zeros(n_targets // size + 1, np.uint64) for size in (64, 64 * 64))
        )
    )

    def find_some(span: tuple[int, int]) -> None:
        nodes, extents = leaves_of(slice(*span)), np.empty((n_trees, 2), np.int64)
        _find_ranks(leaves, nodes, ascending, extents, own_histogram(), found[slice(*span)])

    atoms_for_a_row = n_trees * _atoms_in_a_leaf(trees, leaves)
    work = n_rows * (n_trees * _WORK_FOR_A_WALK + atoms_for_a_row)
    rows_in_a_task = min(_ATOMS_IN_A_TASK // atoms_for_a_row, -(-n_rows // count_threads(n_jobs, work)))
    run_tasks(find_some, spans(n_rows, rows_in_a_task), n_jobs, work)
    return leaves.targets[found[:, np.argsort(order)]]
