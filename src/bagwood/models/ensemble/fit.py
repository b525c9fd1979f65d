"""The record of a forest or a bag: its bags, and what its members say of the rows that they left out."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np

from bagwood.models.ensemble.bags import BagPlan
from bagwood.models.ensemble.members import LazySequence
from bagwood.models.ensemble.oob_record import OutOfBag
from bagwood.models.ensemble.warm_start import MIXED
from bagwood.models.fit import Fit
from bagwood.models.held_out import HeldOut
from bagwood.models.state import State
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require
from bagwood.sampling import Bags, drawn_rows
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.format.trees import Trees
from bagwood.trees.oob.votes import MemberVotes

_PARTITIONED = (
    "This model was fitted on Dask, partition by partition, so it has no one training table: no bags to "
    "regenerate, and no out-of-bag predictions by row. Use its oob_error_, score it on new rows, or fit it "
    "on a table in memory."
)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class SelfScoredFit(Fit):
    """A fit that knows its training table, and keeps each row's held-out prediction.

    What a model lacks raises `AttributeError`, since estimators give it as an attribute.
    """

    bag_plan: BagPlan
    out_of_bag: OutOfBag | None = None

    @property
    def why_no_bags(self) -> str | None:
        """Why the bags cannot be drawn again, so that no table is the training table. None if they can."""
        if self.bag_plan.n_partitions:
            return _PARTITIONED
        return MIXED if self.bag_plan.is_mixed else None

    def oob_scores(self) -> OutOfBag:
        if self.bag_plan.is_mixed:
            raise AttributeError(MIXED)
        if self.out_of_bag is None:
            raise AttributeError(
                "This model has no out-of-bag figures. Fit it with bootstrap=True and oob_score left on."
            )
        return self.out_of_bag

    def predictions_by_row(self) -> Array:
        """A copy of each training row's out-of-bag prediction."""
        if self.why_no_bags:
            raise AttributeError(self.why_no_bags)
        return self.oob_scores().predictions.copy()

    def held_out(self) -> HeldOut:
        """The out-of-bag predictions; or the independent ones, if a selection or duplicates call for them."""
        scores = self.oob_scores()
        predictions = scores.predictions
        if scores.independent_predictions is not None:
            predictions = scores.independent_predictions.copy()
            predictions[scores.is_unscored] = np.nan  # The fit has no target for such a row.
        return HeldOut(
            predictions=predictions,
            target=self._held_out_target(scores),
            classes=self.classes,
            weights=self.bag_plan.weights,
            groups=self.bag_plan.groups,
        )

    def _held_out_target(self, scores: OutOfBag) -> Any:
        return scores.own_classes if self.n_classes else scores.predictions + scores.row_scores

    def to_state(self, for_file: bool) -> State:
        state = super().to_state(for_file).with_part("training", self.bag_plan.to_state())
        return state if self.out_of_bag is None else state.with_part("out_of_bag", self.out_of_bag.to_state())

    @classmethod
    def _has_oob_spread(cls, shared: Fit) -> bool:
        return False

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        require("training" in state.header, "it does not say how its bags were drawn")
        bag_plan = BagPlan.from_state(state.part("training"))
        out_of_bag = None
        if "out_of_bag" in state.header:
            has_spread = cls._has_oob_spread(shared)
            out_of_bag = OutOfBag.from_state(state.part("out_of_bag"), shared, bag_plan.n_rows, has_spread)
        return super()._restore_fields(state, shared) | {"bag_plan": bag_plan, "out_of_bag": out_of_bag}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class BaggedFit(SelfScoredFit):
    """An `oob_mask` has a row for each member, with a bit for each row of the table on which it is to vote.

    `X` is the table as it came.
    """

    @property
    def n_members(self) -> int:
        raise NotImplementedError

    @property
    def cart_trees(self) -> Trees | None:
        """The members, if they were grown together as a forest's are."""
        raise NotImplementedError

    def oob_votes(self, table: TrainingTable, oob_mask: Array, X: Any, n_jobs: int | None) -> MemberVotes:
        """Each member's own votes."""
        raise NotImplementedError

    def from_mean_vote(self, mean_votes: Array) -> Array:
        """From the mean of some of `oob_votes` to the predictions that the model would give."""
        return mean_votes

    def oob_predictions(
        self, table: TrainingTable, oob_mask: Array, X: Any, n_jobs: int | None
    ) -> tuple[Array, Array | None]:
        """By row, the prediction of the members that vote on it, and for a forest their spread."""
        raise NotImplementedError

    def merge(self, others: Sequence[Self]) -> Self:
        """With the others' members after its own. The bags and out-of-bag figures are still its own."""
        raise NotImplementedError

    def bags(self) -> Bags:
        if self.why_no_bags:
            raise AttributeError(self.why_no_bags)
        return self.bag_plan.bags()

    def drawn_rows(self) -> Sequence[Array]:
        """Each member's bag: the rows that it drew, repeats included."""
        bags = self.bags()
        return LazySequence(self.n_members, lambda number: drawn_rows(bags, number))


AnyBaggedFit = TypeVar("AnyBaggedFit", bound=BaggedFit)
