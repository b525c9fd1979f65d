"""Numbers that are typed with their unit, such as 40.3 mm."""

import re
from collections.abc import Sequence

import polars as pl

from bagwood.tables.files.parse.cells import is_missing

_MEASURE = re.compile(r"[-+]?\d[\d.,]*\s?([^\W\d_][^\d\s]{0,7}|°[CF]?)")
# With only a few values, such as 2a and 3a, the column may well hold labels.
_FEWEST_VALUES = 10
_FIRST_ROWS = 50


def shared_unit(column: pl.Series, na: Sequence[str]) -> str | None:
    """The unit, if every cell that is not missing is a number followed by that same one."""
    if not any(_MEASURE.fullmatch(cell.strip()) for cell in column.head(_FIRST_ROWS).to_list() if cell):
        return None
    cells = column.drop_nulls().unique().str.strip_chars()
    cells = cells.filter(~is_missing(cells.str.to_lowercase(), na))
    units = set()
    for cell in cells:
        found = _MEASURE.fullmatch(cell)
        units.add(found[1] if found else None)
        if len(units) > 1:
            return None
    return units.pop() if len(cells) > _FEWEST_VALUES else None


def without_unit(column: pl.Series, unit: str | None) -> pl.Series:
    if unit is None:
        return column
    return column.str.replace(rf"(\d)\s?{pl.escape_regex(unit)}\s*$", "${1}")
