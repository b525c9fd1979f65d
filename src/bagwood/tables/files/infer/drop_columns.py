"""Find the columns that a model should not learn from, and the values that look like codes for a gap."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import cast

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.files.infer.telephones import are_telephone_numbers
from bagwood.tables.files.options import Notes, listed, quoted
from bagwood.tables.files.parse.columns import is_single

ROW_NUMBER = "a row number"
# Where pandas and Dask store a frame's unnamed index.
STORED_INDEXES = "__index_level_", "__null_dask_index__"
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|key|no|nr|number|index|idx)\.?$|^id[\W_]|^(row|#|unnamed: 0|column 1)$)"
    r"|[a-z](Id|ID|No|Number|Key)$|编号|序号"
)
_FEWEST_ROWS = 5
_FIRST_CELLS = 200
_NEARLY_ALL = 0.9
# Text that differs in more than this share of its rows tells only who each row is.
_SHARE_FOR_TEXT, _SHARE_FOR_NAMES, _ROWS_TO_TRUST_A_SHARE = 0.8, 2 / 3, 50
_PERSONS_NAME = r"^\p{Lu}[\p{L}'.-]+,?(?: \p{L}[\p{L}'.-]*){1,3}$"
_UNREADABLE = "not read as numbers or dates"
_READABLE = "plain numbers, or as dates such as 2024-01-31"
# A plain number, or a code such as C00417, INV-2024-17 or a hexadecimal key.
_CODE = re.compile(r"[-+]?[\d.,]+|[A-Za-z#][\w#/-]*|[\dA-Fa-f-]{16,}")
_SHARE_OF_DIGITS = 0.4
_SOME_CELLS, _MOST_CELLS = 0.1, 0.5
_MANY_LEVELS = 20
_WORDS_IN_FREE_TEXT = 5
_YEARS = range(1800, 2200)
_LOW_CODE, _HIGH_CODE = re.compile(r"-(9+(\.9+)?|[1-9]00+|(7|8)\3+|32768)"), re.compile(r"99+(\.9+)?")


def screen(
    features: Mapping[str, pl.Series],
    with_all_rows: Mapping[str, pl.Series],
    cells: pl.DataFrame,
    named: Collection[str],
    notes: Notes,
) -> dict[str, str]:
    """The features to drop, and why. `cells` are as the file has them, and the `named` features stay."""
    written = {column.name: column for column in cells}
    judged = {name: column for name, column in features.items() if name not in named}
    found = {name: _reason_to_drop(one, with_all_rows[name], written[name]) for name, one in judged.items()}
    reasons = {name: reason for name, reason in found.items() if reason}
    if len(features) == 1 and ROW_NUMBER in reasons.values():
        return {}  # A table of only x and y means x to be used.
    by_reason = defaultdict(list)
    for name, reason in reasons.items():
        by_reason[reason].append(name)
    for name in by_reason.pop(_UNREADABLE, []):
        notes.notices.append(
            f"Dropped {quoted(name)}: cells such as {quoted(_odd_cell(judged[name]))} are {_UNREADABLE}. "
            f"Write them as {_READABLE}, or give --categorical."
        )
    notes.notices += [f"Dropped {listed(names, 10)}: {reason}." for reason, names in by_reason.items()]
    if by_reason.keys() - {"empty", "constant", "not single values"}:
        notes.notices.append("To keep a dropped column, name it in --categorical or --numeric.")
    notes.notices += [
        f"Column {quoted(name)} is read as categories, since cells such as {quoted(_odd_cell(column))} are "
        f"{_UNREADABLE}. If they are meant as such, write them as {_READABLE}."
        for name, column in judged.items()
        if name not in reasons and _is_unreadable(column, _MOST_CELLS) and column.n_unique() > _MANY_LEVELS
    ]
    return reasons


def _reason_to_drop(column: pl.Series, with_all_rows: pl.Series, cells: pl.Series) -> str | None:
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
    if (dtype == pl.String or dtype.is_integer()) and are_telephone_numbers(with_all_rows, cells):
        return "telephone numbers"
    if dtype == pl.String:
        return _reason_to_drop_text(column.drop_nulls(), len(column))
    return _reason_to_drop_whole(with_all_rows) if dtype.is_integer() else None


def _reason_to_drop_text(text: pl.Series, n_rows: int) -> str | None:
    share, first_cells = text.n_unique() / len(text), text.head(_FIRST_CELLS)
    if share <= 0.5:
        return None
    n_words = first_cells.str.count_matches(r"\p{Han}{2}|[^\s\p{Han}]+").to_numpy().mean()
    if len(text) >= _FEWEST_ROWS and n_words >= _WORDS_IN_FREE_TEXT:
        return "free text"
    if len(text) < _ROWS_TO_TRUST_A_SHARE:
        most_share = _NEARLY_ALL
    else:
        are_names = first_cells.str.contains(_PERSONS_NAME).to_numpy().mean() > _NEARLY_ALL
        most_share = _SHARE_FOR_NAMES if are_names else _SHARE_FOR_TEXT
    if share <= most_share or 2 * len(text) <= n_rows:
        return None
    return _UNREADABLE if _is_unreadable(text, _SOME_CELLS) else "an identifier"


def _is_unreadable(column: pl.Series, share_of_odd_cells: float) -> bool:
    """Whether its text is mostly digits, and yet neither its form nor its name is that of a code."""
    if column.dtype != pl.String or _ID_NAME.search(column.name):
        return False
    cells = column.head(_FIRST_CELLS).drop_nulls().to_list()
    text = "".join("".join(cells).split())[: 100 * _FIRST_CELLS]
    if sum(map(str.isdigit, text)) <= _SHARE_OF_DIGITS * len(text):
        return False
    return sum(not _CODE.fullmatch(cell) for cell in cells) > share_of_odd_cells * len(cells)


def _odd_cell(text: pl.Series) -> str:
    """A cell that keeps the column from being numbers."""
    return next(cell for cell in text.drop_nulls() if not _CODE.fullmatch(cell))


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
