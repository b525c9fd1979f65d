"""Fit a bag's members: CART as a forest, our other trees on threads, and the rest as suits their library."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from bagwood.models.bagging.base_estimators import is_own_tree, is_plain_cart
from bagwood.models.ensemble.executor import FitJob
from bagwood.models.ensemble.members import Members
from bagwood.models.foreign.adapter import Copier, drop_absent_class_weights
from bagwood.models.foreign.inputs import MemberInputs, marked_answers, take_rows
from bagwood.models.foreign.known_learners import frees_the_gil, quick_labels, restore_names
from bagwood.models.foreign.parallel import run_in_workers, run_on_threads
from bagwood.models.tree.cart import rank_table
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.runtime.threads import run_tasks
from bagwood.sampling import Bags, draw_member, draw_oob_mask
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import Schema
from bagwood.tables.sources import take
from bagwood.trees.format.trees import Trees

_WORK_FOR_A_CELL = 50

Advance = Callable[[int], None]
WithColumns = tuple[Any, Array | None]


class MemberBatch(NamedTuple):
    """Members that were fitted one by one."""

    members: list[Any]
    columns: list[Array | None]  # None for all
    answers: list[Array]  # for the rows that each left out, if the bag is scored


class _UnfittedMember(NamedTuple):
    """A member from another library, not yet fitted, with its bag."""

    member: Any
    rows: Array
    weights: Array
    columns: Array | None
    takes_weights: bool
    is_checked: bool  # an earlier member has had the same arguments checked


def draw_columns(bags: Bags, number: int, features: Array, n_features: int, are_named: bool) -> Array:
    """A member's columns, drawn with replacement. A frame cannot hold a name twice, so it gets no repeats."""
    words = np.random.SeedSequence([int(bags.seed), number, 1]).generate_state(n_features, np.uint64)
    columns = np.sort(features[words % np.uint64(len(features))])
    return np.unique(columns) if are_named else columns


@dataclasses.dataclass(frozen=True)
class BaggingJob(FitJob):
    """A bag's job. A batch is `Trees` if the members grow as a forest's do, and else a `MemberBatch`."""

    templates: list[Any]  # to cycle through
    X: Any  # what members from other libraries read
    n_features: int  # for each member
    hard_votes: bool
    is_scored: bool

    def fit(self, members: range) -> Trees | MemberBatch:
        if is_plain_cart(self.templates, self.model.bootstrap_features):
            return self._grow_as_forest(members)
        own = [number for number in members if is_own_tree(self.templates[number % len(self.templates)])]
        with progress_bar("Fitting members", len(members), bool(self.model.verbose)) as advance:
            fitted = dict(zip(own, self._grow_each(own, advance), strict=True))
            others = [number for number in members if number not in fitted]
            fitted |= zip(others, self._fit_foreign(others, advance), strict=True)
        estimators, columns = map(list, zip(*map(fitted.__getitem__, members), strict=True))
        return self.with_answers(estimators, columns, members.start)

    def with_answers(self, members: list[Any], columns: list[Array | None], first: int) -> MemberBatch:
        """Asking a member can take longer than fitting it, so it is done where the member is."""
        if not (self.is_scored and members):
            return MemberBatch(members, columns, [])
        table, n_jobs = self.table, self.model.n_jobs
        rows, marks = (
            MemberInputs(table.values, self.X),
            draw_oob_mask(self.bags, len(members), n_jobs, first),
        )
        answers = marked_answers(members, columns, rows, marks, table.classes, self.hard_votes, n_jobs)
        return MemberBatch(members, columns, answers)

    @functools.cached_property
    def _copiers(self) -> list[Copier]:
        return [Copier(template) for template in self.templates]

    def _draw(self, number: int) -> tuple[Any, Array, Array, Array | None]:
        """A member, not yet fitted; its rows' counts and weights; and its columns, or None for all."""
        bags, table, copier = self.bags, self.table, self._copiers[number % len(self.templates)]
        seeds = np.random.SeedSequence([int(bags.seed), number]).generate_state(copier.n_seeds) >> 1
        counts, columns = draw_member(bags, number, table.features, self.n_features)
        if self.model.bootstrap_features:
            columns = draw_columns(bags, number, table.features, self.n_features, bool(table.schema.names))
        weights = counts * (bags.weight_per_draw if len(bags.weight_per_draw) else 1.0)
        if not (bags.replace and bags.n_draws):
            weights *= counts.sum() / weights.sum()  # To many learners a weight is a count of cases.
        reads_some = self.model.bootstrap_features or self.n_features < table.values.shape[1]
        return copier.copy(seeds.tolist()), counts, weights, columns if reads_some else None

    def _grow_as_forest(self, members: range) -> Trees:
        """A bag of CART trees is a forest whose trees each see their own features."""
        table, grower = self.table, clone(self.templates[0]).set_params(n_jobs=self.model.n_jobs)
        one_trees_view = dataclasses.replace(table, usable_columns=table.features[: self.n_features])
        params = grower._own_rules(one_trees_view, in_forest=True)
        params = params._replace(features=table.features.astype(np.uint32))
        return grower._grow(table, self.ranks, self.bags, params, members, bool(self.model.verbose))

    def _grow_each(self, numbers: list[int], advance: Advance) -> list[WithColumns]:
        if not numbers:
            return []
        table, n_jobs = self.table, self.model.n_jobs
        ranks = self.ranks or rank_table(table, True, n_jobs)

        def grow(number: int) -> WithColumns:
            member, _, weights, columns = self._draw(number)
            usable = None if columns is None else np.unique(columns)
            bag = dataclasses.replace(table, weights=weights, usable_columns=usable)
            member.set_params(n_jobs=1)._fit_table(bag, ranks)
            advance(1)
            return member, columns

        first = grow(numbers[0])  # Compile where Ctrl-C can interrupt it.
        work = _WORK_FOR_A_CELL * table.values.size * len(numbers)
        return [first, *run_tasks(grow, numbers[1:], n_jobs, work)]

    def _fit_foreign(self, numbers: list[int], advance: Advance) -> list[WithColumns]:
        if not numbers:
            return []
        table, cycle = self.table, len(self.templates)

        def draw(place: int) -> _UnfittedMember:
            member, counts, weights, columns = self._draw(numbers[place])
            rows, takes_weights = np.flatnonzero(counts), self._copiers[numbers[place] % cycle].takes_weights
            return _UnfittedMember(member, rows, weights[rows], columns, takes_weights, place >= cycle)

        # A member that is given an array in place of a frame must still know the frame's names.
        lost_names = (
            table.schema.names if table.schema.names_are_text and type(self.X) is np.ndarray else None
        )
        fit = functools.partial(
            _fit_draw, self.X, table.schema, lost_names, table.target, quick_labels(table.classes)
        )
        on_threads = all(is_own_tree(one) or frees_the_gil(one, len(table.target)) for one in self.templates)
        run = run_on_threads if on_threads else run_in_workers
        return run(fit, Members(len(numbers), draw), self.model.n_jobs, advance)


def _fit_draw(
    X: Any,
    schema: Schema,
    names: list[str] | None,
    target: Array,
    classes: Array | None,
    draw: _UnfittedMember,
) -> WithColumns:
    member, rows, weights, columns, takes_weights, is_checked = draw
    present: Any = [] if classes is None else np.flatnonzero(np.bincount(target[rows]))
    if len(present) == 1:
        # Many classifiers refuse one class. This one votes for it.
        member, takes_weights, names = DummyClassifier(), True, None
    elif classes is not None and len(present) < len(classes):
        drop_absent_class_weights(member, classes[present])
    if not takes_weights:
        rows = np.repeat(rows, weights.round().astype(np.intp))
    X = take_rows(X if columns is None else take(X, columns, axis=1), rows)
    y = target[rows] if classes is None else classes[target[rows]]
    with config_context(skip_parameter_validation=is_checked or None), Rereading(schema, columns):
        member.fit(X, y, **({"sample_weight": weights} if takes_weights else {}))
    if names:
        restore_names(member, np.array(names, object)[slice(None) if columns is None else columns])
    return member, columns
