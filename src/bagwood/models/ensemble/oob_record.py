"""What a fit keeps of its out-of-bag rows, and its stored form."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from bagwood.models.fit import Fit
from bagwood.models.state import EMPTY_STATE, State
from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require, stored_array


@dataclasses.dataclass(frozen=True, kw_only=True)
class OutOfBag:
    """Each training row as the members that left it out see it. The arrays are NaN where there are none."""

    predictions: Array  # numbers, or probabilities as (n_rows, n_classes)
    row_scores: Array  # the residual, or the probability of the row's own class
    error: float
    score: float
    spread: Array | None = None  # for numbers, the standard deviation of a forest's trees
    own_classes: Array | None = None  # by row, the position of its class; format version 1 lacks them
    # The model's columns were chosen on its training rows, so `predictions` are too good.
    is_selected: bool = False
    # Those of selections that each missed a fold; or of the trees that missed a row and all its duplicates.
    independent_predictions: Array | None = None

    @property
    def is_unscored(self) -> Array:
        """By row, whether it was in every bag."""
        return np.isnan(self.row_scores)

    def to_state(self) -> State:
        arrays = {
            "oob_answers": self.predictions,
            "oob_fit": self.row_scores,
            "oob_error_and_score": np.array([self.error, self.score]),
            "oob_spread": self.spread,
            "oob_classes": None if self.own_classes is None else self.own_classes.astype(np.uint16),
            "independent_answers": self.independent_predictions,
        }
        return EMPTY_STATE.plus({"is_selected": self.is_selected}, arrays)

    @classmethod
    def from_state(cls, state: State, fit: Fit, n_rows: int, has_spread: bool) -> "OutOfBag":
        header, arrays = state
        error, score = stored_array(arrays, "oob_error_and_score", np.float64, (2,)).tolist()
        own_classes = independent = None
        if "oob_classes" in arrays:
            own_classes = stored_array(arrays, "oob_classes", np.int32, (n_rows,), 0, fit.n_classes - 1)
        if "independent_answers" in arrays:
            can_be_scored = own_classes is not None or not _has_classes(fit)
            require(can_be_scored, "its independent predictions have no classes")
            independent = _stored_predictions(arrays, "independent_answers", fit, n_rows)
        return cls(
            predictions=_stored_predictions(arrays, "oob_answers", fit, n_rows),
            row_scores=stored_array(arrays, "oob_fit", np.float64, (n_rows,)),
            error=error,
            score=score,
            spread=stored_array(arrays, "oob_spread", np.float64, (n_rows,)) if has_spread else None,
            own_classes=own_classes,
            is_selected=bool(header.get("is_selected")),
            independent_predictions=independent,
        )


def _has_classes(fit: Fit) -> bool:
    return (fit.outputs or fit).classes is not None


def _shape_of_a_row(fit: Fit) -> tuple[int, ...]:
    if fit.outputs is None:
        return (fit.n_classes,) if fit.n_classes else ()
    return (fit.outputs.sizes.max(), fit.outputs.count) if fit.outputs.classes else (fit.outputs.count,)


def _stored_predictions(arrays: Mapping[str, Array], name: str, fit: Fit, n_rows: int) -> Array:
    predictions = stored_array(arrays, name, np.float64, (n_rows, *_shape_of_a_row(fit)))
    if _has_classes(fit):
        scored = predictions[~np.isnan(predictions.reshape(n_rows, -1)[:, 0])]
        are_in_range = ((scored >= 0) & (scored < 2)).all()
        sum_to_one = are_in_range and np.allclose(scored.sum(axis=1), 1)
        require(sum_to_one, "its out-of-bag probabilities do not sum to one")
    return predictions
