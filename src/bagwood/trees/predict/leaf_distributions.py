"""Quantile regression forests (Meinshausen 2006).

Every leaf keeps the distribution of its in-bag targets. A row's distribution is the mean of those of its
leaves, and its quantiles are read from that.

Pooling a row's leaves costs as much as they hold, and in shallow trees that grows with the training table.
So large leaves get a table of their cumulative mass at the starts of blocks of ranks. A row then finds the
block of each quantile by bisection, and pools only the atoms in that block.
"""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import lowest_set_bit, prefetch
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
# A leaf of this many atoms is large, and on average has `_ATOMS_IN_A_BLOCK` of them in each block of ranks.
_ATOMS_IN_A_LARGE_LEAF = 64
_ATOMS_IN_A_BLOCK = 4
_TREES_TO_ORDER_BY = 8
# After a few halvings the cumulative mass is nearly a straight line, so these steps interpolate. Later
# ones halve again, since where many targets are equal it never is.
_FIRST_INTERPOLATION = 3
_LAST_INTERPOLATION = 7
# Bisecting for one level costs about as much as pooling this many atoms from each leaf.
_ATOMS_FOR_A_SEARCH = 16
_ATOMS_TO_INDEX_AN_ATOM = 2  # making the index costs as much as pooling each atom this often
_NODES_READ_IN_A_WALK = 8  # as many as take about its time, while looking for large leaves
# Probabilities are rounded to float32, so a sum that should just reach a level may fall this far short.
_ROUNDING = 1 - 2.0**-23


class LeafDistributions(NamedTuple):
    """A tree has at most one atom for each row of its bag, however large its leaves are."""

    targets: Array  # the distinct ones, in ascending order
    atoms: Array
    starts: Array  # by node of the forest, where its atoms start; and where the last one's end


class _BlockIndex(NamedTuple):
    """For each block of ranks and each large leaf, what lies below the block. A last block is empty."""

    columns: Array  # by node of the forest: its column in the tables, or -1 if it is not a large leaf
    ranks_in_a_block: int
    mass_below: Array  # (n_blocks + 1, n_large_leaves)
    atoms_below: Array


class _RowLeaves(NamedTuple):
    """Room for the leaves of one row."""

    extents: Array  # by leaf, where its atoms start and stop
    columns: Array  # by large leaf, its column in the `_BlockIndex`
    starts: Array  # and where its atoms start
    small_atoms: Array  # those of all the other leaves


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
def _read_levels(histogram: _RankHistogram, cumulative: float, levels: Array, found: Array) -> None:
    """For each of the ascending levels, the first rank at which the mass reaches it. Clears the histogram.

    `cumulative` is the mass below the histogram's ranks.
    """
    mass, used, used_words = histogram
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
        _read_levels(histogram, 0.0, levels, found[row])


@kernel
def _fill_index(leaves: LeafDistributions, large_leaves: Array, index: _BlockIndex) -> None:
    """The tables must be zeros. Each atom is added to the block after its own, and then the blocks add up."""
    ranks_in_a_block = np.uint32(index.ranks_in_a_block)
    for column, node in enumerate(large_leaves):
        for atom in leaves.atoms[leaves.starts[node] : leaves.starts[node + 1]]:
            next_block = np.uint32(atom.rank // ranks_in_a_block) + 1
            index.mass_below[next_block, column] += atom.probability
            index.atoms_below[next_block, column] += 1
    for block in range(1, len(index.mass_below)):
        for column in range(len(large_leaves)):
            index.mass_below[block, column] += index.mass_below[block - 1, column]
            index.atoms_below[block, column] += index.atoms_below[block - 1, column]


@inlined
def _separate_leaves(
    leaves: LeafDistributions, index: _BlockIndex, nodes: Array, room: _RowLeaves
) -> _RowLeaves:
    """Fill `room` from one row's leaves, and give the part of it that is used."""
    n_large = 0
    n_small_atoms = 0
    for node in nodes:
        if index.columns[node] >= 0:
            room.columns[n_large] = index.columns[node]
            room.starts[n_large] = leaves.starts[node]
            n_large += 1
        else:
            for atom in range(leaves.starts[node], leaves.starts[node + 1]):
                room.small_atoms[n_small_atoms] = leaves.atoms[atom]
                n_small_atoms += 1
    return _RowLeaves(
        room.extents[:n_large],
        room.columns[:n_large],
        room.starts[:n_large],
        room.small_atoms[:n_small_atoms],
    )


@inlined
def _mass_below(index: _BlockIndex, own: _RowLeaves, block: int) -> float:
    by_leaf = index.mass_below[block]
    mass = 0.0
    for column in own.columns:
        mass += by_leaf[column]
    for atom in own.small_atoms:
        mass += atom.probability * (atom.rank < block * index.ranks_in_a_block)
    return mass


@inlined
def _find_block(index: _BlockIndex, own: _RowLeaves, level: float, total: float) -> tuple[int, float]:
    """The last block with less than `level` below it, and the mass below it."""
    low = 0
    high = len(index.mass_below) - 1
    below_low = 0.0
    below_high = total
    n_steps = 0
    while high - low > 1:
        middle = (low + high) // 2
        if _FIRST_INTERPOLATION <= n_steps <= _LAST_INTERPOLATION:
            fraction = (level - below_low) / (below_high - below_low)
            middle = min(max(low + round(fraction * (high - low)), low + 1), high - 1)
        n_steps += 1
        mass = _mass_below(index, own, middle)
        if mass < level:
            low = middle
            below_low = mass
        else:
            high = middle
            below_high = mass
    return low, below_low


@inlined
def _pool_block(
    leaves: LeafDistributions, index: _BlockIndex, own: _RowLeaves, block: int, histogram: _RankHistogram
) -> None:
    last = len(leaves.atoms) - 1
    # In a loop of their own, the cache misses of many leaves overlap.
    for leaf, column in enumerate(own.columns):
        own.extents[leaf, 0] = own.starts[leaf] + index.atoms_below[block, column]
        own.extents[leaf, 1] = own.starts[leaf] + index.atoms_below[block + 1, column]
        prefetch(leaves.atoms, min(own.extents[leaf, 0], last))
        prefetch(leaves.atoms, min(own.extents[leaf, 1], last))
    for leaf in range(len(own.extents)):
        for place in range(own.extents[leaf, 0], own.extents[leaf, 1]):
            _add_atom(leaves.atoms[unsigned(place)], histogram)
    first_rank = block * index.ranks_in_a_block
    for atom in own.small_atoms:
        if first_rank <= atom.rank < first_rank + index.ranks_in_a_block:
            _add_atom(atom, histogram)


@inlined
def _greatest_rank(leaves: LeafDistributions, nodes: Array) -> int:
    greatest = 0
    for node in nodes:
        greatest = max(greatest, leaves.atoms[leaves.starts[node + 1] - 1].rank)
    return greatest


@kernel
def _search_ranks(
    leaves: LeafDistributions,
    index: _BlockIndex,
    nodes: Array,
    levels: Array,
    room: _RowLeaves,
    histogram: _RankHistogram,
    found: Array,
) -> None:
    """What `_find_ranks` gives, by bisection. The levels must be above 0."""
    for row in range(len(nodes)):
        own = _separate_leaves(leaves, index, nodes[row], room)
        total = _mass_below(index, own, len(index.mass_below) - 1)
        for i, level in enumerate(levels):
            if level > total:
                found[row, i] = _greatest_rank(leaves, nodes[row])
                continue
            block, below = _find_block(index, own, level, total)
            _pool_block(leaves, index, own, block, histogram)
            _read_levels(histogram, below, levels[i : i + 1], found[row, i : i + 1])


def _index_if_faster(
    trees: Trees, leaves: LeafDistributions, n_walks: int, n_levels: int
) -> _BlockIndex | None:
    """An index of the large leaves, if it would repay its making. A walk takes one row to one leaf."""
    if n_walks * _NODES_READ_IN_A_WALK < len(trees.nodes):
        return None
    sizes = np.diff(leaves.starts)
    large_leaves = np.flatnonzero(sizes >= _ATOMS_IN_A_LARGE_LEAF)
    large_sizes = sizes[large_leaves].astype(np.float64)
    n_large_atoms = large_sizes.sum()
    # A new row falls into a leaf about as often as the training rows did.
    atoms_for_a_walk = (large_sizes**2).sum() / len(leaves.atoms)
    saving = n_walks * (atoms_for_a_walk - n_levels * _ATOMS_FOR_A_SEARCH)
    if saving <= n_large_atoms * _ATOMS_TO_INDEX_AN_ATOM:
        return None
    n_blocks = int(large_sizes.mean()) // _ATOMS_IN_A_BLOCK
    columns = np.full(len(sizes), -1, np.int32)
    columns[large_leaves] = np.arange(len(large_leaves))
    index = _BlockIndex(
        columns=columns,
        ranks_in_a_block=-(-len(leaves.targets) // n_blocks),
        mass_below=np.zeros((n_blocks + 1, len(large_leaves))),
        atoms_below=np.zeros((n_blocks + 1, len(large_leaves)), np.uint32),
    )
    _fill_index(leaves, large_leaves, index)
    return index


def _new_row_leaves(n_leaves: int) -> _RowLeaves:
    return _RowLeaves(
        extents=np.empty((n_leaves, 2), np.int64),
        columns=np.empty(n_leaves, np.uint32),
        starts=np.empty(n_leaves, np.int64),
        small_atoms=np.empty(n_leaves * _ATOMS_IN_A_LARGE_LEAF, ATOM),
    )


def find_quantiles(
    trees: Trees, leaves: LeafDistributions, values: Array, levels: Array, n_jobs: int | None
) -> Array:
    """By row and level, the least target at which the mean of the leaves' distributions reaches the level."""
    return _pooled_quantiles(trees, leaves, values, None, levels, n_jobs)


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
    _, oob_trees = np.nonzero(is_oob)
    pooled_trees = oob_trees[starts_of(n_oob_trees)[:-1, None] + picks]
    return _pooled_quantiles(trees, leaves, values, pooled_trees, levels, n_jobs)


def _atoms_in_a_leaf(trees: Trees, leaves: LeafDistributions) -> int:
    """On average, rounded up. Half the nodes are leaves."""
    return -(-2 * len(leaves.atoms) // len(trees.nodes))


def _new_histogram(n_ranks: int) -> _RankHistogram:
    return _RankHistogram(
        mass=np.zeros(n_ranks),
        used=np.zeros(n_ranks // 64 + 1, np.uint64),
        used_words=np.zeros(n_ranks // (64 * 64) + 1, np.uint64),
    )


def _order_by_leaves(trees: Trees, values: Array, n_jobs: int | None) -> Array:
    """Rows in the same leaves have quantiles in nearby blocks, which then stay in cache."""
    first_trees = slice_trees(trees, 0, min(_TREES_TO_ORDER_BY, count_trees(trees)))
    return np.lexsort(find_leaves(first_trees, values, n_jobs).T)


def _pooled_quantiles(
    trees: Trees,
    leaves: LeafDistributions,
    values: Array,
    pooled_trees: Array | None,
    levels: Array,
    n_jobs: int | None,
) -> Array:
    """`pooled_trees` has, by row, the trees whose leaves it pools. None is all of them."""
    n_rows, n_pooled = (len(values), count_trees(trees)) if pooled_trees is None else pooled_trees.shape
    order = np.argsort(levels)
    # Each leaf brings a mass of 1. No sum reaches infinity, so level 1 always gets the greatest target.
    masses = np.where(levels < 1, levels * n_pooled * _ROUNDING, np.inf)[order].clip(LEAST_PROBABILITY)
    index = _index_if_faster(trees, leaves, n_rows * n_pooled, len(levels))
    row_order = None if index is None else _order_by_leaves(trees, values, n_jobs)
    ranks = np.empty((n_rows, len(levels)), np.intp)
    histogram = per_thread(lambda: _new_histogram(len(leaves.targets)))

    def find_some(span: tuple[int, int]) -> None:
        rows = slice(*span) if row_order is None else row_order[slice(*span)]
        nodes = find_leaves(trees, values[rows], 1) + trees.node_starts[:-1]
        if pooled_trees is not None:
            nodes = np.take_along_axis(nodes, pooled_trees[rows], axis=1)
        room = _new_row_leaves(n_pooled)
        found = np.empty((len(nodes), len(levels)), np.intp)
        if index is None:
            _find_ranks(leaves, nodes, masses, room.extents, histogram(), found)
        else:
            _search_ranks(leaves, index, nodes, masses, room, histogram(), found)
        ranks[rows] = found

    atoms_for_a_leaf = _atoms_in_a_leaf(trees, leaves) if index is None else len(levels) * _ATOMS_FOR_A_SEARCH
    atoms_for_a_row = n_pooled * atoms_for_a_leaf
    work = n_rows * (n_pooled * _WORK_FOR_A_WALK + atoms_for_a_row)
    rows_in_a_task = min(_ATOMS_IN_A_TASK // atoms_for_a_row, -(-n_rows // count_threads(n_jobs, work)))
    run_tasks(find_some, spans(n_rows, rows_in_a_task), n_jobs, work)
    return leaves.targets[ranks[:, np.argsort(order)]]
