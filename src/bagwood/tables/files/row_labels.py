"""Whether a row's label, which is all that it holds besides numbers, is unlike those of the other rows."""

import enum
import functools
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from bagwood.runtime.compiling import Array

_MOST_COLUMNS = 30
_MOST_LONE_LABELS = 2  # in a column whose labels otherwise repeat


class Likeness(enum.IntEnum):
    ORDINARY = 0  # Other rows have each of its labels.
    UNCLEAR = 1  # It is empty or new, as other rows' are, or the table has no labels.
    STANDS_OUT = 2


class Labels:
    """Numbers do not tell labels apart: 'Shop 31' is like 'Shop 7', and one date is like another."""

    def __init__(self, cells: pl.DataFrame, values: Mapping[str, pl.Series]) -> None:
        self._cells = cells
        self._numbers = {name: column for name, column in values.items() if column.dtype.is_numeric()}
        self._has_words = len(self._numbers) < cells.width

    @functools.cached_property
    def _patterns(self) -> Array:
        """By row and column, a number for each label. An empty one is 0."""
        words = [column for column in self._cells if column.name not in self._numbers]
        # Among numbers, only a gap or a word is a label.
        among_numbers = [
            self._cells[name].set(numbers.is_not_null(), "0")
            for name, numbers in self._numbers.items()
            if numbers.null_count()
        ]
        columns = [*words, *among_numbers][:_MOST_COLUMNS]
        patterns = np.zeros((self._cells.height, len(columns)), np.int64)
        for place, column in enumerate(columns):
            text = column.str.strip_chars().str.replace_all(r"\d+", "0")
            patterns[:, place] = text.replace("", None).rank("dense").fill_null(0).to_numpy()
        return patterns

    def is_new(self, place: int, group: range) -> bool:
        """Whether a row has a label that no row of a group has, or an empty one."""
        own, others = self._patterns[place], self._patterns[group.start : group.stop]
        return not self._has_words or bool(((own != others).all(axis=0) | _is_emptied(own, others)).any())

    def compare(self, places: Array, ignored: Collection[int]) -> list[Likeness]:
        """How some rows' labels compare with those of the rows that are not `ignored`."""
        others = np.delete(self._patterns, list(ignored), axis=0)
        likeness = np.full(len(places), Likeness.ORDINARY if self._has_words else Likeness.UNCLEAR)
        for own, column in zip(self._patterns[places].T, others.T, strict=True):
            labels, counts = np.unique(column, return_counts=True)
            is_new = ~np.isin(own, labels)
            do_repeat = (counts == 1).sum() <= min(_MOST_LONE_LABELS, len(column) // 3)
            stands_out = is_new & (do_repeat | (own == 0))
            is_unclear = is_new | _is_emptied(own, column)
            found = np.select([stands_out, is_unclear], [Likeness.STANDS_OUT, Likeness.UNCLEAR])
            likeness = np.maximum(likeness, found)
        return list(map(Likeness, likeness))


def _is_emptied(own: Array, others: Array) -> Array:
    """Whether a label is empty where most rows have one."""
    return (own == 0) & (2 * np.count_nonzero(others, axis=0) > len(others))
