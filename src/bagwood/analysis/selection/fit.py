"""The record of a feature selector."""

import dataclasses
import math
from typing import Any, get_args

import numpy as np

from bagwood.analysis.evaluation.metrics import Evaluation, Source
from bagwood.analysis.selection.elimination import EliminationRound
from bagwood.analysis.selection.search import Selectable
from bagwood.models.access import fit_of, restore_fit, state_for_file
from bagwood.models.boosting.base import GradientBoosting
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.estimator_json import estimator_from_json, estimator_to_json, is_public_model
from bagwood.models.fit import Fit
from bagwood.models.state import EMPTY_STATE, ArraysUnderPrefix, State, with_prefix
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require, stored_array
from bagwood.views.text import with_article

_ARRAYS_OF_AN_EVALUATION = ("confusion", "actual", "predicted")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class SelectionFit(Fit):
    columns: Array  # those that are kept
    estimator: Selectable | None  # fitted on them, if there are any
    baseline_error: float
    # These three need `cv`.
    nested_error: float | None
    stability: Array | None
    evaluation: Evaluation | None
    has_times: bool = False  # whether the target was one of survival

    @property
    def task(self) -> str:
        return "survival" if self.has_times else super().task

    def to_state(self, for_file: bool) -> State:
        nested_error = math.nan if self.nested_error is None else self.nested_error
        arrays = {
            "columns": self.columns,
            "errors": np.array([self.baseline_error, nested_error]),
            "stability": self.stability,
        }
        state = super().to_state(for_file).plus({"has_times": self.has_times}, arrays)
        if self.evaluation is not None:
            state = state.with_part("evaluation", _store_evaluation(self.evaluation))
        if not for_file or self.estimator is None:
            return state.plus({"estimator": self.estimator}, {})
        if not is_public_model(self.estimator):
            name = type(self.estimator).__name__
            raise TypeError(f"A model file cannot hold {with_article(name)}. Use pickle.")
        stored = estimator_to_json(self.estimator)
        header, its_arrays = state_for_file(self.estimator)
        return state.plus({"estimator": stored | {"fit": header}}, with_prefix("estimator/", its_arrays))

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        arrays = state.arrays
        columns = stored_array(arrays, "columns", np.intp, (None,), 0, shared.n_features - 1)
        require((np.diff(columns) > 0).all(), "its columns are not in order")
        estimator = _restore_estimator(state) if len(columns) else None
        n_read = 0 if estimator is None else fit_of(estimator).n_features
        require(n_read == len(columns), "its estimator does not read its columns")
        baseline_error, nested_error = stored_array(arrays, "errors", np.float64, (2,)).tolist()
        stability = None
        if "stability" in arrays:
            stability = stored_array(arrays, "stability", np.float64, (shared.n_features,), 0, 1)
        evaluation = None
        if "evaluation" in state.header:
            evaluation = _restore_evaluation(state.part("evaluation"), shared)
        return {
            "columns": columns,
            "estimator": estimator,
            "baseline_error": baseline_error,
            "nested_error": None if stability is None else nested_error,
            "stability": stability,
            "evaluation": evaluation,
            "has_times": bool(state.header.get("has_times")),
        }


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class EliminationFit(SelectionFit):
    rounds: list[EliminationRound]

    def to_state(self, for_file: bool) -> State:
        arrays = {
            # The rounds only ever drop columns, so each column's number of rounds says which those were.
            "rounds_kept": np.bincount(np.concatenate([one.columns for one in self.rounds])),
            "round_scores": np.array([one[1:] for one in self.rounds], np.float64),
        }
        return super().to_state(for_file).plus({}, arrays)

    @classmethod
    def _restore_fields(cls, state: State, shared: Fit) -> dict[str, Any]:
        fields = super()._restore_fields(state, shared)
        require(fields["estimator"] is not None, "it keeps no column")
        return fields | {"rounds": _restore_rounds(state, shared.n_features)}


def _restore_rounds(state: State, n_features: int) -> list[EliminationRound]:
    scores = stored_array(state.arrays, "round_scores", np.float64, (None, 4)).tolist()
    rounds_kept = stored_array(state.arrays, "rounds_kept", np.intp, (n_features,), 1, len(scores))
    require(rounds_kept.max() == len(scores), "a round has no columns")
    return [EliminationRound(np.flatnonzero(rounds_kept > number), *row) for number, row in enumerate(scores)]


def _restore_estimator(state: State) -> Selectable:
    stored = state.header["estimator"]
    if isinstance(stored, BaggedEnsemble | GradientBoosting):
        return stored
    estimator = estimator_from_json(stored)
    is_selectable = isinstance(estimator, BaggedEnsemble | GradientBoosting)
    require(is_selectable, "its estimator is not a forest or a bag, nor a booster")
    return restore_fit(estimator, State(stored["fit"], ArraysUnderPrefix("estimator/", state.arrays)))


def _store_evaluation(evaluation: Evaluation) -> State:
    fields = {name: value for name, value in vars(evaluation).items() if name not in ("classes", "decision")}
    arrays = {f"evaluation/{name}": fields.pop(name) for name in _ARRAYS_OF_AN_EVALUATION}
    return EMPTY_STATE.plus(fields, arrays)


def _restore_evaluation(state: State, selector: Fit) -> Evaluation:
    header = state.header
    arrays = ArraysUnderPrefix("evaluation/", state.arrays)
    low, high = header["error_interval"]
    figures = [header["error"], header["baseline_error"], low, high, *dict(header["metrics"]).values()]
    are_numbers = all(isinstance(one, int | float) for one in [*figures, header["later_error"] or 0])
    are_texts = all(isinstance(one, str) for one in header["warnings"])
    is_source_known = header["error_source"] in get_args(Source)
    require(are_numbers and are_texts and is_source_known, "its evaluation is wrong")
    n_classes = selector.n_classes
    dtype, *bounds = (np.intp, 0, n_classes - 1) if n_classes else (np.float64,)
    actual = stored_array(
        arrays, "actual", dtype, (None, 2) if "concordance" in header["metrics"] else (None,), *bounds
    )
    confusion = None
    if n_classes:
        are_counts = "confusion" in arrays and arrays["confusion"].dtype.kind in "iu"
        confusion = stored_array(arrays, "confusion", np.intp if are_counts else np.float64, (n_classes,) * 2)
    checked: dict[str, Any] = {
        "error_interval": (low, high),
        "confusion": confusion,
        "actual": actual,
        "predicted": stored_array(arrays, "predicted", dtype, (len(actual),), *bounds),
    }
    return Evaluation(**(header | checked), classes=selector.classes, decision=None)
