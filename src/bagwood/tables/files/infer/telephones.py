"""Recognise telephone numbers by their punctuation or their column's name. Length alone says nothing."""

import re

import polars as pl

_FIRST_CELLS = 200
_NEARLY_ALL = 0.9
_FEWEST_DIGITS = 7
_FEWEST_WITHOUT_A_NAME = 10
_MOST_DIGITS = 15
_SUFFIX = r"[\W_]*(no|nr|num|number|nummer|号码?|\d)?\.?$"
# The words mobile and cell end other names too, such as sales_mobile.
_NAME = re.compile(
    rf"(phone|telefon[eo]?|teléfono|(^|[\W_])(tel|tél|fax)|^(mobile|mobil|cell|handy|celular)|电话|電話|手机){_SUFFIX}"
    r"|(mobile|cell|contact)[\W_]*(no|nr|number)\.?$",
    re.IGNORECASE,
)
_DIALLED = re.compile(r"\+?[\d ()./-]+")
_PUNCTUATED = re.compile(
    r"\+\d[\d ()-]+|\+\d+(\.\d+){2,}"  # +44 20 7946 0958
    r"|(1[- ]?)?\(\d{2,5}\) ?\d{3,5}[-. ]?\d{3,4}"  # (555) 123-4567
    r"|(1-|001-)?\d{3}[-. ]\d{3,4}[-. ]\d{4}"  # 555-123-4567
    r"|0\d{1,4}([ ./]\d{2,8}){1,4}|0\d{2,3}-\d{7,8}|0\d-\d{4}-\d{4}"  # 030 12345678
)
_EXTENSION = re.compile(r" ?(x|ext\.?) ?\d+$")


def are_telephone_numbers(values: pl.Series, cells: pl.Series) -> bool:
    """`values` are a column as it was read, and `cells` the same as the file has it."""
    is_named = bool(_NAME.search(values.name))
    if values.null_count():
        cells = cells.filter(values.is_not_null())
    # Of the punctuation, only a leading plus leaves a cell a whole number.
    if not is_named and values.dtype != pl.String and "+" not in str(cells[0]):
        return False
    first_cells = cells.head(_FIRST_CELLS).cast(pl.String).to_list()
    return sum(_is_number(cell, is_named) for cell in first_cells) > _NEARLY_ALL * len(first_cells)


def _is_number(cell: str, is_named: bool) -> bool:
    number = _EXTENSION.sub("", cell.strip()[:40])
    pattern = _DIALLED if is_named else _PUNCTUATED
    if not pattern.fullmatch(number):
        return False
    fewest = _FEWEST_DIGITS if is_named else _FEWEST_WITHOUT_A_NAME
    return fewest <= sum(map(str.isdigit, number)) <= _MOST_DIGITS
