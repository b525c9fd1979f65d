"""Choose the hundred years in which a column's two-digit years lie."""

import datetime

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import argument
from bagwood.tables.files.options import quoted
from bagwood.tables.parse_settings import USUAL_FIRST_YEAR

# Two-digit years are usually read as 1969 to 2068. If all come before this, a third of that span is unused,
# so they are unlikely to run across its end.
_FIRST_AMBIGUOUS_YEAR = 2036
_LONG_YEAR = r"^[^:]*[0-9]{4}"


def short_years(dates: pl.Series, cells: pl.Series) -> Array:
    """The distinct years, in order, that have two digits in the file, if their century is unclear."""
    latest = dates.max()
    if not isinstance(latest, datetime.date) or latest.year < _FIRST_AMBIGUOUS_YEAR:
        return np.array([])
    return dates.filter(~cells.str.contains(_LONG_YEAR)).dt.year().drop_nulls().unique().sort().to_numpy()


def first_year(years: Array) -> int:
    """From years as usually read. If they run across 68 and 69, the century starts in their widest break."""
    steps = np.diff(years)
    usual_break = years[0] + 100 - years[-1]
    if not len(steps) or steps.max() < 3 * usual_break:
        return USUAL_FIRST_YEAR
    earliest = 1900 + years[steps.argmax() + 1] % 100
    return int(earliest - steps.max() // 2)


def notice(name: str, years: Array, first: int) -> str:
    read = first + (years - first) % 100
    finding = f"Read the two-digit years in {quoted(name)} as {read.min()} to {read.max()}."
    return f"{finding} For others, give " + argument("first_year") + "."
