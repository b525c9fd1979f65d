"""The records of a bag: one for CART trees that grew together, and one for any other members."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from bagwood.models.access import fit_of, set_fit
from bagwood.models.additive import Additive, mean_of_trees
from bagwood.models.bagging.aggregate import Routed, voter, weighted_mean_vote, with_member_weights
from bagwood.models.bagging.base_estimators import grow_as_forest
from bagwood.models.bagging.job import Member
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.models.ensemble.members import LazySequence
from bagwood.models.fit import Fit, fields_of
from bagwood.models.foreign.adapter import is_own_tree
from bagwood.models.foreign.inputs import MemberInputs, foreign_table, masked_votes
from bagwood.models.foreign.known_learners import as_numbers, with_feature_names
from bagwood.models.forest.fit import merge_trees
from bagwood.models.params.monotonic import shared_directions
from bagwood.models.state import ArraysUnderPrefix, Header, State, with_prefix
from bagwood.models.tree.cart import criterion_named
from bagwood.models.tree.decision_tree import is_cart, tree_views
from bagwood.models.tree.fit import MultiwayFit, unpack_cart
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.format.serialize import pack_trees
from bagwood.trees.format.trees import Trees, count_trees, join_trees
from bagwood.trees.multiway.tree import MultiwayTree
from bagwood.trees.oob.error_curve import oob_means
from bagwood.trees.oob.votes import MemberVotes, votes_of_predictions, votes_of_trees
from bagwood.trees.predict.aggregate import predict_mean


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class BaggingFit(BaggedFit):
    templates: list[Any]  # the unfitted estimators that the members cycle through
    features_per_member: int
    bootstrap_features: bool
    hard_votes: bool
    member_weights: Array
    # Whether members of other libraries were given an array of numbers, even if the table was a frame.
    gives_arrays: bool = False

    @property
    def n_members(self) -> int:
        return len(self.member_weights)

    @property
    def members(self) -> Sequence[Member]:
        raise NotImplementedError

    def estimators(self) -> Sequence[Any]:
        """The members as a user gets them."""
        raise NotImplementedError

    def equal_votes(self, inputs: MemberInputs, oob_mask: Array, n_jobs: int | None) -> MemberVotes:
        """As `oob_votes`, but without the members' weights."""
        raise NotImplementedError

    def kind_of_members(self) -> tuple[Any, ...]:
        """What must stay the same for members to be added, or to be read back from a file."""
        as_forest = grow_as_forest(self.templates, self.bootstrap_features)
        return *map(type, self.templates), as_forest, self.features_per_member, self.bootstrap_features

    def directions(self) -> Array:
        """By column, the monotone constraint that every member keeps."""
        return shared_directions(self.templates, self.schema)

    def inputs(self, values: Array | None, X: Any, model_name: str = "bag") -> MemberInputs:
        table = foreign_table(self.templates, self.schema, X, model_name)
        return MemberInputs(values, as_numbers(table) if self.gives_arrays else table)

    def mean_vote(self, inputs: MemberInputs, routed: Routed, n_jobs: int | None) -> Array:
        """The members' weighted mean: numbers, or probabilities as (n_rows, n_classes)."""
        weights = self.member_weights
        first_voter = int(np.flatnonzero(weights)[0])
        vote = voter(self.members, self.templates, inputs, routed, self.classes, self.hard_votes, first_voter)
        width = self.outputs.count if self.outputs else max(self.n_classes, 1)
        return weighted_mean_vote(vote, weights, inputs.n_rows, width, n_jobs)

    def predict(self, values: Array, n_jobs: int | None) -> Array:
        """Only for a bag of bagwood's own trees."""
        return self.mean_vote(MemberInputs(values, None), [{}], n_jobs)

    def oob_votes(self, table: TrainingTable, oob_mask: Array, X: Any, n_jobs: int | None) -> MemberVotes:
        votes = self.equal_votes(self.inputs(table.values, X), oob_mask, n_jobs)
        return with_member_weights(votes, self.member_weights)

    def oob_predictions(
        self, table: TrainingTable, oob_mask: Array, X: Any, n_jobs: int | None
    ) -> tuple[Array, None]:
        votes = self.oob_votes(table, oob_mask, X, n_jobs)
        return oob_means(votes, table.target, table.relative_weights, n_jobs), None

    def merge(self, others: Sequence[Self]) -> Self:
        weights = np.concatenate([fit.member_weights for fit in (self, *others)])
        return dataclasses.replace(self, member_weights=weights)

    def to_state(self, for_file: bool) -> State:
        """A file has the templates among the estimator's arguments."""
        header: Header = {
            "n_features": self.features_per_member,
            "hard_votes": self.hard_votes,
            "bootstrap_features": self.bootstrap_features,
        }
        if not for_file:
            header |= {"templates": self.templates, "gives_arrays": self.gives_arrays}
        return super().to_state(for_file).plus(header, {"member_weights": self.member_weights})

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        header, arrays = state
        weights = stored_array(arrays, "member_weights", np.float64, (None,), 0, 1)
        require(weights.any(), "no member has any weight")
        n_features = header["n_features"]
        is_count = type(n_features) is int and 0 < n_features <= shared.n_features
        require(is_count, "its members' number of features is wrong")
        require(not (header["hard_votes"] and shared.classes is None), "it has hard votes without classes")
        return super()._restore_fields(state, shared) | {
            "templates": header["templates"],
            "features_per_member": n_features,
            "bootstrap_features": bool(header.get("bootstrap_features")),
            "hard_votes": bool(header["hard_votes"]),
            "member_weights": weights,
            "gives_arrays": bool(header.get("gives_arrays")),
        }


def _views(template: Any, bag: Fit, trees: Trees) -> Sequence[Any]:
    on_one_thread = clone(template).set_params(n_jobs=1)
    return tree_views(on_one_thread, bag, trees, criterion_named(template.criterion))


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class CartBagFit(BaggingFit):
    """The members are CART trees, grown as a forest whose trees each see their own features."""

    trees: Trees

    @property
    def cart_trees(self) -> Trees:
        return self.trees

    @property
    def members(self) -> Sequence[Member]:
        estimators = self.estimators()
        return LazySequence(self.n_members, lambda number: Member(estimators[number], None))

    def estimators(self) -> Sequence[Any]:
        return _views(self.templates[0], self, self.trees)

    def mean_vote(self, inputs: MemberInputs, routed: Routed, n_jobs: int | None) -> Array:
        if (self.member_weights != 1).any():
            return super().mean_vote(inputs, routed, n_jobs)
        mean = predict_mean(self.trees, inputs.values, self.hard_votes, n_jobs)
        return mean if self.outputs is None else self.outputs.numbers(mean)

    def equal_votes(self, inputs: MemberInputs, oob_mask: Array, n_jobs: int | None) -> MemberVotes:
        return votes_of_trees(self.trees, inputs.values, oob_mask, self.hard_votes, None)

    def additive(self) -> Additive:
        return mean_of_trees(self.trees, self.hard_votes, self.member_weights)

    def merge(self, others: Sequence[Self]) -> Self:
        trees = merge_trees([fit.trees for fit in (self, *others)])
        return dataclasses.replace(super().merge(others), trees=trees)

    def to_state(self, for_file: bool) -> State:
        return super().to_state(for_file).plus({}, pack_trees(self.trees))

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        fields = super()._restore_fields(state, shared)
        trees = unpack_cart(state.arrays, shared)
        require(count_trees(trees) == len(fields["member_weights"]), "its weights do not fit its members")
        return fields | {"trees": trees}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class EstimatorBagFit(BaggingFit):
    """The members are estimators, each fitted on its own."""

    reads_numbers: ClassVar[bool] = False
    fitted_members: list[Member]

    @property
    def cart_trees(self) -> None:
        return None

    @property
    def members(self) -> list[Member]:
        return self.fitted_members

    def estimators(self) -> list[Any]:
        return list(self.cached("estimators", lambda: list(map(self._for_a_user, self.fitted_members))))

    def _for_a_user(self, member: Member) -> Any:
        lacks_names = self.gives_arrays and self.schema.names_are_text and not is_own_tree(member.estimator)
        if not lacks_names:
            return member.estimator
        names = np.array(self.schema.names, object)
        return with_feature_names(
            member.estimator, names if member.columns is None else names[member.columns]
        )

    def equal_votes(self, inputs: MemberInputs, oob_mask: Array, n_jobs: int | None) -> MemberVotes:
        estimators, columns = zip(*self.fitted_members, strict=True)
        votes = masked_votes(estimators, columns, inputs, oob_mask, self.classes, self.hard_votes, n_jobs)
        return votes_of_predictions(votes, oob_mask, inputs.n_rows, self.n_classes, self.hard_votes)

    def additive(self) -> Additive | None:
        if not all(map(is_cart, self.templates)):
            return None
        trees = join_trees([fit_of(member.estimator).trees for member in self.fitted_members])
        return mean_of_trees(trees, self.hard_votes, self.member_weights)

    def merge(self, others: Sequence[Self]) -> Self:
        members = [member for fit in (self, *others) for member in fit.fitted_members]
        return dataclasses.replace(super().merge(others), fitted_members=members)

    def to_state(self, for_file: bool) -> State:
        """A pickle holds the members themselves. A file holds each tree's arrays under its number."""
        state = super().to_state(for_file)
        if not for_file:
            return state.plus({"members": list(map(tuple, self.fitted_members))}, {})
        arrays: dict[str, Array] = {}
        for number, member in enumerate(self.fitted_members):
            arrays |= with_prefix(f"{number}/", fit_of(member.estimator).pack_tree())
        return state.plus({}, arrays)

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        fields = super()._restore_fields(state, shared)
        if "members" in state.header:
            members = [Member(*member) for member in state.header["members"]]
            are_estimators = members and all(hasattr(one.estimator, "predict") for one in members)
            require(are_estimators, "its members are wrong")
            return fields | {"fitted_members": members}
        members = []
        for number, template in zip(
            range(len(fields["member_weights"])), itertools.cycle(fields["templates"])
        ):
            require(is_own_tree(template), "a member is not a tree")
            tree = _restore_tree(template, ArraysUnderPrefix(f"{number}/", state.arrays), shared)
            members.append(Member(tree, None))
        return fields | {"fitted_members": members}


def _restore_tree(template: Any, arrays: Mapping[str, Array], bag: Fit) -> Any:
    if is_cart(template):
        trees = unpack_cart(arrays, bag)
        require(count_trees(trees) == 1, "a member is not one tree")
        return _views(template, bag, trees)[0]
    tree = MultiwayTree.unpack(arrays, bag.schema.level_counts, bag.n_classes)
    return set_fit(clone(template).set_params(n_jobs=1), MultiwayFit(**fields_of(bag), tree=tree))
