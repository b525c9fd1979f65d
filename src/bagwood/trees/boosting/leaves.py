"""Give the leaves of a grown tree their values, and add those to the rows' scores."""

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import where
from bagwood.runtime.random import scramble
from bagwood.trees.boosting.histograms import DRAWN, count_in, hessian_in
from bagwood.trees.boosting.losses import QUANTILE, Objective
from bagwood.trees.boosting.workspace import BoostingParams, BoostingWorkspace, Shards


@inlined
def reads_rows(objective: Objective, params: BoostingParams) -> bool:
    """Whether a leaf needs more than its two sums."""
    return params.is_weighted | (objective.loss == QUANTILE)


@inlined
def _weighted_quantile(pairs: Array, wanted: float) -> float:
    """Among pairs of value and weight, the least value with `wanted` weight at or below it."""
    length, pivot = len(pairs) // 2, 0.0
    while length:
        pivot = pairs[2 * signed(scramble(unsigned(length)) % unsigned(length))]
        below = up_to = 0.0
        for i in range(length):
            below += where(pairs[2 * i] < pivot, pairs[2 * i + 1], 0.0)
            up_to += where(pairs[2 * i] <= pivot, pairs[2 * i + 1], 0.0)
        if below < wanted <= up_to:
            break
        side, wanted = (-1.0, wanted) if wanted <= below else (1.0, wanted - up_to)
        n_kept = 0
        for i in range(length):
            value = pairs[2 * i]
            pairs[unsigned(2 * n_kept)], pairs[unsigned(2 * n_kept + 1)] = value, pairs[2 * i + 1]
            n_kept += (value - pivot) * side > 0
        length = n_kept
    return pivot


@inlined
def _read_rows(shards: Shards, index: int, objective: Objective, room: Array) -> tuple[float, Array]:
    """A leaf's weight, and for a quantile its rows' residuals and weights, in a part of `room`."""
    first, weight = 0, 0.0
    for ranges in shards.ranges:
        first += ranges[index, DRAWN, 0] - ranges[0, DRAWN, 0]
    pairs, length = room[2 * first :], 0
    for ranges in shards.ranges:
        for row in shards.rows[ranges[index, DRAWN, 0] : ranges[index, DRAWN, 1]]:
            weight += objective.weights[row]
            if objective.loss == QUANTILE:
                pairs[unsigned(length)] = objective.targets[row] - objective.scores[0, row]
                pairs[unsigned(length + 1)] = objective.weights[row]
                length += 2
    return weight, pairs[:length]


@inlined
def settle_leaf(work: BoostingWorkspace, index: int, objective: Objective, params: BoostingParams) -> None:
    leaf, plan = work.tree.nodes[index], work.plan[0]
    hessian = max(hessian_in(leaf.mass, plan) + plan.l2, plan.min_hessian, 1.0) / plan.hessian_scale
    step, leaf.weight = -leaf.gradient / plan.gradient_scale / hessian, count_in(leaf.mass, plan)
    if reads_rows(objective, params):
        leaf.weight, pairs = _read_rows(work.shards, index, objective, work.gradients)
        if objective.loss == QUANTILE:
            step = _weighted_quantile(pairs, objective.quantile * leaf.weight)
    leaf.value = min(max(params.learning_rate * step, -params.max_step), params.max_step)


@inlined
def add_to_scores(nodes: Array, shards: Shards, shard: int, scores: Array) -> None:
    for index in range(len(nodes)):
        if nodes[index].child == 0:
            value, ranges = nodes[index].value, shards.ranges[shard, index]
            for part in range(2):
                for row in shards.rows[ranges[part, 0] : ranges[part, 1]]:
                    scores[row] += value
