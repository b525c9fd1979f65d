"""Which features go together, asked only of those that meet in a tree.

The measure is chi-squared over the number of rows, which for a weak correlation is its square. A
column is a bit for each of its bins and each row, so a cell of the contingency table is a count of bits.
"""

import math
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, starts_of, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, Lanes, load, repeat, total
from bagwood.runtime.threads import new_stop_flag, per_thread, run_tasks, spans
from bagwood.trees.format.nodes import FLAG_BITS
from bagwood.trees.format.trees import Trees, count_trees

_UNKNOWN, _UNRELATED, RELATED = range(3)
_WEAKEST = 0.2  # the threshold of Strobl et al. (2008) for a correlation
_TREES_IN_A_TASK = 8


class Associations(NamedTuple):
    bits: Array  # by column and bin, a bit for each row, in whole lanes
    counts: Array  # by column and bin
    n_rows: int
    group_of: Array  # by column
    members: Array  # the columns, group after group
    member_starts: Array
    verdicts: Array  # by group and column; filled in as they are needed


def new_associations(bits: Array, n_rows: int, group_of: Array) -> Associations:
    """`bits` is by column and bin, packed in bytes."""
    words = np.pad(bits, [(0, 0), (0, 0), (0, -bits.shape[2] % (8 * LANES))]).view(np.uint64)
    sizes = np.bincount(group_of)
    return Associations(
        words,
        np.bitwise_count(words).sum(axis=2, dtype=np.float64),
        n_rows,
        group_of,
        np.argsort(group_of, kind="stable"),
        starts_of(sizes),
        np.full((len(sizes), len(group_of)), _UNKNOWN, np.uint8),
    )


@inlined
def _count_bits(words: Lanes) -> Lanes:
    """Sum neighbouring bits, then pairs, then nibbles, then bytes."""
    words = words - (words >> 1 & 0x5555555555555555)
    words = (words & 0x3333333333333333) + (words >> 2 & 0x3333333333333333)
    return (words + (words >> 4) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56


@inlined
def _are_related(relations: Associations, first: int, second: int) -> bool:
    bits, counts, strength, n_first, n_second = relations.bits, relations.counts, -1.0, 0, 0
    for a in range(bits.shape[1]):
        n_first, n_second = n_first + (counts[first, a] > 0), n_second + (counts[second, a] > 0)
        for b in range(bits.shape[1]):
            expected = counts[first, a] * counts[second, b]
            if expected > 0:
                both = repeat(unsigned(0))
                for word in range(0, bits.shape[2], LANES):
                    both += _count_bits(load(bits, (first, a, word)) & load(bits, (second, b, word)))
                strength += signed(total(both)) ** 2 / expected
    # By chance alone, chi-squared has its degrees of freedom as its mean, and twice that as its variance.
    freedom, n_rows = (n_first - 1) * (n_second - 1), relations.n_rows
    return strength - freedom / n_rows > max(_WEAKEST**2, 4 * math.sqrt(2 * freedom) / n_rows)


@inlined
def _judge(relations: Associations, group: int, column: int) -> int:
    """A group is related to the columns outside it that any of its own is."""
    if relations.group_of[column] != group:
        for place in range(relations.member_starts[group], relations.member_starts[group + 1]):
            if _are_related(relations, relations.members[place], column):
                return RELATED
    return _UNRELATED


@kernel
def _relate_in_trees(
    trees: Trees, first: int, last: int, relations: Associations, room: Array, stop: Array
) -> None:
    last_tree, tested = room[0], room[1]
    for tree in range(first, last):
        n_tested = 0
        for node in trees.nodes[trees.node_starts[tree] : trees.node_starts[tree + 1]]:
            column = node.feature_and_flags >> FLAG_BITS
            if node.left_offset > 0 and last_tree[column] != tree:
                last_tree[column], tested[n_tested] = tree, column
                n_tested += 1
        for one in tested[:n_tested]:
            group = relations.group_of[one]
            for other in tested[:n_tested]:
                if relations.verdicts[group, other] == _UNKNOWN and not stop[0]:
                    relations.verdicts[group, other] = _judge(relations, group, other)


def relate(trees: Trees, relations: Associations, n_jobs: int | None) -> Array:
    """The verdicts, for at least each group and feature that one tree tests. Threads can only agree."""
    room, stop = per_thread(lambda: np.full((2, len(relations.group_of)), -1)), new_stop_flag()
    n_pairs = min(relations.verdicts.size, len(trees.nodes) ** 2 // count_trees(trees))
    run_tasks(
        lambda span: _relate_in_trees(trees, *span, relations, room(), stop),
        spans(count_trees(trees), _TREES_IN_A_TASK),
        n_jobs,
        len(trees.nodes) + n_pairs * relations.bits[0].size,
        stop,
    )
    return relations.verdicts
