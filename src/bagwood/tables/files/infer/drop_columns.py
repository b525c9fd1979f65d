"""Find the columns that a model should not learn from."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import cast

import polars as pl

from bagwood.tables.files.infer.telephones import are_telephone_numbers
from bagwood.tables.files.options import CATEGORICAL, NUMERIC, Notes, listed, quoted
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
# Text is an identifier if n_distinct / n_cells is above one of these. With few rows it takes `_NEARLY_ALL`.
_DISTINCT_FRACTION_OF_TEXT = 0.8
_DISTINCT_FRACTION_OF_NAMES = 2 / 3
_ROWS_TO_TRUST_A_FRACTION = 50
_PERSONS_NAME = r"^\p{Lu}[\p{L}'.-]+,?(?: \p{L}[\p{L}'.-]*){1,3}$"
_UNREADABLE = "not read as numbers or dates"
_READABLE = "plain numbers, or as dates such as 2024-01-31"
# A plain number, or a code such as C00417, INV-2024-17 or a hexadecimal key.
_CODE = re.compile(r"[-+]?[\d.,]+|[A-Za-z#][\w#/-]*|[\dA-Fa-f-]{16,}")
_FRACTION_OF_DIGITS = 0.4
_SOME_CELLS = 0.1
_MOST_CELLS = 0.5
_MANY_LEVELS = 20
_WORDS_IN_FREE_TEXT = 5
_YEARS = range(1800, 2200)
_FEWEST_ROWS_FOR_A_RUN = 10
# A column that is dropped for one of these reasons would be of no use if it were kept.
_FINAL_REASONS = {"empty", "constant", "not single values"}


def find_columns_to_drop(
    features: Mapping[str, pl.Series],
    with_all_rows: Mapping[str, pl.Series],
    cells: pl.DataFrame,
    always_kept: Collection[str],
    notes: Notes,
) -> dict[str, str]:
    """The features to drop, and why.

    `with_all_rows` has the rows without a target too, so that a row number has no holes.
    `cells` are those same rows, as the file has them.
    """
    written = {column.name: column for column in cells}
    candidates = {name: column for name, column in features.items() if name not in always_kept}
    reasons = {}
    for name, column in candidates.items():
        reason = _reason_to_drop(column, with_all_rows[name], written[name])
        if reason:
            reasons[name] = reason
    if len(features) == 1 and ROW_NUMBER in reasons.values():
        return {}  # A table of only x and y means x to be used.
    notes.notices += _notices_of_dropped(reasons, candidates)
    notes.notices += _notices_of_unreadable(
        column for name, column in candidates.items() if name not in reasons
    )
    return reasons


def _notices_of_dropped(reasons: Mapping[str, str], columns: Mapping[str, pl.Series]) -> list[str]:
    names_by_reason = defaultdict(list)
    for name, reason in reasons.items():
        names_by_reason[reason].append(name)
    notices: list[str] = [
        f"Dropped {quoted(name)}: cells such as {quoted(_odd_cell(columns[name]))} are {_UNREADABLE}. "
        f"Write them as {_READABLE}, or give " + CATEGORICAL + "."
        for name in names_by_reason.pop(_UNREADABLE, [])
    ]
    notices += [f"Dropped {listed(names, 10)}: {reason}." for reason, names in names_by_reason.items()]
    if names_by_reason.keys() - _FINAL_REASONS:
        notices.append("To keep a dropped column, name it in " + CATEGORICAL + " or " + NUMERIC + ".")
    return notices


def _notices_of_unreadable(kept: Iterable[pl.Series]) -> list[str]:
    return [
        f"Column {quoted(column.name)} is read as categories, since cells such as "
        f"{quoted(_odd_cell(column))} are {_UNREADABLE}. If they are meant as such, write them as "
        f"{_READABLE}."
        for column in kept
        if _is_unreadable(column, _MOST_CELLS) and column.n_unique() > _MANY_LEVELS
    ]


def _reason_to_drop(column: pl.Series, with_all_rows: pl.Series, cells: pl.Series) -> str | None:
    dtype = column.dtype
    n_missing = column.null_count()
    if n_missing == len(column):
        return "empty"
    if column.name.startswith(STORED_INDEXES):
        return "a frame's index"
    if not is_single(dtype):
        return "not single values"
    # One value beside missing ones still tells rows apart.
    if not n_missing and column.min() == column.max():
        return "constant"
    if len(column) < _FEWEST_ROWS:
        return None
    if (dtype == pl.String or dtype.is_integer()) and are_telephone_numbers(with_all_rows, cells):
        return "telephone numbers"
    if dtype == pl.String:
        return _reason_to_drop_text(column.drop_nulls(), len(column))
    return _reason_to_drop_whole(with_all_rows) if dtype.is_integer() else None


def _reason_to_drop_text(text: pl.Series, n_rows: int) -> str | None:
    distinct_fraction = text.n_unique() / len(text)
    if distinct_fraction <= 0.5:
        return None
    first_cells = text.head(_FIRST_CELLS)
    # Chinese has no spaces, and about two characters to a word.
    mean_words = first_cells.str.count_matches(r"\p{Han}{2}|[^\s\p{Han}]+").to_numpy().mean()
    if len(text) >= _FEWEST_ROWS and mean_words >= _WORDS_IN_FREE_TEXT:
        return "free text"
    if len(text) < _ROWS_TO_TRUST_A_FRACTION:
        limit = _NEARLY_ALL
    else:
        are_names = first_cells.str.contains(_PERSONS_NAME).to_numpy().mean() > _NEARLY_ALL
        limit = _DISTINCT_FRACTION_OF_NAMES if are_names else _DISTINCT_FRACTION_OF_TEXT
    is_mostly_missing = 2 * len(text) <= n_rows
    if distinct_fraction <= limit or is_mostly_missing:
        return None
    return _UNREADABLE if _is_unreadable(text, _SOME_CELLS) else "an identifier"


def _is_unreadable(column: pl.Series, fraction_of_odd_cells: float) -> bool:
    """Whether its text is mostly digits, and yet neither its form nor its name is that of a code."""
    if column.dtype != pl.String or _ID_NAME.search(column.name):
        return False
    cells = column.head(_FIRST_CELLS).drop_nulls().to_list()
    text = "".join("".join(cells).split())[: 100 * _FIRST_CELLS]
    if sum(map(str.isdigit, text)) <= _FRACTION_OF_DIGITS * len(text):
        return False
    return sum(not _CODE.fullmatch(cell) for cell in cells) > fraction_of_odd_cells * len(cells)


def _odd_cell(text: pl.Series) -> str:
    """A cell that keeps the column from being numbers."""
    return next(cell for cell in text.drop_nulls() if not _CODE.fullmatch(cell))


def _reason_to_drop_whole(column: pl.Series) -> str | None:
    """A quantity may differ in every row too, so it takes an unbroken run or a name such as 'id'."""
    has_id_name = _ID_NAME.search(column.name) is not None
    low = cast(int, column.min())
    high = cast(int, column.max())
    could_be_run = not column.null_count() and high - low + 1 == len(column)
    are_years = low in _YEARS and high in _YEARS
    is_long = len(column) >= _FEWEST_ROWS_FOR_A_RUN and not are_years
    if could_be_run and (has_id_name or is_long) and column.n_unique() == len(column):
        return ROW_NUMBER
    if has_id_name and column.n_unique() > _NEARLY_ALL * len(column):
        return "an identifier"
    return None
