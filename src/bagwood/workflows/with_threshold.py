"""`with_threshold`. The choice itself is in `analysis/evaluation/threshold.py`."""

import warnings
from typing import Any

from bagwood.analysis.evaluation.threshold import find_positive, read_demand
from bagwood.analysis.evaluation.warnings import warnings_about_decision
from bagwood.analysis.explain.checks import require_model
from bagwood.models.access import fit_of
from bagwood.models.snapshots import snapshot
from bagwood.workflows.assess import estimate_any, set_threshold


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
    set_threshold(model, estimate_any(model, X, y, sample_weight, groups, seed=0, permutes=False), demand)
    for warning in warnings_about_decision(model.decision_):
        warnings.warn(warning, stacklevel=2)
    return model
