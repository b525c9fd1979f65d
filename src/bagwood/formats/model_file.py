"""Save and load models. The file holds no pickle, so loading it runs no code."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwood.formats.archive import Archive, write_archive
from bagwood.models import forests, gradient_boosting, single_trees
from bagwood.runtime.writing import replacing
from bagwood.tables.stored import require

FORMAT_VERSION = 1

_CLASSES = {
    model_class.__name__: model_class
    for model_class in (
        forests.RandomForestClassifier,
        forests.RandomForestRegressor,
        forests.ExtraTreesClassifier,
        forests.ExtraTreesRegressor,
        gradient_boosting.GradientBoostingClassifier,
        gradient_boosting.GradientBoostingRegressor,
        single_trees.DecisionTreeClassifier,
        single_trees.DecisionTreeRegressor,
    )
}


def _argument_to_json(value: Any) -> Any:
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # The fit keeps the seed that it drew.
    if isinstance(value, Mapping):
        # JSON's keys are text, and classes need not be.
        return {"pairs": [_argument_to_json(pair) for pair in value.items()]}
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "__iter__") and not isinstance(value, str):
        return [_argument_to_json(item) for item in value]
    return value


def _argument_from_json(value: Any) -> Any:
    return dict(value["pairs"]) if isinstance(value, dict) else value


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file. If that fails, a file already there is left whole."""
    name = type(model).__name__
    if _CLASSES.get(name) is not type(model):
        raise TypeError(
            f"save takes one of bagwood's own estimators and then a path, but was given a {name}. For "
            "others, use pickle."
        )
    fit, arrays = model._to_state()
    model._check_arguments()
    arguments = {key: _argument_to_json(value) for key, value in model.get_params(deep=False).items()}
    header = {
        "format": "bagwood",
        "format_version": FORMAT_VERSION,
        "class": name,
        "arguments": arguments,
        "fit": fit,
    }
    with replacing(path) as file:
        write_archive(file, header, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. A damaged file, or a newer format, raises ValueError."""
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
    header = archive.header
    require(header["class"] in _CLASSES, f"it holds a {header['class']!r}, which this release does not know")
    model = _CLASSES[header["class"]](
        **{key: _argument_from_json(value) for key, value in header["arguments"].items()}
    )
    model._from_state(header["fit"], archive)
    return model
