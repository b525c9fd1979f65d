"""The columns that a member adds to the user's, and how they are chosen.

They belong to the model. They are computed again for each prediction, and whatever they contribute is
credited to the columns that they came from.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from bagwood.models.auto.formulas import Formula, arithmetic_formulas
from bagwood.models.auto.level_statistics import LevelStatistics, learn_level_statistics
from bagwood.models.folds import make_folds
from bagwood.models.state import ArraysUnderPrefix, State, with_prefix
from bagwood.runtime.arrays import Array
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import TrainingTable

_LEADING_NUMBERS = 5
_LEADING_CATEGORIES = 8
# Trees need no help with this many levels, or pairs of levels.
_FEW_LEVELS = 64
_INNER_FOLDS = 5


@dataclasses.dataclass(frozen=True, eq=False)
class DerivedColumns:
    """They follow the table's own columns: one for each formula, and then two for each set of statistics."""

    formulas: Sequence[Formula] = ()
    statistics: Sequence[LevelStatistics] = ()

    @property
    def sources(self) -> list[Sequence[int]]:
        """By derived column, the table's columns that it reads."""
        counts_and_means = [one.columns for one in self.statistics for _ in range(2)]
        return [formula.columns for formula in self.formulas] + counts_and_means

    def extend(self, values: Array) -> Array:
        if not (self.formulas or self.statistics):
            return values
        n_rows, n_columns = values.shape
        extended = np.empty((n_rows, n_columns + len(self.sources)), order="F")
        own = extended[:, :n_columns]
        own[:] = values
        for place, formula in enumerate(self.formulas, n_columns):
            extended[:, place] = formula.compute(own)
        for place, statistics in zip(self.places_of_statistics(n_columns), self.statistics, strict=True):
            extended[:, place : place + 2] = statistics.compute(own)
        return extended

    def places_of_statistics(self, n_columns: int) -> range:
        return range(n_columns + len(self.formulas), n_columns + len(self.sources), 2)

    def extend_schema(self, schema: Schema) -> Schema:
        kinds: list[Any] = schema.kinds + ["number"] * len(self.sources)
        return Schema(names=None, names_are_text=False, kinds=kinds, levels=schema.levels)

    def extend_table(self, table: TrainingTable) -> TrainingTable:
        return dataclasses.replace(
            table, schema=self.extend_schema(table.schema), values=self.extend(table.values)
        )

    def credit_sources(self, amounts: Array) -> Array:
        """Share each derived column's amounts evenly among its sources. Columns are on the first axis."""
        sources = self.sources
        if not sources:
            return amounts
        own, derived = np.split(amounts, [-len(sources)])
        ends = np.array([(columns[0], columns[-1]) for columns in sources])
        places = np.arange(len(sources)).repeat(2)
        halves = csr_array((np.full(len(places), 0.5), (ends.ravel(), places)), (len(own), len(sources)))
        return own + (halves @ derived.reshape(len(sources), -1)).reshape(own.shape)

    def to_state(self) -> State:
        header = {
            "formulas": [list(formula) for formula in self.formulas],
            "statistics": [one.columns for one in self.statistics],
        }
        arrays: dict[str, Array] = {}
        for number, one in enumerate(self.statistics):
            arrays |= with_prefix(f"levels_{number}_", one.to_arrays())
        return State(header, arrays)

    @classmethod
    def from_state(cls, state: State, schema: Schema) -> Self:
        formulas = [Formula.from_stored(stored, schema) for stored in state.header["formulas"]]
        statistics = [
            LevelStatistics.from_stored(columns, ArraysUnderPrefix(f"levels_{number}_", state.arrays), schema)
            for number, columns in enumerate(state.header["statistics"])
        ]
        return cls(formulas, statistics)


def derive_from_leading(
    table: TrainingTable, learnt: Array, leading: list[int], calendar: list[Formula], seed: int
) -> tuple[DerivedColumns, TrainingTable]:
    """Columns that combine the first of `leading`, as the `learnt` rows give them; and the extended table."""
    kinds = table.schema.kinds
    numbers = [column for column in leading if kinds[column] in ("number", "duration")]
    formulas = [*calendar, *arithmetic_formulas(table.values, numbers[:_LEADING_NUMBERS])]
    level_sets = _level_sets(table, [column for column in leading if kinds[column] == "category"])
    inner_folds = _number_folds(table, learnt, seed) if level_sets else learnt
    learnt_sets = [learn_level_statistics(table, columns, learnt, inner_folds) for columns in level_sets]

    derived = DerivedColumns(formulas, [statistics for statistics, _ in learnt_sets])
    extended = derived.extend_table(table)
    # The rows that are learnt must not see their own targets.
    for place, (_, of_other_folds) in zip(derived.places_of_statistics(len(kinds)), learnt_sets, strict=True):
        extended.values[learnt, place : place + 2] = of_other_folds
    return derived, extended


def _level_sets(table: TrainingTable, categories: list[int]) -> list[list[int]]:
    """The categories, and pairs of them, that have many levels. Over two classes have no one mean target."""
    if table.n_classes > 2:
        return []
    categories = categories[:_LEADING_CATEGORIES]
    candidates = [[column] for column in categories] + list(map(list, itertools.combinations(categories, 2)))
    return [columns for columns in candidates if table.schema.level_counts[columns].prod() > _FEW_LEVELS]


def _number_folds(table: TrainingTable, rows: Array, seed: int) -> Array:
    """A fold for each of some rows. Groups stay whole."""
    table = table.only_rows(rows)
    numbers = np.zeros(len(table.target), np.intp)
    for number, (_, held) in enumerate(make_folds(table, min(_INNER_FOLDS, table.n_units), seed)):
        numbers[held] = number
    return numbers[rows]
