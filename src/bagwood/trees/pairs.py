"""Split a node of two rows. Every feature in which they differ parts them equally well."""

import numpy as np

from bagwood.runtime.compiling import inlined, low_half, signed, unsigned
from bagwood.runtime.lanes import load_word, where
from bagwood.trees.budget import has_budget
from bagwood.trees.random_cuts import draw_cut
from bagwood.trees.ranking import Ranks, has_levels, locate_column
from bagwood.trees.splits import Split, draw_feature, swap
from bagwood.trees.summary import target_of, weight_of
from bagwood.trees.tallies import Extent
from bagwood.trees.workspace import GAP, RANDOM_CUT, Rules, Sample, Targets, Workspace


@inlined
def _labelled_rank(work: Workspace, table: Ranks, feature: int, row: int) -> int:
    start, stride, mask = locate_column(table, feature, 2)
    stored = np.uint32(load_word(table.packed, start + row * stride) & mask)
    if has_levels(table, feature):
        stored = np.uint32(work.positions[stored])
    return unsigned(np.uint32(stored - 1)) << unsigned(32) | unsigned(row)


@inlined
def part_pair(
    work: Workspace, table: Ranks, rules: Rules, start: int, n_constant: int
) -> tuple[int, int, int]:
    """A drawn feature in which they differ, or -1, and the lower and the higher row as rank << 32 | row."""
    for place in range(signed(n_constant), rules.features_per_tree):
        feature = draw_feature(work, place, rules.features_per_tree)
        first = _labelled_rank(work, table, feature, work.bag_rows[unsigned(start)])
        second = _labelled_rank(work, table, feature, work.bag_rows[unsigned(start + 1)])
        if (first ^ second) >> unsigned(32):
            return feature, where(first < second, first, second), where(first < second, second, first)
        swap(work.features, place, n_constant)
        n_constant += 1
    return signed(-1), unsigned(0), unsigned(0)


@inlined
def is_plain_pair(
    work: Workspace, table: Ranks, sample: Sample, targets: Targets, rules: Rules, start: int, depth: int
) -> bool:
    """Whether two rows are sure to be split if they differ."""
    is_free = (0 < depth < rules.max_depth) & (rules.min_split <= 2) & (rules.min_leaf_share == 0)
    if is_free & (len(targets.outputs) == 0) & (not has_budget(rules)):
        first, second = work.bag_rows[unsigned(start)], work.bag_rows[unsigned(start + 1)]
        return target_of(sample, first) != target_of(sample, second)
    return False


@inlined
def pair_split(
    work: Workspace, table: Ranks, sample: Sample, rules: Rules, feature: int, below: int, above: int
) -> Split:
    """A gap that is in neither row follows the heavier one."""
    low, high, threshold = signed(below >> unsigned(32)), signed(above >> unsigned(32)), np.nan
    if rules.cuts == RANDOM_CUT:
        work.ranks[0], work.ranks[1] = low, high
        extent = Extent(low, low if high == GAP else high, high == GAP, 2)
        threshold = draw_cut(work, table, feature, extent)[1]
    is_heavier = weight_of(sample, low_half(below)) > weight_of(sample, low_half(above))
    return Split(feature, 0.0, low, is_heavier & (high != GAP), 0.0, threshold)
