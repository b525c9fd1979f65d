"""Split a node of two rows. Every feature in which they differ parts them equally well."""

import numpy as np

from bagwood.runtime.arrays import low_half, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import load_word, where
from bagwood.trees.cart.fast.pre_pruning import has_budget
from bagwood.trees.cart.histograms import Extent
from bagwood.trees.cart.node_stats import target_of, weight_of
from bagwood.trees.cart.params import RANDOM_CUT, CartParams
from bagwood.trees.cart.random_cuts import draw_cut
from bagwood.trees.cart.split import Split, draw_feature, swap
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.workspace import GAP, CartWorkspace, RowData
from bagwood.trees.ranks.table import Ranks, has_levels, locate_column


@inlined
def _labelled_rank(work: CartWorkspace, table: Ranks, feature: int, row: int) -> int:
    start, stride, mask = locate_column(table, feature, 2)
    stored = np.uint32(load_word(table.packed, start + row * stride) & mask)
    if has_levels(table, feature):
        stored = np.uint32(work.positions[stored])
    return unsigned(np.uint32(stored - 1)) << unsigned(32) | unsigned(row)


@overridable
def part_pair(
    work: CartWorkspace, table: Ranks, params: CartParams, start: int, n_constant: int
) -> tuple[int, int, int]:
    """A drawn feature in which they differ, or -1, and the lower and the higher row as rank << 32 | row."""
    for place in range(signed(n_constant), params.features_per_tree):
        feature = draw_feature(work, place, params.features_per_tree)
        first = _labelled_rank(work, table, feature, work.bag_rows[unsigned(start)])
        second = _labelled_rank(work, table, feature, work.bag_rows[unsigned(start + 1)])
        if (first ^ second) >> unsigned(32):
            return feature, where(first < second, first, second), where(first < second, second, first)
        swap(work.features, place, n_constant)
        n_constant += 1
    return signed(-1), unsigned(0), unsigned(0)


@overridable
def is_plain_pair(
    work: CartWorkspace,
    table: Ranks,
    sample: RowData,
    targets: Targets,
    params: CartParams,
    start: int,
    depth: int,
) -> bool:
    """Whether two rows are sure to be split if they differ."""
    is_free = (0 < depth < params.max_depth) & (params.min_split <= 2) & (params.min_leaf_fraction == 0)
    if is_free & (len(targets.outputs) == 0) & (not has_budget(params)):
        first, second = work.bag_rows[unsigned(start)], work.bag_rows[unsigned(start + 1)]
        return target_of(sample, first) != target_of(sample, second)
    return False


@inlined
def pair_split(
    work: CartWorkspace,
    table: Ranks,
    sample: RowData,
    params: CartParams,
    feature: int,
    below: int,
    above: int,
) -> Split:
    """A gap that is in neither row follows the heavier one."""
    low, high, threshold = signed(below >> unsigned(32)), signed(above >> unsigned(32)), np.nan
    if params.cuts == RANDOM_CUT:
        work.ranks[0], work.ranks[1] = low, high
        extent = Extent(low, low if high == GAP else high, high == GAP, 2)
        threshold = draw_cut(work, table, feature, extent)[1]
    is_heavier = weight_of(sample, low_half(below)) > weight_of(sample, low_half(above))
    return Split(feature, 0.0, low, is_heavier & (high != GAP), 0.0, threshold)
