"""What the grower is told, and the memory that it works in."""

from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.simd import LANES, aligned_empty
from bagwood.sampling import Bags, new_counts
from bagwood.trees.cart.targets import Targets

BUCKETS = 256
# Up to this many rows, comparing each with each beats a histogram.
FEW_ROWS = BUCKETS // LANES
HISTOGRAM_COPIES = 4
HISTOGRAM_WIDTH = BUCKETS + LANES  # gaps fall into a last bucket, which nothing reads
# Inside the grower ranks count from 0, and a gap has the largest rank of all.
GAP = 0xFFFFFFFF
# A row's tag holds the times that it was drawn in this many bits, and its class above them.
DRAW_BITS = 16
# A grade is the leading bits of a float, which gives four to each power of two.
GRADE_SHIFT = 50
TOP_GRADE = (1 << 63 - GRADE_SHIFT) - 1

# A channel is something that is summed on each side of a cut. The node's row i adds
# `amounts[offset + i]` to it, for i from `start` up to `stop`. Other rows in those sets of lanes add 0.
_CHANNEL = np.dtype(
    [
        ("offset", "u4"),
        ("start", "u4"),
        ("stop", "u4"),
        ("label", "u4"),
        ("total", "f8"),
        ("mean", "f8"),
    ],
    align=True,
)
# A node that waits to be grown. It holds `bag_rows[start:stop]`.
_PENDING = np.dtype(
    [(name, "u4") for name in ("node", "start", "stop", "depth", "n_constant", "grade")], align=True
)
_BUDGET = np.dtype([("least_grade", "i8"), ("n_splits", "i8")], align=True)
_CANDIDATE = np.dtype(
    [
        ("feature", "i8"),
        ("gain", "f8"),
        ("rank", "i8"),
        ("gaps_left", "?"),
        ("left_weight", "f8"),
        ("threshold", "f8"),
    ],
    align=True,
)


class RowData(NamedTuple):
    """What a tree knows of each row, beside its ranks."""

    tags: Array
    weight_per_draw: Array  # empty: 1
    values: Array  # as in `Targets`
    table_rows: Array  # for a block, where each row came from; else empty


class CartWorkspace(NamedTuple):
    """One thread's scratch memory, reused from node to node and from tree to tree."""

    # The tree being grown.
    generator: Array
    counts: Array
    tags: Array
    bag_rows: Array  # the distinct rows of the bag; each node owns a range of them
    features: Array  # those known to be constant in the node come first
    pending: Array
    positions: Array  # by level
    level_sums: Array
    root_weight: Array
    budget: Array
    splits_by_grade: Array
    # The node being split, by its own rows, padded to whole lanes.
    rows: Array
    amounts: Array
    channels: Array
    column_means: Array
    candidates: Array
    # The feature being tried.
    ranks: Array
    histogram: Array
    sorting: Array
    digit_counts: Array
    # Its cuts.
    keys: Array  # a row is left of a cut if its rank, or its bucket, is at most the cut's key
    left: Array  # by channel and cut, the sum over the rows on the left
    gaps: Array  # by channel, a set of lanes with the sum over the rows that have a gap
    gains: Array
    # By numeric feature, the table's rows in the order of their ranks. Empty: nodes sort their own.
    presorted: Array
    sparse: Any = None  # for a sparse table, a `SparseRoom`


def _most_channels(targets: Targets) -> int:
    return max(targets.n_classes, len(targets.output_of_column) + 1, 2) + 1


def amounts_for(n_rows: int, targets: Targets) -> int:
    """The most of `CartWorkspace.amounts` that a node of this size uses."""
    return (3 + len(targets.output_of_column)) * (n_rows + 2 * LANES) + _most_channels(targets) * LANES


def new_workspace(bags: Bags, n_features: int, n_levels: int, targets: Targets) -> CartWorkspace:
    """There is room for a bag of every row, but memory is spent only where it is written."""
    n_rows, n_columns, counts = bags.n_rows, len(targets.output_of_column), new_counts(bags)
    padded = n_rows + 2 * LANES
    cuts = BUCKETS + LANES
    n_channels = _most_channels(targets)
    bag_rows, rows, ranks = aligned_empty((3, padded), np.uint32)
    histogram = aligned_empty((HISTOGRAM_COPIES * HISTOGRAM_WIDTH,), np.float64)
    histogram[:] = 0
    return CartWorkspace(
        generator=np.empty(LANES, np.uint64),
        counts=counts,
        tags=np.empty(n_rows, np.uint32) if len(bags.unit_of_row) else counts[:n_rows],
        bag_rows=bag_rows,
        features=np.empty(n_features, np.uint32),
        pending=np.empty(n_rows + 1, _PENDING),
        positions=np.zeros(n_levels + 2, np.uint16),
        level_sums=aligned_empty((n_levels + 1, LANES), np.float64),
        root_weight=np.empty(1),
        budget=np.empty(1, _BUDGET),
        splits_by_grade=np.empty(TOP_GRADE + 1, np.uint32),
        rows=rows,
        amounts=aligned_empty((amounts_for(n_rows, targets),), np.float64),
        channels=np.empty(n_channels, _CHANNEL),
        column_means=np.empty(n_columns),
        candidates=np.empty(n_features, _CANDIDATE),
        ranks=ranks,
        histogram=histogram,
        sorting=np.empty((2, n_rows + LANES), np.uint64),
        digit_counts=np.empty(256, np.uint32),
        keys=aligned_empty((cuts,), np.uint32),
        left=aligned_empty((n_channels, cuts), np.float64),
        gaps=aligned_empty((n_channels * LANES,), np.float64),
        gains=aligned_empty((cuts,), np.float64),
        presorted=np.empty((0, 0), np.uint32),
    )
