"""The record of a blend."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from bagwood.models.additive import INVERSE_LINKS
from bagwood.models.auto.terms import TERMS, Term, count_scores, link_for
from bagwood.models.ensemble.fit import SelfScoredFit
from bagwood.models.fit import Fit
from bagwood.models.forecasting import Forecasts
from bagwood.models.state import ArraysUnderPrefix, State, with_prefix
from bagwood.runtime.arrays import Array
from bagwood.runtime.scaling import LARGEST
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.runtime.threads import spans

# Rows are predicted in blocks, since a term copies them to add its derived columns.
_CELLS_IN_A_BLOCK = 1 << 21
_ROOM_FOR_DERIVED_COLUMNS = 50


class MemberResult(NamedTuple):
    name: str
    loss: float  # held out, and divided by the square of the blend's scale
    n_rows: int  # on which that was measured
    share: float
    weight: float  # of its raw score
    size: int  # as in `Trial`
    seconds: float


class WeightedTerm(NamedTuple):
    weight: float
    term: Term


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class BlendFit(Fit):
    """A raw score is the intercept plus the weighted terms, all times `scale`."""

    is_blend = True

    terms: list[WeightedTerm]
    intercepts: Array
    scale: float

    @property
    def link(self) -> str:
        return link_for(self.n_classes)

    def predict(self, values: Array, n_jobs: int | None) -> Array:
        return INVERSE_LINKS[self.link](self.raw_scores(values, n_jobs))

    def raw_scores(self, values: Array, n_jobs: int | None) -> Array:
        """Of shape (n_rows, n_scores)."""
        scores = np.repeat([self.intercepts], len(values), axis=0)
        width = self.n_features + len(self.intercepts) + _ROOM_FOR_DERIVED_COLUMNS
        for start, stop in spans(len(values), _CELLS_IN_A_BLOCK // width):
            for weight, term in self.terms:
                scores[start:stop] += weight * term.scores(values[start:stop], n_jobs)
        return scores * self.scale

    def importances(self) -> Array:
        def weighted_mean() -> Array:
            totals = np.sum([weight * term.importances() for weight, term in self.terms], axis=0)
            return totals / (totals.sum() or 1.0)

        return self.cached("importances", weighted_mean)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class AutoFit(BlendFit, SelfScoredFit):
    """A blend, with what held-out rows said of it and of its members."""

    members: list[MemberResult]
    directions: Array  # as `read_directions` gives them
    forecasts: Forecasts | None  # for numbers, if the table had dates

    def to_state(self, for_file: bool) -> State:
        term_headers = []
        arrays = {
            "intercepts": self.intercepts,
            "directions": self.directions,
            "term_weights": np.array([weight for weight, _ in self.terms]),
        }
        for number, (_, term) in enumerate(self.terms):
            header, its_arrays = term.to_state()
            term_headers.append(header | {"kind": term.KIND})
            arrays |= with_prefix(f"term_{number}_", its_arrays)
        header = {"terms": term_headers, "scale": self.scale, "members": list(map(list, self.members))}
        state = super().to_state(for_file).plus(header, arrays)
        return state if self.forecasts is None else state.with_part("forecasts", self.forecasts.to_state())

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        header, arrays = state
        terms = [
            TERMS[own["kind"]].from_state(State(own, ArraysUnderPrefix(f"term_{number}_", arrays)), shared)
            for number, own in enumerate(header["terms"])
        ]
        require(terms and "out_of_bag" in header, "it has no members, or no held-out predictions")
        weights = stored_array(arrays, "term_weights", np.float64, (len(terms),), 0, LARGEST)
        scale = float(header["scale"])
        require(0 < scale <= LARGEST, "its scale is wrong")
        directions = stored_array(arrays, "directions", np.int8, (None,), -1, 1)
        require(len(directions) in (0, shared.n_features), "its constraints do not fit its columns")
        forecasts = None
        if "forecasts" in header:
            forecasts = Forecasts.from_state(state.part("forecasts"), shared.schema)
        shape = (count_scores(shared.n_classes),)
        return super()._restore_fields(state, shared) | {
            "terms": list(map(WeightedTerm, weights.tolist(), terms)),
            "intercepts": stored_array(arrays, "intercepts", np.float64, shape, -LARGEST, LARGEST),
            "scale": scale,
            "members": list(map(_stored_member, header["members"])),
            "directions": directions,
            "forecasts": forecasts,
        }


def _stored_member(stored: list[Any]) -> MemberResult:
    kinds = MemberResult.__annotations__.values()
    member = MemberResult(*(kind(value) for kind, value in zip(kinds, stored, strict=True)))
    require(member.size > 0, "a member has no size")
    return member
