"""Count the ways in which each column's cells can be read."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, get_args

import polars as pl

from bagwood.tables.files.parse import cells as parsing
from bagwood.tables.files.parse.cells import is_missing, missing_words
from bagwood.tables.files.parse.column_batches import count_cells
from bagwood.tables.parse_settings import DateOrder, DecimalMark

_SAMPLE_ROWS = 2000
# Every number, truth value, date and time has one of these shapes.
_MAY_BE_VALUE = re.compile(r"^[^a-z\d\n]*(\d[^a-z\n]*$|true|false|inf)|\d[^\d\n]+\d", re.MULTILINE)


class ColumnEvidence(NamedTuple):
    """How many of a column's cells, missing ones aside, can be read in each way."""

    cells: int = 0
    truths: int = 0  # 'true' or 'false'
    numbers: int = 0
    distinct_numbers: int = 0
    distinct_words: int = 0
    only_point: int = 0  # numbers only if the point is the decimal mark
    only_comma: int = 0
    either_mark: str | None = None  # an example, such as 1,234
    durations: int = 0
    dmy: int = 0
    mdy: int = 0
    ymd: int = 0
    either_order: str | None = None  # an example, such as 01/02/2024

    @property
    def dates(self) -> int:
        return max(self.dmy, self.mdy, self.ymd)

    @property
    def decimal(self) -> DecimalMark | None:
        """The mark that the column itself shows."""
        if self.only_point == self.only_comma:
            return None
        return "." if self.only_point > self.only_comma else ","

    @property
    def date_order(self) -> DateOrder | None:
        """The order that the column itself shows. A short year comes first only if nothing else fits."""
        if self.ymd > max(self.dmy, self.mdy):
            return "ymd"
        if self.dmy == self.mdy:
            return None
        return "dmy" if self.dmy > self.mdy else "mdy"

    @property
    def is_inconclusive(self) -> bool:
        """Whether more rows could change how the column is read."""
        is_mark_unclear = bool(self.either_mark) and not self.decimal
        is_order_unclear = bool(self.either_order) and not self.date_order
        return not self.cells or is_mark_unclear or is_order_unclear


def gather_evidence(columns: Sequence[pl.Series], na: Sequence[str]) -> dict[str, ColumnEvidence]:
    """By name. A sample of the rows is enough, unless it is inconclusive."""
    if not columns or len(columns[0]) <= _SAMPLE_ROWS:
        return _count_few(columns, na)
    rows = pl.int_range(len(columns[0]), eager=True).sample(_SAMPLE_ROWS, seed=0)
    evidence = _count_few([column.gather(rows) for column in columns], na)
    inconclusive = [column for column in columns if evidence[column.name].is_inconclusive]
    return evidence | _count(inconclusive, na)


def _count_few(columns: Sequence[pl.Series], na: Sequence[str]) -> dict[str, ColumnEvidence]:
    """Trying every reading takes milliseconds however few the cells, so plain words are spared it."""
    words = {column.name: _count_words(column, na) for column in columns}
    others = [column for column in columns if not words[column.name].cells]
    return words | _count(others, na)


def _count_words(column: pl.Series, na: Sequence[str]) -> ColumnEvidence:
    """Empty evidence, unless every cell is a word or missing."""
    cells = set(column.to_list()) - {None}
    text = unicodedata.normalize("NFKC", "\n".join(cells)).lower()
    if _MAY_BE_VALUE.search(text):
        return ColumnEvidence()
    n_words = len({line.strip().strip("\0") for line in text.split("\n")} - missing_words(na))
    return ColumnEvidence(cells=n_words, distinct_words=n_words)


def _count(columns: Sequence[pl.Series], na: Sequence[str]) -> dict[str, ColumnEvidence]:
    if not columns:
        return {}
    cells = count_cells(columns)
    readings = _readings(cells["cell"].unique(), na)
    cell = pl.col("cell")
    count = pl.col("count")
    point = pl.col("point")
    comma = pl.col("comma")
    is_number = point.is_not_null() | comma.is_not_null()
    counts = (
        cells.join(readings, "cell")
        .group_by("column")
        .agg(
            cells=count.sum(),
            truths=(count * pl.col("truth")).sum(),
            numbers=(count * is_number).sum(),
            distinct_numbers=is_number.sum(),
            distinct_words=(~is_number).sum(),
            only_point=(count * (is_number & comma.is_null())).sum(),
            only_comma=(count * (is_number & point.is_null())).sum(),
            either_mark=pl.when(point != comma).then(cell).min(),
            durations=(count * pl.col("duration").is_not_null()).sum(),
            **{order: (count * pl.col(order).is_not_null()).sum() for order in get_args(DateOrder)},
            either_order=pl.when(pl.col("dmy") != pl.col("mdy")).then(cell).min(),
        )
    )
    found = {}
    for fields in counts.iter_rows(named=True):
        place = fields.pop("column")
        found[place] = ColumnEvidence(**fields)
    return {column.name: found.get(place, ColumnEvidence()) for place, column in enumerate(columns)}


def _readings(cells: pl.Series, na: Sequence[str]) -> pl.DataFrame:
    """Each distinct cell that is not missing, read in every way."""
    table = pl.DataFrame({"cell": cells, "text": parsing.tidy(cells)})
    table = table.filter(~is_missing(table["text"], na))
    text = table["text"]
    point = parsing.numbers(text, ".")
    comma = parsing.numbers(text, ",")
    may_be_time = point.is_null() & comma.is_null() & text.str.contains(r"\d\D+\d")
    rest = pl.select(pl.when(may_be_time).then(text)).to_series()
    # The order plays no part in a date that starts with a long year.
    if rest.str.contains(r"^\d{4}\D").all():
        dates = dict.fromkeys(get_args(DateOrder), parsing.dates(rest, "ymd"))
    else:
        dates = {order: parsing.dates(rest, order) for order in get_args(DateOrder)}
    return table.with_columns(
        point=point,
        comma=comma,
        truth=text.is_in(["true", "false"]),
        duration=parsing.durations(rest),
        **dates,
    )
