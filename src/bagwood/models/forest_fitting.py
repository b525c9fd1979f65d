"""A forest's job, and the gathering of its batches into trees and out-of-bag votes."""

import dataclasses
from typing import NamedTuple

import numpy as np

from bagwood.models.crew import Job
from bagwood.runtime.compiling import Array
from bagwood.sampling import mark_left_out, unpack_marks
from bagwood.trees.ballots import ballots_of_trees
from bagwood.trees.nodes import NODE, Trees, count_trees, join_trees, slice_trees
from bagwood.trees.stacking import Stack
from bagwood.trees.votes import Tally, Votes, add_noted_votes, close_tally, count_votes, new_tally
from bagwood.trees.workspace import Rules


class Grove(NamedTuple):
    """A batch of trees. `notes` has each one's marks, and the answers of the leaves that those rows reach."""

    trees: Trees
    notes: list[tuple[Array, Array]]


@dataclasses.dataclass(frozen=True)
class Planting(Job):
    """With `takes_notes` the left-out rows go down each tree where it grew, and only the adding is left."""

    rules: Rules
    takes_notes: bool

    def fit(self, members: range) -> Grove:
        trees = self.model._grow(
            self.table, self.ranks, self.bags, self.rules, members, bool(self.model.verbose)
        )
        return self.as_grove(trees, members.start)

    def as_grove(self, trees: Trees, first: int) -> Grove:
        if not self.takes_notes:
            return Grove(trees, [])
        notes, values = [], self.table.values
        for tree, marks in enumerate(mark_left_out(self.bags, count_trees(trees), self.model.n_jobs, first)):
            ballots = ballots_of_trees(slice_trees(trees, tree, tree + 1), values, marks[None], False, None)
            notes.append((marks, ballots.of_rows(0, len(values))[0][unpack_marks(marks, len(values))]))
        return Grove(trees, notes)


class Gathering:
    """Takes the groves in their order, so each row's votes are added as in one pass over the forest."""

    def __init__(self, job: Planting, hard_votes: bool) -> None:
        self._job, self._hard_votes = job, hard_votes
        self._parts: list[Trees] = []
        self._tally: Tally | None = None
        self._stack, self._n_stacked = Stack(job.model.n_estimators, 0), 0

    def take(self, grove: Grove) -> None:
        trees, n_rows = grove.trees, len(self._job.table.values)
        is_whole = count_trees(trees) == self._job.model.n_estimators
        self._parts.append(trees if is_whole else self._stack_up(trees))
        for tree, (marks, answers) in enumerate(grove.notes):
            self._tally = self._tally or new_tally(trees, n_rows)
            add_noted_votes(trees, tree, unpack_marks(marks, n_rows), answers, self._hard_votes, self._tally)

    def _stack_up(self, trees: Trees) -> Trees:
        """Copy them while later groves still grow. One join at the end would hold the forest twice."""
        first, self._n_stacked = self._n_stacked, self._n_stacked + count_trees(trees)
        self._stack.put(first, self._n_stacked, trees.nodes, trees.mixtures)
        self._stack.tidy()
        return trees._replace(nodes=np.empty(0, NODE), mixtures=np.empty(0))

    def trees(self) -> Trees:
        joined = join_trees(self._parts)
        if not self._n_stacked:
            return joined
        nodes, mixtures = self._stack.finish()
        return joined._replace(nodes=nodes, mixtures=mixtures)

    def votes(self, trees: Trees) -> Votes:
        """The out-of-bag votes of the whole forest."""
        job, n_jobs = self._job, self._job.model.n_jobs
        if self._tally:
            return close_tally(trees, self._tally)
        left_out = mark_left_out(job.bags, count_trees(trees), n_jobs)
        return count_votes(trees, job.table.values, left_out, self._hard_votes, n_jobs)
