"""Deal the rows out like cards, so that each new partition is a fair sample of the whole table.

Where a row goes depends only on the seed and on the partitions, and pieces are joined in a fixed order.
"""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bagwood.distributed.partitions import Partition
from bagwood.distributed.schema import weights_of
from bagwood.models.foreign.inputs import as_it_came
from bagwood.runtime.arrays import Array
from bagwood.tables.schema import Schema, align
from bagwood.tables.sources import is_instance, take
from bagwood.tables.sparse import read_sparse
from bagwood.tables.training.fingerprint import mark_of_rows
from bagwood.tables.training.table import TrainingTable, read_labels, read_numbers
from bagwood.tables.values import as_level


class Shard(NamedTuple):
    """Rows in the terms that the partitions agreed on. It is a tuple, so Dask can see its size."""

    values: Array
    target: Array
    weights: Array | None
    groups: Array | None  # a hash of each row's label
    X: Any  # as it came, if members from other libraries need it

    def take(self, rows: Array) -> "Shard":
        *arrays, X = self
        values, target, weights, groups = (None if array is None else array[rows] for array in arrays)
        return Shard(values, target, weights, groups, None if X is None else take(X, rows, axis=0))  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class ShufflePlan:
    """All that decides where the rows go, and what they mean."""

    model: Any  # not fitted
    schema: Schema
    classes: Array | None
    seed: int
    n_hands: int
    keeps_table: bool

    def as_table(self, hand: Shard) -> TrainingTable:
        groups = None if hand.groups is None else np.unique(hand.groups, return_inverse=True)[1]
        return TrainingTable(self.schema, hand.values, hand.target, self.classes, hand.weights, groups)


def _read(partition: Partition, deal: ShufflePlan) -> Shard:
    values = align(deal.schema, partition.X, type(deal.model).__name__)
    if deal.classes is None:
        target = read_numbers(partition.y, len(values), "y")
    else:
        labels, codes = read_labels(partition.y, len(values), "y")
        if not {*labels.tolist()} <= {*deal.classes.tolist()}:
            raise ValueError(
                "y held other classes when it was read again. Call persist() on the table first."
            )
        target = np.searchsorted(deal.classes, labels)[codes]
    groups = None
    if partition.groups is not None:
        labels, codes = read_labels(partition.groups, len(values), "groups")
        groups = np.array([_hash_label(label, deal.seed) for label in labels.tolist()], np.uint64)[codes]
    X = as_it_came(deal.model, deal.schema, partition.X) if deal.keeps_table else None
    return Shard(values, target, weights_of(partition), groups, X)


def _hash_label(label: Any, seed: int) -> int:
    """Python's own hash of text differs from one process to the next."""
    return int.from_bytes(hashlib.blake2b(ascii((seed, as_level(label))).encode(), digest_size=8).digest())


def deal_rows(partition: Partition, deal: ShufflePlan, n_before: int) -> tuple[Any, ...]:
    """A piece for each hand, and then the partition's `mark_of_rows`. Rows of no weight are dropped.

    A group stays together. Without groups the rows go round class by class, which spreads a rare one evenly.
    """
    whole = _read(partition, deal)
    rows = np.arange(len(whole.target)) if whole.weights is None else np.flatnonzero(whole.weights)
    if whole.groups is None:
        order = np.random.default_rng([deal.seed, n_before]).permutation(len(rows))
        if deal.classes is not None:
            order = order[np.argsort(whole.target[rows[order]], kind="stable")]
        hands = np.empty(len(rows), np.intp)
        hands[order] = (n_before + np.arange(len(rows))) % deal.n_hands
    else:
        hands = (whole.groups[rows] % np.uint64(deal.n_hands)).astype(np.intp)
    ends = np.bincount(hands, minlength=deal.n_hands).cumsum()
    pieces = np.split(rows[np.argsort(hands, kind="stable")], ends[:-1])
    return *map(whole.take, pieces), mark_of_rows(whole.values, whole.target)


def join_marks(marks: Sequence[str | None]) -> str | None:
    """A mark is a sum over rows, so those of the partitions add up to that of the table."""
    return f"{sum(int(str(mark), 16) for mark in marks) % 2**64:016x}" if all(marks) else None


def _stack(tables: Sequence[Any]) -> Any:
    first = tables[0]
    if first is None:
        return None
    if scipy.sparse.issparse(first):
        return read_sparse(scipy.sparse.vstack(tables, "csr"))
    if is_instance(first, "polars", "DataFrame"):
        import polars as pl

        return pl.concat(tables, how="vertical_relaxed")
    if is_instance(first, "pandas", "DataFrame"):
        from dask.dataframe.dispatch import concat  # Unlike pandas', it unites categories.

        return concat(list(tables), ignore_index=True)
    return np.concatenate(tables)


def join_pieces(*pieces: Shard) -> Shard:
    return Shard(*map(_stack, zip(*pieces, strict=True)))
