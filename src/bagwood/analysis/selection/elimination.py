"""Backward elimination: fit, drop the least important features, and repeat."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.analysis.evaluation.cross_validation import importance_in_folds
from bagwood.analysis.importance.methods import ImportanceMethod
from bagwood.analysis.selection.search import Advance, ColumnSearch
from bagwood.models.access import boosters_of_folds
from bagwood.models.boosting.base import GradientBoosting
from bagwood.models.held_out import HeldOut
from bagwood.models.params.resolve import draw_seed
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable


class EliminationRound(NamedTuple):
    columns: Array
    error: float
    standard_error: float
    loss: float  # the Brier score, or the squared error
    standard_error_of_loss: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Elimination(ColumnSearch[list[EliminationRound]]):
    drop_fraction: float
    min_features: int
    rule: str
    scoring: str

    def run(self, table: TrainingTable, advance: Advance) -> list[EliminationRound]:
        rng = np.random.default_rng(self.model.random_state)
        columns = np.arange(table.values.shape[1])
        rounds = []
        while True:
            restricted = dataclasses.replace(table, usable_columns=columns)
            held_out, find_importances = self._hold_out(restricted)
            rounds.append(_score_round(columns, held_out))
            if len(columns) <= self.min_features:
                advance(1)
                return rounds
            importances = find_importances(draw_seed(rng))
            # On a wide table most features tie at zero, and a column's position must not decide.
            tie_breakers = rng.random(len(columns))
            least_first = np.lexsort((tie_breakers, importances[columns]))
            n_dropped = self._count_dropped(len(columns))
            columns = np.sort(columns[least_first[n_dropped:]])

    def choose(self, findings: list[EliminationRound]) -> Array:
        """The fewest columns whose score is the best, or by the rule "1se" within a standard error of it."""
        by_loss = self.scoring == "loss"

        def score(one: EliminationRound) -> float:
            return one.loss if by_loss else one.error

        smallest_first = findings[::-1]
        best = min(smallest_first, key=score)
        limit = score(best)
        if self.rule == "1se":
            limit += best.standard_error_of_loss if by_loss else best.standard_error
        # A score or a limit that is NaN rules nothing out.
        return next(one.columns for one in smallest_first if not score(one) > limit)

    def _hold_out(self, table: TrainingTable) -> tuple[HeldOut, Callable[[int], Array]]:
        """The held-out predictions of one round, and how to get its importances from a seed."""
        if isinstance(self.model, GradientBoosting):
            boosted = boosters_of_folds(self.model, table)
            boosters = list(map(self._fitted, boosted.fits))
            return HeldOut.of(table, boosted.predictions()), (
                lambda seed: importance_in_folds(boosters, boosted.folds, table, seed).mean
            )
        fit = self._fit(table)
        all_columns = np.arange(table.values.shape[1])
        is_classical = self.scoring == "error" and not table.is_survival
        method = ImportanceMethod("breiman" if is_classical else "permutation", all_columns)
        whole = dataclasses.replace(table, usable_columns=None)
        return HeldOut.of(table, fit.oob_scores().predictions), (
            lambda seed: method.measure(fit, whole, self.X, seed, self.model.n_jobs).mean
        )

    def _count_dropped(self, n_columns: int) -> int:
        # The 1e-9 keeps 0.2 * 5 from rounding down to 0.
        n_asked = int(self.drop_fraction * n_columns + 1e-9)
        return min(max(n_asked, 1), n_columns - self.min_features)


def _score_round(columns: Array, held_out: HeldOut) -> EliminationRound:
    losses = held_out.losses
    return EliminationRound(
        columns=columns,
        error=held_out.error,
        standard_error=held_out.standard_error(held_out.errors),
        loss=held_out.mean(losses),
        standard_error_of_loss=held_out.standard_error(losses),
    )
