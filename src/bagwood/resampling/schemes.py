"""Which rows a resample holds, and which the jackknife leaves out.

A resample is a bag of the sampler. Its units are rows, whole groups, or the blocks that start at
each row. A function is given the rows in order; a named statistic needs only each row's count.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined
from bagwood.runtime.jit.simd import LANES, convert, repeat, store
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.runtime.random import peek_below, skip
from bagwood.sampling import Bags, draw_next_units, drawn_units, plan_bags

# Past this many units the jackknife leaves out a random fold of them at a time, so that its cost
# is linear in the data. That moves an interval's ends far less than the resamples' own noise does.
_MAX_FOLDS = 1000
# Units are drawn this far ahead of being counted. A power of two makes a remainder cheap.
DRAWS_AHEAD = 4 * LANES
_NO_RUNS = np.empty(0, np.intp)


class ResamplingScheme(NamedTuple):
    """A unit is the run `rows[starts[unit] : stops[unit]]`. With no runs, it is one row."""

    bags: Bags
    fraction: float  # the size of a resample / the size of the data
    rows: Array = _NO_RUNS
    starts: Array = _NO_RUNS
    stops: Array = _NO_RUNS
    max_rows: int = 2**62  # a resample's last block is cut short here


def plan_rows(seed: int, n_rows: int, size: int | None) -> ResamplingScheme:
    """Draw `size` rows."""
    fraction = (size or n_rows) / n_rows
    return ResamplingScheme(plan_bags(seed, n_rows, fraction, weights=None, groups=None), fraction)


def plan_groups(seed: int, groups: Array, size: int | None) -> ResamplingScheme:
    """The cluster bootstrap: draw `size` whole groups."""
    lengths = np.bincount(groups)
    n_groups = len(lengths)
    if n_groups < 2:
        raise ArgumentError(
            argument("groups") + " holds one group, so every resample would be the same. It needs at least 2."
        )
    fraction = (size or n_groups) / n_groups
    stops = lengths.cumsum()
    return ResamplingScheme(
        bags=plan_bags(seed, len(groups), fraction, weights=None, groups=groups),
        fraction=fraction,
        rows=np.argsort(groups, kind="stable"),
        starts=stops - lengths,
        stops=stops,
    )


def plan_blocks(seed: int, n_rows: int, length: int, size: int | None) -> ResamplingScheme:
    """The circular block bootstrap: draw runs of `length` rows, which wrap around, until `size` are held."""
    if length >= n_rows:
        raise ArgumentError(
            argument("block_length")
            + f" is {length}, but must be less than the {n_rows} rows of data, or every resample "
            "would hold the same rows."
        )
    size = size or n_rows
    n_blocks = -(-size // length)
    starts = np.arange(n_rows)
    return ResamplingScheme(
        bags=plan_bags(seed, n_rows, n_blocks / n_rows, weights=None, groups=None),
        fraction=size / n_rows,
        rows=np.arange(n_rows + length) % n_rows,
        starts=starts,
        stops=starts + length,
        max_rows=size,
    )


def rows_touched(scheme: ResamplingScheme) -> int:
    """A measure of one resample's work and memory."""
    return int(scheme.bags.n_rows * max(1, scheme.fraction))


def list_resamples(scheme: ResamplingScheme, first: int, stop: int) -> Iterable[Array]:
    """The rows of some resamples, in the order drawn. If units are rows, as one (n_resamples, size) array."""
    units = drawn_units(scheme.bags, first, stop)
    if len(scheme.rows) == 0:
        return units
    return (_join_runs(scheme, drawn) for drawn in units)


def _join_runs(scheme: ResamplingScheme, units: Array) -> Array:
    stops = scheme.stops[units]
    lengths = stops - scheme.starts[units]
    # A run ends at `stops` in `scheme.rows`, and at `lengths.cumsum()` in the result.
    shifts = np.repeat(stops - lengths.cumsum(), lengths)[: scheme.max_rows]
    return scheme.rows[shifts + np.arange(len(shifts))]


@inlined
def count_resample(
    scheme: ResamplingScheme, resample: int, generator: Array, units: Array, counts: Array
) -> int:
    """Count the times that a resample holds each row, and give the total. `units` holds DRAWS_AHEAD."""
    for row in range(len(counts)):
        counts[row] = 0
    if len(scheme.rows) == 0:
        _count_rows(scheme.bags, resample, generator, units, counts)
        return scheme.bags.n_draws
    n_drawn = 0
    n_held = 0
    while n_drawn < scheme.bags.n_draws:
        n_next = draw_next_units(scheme.bags, resample, n_drawn, generator, units)
        n_drawn += n_next
        for i in range(n_next):
            n_held += _count_run(scheme, units[i], scheme.max_rows - n_held, counts)
    return n_held


@inlined
def _count_rows(bags: Bags, resample: int, generator: Array, waiting: Array, counts: Array) -> None:
    """`waiting` is a ring of the next draws. Eight are counted, and eight new ones take their place.

    Drawing uses the processor's vector units and counting its scalar ones, so in one loop they overlap.
    """
    draw_next_units(bags, resample, 0, generator, waiting)
    limits = repeat(np.uint32(bags.n_units))
    n_counted = 0
    while n_counted + DRAWS_AHEAD < bags.n_draws:
        first = n_counted % DRAWS_AHEAD
        for i in range(LANES):
            counts[unsigned(waiting[unsigned(first + i)])] += 1
        store(waiting, first, convert(peek_below(generator, limits), np.int64))
        skip(generator, LANES)
        n_counted += LANES
    for draw in range(n_counted, bags.n_draws):
        counts[unsigned(waiting[draw % DRAWS_AHEAD])] += 1


@inlined
def _count_run(scheme: ResamplingScheme, unit: int, max_length: int, counts: Array) -> int:
    start = scheme.starts[unit]
    length = min(scheme.stops[unit] - start, max_length)
    for i in range(length):
        counts[unsigned(scheme.rows[unsigned(start + i)])] += 1
    return length


def plan_folds(scheme: ResamplingScheme, block_length: int | None) -> Array:
    """Each row's fold, for the jackknife. Groups stay whole, and so do blocks laid end to end."""
    bags = scheme.bags
    has_groups = len(bags.unit_of_row) > 0
    units = bags.unit_of_row if has_groups else np.arange(bags.n_rows) // (block_length or 1)
    n_units = int(units.max()) + 1
    if n_units <= _MAX_FOLDS:
        return units.astype(np.int16)
    shuffled = np.random.default_rng(bags.seed).permutation(n_units)
    return (shuffled[units] % _MAX_FOLDS).astype(np.int16)


def list_all_but(folds: Array, first: int, stop: int) -> Iterable[Array]:
    """The rows outside each of some folds. If each fold is one row, as one (n_folds, n_rows - 1) array."""
    is_kept = folds != np.arange(first, stop, dtype=folds.dtype)[:, None]
    folds_are_rows = folds.max() + 1 == len(folds)
    if not folds_are_rows:
        return map(np.flatnonzero, is_kept)
    rows = np.broadcast_to(np.arange(len(folds)), is_kept.shape)
    return rows[is_kept].reshape(len(is_kept), -1)


@inlined
def count_all_but(folds: Array, fold: int, counts: Array) -> int:
    """Count each row outside a fold once, and give the total."""
    n_held = 0
    for row in range(len(folds)):
        # With no branch, LLVM uses vectors.
        is_kept = folds[row] != fold
        counts[row] = is_kept
        n_held += is_kept
    return n_held
