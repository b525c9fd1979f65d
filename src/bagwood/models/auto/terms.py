"""The fitted parts of a blend. Each gives a raw score for a row, and the blend is their weighted sum.

A raw score is a number, the log odds of the second of two classes, or one for each of more classes.
"""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np

from bagwood.models.auto.derived import DerivedColumns
from bagwood.models.auto.linear import LinearModel
from bagwood.models.boosting.fit import BoostingFit
from bagwood.models.calibration import ROUNDER
from bagwood.models.fit import Fit
from bagwood.models.state import State
from bagwood.models.tree.fit import CartFit
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import stored_array

# Every term has the same classes as the blend, and its schema follows from the blend's.
_NOT_STORED = "schema", "classes", "outputs"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Term:
    KIND: ClassVar[str]  # its name in a model file

    def scores(self, values: Array, n_jobs: int | None) -> Array:
        """Of shape (n_rows, n_scores)."""
        raise NotImplementedError

    def importances(self) -> Array:
        """By column of the user's table, its fraction of what the term explains."""
        raise NotImplementedError

    def to_state(self) -> State:
        raise NotImplementedError

    @classmethod
    def from_state(cls, state: State, blend: Fit) -> Self:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TreesTerm(Term):
    _FIT: ClassVar[type[Fit]]

    derived: DerivedColumns
    fit: Any  # to the table with the derived columns

    def to_state(self) -> State:
        header, arrays = self.fit.to_state(for_file=False)
        state = State({name: value for name, value in header.items() if name not in _NOT_STORED}, arrays)
        return state.with_part("derived", self.derived.to_state())

    @classmethod
    def _restore_fields(cls, state: State, blend: Fit) -> dict[str, Any]:
        derived = DerivedColumns.from_state(state.part("derived"), blend.schema)
        shared = Fit(schema=derived.extend_schema(blend.schema), classes=blend.classes)
        return {"derived": derived, "fit": cls._FIT.from_shared(state, shared)}

    @classmethod
    def from_state(cls, state: State, blend: Fit) -> Self:
        return cls(**cls._restore_fields(state, blend))


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class BoostedTerm(TreesTerm):
    KIND = "boosting"
    _FIT = BoostingFit

    fit: BoostingFit

    def scores(self, values: Array, n_jobs: int | None) -> Array:
        return self.fit.raw_scores(self.derived.extend(values), n_jobs)

    def importances(self) -> Array:
        return self.derived.credit_sources(self.fit.importances)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ForestTerm(TreesTerm):
    KIND = "forest"
    _FIT = CartFit

    fit: CartFit
    floors: Array  # by class, added to its probability, since a forest's may be 0

    def scores(self, values: Array, n_jobs: int | None) -> Array:
        return self.scores_of(self.fit.predict(self.derived.extend(values), n_jobs))

    def scores_of(self, predictions: Array) -> Array:
        if not self.fit.n_classes:
            return predictions[:, None]
        return self.contrast(self.logarithms(predictions))

    def logarithms(self, probabilities: Array) -> Array:
        """Rounding first keeps a monotone forest's order exactly."""
        return np.log((probabilities + ROUNDER) - ROUNDER + self.floors)

    def contrast(self, by_class: Array) -> Array:
        """Two classes have one score: the second's less the first's."""
        return np.diff(by_class) if self.fit.n_classes == 2 else by_class

    def importances(self) -> Array:
        return self.derived.credit_sources(self.fit.importances(n_jobs=1))

    def to_state(self) -> State:
        return super().to_state().plus({}, {"floors": self.floors})

    @classmethod
    def _restore_fields(cls, state: State, blend: Fit) -> dict[str, Any]:
        floors = stored_array(state.arrays, "floors", np.float64, (blend.n_classes,), np.finfo(float).tiny, 1)
        return super()._restore_fields(state, blend) | {"floors": floors}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class LinearTerm(Term):
    KIND = "linear"

    model: LinearModel
    # By column and score, the mean and the variance of its contribution in training.
    means: Array
    variances: Array

    @classmethod
    def of(cls, model: LinearModel, values: Array, weights: Array) -> Self:
        contributions = model.contributions(values)
        means = np.average(contributions, axis=0, weights=weights)
        variances = np.average((contributions - means) ** 2, axis=0, weights=weights)
        return cls(model=model, means=means, variances=variances)

    def scores(self, values: Array, n_jobs: int | None) -> Array:
        return self.model.scores(values)

    def importances(self) -> Array:
        return self.variances.sum(axis=1) / (self.variances.sum() or 1.0)

    def to_state(self) -> State:
        return State({}, self.model.to_arrays() | {"means": self.means, "variances": self.variances})

    @classmethod
    def from_state(cls, state: State, blend: Fit) -> Self:
        shape = blend.n_features, count_scores(blend.n_classes)
        return cls(
            model=LinearModel.from_arrays(state.arrays, blend.schema.level_counts, shape[1]),
            means=stored_array(state.arrays, "means", np.float64, shape),
            variances=stored_array(state.arrays, "variances", np.float64, shape, 0),
        )


TERMS = {term.KIND: term for term in (BoostedTerm, ForestTerm, LinearTerm)}


def count_scores(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1


def link_for(n_classes: int) -> str:
    """A key of `INVERSE_LINKS`."""
    return {0: "identity", 2: "logit"}.get(n_classes, "softmax")
