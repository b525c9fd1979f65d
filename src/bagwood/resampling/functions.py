"""A statistic that the user wrote: call it on each resample, and check what comes back."""

import contextlib
import functools
import inspect
import math
import reprlib
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from bagwood.resampling.sample import OriginalSample
from bagwood.resampling.schemes import ResamplingScheme, list_all_but, list_resamples, rows_touched
from bagwood.runtime.arrays import Array
from bagwood.runtime.threads import run_tasks, spans

_ROWS_IN_A_BATCH = 2**17
# Threads can stop only between batches, so with threads a batch has at most this many calls.
_CALLS_IN_A_THREADS_BATCH = 4
# A function's cost is unknown. With this much work, `run_tasks` uses all of `n_jobs`, the caller included.
_ASSUMED_WORK = 50_000_000

# What the function was called on, for messages. The sample's number is filled in only when one is needed.
_DATA = "the data"
_RESAMPLE = "resample {}"
_JACKKNIFE_SAMPLE = "jackknife sample {}, which only method='bca' needs"


class FunctionStatistic:
    """Any function from a resample, of the data's own type, to a number or an array of them."""

    def __init__(
        self,
        function: Callable[..., Any],
        sample: OriginalSample,
        scheme: ResamplingScheme,
        n_jobs: int | None,
    ) -> None:
        self.name: str = getattr(function, "__name__", "statistic").replace("<lambda>", "statistic")
        self._function = function
        self._scheme = scheme
        self._take = sample.row_taker()
        self._slices_cheaply = sample.is_plain_column
        # A function may not be safe to call from two threads, so it gets more only on request.
        self._n_jobs = n_jobs or 1

        returned = self._call_on_data(sample)
        self.estimate = _as_numbers(returned, _DATA)
        self.labels = _labels_of(returned, self.estimate.size)
        # The data as a flat array if the function may be called on a whole batch, and else None.
        self._vector = np.asarray(sample.data) if self._may_vectorise(sample) else None

    def resample(self, n_resamples: int) -> Array:
        """The replicates: (n_resamples, n_components)."""
        list_rows = functools.partial(list_resamples, self._scheme)
        replicates = self._evaluate(n_resamples, list_rows, _RESAMPLE)
        if self._vector is not None and not self._agrees_with_single_calls(replicates):
            self._vector = None
            return self._evaluate(n_resamples, list_rows, _RESAMPLE)
        return replicates

    def jackknife(self, folds: Array) -> Array:
        """The statistic of the data without each fold: (n_folds, n_components)."""
        n_folds = int(folds.max()) + 1
        return self._evaluate(n_folds, functools.partial(list_all_but, folds), _JACKKNIFE_SAMPLE)

    def _call_on_data(self, sample: OriginalSample) -> Any:
        """The function gets a copy, to sort or overwrite. If it refuses a series, it gets arrays."""
        rows = np.arange(sample.n_rows)
        try:
            return self._call(self._take(rows), _DATA)
        except ValueError as refusal:
            # `numpy.mean` and its like raise TypeError on a Polars series.
            if sample.is_series and isinstance(refusal.__cause__, TypeError):
                self._take = np.asarray(sample.data).take
                with contextlib.suppress(ValueError):
                    return self._call(self._take(rows), _DATA)
            raise

    def _may_vectorise(self, sample: OriginalSample) -> bool:
        """Whether one call along an axis might do for a whole batch."""
        is_one_column = not sample.column_shape
        gives_one_number = self.estimate.ndim == 0
        draws_single_rows = len(self._scheme.rows) == 0
        if not (is_one_column and gives_one_number and draws_single_rows):
            return False
        # As an array, a series would lose its own way of skipping missing values.
        return not sample.has_missing and _takes_axis(self._function)

    def _evaluate(
        self, n_samples: int, list_rows: Callable[[int, int], Iterable[Array]], where: str
    ) -> Array:
        results = np.empty((n_samples, *self.estimate.shape))

        def evaluate_batch(span: tuple[int, int]) -> None:
            start, stop = span
            batch = list_rows(start, stop)
            vectorised = self._evaluate_along_axis(batch)
            if vectorised is not None:
                results[start:stop] = vectorised
            else:
                numbered = enumerate(self._take_each(batch), start)
                results[start:stop] = [self._evaluate_one(rows, where, number) for number, rows in numbered]

        batch_size = _ROWS_IN_A_BATCH // rows_touched(self._scheme)
        if self._n_jobs != 1 and self._vector is None:
            batch_size = min(batch_size, _CALLS_IN_A_THREADS_BATCH)
        run_tasks(evaluate_batch, spans(n_samples, batch_size), self._n_jobs, _ASSUMED_WORK)
        return results.reshape(n_samples, -1)

    def _take_each(self, batch: Iterable[Array]) -> Iterable[Any]:
        """The data at each array of rows. Where slices are cheap, a whole batch is taken in one call."""
        if not (self._slices_cheaply and isinstance(batch, np.ndarray)):
            return map(self._take, batch)
        whole = self._take(batch.ravel())
        if isinstance(whole, np.ndarray):
            return whole.reshape(batch.shape)
        length = batch.shape[1]
        starts = range(0, batch.size, length)
        if hasattr(whole, "iloc"):  # pandas
            return (whole.iloc[start : start + length] for start in starts)
        return (whole.slice(start, length) for start in starts)

    def _call(self, resample: Any, where: str, number: int = 0) -> Any:
        try:
            return self._function(resample)
        except Exception as error:
            fault = f"{type(error).__name__} on {where.format(number)}: {error}"
            raise ValueError(f"The statistic raised {fault}") from error

    def _evaluate_one(self, resample: Any, where: str, number: int) -> Array | float:
        returned = self._call(resample, where, number)
        if isinstance(returned, float) and self.estimate.ndim == 0:
            return returned
        where = where.format(number)
        numbers = _as_numbers(returned, where)
        if numbers.shape != self.estimate.shape:
            raise ValueError(
                f"The statistic must always give one shape, but gave {self.estimate.shape} on the data and "
                f"{numbers.shape} on {where}."
            )
        return numbers

    def _evaluate_along_axis(self, batch: Iterable[Array]) -> Array | None:
        """One call for a whole batch, or None if its resamples must go one by one."""
        if self._vector is None or not isinstance(batch, np.ndarray):
            return None
        try:
            numbers = np.asarray(self._function(self._vector.take(batch), axis=-1), np.float64)
        except Exception:  # One by one, a real fault comes up again with its resample's number.
            return None
        return numbers if numbers.shape == (len(batch),) else None

    def _agrees_with_single_calls(self, replicates: Array) -> bool:
        """An argument called `axis` proves little, so the first and the last resample are tried alone."""
        for number in 0, len(replicates) - 1:
            (rows,) = list_resamples(self._scheme, number, number + 1)
            alone = self._evaluate_one(self._take(rows), _RESAMPLE, number)
            if not math.isclose(alone, replicates[number, 0], rel_tol=1e-12):
                return False
        return True


def _takes_axis(function: Callable[..., Any]) -> bool:
    try:
        return "axis" in inspect.signature(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False


def _as_numbers(returned: Any, where: str) -> Array:
    try:
        numbers = np.asarray(returned)
        # NumPy would convert text such as "1" too.
        if numbers.size and numbers.dtype.kind in "biufO":
            return numbers.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"The statistic must give a number or a vector of numbers, but gave {reprlib.repr(returned)} on "
        f"{where}."
    )


def _labels_of(returned: Any, n_components: int) -> list[Any] | None:
    """The fields of a named tuple, the index of a pandas series, or the columns of a frame of one row."""
    for attribute in "_fields", "index", "columns":
        labels = getattr(returned, attribute, ())
        if isinstance(labels, Collection) and len(labels) == n_components:
            return list(labels)
    return None
