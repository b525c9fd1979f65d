"""A forest's job, and the gathering of its batches into trees and out-of-bag votes."""

import dataclasses
from typing import NamedTuple

import numpy as np

from bagwood.models.ensemble.executor import FitJob
from bagwood.runtime.arrays import Array
from bagwood.sampling import draw_oob_mask, rows_in_mask
from bagwood.trees.cart.params import CartParams
from bagwood.trees.format.forest_buffer import ForestBuffer
from bagwood.trees.format.nodes import NODE
from bagwood.trees.format.trees import Trees, count_trees, join_trees, slice_trees
from bagwood.trees.oob.error_curve import votes_of_trees
from bagwood.trees.predict.aggregate import (
    MeanVotes,
    VoteSums,
    add_tree_votes,
    average_votes,
    mean_of_vote_sums,
    new_vote_sums,
)


class TreeBatch(NamedTuple):
    """A batch of trees. `notes` has each one's marks, and the answers of the leaves that those rows reach."""

    trees: Trees
    notes: list[tuple[Array, Array]]


@dataclasses.dataclass(frozen=True)
class ForestJob(FitJob):
    """With `takes_notes` the left-out rows go down each tree where it grew, and only the adding is left."""

    params: CartParams
    takes_notes: bool

    def fit(self, members: range) -> TreeBatch:
        trees = self.model._grow(
            self.table, self.ranks, self.bags, self.params, members, bool(self.model.verbose)
        )
        return self.as_grove(trees, members.start)

    def as_grove(self, trees: Trees, first: int) -> TreeBatch:
        if not self.takes_notes:
            return TreeBatch(trees, [])
        notes, values = [], self.table.values
        for tree, marks in enumerate(draw_oob_mask(self.bags, count_trees(trees), self.model.n_jobs, first)):
            ballots = votes_of_trees(slice_trees(trees, tree, tree + 1), values, marks[None], False, None)
            notes.append((marks, ballots.of_rows(0, len(values))[0][rows_in_mask(marks, len(values))]))
        return TreeBatch(trees, notes)


class BatchCollector:
    """Takes the groves in their order, so each row's votes are added as in one pass over the forest."""

    def __init__(self, job: ForestJob, hard_votes: bool) -> None:
        self._job, self._hard_votes = job, hard_votes
        self._parts: list[Trees] = []
        self._tally: VoteSums | None = None
        self._stack, self._n_stacked = ForestBuffer(job.model.n_estimators, 0), 0

    def take(self, grove: TreeBatch) -> None:
        trees, n_rows = grove.trees, len(self._job.table.values)
        is_whole = count_trees(trees) == self._job.model.n_estimators
        self._parts.append(trees if is_whole else self._stack_up(trees))
        for tree, (marks, answers) in enumerate(grove.notes):
            self._tally = self._tally or new_vote_sums(trees, n_rows)
            add_tree_votes(trees, tree, rows_in_mask(marks, n_rows), answers, self._hard_votes, self._tally)

    def _stack_up(self, trees: Trees) -> Trees:
        """Copy them while later groves still grow. One join at the end would hold the forest twice."""
        first, self._n_stacked = self._n_stacked, self._n_stacked + count_trees(trees)
        self._stack.put(first, self._n_stacked, trees.nodes, trees.leaf_vectors)
        self._stack.tidy()
        return trees._replace(nodes=np.empty(0, NODE), leaf_vectors=np.empty(0))

    def trees(self) -> Trees:
        joined = join_trees(self._parts)
        if not self._n_stacked:
            return joined
        nodes, leaf_vectors = self._stack.finish()
        return joined._replace(nodes=nodes, leaf_vectors=leaf_vectors)

    def votes(self, trees: Trees) -> MeanVotes:
        """The out-of-bag votes of the whole forest."""
        job, n_jobs = self._job, self._job.model.n_jobs
        if self._tally:
            return mean_of_vote_sums(trees, self._tally)
        left_out = draw_oob_mask(job.bags, count_trees(trees), n_jobs)
        return average_votes(trees, job.table.values, left_out, self._hard_votes, n_jobs)
