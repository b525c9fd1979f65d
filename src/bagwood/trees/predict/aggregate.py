"""Add up what the trees say of each row."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, signed, unsigned
from bagwood.runtime.jit.decorators import inlined, kernel
from bagwood.runtime.jit.simd import where
from bagwood.runtime.threads import count_threads, run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, row_bytes
from bagwood.trees.format.leaves import add_leaf_vector, top_class
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.category_lookup import Placing, new_placing, place_levels, placing_pays
from bagwood.trees.predict.traverse import (
    EVERY_ROW,
    LEAF,
    ROW,
    TREE,
    RowsAndTrees,
    descend,
    gather_crowd,
    own_crowd,
    walk_crowd,
)

_WORK_FOR_A_WALK = 15
_WALKS_IN_A_CALL = 2_000_000
_BLOCK_BYTES = 1 << 19
_NO_MOMENTS, _NO_SPREAD = np.empty((0, 3)), np.empty(0)


class MeanVotes(NamedTuple):
    """By row. Both are NaN where no tree voted."""

    mean: Array  # the mean answer, or for classes a row of shares
    spread: Array  # for numbers, the standard deviation of the trees' answers; else empty


class VoteSums(NamedTuple):
    """By row, the sums of the votes so far and their moments."""

    sums: Array
    moments: Array = _NO_MOMENTS  # empty: every tree votes


@inlined
def _add_moments(moments: Array, row: int, answer: float) -> None:
    """Count the votes, and sum their squares about the first, which keeps the sum from cancelling."""
    first = where(moments[row, 0] == 0, answer, moments[row, 1])
    moments[row, 0] += 1
    moments[row, 1] = first
    moments[row, 2] += (answer - first) ** 2


@inlined
def _add_vote(trees: Trees, tree: int, row: int, answer: float, hard: bool, sums: Array) -> None:
    if trees.n_classes > 2:
        start = trees.leaf_vector_starts[tree]
        vote = top_class(answer, trees.leaf_vectors, start) if hard else answer
        add_leaf_vector(vote, trees.leaf_vectors, start, 1.0, sums, row)
    else:
        sums[row, unsigned(sums.shape[1] - 1)] += np.float64(answer > 0.5) if hard else answer


@inlined
def _add_crowd(
    trees: Trees, block: RowsAndTrees, crowd: Array, n_walkers: int, hard: bool, sums: Array, moments: Array
) -> None:
    per_unit, last = 1 / trees.scale, unsigned(sums.shape[1] - 1)
    if trees.n_classes <= 2 and not hard and len(moments) == 0:  # the commonest case, with nothing to ask
        for walker in range(n_walkers):
            sums[crowd[ROW, walker], last] += trees.nodes[crowd[LEAF, walker]].value * per_unit
        return
    for walker in range(n_walkers):
        row, answer = crowd[ROW, walker], trees.nodes[crowd[LEAF, walker]].value * per_unit
        _add_vote(trees, crowd[TREE, walker], row, answer, hard, sums)
        if len(moments):
            _add_moments(moments, row - unsigned(block.first_row), answer)


@inlined
def _average(trees: Trees, block: RowsAndTrees, sums: Array, moments: Array, spread: Array) -> None:
    """Turn the block's sums into answers."""
    for row in range(block.first_row, block.stop_row):
        place = row - block.first_row
        n_votes = moments[place, 0] if len(moments) else block.stop_tree - block.first_tree
        for column in range(sums.shape[1]):
            sums[row, column] /= n_votes
        mean = sums[row, -1]
        if len(spread):
            variance = moments[place, 2] / n_votes - (mean - moments[place, 1]) ** 2
            spread[row] = np.sqrt(0.0 if variance < 0 else variance) * trees.scale
        if trees.n_classes <= 2:
            sums[row, 0] = 1 - mean if trees.n_classes else mean * trees.scale


@kernel
def _average_votes(
    trees: Trees,
    matrix: Matrix,
    block: RowsAndTrees,
    crowd: Array,
    hard: bool,
    sums: Array,
    moments: Array,
    spread: Array,
    placing: Placing | None,
) -> None:
    """`moments` is by the block's own rows. It is empty if every tree votes, and `spread` is too."""
    tree, next_row = block.first_tree, block.first_row
    while tree < block.stop_tree:
        stop_tree = block.stop_tree
        if placing is not None:
            stop_tree = tree + 1
            if next_row == block.first_row:
                place_levels(placing, tree)
        n_walkers, tree, next_row = gather_crowd(trees, matrix, block, crowd, tree, next_row, stop_tree)
        descend(trees, matrix, crowd, n_walkers, None)
        _add_crowd(trees, block, crowd, n_walkers, hard, sums, moments)
    _average(trees, block, sums, moments, spread)


@kernel
def add_tree_votes(trees: Trees, tree: int, rows: Array, answers: Array, hard: bool, tally: VoteSums) -> None:
    """Add one tree's votes for rows that went down it elsewhere. `answers` are those of their leaves."""
    per_unit = 1 / trees.scale
    for i in range(len(rows)):
        _add_vote(trees, tree, rows[i], answers[i] * per_unit, hard, tally.sums)
        _add_moments(tally.moments, rows[i], answers[i] * per_unit)


@kernel
def _average_tally(trees: Trees, block: RowsAndTrees, tally: VoteSums, spread: Array) -> None:
    _average(trees, block, tally.sums, tally.moments, spread)


@kernel
def _add_answers(
    trees: Trees, matrix: Matrix, block: RowsAndTrees, crowd: Array, outputs: Array, sums: Array
) -> None:
    tree, next_row, per_unit = block.first_tree, block.first_row, 1 / trees.scale
    while tree < block.stop_tree:
        n_walkers, tree, next_row = walk_crowd(trees, matrix, block, crowd, tree, next_row)
        for walker in range(n_walkers):
            answer = trees.nodes[crowd[LEAF, walker]].value * per_unit
            sums[crowd[ROW, walker], outputs[crowd[TREE, walker]]] += answer


@kernel
def _note_leaves(trees: Trees, matrix: Matrix, block: RowsAndTrees, crowd: Array, leaves: Array) -> None:
    tree, next_row = block.first_tree, block.first_row
    while tree < block.stop_tree:
        n_walkers, tree, next_row = walk_crowd(trees, matrix, block, crowd, tree, next_row)
        for walker in range(n_walkers):
            its_tree = crowd[TREE, walker]
            leaves[crowd[ROW, walker], its_tree] = signed(crowd[LEAF, walker]) - trees.node_starts[its_tree]


def _in_blocks(
    walk: Callable[[RowsAndTrees], None], trees: Trees, values: Array, marks: Array, n_jobs: int | None
) -> None:
    """Cut the rows into blocks, and walk each down all the trees on one thread."""
    n_rows, n_trees = len(values), count_trees(trees)
    if n_rows <= 64:
        return walk(RowsAndTrees(0, n_rows, 0, n_trees, marks))
    work = n_rows * n_trees * _WORK_FOR_A_WALK
    threads = count_threads(n_jobs, work)
    # Each block reads every tree anew, and each tree reads the block anew. So a block stays in
    # cache unless the trees are larger still.
    block_rows = max(_BLOCK_BYTES, 2 * trees.nodes.nbytes // n_trees) // row_bytes(values)
    block_rows = min(max(block_rows, 64), max(_WALKS_IN_A_CALL // 10, 20 * _WALKS_IN_A_CALL // n_trees) // 4)
    n_words, n_blocks = -(-n_rows // 64), threads * -(-n_rows // (block_rows * threads))

    def walk_block(words: tuple[int, int]) -> None:
        walk(RowsAndTrees(64 * words[0], min(64 * words[1], n_rows), 0, n_trees, marks))

    run_tasks(walk_block, spans(n_words, -(-n_words // n_blocks)), threads, work)


def mean_vote(
    trees: Trees, values: Array, hard: bool, n_jobs: int | None, categorical: Collection[int] = ()
) -> Array:
    """By row, the trees' mean answer or class shares. With `hard`, a tree votes for one class.

    Naming the `categorical` columns, all of them, only makes it faster.
    """
    matrix, means = as_matrix(values), np.zeros((len(values), trees.n_classes or 1))

    def vote(block: RowsAndTrees) -> None:
        _average_votes(trees, matrix, block, own_crowd(), hard, means, _NO_MOMENTS, _NO_SPREAD, None)

    def place_and_vote(block: RowsAndTrees) -> None:
        rows = slice(block.first_row, block.stop_row)
        plain, placing = new_placing(trees, values[rows], categorical)
        copy, block = as_matrix(placing.cells.T), block._replace(first_row=0, stop_row=rows.stop - rows.start)
        _average_votes(plain, copy, block, own_crowd(), hard, means[rows], _NO_MOMENTS, _NO_SPREAD, placing)

    _in_blocks(
        place_and_vote if placing_pays(trees, values, categorical) else vote, trees, values, EVERY_ROW, n_jobs
    )
    return means if trees.n_classes else means[:, 0]


def average_votes(trees: Trees, values: Array, marks: Array, hard: bool, n_jobs: int | None) -> MeanVotes:
    """As `mean_vote`, but each tree votes only on the rows that `marks` gives it."""
    matrix, means = as_matrix(values), np.zeros((len(values), trees.n_classes or 1))
    spread = np.empty(0 if trees.n_classes else len(values))

    def vote(block: RowsAndTrees) -> None:
        moments = np.zeros((block.stop_row - block.first_row, 3))
        _average_votes(trees, matrix, block, own_crowd(), hard, means, moments, spread, None)

    _in_blocks(vote, trees, values, marks, n_jobs)
    return MeanVotes(means if trees.n_classes else means[:, 0], spread)


def new_vote_sums(trees: Trees, n_rows: int) -> VoteSums:
    return VoteSums(np.zeros((n_rows, trees.n_classes or 1)), np.zeros((n_rows, 3)))


def mean_of_vote_sums(trees: Trees, tally: VoteSums) -> MeanVotes:
    """What `average_votes` would have given. This uses the tally up."""
    n_rows = len(tally.sums)
    spread = np.empty(0 if trees.n_classes else len(tally.moments))
    _average_tally(trees, RowsAndTrees(0, n_rows, 0, count_trees(trees), EVERY_ROW), tally, spread)
    return MeanVotes(tally.sums if trees.n_classes else tally.sums[:, 0], spread)


def add_answers(trees: Trees, values: Array, outputs: Array, sums: Array, n_jobs: int | None) -> None:
    """Add each tree's answers, in the trees' unit, to the column of `sums` that `outputs` gives it."""
    matrix = as_matrix(values)
    _in_blocks(
        lambda block: _add_answers(trees, matrix, block, own_crowd(), outputs, sums),
        trees,
        values,
        EVERY_ROW,
        n_jobs,
    )


def find_leaves(trees: Trees, values: Array, n_jobs: int | None) -> Array:
    """By row and tree, the number of the leaf within its tree."""
    matrix, leaves = as_matrix(values), np.empty((len(values), count_trees(trees)), np.intp)
    _in_blocks(
        lambda block: _note_leaves(trees, matrix, block, own_crowd(), leaves),
        trees,
        values,
        EVERY_ROW,
        n_jobs,
    )
    return leaves
