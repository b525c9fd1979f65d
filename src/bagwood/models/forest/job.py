"""Growing a forest's trees as a job, and collecting its batches into trees and out-of-bag votes."""

import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np

from bagwood.models.executor import Executor, FitJob
from bagwood.models.tree.cart import CartSettings
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.sampling import Bags, draw_oob_mask, rows_in_mask
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.cart.params import CartParams
from bagwood.trees.format.forest_buffer import ForestBuffer
from bagwood.trees.format.nodes import NODE
from bagwood.trees.format.trees import Trees, count_trees, join_trees, slice_trees
from bagwood.trees.oob.votes import votes_of_trees
from bagwood.trees.predict.aggregate import (
    MeanVotes,
    VoteSums,
    add_tree_votes,
    masked_mean_vote,
    mean_of_vote_sums,
    new_vote_sums,
)
from bagwood.trees.ranks.table import Ranks


class TreeBatch(NamedTuple):
    trees: Trees
    # If the job asks: by tree, its out-of-bag mask and the values of the leaves that those rows reach.
    oob_leaves: list[tuple[Array, Array]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ForestJob(FitJob):
    settings: CartSettings
    params: CartParams
    # Whether the out-of-bag rows go down each tree where it grew, so that only the adding is left.
    finds_oob_leaves: bool = False

    def ranked(self) -> Self:
        return dataclasses.replace(self, ranks=self._ranks())

    def _ranks(self) -> Ranks:
        return self.ranks or self.settings.rank(self.table, self.n_jobs)

    def fit(self, members: range) -> TreeBatch:
        with progress_bar("Growing trees", len(members), self.verbose) as advance:
            trees = self.settings.grow(
                self.table, self._ranks(), self.bags, self.params, members, self.n_jobs, advance
            )
        return self.as_batch(trees, members.start)

    def grow_trial(self, table: TrainingTable, bags: Bags, members: range) -> Trees:
        """Trees for the same features with other weights or groups, which the forest does not keep."""
        return self.settings.grow(table, self._ranks(), bags, self.params, members, self.n_jobs)

    def as_batch(self, trees: Trees, first_member: int) -> TreeBatch:
        if not self.finds_oob_leaves:
            return TreeBatch(trees, [])
        values = self.table.values
        oob_leaves = []
        for tree, mask in enumerate(draw_oob_mask(self.bags, count_trees(trees), self.n_jobs, first_member)):
            votes = votes_of_trees(slice_trees(trees, tree, tree + 1), values, mask[None], False, None)
            leaf_values = votes.of_rows(0, len(values))[0]
            oob_leaves.append((mask, leaf_values[rows_in_mask(mask, len(values))]))
        return TreeBatch(trees, oob_leaves)


def grow_members(
    job: ForestJob, n_trees: int, earlier: Trees | None, executor: Executor, hard_votes: bool
) -> "BatchCollector":
    """Grow the trees that `earlier` lacks. `ForestJob.fit` leads to `grow_trees` in trees/cart/grower.py."""
    collector = BatchCollector(job, n_trees, hard_votes)
    if earlier:
        collector.take(job.as_batch(earlier, 0))
    executor.run(job, range(count_trees(earlier) if earlier else 0, n_trees), collector.take)
    return collector


class BatchCollector:
    """Takes a job's batches in order, so that votes add up as in one pass over the trees."""

    def __init__(self, job: ForestJob, n_trees: int, hard_votes: bool) -> None:
        self._job = job
        self._n_trees = n_trees
        self._hard_votes = hard_votes
        self._parts: list[Trees] = []
        self._buffer = ForestBuffer(n_trees, 0)
        self._n_buffered = 0
        self._vote_sums: VoteSums | None = None

    def mean_oob_vote(self) -> MeanVotes:
        """By row, the mean vote of the trees that left it out."""
        if self._vote_sums:
            return mean_of_vote_sums(self.trees, self._vote_sums)
        job = self._job
        oob_mask = draw_oob_mask(job.bags, self._n_trees, job.n_jobs)
        return masked_mean_vote(self.trees, job.table.values, oob_mask, self._hard_votes, job.n_jobs)

    def take(self, batch: TreeBatch) -> None:
        trees = batch.trees
        is_whole_forest = count_trees(trees) == self._n_trees
        self._parts.append(trees if is_whole_forest else self._move_to_buffer(trees))
        n_rows = len(self._job.table.values)
        for tree, (mask, leaf_values) in enumerate(batch.oob_leaves):
            self._vote_sums = self._vote_sums or new_vote_sums(trees, n_rows)
            rows = rows_in_mask(mask, n_rows)
            add_tree_votes(trees, tree, rows, leaf_values, self._hard_votes, self._vote_sums)

    def _move_to_buffer(self, trees: Trees) -> Trees:
        """Copy the nodes while later batches still grow. One join at the end would hold the forest twice."""
        first = self._n_buffered
        self._n_buffered += count_trees(trees)
        self._buffer.put(first, self._n_buffered, trees.nodes, trees.leaf_vectors)
        self._buffer.tidy()
        return trees._replace(nodes=np.empty(0, NODE), leaf_vectors=np.empty(0))

    @functools.cached_property
    def trees(self) -> Trees:
        """The whole forest, once every batch is taken."""
        joined = join_trees(self._parts)
        if not self._n_buffered:
            return joined
        nodes, leaf_vectors = self._buffer.finish()
        return joined._replace(nodes=nodes, leaf_vectors=leaf_vectors)
