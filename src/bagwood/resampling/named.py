"""The named statistics, compiled. Each is worked out from the times that a resample holds each row."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bagwood.resampling.sample import OriginalSample
from bagwood.resampling.schemes import (
    DRAWS_AHEAD,
    ResamplingScheme,
    count_all_but,
    count_resample,
    rows_touched,
)
from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import (
    LANES,
    Lanes,
    aligned_empty,
    aligned_zeros,
    load,
    repeat,
    signed_floats,
    total,
    whole_lanes,
)
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.runtime.threads import per_thread, run_tasks, spans

NAMES = ("mean", "median", "sum", "var", "std", "corr")
_MEAN, _MEDIAN, _SUM, _VAR, _STD, _CORR = range(len(NAMES))

# A wide table is taken a block of columns at a time. The block stays in cache for many resamples,
# which pays for counting each resample again for each block.
_VALUES_IN_A_BLOCK = 1 << 16
_MIN_COLUMNS_IN_A_BLOCK = 64
# A resample takes this many nanoseconds to start, and 1 more for every few values that it touches.
_WORK_FOR_A_RESAMPLE = 20
_VALUES_IN_A_NANOSECOND = 4
_WORK_IN_A_TASK = 2_000_000
_NO_FOLDS = np.empty(0, np.int16)

_Span = tuple[int, int]


class _SampleColumns(NamedTuple):
    values: Array  # (n_columns, n_rows), with the rows padded to whole lanes
    order: Array  # (n_columns, n_rows): each column's rows by ascending value. Empty but for the median
    ddof: int  # a variance's divisor is n - ddof


class _ResampleScratch(NamedTuple):
    generator: Array
    units: Array  # the next draws
    counts: Array  # (n_rows,), padded like the values with counts of 0


def numpy_name(function: Callable[..., Any], sample: OriginalSample) -> str | None:
    """The name of `numpy.mean` or its like, on data where it does just what the compiled statistic does."""
    for name in NAMES:
        if function is getattr(np, name, None) and sample.is_one_finite_column():
            return name
    return None


class NamedStatistic:
    """One of `NAMES`: of each column, or for "corr" of two columns together."""

    def __init__(
        self, name: str, sample: OriginalSample, scheme: ResamplingScheme, n_jobs: int | None, ddof: int = 1
    ) -> None:
        numbers = sample.finite_numbers()
        n_rows, n_columns = numbers.shape
        if name == "corr" and n_columns != 2:
            raise ArgumentError(
                argument("statistic", "corr", in_python="The statistic 'corr'")
                + f" needs data of 2 columns, but data has {n_columns}."
            )
        self.name = name
        self.labels = None if name == "corr" else sample.labels
        self._scheme = scheme
        self._n_jobs = n_jobs

        # Scaling by a power of two is exact, and keeps squares in range however large or small the values.
        exponents = np.frexp(np.abs(numbers).max(axis=0))[1]
        self._result_exponents = _result_exponents(name, exponents)
        self._columns = _scale_columns(numbers, exponents, ddof, with_order=name == "median")

        # No row is in fold 0, so leaving that out leaves all of the data.
        estimate = self._evaluate(1, folds=np.ones(n_rows, np.int16))
        self.estimate = estimate.reshape(() if name == "corr" else sample.column_shape)

    def resample(self, n_resamples: int) -> Array:
        """The replicates: (n_resamples, n_components)."""
        return self._evaluate(n_resamples, _NO_FOLDS)

    def jackknife(self, folds: Array) -> Array:
        """The statistic of the data without each fold: (n_folds, n_components)."""
        return self._evaluate(int(folds.max()) + 1, folds)

    def _evaluate(self, n_samples: int, folds: Array) -> Array:
        n_components = len(self._result_exponents)
        results = np.empty((n_samples, n_components))
        statistic = NAMES.index(self.name)
        scratch = per_thread(self._new_scratch)

        def evaluate_task(task: tuple[_Span, _Span]) -> None:
            block, samples = task
            _evaluate_block(statistic, self._columns, self._scheme, folds, block, samples, scratch(), results)

        n_columns, n_rows = self._columns.values.shape
        block_width = min(max(_VALUES_IN_A_BLOCK // n_rows, _MIN_COLUMNS_IN_A_BLOCK), n_columns)
        blocks = spans(n_components, block_width)
        n_touched = rows_touched(self._scheme) + block_width * n_rows
        work = _WORK_FOR_A_RESAMPLE + n_touched // _VALUES_IN_A_NANOSECOND  # for one sample of one block
        tasks = list(itertools.product(blocks, spans(n_samples, _WORK_IN_A_TASK // work)))
        run_tasks(evaluate_task, tasks, self._n_jobs, work * n_samples * len(blocks))
        with np.errstate(over="ignore"):
            return np.ldexp(results, self._result_exponents, out=results)

    def _new_scratch(self) -> _ResampleScratch:
        return _ResampleScratch(
            generator=np.empty(1, np.uint64),
            units=aligned_empty((DRAWS_AHEAD,), np.int64),
            counts=_padded_zeros((self._scheme.bags.n_rows,), np.uint32),
        )


def _result_exponents(name: str, column_exponents: Array) -> Array:
    """For each component, the power of two that undoes the scaling of the columns."""
    if name == "corr":
        return np.zeros(1, int)
    return 2 * column_exponents if name == "var" else column_exponents


def _scale_columns(numbers: Array, exponents: Array, ddof: int, with_order: bool) -> _SampleColumns:
    n_rows, n_columns = numbers.shape
    padded = _padded_zeros((n_columns, n_rows), np.float64)
    values = padded[:, :n_rows]
    np.ldexp(numbers.T, -exponents[:, None], out=values, dtype=np.float64)
    order = np.argsort(values) if with_order else np.empty((n_columns, 0))
    return _SampleColumns(padded, order.astype(np.uint32, order="C"), ddof)


def _padded_zeros(shape: tuple[int, ...], dtype: type) -> Array:
    """Rows are padded to a multiple of 16 items, so that those of float64 and uint32 are equally long."""
    padding = -shape[-1] % (2 * LANES)
    return aligned_zeros((*shape[:-1], shape[-1] + padding), dtype)


@kernel
def _evaluate_block(
    statistic: int,
    columns: _SampleColumns,
    scheme: ResamplingScheme,
    folds: Array,
    block: _Span,
    samples: _Span,
    scratch: _ResampleScratch,
    results: Array,
) -> None:
    """Fill `results[samples, block]`. Sample i is resample i or, given folds, the data without fold i."""
    counts = scratch.counts
    values = columns.values
    for i in range(samples[0], samples[1]):
        if len(folds):
            n = count_all_but(folds, i, counts)
        else:
            n = count_resample(scheme, i, scratch.generator, scratch.units, counts)
        for column in range(block[0], block[1]):
            if statistic == _CORR:
                result = _correlation(values[0], values[1], counts, n)
            elif statistic == _MEDIAN:
                result = _median(values[column], columns.order[column], counts, n)
            else:
                result = _moment(statistic, values[column], counts, n, columns.ddof)
            results[i, column] = result


@inlined
def _moment(statistic: int, x: Array, counts: Array, n: int, ddof: int) -> float:
    summed, mean = _sum_and_mean(x, counts, n)
    if statistic == _SUM:
        return summed
    if statistic == _MEAN:
        return mean
    variance = _sum_of_products(x, mean, x, mean, counts) / (n - ddof)
    return variance if statistic == _VAR else math.sqrt(variance)


@inlined
def _correlation(x: Array, y: Array, counts: Array, n: int) -> float:
    """Pearson's. It is 0 / 0, or NaN, where a column is constant."""
    _, x_mean = _sum_and_mean(x, counts, n)
    _, y_mean = _sum_and_mean(y, counts, n)
    xx = _sum_of_products(x, x_mean, x, x_mean, counts)
    yy = _sum_of_products(y, y_mean, y, y_mean, counts)
    xy = _sum_of_products(x, x_mean, y, y_mean, counts)
    r = xy / math.sqrt(xx * yy)
    # Rounding may take it just past 1 or -1.
    return math.copysign(1.0, r) if abs(r) > 1 else r


@inlined
def _median(x: Array, order: Array, counts: Array, n: int) -> float:
    """Pass the rows in ascending order up to the middle draw, and on to the next draw if n is even."""
    position = unsigned(0)
    n_passed = 0
    while n_passed < (n + 1) // 2:
        n_passed += counts[order[position]]
        position += unsigned(1)
    lower = x[order[position - unsigned(1)]]
    while n_passed <= n // 2:
        n_passed += counts[order[position]]
        position += unsigned(1)
    upper = x[order[position - unsigned(1)]]
    return (lower + upper) / 2


@inlined
def _sum_and_mean(x: Array, counts: Array, n: int) -> tuple[float, float]:
    # Summed as distances from one of the resample's own values, equal values have exactly
    # their own mean, and a large offset costs no digits.
    first_drawn = 0
    while counts[first_drawn] == 0:
        first_drawn += 1
    origin = x[first_drawn]
    sums = repeat(0.0)
    for i in range(whole_lanes(len(counts))):
        sums += _weights(counts, i) * (load(x, LANES * i) - origin)
    distance = total(sums)
    summed = n * origin + distance
    mean = summed / n if distance else origin
    return summed, mean


@inlined
def _sum_of_products(x: Array, x_mean: float, y: Array, y_mean: float, counts: Array) -> float:
    """Σ counts * (x - x_mean) * (y - y_mean)"""
    sums = repeat(0.0)
    for i in range(whole_lanes(len(counts))):
        sums += _weights(counts, i) * (load(x, LANES * i) - x_mean) * (load(y, LANES * i) - y_mean)
    return total(sums)


@inlined
def _weights(counts: Array, i: int) -> Lanes:
    """A count is at most MAX_ROWS, and without AVX-512 only signed integers convert in one instruction."""
    return signed_floats(load(counts, LANES * i))
