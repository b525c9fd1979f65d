"""Fit a bag's members one by one: our trees on threads, and the rest as suits their library."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import config_context
from sklearn.dummy import DummyClassifier

from bagwood.models.access import fit_table, set_fit
from bagwood.models.ensemble.members import LazySequence
from bagwood.models.executor import FitJob
from bagwood.models.foreign.adapter import Copier, drop_absent_class_weights, is_own_tree
from bagwood.models.foreign.inputs import MemberInputs, masked_votes, take_rows
from bagwood.models.foreign.known_learners import frees_the_gil, quick_labels
from bagwood.models.foreign.parallel import run_in_workers, run_on_threads
from bagwood.models.params.monotonic import directions_by_column
from bagwood.models.tree.cart import rank_table
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.threads import run_tasks
from bagwood.sampling import Bags, draw_member, draw_oob_mask
from bagwood.tables.edit import take
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import Schema

_WORK_FOR_A_CELL = 50

Advance = Callable[[int], None]


class Member(NamedTuple):
    estimator: Any
    columns: Array | None  # None for all


class MemberBatch(NamedTuple):
    members: list[Member]
    oob_votes: list[Array]  # by member, on the rows that it left out; empty if the bag is not scored


class _UnfittedMember(NamedTuple):
    """With its bag."""

    estimator: Any
    columns: Array | None
    rows: Array  # the distinct ones
    weights: Array  # of those rows
    takes_weights: bool
    is_checked: bool  # an earlier member has had the same arguments checked


def draw_columns(bags: Bags, number: int, features: Array, n_features: int, are_named: bool) -> Array:
    """A member's columns, drawn with replacement. A frame cannot hold a name twice, so it gets no repeats."""
    words = np.random.SeedSequence([int(bags.seed), number, 1]).generate_state(n_features, np.uint64)
    columns = np.sort(features[words % np.uint64(len(features))])
    return np.unique(columns) if are_named else columns


@dataclasses.dataclass(frozen=True, kw_only=True)
class BaggingJob(FitJob):
    templates: list[Any]  # to cycle through
    X: Any  # what members of other libraries read
    features_per_member: int
    bootstrap_features: bool
    hard_votes: bool
    is_scored: bool

    def ranked(self) -> Self:
        if self.ranks or not any(map(is_own_tree, self.templates)):
            return self
        return dataclasses.replace(self, ranks=rank_table(self.table, keeps_values=True, n_jobs=self.n_jobs))

    def fit(self, members: range) -> MemberBatch:
        own = [number for number in members if is_own_tree(self.templates[number % len(self.templates)])]
        foreign = sorted(set(members) - set(own))
        with progress_bar("Fitting members", len(members), self.verbose) as advance:
            fitted = dict(zip(own, self._fit_own(own, advance), strict=True))
            fitted |= zip(foreign, self._fit_foreign(foreign, advance), strict=True)
        return self.as_batch([fitted[number] for number in members], members.start)

    def as_batch(self, members: list[Member], first_member: int) -> MemberBatch:
        """Asking a member can take longer than fitting it, so it is done where the member is."""
        if not (self.is_scored and members):
            return MemberBatch(members, [])
        inputs = MemberInputs(self.table.values, self.X)
        oob_mask = draw_oob_mask(self.bags, len(members), self.n_jobs, first_member)
        estimators, columns = zip(*members, strict=True)
        classes = self.table.classes
        votes = masked_votes(estimators, columns, inputs, oob_mask, classes, self.hard_votes, self.n_jobs)
        return MemberBatch(members, votes)

    @functools.cached_property
    def _copiers(self) -> list[Copier]:
        return [Copier(template) for template in self.templates]

    def _copy_template(self, number: int) -> Any:
        copier = self._copiers[number % len(self.templates)]
        seeds = np.random.SeedSequence([int(self.bags.seed), number]).generate_state(copier.n_seeds) >> 1
        return copier.copy(seeds.tolist())

    def _draw_bag(self, number: int) -> tuple[Array, Array, Array | None]:
        """By row, the times that it was drawn and its weight; and the member's columns, or None for all."""
        bags = self.bags
        table = self.table
        counts, columns = draw_member(bags, number, table.features, self.features_per_member)
        weights = counts * (bags.weight_per_draw if len(bags.weight_per_draw) else 1.0)
        if not (bags.replace and bags.n_draws):
            weights *= counts.sum() / weights.sum()  # To many learners a weight is a count of cases.
        if self.bootstrap_features:
            are_named = bool(table.schema.names)
            return (
                counts,
                weights,
                draw_columns(bags, number, table.features, self.features_per_member, are_named),
            )
        reads_all = self.features_per_member >= table.values.shape[1]
        return counts, weights, None if reads_all else columns

    def _fit_own(self, numbers: list[int], advance: Advance) -> list[Member]:
        if not numbers:
            return []
        ranks = self.ranked().ranks

        def grow(number: int) -> Member:
            tree = self._copy_template(number).set_params(n_jobs=1)
            _, weights, columns = self._draw_bag(number)
            usable = None if columns is None else np.unique(columns)
            bag = dataclasses.replace(self.table, weights=weights, usable_columns=usable)
            set_fit(tree, fit_table(tree, bag, ranks=ranks))
            advance(1)
            return Member(tree, None)  # It takes the whole table, and tests only its own columns.

        first = grow(numbers[0])  # Compile on this thread, where Ctrl-C can interrupt it.
        work = _WORK_FOR_A_CELL * self.table.values.size * len(numbers)
        return [first, *run_tasks(grow, numbers[1:], self.n_jobs, work)]

    def _fit_foreign(self, numbers: list[int], advance: Advance) -> list[Member]:
        if not numbers:
            return []
        table = self.table
        n_templates = len(self.templates)

        def draw(place: int) -> _UnfittedMember:
            number = numbers[place]
            counts, weights, columns = self._draw_bag(number)
            rows = np.flatnonzero(counts)
            return _UnfittedMember(
                estimator=_with_own_constraints(self._copy_template(number), table.schema, columns),
                columns=columns,
                rows=rows,
                weights=weights[rows],
                takes_weights=self._copiers[number % n_templates].takes_weights,
                is_checked=place >= n_templates,
            )

        fit = functools.partial(_fit_member, self.X, table.schema, table.target, quick_labels(table.classes))
        on_threads = all(is_own_tree(one) or frees_the_gil(one, len(table.target)) for one in self.templates)
        run = run_on_threads if on_threads else run_in_workers
        return run(fit, LazySequence(len(numbers), draw), self.n_jobs, advance)


def _with_own_constraints(member: Any, schema: Schema, columns: Array | None) -> Any:
    """A template's monotone constraints are on the table's columns, but its member may be given only some."""
    monotonic_cst = getattr(member, "monotonic_cst", None)
    if columns is None or monotonic_cst is None:
        return member
    return member.set_params(monotonic_cst=directions_by_column(monotonic_cst, schema)[columns].tolist())


def _fit_member(
    X: Any, schema: Schema, target: Array, classes: Array | None, member: _UnfittedMember
) -> Member:
    if classes is not None:
        present = np.flatnonzero(np.bincount(target[member.rows]))
        member = _suited_to_classes(member, classes[present], len(classes))
    rows = member.rows
    weights = {"sample_weight": member.weights}
    if not member.takes_weights:
        rows = np.repeat(rows, member.weights.round().astype(np.intp))
        weights = {}
    X = take_rows(X if member.columns is None else take(X, member.columns, axis=1), rows)
    y = target[rows] if classes is None else classes[target[rows]]
    with (
        config_context(skip_parameter_validation=member.is_checked or None),
        Rereading(schema, member.columns),
    ):
        member.estimator.fit(X, y, **weights)
    return Member(member.estimator, member.columns)


def _suited_to_classes(member: _UnfittedMember, present: Array, n_classes: int) -> _UnfittedMember:
    if len(present) == 1:
        # Many classifiers refuse one class. This one votes for it.
        return member._replace(estimator=DummyClassifier(), takes_weights=True)
    if len(present) < n_classes:
        drop_absent_class_weights(member.estimator, present)
    return member
