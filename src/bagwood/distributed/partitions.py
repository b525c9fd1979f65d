"""From a Dask DataFrame or array, and the columns that go with it, to lazy partitions."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed
from distributed import Client

from bagwood.distributed.cluster import allowing_large_graphs
from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import prefixed
from bagwood.tables.columns import missing_columns
from bagwood.tables.sources import is_instance
from bagwood.tables.training.columns import read_labels, read_numbers, read_weights
from bagwood.views.text import with_article


class Partition(NamedTuple):
    """Some rows, as `fit` would take them."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None

    def read_weights(self) -> Array | None:
        if self.sample_weight is None:
            return None
        weights = read_numbers(self.sample_weight, self.X.shape[0], "sample_weight")
        # One partition's weights may well all be zero.
        return read_weights(weights, len(weights)) if weights.any() else weights


@contextlib.contextmanager
def naming_errors(partition: str) -> Iterator[None]:
    """The numbers of rows in a message count from the start of their partition, so it must be named."""
    try:
        yield
    except ValueError as error:
        raise prefixed(f"In {partition}: ", error) from error


def is_lazy(table: Any) -> bool:
    return bool(dask.is_dask_collection(table))


def is_array(table: Any) -> bool:
    return is_instance(table, "dask.array", "Array")


def require_table(X: Any) -> None:
    if not (is_array(X) or is_instance(X, "dask.dataframe", "DataFrame")):
        raise TypeError(
            f"X must be a Dask DataFrame or a Dask array, but is {with_article(type(X).__name__)}."
        )
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has the shape {X.shape}. Reshape it.")


def whole_rows(array: Any) -> Any:
    """The array, chunked only between rows."""
    return array.rechunk({1: -1}) if array.ndim > 1 and array.numblocks[1] > 1 else array


def with_columns_in_memory(columns: dict[str, Any], client: Client) -> dict[str, Any]:
    if named := [argument for argument, one in columns.items() if isinstance(one, str)]:
        raise ValueError(f"{named[0]} names a column, but X is not a Dask DataFrame. Pass the column itself.")
    return {name: client.compute(one).result() if is_lazy(one) else one for name, one in columns.items()}


def _blocks(table: Any) -> list[Delayed]:
    # Optimised apart, X and y could have their partitions fused differently, or be shuffled twice.
    if is_array(table):
        return list(whole_rows(table).to_delayed(optimize_graph=False).ravel())
    return list(table.to_delayed(optimize_graph=False))


def _count_rows(block: Any) -> int:
    return block.shape[0]


def _lengths(table: Any, client: Client) -> list[int]:
    if is_array(table) and not np.isnan(table.shape[0]):
        return list(table.chunks[0])
    with allowing_large_graphs():
        return client.compute(list(map(dask.delayed(_count_rows), _blocks(table))), sync=True)


def _is_partitioned_like(column: Any, X: Any) -> bool:
    """Counting rows reads the table once more, so two parts of one source are taken on trust.

    Each partition checks its lengths when it is read.
    """
    if not is_lazy(column):
        return False
    if is_array(column) and not np.isnan(column.shape[0]):
        return is_array(X) and column.chunks[0] == X.chunks[0]
    blocks = _blocks(column)
    blocks_of_X = _blocks(X)
    if len(blocks) != len(blocks_of_X):
        return False
    has_same_source = not blocks[0].dask.keys().isdisjoint(blocks_of_X[0].dask)
    return has_same_source


def _warn_if_only_X_is_sorted(column: Any, X: Any, argument: str) -> None:
    """`from_pandas` sorts a frame by its index, and so out of step with a column that stayed in memory."""
    index: Any = getattr(column, "index", None)
    if is_array(X) or not (X.known_divisions and is_instance(index, "pandas", "Index")):
        return
    if index.dtype == X.index.dtype and not index.is_monotonic_increasing:
        warnings.warn(
            f"X is sorted by its index, as from_pandas leaves it, but {argument} is not. Rows are matched by "
            f"position, so they may be out of step. Pass {argument}.sort_index(), or sort=False to "
            "from_pandas.",
            stacklevel=2,
        )


def _partition_like(column: Any, X: Any, argument: str, client: Client) -> list[Any]:
    """The column's blocks, row for row with those of X."""
    if _is_partitioned_like(column, X):
        return _blocks(column)
    lengths = _lengths(X, client)
    if not is_lazy(column):
        _warn_if_only_X_is_sorted(column, X, argument)
        labels, codes = read_labels(column, sum(lengths), argument)
        return [labels[block] for block in np.split(codes, np.cumsum(lengths)[:-1])]
    own_lengths = _lengths(column, client)
    if sum(own_lengths) != sum(lengths):
        raise ValueError(f"X has {sum(lengths):,} rows, but {argument} has {sum(own_lengths):,}.")
    return _repartition(_blocks(column), own_lengths, lengths)


def _repartition(blocks: list[Delayed], old_lengths: list[int], new_lengths: list[int]) -> list[Delayed]:
    old_starts = np.cumsum([0, *old_lengths])
    new_blocks = []
    for start, stop in itertools.pairwise(np.cumsum([0, *new_lengths])):
        first = old_starts.searchsorted(start, "right") - 1
        overlapping = blocks[first : old_starts.searchsorted(stop)]
        offset = old_starts[first]
        new_blocks.append(dask.delayed(_slice_of)(overlapping, start - offset, stop - offset))
    return new_blocks


def _slice_of(blocks: list[Any], start: int, stop: int) -> Any:
    return np.concatenate([np.asarray(block) for block in blocks] or [np.empty(0)])[start:stop]


def _assemble(X: Any, named: dict[str, Any], number: int, **columns: Any) -> Partition:
    """`named` has, by argument, the name of its column in X. `columns` are the other arguments."""
    if named:
        if absent := [str(name) for name in named.values() if name not in X.columns]:
            raise ValueError(f"In partition {number}: {missing_columns(absent, list(map(str, X.columns)))}")
        columns |= {argument: X[name] for argument, name in named.items()}
        X = X.drop(columns=list(named.values()))
    return Partition(X, **columns)


def lazy_partitions(X: Any, columns: dict[str, Any], client: Client) -> dict[str, Delayed]:
    """Delayed `Partition`s, by what messages call them.

    `columns` holds `y`, `sample_weight` and `groups`: each a column, the name of one in X, or None.
    """
    require_table(X)
    if columns["y"] is None:
        raise ValueError("y is None. Give the target, or the name of its column.")
    given = {argument: column for argument, column in columns.items() if column is not None}
    named = {argument: one for argument, one in given.items() if np.isscalar(one)}
    if named and is_array(X):
        raise ValueError(f"{next(iter(named))} names a column, but X is an array. Pass the column itself.")
    y_shape: tuple[int, ...] = getattr(given["y"], "shape", ())
    if len(y_shape) > 1 and y_shape[1] > 1:
        raise ValueError(
            "A fit by partition takes one output, but y has several. Fit a model for each, or pass a table "
            "in memory."
        )
    blocks_by_argument = {
        argument: _partition_like(column, X, argument, client)
        for argument, column in given.items()
        if argument not in named
    }
    partitions = {}
    for number, block in enumerate(_blocks(X)):
        its_columns = {argument: blocks[number] for argument, blocks in blocks_by_argument.items()}
        partitions[f"partition {number}"] = dask.delayed(_assemble)(block, named, number, **its_columns)
    return partitions
