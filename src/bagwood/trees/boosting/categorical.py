"""Order a categorical feature's levels, once for each tree, so that they can be cut like numbers.

Levels are ordered by their Newton steps at the root. With many levels, an order that is found from the
tree's own rows gains by chance alone, and so takes splits from the features that matter. So where rows are
subsampled, such a feature is ordered by the rows that the round did not draw, and is cut on the others.
"""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import also_in_python, inlined, overridable, overrides
from bagwood.runtime.jit.simd import add_pair
from bagwood.trees.boosting.bins.feature_bundling import FeatureLayout
from bagwood.trees.boosting.bins.sparse import SparseBins
from bagwood.trees.boosting.histograms import clear_bins, count_in, hessian_in
from bagwood.trees.boosting.records import BinnedFeature, BoostingNode, RoundState
from bagwood.trees.boosting.workspace import FOLLOWING, BoostingParams, BoostingWorkspace, RowShards
from bagwood.trees.cart.categorical import LEVEL_BITS, sortable
from bagwood.trees.ranks.radix_sort import sort_by_bits

MANY_LEVELS = 64
# A larger subsample leaves too few rows to order the levels.
_LARGEST_SUBSAMPLE = 0.8
# Levels with fewer rows share a bin. Where other rows order them, a rare level gains nothing by chance.
_ROWS_FOR_A_LEVEL = 10
_ROWS_FOR_A_LEVEL_ORDERED_APART = 2
# A level's step is shrunk as if it had this many more rows of no gradient, so that rare levels
# lie in the middle of the order, where no cut can pick them out.
_LEVEL_SMOOTHING = 10
# Steps are sorted by their sign, their exponent and 12 bits of their fraction.
_LOWEST_SORTED_BIT = 40


@also_in_python
def _orders_by_undrawn_rows(n_levels: Any, subsample: float) -> Any:
    return (n_levels > MANY_LEVELS) & (subsample <= _LARGEST_SUBSAMPLE)


def least_rows_for_a_level(level_counts: Array, min_leaf: int, subsample: float) -> Array:
    """By column, the rows that a level needs for a bin of its own."""
    is_ordered_apart = _orders_by_undrawn_rows(level_counts, subsample)
    return np.where(is_ordered_apart, _ROWS_FOR_A_LEVEL_ORDERED_APART, min(min_leaf, _ROWS_FOR_A_LEVEL))


@overridable
def order_levels(
    work: BoostingWorkspace,
    thread: int,
    sums: Array,
    layout: FeatureLayout,
    number: int,
    params: BoostingParams,
) -> None:
    """Write the positions of one feature's levels. `sums` is the root's histogram of it."""
    state: RoundState = work.state[0]
    feature: BinnedFeature = layout.features[number]
    n_bins = feature.n_bins
    if _orders_by_undrawn_rows(feature.n_levels, params.subsample):
        sums = work.search.ordered[thread]
        clear_bins(sums, n_bins)
        _sum_undrawn_rows(sums, layout.bin_of_row[number], work.shards, state.n_training)
    root: BoostingNode = work.tree.nodes[0]
    smoothing = _LEVEL_SMOOTHING * hessian_in(root.packed, state) / count_in(root.packed, state)
    sorting = work.search.sorting[thread]
    for code in range(1, n_bins):
        step = -sums[2 * code] / (hessian_in(sums[2 * code + 1], state) + smoothing)
        sorting[0, code - 1] = sortable(step) << unsigned(LEVEL_BITS) | unsigned(code)
    sort_by_bits(sorting, work.search.digit_counts[thread], n_bins - 1, _LOWEST_SORTED_BIT, 64)
    for position in range(1, n_bins):
        sorted_code = np.uint16(sorting[0, position - 1])
        work.tree.positions[feature.start + sorted_code] = position


@overrides(order_levels, SparseBins)
def _order_no_levels(
    work: BoostingWorkspace,
    thread: int,
    sums: Array,
    layout: FeatureLayout,
    number: int,
    params: BoostingParams,
) -> None:
    """A sparse table has no categories."""


@inlined
def _sum_undrawn_rows(sums: Array, bins: Array, shards: RowShards, n_training: int) -> None:
    for ranges in shards.ranges:
        for row in shards.rows[ranges[0, FOLLOWING, 0] : ranges[0, FOLLOWING, 1]]:
            if row >= n_training:  # The held-out rows come last.
                break
            add_pair(sums, 2 * bins[row], shards.quantized[2 * row], shards.quantized[2 * row + 1])
