"""The out-of-bag votes of each member, in one form for our trees and for any other estimator.

A vote is a leaf value, as `format/leaves.py` describes it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array, starts_of
from bagwood.sampling import rows_in_mask
from bagwood.tables.matrix import as_matrix
from bagwood.trees.format.leaves import NUMBER, VECTOR, encode_dense_vectors, leaf_kind_for
from bagwood.trees.format.trees import Trees, count_trees
from bagwood.trees.predict.cursors import thread_batch
from bagwood.trees.predict.leaf_values import fill_leaf_values
from bagwood.trees.predict.traverse import in_all_trees


class Voting(NamedTuple):
    """How votes are read and counted. The first four fields are as in `Trees`."""

    leaf_kind: int
    n_values: int
    leaf_vectors: Array
    leaf_vector_starts: Array
    hard: bool
    member_weights: Array
    class_weights: Array  # empty: all equal


class MemberVotes(NamedTuple):
    oob_mask: Array  # by member, a bit for each row on which it votes
    of_rows: Callable[[int, int], Array]  # from (start, stop) to a new array (n_members, stop - start)
    voting: Voting


def votes_of_trees(
    trees: Trees, values: Array, oob_mask: Array, hard: bool, class_weights: Array | None
) -> MemberVotes:
    """The rows go down the trees only when their votes are asked for."""
    matrix = as_matrix(values)
    n_trees = count_trees(trees)

    def of_rows(start: int, stop: int) -> Array:
        votes = np.zeros((n_trees, stop - start))
        fill_leaf_values(trees, matrix, in_all_trees(trees, start, stop, oob_mask), thread_batch(), votes)
        return votes

    voting = Voting(
        leaf_kind=trees.leaf_kind,
        n_values=trees.n_values,
        leaf_vectors=trees.leaf_vectors,
        leaf_vector_starts=trees.leaf_vector_starts,
        hard=hard,
        member_weights=np.ones(n_trees),
        class_weights=np.empty(0) if class_weights is None else class_weights,
    )
    return MemberVotes(oob_mask, of_rows, voting)


def _as_leaf_values(predictions: Array, n_classes: int, hard: bool) -> tuple[Array, Array]:
    """One member's predictions as leaf values, and their leaf vectors."""
    leaf_kind = leaf_kind_for(n_classes)
    if leaf_kind == NUMBER:
        return predictions, np.empty(0)
    if hard or n_classes == 1:
        return predictions.argmax(axis=1), np.empty(0)
    if leaf_kind == VECTOR:
        return encode_dense_vectors(predictions)
    return predictions[:, 1], np.empty(0)


def votes_of_predictions(
    predictions: list[Array], oob_mask: Array, n_rows: int, n_classes: int, hard: bool
) -> MemberVotes:
    """From each member's class probabilities or numbers, for its rows in `oob_mask`."""
    n_members = len(predictions)
    votes = np.zeros((n_members, n_rows))
    leaf_vectors = []
    for member, its_predictions in enumerate(predictions):
        leaf_values, its_vectors = _as_leaf_values(its_predictions, n_classes, hard)
        votes[member, rows_in_mask(oob_mask[member], n_rows)] = leaf_values
        leaf_vectors.append(its_vectors)
    voting = Voting(
        leaf_kind=leaf_kind_for(n_classes),
        n_values=max(n_classes, 1),
        leaf_vectors=np.concatenate(leaf_vectors),
        leaf_vector_starts=starts_of(np.array([len(vectors) for vectors in leaf_vectors])),
        hard=hard,
        member_weights=np.ones(n_members),
        class_weights=np.empty(0),
    )
    return MemberVotes(oob_mask, lambda start, stop: votes[:, start:stop].copy(), voting)
