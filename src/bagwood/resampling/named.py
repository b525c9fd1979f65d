"""The named statistics, compiled. Each is worked out from the times that a resample holds each row."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from bagwood.resampling.sample import Sample
from bagwood.resampling.schemes import Scheme, count_all_but, count_resample, rows_touched
from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, Lanes, aligned_empty, convert, load, repeat, total, whole_lanes
from bagwood.runtime.threads import per_thread, run_tasks, spans

NAMES = ("mean", "median", "sum", "var", "std", "corr")
_MEAN, _MEDIAN, _SUM, _VAR, _STD, _CORR = range(len(NAMES))

# Few enough draws at a time that they stay in the fastest cache, beside the counts.
_DRAWS_AT_ONCE = 256
_WORK_OF_A_TASK = 2_000_000
# A block of a wide table's columns stays in cache for many resamples, and is worth counting them again.
_VALUES_IN_A_BLOCK, _FEWEST_COLUMNS = 1 << 16, 64
_NO_FOLDS = np.empty(0, np.int16)


class _Columns(NamedTuple):
    values: Array  # columns by rows, padded to whole lanes
    ascending: Array  # each column's rows in order of value; only for the median
    ddof: int  # a variance's divisor is this much less than the rows


class _Scratch(NamedTuple):
    generator: Array
    units: Array
    counts: Array  # by row, padded like the values with counts of 0


def numpy_name(function: Any, sample: Sample) -> str | None:
    """The name of `numpy.mean` or its like, on data where it does just what the compiled statistic does."""
    name = next((name for name in NAMES if function is getattr(np, name, None)), None)
    return name if name and sample.is_flat_and_finite() else None


class NamedStatistic:
    """One of `NAMES`: of each column, or for "corr" of two columns together."""

    def __init__(self, name: str, sample: Sample, scheme: Scheme, n_jobs: int | None, ddof: int = 1) -> None:
        numbers = sample.finite_numbers()
        if name == "corr" and numbers.shape[1] != 2:
            raise ValueError(
                f"The statistic 'corr' needs data of 2 columns, but data has {numbers.shape[1]}."
            )
        self.name, self._scheme, self._n_jobs = name, scheme, n_jobs
        self.labels = None if name == "corr" else sample.labels

        # Scaling by a power of two is exact, and keeps squares in range whatever the units.
        exponents = np.frexp(np.abs(numbers).max(axis=0))[1]
        self._exponents = np.zeros(1, int) if name == "corr" else exponents * (2 if name == "var" else 1)
        values = _aligned_zeros((numbers.shape[1], sample.n_rows), np.float64)
        np.ldexp(numbers.T, -exponents[:, None], out=values[:, : sample.n_rows], dtype=np.float64)
        to_sort = values[:, : sample.n_rows if name == "median" else 0]
        self._columns = _Columns(values, np.argsort(to_sort).astype(np.uint32, order="C"), ddof)

        # No row is in fold 0, so leaving that out leaves all of the data.
        whole = self._run(1, np.ones(sample.n_rows, np.int16))
        self.estimate = whole.reshape(() if name == "corr" else sample.column_shape)

    def resample(self, n_resamples: int) -> Array:
        return self._run(n_resamples, _NO_FOLDS)

    def jackknife(self, folds: Array) -> Array:
        return self._run(int(folds.max()) + 1, folds)

    def _run(self, n_answers: int, folds: Array) -> Array:
        answers = np.empty((n_answers, len(self._exponents)))
        code, scratch = NAMES.index(self.name), per_thread(self._new_scratch)

        def evaluate(task: tuple[tuple[int, int], tuple[int, int]]) -> None:
            _evaluate(code, self._columns, self._scheme, folds, task[0], task[1], scratch(), answers)

        n_columns, n_rows = self._columns.values.shape
        width = min(max(_VALUES_IN_A_BLOCK // n_rows, _FEWEST_COLUMNS), n_columns)
        work = 20 + (rows_touched(self._scheme) + width * n_rows) // 4
        blocks = spans(answers.shape[1], width)
        tasks = list(itertools.product(blocks, spans(n_answers, _WORK_OF_A_TASK // work)))
        run_tasks(evaluate, tasks, self._n_jobs, work * n_answers * len(blocks))
        with np.errstate(over="ignore"):
            return np.ldexp(answers, self._exponents, out=answers)

    def _new_scratch(self) -> _Scratch:
        counts = _aligned_zeros((self._scheme.bags.n_rows,), np.uint32)
        return _Scratch(np.empty(1, np.uint64), aligned_empty((_DRAWS_AT_ONCE,), np.intp), counts)


def _aligned_zeros(shape: tuple[int, ...], dtype: type) -> Array:
    """Rows are padded to a multiple of 16, at which `aligned_empty` lengthens neither type."""
    array = aligned_empty((*shape[:-1], shape[-1] + -shape[-1] % (2 * LANES)), dtype)
    array.fill(0)
    return array


@kernel
def _evaluate(
    code: int,
    columns: _Columns,
    scheme: Scheme,
    folds: Array,
    block: tuple[int, int],
    span: tuple[int, int],
    scratch: _Scratch,
    answers: Array,
) -> None:
    """Answer for some columns of some resamples, or if there are folds of the data without each."""
    counts, values = scratch.counts, columns.values
    for i in range(span[0], span[1]):
        if len(folds):
            n = count_all_but(folds, i, counts)
        else:
            n = count_resample(scheme, i, scratch.generator, scratch.units, counts)
        for column in range(block[0], block[1]):
            if code == _CORR:
                answer = _correlation(values[0], values[1], counts, n)
            elif code == _MEDIAN:
                answer = _median(values[column], columns.ascending[column], counts, n)
            else:
                answer = _moment(code, values[column], counts, n, columns.ddof)
            answers[i, column] = answer


@inlined
def _moment(code: int, x: Array, counts: Array, n: int, ddof: int) -> float:
    summed, mean = _sum_and_mean(x, counts, n)
    if code == _SUM:
        return summed
    if code == _MEAN:
        return mean
    variance = _sum_of_products(x, mean, x, mean, counts) / (n - ddof)
    return variance if code == _VAR else math.sqrt(variance)


@inlined
def _correlation(x: Array, y: Array, counts: Array, n: int) -> float:
    """Pearson's. It is 0 / 0, or NaN, where a column is constant."""
    x_mean, y_mean = _sum_and_mean(x, counts, n)[1], _sum_and_mean(y, counts, n)[1]
    xx, yy = _sum_of_products(x, x_mean, x, x_mean, counts), _sum_of_products(y, y_mean, y, y_mean, counts)
    r = _sum_of_products(x, x_mean, y, y_mean, counts) / math.sqrt(xx * yy)
    return math.copysign(1.0, r) if abs(r) > 1 else r


@inlined
def _median(x: Array, ascending: Array, counts: Array, n: int) -> float:
    """Climb the sorted rows to the middle draw, and on to the next draw if n is even."""
    place, passed = unsigned(0), 0
    while passed < (n + 1) // 2:
        passed += counts[ascending[place]]
        place += unsigned(1)
    lower = x[ascending[place - unsigned(1)]]
    while passed <= n // 2:
        passed += counts[ascending[place]]
        place += unsigned(1)
    return (lower + x[ascending[place - unsigned(1)]]) / 2


@inlined
def _sum_and_mean(x: Array, counts: Array, n: int) -> tuple[float, float]:
    # Summed as distances from one of the resample's own values, equal values have exactly
    # their own mean, and a large offset costs no digits.
    held = 0
    while counts[held] == 0:
        held += 1
    origin, sums = x[held], repeat(0.0)
    for i in range(whole_lanes(len(counts))):
        sums += _weights(counts, i) * (load(x, LANES * i) - origin)
    distance = total(sums)
    summed = n * origin + distance
    return summed, summed / n if distance else origin


@inlined
def _sum_of_products(x: Array, x_mean: float, y: Array, y_mean: float, counts: Array) -> float:
    sums = repeat(0.0)
    for i in range(whole_lanes(len(counts))):
        sums += _weights(counts, i) * (load(x, LANES * i) - x_mean) * (load(y, LANES * i) - y_mean)
    return total(sums)


@inlined
def _weights(counts: Array, i: int) -> Lanes:
    return convert(load(counts, LANES * i), np.float64)
