"""Which method suits this table? Several models, scored on the same folds."""

import dataclasses
import functools
import statistics
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from bagwood.analysis.diagnostics.warnings import evaluate_estimate
from bagwood.analysis.evaluation.error_estimate import Measurement, estimate_error
from bagwood.analysis.evaluation.folds import Fold, baseline_answers, make_folds
from bagwood.analysis.evaluation.metrics import Evaluation, Source, answers_of, evaluate
from bagwood.models.held_out import HeldOut, no_answers
from bagwood.runtime.arrays import Array
from bagwood.runtime.progress import progress_bar
from bagwood.tables.sources import take
from bagwood.tables.training.table import TrainingTable
from bagwood.views.comparison_chart import errors_by_method
from bagwood.views.shown import Shown

BASELINE = "baseline"


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Comparison(Shown):
    """Each list but the warnings has an item for each method, the baseline first."""

    methods: list[str]
    evaluations: list[Evaluation]
    standard_errors: list[float]
    seconds: list[float]  # to fit one fold and predict the rest; the median, which leaves compiling out
    near_best: list[bool]  # whether chance could explain its gap to the lowest error
    later_errors: list[float] | None  # None with no date column and no sign of time order
    n_folds: int
    warnings: list[str]

    @property
    def best(self) -> str:
        return self.methods[int(np.argmin([scores.error for scores in self.evaluations]))]

    @property
    def error_source(self) -> Source:
        return self.evaluations[0].error_source

    def to_dict(self) -> dict[str, list[Any]]:
        table: dict[str, list[Any]] = {
            "method": self.methods,
            "error": [scores.error for scores in self.evaluations],
            "standard_error": self.standard_errors,
            "low": [scores.error_interval[0] for scores in self.evaluations],
            "high": [scores.error_interval[1] for scores in self.evaluations],
            "seconds": self.seconds,
        }
        return table | ({} if self.later_errors is None else {"later_error": self.later_errors})

    def _heading(self) -> str:
        what = "Mean squared error" if self.evaluations[0].classes is None else "Share misclassified"
        rows = f"the same {self.n_folds} held-out folds"
        if self.error_source == "later rows":
            rows = "the latest fifth of the rows, from fits on the earlier ones"
        elif self.error_source == "copies held out":
            rows += ", which keep copies together"
        heading = f"{what} on {rows}, with its 95% interval."
        if self.later_errors is None or self.error_source == "later rows":
            return heading
        return f"{heading} The later error is on the latest fifth of the rows: expect it for later dates."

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


class _Contest(NamedTuple):
    """The methods on one set of folds."""

    by_method: dict[str, Array]  # the held-out answers
    answers: Array  # those of the best method
    seconds: list[float]
    n_folds: int
    warnings: list[str]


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
    table = first._read(X, y, sample_weight, groups)
    measure = functools.partial(_run_contest, models, X, n_folds, seed, verbose)
    estimate = estimate_error(table, measure(table, None), "cross-validated", measure, first.n_jobs)
    believed, held_out = estimate.believed, _by_method(estimate.believed)
    later_errors = None
    if estimate.later is not None:
        later = _by_method(estimate.later)
        later_errors = [later[name].error if name in later else np.nan for name in held_out]
    return Comparison(
        methods=list(held_out),
        evaluations=[evaluate(one, believed.source, believed.baseline_error) for one in held_out.values()],
        standard_errors=[one.standard_error(one.errors) for one in held_out.values()],
        seconds=believed.result.seconds,
        near_best=[not one.is_worse_than(believed.held_out) for one in held_out.values()],
        later_errors=later_errors,
        n_folds=believed.result.n_folds,
        warnings=[*believed.result.warnings, *evaluate_estimate(estimate, first.n_jobs).warnings],
    )


def _by_method(measurement: Measurement[_Contest]) -> dict[str, HeldOut]:
    return {
        name: dataclasses.replace(measurement.held_out, answers=answers)
        for name, answers in measurement.result.by_method.items()
    }


def _run_contest(
    models: Mapping[str, Any],
    X: Any,
    n_folds: int,
    seed: int,
    verbose: bool,
    table: TrainingTable,
    only_fold: Fold | None,
) -> _Contest:
    folds = make_folds(table, n_folds, seed) if only_fold is None else [only_fold]
    by_method, seconds, warnings = {BASELINE: baseline_answers(table, folds)}, [0.0], []
    with progress_bar("Comparing", len(models), verbose) as advance:
        for name, model in models.items():
            try:
                by_method[name], took = _held_out_answers(model, table, X, folds)
                seconds.append(took)
            except ValueError as error:
                warnings.append(f"The method {name} is left out: {error}")
            advance(1)
    best = min(by_method.values(), key=lambda answers: HeldOut.of(table, answers).error)
    return _Contest(by_method, best, seconds, len(folds), warnings)


def _held_out_answers(model: Any, table: TrainingTable, X: Any, folds: list[Fold]) -> tuple[Array, float]:
    answers, seconds, model = no_answers(table), [], clone(model)
    model.verbose = 0
    for learnt, held_out in folds:
        part, asked = table.take_rows(learnt), take(X, held_out, axis=0)
        start = time.perf_counter()
        answers[held_out] = answers_of(model._fit_table(part), asked)
        seconds.append(time.perf_counter() - start)
    return answers, statistics.median_low(seconds)
