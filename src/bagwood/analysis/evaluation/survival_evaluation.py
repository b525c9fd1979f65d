"""The error of a survival forest: how well it orders the rows, and how true its curves are."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bagwood.analysis.evaluation.error_estimate import Estimate, estimate_error, with_nested_selection
from bagwood.analysis.evaluation.metrics import Evaluation
from bagwood.analysis.evaluation.survival_metrics import choose_times, integrated_brier_score, kaplan_meier
from bagwood.analysis.evaluation.warnings import evaluate_estimate, warnings_about_unscored_rows
from bagwood.analysis.training_table import refit, scored_oob_mask, verified_training_table
from bagwood.models.access import fit_of
from bagwood.models.folds import Fold
from bagwood.models.held_out import HeldOut
from bagwood.models.params.constraints import NONE, check_argument, number_between
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.survival.times import TIME
from bagwood.views import survival_charts

_MOST_CURVES = 20_000  # A longer table's curves are scored on a sample.
_RISK_GROUPS = "Lowest risk", "Lower", "Higher", "Highest risk"
_MOST_CALIBRATION_GROUPS = 10
_ROWS_IN_A_GROUP = 40


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SurvivalEvaluation(Evaluation):
    """An `Evaluation` of a survival forest.

    Its `error` is 1 less Harrell's C. Its `metrics` are `concordance`, which is C, `integrated_brier`, and
    `baseline_integrated_brier`, that of one Kaplan-Meier curve for all the rows.

    Attributes
    ----------
    actual, predicted : array
        By scored row, its time and its event as 1 or 0; and its risk. Above 20,000 rows, a sample.
    times : array
        Up to a hundred event times.
    chances : array of shape (n_rows, n_times)
        Each of those rows' held-out chance of surviving to each.
    weights : array
        The rows' weights, the largest being 1.
    """

    times: Array
    chances: Array
    weights: Array

    def plot_predictions(self, ax: Any = None) -> Any:
        """For each quarter of the rows by risk, its Kaplan-Meier curve, and dashed its mean predicted one."""
        groups = _groups_by(self.predicted, len(_RISK_GROUPS))
        labels = _RISK_GROUPS if len(groups) == len(_RISK_GROUPS) else ["All rows"]
        groups = groups if len(labels) > 1 else [np.concatenate(groups)]
        observed = [
            kaplan_meier(self.actual[rows], self.weights[rows], self.times).chances for rows in groups
        ]
        predicted = [np.average(self.chances[rows], axis=0, weights=self.weights[rows]) for rows in groups]
        return survival_charts.curves_by_risk(ax, self.times, np.array(observed), np.array(predicted), labels)

    def plot_calibration(self, ax: Any = None, at: float | None = None) -> Any:
        """The observed chance of surviving against the predicted one, in groups of rows, with 95% intervals.

        `at` is the time. By default it is the median time of the events.
        """
        check_argument("at", at, NONE | number_between(0, float(self.actual[:, TIME].max())))
        place = len(self.times) // 2 if at is None else int(np.count_nonzero(self.times[1:] <= at))
        chances = self.chances[:, place]
        groups = _groups_by(chances, min(max(len(chances) // _ROWS_IN_A_GROUP, 2), _MOST_CALIBRATION_GROUPS))
        predicted = [np.average(chances[rows], weights=self.weights[rows]) for rows in groups]
        curves = [kaplan_meier(self.actual[rows], self.weights[rows], self.times[[place]]) for rows in groups]
        observed, standard_errors = np.hstack(curves)
        time = self.times[place] if at is None else max(at, self.times[0])
        return survival_charts.survival_calibration(
            ax, np.array(predicted), observed, 2 * standard_errors, time
        )


def _groups_by(numbers: Array, n_groups: int) -> list[Array]:
    """Rows in groups of one size, from the lowest up. Ties fall at random, since a file may be sorted."""
    order = np.lexsort((np.random.default_rng(0).random(len(numbers)), numbers))
    return np.array_split(order, min(n_groups, len(numbers)))


class _OOBRisks(NamedTuple):
    predictions: Array
    model: Any
    oob_mask: Array


def estimate_survival(model: Any, X: Any, y: Any) -> Estimate[_OOBRisks]:
    """Out of bag, with the same checks of the rows' independence as any forest gets."""
    table = verified_training_table(model, X, y)
    measure = functools.partial(_refit_and_predict, model)
    estimate = estimate_error(table, _predict_out_of_bag(model, table), "oob", measure, model.n_jobs)
    return with_nested_selection(estimate, table, fit_of(model).out_of_bag)


def evaluate_survival(estimate: Estimate[_OOBRisks]) -> SurvivalEvaluation:
    result = estimate.believed.result
    model = result.model
    fit = fit_of(model)
    table = estimate.table
    scores = evaluate_estimate(estimate, model.n_jobs)
    too_few_trees = warnings_about_unscored_rows(estimate.plain.held_out.predictions, fit.n_members, table)
    scores = dataclasses.replace(scores, warnings=[*scores.warnings, *too_few_trees])

    def predict_chances(rows: Array, times: Array) -> Array:
        bits = result.oob_mask[:, rows >> 6] >> (rows & 63).astype(np.uint64) & np.uint64(1)
        return fit.curves(table.values[rows], times, True, model.n_jobs, np.ascontiguousarray(bits.T, bool))

    return with_curves(scores, HeldOut.of(table, result.predictions), predict_chances)


def with_curves(
    scores: Evaluation, held_out: HeldOut, predict_chances: Callable[[Array, Array], Array]
) -> SurvivalEvaluation:
    """Add the figures of the curves. `predict_chances` takes some of the rows, and the times."""
    rows = np.flatnonzero(held_out.is_scored)
    if len(rows) > _MOST_CURVES:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_CURVES, replace=False))
    target = held_out.target[rows]
    weights = held_out.relative_weights[rows]
    times = choose_times(target)
    chances = predict_chances(rows, times)
    baseline = np.broadcast_to(kaplan_meier(target, weights, times).chances, chances.shape)
    metrics = scores.metrics | {
        "integrated_brier": integrated_brier_score(target, weights, times, chances),
        "baseline_integrated_brier": integrated_brier_score(target, weights, times, baseline),
    }
    sampled: dict[str, Any] = {"metrics": metrics, "actual": target, "predicted": held_out.predictions[rows]}
    return SurvivalEvaluation(**(vars(scores) | sampled), times=times, chances=chances, weights=weights)


def _predict_out_of_bag(model: Any, table: TrainingTable) -> _OOBRisks:
    fit = fit_of(model)
    oob_mask = scored_oob_mask(fit, table, model.n_jobs)
    risks, _ = fit.oob_predictions(table, oob_mask, None, model.n_jobs)
    return _OOBRisks(risks, model, oob_mask)


def _refit_and_predict(model: Any, table: TrainingTable, fold: Fold | None) -> _OOBRisks:
    if fold is None:
        return _predict_out_of_bag(refit(model, table, None), table)
    learnt, held_out = fold
    return _predict_out_of_bag(refit(model, table.only_rows(learnt), None), table.only_rows(held_out))
