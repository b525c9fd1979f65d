"""The SEARCH step: make the new leaves' histograms, and find each feature's best cut in them.

Threads divide the summing in one of two ways. For a large leaf each sums its own shard of rows, at the
end of ROOT or SPLIT, and SEARCH merges those histograms. Otherwise each task of SEARCH sums one block of
columns over all the shards.
"""

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.random import uniform_at
from bagwood.trees.boosting.bins.feature_bundling import ColumnBlocks, FeatureLayout, count_blocks
from bagwood.trees.boosting.categorical import order_levels
from bagwood.trees.boosting.histograms import (
    add_rows,
    clear,
    count_in,
    gather_quantized,
    is_gathered,
    merge,
    subtract,
)
from bagwood.trees.boosting.records import RoundState
from bagwood.trees.boosting.splitter import feature_histogram, find_cut, is_nearly_constant, may_split
from bagwood.trees.boosting.workspace import BoostedTree, BoostingParams, BoostingWorkspace, RowShards


@inlined
def should_sum_by_shard(nodes: Array, n_training: int, state: RoundState) -> bool:
    # The root's rows are not drawn yet.
    n_rows = n_training if state.is_root else count_in(nodes[state.smaller].packed, state)
    # A shard has one histogram, and so cannot sum two leaves.
    return n_rows > state.by_shard_above and state.n_summed == 1


@inlined
def prepare_shard(shards: RowShards, shard: int, columns: ColumnBlocks, state: RoundState) -> None:
    """Do one shard's part of the search, while its rows are still in this thread's cache."""
    if is_gathered(columns, state.smaller):
        for which in range(state.n_summed):
            gather_quantized(shards, shard, state.larger if which else state.smaller)
    if state.by_shard:
        for block in range(count_blocks(columns)):
            clear(shards.histograms[shard], columns, block)
            add_rows(shards.histograms[shard], columns, block, shards, shard, state.smaller)


@inlined
def search_columns(
    work: BoostingWorkspace,
    thread: int,
    task: int,
    columns: ColumnBlocks,
    layout: FeatureLayout,
    params: BoostingParams,
) -> None:
    """Complete the new leaves' histograms of one task's columns, and search them."""
    state: RoundState = work.state[0]
    tree = work.tree
    if state.by_shard:
        n_columns = len(columns.starts) - 1
        first, stop = n_columns * task // state.n_tasks, n_columns * (task + 1) // state.n_tasks
    else:
        first, stop = columns.block_starts[task], columns.block_starts[task + 1]
        _sum_block(work.shards, tree, columns, task, state)
    smaller = tree.histograms[tree.nodes[state.smaller].slot]
    for column in range(first, stop):
        if state.by_shard:
            merge(smaller, work.shards.histograms, columns, column)
        if state.subtracts:
            subtract(tree.histograms[tree.nodes[state.larger].slot], smaller, columns, column)
        _search_column(work, thread, column, columns.starts[column], layout, params)


@inlined
def _sum_block(
    shards: RowShards, tree: BoostedTree, columns: ColumnBlocks, block: int, state: RoundState
) -> None:
    for which in range(state.n_summed):
        leaf = state.larger if which else state.smaller
        histogram = tree.histograms[tree.nodes[leaf].slot]
        clear(histogram, columns, block)
        for shard in range(len(shards.ranges)):
            add_rows(histogram, columns, block, shards, shard, leaf)


@inlined
def _search_column(
    work: BoostingWorkspace,
    thread: int,
    column: int,
    first_bin: int,
    layout: FeatureLayout,
    params: BoostingParams,
) -> None:
    """Fill in the candidates of a column's features."""
    state: RoundState = work.state[0]
    tree = work.tree
    search = work.search
    for which in range(state.n_new_leaves):
        index = state.larger if which else state.smaller
        leaf = tree.nodes[index]
        if not may_split(leaf, params, state):
            continue
        column_sums = tree.histograms[leaf.slot, 2 * first_bin :]
        for number in layout.by_column[layout.column_starts[column] : layout.column_starts[column + 1]]:
            feature = layout.features[number]
            cut = search.candidates[number, which]
            if is_nearly_constant(column_sums, feature, layout.unusual_codes, params.min_leaf, state):
                cut.gain = 0.0
                continue
            if state.is_root and feature.is_categorical:
                order_levels(work, thread, column_sums, layout, number, params)
            sums = feature_histogram(
                column_sums, feature, layout.unusual_codes, tree.positions, leaf, search.ordered[thread]
            )
            fraction = uniform_at(unsigned(state.origin), index * len(layout.features) + number)
            find_cut(sums, search.running[thread], feature, leaf, fraction, params, state, cut)
