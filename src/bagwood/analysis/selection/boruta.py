"""Boruta (Kursa and Rudnicki 2010): find every column that tells something of the target.

Each round adds a *shadow* of every column, which is a copy with its rows shuffled, and fits a forest. A
column scores a *hit* if it is more important than the best shadow. One that hits more often than a fair coin
would is confirmed, and one that hits less often is rejected.

In any one table, some column of noise is tied to the target by luck, and keeps that luck in every round. The
luckiest beats the best shadow half the time, so the coin alone would often find something in pure noise. So
nothing is confirmed until some column's mean importance is beyond what the best shadow reaches by luck.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr
from sklearn.base import clone

from bagwood.analysis.importance.methods import ImportanceMethod
from bagwood.analysis.importance.p_values import shuffle_rows
from bagwood.analysis.selection.search import Advance, ColumnSearch
from bagwood.models.access import fit_table
from bagwood.models.params.resolve import draw_seed
from bagwood.runtime.arrays import Array
from bagwood.tables.schema import Schema
from bagwood.tables.training.table import TrainingTable

REJECTED, TENTATIVE, CONFIRMED = -1, 0, 1
_FEWEST_SHADOWS = 5
# Luck has a new try in each round, and its reach is only estimated. So each try gets this much of alpha.
_SHARE_OF_ALPHA = 0.1
_FEWEST_ROUNDS_TO_CONFIRM = 20  # Fewer would not show how high the best shadow reaches.


class BorutaRounds(NamedTuple):
    importances: Array  # (n_rounds, n_columns); NaN once a column is rejected
    best_shadows: Array  # by round, its importance
    decisions: Array  # by column


@dataclasses.dataclass(frozen=True, kw_only=True)
class Boruta(ColumnSearch[BorutaRounds]):
    alpha: float
    max_iter: int

    @property
    def steps_in_a_run(self) -> int:
        return self.max_iter

    def run(self, table: TrainingTable, advance: Advance) -> BorutaRounds:
        rng = np.random.default_rng(self.model.random_state)
        decisions = np.full(table.values.shape[1], TENTATIVE, np.int8)
        importances = []
        best_shadows = []
        while True:
            found, best_shadow = self._run_round(table, np.flatnonzero(decisions != REJECTED), rng)
            importances.append(found)
            best_shadows.append(best_shadow)
            so_far = BorutaRounds(np.array(importances), np.array(best_shadows), decisions)
            decisions = self._decide(so_far)
            advance(1)
            if len(importances) == self.max_iter or TENTATIVE not in decisions:
                advance(self.max_iter - len(importances))
                return so_far._replace(decisions=decisions)

    def choose(self, findings: BorutaRounds) -> Array:
        return np.flatnonzero(findings.decisions == CONFIRMED)

    def _run_round(
        self, table: TrainingTable, columns: Array, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """By column of the table, its importance or NaN; and the best shadow's.

        A rejected column keeps its shadow, since those that are left were the luckiest of them all.
        """
        n_columns = table.values.shape[1]
        shadowed = np.resize(np.arange(n_columns), max(n_columns, _FEWEST_SHADOWS))
        extended = _with_shadows(table, columns, shadowed, rng)
        model = clone(self.model).set_params(random_state=draw_seed(rng), oob_score=False)
        model.monotonic_cst = None  # A shadow has no constraint, so its column must have none.
        method = ImportanceMethod("permutation", np.arange(len(columns) + len(shadowed)))
        found = method.measure(fit_table(model, extended), extended, None, draw_seed(rng), model.n_jobs).mean
        by_column = np.full(n_columns, np.nan)
        by_column[columns] = found[: len(columns)]
        return by_column, float(found[len(columns) :].max())

    def _decide(self, rounds: BorutaRounds) -> Array:
        """The coin is tested with Bonferroni's correction for the number of columns."""
        importances, best_shadows, decisions = rounds
        n_rounds = len(best_shadows)
        hits = (importances > best_shadows[:, None]).sum(axis=0)
        level = self.alpha / len(decisions)
        hits_seldom = bdtr(hits, n_rounds, 0.5) <= level
        hits_often = bdtr(n_rounds - hits, n_rounds, 0.5) <= level
        is_long_enough = n_rounds >= min(_FEWEST_ROUNDS_TO_CONFIRM, self.max_iter)
        beats_luck = (importances.mean(axis=0) > self._reach_of_luck(best_shadows)).any()
        found = np.select(
            [hits_seldom, hits_often & is_long_enough & beats_luck], [REJECTED, CONFIRMED], TENTATIVE
        )
        return np.where(decisions == TENTATIVE, found, decisions).astype(np.int8)

    def _reach_of_luck(self, best_shadows: Array) -> float:
        """A high quantile of Gumbel's distribution, which is that of a maximum, fitted by its moments."""
        scale = best_shadows.std() * math.sqrt(6) / math.pi
        chance = self.alpha * _SHARE_OF_ALPHA
        return best_shadows.mean() - scale * (np.euler_gamma + math.log(-math.log1p(-chance)))


def _with_shadows(
    table: TrainingTable, columns: Array, shadowed: Array, rng: np.random.Generator
) -> TrainingTable:
    """A table of `columns`, and then the shadows of `shadowed`."""
    sources = np.concatenate([columns, shadowed])
    values = np.empty((len(table.values), len(sources)), table.values.dtype, order="F")
    for place, column in enumerate(sources):
        cells = table.values[:, column]
        values[:, place] = cells if place < len(columns) else shuffle_rows(cells, table, rng)
    old = table.schema
    schema = Schema(
        names=None,
        names_are_text=False,
        kinds=[old.kinds[column] for column in sources],
        levels={place: old.levels[column] for place, column in enumerate(sources) if column in old.levels},
    )
    if schema.levels:  # Levels are numbered through all the columns, and 0 is a missing one.
        values = values.astype(np.float64, copy=False)
        shifts = schema.level_counts.cumsum() - old.level_counts.cumsum()[sources]
        for place in schema.levels:
            values[values[:, place] > 0, place] += shifts[place]
    return dataclasses.replace(table, schema=schema, values=values)
