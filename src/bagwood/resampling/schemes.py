"""Which rows a resample holds, and which the jackknife leaves out.

A resample is a bag of the sampler. Its units are rows, whole groups, or the blocks that start at
each row. A function is given the rows in order; a named statistic needs only each row's count.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.sampling import Bags, draw_next_units, drawn_units, plan_bags

# Past this many units the jackknife leaves out a random fold of them at a time, so that its cost
# is linear in the data. That moves an interval's ends far less than the resamples' own noise does.
_MOST_FOLDS = 1000
_NO_RUNS = np.empty(0, np.intp)


class Scheme(NamedTuple):
    """A unit is the run `rows[starts[unit] : stops[unit]]`. With no runs, it is one row."""

    bags: Bags
    share: float  # n / N
    rows: Array = _NO_RUNS
    starts: Array = _NO_RUNS
    stops: Array = _NO_RUNS
    most_rows: int = 2**62  # the last block is cut short here


def plan_rows(seed: int, n_rows: int, size: int | None) -> Scheme:
    share = (size or n_rows) / n_rows
    return Scheme(plan_bags(seed, n_rows, share, None, None), share)


def plan_groups(seed: int, groups: Array, size: int | None) -> Scheme:
    lengths = np.bincount(groups)
    if len(lengths) < 2:
        raise ValueError("groups holds one group, so every resample would be the same. It needs at least 2.")
    share, stops = (size or len(lengths)) / len(lengths), lengths.cumsum()
    bags = plan_bags(seed, len(groups), share, None, groups)
    return Scheme(bags, share, np.argsort(groups, kind="stable"), stops - lengths, stops)


def plan_blocks(seed: int, n_rows: int, length: int, size: int | None) -> Scheme:
    if length >= n_rows:
        raise ArgumentError(
            argument("block_length")
            + f" is {length}, but must be less than the {n_rows} rows of data, or every resample "
            "would hold the same rows."
        )
    size, starts = size or n_rows, np.arange(n_rows)
    bags = plan_bags(seed, n_rows, -(-size // length) / n_rows, None, None)
    return Scheme(bags, size / n_rows, np.arange(n_rows + length) % n_rows, starts, starts + length, size)


def rows_touched(scheme: Scheme) -> int:
    """A measure of one resample's work and memory."""
    return int(scheme.bags.n_rows * max(1, scheme.share))


def list_resamples(scheme: Scheme, first: int, stop: int) -> Iterable[Array]:
    """The rows of some resamples, in the order drawn: one array if the units are rows."""
    units = drawn_units(scheme.bags, first, stop)
    return (_join_runs(scheme, drawn) for drawn in units) if len(scheme.rows) else units


def _join_runs(scheme: Scheme, units: Array) -> Array:
    stops = scheme.stops[units]
    lengths = stops - scheme.starts[units]
    places = np.repeat(stops - lengths.cumsum(), lengths)[: scheme.most_rows]
    return scheme.rows[places + np.arange(len(places))]


@inlined
def count_resample(scheme: Scheme, resample: int, generator: Array, units: Array, counts: Array) -> int:
    """Count the times that a resample holds each row, and give the total."""
    for row in range(len(counts)):
        counts[row] = 0
    n_drawn = n_held = 0
    while n_drawn < scheme.bags.n_draws:
        n_next = draw_next_units(scheme.bags, resample, n_drawn, generator, units)
        n_drawn += n_next
        if len(scheme.rows):
            for i in range(n_next):
                n_held += _count_run(scheme, units[i], scheme.most_rows - n_held, counts)
        else:
            for i in range(n_next):
                counts[unsigned(units[i])] += 1
            n_held += n_next
    return n_held


@inlined
def _count_run(scheme: Scheme, unit: int, room: int, counts: Array) -> int:
    start = scheme.starts[unit]
    length = min(scheme.stops[unit] - start, room)
    for i in range(length):
        counts[unsigned(scheme.rows[unsigned(start + i)])] += 1
    return length


def plan_folds(scheme: Scheme, block_length: int | None) -> Array:
    """Each row's fold, for the jackknife. Groups stay whole, and so do blocks laid end to end."""
    bags = scheme.bags
    units = bags.unit_of_row if len(bags.unit_of_row) else np.arange(bags.n_rows) // (block_length or 1)
    n_units = int(units.max()) + 1
    if n_units > _MOST_FOLDS:
        units = np.random.default_rng(bags.seed).permutation(n_units)[units] % _MOST_FOLDS
    return units.astype(np.int16)


def list_all_but(folds: Array, first: int, stop: int) -> Iterable[Array]:
    """The rows outside each of some folds: one array if each fold is one row."""
    kept = folds != np.arange(first, stop, dtype=folds.dtype)[:, None]
    if folds.max() + 1 == len(folds):
        return np.broadcast_to(np.arange(len(folds)), kept.shape)[kept].reshape(len(kept), -1)
    return map(np.flatnonzero, kept)


@inlined
def count_all_but(folds: Array, fold: int, counts: Array) -> int:
    """Count each row outside a fold once, and give the total."""
    n_held = 0
    for row in range(len(folds)):
        kept = folds[row] != fold
        counts[row] = kept
        n_held += kept
    return n_held
