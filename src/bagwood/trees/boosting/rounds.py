"""Run rounds of boosting a batch at a time, and gather their trees."""

import functools
from collections.abc import Callable

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.threads import count_threads, new_stop_flag, run_tasks, spans
from bagwood.runtime.work_stealing import run_team
from bagwood.trees.boosting.binning import Bins
from bagwood.trees.boosting.feature_bundling import lay_out
from bagwood.trees.boosting.grower import BoostedTreeBuffer
from bagwood.trees.boosting.losses import Objective, count_chunks, find_shares, held_out_loss
from bagwood.trees.boosting.scheduler import BEGIN, DIVERGED, take_part
from bagwood.trees.boosting.workspace import BoostingParams, new_workspace
from bagwood.trees.format.leaves import NUMBER
from bagwood.trees.format.nodes import CATEGORICAL, FLAG_BITS, NODE
from bagwood.trees.format.trees import Trees

# A tree's steps are too short to share unless each thread gets this much of its work.
_TREE_WORK_FOR_A_THREAD = 250_000
# Threads that share a tree do about this much of what each would do alone.
_TEAM_EFFICIENCY = 0.7
# Teams that grow a round's trees side by side are started anew for each round.
_ROUND_WORK_FOR_A_TEAM = 500_000
_WORK_IN_A_BATCH = 400_000_000


@kernel
def _whole_held_out_loss(objective: Objective) -> float:
    summed = 0.0
    for chunk in range(count_chunks(objective.n_rows - objective.n_training)):
        summed += held_out_loss(objective, chunk)
    return summed


@kernel
def _find_all_shares(objective: Objective) -> None:
    for chunk in range(count_chunks(objective.n_training)):
        find_shares(objective, chunk)


def _divide_work(tree_work: int, n_outputs: int, n_jobs: int | None) -> tuple[list[tuple[int, int]], int]:
    """The outputs of each team, and the threads in a team. Small trees are best grown side by side."""
    n_threads = count_threads(n_jobs, _WORK_IN_A_BATCH)
    in_one_team = min(n_threads, max(1, tree_work // _TREE_WORK_FOR_A_THREAD))
    trees_each = -(-n_outputs // min(n_threads, max(1, n_outputs * tree_work // _ROUND_WORK_FOR_A_TEAM)))
    if (
        n_outputs / trees_each > max(1, _TEAM_EFFICIENCY * in_one_team)
        and trees_each * tree_work < _WORK_IN_A_BATCH
    ):
        return spans(n_outputs, trees_each), 1
    return [(0, n_outputs)], in_one_team


class Rounds:
    """A fit in progress. Each round adds one tree for each output."""

    def __init__(self, bins: Bins, objective: Objective, params: BoostingParams, n_jobs: int | None) -> None:
        self._thresholds, self._objective, self._rules = bins.thresholds, objective, params
        self._tree_work = (
            objective.n_rows * (len(bins.counts) + 10) + params.max_leaves * int(bins.counts.sum()) + 1000
        )
        self._teams, self._team_size = _divide_work(self._tree_work, len(objective.scores), n_jobs)
        self._table = lay_out(bins, self._team_size)
        self._workspaces = [
            new_workspace(*self._table, objective, params, self._team_size) for _ in self._teams
        ]
        self._batches: list[tuple[Array, Array, Array, Array]] = []
        self.n_done = 0
        # Summed over the held-out rows: before the first round, and after each.
        self.losses = [_whole_held_out_loss(objective)] if objective.n_rows > objective.n_training else []
        # A call that is told to stop only compiles: on this thread, where Ctrl-C can interrupt it.
        self._kernel(0, self._new_harvest(0))(np.empty((0, 0), np.int64), 0, new_stop_flag() + 1)

    def _new_harvest(self, n_rounds: int) -> BoostedTreeBuffer:
        n_trees, n_nodes = n_rounds * len(self._objective.scores), 2 * self._rules.max_leaves - 1
        return BoostedTreeBuffer(
            np.empty((n_trees, n_nodes), NODE),
            np.empty(n_trees, np.int64),
            np.zeros((n_trees, n_nodes)),
            np.empty((n_trees, len(self._table[1].level_places)), np.uint16),
            np.empty(n_rounds),
        )

    def _kernel(self, team: int, harvest: BoostedTreeBuffer) -> Callable[[Array, int, Array], int]:
        return functools.partial(
            take_part, self._workspaces[team], *self._table, self._objective, self._rules, harvest
        )

    def _grow(self, team: int, harvest: BoostedTreeBuffer) -> None:
        plan = self._workspaces[team].plan
        plan["step"], plan["n_trees"] = BEGIN, 0
        plan["round"], plan["output"] = self.n_done, self._teams[team][0]
        run_team(self._kernel(team, harvest), self._team_size, len(harvest.sizes) * self._tree_work)
        if plan["step"] == DIVERGED:
            raise ValueError(
                f"The fit diverged in round {plan['round'][0]}: its errors grow without bound. Lower "
                f"learning_rate, which is {self._rules.learning_rate}."
            )

    def _grow_side_by_side(self, harvest: BoostedTreeBuffer) -> None:
        """One round, in which each team grows the trees of its own classes."""

        def grow_own(team: int) -> None:
            own = slice(*self._teams[team])
            self._grow(team, BoostedTreeBuffer._make([*(part[own] for part in harvest[:-1]), np.empty(0)]))

        _find_all_shares(self._objective)
        run_tasks(grow_own, range(len(self._teams)), len(self._teams), len(harvest.sizes) * self._tree_work)
        harvest.losses[0] = _whole_held_out_loss(self._objective) if self.losses else 0

    def run(self, most: int) -> int:
        """Run as many rounds as take a moment, and no more than `most`. Gives their number."""
        if len(self._teams) > 1:
            self._grow_side_by_side(harvest := self._new_harvest(1))
        else:
            n_rounds = _WORK_IN_A_BATCH // (self._tree_work * len(self._objective.scores))
            self._grow(0, harvest := self._new_harvest(min(most, max(1, n_rounds))))
        is_used = np.arange(harvest.nodes.shape[1]) < harvest.sizes[:, None]
        self._batches.append(
            (harvest.nodes[is_used], harvest.sizes, harvest.positions, harvest.gains[is_used])
        )
        if self.losses:
            self.losses += harvest.losses.tolist()
        self.n_done += len(harvest.losses)
        return len(harvest.losses)

    def finish(self, scale: float) -> tuple[Trees, Array]:
        """The trees, with their answers times `scale`, and each feature's gain."""
        parts, sizes, positions, gains = zip(*self._batches, strict=True)
        nodes, node_starts = np.concatenate(parts, dtype=NODE), starts_of(np.concatenate(sizes))
        value, is_leaf = nodes["value"], nodes["left_offset"] < 0
        with np.errstate(over="ignore"):
            value[is_leaf] = np.clip(value[is_leaf] * scale, -LARGEST, LARGEST)
        on_numbers = ~is_leaf & (nodes["feature_and_flags"] & CATEGORICAL == 0) & (value < np.inf)
        features = nodes["feature_and_flags"] >> FLAG_BITS
        value[on_numbers] = self._thresholds[features[on_numbers], value[on_numbers].astype(int)]
        trees = Trees(
            nodes,
            node_starts,
            np.empty(0),
            np.zeros_like(node_starts),
            np.concatenate(positions),
            0,
            NUMBER,
            1,
            scale,
        )
        return trees, np.bincount(features, np.concatenate(gains), len(self._thresholds))
