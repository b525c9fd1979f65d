"""Choose the hundred years in which a column's two-digit years lie."""

import datetime

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.files.options import quoted
from bagwood.tables.parse_settings import USUAL_FIRST_YEAR

_DOUBTFUL_YEAR = 2036
_LONG_YEAR = r"^[^:]*[0-9]{4}"


def short_years(dates: pl.Series, cells: pl.Series) -> Array:
    """The distinct years, in order, that have two digits in the file, if their century is in doubt."""
    latest = dates.max()
    # Earlier years leave a third of the century free before 69, and so do not run across it.
    if not isinstance(latest, datetime.date) or latest.year < _DOUBTFUL_YEAR:
        return np.array([])
    return dates.filter(~cells.str.contains(_LONG_YEAR)).dt.year().drop_nulls().unique().sort().to_numpy()


def first_year(years: Array) -> int:
    """From years as usually read. If they run across 68 and 69, the cut moves to their widest gap."""
    gaps = np.diff(years)
    usual_gap = years[0] + 100 - years[-1]
    if not len(gaps) or gaps.max() < 3 * usual_gap:
        return USUAL_FIRST_YEAR
    earliest = 1900 + years[gaps.argmax() + 1] % 100
    return int(earliest - gaps.max() // 2)


def notice(name: str, years: Array, first: int) -> str:
    read = first + (years - first) % 100
    return (
        f"Read the two-digit years in {quoted(name)} as {read.min()} to {read.max()}. For others, give "
        "--first-year."
    )
