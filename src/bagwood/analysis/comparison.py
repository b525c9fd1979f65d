"""Which method suits this table? Several models, scored on the same folds."""

import dataclasses
import math
import statistics
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.base import clone

from bagwood.analysis.doubts import doubts_about_answers, doubts_about_table
from bagwood.analysis.folds import make_folds
from bagwood.analysis.scoring import Evaluation, answers_of, evaluate_answers, no_answers, standard_error
from bagwood.models.out_of_bag import row_errors, weighted_mean
from bagwood.runtime.compiling import Array
from bagwood.runtime.progress import progress_bar
from bagwood.tables.sources import take
from bagwood.tables.training import TrainingTable
from bagwood.views.comparison_chart import errors_by_method
from bagwood.views.shown import Shown

Folds = list[tuple[Array, Array]]

BASELINE = "baseline"


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Comparison(Shown):
    """Each field but the last two has an item for each method, the baseline first."""

    methods: list[str]
    evaluations: list[Evaluation]
    standard_errors: list[float]
    seconds: list[float]  # to fit one fold and predict the rest; the median, which leaves compiling out
    near_best: list[bool]  # whether chance could explain its gap to the lowest error
    n_folds: int
    warnings: list[str]

    @property
    def best(self) -> str:
        return self.methods[int(np.argmin([scores.error for scores in self.evaluations]))]

    def to_dict(self) -> dict[str, list[Any]]:
        return {
            "method": self.methods,
            "error": [scores.error for scores in self.evaluations],
            "standard_error": self.standard_errors,
            "low": [scores.error_interval[0] for scores in self.evaluations],
            "high": [scores.error_interval[1] for scores in self.evaluations],
            "seconds": self.seconds,
        }

    def _heading(self) -> str:
        what = "Mean squared error" if self.evaluations[0].classes is None else "Share misclassified"
        return f"{what} on the same {self.n_folds} held-out folds, with its 95% interval."

    def verdict(self) -> str:
        near = [name for name, is_near in zip(self.methods, self.near_best, strict=True) if is_near]
        near.remove(self.best)
        rest = (
            f"Within chance of it: {', '.join(near)}."
            if near
            else "Row by row, its lead is more than chance."
        )
        return f"Lowest error: {self.best}. {rest}"

    def _notes(self) -> list[str]:
        return [self.verdict(), *(f"Warning: {warning}" for warning in self.warnings)]

    def plot(self, ax: Any = None) -> Any:
        """Each method's error and interval, with its time."""
        return errors_by_method(ax, self.to_dict(), self.near_best, self.evaluations[0].classes is not None)


def compare(
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    n_folds: int = 5,
    seed: int = 0,
    verbose: bool = False,
) -> Comparison:
    """Score the baseline, and clones of some named models. Folds keep groups whole."""
    first = next(iter(models.values()))
    table, warnings = first._read(X, y, sample_weight, groups), []
    folds = make_folds(table, n_folds, seed)
    answers, seconds = {BASELINE: _guesses(table, folds)}, [0.0]
    with progress_bar("Comparing", len(models), verbose) as advance:
        for name, model in models.items():
            try:
                answers[name], took = _held_out_answers(model, table, X, folds)
                seconds.append(took)
            except ValueError as error:
                warnings.append(f"The method {name} is left out: {error}")
            advance(1)
    scores = {name: evaluate_answers(found, table) for name, found in answers.items()}
    errors = {name: row_errors(found, table.target) for name, found in answers.items()}
    best = min(scores, key=lambda name: scores[name].error)
    warnings += [
        *doubts_about_table(table, first.n_jobs),
        *doubts_about_answers(answers[best], table, scores[best]),
    ]
    return Comparison(
        list(scores),
        list(scores.values()),
        [standard_error(by_row, table.unit_weights, table.groups)[0] for by_row in errors.values()],
        seconds,
        [_could_be_chance(by_row - errors[best], table) for by_row in errors.values()],
        len(folds),
        warnings,
    )


def _guesses(table: TrainingTable, folds: Folds) -> Array:
    """The class shares, or the mean, of the rows that each fold learns from."""
    answers = no_answers(table)
    for learnt, held_out in folds:
        target, weights = table.target[learnt], table.unit_weights[learnt]
        answers[held_out] = (
            np.bincount(target, weights, table.n_classes) / weights.sum()
            if table.n_classes
            else weighted_mean(target, weights)
        )
    return answers


def _held_out_answers(model: Any, table: TrainingTable, X: Any, folds: Folds) -> tuple[Array, float]:
    answers, seconds, model = no_answers(table), [], clone(model)
    model.verbose = 0
    for learnt, held_out in folds:
        part, asked = table.take_rows(learnt), take(X, held_out, axis=0)
        start = time.perf_counter()
        answers[held_out] = answers_of(model._fit_table(part), asked)
        seconds.append(time.perf_counter() - start)
    return answers, statistics.median_low(seconds)


def _could_be_chance(gaps: Array, table: TrainingTable) -> bool:
    """A paired test at 95%. Two methods find the same rows hard, so it is sharper than their intervals."""
    spread, n_units = standard_error(gaps, table.unit_weights, table.groups)
    limit = stdtrit(n_units - 1, 0.975) * spread if n_units > 1.5 else math.inf
    return bool(weighted_mean(gaps, table.unit_weights) <= limit)
