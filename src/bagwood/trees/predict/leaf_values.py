"""What each tree says of each row, by sifting or by walking, whichever is faster."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from bagwood.runtime.arrays import Array, unsigned
from bagwood.runtime.jit.decorators import kernel
from bagwood.runtime.jit.simd import LANES
from bagwood.runtime.threads import count_threads, per_thread, run_tasks
from bagwood.tables.matrix import Matrix, as_matrix
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.aggregate import VoteSums, add_answers, mean_of_vote_sums, mean_vote
from bagwood.trees.predict.small_trees import BATCH, Sieve, new_room, sieve_if_faster, sift
from bagwood.trees.predict.traverse import EVERY_ROW, LEAF, ROW, TREE, RowsAndTrees, own_crowd, walk_crowd

_WORK_FOR_A_WALK, _WORK_IN_A_TASK = 6, 2_000_000
# These stay in cache until they are used.
_NUMBERS_IN_A_BLOCK = 1 << 16
_FEWEST_ROWS_FOR_A_FOREST = 1000


@kernel
def note_answers(trees: Trees, matrix: Matrix, block: RowsAndTrees, crowd: Array, answers: Array) -> None:
    """Walk a block, and fill in `answers` by tree and row of the block."""
    tree, next_row = block.first_tree, block.first_row
    while tree < block.stop_tree:
        n_walkers, tree, next_row = walk_crowd(trees, matrix, block, crowd, tree, next_row)
        for walker in range(n_walkers):
            row = crowd[ROW, walker] - unsigned(block.first_row)
            answers[crowd[TREE, walker], row] = trees.nodes[crowd[LEAF, walker]].value


def _in_blocks(
    run: Callable[[int, int], None], n_rows: int, n_outputs: int, work_for_a_row: float, n_jobs: int | None
) -> None:
    """Share the rows among threads, in whole batches."""
    if n_rows <= BATCH:
        return run(0, n_rows)
    work = n_rows * work_for_a_row
    threads = count_threads(n_jobs, work)
    most = min(_NUMBERS_IN_A_BLOCK // n_outputs, _WORK_IN_A_TASK // work_for_a_row, n_rows // (2 * threads))
    size = BATCH * max(1, int(most) // BATCH)
    run_tasks(lambda first: run(first, min(first + size, n_rows)), range(0, n_rows, size), threads, work)


def hand_over_answers(
    take: Callable[[Array, slice], None], trees: Trees, values: Array, n_jobs: int | None
) -> None:
    """Give `take` the answers for one block of rows after another, as trees by rows with lanes to spare."""
    trees, matrix, n_trees = trees._replace(scale=1.0), as_matrix(values), count_trees(trees)
    if sieve := sieve_if_faster(trees, values):
        own_room, own_outputs = per_thread(partial(new_room, sieve)), np.arange(n_trees, dtype=np.uint32)

    def answer(first: int, stop: int) -> None:
        answers = np.zeros((n_trees, stop - first + LANES))
        if sieve:
            sift(sieve, matrix, first, stop, own_room(), own_outputs, answers)
        else:
            note_answers(
                trees, matrix, RowsAndTrees(first, stop, 0, n_trees, EVERY_ROW), own_crowd(), answers
            )
        take(answers, slice(first, stop))

    work_for_a_row = sieve.work_for_a_row + n_trees if sieve else _WORK_FOR_A_WALK * n_trees
    _in_blocks(answer, len(values), n_trees, work_for_a_row, n_jobs)


def add_leaf_values(trees: Trees, values: Array, outputs: Array, sums: Array, n_jobs: int | None) -> None:
    """Add each tree's answers, in the trees' unit, to the column of `sums` that `outputs` gives it."""
    if (sieve := sieve_if_faster(trees, values)) is None:
        add_answers(trees, values, outputs, sums, n_jobs)
    else:
        _add_sifted(sieve, values, outputs, sums, n_jobs)


def predict_mean(
    trees: Trees, values: Array, hard: bool, n_jobs: int | None, categorical: Collection[int]
) -> Array:
    """As `mean_vote`. Many rows are sifted, if the trees are small and a leaf holds one number."""
    may_sift = len(values) >= _FEWEST_ROWS_FOR_A_FOREST and trees.n_classes <= 2 and not hard
    if not (may_sift and (sieve := sieve_if_faster(trees, values))):
        return mean_vote(trees, values, hard, n_jobs, categorical)
    sums = np.zeros((len(values), trees.n_classes or 1))
    _add_sifted(sieve, values, np.zeros(count_trees(trees), np.uint32), sums[:, -1:], n_jobs)
    return mean_of_vote_sums(trees, VoteSums(sums)).mean


def _add_sifted(sieve: Sieve, values: Array, outputs: Array, sums: Array, n_jobs: int | None) -> None:
    matrix, own_room = as_matrix(values), per_thread(partial(new_room, sieve))

    def add(first: int, stop: int) -> None:
        by_output = np.ascontiguousarray(sums[first:stop].T)
        sift(sieve, matrix, first, stop, own_room(), outputs, by_output)
        sums[first:stop] = by_output.T

    _in_blocks(add, len(values), sums.shape[1], sieve.work_for_a_row, n_jobs)
