"""The rows that the grower reads, and the memory that it works in."""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.simd import LANES, aligned_empty, aligned_zeros
from bagwood.sampling import Bags, new_counts
from bagwood.trees.cart.fast.applicability import Shortcuts
from bagwood.trees.cart.targets import Targets
from bagwood.trees.ranks.radix_sort import N_DIGITS
from bagwood.trees.ranks.table import FEW_ROWS, Ranks, count_columns, count_levels

# An item of a structured array. It is a view, so writing a field changes the array.
Record = Any

# The most cuts that are scored at once: a histogram's, or those of eight features of a small node.
BUCKETS = FEW_ROWS * LANES
HISTOGRAM_COPIES = 4
HISTOGRAM_WIDTH = BUCKETS + LANES  # Missing values fall into the last buckets, which nothing reads.
FIRST_BUCKET_COPIES = HISTOGRAM_COPIES * HISTOGRAM_WIDTH  # where those start
# A row's tag is `class << DRAW_BITS | times drawn`.
DRAW_BITS = 16
DRAW_MASK = (1 << DRAW_BITS) - 1
# In fast/pre_pruning.py, a priority is the leading bits of a float: four to each power of two.
PRIORITY_SHIFT = 50
TOP_PRIORITY = (1 << 63 - PRIORITY_SHIFT) - 1

_TREE = np.dtype(
    [
        ("n_nodes", "i8"),
        ("n_pending", "i8"),  # the height of the stack
        ("vectors_used", "i8"),  # how much of its `leaf_vectors` is written
        ("root_weight", "f8"),
    ],
    align=True,
)
# A node that waits to be grown.
_PENDING = np.dtype(
    [
        ("index", "u4"),  # among the tree's nodes
        ("start", "u4"),  # its rows are `bag_rows[start:stop]`
        ("stop", "u4"),
        ("depth", "u4"),
        ("n_constant", "u4"),  # `features[:n_constant]` are known to be constant in it
        ("priority", "u2"),  # see fast/pre_pruning.py
        ("is_in_block", "?"),  # see fast/cache_blocking.py
    ],
    align=True,
)
# A channel is something that is summed on each side of a cut, such as the weight of one class.
# The node's i-th row adds `amounts[offset + i]` to it if start <= i < stop, and else 0.
# Those zeros are stored where they share a set of lanes with the channel's own rows.
_CHANNEL = np.dtype(
    [
        ("offset", "u4"),
        ("start", "u4"),
        ("stop", "u4"),
        ("label", "u4"),  # of a class
        ("total", "f8"),
        ("mean", "f8"),  # total / the node's weight, if the channel is scored
        ("scale", "f8"),  # see fast/packed_sums.py
    ],
    align=True,
)
# The fields of a `Split`.
_SPLIT = np.dtype(
    [
        ("feature", "i8"),
        ("gain", "f8"),
        ("rank", "i8"),
        ("missing_left", "?"),
        ("left_weight", "f8"),
        ("threshold", "f8"),
    ],
    align=True,
)
_BUDGET = np.dtype(
    [("least_priority", "i8"), ("n_splits", "i8"), ("splits_by_priority", "u4", TOP_PRIORITY + 1)], align=True
)


class RowData(NamedTuple):
    """What a tree knows of each row, beside its ranks."""

    tags: Array
    weight_per_draw: Array  # empty: 1
    values: Array  # as in `Targets`
    table_rows: Array  # in a cache block, the row of the whole table that each was copied from; else empty


class CartData(NamedTuple):
    """The rows that a node reads: the whole table, or a cache block."""

    table: Ranks
    row_data: RowData


class CartWorkspace(NamedTuple):
    """One thread's scratch memory, reused from node to node and from tree to tree."""

    # The tree being grown.
    tree: Record
    stack: Array  # of pending nodes
    generator: Array
    counts: Array  # for `draw_bag`
    tags: Array  # by row of the table
    bag_rows: Array  # the distinct rows of the bag; each node owns a range of them
    features: Array  # those known to be constant in the node come first
    positions: Array  # by level, its place in this tree's order from 1; 0: it counts as missing
    level_sums: Array
    # The node being split, by its own rows, padded to whole lanes.
    rows: Array
    amounts: Array
    channels: Array
    column_means: Array
    splits: Array  # for gain ratio, the best split of each feature that was tried
    # The feature being tried.
    ranks: Array
    histogram: Array
    sorting: Array
    digit_counts: Array
    # That feature's cuts.
    keys: Array  # a row is left of a cut if its rank, or its bucket, is at most the cut's key
    left_sums: Array  # (n_channels, n_cuts), over the rows that have a value and lie on the left
    missing_sums: Array  # by channel, a set of lanes with the sum over the rows whose value is missing
    gains: Array
    # For fast/.
    shortcuts: Shortcuts
    budget: Record
    presorted: Array  # (n_features, n_rows), or empty
    sparse: Any = None  # a `SparseWorkspace`. None keeps its arrays out of the code for dense tables
    # For monotone/.
    monotone: Any = None  # a `MonotoneWorkspace`. None keeps the constraints out of the code for other fits
    # For survival/.
    log_rank: Any = None  # as in `Targets`


def _most_channels(targets: Targets) -> int:
    """A channel for each class, or for the weight and each column; and one that counts the rows."""
    return max(targets.n_values, _most_whole_channels(targets)) + 1


def _most_whole_channels(targets: Targets) -> int:
    """Those that span all of a node's rows, as a class's does not: the weight, and those of the targets."""
    return 1 + (2 if targets.log_rank else max(len(targets.output_of_column), 1))


def amounts_for(n_rows: int, targets: Targets) -> int:
    """The most of `CartWorkspace.amounts` that a node of this size uses."""
    n_stretches = _most_whole_channels(targets) + 1  # The last counts the rows.
    return n_stretches * (n_rows + 2 * LANES) + _most_channels(targets) * LANES


def new_workspace(bags: Bags, table: Ranks, targets: Targets, shortcuts: Shortcuts) -> CartWorkspace:
    """There is room for a bag of every row, but memory is spent only where it is written."""
    n_rows = bags.n_rows
    n_features = count_columns(table)
    n_levels = count_levels(table)
    n_channels = _most_channels(targets)
    n_cuts = BUCKETS + LANES
    counts = new_counts(bags)
    # Where each row is a unit, its tag can overwrite its count.
    tags = np.empty(n_rows, np.uint32) if len(bags.unit_of_row) else counts[:n_rows]
    bag_rows, rows, ranks = aligned_empty((3, n_rows + 2 * LANES), np.uint32)
    return CartWorkspace(
        tree=np.zeros(1, _TREE)[0],
        stack=np.empty(n_rows + 1, _PENDING),
        generator=np.empty(LANES, np.uint64),
        counts=counts,
        tags=tags,
        bag_rows=bag_rows,
        features=np.empty(n_features, np.uint32),
        positions=np.zeros(n_levels + 2, np.uint16),
        level_sums=aligned_empty((n_levels + 1, LANES), np.float64),
        rows=rows,
        amounts=aligned_empty((amounts_for(n_rows, targets),), np.float64),
        channels=np.empty(n_channels, _CHANNEL),
        column_means=np.empty(len(targets.output_of_column)),
        splits=np.empty(n_features, _SPLIT),
        ranks=ranks,
        histogram=aligned_zeros((FIRST_BUCKET_COPIES + LANES,), np.float64),
        sorting=np.empty((2, n_rows + LANES), np.uint64),
        digit_counts=np.empty(N_DIGITS, np.uint32),
        keys=aligned_empty((n_cuts,), np.uint32),
        left_sums=aligned_empty((n_channels, n_cuts), np.float64),
        missing_sums=aligned_empty((n_channels * LANES,), np.float64),
        gains=aligned_empty((n_cuts,), np.float64),
        shortcuts=shortcuts,
        budget=np.zeros(1, _BUDGET)[0],
        presorted=np.empty((0, 0), np.uint32),
        log_rank=targets.log_rank,
    )
