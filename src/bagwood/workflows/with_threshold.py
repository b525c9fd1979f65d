"""`with_threshold`. The choice itself is in `analysis/evaluation/threshold.py`."""

import warnings
from typing import Any

from bagwood.analysis.evaluation.threshold import find_positive, read_demand
from bagwood.analysis.evaluation.warnings import warnings_about_decision
from bagwood.analysis.explain.checks import require_model
from bagwood.models.access import fit_of
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.models.snapshots import snapshot
from bagwood.workflows.assess import estimate_any, scores_itself, set_threshold
from bagwood.workflows.score_file import is_training_table, read_later_table


def with_threshold(
    model: Any,
    X: Any,
    y: Any,
    *,
    cost: float | None = None,
    recall: float | None = None,
    precision: float | None = None,
    positive: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> Any:
    """A copy of a model of two classes, whose `predict` cuts at a threshold that meets a demand.

    The threshold is chosen on held-out predictions: out of bag, or else cross-validated. Give one of `cost`,
    `recall` and `precision`.

    Parameters
    ----------
    model : estimator
        A fitted classifier of bagwood. It is left as it is.
    X, y : table and column
        Its training table.
    cost : float, optional
        The cost of a missed positive over that of a false alarm. The threshold gives the least total cost.
    recall : float, optional
        The fraction of the positive rows to catch, with as few false alarms as may be.
    precision : float, optional
        The fraction of the flagged rows that must be positive, with as many caught as may be.
    positive : class, optional
        The class to catch. By default, the rarer.
    sample_weight, groups : column, optional
        Those of the fit, for a single tree or boosting. A forest, a bag or a blend remembers its own.

    Returns
    -------
    estimator
        It has `threshold_`, and `decision_` says what that catches and costs. A refit drops both.

    Raises
    ------
    ValueError
        If no threshold gives the precision. The message says what can be had.
    """
    demand = read_demand(cost, recall, precision, positive)
    model = snapshot(model)
    require_model(model, "with_threshold")
    find_positive(fit_of(model).classes, positive)
    if not scores_itself(model):
        _require_same_rows(model, X, y, sample_weight=sample_weight, groups=groups)
    set_threshold(model, estimate_any(model, X, y, sample_weight, groups, seed=0, permutes=False), demand)
    for warning in warnings_about_decision(model.decision_):
        warnings.warn(warning, stacklevel=2)
    return model


def _require_same_rows(model: Any, X: Any, y: Any, **given: Any) -> None:
    """Clones that learn other rows, or weigh them otherwise, have other probabilities than the model."""
    fit = fit_of(model)
    for name in fit.schema.fitted_with:
        if given[name] is None and not isinstance(fit, BaggedFit):
            raise ValueError(f"This model was fitted with {name}, which it does not keep. Pass that again.")
    if fit.schema.rows_mark and not is_training_table(model, read_later_table(model, X, y)):
        raise ValueError(
            "This is not the model's training table. A threshold is chosen on folds of that one."
        )
