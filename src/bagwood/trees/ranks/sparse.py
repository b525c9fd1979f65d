"""Rank a sparse table's entries. A column's zeros share one rank, which is stored once."""

from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.runtime.jit.decorators import kernel
from bagwood.tables.sparse import SparseTable
from bagwood.trees.cart.workspace import GAP


class SparseRanks(NamedTuple):
    """What `Ranks` is to a dense table. Ranks count from 0, and a gap has GAP, as in the grower."""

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
    level_starts: Array  # all 1: no column has levels


def rank_entries(values: SparseTable, ignored: Array) -> SparseRanks:
    """The `ignored` rows count as empty, so that they move no other row's rank."""
    n_rows, n_columns = values.shape
    if len(ignored):
        values = values.copy()
        values.data[np.repeat(np.isin(np.arange(n_rows), ignored), np.diff(values.indptr))] = 0
        values.eliminate_zeros()
    by_column = values.tocsc()
    table = SparseRanks(
        starts=by_column.indptr.astype(np.int64),
        rows=by_column.indices.astype(np.uint32),
        ranks=np.full(values.nnz, GAP, np.uint32),
        zero_ranks=np.empty(n_columns, np.uint32),
        distinct=np.empty(values.nnz + n_columns),
        row_starts=values.indptr.astype(np.int64),
        columns=values.indices.astype(np.uint32),
        row_length=values.nnz / (n_rows - len(ignored)),
        level_starts=np.ones(n_columns + 1, np.int64),
    )
    # One sort of all the entries is far faster than one for each column.
    order = np.argsort(np.fmin(by_column.data, np.inf))
    column_of = np.repeat(np.arange(n_columns, dtype=np.int32), np.diff(table.starts))
    _rank_by_order(table, by_column.data, order, column_of, table.starts[:-1].copy(), np.empty_like(order))
    return table


@kernel
def _rank_by_order(
    table: SparseRanks, values: Array, order: Array, column_of: Array, ends: Array, in_columns: Array
) -> None:
    for entry in order:
        in_columns[ends[column_of[entry]]] = entry
        ends[column_of[entry]] += 1
    for column in range(len(ends)):
        distinct, rank, zero_rank, previous = table.distinct[table.starts[column] + column :], -1, 0, np.nan
        for entry in in_columns[table.starts[column] : ends[column]]:
            value = values[entry]
            if not np.isnan(value):
                rank += value != previous
                zero_rank = rank + 1 if value < 0 else zero_rank
                table.ranks[entry], previous = rank + (value > 0), value
                distinct[table.ranks[entry]] = value
        table.zero_ranks[column], distinct[zero_rank] = zero_rank, 0.0
