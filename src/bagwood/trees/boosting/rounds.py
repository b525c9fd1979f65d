"""Run rounds of boosting a batch at a time, and gather their trees."""

import functools

import numpy as np

from bagwood.runtime.compiling import Array, kernel
from bagwood.runtime.teamwork import run_team
from bagwood.runtime.threads import count_threads, new_stop_flag
from bagwood.tables.matrix import as_matrix
from bagwood.trees.boosting.bins import Bins
from bagwood.trees.boosting.bundles import lay_out
from bagwood.trees.boosting.grower import BEGIN, DIVERGED, take_part
from bagwood.trees.boosting.losses import Objective, count_chunks, held_out_loss
from bagwood.trees.boosting.planning import Harvest
from bagwood.trees.boosting.workspace import Rules, new_workspace
from bagwood.trees.grower import place_thresholds
from bagwood.trees.nodes import CATEGORICAL, FLAG_BITS, NODE, Trees, starts_of

# A tree's steps are too short to share unless each thread gets this much of its work.
_TREE_WORK_FOR_A_THREAD = 100_000
_WORK_IN_A_BATCH = 400_000_000
_LARGEST = np.finfo(np.float64).max


@kernel
def _whole_held_out_loss(objective: Objective) -> float:
    summed = 0.0
    for chunk in range(count_chunks(objective.n_rows - objective.n_training)):
        summed += held_out_loss(objective, chunk)
    return summed


class Rounds:
    """A fit in progress. Each round adds one tree for each output."""

    def __init__(self, bins: Bins, level_counts: Array, objective: Objective, rules: Rules, n_jobs: int | None) -> None:
        columns, features = lay_out(bins, n_jobs)
        self._neighbours, self._objective, self._rules = bins.neighbours, objective, rules
        tree_work = objective.n_rows * (len(columns.starts) + 10) + rules.max_leaves * int(bins.counts.sum())
        self._round_work = (tree_work + 1000) * len(objective.scores)
        self._n_threads = min(count_threads(n_jobs, _WORK_IN_A_BATCH), max(1, tree_work // _TREE_WORK_FOR_A_THREAD))
        self._work = new_workspace(columns, features, objective, rules, self._n_threads)
        self._take_part = functools.partial(take_part, self._work, columns, features, objective, rules)
        # Level 0 is a gap, as is bin 0 of any categorical feature.
        starts = np.repeat(features.records["start"], level_counts)
        self._level_bins = np.append(starts[0], starts) + bins.bin_of_level if len(starts) else starts
        self._batches: list[tuple[Array, Array, Array]] = []
        self.n_done = 0
        self.gains = np.zeros(len(bins.counts))
        self.losses: list[float] = []  # summed over the held-out rows: before the first round, and after each
        if objective.n_rows > objective.n_training:
            self.losses.append(_whole_held_out_loss(objective))

    def run(self, most: int) -> int:
        """Run as many rounds as take a moment, and no more than `most`. Gives their number."""
        n_rounds = min(most, max(1, _WORK_IN_A_BATCH // self._round_work))
        n_trees, plan = n_rounds * len(self._objective.scores), self._work.plan
        harvest = Harvest(
            np.empty((n_trees, len(self._work.tree.nodes)), NODE),
            np.empty(n_trees, np.int64),
            self._level_bins,
            np.empty((n_trees, len(self._level_bins)), np.uint16),
            np.empty(n_rounds if self.losses else 0),
            self.gains,
        )
        plan["step"], plan["n_trees"] = BEGIN, 0
        grow = functools.partial(self._take_part, harvest)
        # A call that is told to stop only compiles: on this thread, where Ctrl-C can interrupt it.
        grow(np.empty((0, 0), np.int64), 0, new_stop_flag() + 1)
        run_team(grow, self._n_threads, n_rounds * self._round_work)
        if plan["step"] == DIVERGED:
            raise ValueError(
                f"The fit diverged in round {plan['round'][0]}: its errors grow without bound. Lower "
                f"learning_rate, which is {self._rules.learning_rate}."
            )
        is_used = np.arange(harvest.nodes.shape[1]) < harvest.sizes[:, None]
        self._batches.append((harvest.nodes[is_used], harvest.sizes, harvest.positions))
        self.losses += harvest.losses.tolist()
        self.n_done += n_rounds
        return n_rounds

    def trees(self, values: Array, unit: float) -> Trees:
        """All the trees so far, with thresholds among `values` and with their answers times `unit`."""
        parts, sizes, positions = zip(*self._batches, strict=True)
        nodes, node_starts = np.concatenate(parts, dtype=NODE), starts_of(np.concatenate(sizes))
        value, is_leaf = nodes["value"], nodes["step"] < 0
        with np.errstate(over="ignore"):
            value[is_leaf] = np.clip(value[is_leaf] * unit, -_LARGEST, _LARGEST)
        on_numbers = ~is_leaf & (nodes["test"] & CATEGORICAL == 0) & (value < np.inf)
        neighbours = self._neighbours[
            nodes["test"][on_numbers] >> FLAG_BITS, value[on_numbers].astype(int)
        ]
        value[on_numbers] = neighbours.view(np.float64)
        place_thresholds(nodes, as_matrix(values))
        return Trees(
            nodes, node_starts, np.empty(0), np.zeros_like(node_starts), np.concatenate(positions), 0, unit
        )
