"""The steps of a round of boosting, each cut into tasks that threads share.

    step       one task for each  does                                    is followed by
    GRADIENTS  chunk of rows      finds an output's gradients             ROOT
    ROOT       shard of rows      draws the rows of that output's tree    SEARCH
    SEARCH     group of columns   finds the best cuts of the new leaves   SPLIT, or LEAVES once grown
    SPLIT      shard of rows      partitions the rows of the best leaf    SEARCH
    LEAVES     leaf               sets its value                          SCORES
    SCORES     shard of rows      adds the leaves' values to the scores   GRADIENTS, or HELD_OUT after
                                                                          the round's last output
    HELD_OUT   chunk of rows      sums the held-out rows' loss            GRADIENTS

SEARCH is skipped where no new leaf may be split, and HELD_OUT where no row is held out.

Threads stay in compiled code for many rounds (see `runtime/work_stealing.py`). So the loops over rounds,
outputs and splits are a state machine, which the thread that ends a step moves on by `_next_step`.
"""

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.work_stealing import claim_task, finish_task, post_tasks
from bagwood.trees.boosting.bins.feature_bundling import ColumnBlocks, FeatureLayout, count_blocks
from bagwood.trees.boosting.grower import begin_tree, make_root, queue_new_leaves, split_best_leaf
from bagwood.trees.boosting.leaves import (
    add_to_scores,
    find_huber_threshold,
    needs_leaf_rows,
    set_leaf_values,
)
from bagwood.trees.boosting.losses import (
    HUBER,
    SOFTMAX,
    Objective,
    count_chunks,
    find_gradients,
    find_probabilities,
    held_out_loss,
    hessian_is_weight,
)
from bagwood.trees.boosting.monotonic import bound_leaf_values
from bagwood.trees.boosting.partition import draw_root_rows, partition
from bagwood.trees.boosting.records import RoundState
from bagwood.trees.boosting.search import prepare_shard, search_columns, should_sum_by_shard
from bagwood.trees.boosting.tree_buffer import BoostedTreeBuffer, store_tree
from bagwood.trees.boosting.workspace import BoostingParams, BoostingWorkspace

# BEGIN has one task, which does nothing. DONE and DIVERGED have none, and end the run.
BEGIN, _GRADIENTS, _ROOT, _SEARCH, _SPLIT, _LEAVES, _SCORES, _HELD_OUT, _DONE, DIVERGED = range(10)
# Targets and weights are near 1, so no fit that is converging has gradients this large.
_LARGEST_GRADIENT_SUM = 1e100


@kernel
def run_steps(
    work: BoostingWorkspace,
    columns: ColumnBlocks,
    layout: FeatureLayout,
    objective: Objective,
    params: BoostingParams,
    buffer: BoostedTreeBuffer,
    board: Array,
    thread: int,
    stop: Array,
) -> int:
    """Do tasks until `buffer` is full or none can be claimed. Gives the number done.

    If the buffer is for only some of a round's trees, the caller finds the class probabilities
    before the round and the held-out loss after it.
    """
    state: RoundState = work.state[0]
    shards = work.shards
    tree = work.tree
    has_whole_rounds = len(buffer.losses) > 0
    n_done = 0
    while not stop[0]:
        task = claim_task(board, thread)
        if task < 0:
            break

        step = state.step
        if step == _GRADIENTS:
            if objective.loss == SOFTMAX and state.output == 0 and has_whole_rounds:
                find_probabilities(objective, task)
            find_gradients(
                objective, state.loss_parameter, state.output, task, work.gradients, work.chunk_sums
            )
        elif step == _ROOT:
            draw_root_rows(shards, task, work.gradients, objective, params, state)
        elif step == _SEARCH:
            search_columns(work, thread, task, columns, layout, params)
        elif step == _SPLIT:
            partition(shards, task, state.parent, layout, tree)
        elif step == _LEAVES:
            set_leaf_values(work, task, objective, params)
        elif step == _SCORES:
            add_to_scores(tree.nodes[: state.n_nodes], shards, task, objective.scores[state.output])
        elif step == _HELD_OUT:
            work.chunk_sums[task, 0] = held_out_loss(objective, task)
        if step in (_ROOT, _SPLIT) and state.needs_search:
            prepare_shard(shards, task, columns, state)
        n_done += 1

        was_last_task = finish_task(board)
        if was_last_task:
            state.step = _next_step(work, layout, objective, params, buffer)
            state.by_shard = should_sum_by_shard(tree.nodes, objective.n_training, state)
            state.n_tasks = _count_tasks(state, len(shards.ranges), count_blocks(columns), objective, params)
            if state.n_tasks == 0:
                stop[0] = 1
            post_tasks(board, state.n_tasks)
    return n_done


@inlined
def _next_step(
    work: BoostingWorkspace,
    layout: FeatureLayout,
    objective: Objective,
    params: BoostingParams,
    buffer: BoostedTreeBuffer,
) -> int:
    """Act on the results of the step that has just ended, and give the next."""
    state: RoundState = work.state[0]
    tree = work.tree
    n_outputs = len(objective.scores)
    ended = state.step

    if ended == _GRADIENTS:
        gradient_sum, hessian_sum = _sum_chunks(work.chunk_sums, state.n_tasks)
        is_converging = gradient_sum + hessian_sum < _LARGEST_GRADIENT_SUM  # false for NaN too
        if not is_converging:
            return DIVERGED
        begin_tree(work.search, params, state, n_outputs, gradient_sum, hessian_sum)
        return _ROOT

    if ended in (_ROOT, _SEARCH, _SPLIT):
        if ended == _ROOT:
            make_root(tree, work.shards.root_sums, params, state)
        if ended == _SEARCH:
            queue_new_leaves(tree, work.search, params, state)
        elif state.needs_search:
            return _SEARCH
        is_grown = state.n_queued == 0 or state.n_nodes == len(tree.nodes)
        if is_grown:
            return _LEAVES
        split_best_leaf(tree, layout.features, params, state, hessian_is_weight(objective))
        return _SPLIT

    if ended == _LEAVES:
        if params.is_constrained:
            bound_leaf_values(tree.nodes[: state.n_nodes], tree.cuts, layout.features, state)
        store_tree(tree, layout, state, buffer)
        return _SCORES

    if ended == _SCORES:
        state.output += 1
        if state.output == n_outputs:
            state.output = 0
            state.round += 1
            has_whole_rounds = len(buffer.losses) > 0
            if has_whole_rounds and objective.n_rows > objective.n_training:
                return _HELD_OUT

    if ended == _HELD_OUT:
        loss, _ = _sum_chunks(work.chunk_sums, state.n_tasks)
        buffer.losses[state.n_trees // n_outputs - 1] = loss

    is_buffer_full = state.n_trees == len(buffer.sizes)
    if is_buffer_full:
        return _DONE
    state.loss_parameter = objective.parameter
    if objective.loss == HUBER:
        state.loss_parameter = find_huber_threshold(objective, work.gradients)
    return _GRADIENTS


@inlined
def _count_tasks(
    state: RoundState, n_shards: int, n_blocks: int, objective: Objective, params: BoostingParams
) -> int:
    step = state.step
    if step == _GRADIENTS:
        return count_chunks(objective.n_training)
    if step in (_ROOT, _SPLIT, _SCORES):
        return n_shards
    if step == _SEARCH:
        return n_shards if state.by_shard else n_blocks
    if step == _LEAVES:
        # Values that come from a leaf's sums alone are too little work to divide.
        return state.n_nodes if needs_leaf_rows(objective, params) else 1
    if step == _HELD_OUT:
        return count_chunks(objective.n_rows - objective.n_training)
    return 0


@inlined
def _sum_chunks(chunk_sums: Array, n_chunks: int) -> tuple[float, float]:
    first = second = 0.0
    for chunk in range(n_chunks):
        first += chunk_sums[chunk, 0]
        second += chunk_sums[chunk, 1]
    return first, second
