"""Find the columns that a model should not learn from, and the values that look like codes for a gap."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import cast

import numpy as np
import polars as pl

from bagwood.runtime.compiling import Array
from bagwood.tables.files.converting import is_single
from bagwood.tables.files.options import listed

ROW_NUMBER = "a row number"
# Where pandas and Dask store a frame's unnamed index.
STORED_INDEXES = "__index_level_", "__null_dask_index__"
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|key|no|nr|number|index|idx)\.?$|^id[\W_]|^(row|#|unnamed: 0|column 1)$)"
    r"|[a-z](Id|ID|No|Number|Key)$|编号|序号"
)
_FEWEST_ROWS = 5
_NEARLY_ALL = 0.9
_WORDS_IN_FREE_TEXT = 5
_YEARS = range(1800, 2200)
_LOW_CODE, _HIGH_CODE = re.compile(r"-(9+(\.9+)?|[1-9]00+|(7|8)\3+|32768)"), re.compile(r"99+(\.9+)?")


def reason_to_drop(column: pl.Series, with_all_rows: pl.Series) -> str | None:
    """`with_all_rows` has those without a target too, so that a row number has no holes."""
    dtype, n_gaps = column.dtype, column.null_count()
    if n_gaps == len(column):
        return "empty"
    if column.name.startswith(STORED_INDEXES):
        return "a frame's index"
    if not is_single(dtype):
        return "not single values"
    # One value beside gaps still tells rows apart.
    if not n_gaps and column.min() == column.max():
        return "constant"
    if len(column) < _FEWEST_ROWS:
        return None
    if dtype == pl.String:
        return _reason_to_drop_text(column.drop_nulls(), len(column))
    return _reason_to_drop_whole(with_all_rows) if dtype.is_integer() else None


def _reason_to_drop_text(text: pl.Series, n_rows: int) -> str | None:
    share = text.n_unique() / len(text)
    if share > 0.5 and len(text) >= _FEWEST_ROWS:
        n_words = text.head(1000).str.count_matches(r"\p{Han}{2}|[^\s\p{Han}]+").to_numpy().mean()
        if n_words >= _WORDS_IN_FREE_TEXT:
            return "free text"
    return "an identifier" if share > _NEARLY_ALL and 2 * len(text) > n_rows else None


def _reason_to_drop_whole(column: pl.Series) -> str | None:
    """A quantity may differ in every row too, so it takes an unbroken run or a telling name."""
    low, high, is_named = cast(int, column.min()), cast(int, column.max()), _ID_NAME.search(column.name)
    if not column.null_count() and high - low == len(column) - 1:
        is_long = len(column) >= 10 and not (low in _YEARS and high in _YEARS)
        if (is_named or is_long) and column.n_unique() == len(column):
            return ROW_NUMBER
    return "an identifier" if is_named and column.n_unique() > _NEARLY_ALL * len(column) else None


def warn_of_codes(columns: Iterable[pl.Series]) -> list[str]:
    """A warning for each round value that stands apart at one end of some columns, as -200 or 9999 does."""
    names = defaultdict(list)
    for column in columns:
        if column.dtype.is_numeric() and column.null_count() < len(column):
            for end, pattern in (column.min(), _LOW_CODE), (column.max(), _HIGH_CODE):
                code = format(end, ".7g")
                if pattern.fullmatch(code) and _stands_apart(
                    column.drop_nulls().cast(pl.Float64).to_numpy(), code
                ):
                    names[code].append(column.name)
    return [
        f"The value {code} stands apart in {listed(found)}, and may be a code for missing. If so, add --na "
        f"{code}."
        for code, found in names.items()
    ]


def _stands_apart(values: Array, code: str) -> bool:
    end = values.min() if code.startswith("-") else values.max()
    rest = values[values != end]
    if len(np.unique(rest[:1000])) < 3:
        return False
    gap, spread, is_repeated = np.abs(rest - end).min(), np.ptp(rest), len(values) - len(rest) > 1
    return bool(gap > 3 * spread or (is_repeated and (gap > spread or end < 0 <= rest.min())))
