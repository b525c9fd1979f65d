"""An estimator's class and arguments as JSON, for a model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwood import _public_class
from bagwood.models.access import check_model
from bagwood.models.base import Model
from bagwood.models.state import Header
from bagwood.runtime.stored_checks import require


def is_public_model(model: Any) -> bool:
    """A subclass does not count: a file could not say what it adds."""
    return isinstance(model, Model) and _public_class(type(model).__name__) is type(model)


def estimator_to_json(model: Model[Any]) -> Header:
    """Without its fit."""
    check_model(model)
    arguments = {name: _argument_to_json(value) for name, value in model.get_params(deep=False).items()}
    return {"class": type(model).__name__, "arguments": arguments}


def estimator_from_json(stored: Header) -> Model[Any]:
    model_class: Any = _public_class(stored["class"])
    is_known = model_class is not None and issubclass(model_class, Model)
    require(is_known, f"it holds a {stored['class']!r}, which this release does not know")
    model = model_class(**{name: _argument_from_json(value) for name, value in stored["arguments"].items()})
    check_model(model)
    return model


def _argument_to_json(value: Any) -> Any:
    if hasattr(value, "fit"):
        if not is_public_model(value):
            raise TypeError(
                "A model file cannot hold members from another library, such as this "
                f"{type(value).__name__}. Use pickle."
            )
        return estimator_to_json(value)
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
    if isinstance(value, list):
        return list(map(_argument_from_json, value))
    if not isinstance(value, dict):
        return value
    if "class" in value:
        return estimator_from_json(value)
    return dict(map(_argument_from_json, value["pairs"]))
