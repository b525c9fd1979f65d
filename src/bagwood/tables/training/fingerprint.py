"""Hashes that tell the training table from any other, and hold none of its values.

Each is a sum, modulo 2**64, of a hash of every cell and its place, so the order of adding does not matter.
Stored models keep `fingerprint` and `mark_of_rows`, so their definitions are part of the model file's format.
"""

import math

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.random import INCREMENT, scramble
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.tables.sparse import Entries, SparseTable

_CELLS_IN_A_TASK = 1 << 20
_COLUMNS_IN_A_MARK = 8
_SAMPLED_ROWS = 64
# Stands between the two halves of a sparse table's fingerprint.
_SPARSE = "-"


@inlined
def _hash_cell(value: float, place: int) -> int:
    # Adding zero makes -0.0 into 0.0, and every NaN hashes alike.
    bits = unsigned(1) if np.isnan(value) else np.float64(value + 0.0).view(np.uint64)
    return scramble(bits + unsigned(place + 1) * INCREMENT)


@kernel
def _hash_runs(
    cells: Array, run_length: int, first_run: int, stop_run: int, run_step: int, cell_step: int
) -> int:
    """A run is a row or a column, whichever is contiguous. The steps give a cell's row-major place."""
    hashed = unsigned(0)
    for run in range(first_run, stop_run):
        for i in range(run_length):
            value = np.float64(cells[unsigned(run * run_length + i)])
            hashed += _hash_cell(value, run * run_step + i * cell_step)
    return hashed


@inlined
def _hash_beyond_zero(value: float, place: int) -> int:
    """What a cell adds to the sum, beyond what a zero in its place would."""
    return _hash_cell(value, place) - _hash_cell(0.0, place)


@kernel
def _hash_entries(entries: Entries, n_columns: int) -> int:
    hashed = unsigned(0)
    for row in range(len(entries.starts) - 1):
        for entry in range(entries.starts[row], entries.starts[row + 1]):
            hashed += _hash_beyond_zero(entries.values[entry], row * n_columns + entries.columns[entry])
    return hashed


@kernel
def _hash_zeros(first: int, stop: int) -> int:
    hashed = unsigned(0)
    for place in range(first, stop):
        hashed += _hash_cell(0.0, place)
    return hashed


def _hash_table(values: Array, n_jobs: int | None) -> int:
    """The sum of a hash of each cell and its place, so the layout in memory does not matter.

    A sparse table's sum lacks that of a table of zeros, which would take too long to add up.
    """
    if isinstance(values, SparseTable):
        return _hash_entries(values.entries, values.shape[1])
    n_rows, n_columns = values.shape
    matrix = as_matrix(values)
    if matrix.column_step == 1:
        n_runs, run_length = n_rows, n_columns
        run_step, cell_step = n_columns, 1
    else:
        n_runs, run_length = n_columns, n_rows
        run_step, cell_step = 1, n_columns

    def hash_span(span: tuple[int, int]) -> int:
        return _hash_runs(matrix.cells, run_length, *span, run_step, cell_step)

    return sum(run_tasks(hash_span, spans(n_runs, _CELLS_IN_A_TASK // run_length), n_jobs, values.size))


def _hash_table_of_zeros(n_cells: int, n_jobs: int | None) -> int:
    return sum(run_tasks(lambda span: _hash_zeros(*span), spans(n_cells, _CELLS_IN_A_TASK), n_jobs, n_cells))


def fingerprint(values: Array, target: Array, n_jobs: int | None, like: str | None = None) -> str:
    """A hash of every cell, and then one of the target, for rows in this order.

    With `like`, it is taken as that fingerprint was: from a dense table or from a sparse one.
    """
    is_sparse = isinstance(values, SparseTable)
    as_sparse = is_sparse if like is None else _SPARSE in like
    of_table = _hash_table(values, n_jobs)
    if as_sparse != is_sparse:
        of_zeros = _hash_table_of_zeros(values.shape[0] * values.shape[1], n_jobs)
        of_table += of_zeros if is_sparse else -of_zeros
    of_target = _hash_table(target.astype(np.float64).reshape(len(target), -1), n_jobs)
    separator = _SPARSE if as_sparse else ""
    return _as_hex(of_table) + separator + _as_hex(of_target)


def _as_hex(hashed: int) -> str:
    return f"{hashed % 2**64:016x}"


@kernel
def hash_dense_rows(matrix: Matrix, rows: Array, shifts: Array, hashes: Array) -> None:
    for i in range(len(rows)):
        for column in range(len(shifts)):
            shifted = i + shifts[column]
            # shifted % len(rows), with no division and no branch.
            row = rows[shifted - len(rows) * (shifted >= len(rows))]
            hashes[i] += _hash_cell(np.float64(cell(matrix, row, column)), column)


@kernel
def _hash_sparse_rows(entries: Entries, rows: Array, shifts: Array, hashes: Array) -> None:
    for i in range(len(rows)):
        for entry in range(entries.starts[rows[i]], entries.starts[rows[i] + 1]):
            column = entries.columns[entry]
            hashes[(i - shifts[column]) % len(rows)] += _hash_beyond_zero(entries.values[entry], column)


def hash_rows(values: Array, rows: Array, rotates_columns: bool = False) -> Array:
    """A number for each of some rows, the same for equal rows.

    With `rotates_columns`, each column is first rotated by its own random shift, as if it were independent.
    """
    n_columns = values.shape[1]
    shifts = np.zeros(n_columns, np.int64)
    if rotates_columns:
        shifts += np.random.default_rng(0).integers(len(rows), size=n_columns)
    hashes = np.zeros(len(rows), np.uint64)
    if isinstance(values, SparseTable):
        _hash_sparse_rows(values.entries, rows, shifts, hashes)
    else:
        hash_dense_rows(as_matrix(values), rows, shifts, hashes)
    return hashes


@kernel
def _hash_some_columns(
    matrix: Matrix, n_columns: int, step: int, first_row: int, targets: Array, hashes: Array
) -> None:
    for i in range(len(hashes)):
        hashed = unsigned(0)
        place = 0
        for column in range(0, n_columns, step):
            hashed += _hash_cell(np.float64(cell(matrix, first_row + i, column)), place)
            place += 1
        for output in range(targets.shape[1]):
            hashed += _hash_cell(targets[i, output], place + output)
        hashes[i] = hashed


def mark_of_rows(values: Array, target: Array) -> str | None:
    """A quick fingerprint of a dense table that ignores the order of its rows. It reads a few columns.

    None for a sparse table, and where so few rows differ that another table could hold the same by chance.
    """
    if isinstance(values, SparseTable):
        return None
    n_rows, n_columns = values.shape
    matrix = as_matrix(values)
    column_step = math.ceil(n_columns / _COLUMNS_IN_A_MARK)
    sample_step = math.ceil(n_rows / _SAMPLED_ROWS)
    mark = 0
    sample = []
    for start, stop in spans(n_rows, _CELLS_IN_A_TASK // _COLUMNS_IN_A_MARK):
        hashes = np.empty(stop - start, np.uint64)
        targets = np.array(target[start:stop], np.float64, order="C").reshape(len(hashes), -1)
        _hash_some_columns(matrix, n_columns, column_step, start, targets, hashes)
        first_sampled = -start % sample_step
        sample += hashes[first_sampled::sample_step].tolist()
        # A row's hash is a sum over its cells. Squaring it ties each row's cells to one another.
        mark += int(hashes @ hashes)
    are_mostly_distinct = 2 * len(set(sample)) >= len(sample)
    return _as_hex(mark) if are_mostly_distinct else None
