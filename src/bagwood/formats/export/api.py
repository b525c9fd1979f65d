"""`to_onnx` and `to_treelite`: what is checked before either format's library is loaded."""

import importlib.util
import json
from typing import TYPE_CHECKING, Any

from bagwood.formats.export.legend import legend
from bagwood.models.additive import Additive, as_additive
from bagwood.models.base import Model
from bagwood.models.snapshots import snapshot

if TYPE_CHECKING:
    import onnx
    import treelite


def to_onnx(model: Any) -> "onnx.ModelProto":
    """A fitted model as an ONNX graph in float64.

    It needs the extra `bagwood[onnx]`. To add it, run `pip install onnx`.

    Parameters
    ----------
    model : estimator
        A fitted forest, CART tree, bag of CART trees or gradient boosting model, with one output.

    Returns
    -------
    onnx.ModelProto
        Its inputs are one for each column, by name, of shape (rows, 1): text for a category, seconds
        for a date or a duration, and else a number. A model fitted on an array of numbers takes one
        matrix, `X`. The outputs are `prediction`, and then a classifier's `probabilities`.
    """
    model = snapshot(model)
    additive = _exportable(model, "ONNX")
    from bagwood.formats.export.onnx_model import build_onnx

    return build_onnx(additive, model._fitted.schema, model._fitted.classes)


def to_treelite(model: Any) -> "treelite.Model":
    """A fitted model as a Treelite model in float64.

    It needs the extra `bagwood[treelite]`. To add it, run `pip install treelite`.

    Parameters
    ----------
    model : estimator
        As for `to_onnx`, but not one with `class_weight` on its shares, nor a `TunedForestClassifier`.

    Returns
    -------
    treelite.Model
        It takes one matrix. Its `attributes` list the `columns`, their `kinds` and `levels`, and the
        `classes`. A level is passed as its place in its column's list, from 0, and a gap as NaN.
    """
    model = snapshot(model)
    additive = _exportable(model, "Treelite")
    from bagwood.formats.export.treelite_model import build_treelite

    return build_treelite(additive, model._fitted.schema, model._fitted.classes)


def _exportable(model: Any, format_name: str) -> Additive:
    name, extra = type(model).__name__, format_name.lower()
    if not isinstance(model, Model):
        raise TypeError(f"to_{extra} takes one of bagwood's estimators, not a {name}.")
    model._require_one_output(f"export to {format_name}")
    additive = as_additive(model)
    if additive is None:
        is_selector = hasattr(model, "support_")
        hint = " Export its estimator_." if is_selector else ""
        raise ValueError(
            f"This {name} cannot be exported to {format_name}. Forests, CART trees, bags of CART trees and "
            f"gradient boosting can.{hint}"
        )
    _refuse_broken_text(model, format_name)
    if importlib.util.find_spec(extra) is None:
        raise ModuleNotFoundError(
            f"Export to {format_name} needs the extra bagwood[{extra}]. To add it, run: pip install {extra}",
            name=extra,
        )
    return additive


def _refuse_broken_text(model: Model, format_name: str) -> None:
    try:
        json.dumps(legend(model._fitted.schema, model._fitted.classes), ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{format_name} holds text as UTF-8, but a name, level or class has "
            f"{error.object[error.start]!r}, "
            "which is not a character. Read the table in its right encoding, and fit again."
        ) from None
