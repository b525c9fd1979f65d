"""Give the leaves of a grown tree their values, and add those to the rows' scores."""

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import where
from bagwood.runtime.random import scramble
from bagwood.trees.boosting.histograms import count_in, hessian_in
from bagwood.trees.boosting.losses import HUBER, QUANTILE, Objective
from bagwood.trees.boosting.records import NO_CHILD, BoostingNode, RoundState
from bagwood.trees.boosting.workspace import DRAWN, N_PARTS, BoostingParams, BoostingWorkspace, RowShards

# The weight up to a value often equals a quantile's exactly. Rounding must not then pick the next value.
JUST_UNDER = 1 - 2.0**-36
# Huber's threshold is found from about this many evenly spaced rows.
_ROWS_FOR_A_THRESHOLD = 2000


@inlined
def _steps_by_residuals(objective: Objective) -> bool:
    return objective.loss in (QUANTILE, HUBER)


@inlined
def needs_leaf_rows(objective: Objective, params: BoostingParams) -> bool:
    """Whether a leaf's weight or value cannot be had from its sums alone."""
    return params.is_weighted | _steps_by_residuals(objective)


@inlined
def set_leaf_values(work: BoostingWorkspace, task: int, objective: Objective, params: BoostingParams) -> None:
    """Each of a task's leaves takes a shrunk step: Newton's, or one that is found from its residuals."""
    state: RoundState = work.state[0]
    for index in range(task, state.n_nodes, state.n_tasks):
        leaf: BoostingNode = work.tree.nodes[index]
        if leaf.left_child != NO_CHILD:
            continue
        hessian = max(hessian_in(leaf.packed, state) + state.l2, state.min_hessian, 1.0) / state.hessian_scale
        step = -leaf.gradient / state.gradient_scale / hessian
        leaf.weight = count_in(leaf.packed, state)
        if needs_leaf_rows(objective, params):
            # The tree is grown, so its gradients may be overwritten.
            leaf.weight, residuals = _read_rows(work.shards, index, objective, work.gradients)
            if _steps_by_residuals(objective):
                quantile = objective.parameter if objective.loss == QUANTILE else 0.5
                step = _weighted_quantile(residuals, quantile * leaf.weight)
            if objective.loss == HUBER and leaf.weight > 0:
                # From the median, one step towards the loss's minimum (Friedman 2001).
                step += _sum_clipped(work.shards, index, objective, step, state.loss_parameter) / leaf.weight
        leaf.value = min(max(params.learning_rate * step, -params.max_step), params.max_step)


@inlined
def _read_rows(shards: RowShards, leaf: int, objective: Objective, scratch: Array) -> tuple[float, Array]:
    """A leaf's weight and, if the loss needs them, its rows' pairs of residual and weight."""
    # Threads share `scratch`, so each leaf starts past the rows of all the leaves to its left.
    n_rows_before = 0
    for ranges in shards.ranges:
        n_rows_before += ranges[leaf, DRAWN, 0] - ranges[0, DRAWN, 0]
    pairs = scratch[2 * n_rows_before :]
    length = 0
    weight = 0.0
    for ranges in shards.ranges:
        for row in shards.rows[ranges[leaf, DRAWN, 0] : ranges[leaf, DRAWN, 1]]:
            weight += objective.weights[row]
            if _steps_by_residuals(objective):
                pairs[unsigned(length)] = objective.targets[row] - objective.scores[0, row]
                pairs[unsigned(length + 1)] = objective.weights[row]
                length += 2
    return weight, pairs[:length]


@inlined
def _sum_clipped(shards: RowShards, leaf: int, objective: Objective, centre: float, limit: float) -> float:
    """The weighted sum of how far a leaf's residuals lie from a centre, each counting for at most `limit`."""
    summed = 0.0
    for ranges in shards.ranges:
        for row in shards.rows[ranges[leaf, DRAWN, 0] : ranges[leaf, DRAWN, 1]]:
            deviation = objective.targets[row] - objective.scores[0, row] - centre
            summed += objective.weights[row] * min(max(deviation, -limit), limit)
    return summed


@inlined
def find_huber_threshold(objective: Objective, scratch: Array) -> float:
    """A quantile of the sizes of the training rows' residuals, among those that are not 0."""
    length = 0
    weight = 0.0
    n_rows = min(objective.n_training, _ROWS_FOR_A_THRESHOLD)
    for i in range(n_rows):
        row = i * objective.n_training // n_rows
        size = abs(objective.targets[row] - objective.scores[0, row])
        if size > 0:
            scratch[length] = size
            scratch[length + 1] = objective.weights[row]
            weight += objective.weights[row]
            length += 2
    return (
        _weighted_quantile(scratch[:length], objective.quantile * weight) if length else objective.parameter
    )


@inlined
def _weighted_quantile(pairs: Array, wanted: float) -> float:
    """Among pairs of value and weight, the least value with `wanted` weight at or below it.

    This is quickselect, and overwrites the pairs.
    """
    wanted *= JUST_UNDER
    n_pairs = len(pairs) // 2
    pivot = 0.0
    while n_pairs:
        pivot = pairs[2 * signed(scramble(unsigned(n_pairs)) % unsigned(n_pairs))]
        weight_below = weight_up_to = 0.0
        for i in range(n_pairs):
            weight_below += where(pairs[2 * i] < pivot, pairs[2 * i + 1], 0.0)
            weight_up_to += where(pairs[2 * i] <= pivot, pairs[2 * i + 1], 0.0)
        if weight_below < wanted <= weight_up_to:
            break
        if wanted <= weight_below:
            kept_sign = -1.0
        else:
            kept_sign = 1.0
            wanted -= weight_up_to
        n_kept = 0
        for i in range(n_pairs):
            value, weight = pairs[2 * i], pairs[2 * i + 1]
            # Branch-free: a pair that is not kept is overwritten by the next.
            pairs[unsigned(2 * n_kept)] = value
            pairs[unsigned(2 * n_kept + 1)] = weight
            n_kept += (value - pivot) * kept_sign > 0
        n_pairs = n_kept
    return pivot


@inlined
def add_to_scores(nodes: Array, shards: RowShards, shard: int, scores: Array) -> None:
    for index in range(len(nodes)):
        if nodes[index].left_child != NO_CHILD:
            continue
        value = nodes[index].value
        ranges = shards.ranges[shard, index]
        for part in range(N_PARTS):
            for row in shards.rows[ranges[part, 0] : ranges[part, 1]]:
                scores[row] += value
