"""How good is the model? An answer from the rows that its members left out."""

import dataclasses
from typing import Any

from bagwood.analysis.doubts import doubts_about_answers, doubts_about_table, too_few_members
from bagwood.analysis.recall import mark_scored_rows, recall_training_table
from bagwood.analysis.scoring import Evaluation, evaluate_answers
from bagwood.runtime.compiling import Array
from bagwood.trees.ballots import replay
from bagwood.views import charts


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class OOBEvaluation(Evaluation):
    """An `Evaluation` from out-of-bag rows, with what only an ensemble of bags can tell.

    Attributes
    ----------
    curve : array
        `curve[i]` is the error of the first i + 1 members.
    strength : float
        The mean margin of the votes, or the members' mean R².
    correlation : float
        Between the members' mistakes.
    """

    curve: Array
    strength: float
    correlation: float

    _SOURCE = "OOB"

    def _figures(self) -> dict[str, float]:
        return super()._figures() | {"strength": self.strength, "correlation": self.correlation}

    def plot(self, ax: Any = None) -> Any:
        """The error against the number of members."""
        return charts.error_curve(
            ax, self.curve, self.error_interval, self.baseline_error, self.classes is not None
        )


def oob_evaluation(model: Any, X: Any, y: Any) -> OOBEvaluation:
    """Evaluate a forest or a bag on its own training table, with no test set.

    The weights and groups of the fit are used again. Read `warnings` before trusting `error`.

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
    table = recall_training_table(model, X, y)
    ballots = model._ballots(table, mark_scored_rows(model, table), X)
    votes = replay(ballots, table.target, table.unit_weights, model.n_jobs)
    # Summed in another order, a tied vote could fall the other way than it did for `oob_error_`.
    stored = model._fitted.out_of_bag
    answers = model._finish(votes.means) if stored is None else stored.answers
    scores = evaluate_answers(answers, table)
    warnings = [
        *doubts_about_table(table, model.n_jobs),
        *doubts_about_answers(answers, table, scores),
        *too_few_members(votes, table),
    ]
    if getattr(model, "weighting", None) == "oob":
        warnings.append(
            "The members' weights were chosen on the same rows that score them, so the error is too low, "
            "most of all on a small or noisy table. Confirm it by cross-validation."
        )
    return OOBEvaluation(
        **vars(dataclasses.replace(scores, warnings=warnings)),
        curve=votes.curve,
        strength=votes.strength,
        correlation=votes.correlation,
    )
