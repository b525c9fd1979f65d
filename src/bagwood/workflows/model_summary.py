"""What a fitted model is, in plain values."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from bagwood.models.bagging.estimators import Bagging
from bagwood.tables.parse_settings import Reading
from bagwood.workflows.score_file import error_at_fit

_TASKS = {"classification": is_classifier, "regression": is_regressor, "outliers": is_outlier_detector}


def task_of(model: Any) -> str | None:
    return next((task for task, applies in _TASKS.items() if applies(model)), None)


def count_members(model: Any) -> int | None:
    """Its trees, other members or rounds. Boosting may stop before it has as many as were asked for."""
    if hasattr(model, "n_iter_"):
        return model.n_iter_
    ensemble = getattr(model, "forest_", model)
    return len(ensemble.estimators_) if hasattr(ensemble, "estimators_") else None


def impurity_importance(model: Any) -> dict[str, float]:
    """By feature, its share of the decrease in impurity in training. Empty if some member is not a tree."""
    parts = model.estimators_ if isinstance(model, Bagging) else [model]
    if not all(hasattr(type(part), "feature_importances_") for part in parts):
        return {}
    total = np.sum([part.feature_importances_ for part in parts], axis=0)
    return dict(zip(model._fitted.schema.display_names, (total / (total.sum() or 1.0)).tolist(), strict=True))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return " ".join(repr(value).split()) if hasattr(value, "fit") else value


def describe_model(model: Any) -> dict[str, Any]:
    schema, classes = model._fitted.schema, getattr(model, "classes_", None)
    reading, kinds = schema.reading or Reading(), dict(zip(schema.display_names, schema.kinds, strict=True))
    defaults = type(model)().get_params(deep=False)
    settings = {
        name: value
        for name, value in _plain(model.get_params(deep=False)).items()
        if value != _plain(defaults[name])
    }
    return {
        "model": type(model).__name__,
        "task": task_of(model),
        "target": reading.target,
        "classes": _plain(classes),
        "members": count_members(model),
        "features": list(kinds),
        "categorical": [name for name, kind in kinds.items() if kind == "category"],
        "kinds": kinds,
        "dropped": reading.dropped,
        "settings": _plain(settings | getattr(model, "best_params_", {})),
        "error": error_at_fit(model),
    }
