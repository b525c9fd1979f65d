"""What the members of a blend share: the job that they are given, and the trial that each gives back."""

import dataclasses
import functools
from typing import Protocol, Self

import numpy as np

from bagwood.models.auto.derived import DerivedColumns
from bagwood.models.auto.formulas import Formula, calendar_formulas
from bagwood.models.auto.terms import Term
from bagwood.models.folds import Fold
from bagwood.models.tree.cart import rank_table
from bagwood.runtime.arrays import Array
from bagwood.runtime.deadline import Deadline
from bagwood.runtime.scaling import power_of_two_scale
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.ranks.table import Ranks


@dataclasses.dataclass(frozen=True, kw_only=True)
class AutoJob:
    table: TrainingTable  # Every row has weight, and a numeric target is divided by `scale`.
    scale: float
    directions: Array  # as `read_directions` gives them
    seed: int
    n_jobs: int

    @classmethod
    def of(cls, table: TrainingTable, directions: Array, seed: int, n_jobs: int) -> Self:
        """For the table's rows that have weight."""
        if table.weights is not None:
            table = table.take_rows(np.flatnonzero(table.relative_weights))
            weights = table.relative_weights
            table = dataclasses.replace(table, weights=None if weights.min() == 1 else weights)
        scale = 1.0
        if not table.n_classes:
            scale = power_of_two_scale(table.target)
            table = dataclasses.replace(table, target=table.target / scale)
        return cls(table=table, scale=scale, directions=directions, seed=seed, n_jobs=n_jobs)

    def on_rows(self, rows: Array) -> Self:
        return dataclasses.replace(self, table=self.table.take_rows(rows))

    @property
    def n_rows(self) -> int:
        return len(self.table.target)

    @property
    def free_columns(self) -> Array:
        """Those from which columns may be derived. A constrained one's would not be monotone in it."""
        return np.flatnonzero(self.directions == 0) if len(self.directions) else self.table.features

    def directions_for(self, extended: TrainingTable) -> Array:
        n_derived = extended.values.shape[1] - self.table.values.shape[1]
        return np.pad(self.directions, (0, n_derived)) if len(self.directions) else self.directions

    @functools.cached_property
    def calendar(self) -> list[Formula]:
        return calendar_formulas(self.table, self.free_columns)

    @functools.cached_property
    def dated_table(self) -> TrainingTable:
        """With the calendar's columns, which every tree may use."""
        return DerivedColumns(self.calendar).extend_table(self.table)

    @functools.cached_property
    def ranks(self) -> Ranks:
        """Those of `dated_table`, for both forests."""
        return rank_table(self.dated_table, keeps_values=True, n_jobs=self.n_jobs)

    @functools.cached_property
    def prior(self) -> Array:
        """Each class's share of the weight, or the mean of the numbers."""
        table = self.table
        if not table.n_classes:
            return np.average(table.target, weights=table.weights, keepdims=True)
        return np.bincount(table.target, table.weights, table.n_classes) / table.relative_weights.sum()

    def sample(self, rows: Array, most: int) -> Array:
        """At most so many of these rows, in their order."""
        if len(rows) <= most:
            return rows
        return np.sort(np.random.default_rng(self.seed).permutation(rows)[:most])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trial:
    """A member as held-out rows saw it."""

    terms: list[Term]  # Their mean is the member.
    scores: Array  # for each fold's held-out rows in turn, from trees or coefficients that did not learn them
    size: int  # its rounds, trees or steps of the penalty
    has_learnt_every_row: bool = False  # as a forest has, whose scores are for all the rows in their order

    def followed_by(self, later: "Trial") -> "Trial":
        scores = np.concatenate([self.scores, later.scores])
        return dataclasses.replace(later, terms=self.terms + later.terms, scores=scores)

    def scores_for(self, held_rows: Array) -> Array:
        """For the held-out rows of the first folds."""
        return self.scores[held_rows] if self.has_learnt_every_row else self.scores[: len(held_rows)]


class BlendMember(Protocol):
    @property
    def name(self) -> str: ...

    def try_on(self, job: AutoJob, folds: list[Fold], deadline: Deadline) -> Trial:
        """Find its size, and score the folds' held-out rows. At the deadline it stops growing."""

    def fit(self, job: AutoJob, size: int) -> Term:
        """Learn every row, at a size that a trial found."""


def best_on_other_folds(losses: Array) -> Array:
    """From summed losses by fold and step, the step that each fold takes.

    A fold's own best step would flatter it. A lone fold has so many rows that this hardly matters.
    """
    if len(losses) == 1:
        return losses.argmin(axis=1)
    return np.array([np.delete(losses, fold, axis=0).sum(axis=0).argmin() for fold in range(len(losses))])
