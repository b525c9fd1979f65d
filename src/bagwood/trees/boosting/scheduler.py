"""The steps of a round of boosting, each cut into tasks that threads share.

step        one task for each     does
GRADIENTS   chunk of rows         finds the gradients and hessians of one output
SPLIT       shard of rows         draws the root's rows, or splits the best leaf's
SEARCH      group of columns      finds the best cuts of the new leaves; then SPLIT again
LEAVES      leaf                  sets its value
SCORES      shard of rows         adds the leaves' values; then GRADIENTS for the next output
HELD_OUT    chunk of rows         sums the loss
"""

from typing import Any

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.work_stealing import claim_task, finish_task, post_tasks
from bagwood.trees.boosting.feature_bundling import Columns, Features
from bagwood.trees.boosting.grower import (
    BoostedTreeBuffer,
    begin_tree,
    harvest_tree,
    make_root,
    queue_children,
    restart_draws,
    split_best_leaf,
)
from bagwood.trees.boosting.histograms import (
    add_rows,
    clear,
    count_in,
    gather_amounts,
    is_gathered,
    merge,
    round_amounts,
    subtract,
    sum_amounts,
)
from bagwood.trees.boosting.leaves import add_to_scores, reads_rows, settle_leaf
from bagwood.trees.boosting.losses import (
    QUANTILE,
    SOFTMAX,
    SQUARED,
    Objective,
    count_chunks,
    find_gradients,
    find_shares,
    held_out_loss,
)
from bagwood.trees.boosting.partition import fill_root, own_rows, partition
from bagwood.trees.boosting.splitter import by_position, find_cut, may_split, order_levels
from bagwood.trees.boosting.workspace import BoostedTree, BoostingParams, BoostingWorkspace, Shards

BEGIN, _GRADIENTS, _SPLIT, _SEARCH, _LEAVES, _SCORES, _HELD_OUT, _DONE, DIVERGED = range(9)
# Targets and weights are near 1, so no fit that is converging has gradients this large.
_RUNAWAY = 1e100


@inlined
def _begin_shard(work: BoostingWorkspace, shard: int, objective: Objective, params: BoostingParams) -> None:
    plan, shards = work.plan[0], work.shards
    fill_root(shards, shard, objective, params, plan.round)
    first, stop = own_rows(shards, shard, objective.n_training)
    sums = round_amounts(work.gradients[2 * first : 2 * stop], shards.amounts[2 * first : 2 * stop], plan)
    shards.sums[shard, 0], shards.sums[shard, 1] = (
        sum_amounts(shards, shard, 0) if params.subsample < 1 else sums
    )


@inlined
def _split(
    work: BoostingWorkspace,
    shard: int,
    columns: Columns,
    features: Features,
    objective: Objective,
    params: BoostingParams,
) -> None:
    plan, shards = work.plan[0], work.shards
    if plan.parent < 0:
        _begin_shard(work, shard, objective, params)
    else:
        partition(shards, shard, plan.parent, min(plan.small, plan.large), features, work.tree)
    if not plan.searches:
        return
    if is_gathered(columns, plan.small):
        for side in range(_count_summed(plan)):
            gather_amounts(shards, shard, plan.large if side else plan.small)
    if plan.by_shard:
        for block in range(len(columns.codes)):
            clear(shards.histograms[shard], columns, block)
            add_rows(shards.histograms[shard], columns, block, shards, shard, plan.small)


@inlined
def _count_summed(plan: Any) -> int:
    """How many of the new nodes are summed from their rows: the smaller, or both."""
    return 1 if plan.subtracts or plan.parent < 0 else 2


@inlined
def _sums_by_shard(tree: BoostedTree, n_training: int, plan: Any) -> bool:
    """Whether SPLIT makes a histogram of each shard, or SEARCH sums each block over all shards."""
    n_rows = n_training if plan.parent < 0 else count_in(tree.nodes[plan.small].mass, plan)
    return n_rows > plan.many_rows and _count_summed(plan) == 1


@inlined
def _sum_block(shards: Shards, tree: BoostedTree, columns: Columns, block: int, plan: Any) -> None:
    for side in range(_count_summed(plan)):
        index = plan.large if side else plan.small
        histogram = tree.histograms[tree.nodes[index].slot]
        clear(histogram, columns, block)
        for shard in range(len(shards.ranges)):
            add_rows(histogram, columns, block, shards, shard, index)


@inlined
def _search_column(
    work: BoostingWorkspace, thread: int, column: int, start: int, features: Features, params: BoostingParams
) -> None:
    plan, tree, search = work.plan[0], work.tree, work.search
    for side in range(1 + (plan.parent >= 0)):
        node = tree.nodes[plan.large if side else plan.small]
        if not may_split(node, params, plan):
            continue
        sums = tree.histograms[node.slot, 2 * start :]
        for number in features.by_column[features.column_starts[column] : features.column_starts[column + 1]]:
            feature = features.records[number]
            if plan.parent < 0 and feature.is_categorical:
                order_levels(sums, feature, tree, search, thread, plan)
            own = by_position(sums, feature, features, tree.positions, node, search.ordered[thread])
            find_cut(own, feature.n_bins, node, params.min_leaf, plan, search.candidates[number, side])


@inlined
def _search(
    work: BoostingWorkspace,
    thread: int,
    task: int,
    columns: Columns,
    features: Features,
    params: BoostingParams,
) -> None:
    plan, tree, n_columns = work.plan[0], work.tree, len(columns.starts) - 1
    if plan.by_shard:
        first, stop = n_columns * task // plan.n_tasks, n_columns * (task + 1) // plan.n_tasks
    else:
        first, stop = columns.block_starts[task], columns.block_starts[task + 1]
        _sum_block(work.shards, tree, columns, task, plan)
    smaller = tree.histograms[tree.nodes[plan.small].slot]
    for column in range(first, stop):
        if plan.by_shard:
            merge(smaller, work.shards.histograms, columns, column)
        if plan.subtracts:
            subtract(tree.histograms[tree.nodes[plan.large].slot], smaller, columns, column)
        _search_column(work, thread, column, columns.starts[column], features, params)


@inlined
def _sum_chunks(chunk_sums: Array, n_chunks: int) -> tuple[float, float]:
    first = second = 0.0
    for chunk in range(n_chunks):
        first, second = first + chunk_sums[chunk, 0], second + chunk_sums[chunk, 1]
    return first, second


@inlined
def _next_step(
    work: BoostingWorkspace,
    n_blocks: int,
    features: Features,
    objective: Objective,
    params: BoostingParams,
    harvest: BoostedTreeBuffer,
) -> tuple[int, int]:
    """Act on the step that has just ended. Gives the next, and its number of tasks."""
    plan, tree, n_shards = work.plan[0], work.tree, len(work.shards.ranges)
    if plan.step == _GRADIENTS:
        gradient_sum, hessian_sum = _sum_chunks(work.chunk_sums, plan.n_tasks)
        if not gradient_sum + hessian_sum < _RUNAWAY:
            return DIVERGED, 0
        begin_tree(plan, params, gradient_sum, hessian_sum)
        restart_draws(work.search, params, plan.round * len(objective.scores) + plan.output)
        return _SPLIT, n_shards
    if plan.step == _SPLIT:
        if plan.parent < 0:
            make_root(tree, work.shards, params, plan)
        if plan.searches:
            return _SEARCH, n_shards if plan.by_shard else n_blocks
    if plan.step == _SEARCH:
        queue_children(tree, work.search, params, plan)
    if plan.step in (_SPLIT, _SEARCH):
        if plan.n_queued == 0 or plan.n_nodes == len(tree.nodes):
            return _LEAVES, plan.n_nodes if reads_rows(objective, params) else 1
        split_best_leaf(tree, params, plan, objective.loss in (SQUARED, QUANTILE))
        return _SPLIT, n_shards
    if plan.step == _LEAVES:
        harvest_tree(tree, features, plan, harvest)
        return _SCORES, n_shards
    if plan.step == _SCORES:
        plan.output = (plan.output + 1) % len(objective.scores)
        plan.round += plan.output == 0
        if plan.output == 0 and len(harvest.losses) and objective.n_rows > objective.n_training:
            return _HELD_OUT, count_chunks(objective.n_rows - objective.n_training)
    if plan.step == _HELD_OUT:
        loss, _ = _sum_chunks(work.chunk_sums, plan.n_tasks)
        harvest.losses[plan.n_trees // len(objective.scores) - 1] = loss
    if plan.n_trees == len(harvest.sizes):
        return _DONE, 0
    return _GRADIENTS, count_chunks(objective.n_training)


@kernel
def take_part(
    work: BoostingWorkspace,
    columns: Columns,
    features: Features,
    objective: Objective,
    params: BoostingParams,
    harvest: BoostedTreeBuffer,
    board: Array,
    thread: int,
    stop: Array,
) -> int:
    """Do tasks until `harvest` is full or none is to be had. Gives the number done.

    For a harvest of part of a round, the caller finds the class shares and the held-out loss.
    """
    plan, shards, tree, n_blocks, n_done = work.plan[0], work.shards, work.tree, len(columns.codes), 0
    while not stop[0]:
        task = claim_task(board, thread)
        if task < 0:
            break
        if plan.step == _GRADIENTS:
            if objective.loss == SOFTMAX and plan.output == 0 and len(harvest.losses):
                find_shares(objective, task)
            sums = find_gradients(objective, plan.output, task, work.gradients)
            work.chunk_sums[task, 0], work.chunk_sums[task, 1] = sums
        elif plan.step == _SPLIT:
            _split(work, task, columns, features, objective, params)
        elif plan.step == _SEARCH:
            _search(work, thread, task, columns, features, params)
        elif plan.step == _LEAVES:
            for index in range(task, plan.n_nodes, plan.n_tasks):
                if tree.nodes[index].child == 0:
                    settle_leaf(work, index, objective, params)
        elif plan.step == _SCORES:
            add_to_scores(tree.nodes[: plan.n_nodes], shards, task, objective.scores[plan.output])
        elif plan.step == _HELD_OUT:
            work.chunk_sums[task, 0] = held_out_loss(objective, task)
        n_done += 1
        if finish_task(board):
            plan.step, plan.n_tasks = _next_step(work, n_blocks, features, objective, params, harvest)
            plan.by_shard = _sums_by_shard(tree, objective.n_training, plan)
            if plan.n_tasks == 0:
                stop[0] = 1
            post_tasks(board, plan.n_tasks)
    return n_done
