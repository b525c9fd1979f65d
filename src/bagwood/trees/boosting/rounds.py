"""Run rounds of boosting from Python, a batch at a time, on teams of threads."""

import functools
from collections.abc import Callable

import numpy as np
from scipy.sparse import issparse

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.threads import count_threads, new_stop_flag, run_tasks, spans
from bagwood.runtime.work_stealing import run_team
from bagwood.trees.boosting.bins.binning import Bins
from bagwood.trees.boosting.bins.feature_bundling import lay_out
from bagwood.trees.boosting.bins.sparse import lay_out_sparse
from bagwood.trees.boosting.losses import Objective, count_chunks, find_probabilities, held_out_loss
from bagwood.trees.boosting.scheduler import BEGIN, DIVERGED, run_steps
from bagwood.trees.boosting.tree_buffer import (
    BoostedTreeBuffer,
    as_trees,
    compacted,
    join_buffers,
    new_buffer,
    part_of_round,
)
from bagwood.trees.boosting.workspace import BoostingParams, new_workspace
from bagwood.trees.format.trees import Trees

# Work is in nanoseconds: see `runtime/threads.py`.
# A tree's steps are too short to share unless each thread gets this much of its work.
_TREE_WORK_FOR_A_THREAD = 130_000
# Threads that share a tree do about this fraction of what each would do alone.
_TEAM_EFFICIENCY = 0.8
# Teams that grow a round's trees side by side are started anew for each round, so each needs this much work.
_ROUND_WORK_FOR_A_TEAM = 500_000
# Before they start, one thread finds the class probabilities, which is this fraction of a round's work.
_SERIAL_FRACTION = 0.08
# Python regains control this often, to show progress.
_WORK_IN_A_BATCH = 400_000_000


class Rounds:
    """A fit in progress. Each round adds one tree for each output."""

    def __init__(
        self, bins: Bins, objective: Objective, params: BoostingParams, directions: Array, n_jobs: int | None
    ) -> None:
        """`directions` has the monotone constraint on each column of the table, or is empty."""
        self._bins = bins
        self._objective = objective
        self._params = params
        self._n_outputs = len(objective.scores)
        self._has_held_out_rows = objective.n_rows > objective.n_training
        self._tree_work = _estimate_tree_work(bins, objective.n_rows, params.max_leaves)
        self._team_outputs, self._team_size = _plan_teams(self._tree_work, self._n_outputs, n_jobs)
        lay_out_bins = lay_out_sparse if issparse(bins.codes) else lay_out
        self._columns, self._layout = lay_out_bins(bins, self._team_size)
        if len(directions):
            self._layout.features["direction"] = directions[bins.columns]
        self._workspaces = [
            new_workspace(self._columns, self._layout, objective, params, self._team_size)
            for _ in self._team_outputs
        ]
        self._full_buffers: list[BoostedTreeBuffer] = []
        self.n_done = 0
        # Summed over the held-out rows: before the first round, and after each.
        self.losses = [_whole_held_out_loss(objective)] if self._has_held_out_rows else []
        self._compile()

    @property
    def round_work(self) -> int:
        return self._tree_work * self._n_outputs

    @property
    def rounds_in_a_batch(self) -> int:
        """The most that `run` should be asked for, so that Python can show progress."""
        return max(1, _WORK_IN_A_BATCH // self.round_work)

    def run(self, n_rounds: int) -> None:
        if len(self._team_outputs) > 1:
            for _ in range(n_rounds):
                self._fill(self._new_buffer(1), self._grow_side_by_side)
        else:
            self._fill(self._new_buffer(n_rounds), functools.partial(self._grow, 0))

    def _fill(self, buffer: BoostedTreeBuffer, grow: Callable[[BoostedTreeBuffer], None]) -> None:
        grow(buffer)
        self._full_buffers.append(compacted(buffer))
        if self._has_held_out_rows:
            self.losses += buffer.losses.tolist()
        self.n_done += len(buffer.losses)

    def finish(self, n_rounds: int, scale: float) -> tuple[Trees, Array]:
        """The trees of the first rounds, with their leaf values times `scale`, and each node's gain."""
        buffer = join_buffers(self._full_buffers, n_rounds * self._n_outputs)
        return as_trees(buffer, self._bins, scale), buffer.gains

    def _grow(self, team: int, buffer: BoostedTreeBuffer) -> None:
        """Have one team fill a buffer."""
        state = self._workspaces[team].state
        first_output, _ = self._team_outputs[team]
        state["step"] = BEGIN
        state["round"] = self.n_done
        state["output"] = first_output
        state["n_trees"] = 0
        run_team(self._bind_kernel(team, buffer), self._team_size, len(buffer.sizes) * self._tree_work)
        if state["step"] == DIVERGED:
            raise ValueError(
                f"The fit diverged in round {state['round'][0]}: its errors grow without bound. Lower "
                f"learning_rate, which is {self._params.learning_rate}."
            )

    def _grow_side_by_side(self, buffer: BoostedTreeBuffer) -> None:
        """One round, in which each team grows the trees of its own classes."""

        def grow_own_classes(team: int) -> None:
            self._grow(team, part_of_round(buffer, *self._team_outputs[team]))

        n_teams = len(self._team_outputs)
        _find_all_probabilities(self._objective)
        run_tasks(grow_own_classes, range(n_teams), n_teams, self._n_outputs * self._tree_work)
        if self._has_held_out_rows:
            buffer.losses[0] = _whole_held_out_loss(self._objective)

    def _new_buffer(self, n_rounds: int) -> BoostedTreeBuffer:
        return new_buffer(n_rounds, self._n_outputs, self._params.max_leaves, len(self._layout.level_places))

    def _bind_kernel(self, team: int, buffer: BoostedTreeBuffer) -> Callable[[Array, int, Array], int]:
        work = self._workspaces[team]
        return functools.partial(
            run_steps, work, self._columns, self._layout, self._objective, self._params, buffer
        )

    def _compile(self) -> None:
        """Compile on this thread, where Ctrl-C can interrupt it, by a call that is told to stop at once."""
        stop = new_stop_flag()
        stop[0] = 1
        no_board = np.empty((0, 0), np.int64)
        self._bind_kernel(0, self._new_buffer(0))(no_board, 0, stop)


def _estimate_tree_work(bins: Bins, n_rows: int, max_leaves: int) -> int:
    row_work = bins.codes.size + 10 * n_rows  # The size of a sparse table is that of its entries.
    search_work = max_leaves * int(bins.counts.sum())
    return row_work + search_work + 1000


def _plan_teams(tree_work: int, n_outputs: int, n_jobs: int | None) -> tuple[list[tuple[int, int]], int]:
    """Each team's span of the outputs, and the threads in a team.

    Either one team shares every tree, or teams of one thread grow a round's trees side by side.
    """
    n_threads = count_threads(n_jobs, _WORK_IN_A_BATCH)
    n_sharing_a_tree = min(n_threads, max(1, tree_work // _TREE_WORK_FOR_A_THREAD))
    speedup_by_sharing = max(1, _TEAM_EFFICIENCY * n_sharing_a_tree)

    most_teams = min(n_threads, max(1, n_outputs * tree_work // _ROUND_WORK_FOR_A_TEAM))
    trees_for_a_team = -(-n_outputs // most_teams)
    speedup_side_by_side = 1 / (trees_for_a_team / n_outputs + _SERIAL_FRACTION)
    round_fits_a_batch = trees_for_a_team * tree_work < _WORK_IN_A_BATCH

    if speedup_side_by_side > speedup_by_sharing and round_fits_a_batch:
        return spans(n_outputs, trees_for_a_team), 1
    return [(0, n_outputs)], n_sharing_a_tree


@kernel
def _whole_held_out_loss(objective: Objective) -> float:
    summed = 0.0
    for chunk in range(count_chunks(objective.n_rows - objective.n_training)):
        summed += held_out_loss(objective, chunk)
    return summed


@kernel
def _find_all_probabilities(objective: Objective) -> None:
    for chunk in range(count_chunks(objective.n_training)):
        find_probabilities(objective, chunk)
