"""The settings that a tuned forest tries: the user's grid, or one that suits the table."""

import math
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from bagwood.models.access import check_model
from bagwood.models.forest.base import BaseForest
from bagwood.models.forest.random_forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from bagwood.models.params.constraints import ARGUMENTS, check_argument
from bagwood.models.params.resolve import count_features
from bagwood.tables.training.table import TrainingTable

Setting = dict[str, Any]

TUNABLE = (
    "splitter",
    "max_features",
    "min_samples_leaf",
    "min_samples_split",
    "min_weight_fraction_leaf",
    "max_depth",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
    "max_samples",
    "criterion",
    "feature_sampling",
)
_CLASSIFIERS = {"best": RandomForestClassifier, "random": ExtraTreesClassifier}
_REGRESSORS = {"best": RandomForestRegressor, "random": ExtraTreesRegressor}
# Multiples of the default `max_features`. Random cuts are weaker, so they get more features to choose from.
_FEATURE_FACTORS = {"best": (0.5, 1, 2, 3), "random": (1, 2, 4)}
_LEAF_SIZES = (1, 4, 16)
_FEWEST_LEAVES = 20  # A leaf size is tried only if the table has the rows for this many.


def new_forest(setting: Setting, has_classes: bool, **arguments: Any) -> BaseForest:
    """Raises an error if no forest takes the setting."""
    forest_class = (_CLASSIFIERS if has_classes else _REGRESSORS)[setting["splitter"]]
    growth_arguments = {name: value for name, value in setting.items() if name != "splitter"}
    forest = forest_class(**growth_arguments, **arguments)
    check_model(forest)
    return forest


def default_max_features(table: TrainingTable) -> int:
    return count_features("sqrt" if table.n_classes else "third", table.values.shape[1])


def list_settings(param_grid: Any, table: TrainingTable) -> list[Setting]:
    """Every setting of the grid, each with a `splitter`, `max_features` and `min_samples_leaf`."""
    if param_grid is None:
        return _default_settings(table)
    defaults = {"splitter": "best", "max_features": default_max_features(table), "min_samples_leaf": 1}
    settings = [defaults | setting for setting in _expand_grid(param_grid)]
    if not settings:
        raise ValueError("param_grid holds no setting.")
    for setting in settings:
        if unknown := setting.keys() - TUNABLE:
            raise ValueError(f"param_grid names {unknown.pop()!r}, but may name only {', '.join(TUNABLE)}.")
        check_argument("splitter", setting["splitter"], ARGUMENTS["splitter"])
        new_forest(setting, has_classes=table.n_classes > 0)
    return settings


def _expand_grid(param_grid: Any) -> list[Setting]:
    if isinstance(param_grid, str):  # scikit-learn would take it as a list of letters.
        raise ValueError(f"param_grid must map arguments to lists of values, but is {param_grid!r}.")
    try:
        settings = list(ParameterGrid(param_grid))
    except (TypeError, ValueError) as error:
        raise ValueError(f"param_grid must map arguments to lists of values. {error}") from error
    # A model file stores the settings as JSON, which has no NumPy scalars.
    return [
        {name: value.item() if isinstance(value, np.generic) else value for name, value in setting.items()}
        for setting in settings
    ]


def _default_settings(table: TrainingTable) -> list[Setting]:
    n_rows, n_features = table.values.shape
    default = default_max_features(table)
    leaf_sizes = [size for size in _LEAF_SIZES if size == 1 or _FEWEST_LEAVES * size <= n_rows]
    return [
        {"splitter": splitter, "max_features": max_features, "min_samples_leaf": leaf_size}
        for splitter, factors in _FEATURE_FACTORS.items()
        for max_features in sorted({min(math.ceil(default * factor), n_features) for factor in factors})
        for leaf_size in leaf_sizes
    ]
