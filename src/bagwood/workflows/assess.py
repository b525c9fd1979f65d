"""The held-out error of any supervised model, and the columns that matter to it."""

import dataclasses
from typing import Any

from bagwood.analysis.evaluation.cross_validation import cross_validate, evaluate_folds
from bagwood.analysis.evaluation.error_estimate import Estimate
from bagwood.analysis.evaluation.metrics import Evaluation
from bagwood.analysis.evaluation.oob_evaluation import estimate_own_rows, evaluate_own_rows
from bagwood.analysis.evaluation.threshold import Demand, choose_decision, find_positive, rarest_class
from bagwood.analysis.importance.oob_importance import oob_importance
from bagwood.analysis.importance.result import Importance
from bagwood.models.access import fit_of, predicts_survival, set_fit
from bagwood.models.base import Classifier, Model, Regressor
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.models.held_out import HeldOut
from bagwood.models.params.decision import threshold_of
from bagwood.tables.training.table import TrainingTable
from bagwood.views.text import with_article
from bagwood.workflows.shown_importance import ShownImportance


@dataclasses.dataclass(frozen=True)
class Assessment:
    evaluation: Evaluation
    importance: Importance
    table: TrainingTable
    held_out: HeldOut  # by row of the table, the predictions that the evaluation scored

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
    model: Model[Any],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    seed: int = 0,
    demand: Demand | None = None,
) -> Assessment:
    """Score a fitted model on its training table: out of bag if it has bags, and else by cross-validation.

    A blend has held-out predictions of its own. It remembers its weights and groups, as a model with bags
    does, so those given here serve only the others. With a `demand`, the model first gets its threshold.
    """
    if not isinstance(model, Classifier | Regressor) and not predicts_survival(model):
        found = with_article(type(model).__name__)
        raise ValueError(f"model must be one of bagwood's classifiers or regressors, but is {found}.")
    estimate = estimate_any(model, X, y, sample_weight, groups, seed, permutes=True)
    if demand is not None:
        set_threshold(model, estimate, demand)
    fit = fit_of(model)
    of_all_rows = estimate.of_all_rows.result
    if not (scores_itself(model) or fit.is_survival):
        evaluation: Evaluation = evaluate_folds(model, estimate)
        importance = of_all_rows.importance
    else:
        evaluation = evaluate_own_rows(model, estimate)
        permuted = model if fit.is_blend or fit.is_survival else of_all_rows.model
        importance = oob_importance(permuted, X, y, random_state=seed)
    held_out = estimate.believed.held_out.cut_at(threshold_of(fit.decision))
    return Assessment(evaluation, importance, estimate.table, held_out)


def estimate_any(
    model: Model[Any], X: Any, y: Any, sample_weight: Any, groups: Any, seed: int, *, permutes: bool
) -> Estimate[Any]:
    if scores_itself(model) or fit_of(model).is_survival:
        return estimate_own_rows(model, X, y)
    return cross_validate(model, X, y, sample_weight, groups, seed, permutes=permutes)


def set_threshold(model: Model[Any], estimate: Estimate[Any], demand: Demand) -> None:
    """It is chosen on the predictions whose error is to be believed."""
    fit = fit_of(model)
    table = estimate.table
    if table.classes is None or table.classes.tolist() != fit.classes.tolist():
        raise ValueError("This is not the model's training table: y holds other classes.")
    position = find_positive(fit.classes, demand.positive)
    if position is None:
        position = rarest_class(table.target, table.relative_weights)
    decision = choose_decision(estimate.believed.held_out, demand, position)
    set_fit(model, dataclasses.replace(fit, decision=decision))
