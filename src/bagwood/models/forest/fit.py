"""The record of a forest."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

from bagwood.models.ensemble.fit import BaggedFit
from bagwood.models.fit import Fit
from bagwood.models.forecasting import Forecasts
from bagwood.models.state import State
from bagwood.models.tree.fit import CartFit
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.format.forest_buffer import require_room
from bagwood.trees.format.trees import Trees, count_trees, join_trees
from bagwood.trees.oob.votes import MemberVotes, votes_of_trees
from bagwood.trees.predict.aggregate import masked_mean_vote


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ForestFit(CartFit, BaggedFit):
    forecasts: Forecasts | None = None  # for numbers, if the table had dates

    @property
    def n_members(self) -> int:
        return count_trees(self.trees)

    @property
    def cart_trees(self) -> Trees:
        return self.trees

    def oob_votes(self, table: TrainingTable, oob_mask: Array, X: Any, n_jobs: int | None) -> MemberVotes:
        return votes_of_trees(self.trees, table.values, oob_mask, self.hard_votes, self.class_weights)

    def from_mean_vote(self, mean_votes: Array) -> Array:
        return self.from_mean(mean_votes)

    def oob_predictions(
        self, table: TrainingTable, oob_mask: Array, X: Any, n_jobs: int | None
    ) -> tuple[Array, Array | None]:
        votes = masked_mean_vote(self.trees, table.values, oob_mask, self.hard_votes, n_jobs)
        return self.from_mean(votes.mean), votes.spread

    def merge(self, others: Sequence[Self]) -> Self:
        return dataclasses.replace(self, trees=merge_trees([fit.trees for fit in (self, *others)]))

    def to_state(self, for_file: bool) -> State:
        state = super().to_state(for_file)
        return state if self.forecasts is None else state.with_part("forecasts", self.forecasts.to_state())

    @classmethod
    def _has_oob_spread(cls, shared: Fit) -> bool:
        return shared.classes is None and shared.outputs is None

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        fields = super()._restore_fields(state, shared)
        if "forecasts" in state.header:
            fields["forecasts"] = Forecasts.from_state(state.part("forecasts"), shared.schema)
        return fields


def merge_trees(parts: list[Trees]) -> Trees:
    """Lay them end to end, if there is memory for that."""
    n_trees = sum(map(count_trees, parts))
    require_room(n_trees, sum(part.nodes.nbytes for part in parts) / n_trees)
    return join_trees(parts)
