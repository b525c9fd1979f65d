"""A table of numbers in the one form that kernels take."""

from typing import Any, NamedTuple

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import overridable, overrides
from bagwood.tables.sparse import ROW_SHIFT, Entries, SparseTable, look_up


class Matrix(NamedTuple):
    """Cells in one flat read-only array, so that one compiled kernel serves every memory layout.

    The cell at (row, column) is `cells[row * row_step + column * column_step]`. A missing number is NaN.
    A categorical cell holds its level's number, counted from 1 through all the columns, or 0 if missing.
    """

    cells: Any  # an array, or a sparse table's `Entries`
    row_step: int
    column_step: int


def as_matrix(values: Array) -> Matrix:
    """View a two-dimensional array. It is copied only if it is not contiguous."""
    if isinstance(values, SparseTable):
        return Matrix(values.entries, 1 << ROW_SHIFT, 1)
    n_rows, n_columns = values.shape
    by_column = values.flags.f_contiguous and not values.flags.c_contiguous
    cells = values.ravel("F" if by_column else "C")
    cells.setflags(write=False)
    return Matrix(cells, 1, n_rows) if by_column else Matrix(cells, n_columns, 1)


def row_bytes(values: Array) -> int:
    """The bytes of cache that one row takes while it traverses a tree."""
    return values.entries.n_buckets // 8 + 1 if isinstance(values, SparseTable) else values[0].nbytes


@overridable
def cell(matrix: Matrix, row: int, column: int) -> Any:
    return matrix.cells[
        unsigned(row) * unsigned(matrix.row_step) + unsigned(column) * unsigned(matrix.column_step)
    ]


@overrides(cell, Entries)
def _sparse_cell(matrix: Matrix, row: int, column: int) -> float:
    return look_up(matrix.cells, signed(row), signed(column))
