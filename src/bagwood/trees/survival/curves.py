"""A row's curve is the mean of its leaves' curves. Their steps are pooled, so no leaf's is ever dense."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.threads import run_tasks, spans
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.leaf_distributions import LeafDistributions, as_atoms, find_quantiles
from bagwood.trees.predict.traverse import find_leaves
from bagwood.trees.survival.hazards import LeafHazards

_WORK_FOR_A_LEAF = 40  # nanoseconds, for one row
_LEAVES_IN_A_TASK = 200_000


class _Steps(NamedTuple):
    """By leaf, how far its curve moves just before each of the times that were asked for."""

    places: Array  # among those times. One past the last stands for any later time, or for never
    sizes: Array
    starts: Array


def mean_curves(
    trees: Trees,
    leaves: LeafHazards,
    values: Array,
    n_passed: Array,
    of_survival: bool,
    n_jobs: int | None,
    oob_mask: Array | None = None,
) -> Array:
    """The chance of surviving, or else the cumulative hazard, as (n_rows, n_times).

    `n_passed` counts the event times up to each of the times, which are in ascending order. With an
    `oob_mask` of shape (n_rows, n_trees), a row has only those trees.
    """
    n_rows = len(values)
    n_trees = count_trees(trees)
    curves = np.empty((n_rows, len(n_passed)))
    # Many rows share each leaf, whose steps are then found once.
    shares_leaves = 2 * n_rows * n_trees > len(trees.nodes)
    all_steps = (
        _find_steps(leaves, np.arange(len(trees.nodes)), n_passed, of_survival) if shares_leaves else None
    )

    def fill(span: tuple[int, int]) -> None:
        rows = slice(*span)
        nodes = find_leaves(trees, values[rows], 1) + trees.node_starts[:-1]
        steps = all_steps
        if steps is None:
            steps = _find_steps(leaves, nodes.ravel(), n_passed, of_survival)
            nodes = np.arange(nodes.size).reshape(nodes.shape)
        votes = np.ones(nodes.shape, bool) if oob_mask is None else oob_mask[rows]
        _pool_steps(steps, nodes, votes, of_survival, np.zeros(len(n_passed) + 1), curves[rows])

    work = n_rows * (n_trees * _WORK_FOR_A_LEAF + len(n_passed))
    rows_in_a_task = min(_LEAVES_IN_A_TASK // n_trees, -(-n_rows // 2))
    run_tasks(fill, spans(n_rows, rows_in_a_task), n_jobs, work)
    return curves


def as_distributions(leaves: LeafHazards, event_times: Array) -> LeafDistributions:
    """The leaves' Kaplan-Meier curves as a quantile forest holds its targets. NaN stands for never."""
    every_node = np.arange(len(leaves.starts) - 1)
    steps = _find_steps(leaves, every_node, np.arange(len(event_times)) + 1, of_survival=True)
    return LeafDistributions(
        np.append(event_times, np.nan), as_atoms(steps.places, steps.sizes), steps.starts
    )


def median_times(trees: Trees, distributions: LeafDistributions, values: Array, n_jobs: int | None) -> Array:
    """The first time at which a row's chance of surviving is a half or less."""
    return find_quantiles(trees, distributions, values, np.array([0.5]), n_jobs)[:, 0]


def _find_steps(leaves: LeafHazards, nodes: Array, n_passed: Array, of_survival: bool) -> _Steps:
    n_hazards = leaves.starts[nodes + 1] - leaves.starts[nodes]
    room = int(np.minimum(n_hazards, len(n_passed)).sum()) + len(nodes)
    steps = _Steps(np.empty(room, np.uint32), np.empty(room), np.empty(len(nodes) + 1, np.int64))
    # By event time, the first of the times that has passed it.
    place_of = np.repeat(np.arange(len(n_passed), dtype=np.uint32), np.diff(n_passed, prepend=0))
    _fill_steps(leaves, nodes, place_of, len(n_passed), of_survival, steps)
    n_steps = steps.starts[-1]
    return _Steps(steps.places[:n_steps], steps.sizes[:n_steps], steps.starts)


@kernel
def _fill_steps(
    leaves: LeafHazards, nodes: Array, place_of: Array, n_times: int, of_survival: bool, steps: _Steps
) -> None:
    n_steps = 0
    for i in range(len(nodes)):
        steps.starts[i] = n_steps
        surviving = 1.0
        last_place = -1
        for entry in range(leaves.starts[nodes[i]], leaves.starts[nodes[i] + 1]):
            rank = leaves.ranks[unsigned(entry)]
            if rank >= len(place_of):
                break
            if place_of[rank] != last_place:
                last_place = signed(place_of[rank])
                steps.places[n_steps] = last_place
                steps.sizes[n_steps] = 0.0
                n_steps += 1
            hazard = leaves.hazards[unsigned(entry)]
            steps.sizes[n_steps - 1] += surviving * hazard if of_survival else hazard
            surviving *= 1 - hazard
        if of_survival and surviving > 0:
            steps.places[n_steps] = n_times
            steps.sizes[n_steps] = surviving
            n_steps += 1
    steps.starts[len(nodes)] = n_steps


@kernel
def _pool_steps(
    steps: _Steps, nodes: Array, votes: Array, of_survival: bool, pooled: Array, curves: Array
) -> None:
    """`pooled` starts as zeros, and is left so."""
    n_times = curves.shape[1]
    for row in range(len(nodes)):
        n_votes = 0.0
        for tree in range(nodes.shape[1]):
            if votes[row, tree]:
                n_votes += 1
                node = unsigned(nodes[row, tree])
                for step in range(unsigned(steps.starts[node]), unsigned(steps.starts[node + unsigned(1)])):
                    pooled[steps.places[step]] += steps.sizes[step]
        total = 0.0
        if of_survival:
            # The chance of surviving is the sum of the later steps, so a small one keeps its digits.
            for place in range(n_times, 0, -1):
                total += pooled[place]
                curves[row, place - 1] = total
            n_votes = total + pooled[0]  # the same, but rounded so that no chance is above 1
        else:
            for place in range(n_times):
                total += pooled[place]
                curves[row, place] = total
        for place in range(n_times):
            curves[row, place] /= n_votes
        for place in range(n_times + 1):
            pooled[place] = 0.0
