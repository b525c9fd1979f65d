"""Compare several models on one table, by scoring them on the same folds."""

import dataclasses
import functools
import statistics
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from bagwood.analysis.evaluation.baseline import baseline_predictions
from bagwood.analysis.evaluation.error_estimate import Measurement, estimate_error
from bagwood.analysis.evaluation.metrics import Evaluation, Source, evaluate, predictions_of, units_of
from bagwood.analysis.evaluation.warnings import evaluate_estimate
from bagwood.models.access import fit_table, read_for, set_fit
from bagwood.models.base import Model
from bagwood.models.folds import Fold, make_folds
from bagwood.models.held_out import HeldOut, no_predictions
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import message_of
from bagwood.runtime.progress import progress_bar
from bagwood.tables.edit import take
from bagwood.tables.training.table import TrainingTable
from bagwood.views.comparison_chart import errors_by_method
from bagwood.views.shown import Shown
from bagwood.views.tabular import format_seconds

BASELINE = "baseline"


@dataclasses.dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Comparison(Shown):
    """Each list but the warnings has an item for each method, the baseline first."""

    methods: list[str]
    evaluations: list[Evaluation]
    standard_errors: list[float]
    seconds: list[float]  # to fit one fold and predict the rest; the median, which leaves compiling out
    near_best: list[bool]  # whether chance could explain its difference from the lowest error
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

    def shown_table(self) -> dict[str, list[str]]:
        """As the terminal and the report give it."""
        format_error = self.evaluations[0].format_error
        intervals = [map(format_error, scores.error_interval) for scores in self.evaluations]
        columns = {
            "method": self.methods,
            "error": [format_error(scores.error) for scores in self.evaluations],
            "95% interval": [" to ".join(interval) for interval in intervals],
        }
        if self.later_errors is not None:
            columns["later rows"] = [format_error(error) for error in self.later_errors]
        return columns | {"one fit": [format_seconds(seconds) if seconds else "" for seconds in self.seconds]}

    def _heading(self) -> str:
        what = "Root mean squared error" if self.evaluations[0].classes is None else "Share misclassified"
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
        if near:
            return f"Lowest error: {self.best}. Within chance of it: {', '.join(near)}."
        return f"Lowest error: {self.best}. Row by row, its lead is more than chance."

    def _notes(self) -> list[str]:
        return [self.verdict(), *(f"Warning: {warning}" for warning in self.warnings)]

    def plot(self, ax: Any = None) -> Any:
        """Each method's error and interval, with its time."""
        return errors_by_method(ax, self.to_dict(), self.near_best, units_of(self.evaluations[0]))


class _MethodResults(NamedTuple):
    """What the methods gave on one set of folds."""

    by_method: dict[str, Array]  # the held-out predictions
    predictions: Array  # those of the best method
    seconds: list[float]
    n_folds: int
    warnings: list[str]


def compare(
    models: Mapping[str, Model[Any]],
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
    table = read_for(first, X, y, sample_weight, groups)
    measure = functools.partial(_run_methods, models, X, n_folds, seed, verbose)
    estimate = estimate_error(table, measure(table, None), "cross-validated", measure, first.n_jobs)
    believed = estimate.believed
    held_out = _by_method(believed)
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


def _by_method(measurement: Measurement[_MethodResults]) -> dict[str, HeldOut]:
    return {
        name: dataclasses.replace(measurement.held_out, predictions=predictions)
        for name, predictions in measurement.result.by_method.items()
    }


def _run_methods(
    models: Mapping[str, Model[Any]],
    X: Any,
    n_folds: int,
    seed: int,
    verbose: bool,
    table: TrainingTable,
    only_fold: Fold | None,
) -> _MethodResults:
    folds = make_folds(table, n_folds, seed) if only_fold is None else [only_fold]
    by_method = {BASELINE: baseline_predictions(table, folds)}
    seconds = [0.0]
    warnings = []
    with progress_bar("Comparing", len(models), verbose) as advance:
        for name, model in models.items():
            try:
                by_method[name], fold_seconds = _held_out_predictions(model, table, X, folds)
                seconds.append(fold_seconds)
            except ValueError as error:
                warnings.append(f"The method {name} is left out: " + message_of(error))
            advance(1)
    best = min(by_method.values(), key=lambda predictions: HeldOut.of(table, predictions).error)
    return _MethodResults(
        by_method=by_method, predictions=best, seconds=seconds, n_folds=len(folds), warnings=warnings
    )


def _held_out_predictions(
    model: Model[Any], table: TrainingTable, X: Any, folds: list[Fold]
) -> tuple[Array, float]:
    """The predictions, and the median of the seconds that a fold took."""
    model = clone(model)
    model.verbose = 0
    predictions = no_predictions(table)
    seconds = []
    for training_rows, test_rows in folds:
        training_table = table.take_rows(training_rows)
        X_test = take(X, test_rows, axis=0)
        start = time.perf_counter()
        set_fit(model, fit_table(model, training_table))
        predictions[test_rows] = predictions_of(model, X_test)
        seconds.append(time.perf_counter() - start)
    return predictions, statistics.median_low(seconds)
