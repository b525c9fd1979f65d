"""Choose the error to believe.

Rows that are left out at random are easy to predict if their copies, or their neighbours in time, were
learnt. Where a check finds either, the error is measured again in the way that removes the bias. The new
figure is believed if it is worse beyond chance.
"""

import dataclasses
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from bagwood.analysis.diagnostics.autocorrelation import neighbour_correlation
from bagwood.analysis.diagnostics.near_duplicates import NearCopies, find_near_copies
from bagwood.analysis.evaluation.baseline import error_of_baseline
from bagwood.analysis.evaluation.metrics import Source
from bagwood.analysis.evaluation.time_split import split_by_time
from bagwood.models.ensemble.oob_record import OutOfBag
from bagwood.models.folds import Fold
from bagwood.models.held_out import HeldOut, with_plain_target
from bagwood.models.params.decision import Decision
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import argument, message_of
from bagwood.tables.training.duplicates import Duplicates, find_duplicates
from bagwood.tables.training.table import TrainingTable
from bagwood.views.error_units import ERROR_UNITS

CHOSEN_ON_THESE_ROWS = (
    "{} were chosen on these rows, so the plain out-of-bag error is too low. The error shown allows for that."
)
_LARGEST_HARMLESS_CORRELATION = 0.25  # between the residuals of neighbouring rows
_ADVICE_ON_COPIES = "Drop the duplicates, or keep each set of them together with " + argument("groups") + "."
_ADVICE_ON_ORDER = "Test on later rows, or keep related rows together with " + argument("groups") + "."
_WITH_COPIES_HELD_OUT = "with the copies held out together"
_ON_LATER_ROWS = "on the latest fifth of the rows, from a fit on the earlier ones"


class HasPredictions(Protocol):
    @property
    def predictions(self) -> Array:
        """By row of the table, its held-out prediction, or NaN."""


Result = TypeVar("Result", bound=HasPredictions)
# Predicts every row of a table, with its groups held out whole; or only the one fold that is given.
Measure = Callable[[TrainingTable, Fold | None], Result]


@dataclasses.dataclass(frozen=True)
class Measurement(Generic[Result]):
    source: Source
    result: Result
    held_out: HeldOut
    baseline_error: float | None = None  # if the rows that are scored are unlike those that were learnt


@dataclasses.dataclass(frozen=True, kw_only=True)
class Estimate(Generic[Result]):
    table: TrainingTable  # each set of copies that was found is now in one group
    plain: Measurement[Result]  # before any check
    believed: Measurement[Result]  # the one to report
    of_all_rows: Measurement[Result]  # the one to believe, apart from time
    later: Measurement[Result] | None = None
    time_column: str | None = None  # the dates by which the later rows were chosen
    warnings: tuple[str, ...] = ()
    decision: Decision | None = None  # by which the classes are to be scored

    @classmethod
    def unchecked(cls, table: TrainingTable, result: Result, source: Source) -> "Estimate[Result]":
        plain = Measurement(source, result, HeldOut.of(table, result.predictions))
        return cls(table=table, plain=plain, believed=plain, of_all_rows=plain)

    def with_decision(self, decision: Decision | None) -> "Estimate[Result]":
        return dataclasses.replace(self, decision=decision)

    def with_warning(self, warning: str) -> "Estimate[Result]":
        return dataclasses.replace(self, warnings=(*self.warnings, warning))


def estimate_error(
    table: TrainingTable, result: Result, source: Source, measure: Measure[Result], n_jobs: int | None
) -> Estimate[Result]:
    """`result` is what `measure` gives for the table as it is, and `source` names the method."""
    estimate = Estimate.unchecked(table, result, source)

    if duplicates := find_duplicates(table):
        finding = _describe_duplicates(duplicates, table)
        estimate = _hold_out_copies(estimate, duplicates.sets, measure, finding, _ADVICE_ON_COPIES)
        # A later row must not be scored if its copy is among the earlier ones.
        table = table.only_rows(duplicates.originals)

    sign_of_time = None
    if near_copies := find_near_copies(with_plain_target(table), n_jobs):
        finding = _describe_near_copies(near_copies)
        if near_copies.sets is None:
            sign_of_time = finding
        else:
            estimate = _hold_out_copies(estimate, near_copies.sets, measure, finding, _ADVICE_ON_ORDER)

    table = dataclasses.replace(table, groups=estimate.table.groups)
    if sign_of_time is None and not table.is_survival:  # A risk has no residual.
        sign_of_time = _describe_autocorrelation(estimate.believed.held_out.predictions, table)
    return _score_later_rows(estimate, table, measure, sign_of_time)


def _describe_duplicates(duplicates: Duplicates, table: TrainingTable) -> str:
    names = ", ".join(repr(table.schema.display_names[column]) for column in duplicates.identifiers)
    but_for = f", but for {names}" if names else ""
    return (
        f"{duplicates.fraction:.0%} of the rows are duplicates of other rows{but_for}. A row is easy to "
        "predict when its copy was learnt."
    )


def _describe_near_copies(near_copies: NearCopies) -> str:
    return (
        f"In row order, {near_copies.fraction:.0%} of the rows are near-copies of the one before, as in a "
        "time series or repeated measurements."
    )


def _describe_autocorrelation(predictions: Array, table: TrainingTable) -> str | None:
    correlation = neighbour_correlation(predictions, table)
    if correlation <= _LARGEST_HARMLESS_CORRELATION:
        return None
    return (
        f"Residuals are correlated in row order ({correlation:.2f} between neighbours), as in a time series "
        "or rows from one place or subject."
    )


def _hold_out_copies(
    estimate: Estimate[Result], sets: Array, measure: Measure[Result], finding: str, advice: str
) -> Estimate[Result]:
    table = estimate.table.with_sets_together(sets)
    try:
        result = measure(table, None)
    except ValueError as error:
        return estimate.with_warning(
            finding + " " + _not_measured(_WITH_COPIES_HELD_OUT, error) + " " + advice
        )
    grouped = Measurement("copies held out", result, HeldOut.of(table, result.predictions))
    estimate = _believe_if_worse(estimate, grouped, finding, _WITH_COPIES_HELD_OUT, advice)
    return dataclasses.replace(estimate, table=table, of_all_rows=estimate.believed)


def _score_later_rows(
    estimate: Estimate[Result], table: TrainingTable, measure: Measure[Result], sign_of_time: str | None
) -> Estimate[Result]:
    """A date column may be only a birthday. So without another sign of time, the figure never switches."""
    split = split_by_time(with_plain_target(table), rows_are_in_time_order=sign_of_time is not None)
    if split is None:
        return estimate
    fold = (split.earlier, split.later)
    try:
        result = measure(table, fold)
    except ValueError as error:
        failure = _not_measured(_ON_LATER_ROWS, error)
        return estimate.with_warning(failure if sign_of_time is None else sign_of_time + " " + failure)
    later = Measurement(
        source="later rows",
        result=result,
        held_out=dataclasses.replace(HeldOut.of(table, result.predictions), groups=split.periods),
        baseline_error=error_of_baseline(table, fold),
    )
    time_column = None if split.column is None else table.schema.display_names[split.column]
    estimate = dataclasses.replace(estimate, later=later, time_column=time_column)
    if sign_of_time is None:
        return estimate
    return _believe_if_worse(estimate, later, sign_of_time, _ON_LATER_ROWS, _ADVICE_ON_ORDER)


def _not_measured(how: str, error: ValueError) -> str:
    return f"The error could not be measured {how}: " + message_of(error)


def _believe_if_worse(
    estimate: Estimate[Result], new: Measurement[Result], finding: str, how: str, advice: str
) -> Estimate[Result]:
    before = estimate.believed.held_out
    after = new.held_out
    if after.error > before.error and after.is_worse_than(before):
        outcome = f"So the error shown is measured {how}. Otherwise it would be {_in_words(before)}."
        estimate = dataclasses.replace(estimate, believed=new)
    else:
        outcome = f"Measured {how}, the error is {_in_words(after)}, which is no worse beyond chance."
    return estimate.with_warning(f"{finding} {outcome} " + advice)


def _in_words(held_out: HeldOut) -> str:
    units = ERROR_UNITS[held_out.task]
    return units.format(held_out.error) + (f" ({units.unit})" if units.is_squared else "")


def with_nested_selection(
    estimate: Estimate[Result], table: TrainingTable, at_fit: OutOfBag | None
) -> Estimate[Result]:
    """For a selector's model. The selector made the same checks, and repeated the selection for each."""
    if at_fit is None or not at_fit.is_selected:
        return estimate
    nested_predictions = at_fit.independent_predictions
    if nested_predictions is None:
        return estimate.with_warning(
            "This model has no nested error. Its columns were chosen on the rows that score it, so the error "
            "shown is too low. Give the selector " + argument("cv", in_python="a cv") + "."
        )
    estimate = estimate.with_warning(CHOSEN_ON_THESE_ROWS.format("The model's columns"))
    believed = estimate.believed
    held_out = HeldOut.of(table, nested_predictions)
    has_switched = believed.source in ("copies held out", "later rows")
    if has_switched and believed.held_out.error > held_out.error:
        return estimate
    nested = Measurement("nested", believed.result, held_out)
    later = estimate.later
    if later is not None and _scores_no_other_rows(held_out, later.held_out):
        by_period = dataclasses.replace(held_out, groups=later.held_out.groups)
        nested = dataclasses.replace(nested, held_out=by_period, baseline_error=later.baseline_error)
    return dataclasses.replace(estimate, believed=nested)


def _scores_no_other_rows(held_out: HeldOut, reference: HeldOut) -> bool:
    return not (held_out.is_scored & ~reference.is_scored).any()
