"""What every way of choosing columns shares: it can be repeated in folds, for an honest error."""

import dataclasses
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from scipy.stats import rankdata

from bagwood.analysis.evaluation.baseline import baseline_predictions
from bagwood.analysis.evaluation.metrics import predictions_of
from bagwood.models.access import fit_table, set_fit
from bagwood.models.boosting.base import GradientBoosting
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.fit import Fit
from bagwood.models.folds import Fold
from bagwood.models.held_out import HeldOut, no_predictions
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.tables.edit import take
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.ranks.table import Ranks

# The models that give held-out predictions without a cross-validation around them.
Selectable = BaggedEnsemble[Any] | GradientBoosting
Findings = TypeVar("Findings")
Advance = Callable[[int], None]


class NestedSelection(NamedTuple):
    """The outcome of selecting afresh in each of some folds."""

    predictions: Array  # from the last fold that held each row out
    error: float  # over all the folds, which a splitter may let overlap
    stability: Array  # by column, the fraction of the folds that kept it


@dataclasses.dataclass(frozen=True, kw_only=True)
class ColumnSearch(Generic[Findings]):
    """A model, and the rules for choosing its columns. A fold is the same table with other weights."""

    model: Selectable
    X: Any  # the table as it came
    ranks: Ranks | None

    @property
    def steps_in_a_run(self) -> int:
        """Of a progress bar."""
        return 1

    def run(self, table: TrainingTable, advance: Advance) -> Findings:
        raise NotImplementedError

    def choose(self, findings: Findings) -> Array:
        """The columns to keep, in order."""
        raise NotImplementedError

    def run_in_folds(self, table: TrainingTable, folds: list[Fold], advance: Advance) -> NestedSelection:
        predictions = no_predictions(table)
        times_kept = np.zeros(table.values.shape[1])
        by_fold = []
        for learnt, held_out in folds:
            columns = self.choose(self.run(table.only_rows(learnt), advance))
            times_kept[columns] += 1
            by_fold.append(self._predict_fold(table, columns, (learnt, held_out)))
            predictions[held_out] = by_fold[-1]
        rows = np.concatenate([held_out for _, held_out in folds])
        weights = table.relative_weights[rows]
        pooled = HeldOut(
            predictions=np.concatenate(by_fold),
            target=table.target[rows],
            classes=table.classes,
            weights=weights,
            groups=None,
        )
        return NestedSelection(predictions, pooled.error, stability=times_kept / len(folds))

    def _predict_fold(self, table: TrainingTable, columns: Array, fold: Fold) -> Array:
        learnt, held_out = fold
        if len(columns):
            in_fold = dataclasses.replace(table.only_rows(learnt), usable_columns=columns)
            predictions = predictions_of(self._fitted(self._fit(in_fold)), take(self.X, held_out, axis=0))
        else:
            predictions = baseline_predictions(table, [fold])[held_out]
        # Each fold's risks have a scale of their own, and are then compared with the other folds'.
        return (rankdata(predictions) - 0.5) / len(predictions) if table.is_survival else predictions

    def _fit(self, table: TrainingTable) -> Any:
        return fit_table(self.model, table, ranks=self.ranks, X=self.X)

    def _fitted(self, fit: Fit) -> Selectable:
        return set_fit(snapshot(self.model), fit)
