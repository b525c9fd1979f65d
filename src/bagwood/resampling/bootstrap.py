"""The bootstrap: resample the data, work out the statistic each time, and read off its uncertainty."""

import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bagwood.models.params.constraints import (
    ARGUMENTS,
    BOOLEAN,
    NONE,
    Allowed,
    check_argument,
    is_whole,
    one_of,
    whole_from,
)
from bagwood.models.params.resolve import draw_seed
from bagwood.resampling.functions import FunctionStatistic
from bagwood.resampling.intervals import METHODS, confidence_interval, in_order, mean_and_deviation
from bagwood.resampling.named import NAMES, NamedStatistic, numpy_name
from bagwood.resampling.result import BootstrapResult, ConfidenceInterval
from bagwood.resampling.sample import Sample
from bagwood.resampling.schemes import Scheme, plan_blocks, plan_folds, plan_groups, plan_rows
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.runtime.threads import spans
from bagwood.tables.training.table import MAX_ROWS, read_labels

Statistic = NamedStatistic | FunctionStatistic

_REPLICATES_IN_A_BLOCK = 1 << 16

_ALLOWED = {
    "statistic": one_of(*NAMES) | Allowed(callable, "a function"),
    "n_resamples": whole_from(2),
    "size": NONE
    | Allowed(
        lambda size: is_whole(size) and 1 <= size <= MAX_ROWS, f"a whole number from 1 to {MAX_ROWS:,}"
    ),
    "method": one_of(*METHODS),
    "confidence_level": Allowed(
        lambda level: isinstance(level, float | np.floating) and 0 < level < 1,
        "a fraction between 0 and 1, such as 0.95",
    ),
    "block_length": NONE | whole_from(1),
    "allow_missing": BOOLEAN,
    "random_state": ARGUMENTS["random_state"],
    "n_jobs": ARGUMENTS["n_jobs"],
}


def bootstrap(
    data: Any,
    statistic: str | Callable[..., Any],
    *,
    n_resamples: int = 9999,
    size: int | None = None,
    method: str = "bca",
    confidence_level: float = 0.95,
    groups: Any = None,
    block_length: int | None = None,
    allow_missing: bool = False,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> BootstrapResult:
    """Estimate a statistic's bias, standard error and confidence interval by resampling rows.

    Parameters
    ----------
    data : array, list, or pandas, Polars or Arrow series or table
        A row for each observation.
    statistic : "mean", "median", "sum", "var", "std", "corr", or a function
        The names run compiled, and so do NumPy's functions of those names on flat data. A function
        takes a resample, of the same type as `data`, and gives a number or a vector.
    n_resamples : int
        The number of replicates.
    size : int, optional
        The rows, or with `groups` the groups, that a resample draws. By default, as many as `data` has.
    method : "bca", "percentile", "basic" or "normal"
        The kind of interval.
    confidence_level : float
        The share of samples whose interval should hold the true value.
    groups : a label for each row, optional
        Draw whole groups.
    block_length : int, optional
        Draw circular blocks of this many consecutive rows.
    allow_missing : bool
        Let missing values through to a function that handles them.
    random_state : int or NumPy generator, optional
        A seed gives the same resamples for any statistic, on any number of threads.
    n_jobs : int, optional
        Threads. By default a compiled statistic uses every core, and a function only the caller's thread.

    Returns
    -------
    BootstrapResult
    """
    given = locals()
    for name, allowed in _ALLOWED.items():
        check_argument(name, given[name], allowed)
    n_resamples, level = int(n_resamples), float(confidence_level)
    sample = Sample(data)
    scheme, resample = _plan(sample.n_rows, size and int(size), groups, block_length, draw_seed(random_state))
    measure = _prepare(statistic, sample, scheme, allow_missing, n_jobs)
    names = _name_components(measure)
    _refuse_undefined(measure.estimate, names)

    replicates = measure.resample(n_resamples)
    notes = _warn_of_undefined(replicates)
    if scheme.share != 1:
        notes.append("The standard error and the interval are rescaled to the size of the data.")
    jackknife = measure.jackknife(plan_folds(scheme, block_length)) if method == "bca" else replicates[:0]

    # A sum of n rows estimates only n / N of the sum of all N.
    growth = scheme.share if isinstance(statistic, str) and statistic == "sum" else 1.0
    estimates, shape = measure.estimate.reshape(-1, 1), measure.estimate.shape
    blocks = [
        _summarise(
            estimates[some], replicates.T[some], jackknife.T[some], scheme.share, growth, method, level
        )
        for some in itertools.starmap(slice, spans(len(estimates), _REPLICATES_IN_A_BLOCK // n_resamples))
    ]
    by_figure = np.concatenate(blocks).T.reshape(-1, *shape)
    figures = _Figures(*(by_figure if shape else by_figure.tolist()))
    return BootstrapResult(
        estimate=figures.estimate,
        distribution=replicates.reshape(n_resamples, *shape),
        mean=figures.mean,
        bias=figures.bias,
        variance=figures.variance,
        standard_error=figures.standard_error,
        confidence_interval=ConfidenceInterval(figures.low, figures.high),
        confidence_level=level,
        method=method,
        statistic=measure.name,
        names=names,
        resample=resample,
        notes=tuple(notes),
    )


def _plan(
    n_rows: int, size: int | None, groups: Any, block_length: int | None, seed: int
) -> tuple[Scheme, str]:
    """How resamples are drawn, and that in words."""
    if groups is not None and block_length is not None:
        raise ArgumentError(
            argument("groups")
            + " and "
            + argument("block_length")
            + " are two ways to keep rows together. Give only one of them."
        )
    if groups is not None:
        if isinstance(groups, str) or not hasattr(groups, "__len__") or len(groups) != n_rows:
            found = f"is {groups!r}" if np.ndim(groups) == 0 else f"has {len(groups):,}"
            raise ValueError(
                f"groups must have a label for each of the {n_rows:,} rows of data, but {found}."
            )
        scheme = plan_groups(seed, read_labels(groups, n_rows, "groups")[1], size)
        return scheme, f"{scheme.bags.n_draws:,} groups"
    rows = f"{size or n_rows:,} rows"
    if block_length is not None:
        return plan_blocks(seed, n_rows, int(block_length), size), f"{rows} in blocks of {block_length:,}"
    return plan_rows(seed, n_rows, size), rows


def _prepare(
    statistic: Any, sample: Sample, scheme: Scheme, allow_missing: bool, n_jobs: int | None
) -> Statistic:
    if isinstance(statistic, str):
        return NamedStatistic(statistic, sample, scheme, n_jobs)
    if name := numpy_name(statistic, sample):
        return NamedStatistic(name, sample, scheme, n_jobs, ddof=0)
    if not allow_missing:
        sample.refuse_gaps("Drop those rows, or pass allow_missing=True if the statistic handles them.")
    return FunctionStatistic(statistic, sample, scheme, n_jobs)


def _name_components(measure: Statistic) -> tuple[str, ...]:
    if measure.labels:
        return tuple(map(str, measure.labels))
    return tuple(str(list(index)) if index else measure.name for index in np.ndindex(measure.estimate.shape))


def _refuse_undefined(estimate: Array, names: tuple[str, ...]) -> None:
    for name, value in zip(names, estimate.flat, strict=True):
        if not math.isfinite(value):
            raise ValueError(
                f"The statistic must be finite on the data, but {name!r} is {value}. Look for a constant "
                "column, a missing value, a division by zero, or a function that returns nothing."
            )


def _warn_of_undefined(replicates: Array) -> list[str]:
    finite = np.isfinite(replicates)
    if finite.all():
        return []
    fault = (
        f"The statistic is NaN or infinite on {(~finite.all(axis=1)).sum():,} of {len(finite):,} resamples."
    )
    if finite.sum(axis=0).min() < 2:
        raise ValueError(f"{fault} It may need more distinct rows than a resample holds.")
    note = f"{fault} Those values are left out, so the interval may be too narrow."
    warnings.warn(note, RuntimeWarning, stacklevel=3)
    return [note]


class _Figures(NamedTuple):
    estimate: Any
    mean: Any
    bias: Any
    variance: Any
    standard_error: Any
    low: Any
    high: Any


def _summarise(
    estimate: Array,
    replicates: Array,
    jackknife: Array,
    share: float,
    growth: float,
    method: str,
    level: float,
) -> Array:
    """For some numbers of the statistic, a row each, the fields of `_Figures`."""
    ascending = in_order(replicates)
    with np.errstate(over="ignore"):
        mean, deviation = mean_and_deviation(ascending)
        variance = deviation * deviation
    # Spread falls with the root of the sample's size, so that at n rows times √(n / N) is that at N.
    shrink = math.sqrt(share)
    if share != 1:
        ascending = ascending._replace(values=estimate + shrink * (ascending.values / growth - estimate))
    error = shrink * deviation / growth
    ends = confidence_interval(estimate, ascending, error, jackknife, method, level)
    return np.concatenate([estimate, mean, mean / growth - estimate, variance, error, ends], axis=1)
