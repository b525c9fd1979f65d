"""Fit a bag's members and ask them: CART as a forest, our other trees on threads, the rest by joblib."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils.validation import has_fit_parameter

from bagwood.models.cart import rank_table
from bagwood.models.foreign import (
    Copier,
    drop_absent_class_weights,
    estimator_answers,
    one_vote_each,
    run_in_workers,
)
from bagwood.models.learners import is_cart
from bagwood.models.members import Members
from bagwood.models.multiway_trees import C45Classifier, ID3Classifier
from bagwood.runtime.compiling import Array
from bagwood.runtime.threads import run_tasks
from bagwood.sampling import Bags, draw_member
from bagwood.tables.schema import match_columns
from bagwood.tables.sources import open_table, take
from bagwood.tables.training import TrainingTable
from bagwood.trees.nodes import Trees
from bagwood.trees.ranking import Ranks

_WORK_FOR_A_CELL = 50


def is_own_tree(estimator: Any) -> bool:
    """Whether it can be grown on the bag's own reading of the table. A subclass may fit in its own way."""
    return is_cart(estimator) or type(estimator) in (ID3Classifier, C45Classifier)


def is_plain_cart(templates: list[Any], bootstrap_features: bool) -> bool:
    """Whether the members can be grown as a forest's are."""
    return (
        not bootstrap_features
        and len(templates) == 1
        and is_cart(templates[0])
        and getattr(templates[0], "class_weight", None) is None
    )


class Rows(NamedTuple):
    """The same rows in the forms that members read. A form that none reads is None."""

    values: Any  # aligned numbers, for bagwood's trees
    table: Any  # as it came, with the training columns in their order, for any other member

    def for_member(self, member: Any) -> "Rows":
        return Rows(self.values, None) if is_own_tree(member) else Rows(None, self.table)

    def in_columns(self, columns: Array | None) -> Any:
        return self.table if columns is None else take(self.table, columns, axis=1)

    def take(self, rows: Array) -> "Rows":
        return Rows(*(None if form is None else take(form, rows, axis=0) for form in self))


def as_it_came(model: Any, schema: Any, X: Any) -> Any:
    source = open_table(X)
    positions = match_columns(schema, source, type(model).__name__)
    if positions == list(range(source.shape[1])) and hasattr(X, "shape"):
        return source.native if issparse(X) else X
    return take(X, positions, axis=1)


def member_answers(
    member: Any, columns: Array | None, rows: Rows, classes: Array | None, hard: bool, /, **params: Any
) -> Array:
    """Numbers, or a share for each class. `columns` is None if the member reads them all."""
    if not is_own_tree(member):
        return estimator_answers(member, rows.in_columns(columns), classes, hard, **params)
    answers = member._answers(rows.values)
    return one_vote_each(answers.argmax(axis=1), answers.shape[1]) if hard else answers


def draw_columns(bags: Bags, number: int, features: Array, n_features: int, are_named: bool) -> Array:
    """A member's columns, drawn with replacement. A frame cannot hold a name twice, so it gets no repeats."""
    words = np.random.SeedSequence([int(bags.seed), number, 1]).generate_state(n_features, np.uint64)
    columns = np.sort(features[words % np.uint64(len(features))])
    return np.unique(columns) if are_named else columns


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that decides the members."""

    templates: list[Any]  # to cycle through
    table: TrainingTable
    bags: Bags
    members: range  # their numbers
    n_features: int  # for each member
    bootstrap_features: bool

    @functools.cached_property
    def _copiers(self) -> list[Copier]:
        return [Copier(template) for template in self.templates]

    def draw(self, number: int) -> tuple[Any, Array, Array, Array | None]:
        """A member, not yet fitted; its rows' counts and weights; and its columns, or None for all."""
        copier = self._copiers[number % len(self.templates)]
        seeds = np.random.SeedSequence([int(self.bags.seed), number]).generate_state(copier.n_seeds) >> 1
        counts, columns = draw_member(self.bags, number, self.table.features, self.n_features)
        if self.bootstrap_features:
            columns = draw_columns(
                self.bags, number, self.table.features, self.n_features, bool(self.table.schema.names)
            )
        weights = counts * (self.bags.weight_per_draw if len(self.bags.weight_per_draw) else 1.0)
        if not (self.bags.replace and self.bags.n_draws):
            weights *= counts.sum() / weights.sum()  # To many learners a weight is a count of cases.
        return (
            copier.copy(seeds.tolist()),
            counts,
            weights,
            columns if self.bootstrap_features or self.n_features < self.table.values.shape[1] else None,
        )


def grow_cart(recipe: Recipe, ranks: Ranks | None, n_jobs: int | None, verbose: bool) -> Trees:
    """A bag of CART trees is a forest whose trees each see their own features."""
    grower: Any = clone(recipe.templates[0]).set_params(n_jobs=n_jobs)
    table = recipe.table
    one_trees_view = dataclasses.replace(table, usable_columns=table.features[: recipe.n_features])
    rules = grower._own_rules(one_trees_view, in_forest=True)._replace(
        features=table.features.astype(np.uint32)
    )
    return grower._grow(table, ranks, recipe.bags, rules, recipe.members, verbose)


def _fit_foreign(data: tuple[Any, Array, Array | None], job: tuple[Any, Array, Array, Array | None]) -> Any:
    (X, target, classes), (member, rows, weights, columns) = data, job
    present: Any = [] if classes is None else np.flatnonzero(np.bincount(target[rows]))
    if len(present) == 1:
        member = DummyClassifier()  # Many classifiers refuse one class. This one votes for it.
    elif classes is not None and len(present) < len(classes):
        drop_absent_class_weights(member, classes[present])
    takes_weights = has_fit_parameter(member, "sample_weight")
    rows, weighting = (
        (rows, {"sample_weight": weights})
        if takes_weights
        else (np.repeat(rows, weights.round().astype(np.intp)), {})
    )
    X = take(X if columns is None else take(X, columns, axis=1), rows, axis=0)
    member.fit(X, target[rows] if classes is None else classes[target[rows]], **weighting)
    return member, columns


def fit_members(
    recipe: Recipe, ranks: Ranks | None, X: Any, n_jobs: int | None, advance: Callable[[int], None]
) -> tuple[list[Any], list[Array | None]]:
    """The members, and each one's columns. Our own trees grow on threads, and the others through joblib."""
    table, numbers = recipe.table, recipe.members
    own = [number for number in numbers if is_own_tree(recipe.templates[number % len(recipe.templates)])]
    ranks = ranks or (rank_table(table, True, n_jobs) if own else None)

    def grow(number: int) -> tuple[Any, Array | None]:
        member, _, weights, columns = recipe.draw(number)
        member.set_params(n_jobs=1)._fit_table(
            dataclasses.replace(
                table, weights=weights, usable_columns=None if columns is None else np.unique(columns)
            ),
            ranks,
        )
        advance(1)
        return member, columns

    fitted = {number: grow(number) for number in own[:1]}  # Compile where Ctrl-C can interrupt it.
    fitted |= zip(
        own[1:],
        run_tasks(grow, own[1:], n_jobs, _WORK_FOR_A_CELL * table.values.size * len(own)),
        strict=True,
    )
    others = [number for number in numbers if number not in fitted]

    def job(place: int) -> tuple[Any, Array, Array, Array | None]:
        member, counts, weights, columns = recipe.draw(others[place])
        return member, np.flatnonzero(counts), weights[counts > 0], columns

    results = run_in_workers(
        functools.partial(_fit_foreign, (X, table.target, table.classes)),
        Members(len(others), job),
        n_jobs,
        advance,
    )
    fitted |= zip(others, results, strict=True)
    return [fitted[number][0] for number in numbers], [fitted[number][1] for number in numbers]
