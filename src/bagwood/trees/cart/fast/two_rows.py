"""Split a node of two rows without scoring a cut.

Every feature in which they differ parts them perfectly, so the first such feature that is drawn wins.
"""

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, overridable
from bagwood.runtime.jit.simd import load_word, where
from bagwood.trees.cart.candidates import draw_cut
from bagwood.trees.cart.fast.single_row import target_of_row, weight_of_row, write_row_as_leaf
from bagwood.trees.cart.histograms import RankExtent
from bagwood.trees.cart.params import RANDOM_CUT, CartParams
from bagwood.trees.cart.split import Split, draw_feature
from bagwood.trees.cart.targets import Targets
from bagwood.trees.cart.thresholds import record_split
from bagwood.trees.cart.workspace import CartData, CartWorkspace, Record
from bagwood.trees.ranks.ranked_rows import MISSING, rank_of, ranked_row, row_of
from bagwood.trees.ranks.table import Ranks, has_levels, locate_column


@overridable
def try_two_rows(
    work: CartWorkspace, data: CartData, targets: Targets, params: CartParams, pending: Record, nodes: Array
) -> bool:
    """Gives whether the node has been grown, together with its two leaves.

    It reads packed ranks, so fast/sparse.py replaces it by a stub.
    """
    has_two_rows = pending.stop - pending.start == 2
    may_split = 0 < pending.depth < params.max_depth  # A root takes the plain path, which begins the tree.
    if not (has_two_rows & may_split & work.shortcuts.two_rows):
        return False
    first_row = signed(work.bag_rows[pending.start])
    second_row = signed(work.bag_rows[unsigned(pending.start + 1)])
    if target_of_row(data.row_data, first_row) == target_of_row(data.row_data, second_row):
        return False

    for place in range(signed(pending.n_constant), params.features_per_tree):
        feature = draw_feature(work.generator, work.features, place, params.features_per_tree)
        first = _read_rank(data.table, work.positions, feature, first_row)
        second = _read_rank(data.table, work.positions, feature, second_row)
        if rank_of(first) != rank_of(second):
            below = where(first < second, first, second)
            above = where(first < second, second, first)
            split = _split_between(
                work.generator, work.ranks, data, params.cut_strategy, feature, below, above
            )
            left = record_split(work.tree, nodes, pending, data, params.cut_strategy, split, below, above)
            write_row_as_leaf(nodes[left], data.row_data, row_of(below), targets.scale)
            write_row_as_leaf(nodes[left + 1], data.row_data, row_of(above), targets.scale)
            return True
        pending.n_constant += 1
    return False  # Every feature is now known to be constant, so the plain path makes a leaf.


@inlined
def _read_rank(table: Ranks, positions: Array, feature: int, row: int) -> int:
    """As `gather_ranks` does, for one row. Gives a ranked row."""
    start, stride, mask = locate_column(table, feature, 2)
    stored = np.uint32(load_word(table.packed, start + row * stride) & mask)
    if has_levels(table, feature):
        stored = np.uint32(positions[stored])
    return ranked_row(signed(np.uint32(stored - 1)), row)


@inlined
def _split_between(
    generator: Array, ranks: Array, data: CartData, cuts: int, feature: int, below: int, above: int
) -> Split:
    """The split of two ranked rows, by the rules in missing_values.py. Nothing reads its gain or weight."""
    low, high = rank_of(below), rank_of(above)
    has_missing = high == MISSING
    threshold = np.nan
    if cuts == RANDOM_CUT:
        ranks[0], ranks[1] = low, high
        extent = RankExtent(low=low, high=low if has_missing else high, has_missing=has_missing, n_rows=2)
        _, threshold = draw_cut(generator, ranks, data.table, feature, extent)
    is_left_heavier = weight_of_row(data.row_data, row_of(below)) > weight_of_row(
        data.row_data, row_of(above)
    )
    missing_left = is_left_heavier & (not has_missing)
    return Split(
        feature=feature, gain=0.0, rank=low, missing_left=missing_left, left_weight=0.0, threshold=threshold
    )
