"""Add up what the trees say of each row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.compiling import Array, inlined, kernel, signed
from bagwood.runtime.lanes import where
from bagwood.runtime.threads import count_threads, run_tasks, spans
from bagwood.tables.matrix import Matrix, as_matrix, row_bytes
from bagwood.trees.nodes import Trees, add_class_shares, count_trees, top_class
from bagwood.trees.walk import EVERY_ROW, LEAF, ROW, TREE, Block, own_crowd, walk_crowd

_WORK_FOR_A_WALK = 15
_WALKS_IN_A_CALL = 2_000_000
_BLOCK_BYTES = 1 << 19
_NO_MOMENTS = np.empty((0, 3))


class Votes(NamedTuple):
    """By row. Where no tree voted, `mean` and `spread` are NaN."""

    mean: Array  # the mean answer, or for classes a row of shares
    n_trees: Array
    spread: Array  # for numbers, the standard deviation of the trees' answers


class Tally(NamedTuple):
    """By row, the sums of the votes so far and their moments."""

    sums: Array
    moments: Array


@inlined
def _add_moments(moments: Array, row: int, answer: float) -> None:
    """Count the votes, and sum their squares about the first, which keeps the sum from cancelling."""
    first = where(moments[row, 0] == 0, answer, moments[row, 1])
    moments[row, 0] += 1
    moments[row, 1] = first
    moments[row, 2] += (answer - first) ** 2


@inlined
def _add_vote(
    trees: Trees, tree: int, row: int, answer: float, hard: bool, sums: Array, moments: Array
) -> None:
    if trees.n_classes > 2:
        start = trees.mixture_starts[tree]
        vote = top_class(answer, trees.mixtures, start) if hard else answer
        add_class_shares(vote, trees.mixtures, start, 1.0, sums, row)
    else:
        sums[row, 0] += np.float64(answer > 0.5) if hard else answer
    if len(moments):
        _add_moments(moments, row, answer)


@kernel
def _add_votes(
    trees: Trees, matrix: Matrix, block: Block, crowd: Array, hard: bool, sums: Array, moments: Array
) -> None:
    tree, next_row, per_unit = block.first_tree, block.first_row, 1 / trees.unit
    while tree < block.stop_tree:
        n_walkers, tree, next_row = walk_crowd(trees, matrix, block, crowd, tree, next_row)
        for walker in range(n_walkers):
            answer = trees.nodes[crowd[LEAF, walker]].value * per_unit
            _add_vote(trees, crowd[TREE, walker], crowd[ROW, walker], answer, hard, sums, moments)


@kernel
def add_noted_votes(trees: Trees, tree: int, rows: Array, answers: Array, hard: bool, tally: Tally) -> None:
    """Add one tree's votes for rows that went down it elsewhere. `answers` are those of their leaves."""
    per_unit = 1 / trees.unit
    for i in range(len(rows)):
        _add_vote(trees, tree, rows[i], answers[i] * per_unit, hard, tally.sums, tally.moments)


@kernel
def _add_answers(
    trees: Trees, matrix: Matrix, block: Block, crowd: Array, outputs: Array, sums: Array
) -> None:
    tree, next_row, per_unit = block.first_tree, block.first_row, 1 / trees.unit
    while tree < block.stop_tree:
        n_walkers, tree, next_row = walk_crowd(trees, matrix, block, crowd, tree, next_row)
        for walker in range(n_walkers):
            answer = trees.nodes[crowd[LEAF, walker]].value * per_unit
            sums[crowd[ROW, walker], outputs[crowd[TREE, walker]]] += answer


@kernel
def _note_leaves(trees: Trees, matrix: Matrix, block: Block, crowd: Array, leaves: Array) -> None:
    tree, next_row = block.first_tree, block.first_row
    while tree < block.stop_tree:
        n_walkers, tree, next_row = walk_crowd(trees, matrix, block, crowd, tree, next_row)
        for walker in range(n_walkers):
            its_tree = crowd[TREE, walker]
            leaves[crowd[ROW, walker], its_tree] = signed(crowd[LEAF, walker]) - trees.node_starts[its_tree]


def _in_blocks(
    walk: Callable[[Block], None], trees: Trees, values: Array, marks: Array, n_jobs: int | None
) -> None:
    """Cut the rows into blocks, and walk each down all the trees on one thread."""
    n_rows, n_trees = len(values), count_trees(trees)
    if n_rows <= 64:
        return walk(Block(0, n_rows, 0, n_trees, marks))
    work = n_rows * n_trees * _WORK_FOR_A_WALK
    threads = count_threads(n_jobs, work)
    # Each block reads every tree anew, and each tree reads the block anew. So a block stays in
    # cache unless the trees are larger still.
    block_rows = max(_BLOCK_BYTES, 2 * trees.nodes.nbytes // n_trees) // row_bytes(values)
    block_rows = min(max(block_rows, 64), max(_WALKS_IN_A_CALL // 10, 20 * _WALKS_IN_A_CALL // n_trees) // 4)
    n_words, n_blocks = -(-n_rows // 64), threads * -(-n_rows // (block_rows * threads))

    def walk_block(words: tuple[int, int]) -> None:
        walk(Block(64 * words[0], min(64 * words[1], n_rows), 0, n_trees, marks))

    run_tasks(walk_block, spans(n_words, -(-n_words // n_blocks)), threads, work)


def _new_sums(trees: Trees, n_rows: int) -> Array:
    return np.zeros((n_rows, trees.n_classes if trees.n_classes > 2 else 1))


def new_tally(trees: Trees, n_rows: int) -> Tally:
    return Tally(_new_sums(trees, n_rows), np.zeros((n_rows, 3)))


def _sum_votes(
    trees: Trees, values: Array, marks: Array, hard: bool, moments: Array, n_jobs: int | None
) -> Array:
    matrix, sums = as_matrix(values), _new_sums(trees, len(values))
    _in_blocks(
        lambda block: _add_votes(trees, matrix, block, own_crowd(), hard, sums, moments),
        trees,
        values,
        marks,
        n_jobs,
    )
    return sums


def _as_answers(trees: Trees, means: Array) -> Array:
    if trees.n_classes > 2:
        return means
    if trees.n_classes == 0:
        return means[:, 0] * trees.unit
    return np.concatenate((1 - means, means), axis=1) if trees.n_classes == 2 else 1 - means


def mean_vote(trees: Trees, values: Array, hard: bool, n_jobs: int | None) -> Array:
    """By row, the trees' mean answer or class shares. With `hard`, a tree votes for one class."""
    sums = _sum_votes(trees, values, EVERY_ROW, hard, _NO_MOMENTS, n_jobs)
    sums /= count_trees(trees)
    return _as_answers(trees, sums)


def count_votes(trees: Trees, values: Array, marks: Array, hard: bool, n_jobs: int | None) -> Votes:
    """As `mean_vote`, but each tree votes only on the rows that `marks` gives it."""
    moments = np.zeros((len(values), 3))
    return close_tally(trees, Tally(_sum_votes(trees, values, marks, hard, moments, n_jobs), moments))


def close_tally(trees: Trees, tally: Tally) -> Votes:
    """This uses the tally up."""
    sums, moments = tally
    n_trees, first, squares = moments.T
    with np.errstate(invalid="ignore", over="ignore"):
        sums /= n_trees[:, None]
        spread = np.sqrt(np.maximum(squares / n_trees - (sums[:, 0] - first) ** 2, 0)) * trees.unit
    return Votes(_as_answers(trees, sums), n_trees.astype(np.intp), spread)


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
