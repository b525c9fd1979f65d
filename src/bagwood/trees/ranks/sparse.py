"""Rank a sparse table's entries. A column's zeros share one rank, which is stored once."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import kernel
from bagwood.tables.sparse import SparseTable
from bagwood.trees.ranks.ranked_rows import MISSING


class SparseRanks(NamedTuple):
    """What `Ranks` is to a dense table. Ranks count from 0, and a missing value's is MISSING."""

    # Column by column, and within a column by row.
    starts: Array
    rows: Array
    ranks: Array
    zero_ranks: Array  # by column
    distinct: Array  # column c's values in the order of their ranks, from starts[c] + c on
    # Row by row.
    row_starts: Array
    columns: Array
    row_length: float  # the mean number of entries in a row
    # As in `Ranks`.
    level_starts: Array  # all 1: no column has levels
    few_rows: int = 0  # there is no packed layout by row


def rank_entries(values: SparseTable, ignored: Array) -> SparseRanks:
    """The `ignored` rows count as empty, so that they move no other row's rank."""
    n_rows, n_columns = values.shape
    if len(ignored):
        values = values.copy()
        is_ignored = np.isin(np.arange(n_rows), ignored)
        values.data[np.repeat(is_ignored, np.diff(values.indptr))] = 0
        values.eliminate_zeros()
    by_column = values.tocsc()
    table = SparseRanks(
        starts=by_column.indptr.astype(np.int64),
        rows=by_column.indices.astype(np.uint32),
        ranks=np.full(values.nnz, MISSING, np.uint32),
        zero_ranks=np.empty(n_columns, np.uint32),
        distinct=np.empty(values.nnz + n_columns),
        row_starts=values.indptr.astype(np.int64),
        columns=values.indices.astype(np.uint32),
        row_length=values.nnz / (n_rows - len(ignored)),
        level_starts=np.ones(n_columns + 1, np.int64),
    )
    # One sort of all the entries is far faster than one for each column. NumPy sorts faster without NaN.
    order = np.argsort(np.fmin(by_column.data, np.inf))
    column_of = np.repeat(np.arange(n_columns, dtype=np.int32), np.diff(table.starts))
    _rank_by_order(table, by_column.data, order, column_of, table.starts[:-1].copy(), np.empty_like(order))
    return table


@kernel
def _rank_by_order(
    table: SparseRanks, values: Array, order: Array, column_of: Array, ends: Array, in_columns: Array
) -> None:
    """`order` sorts all the entries by value. `ends` begins as the columns' starts; `in_columns` is spare."""
    for entry in order:
        in_columns[ends[column_of[entry]]] = entry
        ends[column_of[entry]] += 1
    for column in range(len(ends)):
        distinct = table.distinct[table.starts[column] + column :]
        n_distinct = 0
        n_negative = 0
        previous = np.nan
        for entry in in_columns[table.starts[column] : ends[column]]:
            value = values[entry]
            if np.isnan(value):
                continue
            n_distinct += value != previous
            previous = value
            if value < 0:
                n_negative = n_distinct
            rank = n_distinct if value > 0 else n_distinct - 1  # A positive value comes after zero.
            table.ranks[entry] = rank
            distinct[rank] = value
        table.zero_ranks[column] = n_negative
        distinct[n_negative] = 0.0
