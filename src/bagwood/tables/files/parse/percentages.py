"""Keep 5 and 5% from being read a hundredfold apart when they mean the same."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.files.options import quoted
from bagwood.tables.files.parse.column_batches import any_by_column, stack
from bagwood.tables.parse_settings import Percent

_SIGNS = ["%", "\uff05"]
_FIRST_ROWS = 2000
_LARGEST_FRACTION = 3  # A column that goes beyond 300% does not hold fractions.


def with_signs(columns: Sequence[pl.Series]) -> list[pl.Series]:
    """The columns of text in which some of the first cells have a percent sign."""
    if not columns or not len(columns[0]):
        return []
    first_cells = [one.head(_FIRST_ROWS) for one in columns] if len(columns[0]) > _FIRST_ROWS else columns
    have_signs = any_by_column(_has_sign(stack(first_cells)), len(columns))
    return [column for column, has_signs in zip(columns, have_signs, strict=True) if has_signs]


def _has_sign(cells: pl.Series) -> pl.Series:
    return cells.str.contains_any(_SIGNS).fill_null(False)


def judge_signs(values: pl.Series, cells: pl.Series) -> Percent | None:
    """Numbers with no sign are percentages too, if that makes them more like those with one."""
    sizes = values.abs()
    has_sign = _has_sign(cells)
    signed = sizes.filter(has_sign & (sizes > 0)).to_numpy()
    bare = sizes.filter(~has_sign & (sizes > 0)).to_numpy()
    if not len(signed):
        return None
    if not len(bare):
        return "signed"
    is_hundredfold = np.median(bare) > 10 * np.median(signed) and bare.max() > 1
    return "implied" if is_hundredfold else "signed"


def as_fractions(values: pl.Series, cells: pl.Series) -> pl.Series:
    """The numbers, with a percent sign implied where a cell has none."""
    return values.zip_with(_has_sign(cells), values / 100)


def refuse_missing_sign(values: pl.Series, cells: pl.Series, ends: Sequence[float], rows: Array) -> None:
    """For a column whose training cells had signs, and lay between these `ends`."""
    largest = max(map(abs, ends))
    # A spreadsheet stores 70% as 0.7, so a number up to 1 must be very far out to be refused.
    limit = max(2 * largest, min(1, 10 * largest))
    is_suspect = (values.abs() > limit) & ~_has_sign(cells)
    if is_suspect.any():
        place = is_suspect.arg_true()[0]
        raise ValueError(
            f"Column {quoted(cells.name)} held percentages of up to {100 * largest:g}% in training, but row "
            f"{rows[place]} holds {quoted(cells[place].strip())} with no percent sign, which would be "
            f"{100 * values[place]:g}%. Write each number with its % sign, or as a fraction."
        )


def refuse_new_sign(cells: pl.Series, ends: Sequence[float], rows: Array) -> None:
    """For a column whose training cells had no signs, and lay between these `ends`."""
    largest = max(map(abs, ends))
    if largest > _LARGEST_FRACTION:
        place = _has_sign(cells).arg_true()[0]
        raise ValueError(
            f"Column {quoted(cells.name)} held numbers of up to {largest:g} with no percent sign in "
            f"training, but row {rows[place]} holds {quoted(cells[place].strip())}, which would be a "
            "hundredth of its number. Take the % signs off."
        )
