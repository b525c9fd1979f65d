"""A forest's prediction intervals and sets, from its out-of-bag rows. `conformal.py` finds their bounds."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from bagwood.models.access import align_rows, fit_of, require_one_output
from bagwood.models.base import Model
from bagwood.models.forest.conformal import (
    COVERAGE,
    conformal_bound,
    fit_widening,
    least_probabilities_by_class,
)
from bagwood.models.forest.fit import ForestFit
from bagwood.models.forest.forecasting import make_forecasts
from bagwood.models.forest.job import ForestJob
from bagwood.models.params.constraints import BOOLEAN, check_argument
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.sampling import draw_oob_mask, oob_mask_by_group
from bagwood.tables.training.duplicates import with_duplicates_grouped
from bagwood.trees.predict.aggregate import masked_mean_vote
from bagwood.trees.predict.traverse import EVERY_ROW
from bagwood.views.text import some_names

# As a fraction of the mean spread. Without it, a row on which all the trees agree would get no width.
_SPREAD_FLOOR = 0.02
# With fewer trees, too few would miss both a row and its duplicate.
_FEWEST_TREES_FOR_DUPLICATES = 50
_BOTH_WAYS = np.array([-1.0, 1.0])


def prepare_intervals_and_sets(fit: ForestFit, job: ForestJob) -> ForestFit:
    """Add what they need where the plain out-of-bag rows are too easy: with duplicates, or with dates."""
    is_selectors_trial = job.table.usable_columns is not None
    if fit.outputs or is_selectors_trial:
        return fit
    if fit.n_members >= _FEWEST_TREES_FOR_DUPLICATES:
        fit = _with_duplicates_left_out(fit, job)
    if fit.classes is None:
        fit = dataclasses.replace(fit, forecasts=make_forecasts(job, fit.bag_plan, fit.n_members))
    return fit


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
        half_widths = _widen_later_rows(factor * (spreads + floor), fit, values, coverage)
        return fit.from_mean(votes.mean)[:, None] + (half_widths * scale)[:, None] * _BOTH_WAYS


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


def _widen_later_rows(half_widths: Array, fit: ForestFit, values: Array, coverage: float) -> Array:
    """Past the last training date, a half width is at least start + slope * horizon."""
    forecasts = fit.forecasts
    if forecasts is None:
        return half_widths
    start, slope = fit.cached(
        ("widening", coverage), lambda: fit_widening(forecasts, fit.trees.scale, coverage)
    )
    horizons = values[:, forecasts.column] - forecasts.last_date
    is_later = horizons > 0
    half_widths[is_later] = np.maximum(half_widths[is_later], start + slope * horizons[is_later])
    return half_widths


def predict_set(model: Model[Any], X: Any, coverage: float, by_class: bool) -> Array:
    """The classes whose probability reaches a bound, and always the most probable."""
    fit = _checked_fit(model, coverage)
    check_argument("by_class", by_class, BOOLEAN)
    knows_training_classes = fit.oob_scores().own_classes is not None  # Format version 1 does not.
    find_bounds = _bounds_by_class if by_class and knows_training_classes else _one_bound
    bounds = find_bounds(fit, coverage)
    probabilities = model.predict_proba(X)
    is_in_set = probabilities >= bounds
    is_in_set[np.arange(len(probabilities)), probabilities.argmax(axis=1)] = True
    return is_in_set


def _own_probabilities(fit: ForestFit) -> Array:
    """By training row, the held-out probability of its own class."""
    scores = fit.oob_scores()
    if scores.independent_predictions is None:
        return scores.row_scores
    return scores.independent_predictions[np.arange(len(scores.row_scores)), scores.own_classes]


def _one_bound(fit: ForestFit, coverage: float) -> Any:
    def find() -> float:
        held_out = fit.held_out()
        rows = np.flatnonzero(held_out.is_scored)
        return -conformal_bound(-_own_probabilities(fit), held_out, rows, float(coverage))

    return fit.cached(("one bound", float(coverage)), find)


def _bounds_by_class(fit: ForestFit, coverage: float) -> Any:
    bounds, small_classes = fit.cached(
        ("bounds by class", float(coverage)),
        lambda: least_probabilities_by_class(_own_probabilities(fit), fit.held_out(), float(coverage)),
    )
    if fit.classes is not None and len(small_classes):
        warnings.warn(
            f"A coverage of {coverage} cannot be promised within each of these classes, which have too few "
            f"training rows: {some_names(fit.classes[small_classes].tolist())}. They share one bound.",
            stacklevel=5,
        )
    return bounds
