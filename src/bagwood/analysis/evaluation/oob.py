"""How good is the model? An answer from the rows that its members left out."""

import dataclasses
import functools
from typing import Any, NamedTuple

from bagwood.analysis.diagnostics.warnings import evaluate_estimate, too_few_members
from bagwood.analysis.evaluation.error_estimate import Estimate, Measurement, estimate_error
from bagwood.analysis.evaluation.folds import Fold, make_folds
from bagwood.analysis.evaluation.metrics import Evaluation
from bagwood.analysis.evaluation.training_table import mark_scored_rows, recall_training_table, refit
from bagwood.models.bagging.aggregate import skills, weighted
from bagwood.models.held_out import HeldOut, no_answers
from bagwood.models.snapshots import snapshot
from bagwood.runtime.arrays import Array
from bagwood.tables.training.table import TrainingTable
from bagwood.trees.oob.error_curve import OOBStatistics, oob_statistics
from bagwood.views import charts

_FOLDS_FOR_WEIGHTS = 5
_CHOSEN_BY_THE_ROWS = (
    "{} were chosen on these rows, so the plain out-of-bag error is too low. The error shown allows for that."
)


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class OOBEvaluation(Evaluation):
    """An `Evaluation` of a forest or a bag, with what only an ensemble of bags can tell.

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
    curve: Array
    strength: float
    correlation: float

    def _figures(self) -> dict[str, float]:
        plain = {} if self.error_source == "oob" else {"oob_error": self.oob_error}
        return super()._figures() | plain | {"strength": self.strength, "correlation": self.correlation}

    def plot(self, ax: Any = None) -> Any:
        """The error against the number of members."""
        # A nested error comes from other models, so its interval is not this curve's.
        is_nested = self.error_source == "nested"
        return charts.error_curve(
            ax,
            self.curve,
            None if is_nested else self.error_interval,
            self.baseline_error,
            self.classes is not None,
            "OOB" if is_nested or self.error_source == "oob" else "Held-out",
        )


class OOBVotes(NamedTuple):
    """What the members of one model say of the rows that they left out."""

    model: Any
    oob_statistics: OOBStatistics
    answers: Array
    oob_error: float


def oob_evaluation(model: Any, X: Any, y: Any) -> OOBEvaluation:
    """Evaluate a forest or a bag on its own training table, with no test set.

    The error is out of bag. Where copies or time order make that too low, it is measured again from a
    second fit, and `error_source` says how. The weights and groups of the fit are used again.

    Parameters
    ----------
    model : estimator
        A fitted forest, tuned forest or bag.
    X, y : table and column
        The very rows that it was fitted on, in their order.

    Returns
    -------
    OOBEvaluation
    """
    model = snapshot(model)
    return evaluate_out_of_bag(estimate_out_of_bag(model, X, y))


def estimate_out_of_bag(model: Any, X: Any, y: Any) -> Estimate[OOBVotes]:
    table = recall_training_table(model, X, y)
    votes, stored = _count_votes(model, table, X), model._fitted.out_of_bag
    measure = functools.partial(_measure, model, X)
    is_weighted = getattr(model, "weighting", None) == "oob"
    if is_weighted:
        votes = _with_nested_weights(votes, table, X)
    estimate = estimate_error(table, votes, "nested" if is_weighted else "oob", measure, model.n_jobs)
    if is_weighted:
        estimate = estimate.warned(_CHOSEN_BY_THE_ROWS.format("The members' weights"))
    if stored is not None and stored.is_selected:
        return _with_nested_selection(estimate, table, stored.independent_answers)
    return estimate


def evaluate_out_of_bag(estimate: Estimate[OOBVotes]) -> OOBEvaluation:
    plain, believed = estimate.plain.result, estimate.believed.result.oob_statistics
    scores = evaluate_estimate(estimate, plain.model.n_jobs)
    scores = dataclasses.replace(
        scores,
        chose_settings=hasattr(plain.model, "best_params_"),
        warnings=[*scores.warnings, *too_few_members(plain.oob_statistics, estimate.table)],
    )
    return OOBEvaluation(
        **vars(scores),
        oob_error=plain.oob_error,
        curve=believed.curve,
        strength=believed.strength,
        correlation=believed.correlation,
    )


def _count_votes(model: Any, table: TrainingTable, X: Any) -> OOBVotes:
    ballots = model._ballots(table, mark_scored_rows(model, table), X)
    votes, stored = (
        oob_statistics(ballots, table.target, table.relative_weights, model.n_jobs),
        model._fitted.out_of_bag,
    )
    # Summed in another order, a tied vote could fall the other way than it did for `oob_error_`.
    if stored is not None:
        return OOBVotes(model, votes, stored.answers, stored.error)
    answers = model._finish(votes.means)
    return OOBVotes(model, votes, answers, HeldOut.of(table, answers).error)


def _measure(model: Any, X: Any, table: TrainingTable, fold: Fold | None) -> OOBVotes:
    """Rows of no weight are in no bag, so every member votes on a fold's held-out rows."""
    if fold is None:
        return _count_votes(refit(model, table, X), table, X)
    earlier, later = fold
    votes = _count_votes(refit(model, table.only_rows(earlier), X), table.only_rows(later), X)
    # A stored fit has answers for the earlier rows too. The replay has them only for the later ones.
    return votes._replace(answers=votes.model._finish(votes.oob_statistics.means))


def _with_nested_weights(votes: OOBVotes, table: TrainingTable, X: Any) -> OOBVotes:
    """Each fold of the rows is answered with the members' weights that the other folds would give."""
    bag, answers = votes.model, no_answers(table)
    ballots = bag._ballots(table, mark_scored_rows(bag, table), X)
    n_folds = min(_FOLDS_FOR_WEIGHTS, table.n_units)
    for others, fold in make_folds(table, n_folds, bag._fitted.training.seed):
        rest = table.only_rows(others)
        member_errors = oob_statistics(ballots, table.target, rest.relative_weights, bag.n_jobs).member_errors
        its_ballots = weighted(ballots, skills(member_errors, rest))
        answers[fold] = oob_statistics(its_ballots, table.target, table.relative_weights, bag.n_jobs).means[
            fold
        ]
    return votes._replace(answers=answers)


def _with_nested_selection(
    estimate: Estimate[OOBVotes], table: TrainingTable, answers: Array | None
) -> Estimate[OOBVotes]:
    """The selector has made the same checks, with the whole selection repeated for each measurement."""
    if answers is None:
        return estimate.warned(
            "This model has no nested error. Its columns were chosen on the rows that score it, so the error "
            "shown is too low. Give the selector a cv."
        )
    estimate = estimate.warned(_CHOSEN_BY_THE_ROWS.format("The model's columns"))
    held_out = HeldOut.of(table, answers)
    nested = Measurement("nested", estimate.believed.result, held_out)
    if (later := estimate.later) and not (held_out.is_scored & ~later.held_out.is_scored).any():
        held_out = dataclasses.replace(held_out, groups=later.held_out.groups)
        nested = dataclasses.replace(nested, held_out=held_out, baseline_error=later.baseline_error)
    has_switched = estimate.believed.source in ("copies held out", "later rows")
    if has_switched and estimate.believed.held_out.error > held_out.error:
        return estimate
    return dataclasses.replace(estimate, believed=nested)
