"""`to_onnx` and `to_treelite`: what is checked before either format's library is loaded."""

import importlib.util
import json
from typing import TYPE_CHECKING, Any

from bagwood.formats.export.legend import legend
from bagwood.models.access import fit_of, require_one_output
from bagwood.models.additive import Additive
from bagwood.models.base import Model
from bagwood.models.fit import Fit
from bagwood.models.snapshots import snapshot

if TYPE_CHECKING:
    import onnx
    import treelite


def to_onnx(model: Any) -> "onnx.ModelProto":
    """A fitted model as an ONNX graph in float64.

    It needs the package onnx: `pip install onnx`.

    Parameters
    ----------
    model : estimator
        A fitted forest, CART tree, bag of CART trees, gradient boosting model or blend, with one output.

    Returns
    -------
    onnx.ModelProto
        Its inputs are one for each column, by name, of shape (rows, 1): text for a category, seconds
        for a date or a duration, and else a number. A model fitted on an array of numbers takes one
        matrix, `X`. The outputs are `prediction`, and then a classifier's `probabilities`.
    """
    fit, additive = _exportable(model, "ONNX")
    if additive is None:
        from bagwood.formats.export.onnx_blend import build_blend_onnx

        return build_blend_onnx(fit)
    from bagwood.formats.export.onnx_model import build_onnx

    return build_onnx(fit, additive)


def to_treelite(model: Any) -> "treelite.Model":
    """A fitted model as a Treelite model in float64.

    It needs the package treelite: `pip install treelite`.

    Parameters
    ----------
    model : estimator
        As for `to_onnx`, but not a blend, a `TunedForestClassifier`, or one with `class_weight` on its
        probabilities.

    Returns
    -------
    treelite.Model
        It takes one matrix. Its `attributes` list the `columns`, their `kinds` and `levels`, and the
        `classes`. A level is passed as its index in its column's list, and a missing value as NaN.
    """
    fit, additive = _exportable(model, "Treelite")
    assert additive is not None
    from bagwood.formats.export.treelite_model import build_treelite

    return build_treelite(fit, additive)


def _exportable(model: object, format_name: str) -> tuple[Any, Additive | None]:
    """The fit, and its sum of trees. A blend has none, and only ONNX can hold it."""
    name = type(model).__name__
    package = format_name.lower()
    if not isinstance(model, Model):
        raise TypeError(f"to_{package} takes one of bagwood's estimators, not a {name}.")
    model = snapshot(model)
    require_one_output(model, f"export to {format_name}")
    fit = fit_of(model)
    additive = fit.additive()
    if additive is None and not (fit.is_blend and format_name == "ONNX"):
        hint = " Export its estimator_." if hasattr(model, "support_") else ""
        if fit.is_blend:
            hint = " A blend can be exported to ONNX."
        raise ValueError(
            f"This {name} cannot be exported to {format_name}. Forests, CART trees, bags of CART trees and "
            f"gradient boosting can.{hint}"
        )
    _refuse_invalid_text(fit, format_name)
    if importlib.util.find_spec(package) is None:
        raise ModuleNotFoundError(
            f"Export to {format_name} needs the package {package}. To add it, run: pip install {package}",
            name=package,
        )
    return fit, additive


def _refuse_invalid_text(fit: Fit, format_name: str) -> None:
    try:
        json.dumps(legend(fit), ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise ValueError(
            f"{format_name} holds text as UTF-8, but a name, level or class has {character!r}, which is not "
            "a character. Read the table in its right encoding, and fit again."
        ) from None
