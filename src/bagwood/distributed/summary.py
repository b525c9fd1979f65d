"""What one partition holds: its columns' kinds, its levels and its classes."""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np
from scipy.sparse import issparse

from bagwood.distributed.partitions import Partition, naming_errors
from bagwood.models.access import named_categories, read_for, reads_text
from bagwood.models.base import Model
from bagwood.runtime.arrays import Array
from bagwood.tables.columns import find_columns, names_columns
from bagwood.tables.kinds import was_text
from bagwood.tables.plain_text import is_blank
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import Schema, count_levels
from bagwood.tables.sources import Source, is_instance, open_table
from bagwood.tables.values import Kind, Level


@dataclasses.dataclass(frozen=True, kw_only=True)
class PartitionSummary:
    schema: Schema
    kinds: list[Kind | None]  # None for a column of only missing values, which could be of any kind
    level_counts: dict[int, Counter[Level]]  # by categorical column
    classes: Array | None
    n_rows: int  # of positive weight
    from_text: set[str]  # the columns whose numbers or dates were read from text
    undeclared: set[str]  # the categorical columns that are so only because they hold text


def summarize(
    partition: Partition, model: Model[Any], name: str, settled: Schema | None
) -> PartitionSummary | None:
    """Read a partition as a fit would. None if it has no rows.

    The categories of `settled` stay categories, whatever their text spells here.
    """
    X = partition.X
    if not X.shape[0]:
        return None
    with naming_errors(name), Rereading(settled):
        weights = partition.read_weights()
        table = read_for(model, X, partition.y, None, partition.groups)
    source = open_table(X)
    level_counts = {column: count_levels(source.distinct(column)) for column in table.schema.levels}
    is_empty: Any = np.zeros(X.shape[1], bool) if issparse(X) else np.isnan(table.values).all(axis=0)
    is_empty[list(level_counts)] = [all(map(is_blank, counts)) for counts in level_counts.values()]
    return PartitionSummary(
        schema=table.schema,
        kinds=[None if empty else kind for kind, empty in zip(table.schema.kinds, is_empty, strict=True)],
        level_counts=level_counts,
        classes=table.classes,
        n_rows=X.shape[0] if weights is None else int(np.count_nonzero(weights)),
        from_text=_read_from_text(table.schema, source),
        undeclared=_undeclared_text(table.schema, source, model),
    )


def _read_from_text(schema: Schema, source: Source) -> set[str]:
    columns = (
        column
        for column, kind in enumerate(source.kinds())
        if kind in (None, "category") and column not in schema.levels
    )
    names = schema.display_names
    return {names[column] for column in columns if was_text(schema, column, source.distinct(column))}


def _undeclared_text(schema: Schema, source: Source, model: Model[Any]) -> set[str]:
    if not (reads_text(model) and is_instance(source.native, "pandas", "DataFrame")):
        return set()
    names = schema.display_names
    columns = set(schema.levels)
    declared = named_categories(model)
    if names_columns(declared):
        columns -= set(find_columns(declared, schema.names, len(names), "categorical_features"))
    return {names[column] for column in columns if not source.is_categorical(column)}
