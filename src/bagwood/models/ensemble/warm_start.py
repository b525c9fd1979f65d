"""`warm_start`: keep an ensemble's members, and add to them.

A member depends only on the seed and its number, so adding members gives what one larger fit would.
"""

import json
import warnings
from typing import Any

from bagwood.models.params.multi_output import Outputs
from bagwood.models.tree.fit import outputs_to_json
from bagwood.runtime.arrays import Array
from bagwood.tables.schema import Schema

MIXED = (
    "warm_start gave this model members from different rows, weights or bags, so it has no bags to "
    "regenerate and no out-of-bag figures. Fit it again with warm_start=False."
)


def earlier_fit(model: Any, stacklevel: int = 3) -> Any:
    """The record to add to, or None to start afresh."""
    if not (getattr(model, "warm_start", False) and model.__sklearn_is_fitted__()):
        return None
    if model.n_estimators < len(model):
        raise ValueError(
            f"n_estimators is {model.n_estimators}, but warm_start=True keeps the {len(model)} members that "
            "there are. Ask for more, or set warm_start=False."
        )
    if model.n_estimators == len(model):
        warnings.warn(
            "With warm_start=True and no more n_estimators than before, fit adds no member.",
            stacklevel=stacklevel,
        )
    return model._fitted


def require_same_form(earlier: Any, schema: Schema, classes: Array | None, outputs: Outputs | None) -> None:
    """Old members and new must read the same columns and levels, and answer in the same terms."""

    def form(schema: Schema, classes: Array | None, outputs: Outputs | None) -> dict[str, Any]:
        return {
            "columns or levels": (schema.names, schema.kinds, schema.levels),
            "classes": None if classes is None else classes.tolist(),
            "outputs, or outputs on another scale,": json.dumps(outputs_to_json(outputs)),
        }

    before = form(earlier.schema, earlier.classes, getattr(earlier, "outputs", None))
    for part, found in form(schema, classes, outputs).items():
        if found != before[part]:
            raise ValueError(
                f"warm_start=True cannot add members, since this table has other {part} than the last. "
                "Set warm_start=False."
            )
