"""Backward elimination: fit, drop the least important features, and repeat."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bagwood.analysis.evaluation.cross_validation import importance_in_folds
from bagwood.analysis.evaluation.metrics import predictions_of
from bagwood.analysis.importance.methods import ImportanceMethod
from bagwood.models.access import boosters_of_folds, fit_table, set_fit
from bagwood.models.boosting.base import GradientBoosting
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.fit import Fit
from bagwood.models.folds import Fold
from bagwood.models.held_out import HeldOut, no_predictions, row_errors, weighted_mean
from bagwood.models.params.resolve import draw_seed
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.tables.edit import take
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.ranks.table import Ranks

# The models that give held-out predictions without a cross-validation around them.
Selectable = BaggedEnsemble[Any] | GradientBoosting


class EliminationRound(NamedTuple):
    columns: Array
    error: float
    standard_error: float
    loss: float  # the Brier score, or the squared error
    standard_error_of_loss: float


class NestedSelection(NamedTuple):
    """The outcome of selecting afresh in each of some folds."""

    predictions: Array  # from the last fold that held each row out
    error: float  # over all the folds, which a splitter may let overlap
    stability: Array  # by column, the fraction of the folds that kept it


@dataclasses.dataclass(frozen=True, kw_only=True)
class Elimination:
    """A model, and the rules for dropping features. A fold is the same table with other weights."""

    model: Selectable
    X: Any  # the table as it came
    ranks: Ranks | None
    drop_fraction: float
    min_features: int
    rule: str
    scoring: str

    def run(self, table: TrainingTable) -> list[EliminationRound]:
        rng = np.random.default_rng(self.model.random_state)
        columns = np.arange(table.values.shape[1])
        rounds = []
        while True:
            restricted = dataclasses.replace(table, usable_columns=columns)
            held_out, find_importances = self._hold_out(restricted)
            rounds.append(_score_round(columns, held_out))
            if len(columns) <= self.min_features:
                return rounds
            importances = find_importances(draw_seed(rng))
            # On a wide table most features tie at zero, and a column's position must not decide.
            tie_breakers = rng.random(len(columns))
            least_first = np.lexsort((tie_breakers, importances[columns]))
            n_dropped = self._count_dropped(len(columns))
            columns = np.sort(columns[least_first[n_dropped:]])

    def choose(self, rounds: list[EliminationRound]) -> Array:
        """The fewest columns whose score is the best, or by the rule "1se" within a standard error of it."""
        by_loss = self.scoring == "loss"

        def score(one: EliminationRound) -> float:
            return one.loss if by_loss else one.error

        smallest_first = rounds[::-1]
        best = min(smallest_first, key=score)
        limit = score(best)
        if self.rule == "1se":
            limit += best.standard_error_of_loss if by_loss else best.standard_error
        # A score or a limit that is NaN rules nothing out.
        return next(one.columns for one in smallest_first if not score(one) > limit)

    def run_in_folds(
        self, table: TrainingTable, folds: list[Fold], advance: Callable[[int], None]
    ) -> NestedSelection:
        predictions = no_predictions(table)
        times_kept = np.zeros(table.values.shape[1])
        errors = []
        for learnt, held_out in folds:
            in_fold = table.only_rows(learnt)
            columns = self.choose(self.run(in_fold))
            times_kept[columns] += 1
            model = self._fitted(self._fit(dataclasses.replace(in_fold, usable_columns=columns)))
            predictions[held_out] = predictions_of(model, take(self.X, held_out, axis=0))
            errors.append(row_errors(predictions[held_out], table.target[held_out]))
            advance(1)
        weights = table.relative_weights[np.concatenate([held_out for _, held_out in folds])]
        error = weighted_mean(np.concatenate(errors), weights)
        return NestedSelection(predictions, error, stability=times_kept / len(folds))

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
        method = ImportanceMethod("permutation" if self.scoring == "loss" else "breiman", all_columns)
        whole = dataclasses.replace(table, usable_columns=None)
        return HeldOut.of(table, fit.oob_scores().predictions), (
            lambda seed: method.measure(fit, whole, self.X, seed, self.model.n_jobs).mean
        )

    def _fit(self, table: TrainingTable) -> Any:
        return fit_table(self.model, table, ranks=self.ranks, X=self.X)

    def _fitted(self, fit: Fit) -> Selectable:
        return set_fit(snapshot(self.model), fit)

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
