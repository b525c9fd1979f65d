"""The out-of-bag error of a fitted model, with its interval, its curve and the reasons to distrust it.

The bags are drawn again from their seed, and each member votes on the rows that it left out. A fit scores
itself in the same way: see `models/ensemble/oob_error.py`.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from bagwood.analysis.evaluation.blend_evaluation import estimate_blend
from bagwood.analysis.evaluation.error_estimate import (
    CHOSEN_ON_THESE_ROWS,
    Estimate,
    estimate_error,
    with_nested_selection,
)
from bagwood.analysis.evaluation.metrics import Evaluation, units_of
from bagwood.analysis.evaluation.warnings import evaluate_estimate, warnings_about_members
from bagwood.analysis.training_table import (
    is_blend,
    refit,
    require_bags,
    scored_oob_votes,
    verified_training_table,
)
from bagwood.models.access import fit_of
from bagwood.models.bagging.aggregate import skills, with_member_weights
from bagwood.models.bagging.estimators import Bagging
from bagwood.models.ensemble.fit import BaggedFit
from bagwood.models.ensemble.oob_record import OutOfBag
from bagwood.models.folds import Fold, make_folds
from bagwood.models.forest.tuned_fit import TunedFit
from bagwood.models.held_out import HeldOut, no_predictions, squared_losses
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.error_curve import BlockMeans, OOBStatistics, oob_means, oob_statistics
from bagwood.views import charts

_FOLDS_FOR_WEIGHTS = 5


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class OOBEvaluation(Evaluation):
    """An `Evaluation` of a forest, a bag or a blend. For a blend the last three of these are None.

    Attributes
    ----------
    oob_error : float
        The plain out-of-bag error, whatever `error_source` is.
    curve : array
        `curve[i]` is the error of the first i + 1 members.
    strength : float
        The mean margin of the votes, or the members' mean R².
    correlation : float
        Between the members' mistakes.
    """

    oob_error: float
    curve: Array | None = None
    strength: float | None = None
    correlation: float | None = None

    def _figures(self) -> dict[str, float]:
        figures = super()._figures()
        if self.error_source != "oob":
            figures["oob_error"] = self.oob_error
        if self.strength is None or self.correlation is None:
            return figures
        return figures | {"strength": self.strength, "correlation": self.correlation}

    def plot(self, ax: Any = None) -> Any:
        """The error against the number of members. For a blend, the predictions."""
        if self.curve is None:
            return self.plot_predictions(ax)
        # A nested error comes from other models, and a threshold's from other answers than this curve's.
        is_nested = self.error_source == "nested"
        return charts.error_curve(
            ax,
            self.curve,
            None if is_nested or self.decision else self.error_interval,
            self.baseline_error,
            units_of(self),
            "OOB" if is_nested or self.error_source == "oob" else "Held-out",
        )


class OOBVotes(NamedTuple):
    """What the members of one model say of the rows that they left out."""

    model: Any
    statistics: OOBStatistics
    predictions: Array
    oob_error: float
    losses: Array  # by row, the squared loss of the mean vote
    half_losses: Array  # (2, n_rows): the same for each half of the members


def oob_evaluation(model: Any, X: Any, y: Any) -> Any:
    """Evaluate a forest, a bag or a blend on its own training table, with no test set.

    The error is out of bag. Where copies or time order make that too low, it is measured again from a
    second fit, and `error_source` says how. The weights and groups of the fit are used again.

    Parameters
    ----------
    model : estimator
        A fitted forest, tuned forest, bag, `AutoClassifier` or `AutoRegressor`.
    X, y : table and column
        The very rows that it was fitted on, in their order.

    Returns
    -------
    OOBEvaluation
        For a survival forest, a `SurvivalEvaluation`.
    """
    model = snapshot(model)
    return evaluate_own_rows(model, estimate_own_rows(model, X, y))


def estimate_own_rows(model: Any, X: Any, y: Any) -> Estimate[Any]:
    """From the rows that the model's own fit held out."""
    if is_blend(model):
        return estimate_blend(model, X, y)
    if require_bags(model).is_survival:
        from bagwood.analysis.evaluation.survival_evaluation import estimate_survival  # Others need not wait.

        return estimate_survival(model, X, y)
    return _estimate_out_of_bag(model, X, y)


def evaluate_own_rows(model: Any, estimate: Estimate[Any]) -> Evaluation:
    fit = fit_of(model)
    estimate = estimate.with_decision(fit.decision)
    if fit.is_blend:
        return OOBEvaluation(**vars(evaluate_estimate(estimate, model.n_jobs)), oob_error=model.oob_error_)
    if fit.is_survival:
        from bagwood.analysis.evaluation.survival_evaluation import evaluate_survival

        return evaluate_survival(estimate)
    return _evaluate_out_of_bag(estimate)


def _estimate_out_of_bag(model: Any, X: Any, y: Any) -> Estimate[OOBVotes]:
    """Count the out-of-bag votes, and correct for whatever makes their error too low."""
    table = verified_training_table(model, X, y)
    scores_at_fit = fit_of(model).out_of_bag
    votes = _count_votes(model, table, X, scores_at_fit)
    measure = functools.partial(_refit_and_count_votes, model, X)
    if isinstance(model, Bagging) and model.weighting == "oob":
        votes = _with_nested_weights(votes, table, X)
        estimate = estimate_error(table, votes, "nested", measure, model.n_jobs)
        estimate = estimate.with_warning(CHOSEN_ON_THESE_ROWS.format("The members' weights"))
    else:
        estimate = estimate_error(table, votes, "oob", measure, model.n_jobs)
    return with_nested_selection(estimate, table, scores_at_fit)


def _evaluate_out_of_bag(estimate: Estimate[OOBVotes]) -> OOBEvaluation:
    """The metrics and warnings of any estimate, and the figures that only members can give."""
    plain = estimate.plain.result
    scores = evaluate_estimate(estimate, plain.model.n_jobs)
    n_members = len(plain.statistics.curve)
    too_few_members = warnings_about_members(plain.losses, plain.half_losses, n_members, estimate.table)
    scores = dataclasses.replace(
        scores,
        chose_settings=isinstance(fit_of(plain.model), TunedFit),
        warnings=[*scores.warnings, *too_few_members],
    )
    statistics = estimate.believed.result.statistics
    return OOBEvaluation(
        **vars(scores),
        oob_error=plain.oob_error,
        curve=statistics.curve,
        strength=statistics.strength,
        correlation=statistics.correlation,
    )


def _count_votes(model: Any, table: TrainingTable, X: Any, stored: OutOfBag | None) -> OOBVotes:
    """Predictions are made from the votes only if none are `stored`.

    Summed in another order, a tied vote could fall the other way than it did for `oob_error_`.
    """
    fit: BaggedFit = fit_of(model)
    predictions = no_predictions(table) if stored is None else stored.predictions
    losses = np.empty((len(BlockMeans._fields), len(table.target)))

    def score_block(rows: slice, mean_votes: BlockMeans) -> None:
        losses[:, rows] = [squared_losses(means, table.target[rows]) for means in mean_votes]
        if stored is None:
            predictions[rows] = fit.from_mean_vote(mean_votes.whole)

    member_votes = scored_oob_votes(fit, table, X, model.n_jobs)
    statistics = oob_statistics(member_votes, table.target, table.relative_weights, model.n_jobs, score_block)
    return OOBVotes(
        model=model,
        statistics=statistics,
        predictions=predictions,
        oob_error=HeldOut.of(table, predictions).error if stored is None else stored.error,
        losses=losses[0],
        half_losses=losses[1:],
    )


def _refit_and_count_votes(model: Any, X: Any, table: TrainingTable, fold: Fold | None) -> OOBVotes:
    """Rows of no weight are in no bag, so every member votes on a fold's held-out rows."""
    if fold is None:
        refitted = refit(model, table, X)
        return _count_votes(refitted, table, X, fit_of(refitted).out_of_bag)
    learnt, held_out = fold
    refitted = refit(model, table.only_rows(learnt), X)
    # The predictions that a fit stores cover the learnt rows too. The votes cover only the held-out ones.
    return _count_votes(refitted, table.only_rows(held_out), X, stored=None)


def _with_nested_weights(votes: OOBVotes, table: TrainingTable, X: Any) -> OOBVotes:
    """Each fold of the rows is predicted with the members' weights that the other folds would give."""
    fit: BaggedFit = fit_of(votes.model)
    n_jobs = votes.model.n_jobs
    member_votes = scored_oob_votes(fit, table, X, n_jobs)
    n_folds = min(_FOLDS_FOR_WEIGHTS, table.n_units)
    predictions = no_predictions(table)
    for learnt, held_out in make_folds(table, n_folds, fit.bag_plan.seed):
        others = table.only_rows(learnt)
        on_others = oob_statistics(member_votes, table.target, others.relative_weights, n_jobs)
        weighted_votes = with_member_weights(member_votes, skills(on_others.member_errors, others))
        mean_votes = oob_means(weighted_votes, table.target, table.relative_weights, n_jobs)
        predictions[held_out] = mean_votes[held_out]
    return votes._replace(predictions=predictions)
