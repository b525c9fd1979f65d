"""A whole fit: find the settings and the rounds on held-out rows, and then learn from every row."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwood.models.boosting.algorithm import Boosted, BoostingJob, boost
from bagwood.models.boosting.early_stopping import whole_fold
from bagwood.models.boosting.fit import BoostingFit
from bagwood.models.boosting.losses import weighted_quantile
from bagwood.models.boosting.settings import settings_for_given_rounds, settings_to_try
from bagwood.models.folds import Fold
from bagwood.models.forecasting import Forecasts, make_forecasts
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar

# A booster that only measures how far forecasts miss may take steps as long as this.
_RATE_OF_A_FORECAST = 0.3


def boost_on_folds(
    job: BoostingJob, folds: list[Fold], arguments: Mapping[str, Any], stops_early: bool
) -> Boosted:
    """With the estimator's arguments, and the best of the settings that they leave open."""
    if arguments["n_estimators"] == "auto" and stops_early:
        candidates = settings_to_try(job.own_table, job.loss, arguments)
        label, total = "Finding the rounds", None
    else:
        candidates = [settings_for_given_rounds(job.own_table, arguments)]
        label, total = "Boosting", candidates[0].n_estimators
    with progress_bar(label, total, job.verbose) as advance:
        trials = (boost(job, settings, folds, stops_early, advance) for settings in candidates)
        return min(trials, key=lambda trial: trial.least_loss)


def refit_on_every_row(trial: Boosted) -> BoostingFit:
    job = trial.job
    with progress_bar("Boosting", trial.settings.n_estimators, job.verbose) as advance:
        return boost(job, trial.settings, [whole_fold(job.table)], False, advance).fits[0]


def with_quantile_corrected(fit: BoostingFit, quantile: float) -> BoostingFit:
    """Shift the predictions so that the quantile's share of the held-out rows lies below them.

    A booster bends towards the rows that it learns, so fewer new rows than it was asked lie within a tail's
    quantile.
    """
    held_out = fit.held_out
    assert held_out is not None
    residuals = held_out.target - held_out.predictions
    shift = weighted_quantile(residuals, held_out.relative_weights, quantile)
    return dataclasses.replace(
        fit,
        initial_scores=fit.initial_scores + shift,
        held_out=dataclasses.replace(held_out, predictions=held_out.predictions + shift),
    )


def forecast_errors(trial: Boosted) -> Forecasts | None:
    """For intervals past the training dates. These boosters go as far as the trial's, in fewer rounds."""
    job = trial.job
    rate = max(trial.settings.learning_rate, _RATE_OF_A_FORECAST)
    n_rounds = math.ceil(trial.settings.n_estimators * trial.settings.learning_rate / rate)
    settings = dataclasses.replace(trial.settings, n_estimators=max(n_rounds, 1), learning_rate=rate)

    def forecast(_: int, learnt: Array, asked: Array) -> Array:
        if job.loss.link == "log" and not job.table.target[learnt].any():
            return np.zeros(len(asked))
        [fit] = boost(job, settings, [(learnt, asked[:0])], False, lambda n_rounds: None).fits
        return job.predict(fit, asked)

    return make_forecasts(job.own_table, job.seed, forecast)
