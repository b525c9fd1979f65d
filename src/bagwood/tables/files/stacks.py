"""Columns end to end. One call on the stack costs far less than a call for each column of a wide table."""

from collections.abc import Sequence

import numpy as np
import polars as pl


def stack(columns: Sequence[pl.Series]) -> pl.Series:
    return pl.concat(columns, rechunk=len(columns[0]) < 10_000).alias("cell")


def unstack(cells: pl.Series, like: Sequence[pl.Series]) -> list[pl.Series]:
    n_rows = len(like[0])
    return [cells.slice(place * n_rows, n_rows).alias(column.name) for place, column in enumerate(like)]


def any_by_column(marks: pl.Series, n_columns: int) -> list[bool]:
    """For a stack of truth values, whether each column has a true one."""
    by_column = marks.fill_null(False).to_numpy().reshape(n_columns, len(marks) // n_columns)
    return np.asarray(by_column.any(axis=1)).tolist()


def tally(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Each `column`'s place, with each `cell` that it holds and the `count` of them."""
    places = np.repeat(np.arange(len(columns), dtype=np.int32), len(columns[0]))
    cells = pl.DataFrame({"column": places, "cell": stack(columns)})
    return cells.drop_nulls().group_by("column", "cell").len("count")
