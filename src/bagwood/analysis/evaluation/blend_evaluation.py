"""The error of a blend, from the held-out predictions that its fit kept."""

import functools
from typing import Any, NamedTuple

from bagwood.analysis.evaluation.error_estimate import Estimate, estimate_error
from bagwood.analysis.training_table import refit, verified_training_table
from bagwood.models.access import fit_of
from bagwood.models.folds import Fold
from bagwood.models.held_out import no_predictions
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable


class _Predicted(NamedTuple):
    predictions: Array


def estimate_blend(model: Any, X: Any, y: Any) -> Estimate[_Predicted]:
    """They are nested: the rounds and the weights that predict a row were chosen on other rows."""
    table = verified_training_table(model, X, y)
    at_fit = _Predicted(fit_of(model).predictions_by_row())
    measure = functools.partial(_refit_and_predict, model)
    return estimate_error(table, at_fit, "nested", measure, model.n_jobs)


def _refit_and_predict(model: Any, table: TrainingTable, fold: Fold | None) -> _Predicted:
    if fold is None:
        return _Predicted(fit_of(refit(model, table, None)).predictions_by_row())
    learnt, held_out = fold
    predictions = no_predictions(table)
    refitted = fit_of(refit(model, table.only_rows(learnt), None))
    predictions[held_out] = refitted.predict(table.values[held_out], model.n_jobs)
    return _Predicted(predictions)
