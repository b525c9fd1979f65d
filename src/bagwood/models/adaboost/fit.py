"""The records of AdaBoost: members of unequal weight, which are CART trees or any other estimators."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_softmax

from bagwood.models.fit import Fit
from bagwood.models.foreign.adapter import hard_predictions_of
from bagwood.models.state import State
from bagwood.models.tree.decision_tree import tree_views
from bagwood.models.tree.fit import stored_criterion
from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.simd import LANES
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.trees.cart.params import Criterion
from bagwood.trees.format.serialize import pack_trees, unpack_trees
from bagwood.trees.format.trees import Trees, count_trees, slice_trees
from bagwood.trees.predict.weighted import (
    fill_medians,
    hard_predictions,
    weighted_medians,
    weighted_votes,
    with_hard_predictions,
)

# No row's fraction of the weight falls below this, so one that was long right can still come back.
LEAST_WEIGHT = 2.0**-52


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class AdaBoostFit(Fit):
    """`inputs` are aligned numbers if the record `reads_numbers`, and else the table as it came."""

    weights: Array  # by member
    errors: Array  # by member, in its own round
    n_rounds: int  # as many as were asked for; there may be fewer members

    @property
    def n_members(self) -> int:
        return len(self.weights)

    def estimators(self, cart_template: Any) -> Sequence[Any]:
        raise NotImplementedError

    def each_prediction(self, inputs: Any, n_jobs: int | None) -> Iterator[Array]:
        """Member by member, a number or the position of a class for each row."""
        raise NotImplementedError

    def predict(self, values: Any, n_jobs: int | None) -> Array:
        if self.classes is None:
            return self.medians(values, n_jobs)
        return np.exp(self.log_probabilities(self.votes(values, n_jobs), self.errors[-1]))

    def staged_votes(self, inputs: Any, n_jobs: int | None) -> Iterator[Array]:
        """By row and class, the weight of the members so far that vote for it. One array is reused."""
        votes = None
        for weight, positions in zip(self.weights, self.each_prediction(inputs, n_jobs), strict=True):
            if votes is None:
                votes = np.zeros((len(positions), self.n_classes))
            votes[np.arange(len(positions)), positions.astype(np.intp)] += weight
            yield votes

    def votes(self, inputs: Any, n_jobs: int | None) -> Array:
        """The last of `staged_votes`."""
        return collections.deque(self.staged_votes(inputs, n_jobs), maxlen=1).pop()

    @staticmethod
    def log_probabilities(votes: Array, last_error: float) -> Array:
        """The exponential loss is least where a class's probability goes as exp(its votes).

        A perfect member leads by 1 or more, which stands for the odds of the least error there can be.
        """
        return log_softmax(votes if last_error else votes * -math.log(LEAST_WEIGHT), axis=1)

    def staged_medians(self, inputs: Any, n_jobs: int | None, first_stage: int = 1) -> Iterator[Array]:
        """The weighted median of the first 1, 2, ... members' predictions."""
        # The kernel reads whole lanes.
        padded = np.pad(list(self.each_prediction(inputs, n_jobs)), [(0, 0), (0, LANES)])

        def of_first(n_members: int) -> Array:
            medians = np.empty(padded.shape[1] - LANES)
            fill_medians(padded, self.weights[:n_members], medians)
            return medians

        return map(of_first, range(first_stage, self.n_members + 1))

    def medians(self, inputs: Any, n_jobs: int | None) -> Array:
        return next(self.staged_medians(inputs, n_jobs, first_stage=self.n_members))

    def to_state(self, for_file: bool) -> State:
        arrays = {"member_weights": self.weights, "member_errors": self.errors}
        return super().to_state(for_file).plus({"n_rounds": self.n_rounds}, arrays)

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        weights = stored_array(state.arrays, "member_weights", np.float64, (None,), 1e-200, 1e200)
        errors = stored_array(state.arrays, "member_errors", np.float64, weights.shape, 0, 1)
        n_rounds = state.header["n_rounds"]
        require(type(n_rounds) is int and n_rounds >= len(weights), "it has more members than rounds")
        return {"weights": weights, "errors": errors, "n_rounds": n_rounds}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class CartAdaBoostFit(AdaBoostFit):
    trees: Trees
    criterion: Criterion

    @functools.cached_property
    def _voters(self) -> Trees:
        return with_hard_predictions(self.trees)

    def estimators(self, cart_template: Any) -> Sequence[Any]:
        return tree_views(cart_template, self, self.trees, self.criterion)

    def each_prediction(self, inputs: Array, n_jobs: int | None) -> Iterator[Array]:
        trees = (slice_trees(self._voters, number, number + 1) for number in range(self.n_members))
        return (hard_predictions(tree, inputs, n_jobs) for tree in trees)

    def votes(self, inputs: Array, n_jobs: int | None) -> Array:
        return weighted_votes(self._voters, self.weights, inputs, n_jobs)

    def medians(self, inputs: Array, n_jobs: int | None) -> Array:
        return weighted_medians(self._voters, self.weights, inputs, n_jobs)

    def to_state(self, for_file: bool) -> State:
        header = {"criterion": self.criterion.name.lower()}
        return super().to_state(for_file).plus(header, pack_trees(self.trees))

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        fields = super()._restore_fields(state, shared)
        trees = unpack_trees(state.arrays, shared.schema.level_counts, shared.n_classes)
        require(count_trees(trees) == len(fields["weights"]), "its weights do not fit its members")
        return fields | {"trees": trees, "criterion": stored_criterion(state.header, shared)}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class EstimatorAdaBoostFit(AdaBoostFit):
    reads_numbers: ClassVar[bool] = False
    members: list[Any]

    def estimators(self, cart_template: Any) -> list[Any]:
        return list(self.members)

    def each_prediction(self, inputs: Any, n_jobs: int | None) -> Iterator[Array]:
        return (hard_predictions_of(member, inputs, self.classes) for member in self.members)

    def to_state(self, for_file: bool) -> State:
        if for_file:
            raise TypeError(
                "A model file can hold AdaBoost only over bagwood's DecisionTreeClassifier or "
                f"DecisionTreeRegressor, not over {type(self.members[0]).__name__}. Use pickle."
            )
        return super().to_state(for_file).plus({"members": self.members}, {})

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        members = state.header["members"]
        require(all(hasattr(member, "predict") for member in members) and members, "its members are wrong")
        return super()._restore_fields(state, shared) | {"members": members}
