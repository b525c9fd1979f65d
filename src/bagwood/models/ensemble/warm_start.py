"""`warm_start`: keep an ensemble's members, and add to them.

A member depends only on the seed and its number, so adding members gives what one larger fit would.
"""

import warnings
from typing import Any

import numpy as np

from bagwood.models.access import fit_of
from bagwood.models.fit import Fit

MIXED = (
    "warm_start gave this model members from different rows, weights or bags, so it has no bags to "
    "regenerate and no out-of-bag figures. Fit it again with warm_start=False."
)


def earlier_fit(model: Any) -> Any:
    """The record to which a model with checked arguments adds, or None if it starts afresh."""
    if not (model.warm_start and model.__sklearn_is_fitted__()):
        return None
    earlier = fit_of(model)
    if model.n_estimators < earlier.n_members:
        raise ValueError(
            f"n_estimators is {model.n_estimators}, but warm_start=True keeps the {earlier.n_members} "
            "members that there are. Ask for more, or set warm_start=False."
        )
    if model.n_estimators == earlier.n_members:
        warnings.warn(
            "With warm_start=True and no more n_estimators than before, fit adds no member.", stacklevel=3
        )
    return earlier


def is_same_plan(one: Any, other: Any) -> bool:
    """Compare two plans of the rows that members draw. Some of their fields are arrays."""
    return all(map(np.array_equal, vars(one).values(), vars(other).values()))


def require_same_form(earlier: Fit, later: Fit) -> None:
    """Old members and new must read the same columns and levels, and predict in the same terms."""
    before = _form(earlier)
    for part, found in _form(later).items():
        if found != before[part]:
            raise ValueError(
                f"warm_start=True cannot add members, since this table has other {part} than the last. "
                "Set warm_start=False."
            )


def _form(fit: Fit) -> dict[str, Any]:
    schema = fit.schema
    outputs = fit.outputs
    output_classes = outputs and [classes.tolist() for classes in outputs.classes or []]
    return {
        "columns or levels": (schema.names, schema.kinds, schema.levels),
        "classes": None if fit.classes is None else fit.classes.tolist(),
        "outputs, or outputs on another scale,": outputs and (outputs.count, outputs.scale, output_classes),
    }
