"""A statistic that the user wrote: call it on each resample, and check what comes back."""

import contextlib
import functools
import inspect
import reprlib
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from bagwood.resampling.sample import Sample
from bagwood.resampling.schemes import Scheme, list_all_but, list_resamples, rows_touched
from bagwood.runtime.compiling import Array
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
        self._takes_arrays = type(sample.data) is np.ndarray and not sample.column_shape
        # A function may not be safe to call from two threads, so it gets more only on request.
        self._n_jobs = n_jobs or 1

        answer = self._answer_for_data(sample)
        self.estimate = _as_numbers(answer, "the data")
        self.labels = _labels_of(answer, self.estimate.size)
        # As an array, a series would lose its own way of skipping gaps.
        flat = not (sample.column_shape or self.estimate.shape or sample.has_gaps)
        self._flat = np.asarray(sample.data) if flat and _takes_axis(function) else None
        if self._flat is not None and not self._agrees_in_batches():
            self._flat = None

    def resample(self, n_resamples: int) -> Array:
        return self._run(n_resamples, functools.partial(list_resamples, self._scheme), "resample {}")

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
                self._take, self._takes_arrays = np.asarray(sample.data).take, True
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
            # An array's resamples are taken in one call.
            if self._takes_arrays and isinstance(batch, np.ndarray):
                resamples = self._take(batch)
            else:
                resamples = map(self._take, batch)
            answers[slice(*span)] = [self._answer(one, place, i) for i, one in enumerate(resamples, span[0])]

        # Threads can stop only between batches, so theirs are short.
        most = n_answers if self._n_jobs == 1 or self._flat is not None else 4
        batches = spans(n_answers, min(most, _ROWS_OF_A_BATCH // rows_touched(self._scheme)))
        run_tasks(evaluate, batches, self._n_jobs, _ASSUMED_WORK)
        return answers.reshape(n_answers, -1)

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

    def _agrees_in_batches(self) -> bool:
        """An argument called `axis` proves little, so try it on a few resamples."""
        batch = list_resamples(self._scheme, 0, 3)
        together = self._answer_together(batch)
        if together is None:
            return False
        singly = [self._answer(self._take(rows), "resample {}", number) for number, rows in enumerate(batch)]
        return np.allclose(together, np.array(singly), rtol=1e-12, atol=0)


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
