"""What an exported model says of its own inputs and outputs."""

import sys
from typing import Any

import numpy as np

from bagwood.models.fit import Fit
from bagwood.runtime.arrays import Array
from bagwood.tables.values import Level


def plain_classes(classes: Array) -> Array:
    """The classes as numbers or Booleans if they all are, and else as text."""
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    return labels if labels.dtype.kind in "biuf" else classes.astype(str)


def _level_for_json(level: Level) -> Level:
    """JSON has no infinity, and its readers take no number beyond float64."""
    return level if isinstance(level, str) or abs(level) <= sys.float_info.max else str(level)


def legend(fit: Fit) -> dict[str, Any]:
    schema = fit.schema
    names = schema.display_names
    content: dict[str, Any] = {
        "columns": names,
        "kinds": schema.kinds,
        "levels": {
            names[column]: list(map(_level_for_json, levels)) for column, levels in schema.levels.items()
        },
    }
    if fit.classes is not None:
        content["classes"] = classes = plain_classes(fit.classes).tolist()
        if fit.decision is not None:
            content |= {"positive": classes[fit.decision.position], "threshold": fit.decision.threshold}
    return content
