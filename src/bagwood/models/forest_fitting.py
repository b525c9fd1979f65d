"""A forest's job, and the gathering of its batches into trees and out-of-bag votes."""

import dataclasses
from typing import NamedTuple

import numpy as np

from bagwood.models.crew import Job
from bagwood.runtime.compiling import Array
from bagwood.sampling import mark_left_out, unpack_marks
from bagwood.trees.ballots import ballots_of_trees
from bagwood.trees.nodes import NODE, Trees, count_trees, join_trees, slice_trees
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
        self._words, self._n_words = (
            np.empty(0, np.uint64),
            0,
        )  # the nodes so far, if there are several groves

    def take(self, grove: Grove) -> None:
        trees, n_rows = grove.trees, len(self._job.table.values)
        is_whole = count_trees(trees) == self._job.model.n_estimators
        self._parts.append(trees if is_whole else self._store_nodes(trees))
        for tree, (marks, answers) in enumerate(grove.notes):
            self._tally = self._tally or new_tally(trees, n_rows)
            add_noted_votes(trees, tree, unpack_marks(marks, n_rows), answers, self._hard_votes, self._tally)

    def _store_nodes(self, trees: Trees) -> Trees:
        """Copy them while later groves still grow. One join at the end would hold the forest twice."""
        words, start = trees.nodes.view(np.uint64), self._n_words
        self._n_words += len(words)
        if self._n_words > len(self._words):
            n_trees = sum(map(count_trees, [*self._parts, trees]))
            # Room that is never written takes no memory.
            room = np.empty(self._n_words * self._job.model.n_estimators // n_trees * 5 // 4, np.uint64)
            room[:start], self._words = self._words[:start], room
        self._words[start : self._n_words] = words
        return trees._replace(nodes=np.empty(0, NODE))

    def trees(self) -> Trees:
        joined = join_trees(self._parts)
        return joined._replace(nodes=self._words[: self._n_words].view(NODE)) if self._n_words else joined

    def votes(self, trees: Trees) -> Votes:
        """The out-of-bag votes of the whole forest."""
        job, n_jobs = self._job, self._job.model.n_jobs
        if self._tally:
            return close_tally(trees, self._tally)
        left_out = mark_left_out(job.bags, count_trees(trees), n_jobs)
        return count_votes(trees, job.table.values, left_out, self._hard_votes, n_jobs)
