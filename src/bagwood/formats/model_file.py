"""Save and load models. The file holds no pickle, so loading it runs no code."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwood.analysis.tuning import estimators as tuning
from bagwood.formats.archive import Archive, write_archive
from bagwood.models.adaboost import estimators as adaboost
from bagwood.models.bagging import estimators as bagging
from bagwood.models.boosting import estimators as gradient_boosting
from bagwood.models.forest import random_forest as forests
from bagwood.models.forest.quantile import QuantileForestRegressor
from bagwood.models.isolation import estimator as isolation_forest
from bagwood.models.snapshots import snapshot
from bagwood.models.tree import decision_tree as single_trees
from bagwood.models.tree import id3_c45 as multiway_trees
from bagwood.runtime.atomic_write import replacing
from bagwood.runtime.stored_checks import require

FORMAT_VERSION = 2

_CLASSES = {
    model_class.__name__: model_class
    for model_class in (
        adaboost.AdaBoostClassifier,
        adaboost.AdaBoostRegressor,
        bagging.BaggingClassifier,
        bagging.BaggingRegressor,
        isolation_forest.IsolationForest,
        forests.RandomForestClassifier,
        forests.RandomForestRegressor,
        forests.ExtraTreesClassifier,
        forests.ExtraTreesRegressor,
        multiway_trees.ID3Classifier,
        multiway_trees.C45Classifier,
        gradient_boosting.GradientBoostingClassifier,
        gradient_boosting.GradientBoostingRegressor,
        QuantileForestRegressor,
        single_trees.DecisionTreeClassifier,
        single_trees.DecisionTreeRegressor,
        tuning.TunedForestClassifier,
        tuning.TunedForestRegressor,
    )
}


def _why_not_stored(model: Any) -> str:
    name = type(model).__name__
    if hasattr(model, "support_"):
        return (
            "A model file holds a model, not a selector. Save its estimator_, which reads the kept columns."
        )
    if name == "ForestImputer":
        return "A ForestImputer keeps its training table, which a model file never holds. Use pickle."
    return (
        f"save takes one of bagwood's own estimators and then a path, but was given a {name}. For others, "
        "use pickle."
    )


def _estimator_to_json(model: Any) -> dict[str, Any]:
    """An estimator's class and arguments, without its fit."""
    name = type(model).__name__
    if _CLASSES.get(name) is not type(model):
        raise TypeError(_why_not_stored(model))
    model._check_arguments()
    arguments = {key: _argument_to_json(value) for key, value in model.get_params(deep=False).items()}
    return {"class": name, "arguments": arguments}


def _estimator_from_json(stored: dict[str, Any]) -> Any:
    require(stored["class"] in _CLASSES, f"it holds a {stored['class']!r}, which this release does not know")
    return _CLASSES[stored["class"]](
        **{key: _argument_from_json(value) for key, value in stored["arguments"].items()}
    )


def _argument_to_json(value: Any) -> Any:
    if hasattr(value, "fit"):
        if type(value) not in _CLASSES.values():
            raise TypeError(
                "A model file cannot hold members from another library, such as this "
                f"{type(value).__name__}. Use pickle."
            )
        return _estimator_to_json(value)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # The fit keeps the seed that it drew.
    if callable(value):
        return True  # A metric for `oob_score`. The fit keeps the score that it gave.
    if isinstance(value, Mapping):
        # JSON's keys are text, and classes need not be.
        return {"pairs": [_argument_to_json(pair) for pair in value.items()]}
    if hasattr(value, "__iter__") and not isinstance(value, str):
        return [_argument_to_json(item) for item in value]
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, str | int | float | None):
        raise TypeError(
            f"A model file cannot hold {value!r} in an argument. Give text or a number, or use pickle."
        )
    return plain


def _argument_from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return (
            _estimator_from_json(value)
            if "class" in value
            else dict(map(_argument_from_json, value["pairs"]))
        )
    return list(map(_argument_from_json, value)) if isinstance(value, list) else value


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that holds no pickle.

    Parameters
    ----------
    model : estimator
        Any of bagwood's fitted estimators but a selector, an imputer, or an ensemble of another
        library's models. Those raise `TypeError`, and can be pickled.
    path : str or path
        Where to write. If that fails, a file already there is left whole.
    """
    model = snapshot(model)
    estimator = _estimator_to_json(model)
    fit, arrays = model._to_state()
    header = {"format": "bagwood", "format_version": FORMAT_VERSION, **estimator, "fit": fit}
    with replacing(path) as file:
        write_archive(file, header, arrays, model.n_jobs)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    estimator
        The fitted model, with the same answers to the bit.

    Raises
    ------
    ValueError
        If the file is damaged, or is of a newer format.
    """
    with open(path, "rb") as file:
        try:
            archive = Archive(file)
            require(archive.header["format"] == "bagwood", "it is of another format")
            version = archive.header["format_version"]
            require(type(version) is int and version > 0, "it has no format version")
            if version <= FORMAT_VERSION:
                return _rebuild(archive)
        except MemoryError:
            raise
        # Stray bytes can make zipfile, zlib, json and NumPy raise nearly anything.
        except Exception as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(
                f"{os.fspath(path)} is damaged, or is not a bagwood model file: {cause}."
            ) from error
    raise ValueError(
        f"{os.fspath(path)} has format version {version}, which is newer than this bagwood reads "
        f"({FORMAT_VERSION}). Upgrade bagwood."
    )


def _rebuild(archive: Archive) -> Any:
    model = _estimator_from_json(archive.header)
    model._from_state(archive.header["fit"], archive)
    return model
