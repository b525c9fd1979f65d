"""Number the distinct values of some columns from 1, in their order. A gap gets 0."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES, load, prefetch, repeat, store, where, whole_lanes
from bagwood.trees.ranks.radix_sort import ordered_bits, sort_by_bits

# In a column this short, comparing each value with each beats a sort.
_SHORT_COLUMN = 256
_LOOK_AHEAD = 64
_NO_KEY = unsigned(2**64 - 1)


class Columns(NamedTuple):
    """Room to rank a few columns. Each has spare lanes at its end."""

    n_rows: int
    values: Array
    ranks: Array
    highest: Array
    keys: Array  # of the columns that need sorting: a value's leading bits, then its row
    keyed: Array  # which those are
    lost_bits: Array  # of each, 0 if its keys hold the whole of its values
    sorting: Array
    digit_counts: Array


def new_columns(n_columns: int, n_rows: int) -> Columns:
    shape = n_columns, n_rows + LANES
    return Columns(
        n_rows,
        values=np.empty(shape),
        ranks=np.empty(shape, np.uint32),
        highest=np.empty(n_columns, np.int64),
        keys=np.empty(shape, np.uint64),
        keyed=np.empty(n_columns, np.int64),
        lost_bits=np.empty(n_columns, np.uint64),
        sorting=np.empty((2, n_rows), np.uint64),
        digit_counts=np.empty(256, np.uint32),
    )


def rank_values(columns: Columns, level_starts: Array) -> None:
    """Fill `ranks` and `highest`, for as many columns as `level_starts` describes."""
    row_bits = columns.n_rows.bit_length()
    n_keyed = _rank_without_sorting(columns, level_starts, row_bits)
    if n_keyed:
        # NumPy sorts plain numbers several times as fast as it finds their order.
        columns.keys[:n_keyed, : columns.n_rows].sort()
        _rank_by_keys(columns, n_keyed, row_bits)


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
def _count_up_to_each(values: Array, ranks: Array, n_rows: int) -> None:
    for i in range(whole_lanes(n_rows)):
        some, not_above = load(values, i * LANES), repeat(np.uint32(0))
        for row in range(n_rows):
            not_above = where(values[row] <= some, not_above + 1, not_above)
        store(ranks, i * LANES, not_above)


@inlined
def _close_up(ranks: Array, rank_of: Array) -> int:
    """Renumber from 1 with no number left out, keeping the order and the zeros. Gives the highest."""
    highest = 0
    for number in range(len(ranks) + 1):
        rank_of[number] = 0
    for number in ranks:
        rank_of[number] = number != 0
    for number in range(1, len(ranks) + 1):
        highest += rank_of[number]
        rank_of[number] = highest
    for row in range(len(ranks)):
        ranks[row] = rank_of[ranks[row]]
    return highest


@inlined
def _make_keys(values: Array, keys: Array, ranks: Array, row_bits: int) -> int:
    row_mask, all_bits = unsigned((1 << row_bits) - 1), unsigned(0)
    for row in range(len(values)):
        value = np.float64(values[row] + 0.0)  # adding zero makes -0.0 into 0.0
        keys[row] = _NO_KEY if np.isnan(value) else ordered_bits(value) & ~row_mask | unsigned(row)
        ranks[row], all_bits = 0, all_bits | value.view(np.uint64)
    keys[len(values)] = _NO_KEY
    return all_bits & row_mask


@kernel
def _rank_without_sorting(columns: Columns, level_starts: Array, row_bits: int) -> int:
    """Rank levels, short columns, and whole numbers of a short range. Make keys for the others."""
    n_rows, n_keyed = columns.n_rows, 0
    for i in range(len(level_starts) - 1):
        values, ranks, keys = columns.values[i, :n_rows], columns.ranks[i, :n_rows], columns.keys[n_keyed]
        has_levels = level_starts[i] != level_starts[i + 1]
        low = 1.0 if has_levels else _lowest_of_short_range(values)
        if not np.isnan(low):
            for row in range(n_rows):
                ranks[row] = values[row] - low + 1 if values[row] >= low else 0.0
        elif n_rows <= _SHORT_COLUMN:
            _count_up_to_each(columns.values[i], columns.ranks[i], n_rows)
        else:
            columns.keyed[n_keyed], columns.lost_bits[n_keyed] = i, _make_keys(values, keys, ranks, row_bits)
            n_keyed += 1
            continue
        columns.highest[i] = level_starts[i + 1] - 1 if has_levels else _close_up(ranks, keys.view(np.uint32))
    return n_keyed


@inlined
def _values_differ(values: Array, run: Array, row_mask: int) -> bool:
    first, differ = values[run[0] & row_mask], False
    for key in run:
        differ |= values[key & row_mask] != first
    return differ


@inlined
def _rank_close_values(columns: Columns, i: int, run: Array, row_bits: int, highest: int) -> int:
    """Rank the rows of a run of keys that share their leading bits. Gives the last rank."""
    values, ranks, row_mask = columns.values[i], columns.ranks[i], unsigned((1 << row_bits) - 1)
    half, ordered, previous = unsigned(32), columns.sorting[0], np.nan
    for place in range(len(run)):
        row = run[place] & row_mask
        ordered[place] = (ordered_bits(values[row] + 0.0) & row_mask) << half | row
    sort_by_bits(columns.sorting, columns.digit_counts, len(run), 32, 32 + row_bits)
    for key in ordered[: len(run)]:
        highest += values[key & row_mask] != previous
        ranks[key & row_mask], previous = highest, values[key & row_mask]
    return highest


@kernel
def _rank_by_keys(columns: Columns, n_keyed: int, row_bits: int) -> None:
    row_mask, n_rows = unsigned((1 << row_bits) - 1), columns.n_rows
    for place in range(n_keyed):
        i, keys = columns.keyed[place], columns.keys[place]
        ranks, highest, run_start, at = columns.ranks[i], signed(1), signed(0), signed(0)
        while keys[unsigned(at)] != _NO_KEY:
            key, at = keys[unsigned(at)], at + 1
            prefetch(ranks, min(signed(keys[unsigned(min(at + _LOOK_AHEAD, n_rows))] & row_mask), n_rows))
            ranks[key & row_mask], run_ends = highest, keys[unsigned(at)] > key | row_mask
            may_differ = run_ends & (at - run_start > 1) & (columns.lost_bits[place] != 0)
            if may_differ and _values_differ(columns.values[i], keys[run_start:at], row_mask):
                highest = _rank_close_values(columns, i, keys[run_start:at], row_bits, highest - 1)
            highest, run_start = highest + run_ends, where(run_ends, at, run_start)
        columns.highest[i] = highest - 1
