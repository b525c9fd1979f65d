"""Rows of a table, with the cells of some columns taken from other rows."""

from typing import Any

import numpy as np

from bagwood.runtime.compiling import Array
from bagwood.tables.sources import Source


def graft(source: Source, rows: Array, donors: dict[int, Array]) -> Any:
    """A table in the source's own library and types. `donors` maps a column to the rows that fill it."""
    table = source.native
    if isinstance(table, np.ndarray):
        grafted = table[rows]
        for column, its_rows in donors.items():
            grafted[:, column] = table[its_rows, column]
        return grafted
    if hasattr(table, "iloc"):
        frame = table.take(rows).reset_index(drop=True)
        for column, its_rows in donors.items():
            frame.isetitem(column, table.iloc[its_rows, column].reset_index(drop=True))
        return frame
    return table[rows].with_columns(table.to_series(column)[its_rows] for column, its_rows in donors.items())
