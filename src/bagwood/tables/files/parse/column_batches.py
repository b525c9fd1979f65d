"""Columns end to end. One call on the stack costs far less than a call for each column of a wide table."""

from collections.abc import Sequence

import numpy as np
import polars as pl

_LONG_COLUMN = 10_000  # From this many rows, working on the cells costs more than the calls do.


def stack(columns: Sequence[pl.Series]) -> pl.Series:
    return pl.concat(columns, rechunk=len(columns[0]) < _LONG_COLUMN).alias("cell")


def unstack(cells: pl.Series, like: Sequence[pl.Series]) -> list[pl.Series]:
    n_rows = len(like[0])
    return [cells.slice(place * n_rows, n_rows).alias(column.name) for place, column in enumerate(like)]


def as_floats(columns: Sequence[pl.Series]) -> pl.Series:
    """The stack of some columns of text as numbers, and null where a cell is no number."""
    if len(columns[0]) < _LONG_COLUMN:
        return stack(columns).cast(pl.Float64, strict=False)
    # A frame's columns are cast on threads.
    return stack(pl.DataFrame(columns).cast(pl.Float64, strict=False).get_columns())


def any_by_column(mask: pl.Series, n_columns: int) -> list[bool]:
    """For a stack of truth values, whether each column has a true one."""
    by_column = mask.fill_null(False).to_numpy().reshape(n_columns, len(mask) // n_columns)
    return np.asarray(by_column.any(axis=1)).tolist()


def distinct(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """As `count_cells`, without the counts, which makes it quicker on long columns."""
    if len(columns[0]) < _LONG_COLUMN:
        return _with_column_places(columns).unique().drop_nulls()
    lists = pl.DataFrame(columns).select(pl.all().unique().implode()).get_columns()
    return stack(lists).to_frame().with_row_index("column").explode("cell").drop_nulls()


def _with_column_places(columns: Sequence[pl.Series]) -> pl.DataFrame:
    places = np.repeat(np.arange(len(columns), dtype=np.int32), len(columns[0]))
    return pl.DataFrame({"column": places, "cell": stack(columns)})


def count_cells(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """A row for each distinct cell of each column: the `column`'s place, the `cell`, and its `count`."""
    return _with_column_places(columns).drop_nulls().group_by("column", "cell").len("count")
