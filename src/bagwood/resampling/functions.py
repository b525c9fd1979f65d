"""A statistic that the user wrote: call it on each resample, and check what comes back."""

import contextlib
import functools
import inspect
import math
import reprlib
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from bagwood.resampling.sample import Sample
from bagwood.resampling.schemes import Scheme, list_all_but, list_resamples, rows_touched
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import run_tasks, spans

_ROWS_OF_A_BATCH = 2**17
# A function's cost is unknown. This earns the threads asked for, and keeps the caller's at work.
_ASSUMED_WORK = 50_000_000


class FunctionStatistic:
    """Any function from a resample, of the data's own type, to a number or an array of them."""

    def __init__(
        self, function: Callable[..., Any], sample: Sample, scheme: Scheme, n_jobs: int | None
    ) -> None:
        self.name: str = getattr(function, "__name__", "statistic").replace("<lambda>", "statistic")
        self._function, self._take, self._scheme = function, sample.row_taker(), scheme
        self._cuts_cheaply = sample.is_series or (type(sample.data) is np.ndarray and not sample.column_shape)
        # A function may not be safe to call from two threads, so it gets more only on request.
        self._n_jobs = n_jobs or 1

        answer = self._answer_for_data(sample)
        self.estimate = _as_numbers(answer, "the data")
        self.labels = _labels_of(answer, self.estimate.size)
        # As an array, a series would lose its own way of skipping gaps.
        flat = not (sample.column_shape or self.estimate.shape or len(scheme.rows) or sample.has_gaps)
        self._flat = np.asarray(sample.data) if flat and _takes_axis(function) else None

    def resample(self, n_resamples: int) -> Array:
        answers = self._run(n_resamples, functools.partial(list_resamples, self._scheme), "resample {}")
        if self._flat is None or self._holds_singly(answers):
            return answers
        self._flat = None
        return self.resample(n_resamples)

    def jackknife(self, folds: Array) -> Array:
        place = "jackknife sample {}, which only method='bca' needs"
        return self._run(int(folds.max()) + 1, functools.partial(list_all_but, folds), place)

    def _answer_for_data(self, sample: Sample) -> Any:
        """The function gets a copy, to sort or overwrite. If it refuses a series, it gets arrays."""
        rows = np.arange(sample.n_rows)
        try:
            return self._call(self._take(rows), "the data")
        except ValueError as refusal:
            # `numpy.mean` and its like raise TypeError on a Polars series.
            if sample.is_series and isinstance(refusal.__cause__, TypeError):
                self._take = np.asarray(sample.data).take
                with contextlib.suppress(ValueError):
                    return self._call(self._take(rows), "the data")
            raise

    def _run(self, n_answers: int, list_rows: Callable[[int, int], Iterable[Array]], place: str) -> Array:
        answers = np.empty((n_answers, *self.estimate.shape))

        def evaluate(span: tuple[int, int]) -> None:
            batch = list_rows(*span)
            if (together := self._answer_together(batch)) is not None:
                answers[slice(*span)] = together
                return
            resamples = self._take_each(batch)
            answers[slice(*span)] = [self._answer(one, place, i) for i, one in enumerate(resamples, span[0])]

        # Threads can stop only between batches, so theirs are short.
        most = n_answers if self._n_jobs == 1 or self._flat is not None else 4
        batches = spans(n_answers, min(most, _ROWS_OF_A_BATCH // rows_touched(self._scheme)))
        run_tasks(evaluate, batches, self._n_jobs, _ASSUMED_WORK)
        return answers.reshape(n_answers, -1)

    def _take_each(self, batch: Iterable[Array]) -> Iterable[Any]:
        """Where a piece of it is cheap to cut off, a whole batch is taken in one call."""
        if not (self._cuts_cheaply and isinstance(batch, np.ndarray)):
            return map(self._take, batch)
        whole, length = self._take(batch.ravel()), batch.shape[1]
        if isinstance(whole, np.ndarray):
            return whole.reshape(batch.shape)
        if hasattr(whole, "iloc"):
            return (whole.iloc[start : start + length] for start in range(0, batch.size, length))
        return (whole.slice(start, length) for start in range(0, batch.size, length))

    def _call(self, resample: Any, place: str, number: int = 0) -> Any:
        try:
            return self._function(resample)
        except Exception as error:
            fault = f"{type(error).__name__} on {place.format(number)}: {error}"
            raise ValueError(f"The statistic raised {fault}") from error

    def _answer(self, resample: Any, place: str, number: int) -> Array | float:
        answer = self._call(resample, place, number)
        if isinstance(answer, float) and not self.estimate.ndim:
            return answer
        place = place.format(number)
        numbers = _as_numbers(answer, place)
        if numbers.shape != self.estimate.shape:
            raise ValueError(
                f"The statistic must always give one shape, but gave {self.estimate.shape} on the data and "
                f"{numbers.shape} on {place}."
            )
        return numbers

    def _answer_together(self, batch: Iterable[Array]) -> Array | None:
        """One call along an axis for a whole batch, or None if its resamples must go one by one."""
        if self._flat is None or not isinstance(batch, np.ndarray):
            return None
        try:
            numbers = np.asarray(self._function(self._flat.take(batch), axis=-1), np.float64)
        except Exception:  # One by one, a real fault comes up again with its resample's number.
            return None
        return numbers if numbers.shape == (len(batch),) else None

    def _holds_singly(self, answers: Array) -> bool:
        """An argument called `axis` proves little, so the first and the last resample are asked alone."""
        return all(
            math.isclose(
                self._answer(self._take(rows), "resample {}", number), answers[number, 0], rel_tol=1e-12
            )
            for number in (0, len(answers) - 1)
            for rows in list_resamples(self._scheme, number, number + 1)
        )


def _takes_axis(function: Callable[..., Any]) -> bool:
    try:
        return "axis" in inspect.signature(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False


def _as_numbers(answer: Any, place: str) -> Array:
    try:
        numbers = np.asarray(answer)
        if numbers.size and numbers.dtype.kind in "biufO":
            return numbers.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"The statistic must give a number or a vector of numbers, but gave {reprlib.repr(answer)} on "
        f"{place}."
    )


def _labels_of(answer: Any, size: int) -> list[Any] | None:
    """The index of a pandas series, the columns of a frame of one row, or the fields of a named tuple."""
    found: Iterable[Any] = (getattr(answer, attribute, ()) for attribute in ("_fields", "index", "columns"))
    return next(
        (list(names) for names in found if isinstance(names, Collection) and len(names) == size), None
    )
