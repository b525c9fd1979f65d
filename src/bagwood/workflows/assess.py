"""The held-out error of any supervised model, and the columns that matter to it."""

import dataclasses
from typing import Any

from bagwood.analysis.evaluation.cross_validation import cross_validate
from bagwood.analysis.evaluation.metrics import Evaluation
from bagwood.analysis.evaluation.oob_evaluation import (
    estimate_out_of_bag,
    evaluate_out_of_bag,
    oob_evaluation,
)
from bagwood.analysis.importance.oob_importance import oob_importance
from bagwood.analysis.importance.result import Importance
from bagwood.models.access import fit_of, predicts_survival
from bagwood.models.base import Classifier, Model, Regressor
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.runtime.arrays import Array
from bagwood.views.text import with_article
from bagwood.workflows.shown_importance import ShownImportance


@dataclasses.dataclass(frozen=True)
class Assessment:
    evaluation: Evaluation
    importance: Importance
    weights: Array | None  # those of the fit

    @property
    def shown_importance(self) -> ShownImportance:
        return ShownImportance.of(self.importance, self.evaluation)


def has_bags(model: Model[Any]) -> bool:
    fit = fit_of(model)
    return isinstance(fit, BaggedFit) and fit.bag_plan.has_bags


def scores_itself(model: Model[Any]) -> bool:
    """Whether its own fit held rows out, so that it needs no cross-validation."""
    return has_bags(model) or fit_of(model).is_blend


def assess(
    model: Model[Any], X: Any, y: Any, sample_weight: Any = None, groups: Any = None, seed: int = 0
) -> Assessment:
    """Score a fitted model on its training table: out of bag if it has bags, and else by cross-validation.

    A blend has held-out predictions of its own. It remembers its weights and groups, as a model with bags
    does, so those given here serve only the others.
    """
    if not isinstance(model, Classifier | Regressor) and not predicts_survival(model):
        found = with_article(type(model).__name__)
        raise ValueError(f"model must be one of bagwood's classifiers or regressors, but is {found}.")
    if fit_of(model).is_blend or predicts_survival(model):
        importance = oob_importance(model, X, y, random_state=seed)
        return Assessment(oob_evaluation(model, X, y), importance, fit_of(model).bag_plan.weights)
    if has_bags(model):
        estimate = estimate_out_of_bag(model, X, y)
        importance = oob_importance(estimate.of_all_rows.result.model, X, y, random_state=seed)
        return Assessment(evaluate_out_of_bag(estimate), importance, estimate.table.weights)
    return Assessment(*cross_validate(model, X, y, sample_weight, groups, seed))
