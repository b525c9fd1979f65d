"""Shuffle the partitions' rows into shards, each of which is a representative sample of the whole table.

Where a row goes depends only on the seed and on the partitions, and pieces are joined in a fixed order.
"""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bagwood.distributed.partitions import Partition
from bagwood.models.access import has_foreign_members
from bagwood.models.ensemble.base import BaggedEnsemble
from bagwood.models.foreign.inputs import training_columns
from bagwood.runtime.arrays import Array
from bagwood.tables.edit import take
from bagwood.tables.schema import Schema, align
from bagwood.tables.sources import is_instance
from bagwood.tables.sparse import read_sparse
from bagwood.tables.training.columns import read_labels, read_numbers
from bagwood.tables.training.fingerprint import mark_of_rows
from bagwood.tables.training.table import TrainingTable
from bagwood.tables.values import as_level


class Shard(NamedTuple):
    """Rows encoded with the whole table's schema and classes. It is a tuple, so Dask can see its size."""

    values: Array
    target: Array
    weights: Array | None
    groups: Array | None  # a hash of each row's label
    X: Any  # as it came, if members from other libraries need it

    def take(self, rows: Array) -> "Shard":
        return Shard(
            values=self.values[rows],
            target=self.target[rows],
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            X=None if self.X is None else take(self.X, rows, axis=0),
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShufflePlan:
    """All that decides where the rows go, and what they mean."""

    model: BaggedEnsemble[Any]  # unfitted; each shard fits a copy
    schema: Schema
    classes: Array | None
    seed: int
    n_shards: int

    def as_table(self, shard: Shard) -> TrainingTable:
        return TrainingTable(
            schema=self.schema,
            values=shard.values,
            target=shard.target,
            classes=self.classes,
            weights=shard.weights,
            groups=None if shard.groups is None else np.unique(shard.groups, return_inverse=True)[1],
        )


def split_partition(partition: Partition, plan: ShufflePlan, n_rows_before: int) -> tuple[Any, ...]:
    """A piece for each shard, and then the partition's `mark_of_rows`. Rows of no weight are dropped."""
    whole = _encode(partition, plan)
    rows = np.arange(len(whole.target)) if whole.weights is None else np.flatnonzero(whole.weights)
    shard_of_row = _assign_shards(whole, rows, plan, n_rows_before)
    ends = np.bincount(shard_of_row, minlength=plan.n_shards).cumsum()
    pieces = np.split(rows[np.argsort(shard_of_row, kind="stable")], ends[:-1])
    return *map(whole.take, pieces), mark_of_rows(whole.values, whole.target)


def _assign_shards(whole: Shard, rows: Array, plan: ShufflePlan, n_rows_before: int) -> Array:
    """A group stays together. Other rows go round-robin, class by class, which spreads a rare one evenly."""
    if whole.groups is not None:
        return (whole.groups[rows] % np.uint64(plan.n_shards)).astype(np.intp)
    order = np.random.default_rng([plan.seed, n_rows_before]).permutation(len(rows))
    if plan.classes is not None:
        order = order[np.argsort(whole.target[rows[order]], kind="stable")]
    shard_of_row = np.empty(len(rows), np.intp)
    shard_of_row[order] = (n_rows_before + np.arange(len(rows))) % plan.n_shards
    return shard_of_row


def _encode(partition: Partition, plan: ShufflePlan) -> Shard:
    owner = type(plan.model).__name__
    values = align(plan.schema, partition.X, owner)
    n_rows = len(values)
    return Shard(
        values=values,
        target=_encode_target(partition.y, n_rows, plan.classes),
        weights=partition.read_weights(),
        groups=None if partition.groups is None else _hash_groups(partition.groups, n_rows, plan.seed),
        X=training_columns(plan.schema, partition.X, owner) if has_foreign_members(plan.model) else None,
    )


def _encode_target(y: Any, n_rows: int, classes: Array | None) -> Array:
    if classes is None:
        return read_numbers(y, n_rows, "y")
    labels, codes = read_labels(y, n_rows, "y")
    if not set(labels.tolist()) <= set(classes.tolist()):
        raise ValueError("y held other classes when it was read again. Call persist() on the table first.")
    return np.searchsorted(classes, labels)[codes]


def _hash_groups(groups: Any, n_rows: int, seed: int) -> Array:
    labels, codes = read_labels(groups, n_rows, "groups")
    return np.array([_hash_label(label, seed) for label in labels.tolist()], np.uint64)[codes]


def _hash_label(label: Any, seed: int) -> int:
    """Python's own hash of text differs from one process to the next."""
    return int.from_bytes(hashlib.blake2b(ascii((seed, as_level(label))).encode(), digest_size=8).digest())


def sum_rows_marks(marks: Sequence[str | None]) -> str | None:
    """A `rows_mark` is a sum of the rows' hashes, so those of the partitions add up to that of the table."""
    return f"{sum(int(str(mark), 16) for mark in marks) % 2**64:016x}" if all(marks) else None


def concatenate(tables: Sequence[Any]) -> Any:
    """The rows of arrays, sparse matrices or frames. None if they are None."""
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


def join_shards(*pieces: Shard) -> Shard:
    return Shard(*map(concatenate, zip(*pieces, strict=True)))
