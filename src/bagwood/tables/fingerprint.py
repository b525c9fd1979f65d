"""A number that tells the training table from any other, and holds none of its values.

Stored models keep it, so its definition is part of the model file's format.
"""

from typing import Any

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel, unsigned
from bagwood.runtime.random_bits import INCREMENT, scramble
from bagwood.runtime.threads import run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, cell

_CELLS_IN_A_TASK = 1 << 20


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


def _hash_table(values: Array, n_jobs: int | None) -> int:
    """The sum of a hash of each cell and its place, so the layout in memory does not matter."""
    (n_rows, n_columns), matrix = values.shape, as_matrix(values)
    if matrix.column_step == 1:
        n_runs, length, steps = n_rows, n_columns, (n_columns, 1)
    else:
        n_runs, length, steps = n_columns, n_rows, (1, n_columns)
    tasks = spans(n_runs, _CELLS_IN_A_TASK // length)
    return sum(
        run_tasks(lambda span: _hash_runs(matrix.cells, length, *span, *steps), tasks, n_jobs, values.size)
    )


def fingerprint(values: Array, target: Array, n_jobs: int | None) -> str:
    hashes = (
        _hash_table(values, n_jobs),
        _hash_table(target.astype(np.float64).reshape(len(target), -1), n_jobs),
    )
    return "".join(f"{hashed % 2**64:016x}" for hashed in hashes)


@kernel
def _hash_rows(matrix: Matrix, rows: Array, turns: Array, hashes: Array) -> None:
    for i in range(len(rows)):
        for column in range(len(turns)):
            turned = i + turns[column]
            row = rows[turned - len(rows) * (turned >= len(rows))]
            hashes[i] += _hash_cell(np.float64(cell(matrix, row, column)), column)


def hash_rows(values: Array, rows: Array, scrambled: bool) -> Array:
    """A number for each of some rows, the same for equal rows.

    With `scrambled`, each column is first turned round by its own amount, as if it were independent.
    """
    turns: Any = np.random.default_rng(0).integers(len(rows), size=values.shape[1]) * scrambled
    hashes = np.zeros(len(rows), np.uint64)
    _hash_rows(as_matrix(values), rows, turns, hashes)
    return hashes
