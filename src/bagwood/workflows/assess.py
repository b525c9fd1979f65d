"""The honest error of any supervised model, and the columns that matter to it."""

import dataclasses
from typing import Any

from bagwood.analysis.evaluation.cross_validation import cross_validate
from bagwood.analysis.evaluation.metrics import Evaluation
from bagwood.analysis.evaluation.oob import estimate_out_of_bag, evaluate_out_of_bag
from bagwood.analysis.importance.oob import Importance, oob_importance
from bagwood.models.base import Classifier, Regressor
from bagwood.models.ensemble.base import Bagged
from bagwood.runtime.arrays import Array


@dataclasses.dataclass(frozen=True)
class Assessment:
    evaluation: Evaluation
    importance: Importance
    weights: Array | None  # those of the fit


def has_bags(model: Any) -> bool:
    return isinstance(model, Bagged) and model._fitted.training.share is not None


def assess(
    model: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, seed: int = 0
) -> Assessment:
    """Judge a fitted model on its training table: out of bag if it has bags, and else by cross-validation.

    A model with bags remembers its weights and groups, so those given here serve only the others.
    """
    if not isinstance(model, Classifier | Regressor):
        raise ValueError(
            f"model must be one of bagwood's classifiers or regressors, but is a {type(model).__name__}."
        )
    if has_bags(model):
        estimate = estimate_out_of_bag(model, X, y)
        importance = oob_importance(estimate.of_all_rows.result.model, X, y, random_state=seed)
        return Assessment(evaluate_out_of_bag(estimate), importance, estimate.table.weights)
    return Assessment(*cross_validate(model, X, y, sample_weight, groups, seed))
