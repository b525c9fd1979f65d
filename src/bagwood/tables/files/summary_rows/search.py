"""Recognise totals and other summary rows by their arithmetic, whatever language their labels are in.

A total's numbers are each the sum or the mean of the rows above it, or of those below it. A real row may
agree by chance, so the chance must be small, and smaller still if only the numbers set the row apart.
"""

import dataclasses
import statistics
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import argument
from bagwood.tables.files.options import Notes, counted, quoted
from bagwood.tables.files.parse import notations
from bagwood.tables.files.read.data_rows import RowBlock
from bagwood.tables.files.read.header import trimmed
from bagwood.tables.files.summary_rows import arithmetic
from bagwood.tables.files.summary_rows.arithmetic import ColumnSums
from bagwood.tables.files.summary_rows.row_labels import LabelLikeness, RowLabels
from bagwood.tables.parse_settings import Spelling

_FEWEST_ROWS = 3
_MOST_ROWS_IN_A_GROUP = 10_000
_WINDOW_SIZES = 40, 600, _MOST_ROWS_IN_A_GROUP + 1  # Most groups are short, so the search widens in steps.
_MOST_SUMMARY_ROWS = 10  # in one place
_MOST_REMARKS = 3
_MOST_COLUMNS = 30  # More would prove nothing further.
# A total's label may stand out, and it may close the table. These are the highest chances of agreement that
# prove a total if both are so, and if only one is.
_CHANCE_FOR_BOTH = 0.05
_CHANCE_FOR_EITHER = 0.001
_CHANCE_IN_A_GROUP = 0.25  # that any of its rows agrees
_CHANCE_FOR_A_LONE_MEAN = 0.01  # Unlike a sum, it is a value that a real row may well have.


class _GroupTotal(NamedTuple):
    row: int
    n_summed: int
    chance: float


def without_totals(
    block: RowBlock, values: Mapping[str, pl.Series], spellings: Mapping[str, Spelling], notes: Notes
) -> RowBlock:
    """The rows of data. `values` are the columns that are read, in their own types."""
    cells, rows = block
    if cells.height <= _FEWEST_ROWS:
        return block
    amounts = _amounts(cells, values, spellings)
    if not amounts:
        return block
    labels = RowLabels(cells, values)
    places = _find_totals(pl.DataFrame(amounts), labels)
    # A ratio is neither a sum nor a mean, so one column is proof enough for a row labelled as a total.
    labelled_totals = labels.find_labelled_totals(_MOST_ROWS_IN_A_GROUP + 1)
    for column in amounts:
        if np.isin(labelled_totals, places).all():
            break
        by_this_column = _find_totals(column.to_frame(), labels)
        places = np.union1d(places, np.intersect1d(labelled_totals, by_this_column))
    if not len(places):
        return block
    label = next(filter(None, trimmed(cells.row(int(places[0])))), "")
    notes.add_change(
        f"Left out {counted(len(places), 'row')} of totals or other summaries, such as {quoted(label)} in "
        f"row {rows[places[0]]}. To read every row as data, give " + argument("keep_totals", True) + "."
    )
    return block.without(places)


def _amounts(
    cells: pl.DataFrame, values: Mapping[str, pl.Series], spellings: Mapping[str, Spelling]
) -> list[pl.Series]:
    """The columns that a total sums. A spreadsheet skips a limit such as <0.5, which is text to it."""
    numbers = [column for column in values.values() if column.dtype.is_numeric()][:_MOST_COLUMNS]
    limited = {name for name, spelling in spellings.items() if "limit" in spelling.notations}
    return [
        column.set(notations.uses(cells[column.name], "limit"), None) if column.name in limited else column
        for column in numbers
        if not _is_row_number(column)
    ]


def _find_totals(numbers: pl.DataFrame, labels: RowLabels) -> Array:
    """The places of the summary rows."""
    downwards = _TotalsSearch(numbers, labels, is_upwards=False)
    upwards = _TotalsSearch(numbers, labels, is_upwards=True)
    # The table's own total may be at the other end from its groups' totals.
    for first, second in (downwards, upwards), (upwards, downwards):
        found = first.subtotals()
        if found:
            return np.array(sorted({*found, *second.last_rows(without=found)}))
    found = downwards.last_rows(without=[])
    return np.array(sorted({*found, *upwards.last_rows(without=found)}), np.intp)


def _is_row_number(column: pl.Series) -> bool:
    """A row number runs on through the totals."""
    first, last = column[0], column[-1]
    if first is None or last is None or last - first != len(column) - 1:
        return False
    return bool((column.diff() == 1).all())


@dataclasses.dataclass
class _TotalsSearch:
    """Looks for totals that follow their rows.

    A `place` counts from the top of the table. A `row` counts in the direction of the search, so going
    upwards, the table's last place is row 0.
    """

    numbers: pl.DataFrame
    labels: RowLabels
    is_upwards: bool

    def subtotals(self) -> list[int]:
        """The places of the totals of groups of rows, and of the summaries beside those."""
        # The first row may be the total of all the others.
        for start in 0, 1:
            totals, beside, end = self._follow_groups(start)
            # One total near the end is the table's own.
            is_near_end = self.numbers.height - end <= _MOST_SUMMARY_ROWS
            has_groups = len(totals) > 1 or (len(totals) == 1 and not is_near_end)
            found = self._if_proven(totals, beside, end) if has_groups else []
            if found:
                return found
        return []

    def last_rows(self, without: Collection[int]) -> list[int]:
        """The places of the rows that close the table and summarise all of it."""
        is_kept = np.ones(self.numbers.height, bool)
        is_kept[list(without)] = False
        places = self._in_search_order(np.flatnonzero(is_kept))
        n_last = min(_MOST_SUMMARY_ROWS, len(places) - _FEWEST_ROWS)
        if n_last < 1:
            return []
        last = self._rows_at(places[-n_last:])
        body = self.numbers.filter(is_kept) if without else self.numbers
        body = body.tail(-n_last) if self.is_upwards else body.head(-n_last)
        sums = ColumnSums.of_frame(body).running(last)
        for n_data in range(n_last):  # how many of the last rows are still data
            # The rows between the data and its total may be other summaries, such as a count.
            chances = arithmetic.chances(last[n_data:], sums.at(n_data))
            if (chances <= _CHANCE_FOR_BOTH).any():
                data, closing = np.split(places, [len(places) - n_last + n_data])
                found = self._summaries_of(data, closing, chances, without)
                if found:
                    return found
        return []

    def _summaries_of(self, data: Array, closing: Array, chances: Array, found: Collection[int]) -> list[int]:
        """Those of the closing rows that are proven totals, and the summaries beside them."""
        rows = self._rows_at(data)
        # In a series that doubles, every row is the total of those before it.
        if arithmetic.chances(rows[-1:], ColumnSums.of_rows(rows[:-1]))[0] <= _CHANCE_FOR_EITHER:
            return []
        n_statistics = _count_statistics(self._rows_at(closing), rows, chances <= _CHANCE_FOR_BOTH)
        taken = closing[:n_statistics]
        if self._are_remarks(closing[n_statistics:], rows, ignored=[*found, *closing]):
            taken = closing
        likeness = self.labels.compare(taken, ignored=[*found, *taken])
        if LabelLikeness.ORDINARY in likeness:
            taken = closing[: likeness.index(LabelLikeness.ORDINARY)]
        if not len(taken) or _may_be_real(self._rows_at(taken), rows, chances):
            return []
        closes_table = len(taken) == len(closing)
        is_proven = any(
            _is_proof(chance, stands_out=like == LabelLikeness.STANDS_OUT, closes_table=closes_table)
            and not self.labels.has_own_date(place, data)
            for place, chance, like in zip(taken, chances, likeness, strict=False)
        )
        return taken.tolist() if is_proven else []

    def _are_remarks(self, places: Array, data: Array, ignored: Collection[int]) -> bool:
        """Whether a few last rows, such as a budget, are unlike the data in both labels and numbers."""
        if not 0 < len(places) <= _MOST_REMARKS or len(data) < _FEWEST_ROWS * len(places):
            return False
        all_stand_out = set(self.labels.compare(places, ignored)) == {LabelLikeness.STANDS_OUT}
        return all_stand_out and not arithmetic.lie_among(self._rows_at(places), data).any()

    def _follow_groups(self, start: int) -> tuple[list[_GroupTotal], list[int], int]:
        """Each group's total, the summaries beside those, and the row at which the groups end."""
        totals: list[_GroupTotal] = []
        beside: list[int] = []
        outer: list[ColumnSums] = []  # of the groups so far, with those under one higher total as one
        while total := self._next_total(start):
            totals.append(total)
            group = self._rows(start, total.row)
            outer.append(ColumnSums.of_rows(group))
            start = total.row + 1
            for values in self._rows(start, start + _MOST_SUMMARY_ROWS):
                is_new = self._is_new_label(start, total.row - total.n_summed, total.row)
                if not (is_new and self._is_summary(start, values, group, outer)):
                    break
                beside.append(start)
                start += 1
        return totals, beside, start

    def _is_summary(self, row: int, values: Array, group: Array, outer: list[ColumnSums]) -> bool:
        """Whether a row after a total is a higher total, or another statistic of the same group."""
        may_start_group = row + 1 < self.numbers.height and not self._is_new_label(row, row + 1, row + 2)
        if may_start_group:
            return arithmetic.merge_groups(values, outer, _CHANCE_FOR_EITHER)
        if arithmetic.merge_groups(values, outer, _CHANCE_FOR_BOTH):
            return True
        # In a group of a row or two, a real row may well equal its least or its greatest.
        return len(group) >= _FEWEST_ROWS and arithmetic.is_statistic(values, group)

    def _next_total(self, start: int) -> _GroupTotal | None:
        """The first row that is the total of those from `start` up to it."""
        n_seen = 0
        for n_rows in _WINDOW_SIZES:
            rows = self._rows(start, start + n_rows)
            chances = arithmetic.running_chances(rows)
            # Each row that is passed over is one more try for a coincidence.
            chances_in_group = chances * np.arange(len(rows))
            is_evidence = (chances <= _CHANCE_FOR_BOTH) & (chances_in_group <= _CHANCE_IN_A_GROUP)
            for n_summed in np.flatnonzero(is_evidence).tolist():
                row = start + n_summed
                if n_summed >= n_seen and self._is_new_label(row, start, row):
                    is_design_point = arithmetic.may_be_design_point(rows[n_summed], rows[:n_summed])
                    return _GroupTotal(row, n_summed, chance=1.0 if is_design_point else chances[n_summed])
            if len(rows) < n_rows:
                break
            n_seen = n_rows
        return None

    def _if_proven(self, totals: list[_GroupTotal], beside: list[int], end: int) -> list[int]:
        """The places of the rows, if together they cannot be real ones. Otherwise none."""
        # If some have dates of their own, as payments do, those that share their group's date are data too.
        if any(map(self._has_own_date, totals)):
            return []
        places = self._places(np.array([total.row for total in totals] + beside))
        rest = self._places(np.arange(end, self.numbers.height))
        closing = self._closing_rows(rest, places) if 0 < len(rest) <= _MOST_SUMMARY_ROWS else []
        places = np.array([*places, *closing])
        likeness = self.labels.compare(places, ignored=places.tolist())
        proofs = [
            (total.chance, like)
            for total, like in zip(totals, likeness, strict=False)
            if total.n_summed >= _FEWEST_ROWS and like != LabelLikeness.ORDINARY
        ]
        if not proofs:
            return []
        is_proven = _is_proof(
            statistics.median(chance for chance, _ in proofs),
            stands_out=all(like == LabelLikeness.STANDS_OUT for _, like in proofs),
            closes_table=len(closing) == len(rest),
        )
        if not is_proven:
            return []
        found = places[np.array(likeness) != LabelLikeness.ORDINARY].tolist()
        return found + self.last_rows(without=found)

    def _closing_rows(self, rest: Array, found: Array) -> list[int]:
        """Of the few rows after the last group, the first that are statistics of all the data."""
        data = self._rows_at(np.delete(np.arange(self.numbers.height), [*found, *rest]))
        n_statistics = _count_statistics(self._rows_at(rest), data, are_totals=np.zeros(len(rest), bool))
        return rest[:n_statistics].tolist()

    def _has_own_date(self, total: _GroupTotal) -> bool:
        places = self._places(np.arange(total.row - total.n_summed, total.row + 1))
        return self.labels.has_own_date(places[-1], places[:-1])

    def _is_new_label(self, row: int, start: int, stop: int) -> bool:
        """Whether the label of `row` is unlike those of the rows from `start` to `stop`."""
        first, last = sorted(self._places(np.array([start, stop - 1])).tolist())
        return self.labels.is_new(int(self._places(np.array(row))), range(first, last + 1))

    def _places(self, rows: Array) -> Array:
        return self.numbers.height - 1 - rows if self.is_upwards else rows

    def _rows(self, start: int, stop: int) -> Array:
        height = self.numbers.height
        stop = min(stop, height)
        first_place = height - stop if self.is_upwards else start
        rows = self.numbers.slice(first_place, max(0, stop - start))
        return self._in_search_order(rows.to_numpy().astype(np.float64))

    def _in_search_order(self, from_top: Array) -> Array:
        return from_top[::-1] if self.is_upwards else from_top

    def _rows_at(self, places: Array) -> Array:
        return self.numbers[places].to_numpy().astype(np.float64)


def _is_proof(chance: float, *, stands_out: bool, closes_table: bool) -> bool:
    if stands_out and closes_table:
        return chance <= _CHANCE_FOR_BOTH
    return (stands_out or closes_table) and chance <= _CHANCE_FOR_EITHER


def _may_be_real(rows: Array, data: Array, chances: Array) -> bool:
    """Whether some closing rows prove too little, having no sum or other number beyond the data's range."""
    if not arithmetic.lie_among(rows, data).all():
        return False
    is_weak_and_alone = len(rows) == 1 and chances[0] > _CHANCE_FOR_A_LONE_MEAN
    return is_weak_and_alone or any(arithmetic.may_be_design_point(values, data) for values in rows)


def _count_statistics(rows: Array, data: Array, are_totals: Array) -> int:
    """How many of the first rows are totals or other statistics of the data."""
    for count, (values, is_total) in enumerate(zip(rows, are_totals, strict=True)):
        if not (is_total or arithmetic.is_statistic(values, data)):
            return count
    return len(rows)
