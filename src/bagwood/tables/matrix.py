"""A table of numbers in the one form that kernels take."""

from typing import Any, NamedTuple

from bagwood.runtime.compiling import Array, inlined, unsigned


class Matrix(NamedTuple):
    """Cells in one read-only run, so that every layout of an array shares its compiled code.

    A gap is NaN. A categorical cell holds the level's number, counted from 1 through all the
    columns, or 0 for a gap.
    """

    cells: Array
    row_step: int
    column_step: int


def as_matrix(values: Array) -> Matrix:
    """View a two-dimensional array. It is copied only if it is not contiguous."""
    n_rows, n_columns = values.shape
    by_column = values.flags.f_contiguous and not values.flags.c_contiguous
    cells = values.ravel("F" if by_column else "C")
    cells.setflags(write=False)
    return Matrix(cells, 1, n_rows) if by_column else Matrix(cells, n_columns, 1)


@inlined
def cell(matrix: Matrix, row: int, column: int) -> Any:
    return matrix.cells[
        unsigned(row) * unsigned(matrix.row_step) + unsigned(column) * unsigned(matrix.column_step)
    ]
