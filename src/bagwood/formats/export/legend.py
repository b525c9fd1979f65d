"""What an exported model says of its own inputs and outputs."""

from typing import Any

import numpy as np

from bagwood.runtime.compiling import Array
from bagwood.tables.schema import Schema


def plain_classes(classes: Array) -> Array:
    """The classes as numbers or truth values if they all are, and else as text."""
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    return labels if labels.dtype.kind in "biuf" else classes.astype(str)


def legend(schema: Schema, classes: Array | None) -> dict[str, Any]:
    names = schema.display_names
    return {
        "columns": names,
        "kinds": schema.kinds,
        "levels": {names[column]: levels for column, levels in schema.levels.items()},
    } | ({} if classes is None else {"classes": plain_classes(classes).tolist()})
