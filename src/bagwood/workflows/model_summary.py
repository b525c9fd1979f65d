"""What a fitted model is, in plain values."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_outlier_detector, is_regressor

from bagwood.models.access import fit_of, member_templates, predicts_survival
from bagwood.models.bagging.fit import BaggingFit
from bagwood.models.base import Classifier, Model
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.models.forest.tuned_fit import TunedFit
from bagwood.models.params.monotonic import shared_directions
from bagwood.workflows.score_file import error_at_fit
from bagwood.workflows.training_file import reading_of

_TASKS = {
    "classification": is_classifier,
    "regression": is_regressor,
    "survival": predicts_survival,
    "outliers": is_outlier_detector,
}


def task_of(model: Model[Any]) -> str | None:
    return next((task for task, applies in _TASKS.items() if applies(model)), None)


def count_members(model: Model[Any]) -> int | None:
    """Its trees, other members or rounds. Boosting may stop before it has as many as were asked for."""
    fit = fit_of(model)
    if isinstance(fit, BaggedFit):
        return fit.n_members
    if fit.is_blend:
        return sum(member.weight > 0 for member in fit.members)
    # A command on a forest need not wait for these to load.
    from bagwood.models.adaboost.fit import AdaBoostFit
    from bagwood.models.boosting.fit import BoostingFit
    from bagwood.models.isolation.fit import IsolationFit

    if isinstance(fit, BoostingFit):
        return fit.n_rounds
    return fit.n_members if isinstance(fit, AdaBoostFit | IsolationFit) else None


def count_partitions(model: Model[Any]) -> int:
    """The partitions into which a fit on Dask shuffled its rows."""
    return fit_of(model).bag_plan.n_partitions


def impurity_importance(model: Model[Any]) -> dict[str, float]:
    """By feature, its fraction of the decrease in impurity. Empty if some member is not a tree."""
    fit = fit_of(model)
    parts = fit.estimators() if isinstance(fit, BaggingFit) else [model]
    # A bag's members may be another library's.
    if not all(hasattr(type(part), "feature_importances_") for part in parts):
        return {}
    totals = np.sum([part.feature_importances_ for part in parts], axis=0)
    fractions = totals / (totals.sum() or 1.0)
    return dict(zip(fit.schema.display_names, fractions.tolist(), strict=True))


def describe_constraints(model: Model[Any]) -> dict[str, Any]:
    """The columns with which the prediction only rises, and only falls; and the class that this refers to."""
    fit = fit_of(model)
    directions = shared_directions(member_templates(model) or [model], fit.schema)
    names = fit.schema.display_names
    refers_to_a_class = directions.any() and fit.classes is not None
    return {
        "increasing": [names[column] for column in np.flatnonzero(directions > 0)],
        "decreasing": [names[column] for column in np.flatnonzero(directions < 0)],
        "constrained_class": _plain(fit.classes)[-1] if refers_to_a_class else None,
    }


def describe_model(model: Model[Any]) -> dict[str, Any]:
    schema = fit_of(model).schema
    reading = reading_of(model)
    kinds = dict(zip(schema.display_names, schema.kinds, strict=True))
    return {
        "model": type(model).__name__,
        "task": task_of(model),
        "target": reading.target,
        "event": reading.event,
        "classes": _plain(model.classes_) if isinstance(model, Classifier) else None,
        "members": count_members(model),
        "features": list(kinds),
        "categorical": [name for name, kind in kinds.items() if kind == "category"],
        "kinds": kinds,
        "dropped": reading.dropped,
        "settings": _settings(model),
        **describe_constraints(model),
        "error": error_at_fit(model),
    }


def _settings(model: Model[Any]) -> dict[str, Any]:
    """The arguments that differ from their defaults, and those that tuning chose."""
    defaults = _plain(type(model)().get_params(deep=False))
    given = _plain(model.get_params(deep=False))
    settings = {name: value for name, value in given.items() if value != defaults[name]}
    fit = fit_of(model)
    return settings | _plain(fit.best) if isinstance(fit, TunedFit) else settings


def _plain(value: Any) -> Any:
    """With arrays and tuples as lists, and each estimator as one line of text."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, BaseEstimator):
        return " ".join(repr(value).split())
    return value
