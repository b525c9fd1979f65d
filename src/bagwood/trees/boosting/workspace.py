"""The rules of a boosted tree, and the memory in which threads grow it."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.simd import LANES, aligned_empty
from bagwood.trees.boosting.feature_bundling import Columns, Features
from bagwood.trees.boosting.losses import CHUNK, Objective

# Leaves past this much memory keep no histogram, and so both their children are counted afresh.
_HISTOGRAM_BYTES = 1 << 29
_CACHE_BYTES, _CELLS_FOR_A_BIN = 1 << 21, 2
SPARE_SLOTS = 2


class BoostingParams(NamedTuple):
    """Weights and targets are in the units of the `Objective`."""

    seed: int  # unsigned
    learning_rate: float
    max_leaves: int
    max_depth: int
    min_leaf: int
    min_hessian: float
    l2: float
    max_step: float  # of a leaf, after shrinking
    subsample: float
    features_per_node: int
    is_weighted: bool


def _record(whole: str, floats: str) -> np.dtype:
    fields = [(name, "i8") for name in whole.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields, align=True)


# `gradient` and `mass` are the two sums that `histograms.py` describes.
# A node of the growing tree. `slot` holds its histogram, and `child` is 0 while it is a leaf.
_NODE = _record("gradient mass depth slot child", "value weight")
# The best cut of a node, with the sums on its left. Positions above `position` go right.
_CUT = _record("feature position gaps_right gradient mass", "gain")
# Where the work stands. Only the thread that plans the next step writes it.
_PLAN = _record(
    "step n_tasks round output n_trees n_nodes n_queued n_slots count_bits many_rows "
    # The node being split, and its children. The root is `small`, and the others are then -1.
    "parent small large "
    # Whether the children are searched; whether `large` is `parent` less `small`; whether each
    # shard of rows makes a histogram of its own, or each block of columns is counted whole.
    "searches subtracts by_shard",
    # The last two are in the scale of the hessians.
    "gradient_scale hessian_scale l2 min_hessian",
)


class Shards(NamedTuple):
    """The rows, in one shard for each thread. A node is a range of each part of each shard."""

    rows: Array
    spare: Array
    amounts: Array  # by row, its gradient and mass
    gathered: Array  # the same by place in `rows`
    ranges: Array  # by shard, node and part: start and stop
    sums: Array  # by shard, the gradient and mass of its part of the root
    histograms: Array  # by shard


class BoostedTree(NamedTuple):
    """The tree being grown."""

    nodes: Array
    cuts: Array  # by node
    queue: Array  # a heap of the leaves that have a cut, with the greatest gain first
    histograms: Array  # by slot. The first SPARE_SLOTS are for leaves that keep none
    positions: Array  # by feature and code: a number's bin, or a level's place in the tree's order


class BoostingSearch(NamedTuple):
    """Room for choosing a node's cut."""

    candidates: Array  # by feature and child
    features: Array
    generator: Array
    ordered: Array  # by thread, one feature's histogram by position
    sorting: Array  # by thread
    digit_counts: Array  # by thread


class BoostingWorkspace(NamedTuple):
    plan: Array  # one record
    gradients: Array  # by row, its weighted gradient and then its weighted hessian
    chunk_sums: Array
    shards: Shards
    tree: BoostedTree
    search: BoostingSearch


def _zeros(*shape: int) -> Array:
    array = aligned_empty(shape, np.int64)
    array[:] = 0
    return array


def new_workspace(
    columns: Columns, features: Features, objective: Objective, params: BoostingParams, n_threads: int
) -> BoostingWorkspace:
    n_rows, n_features, n_nodes = objective.n_rows, len(features.records), 2 * params.max_leaves - 1
    n_bins, most_bins = int(columns.starts[-1]), int(features.records["n_bins"].max())
    n_slots = SPARE_SLOTS + min(params.max_leaves, _HISTOGRAM_BYTES // (16 * n_bins))
    # Few rows are counted afresh sooner than a histogram is fetched from far memory.
    if (
        16 * n_bins > _CACHE_BYTES
        and objective.n_training * (len(columns.starts) - 1) < _CELLS_FOR_A_BIN * n_bins
    ):
        n_slots = SPARE_SLOTS
    # With many blocks, the threads share those and need no histograms of their own.
    n_own = n_threads if n_threads > 1 and len(columns.codes) < 4 * n_threads else 0
    shards = Shards(
        np.empty(n_rows, np.uint32),
        np.empty(n_rows, np.uint32),
        aligned_empty((2 * n_rows,), np.int64),
        np.empty(2 * n_rows, np.int64),
        np.zeros((n_threads, n_nodes, 2, 2), np.int64),
        np.zeros((n_threads, 2), np.int64),
        _zeros(n_own, 2 * n_bins) if n_own else np.empty((0, 0), np.int64),
    )
    tree = BoostedTree(
        np.zeros(n_nodes, _NODE),
        np.zeros(n_nodes, _CUT),
        np.empty(params.max_leaves, np.int64),
        aligned_empty((n_slots, 2 * n_bins), np.int64),
        features.bins.copy(),
    )
    search = BoostingSearch(
        np.zeros((n_features, 2), _CUT),
        np.empty(n_features, np.int64),
        np.empty(1, np.uint64),
        _zeros(n_threads, 2 * (most_bins + LANES)),
        np.empty((n_threads, 2, most_bins), np.uint64),
        np.empty((n_threads, 256), np.int64),
    )
    plan = np.zeros(1, _PLAN)
    plan["count_bits"] = objective.n_training.bit_length()
    # Threads must pass each other either their histograms or their rows. They pass the smaller.
    plan["many_rows"] = n_bins if n_own else n_rows
    return BoostingWorkspace(
        plan,
        aligned_empty((2 * (n_rows + LANES),), np.float64),
        np.zeros((n_rows // CHUNK + 1, 2)),
        shards,
        tree,
        search,
    )
