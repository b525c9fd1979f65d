"""Tell whether a target is classes or a quantity, where the user has not said."""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.tables.columns import refuse_name
from bagwood.tables.values import as_number, kind_of

MOST_NUMBERED_CLASSES = 10


def are_numbered_classes(numbers: Array) -> bool:
    """Whether numbers are a few whole ones, with two rows or more to a value on average."""
    max_classes = min(MOST_NUMBERED_CLASSES, max(2, len(numbers) // 2))
    are_whole = bool((numbers == np.floor(numbers)).all())
    return are_whole and len(np.unique(numbers)) <= max_classes


def holds_classes(y: Any) -> bool:
    """Whether a column of any library holds labels, or numbers that `are_numbered_classes`."""
    from bagwood.tables.sources import open_table  # It loads Numba, which reading a file can spare.

    refuse_name(y, "y")
    source = open_table(y, one_column=True)
    kind = source.kinds()[0]
    if kind == "number":
        return are_numbered_classes(source.numbers([0])[:, 0])
    codes, values = source.distinct(0)
    if kind == "category" or any(kind_of(value) != "number" for value in values):
        return True
    return are_numbered_classes(np.array([*map(as_number, values), np.nan])[codes])
