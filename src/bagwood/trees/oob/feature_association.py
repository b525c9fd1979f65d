"""Which features are related, for conditional importance. Only pairs that one tree tests are measured.

The measure is phi**2 = chi**2 / n_rows, which for a weak correlation is its square. A column is a bit for
each of its bins and each row, so a cell of the contingency table is a count of bits.
"""

import math
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, Lanes, load, repeat, total
from bagwood.runtime.threads import new_stop_flag, per_thread, run_tasks, spans
from bagwood.trees.format.nodes import feature_of, is_split
from bagwood.trees.format.trees import Trees, count_trees

_UNKNOWN, _UNRELATED, RELATED = range(3)
_WEAKEST_CORRELATION = 0.2  # the threshold of Strobl et al. (2008)
_TREES_IN_A_TASK = 8


class Associations(NamedTuple):
    bits: Array  # by column and bin, a bit for each row, in whole lanes
    counts: Array  # (n_columns, n_bins)
    n_rows: int
    group_of: Array  # by column
    columns: Array  # group after group
    group_starts: Array  # in `columns`
    related: Array  # (n_groups, n_columns); _UNKNOWN until it is needed


def new_associations(bits: Array, n_rows: int, group_of: Array) -> Associations:
    """`bits` is by column and bin, packed in bytes."""
    words = np.pad(bits, [(0, 0), (0, 0), (0, -bits.shape[2] % (8 * LANES))]).view(np.uint64)
    group_sizes = np.bincount(group_of)
    return Associations(
        bits=words,
        counts=np.bitwise_count(words).sum(axis=2, dtype=np.float64),
        n_rows=n_rows,
        group_of=group_of,
        columns=np.argsort(group_of, kind="stable"),
        group_starts=starts_of(group_sizes),
        related=np.full((len(group_sizes), len(group_of)), _UNKNOWN, np.uint8),
    )


@inlined
def _count_bits(words: Lanes) -> Lanes:
    """Sum neighbouring bits, then pairs, then nibbles, then bytes."""
    words = words - (words >> 1 & 0x5555555555555555)
    words = (words & 0x3333333333333333) + (words >> 2 & 0x3333333333333333)
    return (words + (words >> 4) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56


@inlined
def _are_related(associations: Associations, first: int, second: int) -> bool:
    """phi**2 = sum(n_ab**2 / (n_a * n_b)) - 1, over the bins a of one column and b of the other."""
    bits = associations.bits
    counts = associations.counts
    phi_squared = -1.0
    n_first_bins = n_second_bins = 0
    for a in range(bits.shape[1]):
        n_first_bins += counts[first, a] > 0
        n_second_bins += counts[second, a] > 0
        for b in range(bits.shape[1]):
            margins = counts[first, a] * counts[second, b]
            if margins > 0:
                both = repeat(unsigned(0))
                for word in range(0, bits.shape[2], LANES):
                    both += _count_bits(load(bits, (first, a, word)) & load(bits, (second, b, word)))
                phi_squared += signed(total(both)) ** 2 / margins
    # By chance alone, chi**2 has its degrees of freedom as its mean, and twice that as its variance.
    freedom = (n_first_bins - 1) * (n_second_bins - 1)
    beyond_chance = phi_squared - freedom / associations.n_rows
    four_deviations = 4 * math.sqrt(2 * freedom) / associations.n_rows
    return beyond_chance > max(_WEAKEST_CORRELATION**2, four_deviations)


@inlined
def _relate_group(associations: Associations, group: int, column: int) -> int:
    """A group is related to a column outside it if any of its own columns is."""
    if associations.group_of[column] != group:
        for place in range(associations.group_starts[group], associations.group_starts[group + 1]):
            if _are_related(associations, associations.columns[place], column):
                return RELATED
    return _UNRELATED


@kernel
def _relate_in_trees(
    trees: Trees, first_tree: int, stop_tree: int, associations: Associations, scratch: Array, stop: Array
) -> None:
    last_tree = scratch[0]  # by column, the last that tested it
    tested = scratch[1]
    for tree in range(first_tree, stop_tree):
        n_tested = 0
        for node in trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]:
            column = feature_of(node)
            if is_split(node) and last_tree[column] != tree:
                last_tree[column] = tree
                tested[n_tested] = column
                n_tested += 1
        for one in tested[:n_tested]:
            group = associations.group_of[one]
            for other in tested[:n_tested]:
                if associations.related[group, other] == _UNKNOWN and not stop[0]:
                    associations.related[group, other] = _relate_group(associations, group, other)


def relate(trees: Trees, associations: Associations, n_jobs: int | None) -> Array:
    """`associations.related`, filled in for at least each group and feature that one tree tests.

    Threads share it with no lock, since two that measure the same pair write the same result.
    """
    n_trees = count_trees(trees)
    scratch = per_thread(lambda: np.full((2, len(associations.group_of)), -1))
    stop = new_stop_flag()

    def relate_some(span: tuple[int, int]) -> None:
        _relate_in_trees(trees, *span, associations, scratch(), stop)

    n_pairs = min(associations.related.size, len(trees.nodes) ** 2 // n_trees)
    work = len(trees.nodes) + n_pairs * associations.bits[0].size
    run_tasks(relate_some, spans(n_trees, _TREES_IN_A_TASK), n_jobs, work, stop)
    return associations.related
