"""A forest's prediction intervals and sets, from its out-of-bag rows. `conformal.py` finds their bounds."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from bagwood.models.access import align_rows, fit_of, require_one_output
from bagwood.models.base import Model
from bagwood.models.conformal import BOTH_WAYS, COVERAGE, conformal_bound, prediction_sets, widen_later_rows
from bagwood.models.forecasting import make_forecasts
from bagwood.models.forest.fit import ForestFit
from bagwood.models.forest.job import ForestJob
from bagwood.models.params.constraints import BOOLEAN, check_argument
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.sampling import draw_oob_mask, oob_mask_by_group, plan_bags
from bagwood.tables.training.duplicates import with_duplicates_grouped
from bagwood.trees.predict.aggregate import masked_mean_vote, predict_mean
from bagwood.trees.predict.traverse import EVERY_ROW

# As a fraction of the mean spread. Without it, a row on which all the trees agree would get no width.
_SPREAD_FLOOR = 0.02
# With fewer trees, too few would miss both a row and its duplicate.
_FEWEST_TREES_FOR_DUPLICATES = 50
_TREES_FOR_ONE_IN_A_FORECAST = 20


def prepare_intervals_and_sets(fit: ForestFit, job: ForestJob) -> ForestFit:
    """Add what they need where the plain out-of-bag rows are too easy: with duplicates, or with dates."""
    is_selectors_trial = job.table.usable_columns is not None
    if fit.outputs or is_selectors_trial:
        return fit
    if fit.n_members >= _FEWEST_TREES_FOR_DUPLICATES:
        fit = _with_duplicates_left_out(fit, job)
    if fit.classes is None:
        forecasts = make_forecasts(job.table, fit.bag_plan.seed, _forecaster(fit, job))
        fit = dataclasses.replace(fit, forecasts=forecasts)
    return fit


def _forecaster(fit: ForestFit, job: ForestJob) -> Callable[[int, Array, Array], Array]:
    """As `make_forecasts` needs it. Each small forest has its own bags."""
    plan = fit.bag_plan
    size = max(fit.n_members // _TREES_FOR_ONE_IN_A_FORECAST, 1)
    ranked_job = functools.cache(job.ranked)

    def forecast(number: int, learnt: Array, asked: Array) -> Array:
        table = job.table.only_rows(learnt)
        bags = plan_bags(plan.seed, plan.n_rows, plan.draws_per_row, table.weights, table.groups)
        trees = ranked_job().grow_trial(table, bags, range(number * size, (number + 1) * size))
        return predict_mean(trees, table.values[asked], False, job.n_jobs)

    return forecast


def _with_duplicates_left_out(fit: ForestFit, job: ForestJob) -> ForestFit:
    """Add each row's prediction from the trees that missed its duplicates too."""
    grouped = with_duplicates_grouped(job.table)
    if grouped is None or grouped.groups is None:
        return fit
    oob_mask = oob_mask_by_group(draw_oob_mask(job.bags, fit.n_members, job.n_jobs), grouped.groups)
    predictions, spread = fit.oob_predictions(job.table, oob_mask, None, job.n_jobs)
    if np.isnan(predictions).mean() > 0.5:  # So many duplicates that some are in nearly every bag.
        return fit
    scores = fit.oob_scores()
    if spread is not None and scores.spread is not None:
        scores = dataclasses.replace(scores, spread=np.where(np.isnan(predictions), scores.spread, spread))
    scores = dataclasses.replace(scores, independent_predictions=predictions)
    return dataclasses.replace(fit, out_of_bag=scores)


def _checked_fit(model: Model[Any], coverage: float) -> ForestFit:
    require_one_output(model, "an interval or a set")
    check_argument("coverage", coverage, COVERAGE)
    fit = fit_of(model)
    if fit.out_of_bag is None:
        without_bags = argument("bootstrap", False) + ", so it has no bags"
        raise ArgumentError(
            "Intervals and sets come from the out-of-bag rows, but this forest was fitted with ",
            argument("oob_score", False) if fit.bag_plan.has_bags else without_bags,
            ". Fit it again without that.",
        )
    return fit


def predict_interval(model: Model[Any], X: Any, coverage: float) -> Array:
    """prediction ± factor * (spread + floor), where the spread is the trees' standard deviation."""
    fit = _checked_fit(model, coverage)
    coverage = float(coverage)
    factor, floor = fit.cached(("half width", coverage), lambda: _factor_and_floor(fit, coverage))
    values = align_rows(model, X)
    votes = masked_mean_vote(fit.trees, values, EVERY_ROW, False, model.n_jobs)
    scale = fit.trees.scale
    spreads = votes.spread / scale if floor and votes.spread is not None else np.ones(len(values))
    with np.errstate(over="ignore"):
        half_widths = widen_later_rows(
            factor * (spreads + floor), scale, fit, fit.forecasts, values, coverage
        )
        return fit.from_mean(votes.mean)[:, None] + (half_widths * scale)[:, None] * BOTH_WAYS


def _factor_and_floor(fit: ForestFit, coverage: float) -> tuple[float, float]:
    """The floor is divided by the trees' scale."""
    scores = fit.oob_scores()
    held_out = fit.held_out()
    assert scores.spread is not None
    is_plain = scores.independent_predictions is None
    residuals = scores.row_scores if is_plain else held_out.target - held_out.predictions
    misses = np.abs(residuals / fit.trees.scale)
    spreads = scores.spread / fit.trees.scale
    rows = np.flatnonzero(held_out.is_scored)
    floor = _SPREAD_FLOOR * held_out.mean(spreads)
    if not floor:  # The trees never disagreed, as when there is only one, so all rows get one width.
        return conformal_bound(misses, held_out, rows, coverage), 0.0
    return conformal_bound(misses / (spreads + floor), held_out, rows, coverage), floor


def predict_set(model: Model[Any], X: Any, coverage: float, by_class: bool) -> Array:
    """The classes whose probability reaches a bound, and always the most probable."""
    fit = _checked_fit(model, coverage)
    check_argument("by_class", by_class, BOOLEAN)
    knows_training_classes = fit.oob_scores().own_classes is not None  # Format version 1 does not.
    by_class = by_class and knows_training_classes
    return prediction_sets(
        model.predict_proba(X), fit, fit.held_out, lambda: _own_probabilities(fit), float(coverage), by_class
    )


def _own_probabilities(fit: ForestFit) -> Array:
    """By training row, the held-out probability of its own class."""
    scores = fit.oob_scores()
    if scores.independent_predictions is None:
        return scores.row_scores
    return scores.independent_predictions[np.arange(len(scores.row_scores)), scores.own_classes]
