"""The parameters of a boosted tree, and the memory in which threads grow it."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.simd import LANES, aligned_empty, aligned_zeros
from bagwood.trees.boosting.bins.feature_bundling import ColumnBlocks, FeatureLayout, count_blocks
from bagwood.trees.boosting.bins.sparse import SparseCodes
from bagwood.trees.boosting.losses import CHUNK, Objective
from bagwood.trees.boosting.records import BOOSTING_CUT, BOOSTING_NODE, ROUND_STATE
from bagwood.trees.ranks.radix_sort import N_DIGITS

# A node's rows in a shard come in two parts. The tree is grown on the DRAWN rows. The FOLLOWING
# rows, which are held out or not in the subsample, only go down its splits to get their scores.
N_PARTS = 2
DRAWN, FOLLOWING = range(N_PARTS)
# A leaf that gets no slot of its own borrows one of these, until the next split.
SPARE_FOR_SMALLER, SPARE_FOR_LARGER = range(2)
N_SPARE_SLOTS = 2

# Leaves keep their histograms within this much memory. Past it, both children are summed from rows.
_HISTOGRAM_BYTES = 1 << 29
_BYTES_IN_A_BIN = 16
_CACHE_BYTES = 1 << 21
# Fetching a bin from outside the cache takes as long as summing this many cells.
_CELLS_FOR_A_BIN = 2
# With this many blocks of columns for each thread, dividing the blocks keeps them all busy.
_BLOCKS_FOR_A_THREAD = 4


class BoostingParams(NamedTuple):
    """Weights and targets are on the scale of the `Objective`."""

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
    has_random_cuts: bool
    is_weighted: bool
    is_constrained: bool
    memory_share: float  # of the room for histograms, where several fits are alive at once


class RowShards(NamedTuple):
    """The rows, in one shard for each thread. A node is a range of `rows` in each part of each shard."""

    rows: Array  # (n_rows,)
    spare: Array  # (n_rows,): scratch for partitioning
    quantized: Array  # (2 * n_rows,): each row's gradient and packed hessian
    gathered: Array  # the same in the order of `rows`
    ranges: Array  # (n_shards, n_nodes, N_PARTS, 2): the start and stop of DRAWN and of FOLLOWING
    root_sums: Array  # (n_shards, 2): the sums of `quantized` over the drawn rows
    histograms: Array  # (n_shards, 2 * n_bins); empty if threads always divide the columns


class BoostedTree(NamedTuple):
    """The tree being grown."""

    nodes: Array  # of `BoostingNode`
    cuts: Array  # of `BoostingCut`, one for each node
    queue: Array  # see `leaf_queue.py`
    histograms: Array  # (n_slots, 2 * n_bins), with the spare slots first
    positions: Array  # laid out as `bin_of_code`: a number's bin, or a level's place in the tree's order


class BoostingSearch(NamedTuple):
    """Scratch for choosing the new leaves' cuts."""

    candidates: Array  # (n_features, 2) of `BoostingCut`: for the smaller leaf and the larger
    features: Array  # shuffled as they are drawn
    generator: Array
    ordered: Array  # for each thread, one feature's histogram by position
    running: Array  # for each thread, the running sums of that histogram's gradients and packed hessians
    sorting: Array  # for each thread, the two arrays of `sort_by_bits`
    digit_counts: Array


class BoostingWorkspace(NamedTuple):
    state: Array  # of one `RoundState`
    gradients: Array  # (2 * n_rows,): each row's weighted gradient and weighted hessian
    chunk_sums: Array  # (n_chunks, 2): what each task of a step over chunks found
    shards: RowShards
    tree: BoostedTree
    search: BoostingSearch


def new_workspace(
    columns: ColumnBlocks, layout: FeatureLayout, objective: Objective, params: BoostingParams, n_threads: int
) -> BoostingWorkspace:
    n_rows = objective.n_rows
    n_nodes = 2 * params.max_leaves - 1
    n_bins = int(columns.starts[-1])
    may_sum_by_shard = n_threads > 1 and count_blocks(columns) < _BLOCKS_FOR_A_THREAD * n_threads

    state = np.zeros(1, ROUND_STATE)
    state["n_training"] = objective.n_training
    state["count_bits"] = objective.n_training.bit_length()
    # Threads must read either each other's histograms or each other's rows. They read whichever is smaller.
    state["by_shard_above"] = n_bins if may_sum_by_shard else n_rows
    if may_sum_by_shard:
        shard_histograms = aligned_zeros((n_threads, 2 * n_bins), np.int64)
    else:
        shard_histograms = np.empty((0, 0), np.int64)
    shards = RowShards(
        rows=np.empty(n_rows, np.uint32),
        spare=np.empty(n_rows, np.uint32),
        quantized=aligned_empty((2 * n_rows,), np.int64),
        gathered=np.empty(2 * n_rows, np.int64),
        ranges=np.zeros((n_threads, n_nodes, N_PARTS, 2), np.int64),
        root_sums=np.zeros((n_threads, 2), np.int64),
        histograms=shard_histograms,
    )
    n_slots = N_SPARE_SLOTS + _count_kept_histograms(columns, objective.n_training, params)
    tree = BoostedTree(
        nodes=np.zeros(n_nodes, BOOSTING_NODE),
        cuts=np.zeros(n_nodes, BOOSTING_CUT),
        queue=np.empty(params.max_leaves, np.int64),
        histograms=aligned_empty((n_slots, 2 * n_bins), np.int64),
        positions=layout.bin_of_code.copy(),
    )
    return BoostingWorkspace(
        state=state,
        gradients=aligned_empty((2 * (n_rows + LANES),), np.float64),
        chunk_sums=np.zeros((n_rows // CHUNK + 1, 2)),
        shards=shards,
        tree=tree,
        search=_new_search(layout, n_threads),
    )


def _count_kept_histograms(columns: ColumnBlocks, n_training: int, params: BoostingParams) -> int:
    n_bins = int(columns.starts[-1])
    is_sparse = isinstance(columns.codes, SparseCodes)
    n_cells = len(columns.codes.codes) if is_sparse else n_training * (len(columns.starts) - 1)
    fits_cache = _BYTES_IN_A_BIN * n_bins <= _CACHE_BYTES
    is_summing_faster = not fits_cache and n_cells < _CELLS_FOR_A_BIN * n_bins
    if is_summing_faster:
        return 0
    return min(params.max_leaves, int(_HISTOGRAM_BYTES * params.memory_share) // (_BYTES_IN_A_BIN * n_bins))


def _new_search(layout: FeatureLayout, n_threads: int) -> BoostingSearch:
    n_features = len(layout.features)
    most_bins = int(layout.features["n_bins"].max())
    return BoostingSearch(
        candidates=np.zeros((n_features, 2), BOOSTING_CUT),
        features=np.empty(n_features, np.int64),
        generator=np.empty(1, np.uint64),
        ordered=aligned_zeros((n_threads, 2 * (most_bins + LANES)), np.int64),
        running=aligned_zeros((n_threads, 2, most_bins + LANES), np.int64),
        sorting=np.empty((n_threads, 2, most_bins), np.uint64),
        digit_counts=np.empty((n_threads, N_DIGITS), np.int64),
    )
