"""The value of each row's leaf in each tree: summed by output, as boosting needs, or as they are.

Both use a scan (`small_trees.py`) where that is faster than a walk.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import LANES
from bagwood.runtime.threads import per_thread
from bagwood.tables.matrix import Matrix, as_matrix
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.cursors import LEAF, ROW, TREE, thread_batch
from bagwood.trees.predict.row_blocks import run_in_blocks
from bagwood.trees.predict.small_trees import (
    SCAN_ROWS,
    add_by_scan,
    most_rows_for_outputs,
    new_scan_workspace,
    plan_scan,
    scan_rows,
)
from bagwood.trees.predict.traverse import RowsAndTrees, in_all_trees, walk_block, walk_in_blocks

_WORK_FOR_A_WALK = 6  # nanoseconds for one row in one of AdaBoost's shallow trees


@inlined
def _add_to_outputs(trees: Trees, batch: Array, n_cursors: int, outputs: Array, sums: Array) -> None:
    inverse_scale = 1 / trees.scale
    for cursor in range(n_cursors):
        value = trees.nodes[batch[LEAF, cursor]].value * inverse_scale
        sums[batch[ROW, cursor], outputs[batch[TREE, cursor]]] += value


@kernel
def _add_block(
    trees: Trees, matrix: Matrix, block: RowsAndTrees, batch: Array, outputs: Array, sums: Array
) -> None:
    walk_block(trees, matrix, block, batch, _add_to_outputs, (outputs, sums))


def add_leaf_values(trees: Trees, values: Array, outputs: Array, sums: Array, n_jobs: int | None) -> None:
    """For each row and tree, add `leaf value / trees.scale` to `sums[row, outputs[tree]]`."""
    plan = plan_scan(trees, values)
    if plan is not None:
        add_by_scan(plan, values, outputs, sums, n_jobs)
        return
    matrix = as_matrix(values)

    def walk(start: int, stop: int) -> None:
        _add_block(trees, matrix, in_all_trees(trees, start, stop), thread_batch(), outputs, sums)

    walk_in_blocks(walk, trees, values, n_jobs)


@inlined
def _store_values(trees: Trees, batch: Array, n_cursors: int, first_row: int, leaf_values: Array) -> None:
    for cursor in range(n_cursors):
        row = batch[ROW, cursor] - unsigned(first_row)
        leaf_values[batch[TREE, cursor], row] = trees.nodes[batch[LEAF, cursor]].value


@kernel
def fill_leaf_values(
    trees: Trees, matrix: Matrix, block: RowsAndTrees, batch: Array, leaf_values: Array
) -> None:
    """Walk a block. `leaf_values` is by tree and row of the block."""
    walk_block(trees, matrix, block, batch, _store_values, (block.first_row, leaf_values))


def visit_leaf_values(
    visit: Callable[[Array, slice], None], trees: Trees, values: Array, n_jobs: int | None
) -> None:
    """Call `visit(leaf_values, rows)` on each block of rows, from any thread.

    `leaf_values` is (n_trees, n_rows + LANES), so that a vector load at the last row stays within it.
    """
    trees = trees._replace(scale=1.0)  # A scan divides by the scale.
    matrix = as_matrix(values)
    n_trees = count_trees(trees)
    plan = plan_scan(trees, values)
    if plan is None:
        work_for_a_row: float = _WORK_FOR_A_WALK * n_trees
    else:
        work_for_a_row = plan.work_for_a_row + n_trees
        workspace = per_thread(partial(new_scan_workspace, plan))
        output_of_tree = np.arange(n_trees, dtype=np.uint32)

    def visit_block(start: int, stop: int) -> None:
        leaf_values = np.zeros((n_trees, stop - start + LANES))
        if plan is None:
            fill_leaf_values(trees, matrix, in_all_trees(trees, start, stop), thread_batch(), leaf_values)
        else:
            scan_rows(plan, matrix, start, stop, workspace(), output_of_tree, leaf_values)
        visit(leaf_values, slice(start, stop))

    run_in_blocks(
        visit_block,
        len(values),
        n_jobs,
        multiple=SCAN_ROWS,
        most_rows=most_rows_for_outputs(n_trees, work_for_a_row),
        work_for_a_row=work_for_a_row,
    )
