"""Quick tests of many columns of numbers at once: which are plain, which are whole, and which are codes."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from bagwood.tables.files.parse.column_batches import any_by_column, as_floats, stack, unstack
from bagwood.tables.files.parse.columns import without_codes

_FIRST_ROWS = 1000
_WORD_OR_DATE = re.compile(r"[^\W\d]{3}|.[-/:].*[-/:]")
_USUAL_MISSING_WORDS = ["NA", "?", "N/A", "n/a", "null", "NULL"]
# A leading zero, or more digits than a float holds, is lost in a number.
_CODE_DIGITS = 16
_CODE = rf"^\s*(?:0[0-9]+|[0-9]{{{_CODE_DIGITS},}})\s*$"


def parse_plain_numbers(columns: Sequence[pl.Series], na: Sequence[str]) -> dict[str, pl.Series]:
    """The columns whose cells are missing, or numbers as a program writes them. Most need nothing more."""
    # The first cell rules out most columns of words and dates.
    columns = [column for column in columns if len(column) and not _WORD_OR_DATE.search(column[0] or "")]
    if not columns:
        return {}
    cells = stack(columns)
    values = as_floats(columns)
    have_other_cells = [False] * len(columns)
    if values.null_count() > cells.null_count():
        is_other = values.is_null() & ~cells.is_in(_USUAL_MISSING_WORDS)
        have_other_cells = any_by_column(is_other, len(columns))
    numbers = unstack(without_codes(values, na), columns)
    pairs = zip(numbers, have_other_cells, strict=True)
    return {column.name: column for column, has_other_cells in pairs if not has_other_cells}


def whole_columns(columns: list[pl.Series]) -> list[pl.Series]:
    """Those of some columns of floats that hold only whole numbers."""
    # The first rows rule out most of the others.
    if columns and len(columns[0]) > _FIRST_ROWS:
        candidates = {column.name for column in whole_columns([one.head(_FIRST_ROWS) for one in columns])}
        columns = [column for column in columns if column.name in candidates]
    if not columns:
        return []
    values = stack(columns)
    have_fractions = any_by_column(values != values.floor(), len(columns))
    return [
        column for column, has_fractions in zip(columns, have_fractions, strict=True) if not has_fractions
    ]


def are_codes(columns: list[pl.Series]) -> list[bool]:
    """For each column of text, whether it has a cell such as 007, which a number would not preserve."""
    cells = stack(columns)
    lengths = cells.str.len_bytes()
    # These tests are quicker than the pattern. A space and a zero both sort before "1".
    is_suspect = (lengths >= _CODE_DIGITS) | ((lengths > 1) & (cells < "1"))
    if not is_suspect.any():
        return [False] * len(columns)
    suspects = is_suspect.arg_true()
    codes = suspects.filter(cells.gather(suspects).str.contains(_CODE))
    column_places = codes.to_numpy() // len(columns[0])
    return np.isin(np.arange(len(columns)), column_places).tolist()
