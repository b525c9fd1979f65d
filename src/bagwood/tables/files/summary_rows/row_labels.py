"""Whether a row's label, which is all that it holds besides numbers, is unlike those of the other rows."""

import enum
import functools
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.tables.files.parse import cells as parsing

_MOST_COLUMNS = 30
_MOST_LONE_LABELS = 2  # in a column whose labels otherwise repeat
_ROWS_FOR_DATES = 20
_WORD_FOR_TOTAL = "(?i)total|totaal|summe|gesamt|итог|[合总總小][计計]"


class LabelLikeness(enum.IntEnum):
    ORDINARY = 0  # Other rows have each of its labels.
    UNCLEAR = 1  # It is empty or new, as other rows' are, or the table has no labels.
    STANDS_OUT = 2


class RowLabels:
    """Numbers do not tell labels apart: 'Shop 31' is like 'Shop 7', and one date is like another."""

    def __init__(self, cells: pl.DataFrame, values: Mapping[str, pl.Series]) -> None:
        self._cells = cells
        self._numbers = {name: column for name, column in values.items() if column.dtype.is_numeric()}
        self._words = [cells[name] for name in cells.columns if name not in self._numbers][:_MOST_COLUMNS]

    @functools.cached_property
    def _patterns(self) -> Array:
        """(n_rows, n_columns): a code for each label, whatever its digits. An empty one is 0."""
        # Among numbers, only an empty cell or a word is a label.
        among_numbers = [
            self._cells[name].set(numbers.is_not_null(), "0")
            for name, numbers in self._numbers.items()
            if numbers.null_count()
        ]
        columns = [*self._words, *among_numbers][:_MOST_COLUMNS]
        patterns = np.zeros((self._cells.height, len(columns)), np.int64)
        for place, column in enumerate(columns):
            text = column.str.strip_chars().str.replace_all(r"\d+", "0")
            patterns[:, place] = text.replace("", None).rank("dense").fill_null(0).to_numpy()
        return patterns

    @functools.cached_property
    def _days(self) -> list[Array]:
        """The days in each column of dates. They are parsed here, since the column may have been dropped."""
        dated = [one for one in self._words if _as_days(one.drop_nulls().head(_ROWS_FOR_DATES)).count()]
        return [_as_days(column).to_numpy() for column in dated]

    def has_own_date(self, place: int, group: Array) -> bool:
        """A total has no date, or the one that all its rows have."""
        return any(not np.isnat(days[place]) and (days[group] != days[place]).any() for days in self._days)

    def find_labelled_totals(self, n_first: int) -> Array:
        """The places of the rows with a word for a total, in the columns whose first rows have one."""
        columns = [one for one in self._words if one.head(n_first).str.contains(_WORD_FOR_TOTAL).any()]
        places = {place for one in columns for place in one.str.contains(_WORD_FOR_TOTAL).arg_true()}
        return np.array(sorted(places), np.intp)

    def is_new(self, place: int, group: range) -> bool:
        """Whether a row has a label that no row of a group has, or an empty one."""
        if not self._words:  # With no labels, any row may be a total.
            return True
        own = self._patterns[place]
        others = self._patterns[group.start : group.stop]
        is_unique = (own != others).all(axis=0)
        return bool((is_unique | _is_emptied(own, others)).any())

    def compare(self, places: Array, ignored: Collection[int]) -> list[LabelLikeness]:
        """How some rows' labels compare with those of the rows that are not `ignored`."""
        others = np.delete(self._patterns, list(ignored), axis=0)
        likeness = np.full(len(places), LabelLikeness.ORDINARY if self._words else LabelLikeness.UNCLEAR)
        for own, column in zip(self._patterns[places].T, others.T, strict=True):
            labels, counts = np.unique(column, return_counts=True)
            is_new = ~np.isin(own, labels)
            labels_repeat = (counts == 1).sum() <= min(_MOST_LONE_LABELS, len(column) // 3)
            stands_out = is_new & (labels_repeat | (own == 0))
            is_unclear = is_new | _is_emptied(own, column)
            found = np.select([stands_out, is_unclear], [LabelLikeness.STANDS_OUT, LabelLikeness.UNCLEAR])
            likeness = np.maximum(likeness, found)
        return list(map(LabelLikeness, likeness))


def _as_days(cells: pl.Series) -> pl.Series:
    """They are only compared, so the order of day and month does not matter."""
    text = parsing.tidy(cells)
    return parsing.dates(text, "dmy").fill_null(parsing.dates(text, "mdy")).dt.date()


def _is_emptied(own: Array, others: Array) -> Array:
    """Whether a label is empty where most rows have one."""
    return (own == 0) & (2 * np.count_nonzero(others, axis=0) > len(others))
