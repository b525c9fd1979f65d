"""The bootstrap: resample the data, work out the statistic each time, and read off its uncertainty."""

import math
import warnings
from collections.abc import Callable, Sized
from typing import Any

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
from bagwood.resampling.intervals import METHODS, summarise
from bagwood.resampling.named import NAMES, NamedStatistic, numpy_name
from bagwood.resampling.result import BootstrapResult, ConfidenceInterval
from bagwood.resampling.sample import OriginalSample
from bagwood.resampling.schemes import ResamplingScheme, plan_blocks, plan_folds, plan_groups, plan_rows
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.training.columns import read_labels
from bagwood.tables.training.table import MAX_ROWS

_Evaluator = NamedStatistic | FunctionStatistic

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
        The fraction of samples whose interval should hold the true value.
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
    # NumPy's narrow integers would overflow in what follows.
    n_resamples = int(n_resamples)
    size = None if size is None else int(size)
    level = float(confidence_level)

    sample = OriginalSample(data)
    scheme, description = _plan_resamples(sample.n_rows, size, groups, block_length, draw_seed(random_state))
    evaluator = _choose_evaluator(statistic, sample, scheme, allow_missing, n_jobs)
    estimate = evaluator.estimate
    names = _name_components(evaluator)
    _refuse_undefined(estimate, names)

    replicates = evaluator.resample(n_resamples)
    notes = _warn_of_undefined(replicates)
    if scheme.fraction != 1:
        notes.append("The standard error and the interval are rescaled to the size of the data.")
    if method == "bca":
        jackknife = evaluator.jackknife(plan_folds(scheme, block_length))
    else:
        jackknife = np.empty((0, estimate.size))

    is_sum = isinstance(statistic, str) and statistic == "sum"
    figures = summarise(
        estimate.reshape(-1, 1),
        replicates.T,
        jackknife.T,
        method=method,
        level=level,
        fraction=scheme.fraction,
        growth=scheme.fraction if is_sum else 1.0,
    )

    def shaped(figure: Array) -> float | Array:
        return figure.reshape(estimate.shape) if estimate.ndim else figure.item()

    return BootstrapResult(
        estimate=shaped(estimate),
        distribution=replicates.reshape(n_resamples, *estimate.shape),
        mean=shaped(figures.mean),
        bias=shaped(figures.bias),
        variance=shaped(figures.variance),
        standard_error=shaped(figures.standard_error),
        confidence_interval=ConfidenceInterval(shaped(figures.low), shaped(figures.high)),
        confidence_level=level,
        method=method,
        statistic=evaluator.name,
        names=names,
        resample=description,
        notes=tuple(notes),
    )


def _plan_resamples(
    n_rows: int, size: int | None, groups: Any, block_length: int | None, seed: int
) -> tuple[ResamplingScheme, str]:
    """How resamples are drawn, and what one draws in words."""
    if groups is not None and block_length is not None:
        raise ArgumentError(
            argument("groups")
            + " and "
            + argument("block_length")
            + " are two ways to keep rows together. Give only one of them."
        )
    if groups is not None:
        scheme = plan_groups(seed, _read_groups(groups, n_rows), size)
        return scheme, f"{scheme.bags.n_draws:,} groups"
    rows = f"{size or n_rows:,} rows"
    if block_length is not None:
        return plan_blocks(seed, n_rows, int(block_length), size), f"{rows} in blocks of {block_length:,}"
    return plan_rows(seed, n_rows, size), rows


def _read_groups(groups: Any, n_rows: int) -> Array:
    """Each row's group, numbered from 0."""
    is_column = isinstance(groups, Sized) and not isinstance(groups, str)
    if not is_column or len(groups) != n_rows:
        found = f"is {groups!r}" if np.ndim(groups) == 0 else f"has {len(groups):,}"
        raise ArgumentError(
            argument("groups") + f" must have a label for each of the {n_rows:,} rows of data, but {found}."
        )
    _, codes = read_labels(groups, n_rows, "groups")
    return codes


def _choose_evaluator(
    statistic: str | Callable[..., Any],
    sample: OriginalSample,
    scheme: ResamplingScheme,
    allow_missing: bool,
    n_jobs: int | None,
) -> _Evaluator:
    if isinstance(statistic, str):
        return NamedStatistic(statistic, sample, scheme, n_jobs)
    name = numpy_name(statistic, sample)
    if name is not None:
        # NumPy's variance divides by n.
        return NamedStatistic(name, sample, scheme, n_jobs, ddof=0)
    if not allow_missing:
        sample.refuse_missing("Drop those rows, or pass allow_missing=True if the statistic handles them.")
    return FunctionStatistic(statistic, sample, scheme, n_jobs)


def _name_components(evaluator: _Evaluator) -> tuple[str, ...]:
    if evaluator.labels:
        return tuple(map(str, evaluator.labels))
    if evaluator.estimate.ndim == 0:
        return (evaluator.name,)
    return tuple(str(list(index)) for index in np.ndindex(evaluator.estimate.shape))


def _refuse_undefined(estimate: Array, names: tuple[str, ...]) -> None:
    for name, value in zip(names, estimate.flat, strict=True):
        if not math.isfinite(value):
            raise ValueError(
                f"The statistic must be finite on the data, but {name!r} is {value}. Look for a constant "
                "column, a missing value, a division by zero, or a function that returns nothing."
            )


def _warn_of_undefined(replicates: Array) -> list[str]:
    """Give the warning as a note too. A component with under 2 finite replicates is refused."""
    is_finite = np.isfinite(replicates)
    if is_finite.all():
        return []
    n_undefined = (~is_finite.all(axis=1)).sum()
    fault = f"The statistic is NaN or infinite on {n_undefined:,} of {len(replicates):,} resamples."
    if is_finite.sum(axis=0).min() < 2:
        raise ValueError(f"{fault} It may need more distinct rows than a resample holds.")
    note = f"{fault} Those values are left out, so the interval may be too narrow."
    warnings.warn(note, RuntimeWarning, stacklevel=3)
    return [note]
