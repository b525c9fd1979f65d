"""A number that tells the training table from any other, and holds none of its values.

Stored models keep it, so its definition is part of the model file's format.
"""

from typing import Any

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.random import INCREMENT, scramble
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell
from bagwood.tables.sparse import Entries, SparseTable

_CELLS_IN_A_TASK = 1 << 20
_COLUMNS_IN_A_MARK = 8
# Stands between the two halves of a sparse table's fingerprint.
_SPARSE = "-"


@inlined
def _hash_cell(value: float, place: int) -> int:
    # Adding zero makes -0.0 into 0.0, and every NaN counts as the same gap.
    bits = unsigned(1) if np.isnan(value) else np.float64(value + 0.0).view(np.uint64)
    return scramble(bits + unsigned(place + 1) * INCREMENT)


@kernel
def _hash_runs(
    cells: Array, run_length: int, first_run: int, stop_run: int, run_step: int, cell_step: int
) -> int:
    hashed = unsigned(0)
    for run in range(first_run, stop_run):
        for i in range(run_length):
            hashed += _hash_cell(
                np.float64(cells[unsigned(run * run_length + i)]), run * run_step + i * cell_step
            )
    return hashed


@inlined
def _hash_beyond_zero(value: float, place: int) -> int:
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

    For a sparse table it is less the sum for a table of zeros, which would take too long.
    """
    if isinstance(values, SparseTable):
        return _hash_entries(values.entries, values.shape[1])
    (n_rows, n_columns), matrix = values.shape, as_matrix(values)
    if matrix.column_step == 1:
        n_runs, length, steps = n_rows, n_columns, (n_columns, 1)
    else:
        n_runs, length, steps = n_columns, n_rows, (1, n_columns)
    tasks = spans(n_runs, _CELLS_IN_A_TASK // length)
    return sum(
        run_tasks(lambda span: _hash_runs(matrix.cells, length, *span, *steps), tasks, n_jobs, values.size)
    )


def fingerprint(values: Array, target: Array, n_jobs: int | None, like: str | None = None) -> str:
    """With `like`, it is taken as that fingerprint was: from a dense table or from a sparse one."""
    is_sparse, of_table = isinstance(values, SparseTable), _hash_table(values, n_jobs)
    as_sparse = is_sparse if like is None else _SPARSE in like
    if as_sparse != is_sparse:
        n_cells = values.shape[0] * values.shape[1]
        zeros = run_tasks(lambda span: _hash_zeros(*span), spans(n_cells, _CELLS_IN_A_TASK), n_jobs, n_cells)
        of_table += sum(zeros) * (is_sparse - as_sparse)
    hashes = of_table, _hash_table(target.astype(np.float64).reshape(len(target), -1), n_jobs)
    return (_SPARSE * as_sparse).join(f"{hashed % 2**64:016x}" for hashed in hashes)


@kernel
def _hash_rows(matrix: Matrix, rows: Array, turns: Array, hashes: Array) -> None:
    for i in range(len(rows)):
        for column in range(len(turns)):
            turned = i + turns[column]
            row = rows[turned - len(rows) * (turned >= len(rows))]
            hashes[i] += _hash_cell(np.float64(cell(matrix, row, column)), column)


@kernel
def _hash_sparse_rows(entries: Entries, rows: Array, turns: Array, hashes: Array) -> None:
    for i in range(len(rows)):
        for entry in range(entries.starts[rows[i]], entries.starts[rows[i] + 1]):
            column = entries.columns[entry]
            hashes[(i - turns[column]) % len(rows)] += _hash_beyond_zero(entries.values[entry], column)


def hash_rows(values: Array, rows: Array, scrambled: bool) -> Array:
    """A number for each of some rows, the same for equal rows.

    With `scrambled`, each column is first turned round by its own amount, as if it were independent.
    """
    turns: Any = np.random.default_rng(0).integers(len(rows), size=values.shape[1]) * scrambled
    hashes = np.zeros(len(rows), np.uint64)
    if isinstance(values, SparseTable):
        _hash_sparse_rows(values.entries, rows, turns, hashes)
    else:
        _hash_rows(as_matrix(values), rows, turns, hashes)
    return hashes


@kernel
def _hash_some_columns(
    matrix: Matrix, n_columns: int, step: int, first_row: int, targets: Array, hashes: Array
) -> None:
    for i in range(len(hashes)):
        hashed, place = unsigned(0), 0
        for column in range(0, n_columns, step):
            hashed, place = (
                hashed + _hash_cell(np.float64(cell(matrix, first_row + i, column)), place),
                place + 1,
            )
        for output in range(targets.shape[1]):
            hashed += _hash_cell(targets[i, output], place + output)
        hashes[i] = hashed


def mark_of_rows(values: Array, target: Array) -> str | None:
    """A quick fingerprint of a dense table that ignores the order of its rows. It reads a few columns."""
    if isinstance(values, SparseTable):
        return None
    (n_rows, n_columns), matrix = values.shape, as_matrix(values)
    step, spacing, mark, some = -(-n_columns // _COLUMNS_IN_A_MARK), -(-n_rows // 64), 0, []
    for first, stop in spans(n_rows, _CELLS_IN_A_TASK // _COLUMNS_IN_A_MARK):
        hashes = np.empty(stop - first, np.uint64)
        targets = np.array(target[first:stop], np.float64, order="C").reshape(len(hashes), -1)
        _hash_some_columns(matrix, n_columns, step, first, targets, hashes)
        some += hashes[-first % spacing :: spacing].tolist()
        # A row's hash is a sum over its cells. Squaring it ties each row's cells to one another.
        mark += int(hashes @ hashes)
    # Where few rows differ, another table could hold the same ones by chance.
    return None if 2 * len(set(some)) < len(some) else f"{mark % 2**64:016x}"
