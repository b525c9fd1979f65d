"""Number the distinct values of some columns from 1, in their order. A missing value gets 0.

Levels, whole numbers of a short range, and short columns need no sort. Any other column is sorted by
*keys*: a value's leading bits, with its row in the last `row_bits`.
"""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import (
    LANES,
    add_where,
    convert,
    load,
    prefetch,
    repeat,
    store,
    where,
    whole_lanes,
)
from bagwood.trees.ranks.radix_sort import N_DIGITS, ordered_bits, sort_by_bits

# In a column this short, comparing every pair of values is faster than a sort.
_SHORT_COLUMN = 256
_LOOK_AHEAD = 64  # rows
_NO_KEY = unsigned(2**64 - 1)  # that of a missing value, and the end of the keys


class ColumnBatch(NamedTuple):
    """Room to rank a few columns. Each has spare lanes at its end."""

    n_rows: int
    values: Array
    ranks: Array
    highest: Array  # by column, its highest rank
    # By column that needs a sort.
    keyed: Array  # which column it is
    keys: Array
    lost_bits: Array  # 0 if its keys hold the whole of its values
    # For `sort_by_bits`.
    sorting: Array
    digit_counts: Array


def new_column_batch(n_columns: int, n_rows: int) -> ColumnBatch:
    shape = n_columns, n_rows + LANES
    return ColumnBatch(
        n_rows=n_rows,
        values=np.empty(shape),
        ranks=np.empty(shape, np.uint32),
        highest=np.empty(n_columns, np.int64),
        keyed=np.empty(n_columns, np.int64),
        keys=np.empty(shape, np.uint64),
        lost_bits=np.empty(n_columns, np.uint64),
        sorting=np.empty((2, n_rows), np.uint64),
        digit_counts=np.empty(N_DIGITS, np.uint32),
    )


def rank_values(batch: ColumnBatch, level_starts: Array) -> None:
    """Fill `ranks` and `highest`, for as many columns as `level_starts` describes."""
    row_bits = batch.n_rows.bit_length()
    n_keyed = _rank_without_sorting(batch, level_starts, row_bits)
    if n_keyed:
        # NumPy's `sort` is several times as fast as its `argsort`.
        batch.keys[:n_keyed, : batch.n_rows].sort()
        _rank_by_keys(batch, n_keyed, row_bits)


@kernel
def _rank_without_sorting(batch: ColumnBatch, level_starts: Array, row_bits: int) -> int:
    """Rank the columns that need no sort. Make keys for the others, and give their number."""
    n_rows = batch.n_rows
    n_keyed = 0
    for i in range(len(level_starts) - 1):
        values = batch.values[i, :n_rows]
        ranks = batch.ranks[i, :n_rows]
        keys = batch.keys[n_keyed]
        has_levels = level_starts[i] != level_starts[i + 1]
        low = 1.0 if has_levels else _lowest_of_short_range(values)
        if not np.isnan(low):
            for row in range(n_rows):
                ranks[row] = values[row] - low + 1 if values[row] >= low else 0.0  # NaN fails the test.
        elif n_rows <= _SHORT_COLUMN:
            _count_up_to_each(batch.values[i], batch.ranks[i], n_rows)
        else:
            batch.keyed[n_keyed] = i
            batch.lost_bits[n_keyed] = _make_keys(values, keys, ranks, row_bits)
            n_keyed += 1
            continue
        if has_levels:
            batch.highest[i] = level_starts[i + 1] - 1
        else:
            batch.highest[i] = _make_consecutive(ranks, keys.view(np.uint32))
    return n_keyed


@inlined
def _lowest_of_short_range(values: Array) -> float:
    """The least value, if all are whole numbers in a range no longer than the column; else NaN."""
    low, high = np.inf, -np.inf
    for value in values:
        low, high = min(low, value), max(high, value)
        if np.floor(value) < value or high - low >= len(values):
            return np.nan
    return low if np.isfinite(low) else np.nan


@inlined
def _count_up_to_each(values: Array, counts: Array, n_rows: int) -> None:
    """For each value, count those that are not above it. A missing value gets 0."""
    for i in range(whole_lanes(n_rows)):
        some = load(values, i * LANES)
        not_above = repeat(unsigned(0))  # as wide as the values, so that no mask has to be narrowed
        for row in range(n_rows):
            not_above = add_where(values[row] <= some, not_above, 1)
        store(counts, i * LANES, convert(not_above, np.uint32))


@inlined
def _make_consecutive(ranks: Array, renumbered: Array) -> int:
    """Renumber from 1 with no number skipped, keeping the order and the zeros. Gives the highest."""
    for number in range(len(ranks) + 1):
        renumbered[number] = 0
    for number in ranks:
        renumbered[number] = number != 0
    highest = 0
    for number in range(1, len(ranks) + 1):
        highest += renumbered[number]
        renumbered[number] = highest
    for row in range(len(ranks)):
        ranks[row] = renumbered[ranks[row]]
    return highest


@inlined
def _make_keys(values: Array, keys: Array, ranks: Array, row_bits: int) -> int:
    """Also sets every rank to 0, which missing values keep. Gives the bits of values that the keys lack."""
    row_mask = unsigned((1 << row_bits) - 1)
    all_bits = unsigned(0)
    for row in range(len(values)):
        value = np.float64(values[row] + 0.0)  # Adding zero makes -0.0 into 0.0.
        keys[row] = _NO_KEY if np.isnan(value) else ordered_bits(value) & ~row_mask | unsigned(row)
        ranks[row] = 0
        all_bits |= value.view(np.uint64)
    keys[len(values)] = _NO_KEY
    return all_bits & row_mask


@kernel
def _rank_by_keys(batch: ColumnBatch, n_keyed: int, row_bits: int) -> None:
    """Give each run of sorted keys with the same leading bits a rank, or several if its values differ."""
    row_mask = unsigned((1 << row_bits) - 1)
    n_rows = batch.n_rows
    for place in range(n_keyed):
        i = batch.keyed[place]
        keys = batch.keys[place]
        ranks = batch.ranks[i]
        has_lost_bits = batch.lost_bits[place] != 0
        rank = signed(1)
        run_start = signed(0)
        at = signed(0)
        while keys[unsigned(at)] != _NO_KEY:
            key = keys[unsigned(at)]
            at += 1
            row_ahead = signed(keys[unsigned(min(at + _LOOK_AHEAD, n_rows))] & row_mask)
            prefetch(ranks, min(row_ahead, n_rows))
            run_ends = keys[unsigned(at)] > key | row_mask
            ranks[key & row_mask] = rank
            may_differ = run_ends & (at - run_start > 1) & has_lost_bits
            if may_differ and _values_differ(batch.values[i], keys[run_start:at], row_mask):
                rank = _rank_close_values(batch, i, keys[run_start:at], row_bits, rank - 1)
            # Branch-free, since where a run ends cannot be predicted.
            rank += run_ends
            run_start = where(run_ends, at, run_start)
        batch.highest[i] = rank - 1


@inlined
def _values_differ(values: Array, run: Array, row_mask: int) -> bool:
    first = values[run[0] & row_mask]
    differ = False
    for key in run:
        differ |= values[key & row_mask] != first
    return differ


@inlined
def _rank_close_values(batch: ColumnBatch, i: int, run: Array, row_bits: int, rank: int) -> int:
    """Sort a run's rows by the bits that their keys lack, and rank them after `rank`. Gives the last rank."""
    values = batch.values[i]
    ranks = batch.ranks[i]
    ordered = batch.sorting[0]
    row_mask = unsigned((1 << row_bits) - 1)
    for place in range(len(run)):
        row = run[place] & row_mask
        last_bits = ordered_bits(values[row] + 0.0) & row_mask
        ordered[place] = last_bits << unsigned(32) | row
    sort_by_bits(batch.sorting, batch.digit_counts, len(run), 32, 32 + row_bits)
    previous = np.nan
    for key in ordered[: len(run)]:
        value = values[key & row_mask]
        rank += value != previous
        ranks[key & row_mask] = rank
        previous = value
    return rank
