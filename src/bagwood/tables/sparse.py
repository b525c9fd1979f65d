"""A sparse table: its one form, and how compiled code finds a cell in it."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import where

# A split keeps its column in 30 bits.
MAX_COLUMNS = 1 << 30
# A cell's index is row << ROW_SHIFT | column.
ROW_SHIFT = 32
COLUMN_MASK = 0xFFFFFFFF
# With 32 buckets for each entry of an average row, about one hint in 32 is a false positive.
_BUCKETS_PER_ENTRY = 32
# This many buckets are allowed even in a table with fewer entries.
_CHEAP_BUCKETS = 1 << 16


class Entries(NamedTuple):
    """The cells that are not zero, row by row, and within a row by column.

    Most cells that are asked for are zero, and `hints` says so with no search. It has a word for
    each 64 rows and each bucket of columns, with a bit for each row that has an entry there.
    """

    starts: Array  # (n_rows + 1,)
    columns: Array  # (n_entries,)
    values: Array  # (n_entries,)
    hints: Array  # (ceil(n_rows / 64) * n_buckets,)
    n_buckets: int  # a power of two; a column's bucket is its low bits


class SparseTable(csr_array):
    """float64 entries in order, none of them zero or repeated. It stands in for an array of numbers."""

    def __len__(self) -> int:
        return self.shape[0]

    @functools.cached_property
    def entries(self) -> Entries:
        n_rows, n_columns = self.shape
        wanted = min(n_columns, _BUCKETS_PER_ENTRY * self.nnz // n_rows, max(self.nnz, _CHEAP_BUCKETS))
        n_buckets = 1 << max(wanted - 1, 0).bit_length()  # the next power of two
        n_words = math.ceil(n_rows / 64) * n_buckets
        entries = Entries(
            starts=np.require(self.indptr, np.int64, ["C", "W"]),
            columns=np.require(self.indices, np.int32, ["C", "W"]).view(np.uint32),
            values=np.require(self.data, np.float64, ["C", "W"]),
            hints=np.zeros(n_words, np.uint64),
            n_buckets=n_buckets,
        )
        _fill_hints(entries)
        return entries


def refuse_sparse(table: Any, owner: str) -> None:
    """For whatever would have to make a sparse table dense."""
    if issparse(table):
        raise TypeError(
            f"{owner} does not take sparse input. If it fits in memory, convert it with .toarray()."
        )


def check_sparse(table: Any) -> None:
    if table.ndim != 2:
        raise ValueError(
            f"Expected a 2D table, but this sparse array has the shape {table.shape}. Reshape it."
        )
    if table.dtype.kind == "c":
        raise ValueError("Complex data not supported. Give the real and imaginary parts their own columns.")
    if table.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"The table has {table.shape[1]:,} columns. The limit is {MAX_COLUMNS:,}: drop the empty ones."
        )


def read_sparse(table: Any) -> SparseTable:
    """Any of SciPy's formats, with the cells that `toarray` would give. The original is left alone."""
    if table.format in ("csr", "csc", "bsr"):
        # SciPy does not check indices when it makes these, or when it converts them.
        table = type(table)((table.data, table.indices, table.indptr), table.shape, copy=True)
        try:
            table.check_format()
        except ValueError as error:
            raise ValueError(f"The sparse matrix is damaged: {error}. Build it again.") from error
    rows = SparseTable(table.tocsr())
    rows.sum_duplicates()
    rows.data = rows.data.astype(np.float64, copy=False)
    rows.eliminate_zeros()
    return rows


@inlined
def hint_place(entries: Entries, row: int, column: int) -> int:
    """The word of `hints` that has a cell's bit: (row // 64) * n_buckets + column % n_buckets."""
    n_buckets = unsigned(entries.n_buckets)
    return (unsigned(row) >> unsigned(6)) * n_buckets + (unsigned(column) & (n_buckets - unsigned(1)))


@kernel
def _fill_hints(entries: Entries) -> None:
    for row in range(len(entries.starts) - 1):
        for column in entries.columns[entries.starts[row] : entries.starts[row + 1]]:
            entries.hints[hint_place(entries, row, column)] |= unsigned(1) << unsigned(row & 63)


@inlined
def last_up_to(ascending: Array, start: int, stop: int, limit: float) -> int:
    """In a range that is not empty, the place of the last item up to `limit`, or else of the first."""
    place = start
    span = stop - start
    # A binary search with no branch on the data, which the processor could not predict.
    while span > 1:
        half = span >> 1
        place = where(ascending[unsigned(place + half)] <= limit, place + half, place)
        span -= half
    return unsigned(place)


@inlined
def look_up(entries: Entries, row: int, column: int) -> float:
    """A cell's value. The row's entries are searched only if its hint is set."""
    word = entries.hints[hint_place(entries, row, column)]
    if not (word >> unsigned(row & 63)) & unsigned(1):
        return 0.0
    start, stop = entries.starts[unsigned(row)], entries.starts[unsigned(row + 1)]
    place = last_up_to(entries.columns, start, stop, column)
    return entries.values[place] if entries.columns[place] == column else 0.0
