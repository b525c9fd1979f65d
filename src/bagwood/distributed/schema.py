"""Before any member is fitted, the partitions agree on the columns, their levels and the classes."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier

from bagwood.distributed.partitions import Partition
from bagwood.runtime.arrays import Array
from bagwood.tables.columns import find_columns, names_columns
from bagwood.tables.files.options import listed
from bagwood.tables.kinds import warn_of_text, was_text
from bagwood.tables.plain_text import TRUTHS, is_blank
from bagwood.tables.rereading import Rereading
from bagwood.tables.schema import Schema, count_levels, remember_unseen_shares, sort_levels
from bagwood.tables.sources import Source, is_instance, open_table
from bagwood.tables.training.table import read_labels, read_numbers, read_weights
from bagwood.tables.values import Kind, Level


@dataclasses.dataclass(frozen=True)
class PartitionSummary:
    """What one partition holds."""

    schema: Schema
    kinds: list[Kind | None]  # None for a column of nothing but gaps, which could be of any kind
    levels: dict[int, Counter[Level]]
    classes: Array | None
    n_rows: int  # of positive weight
    from_text: set[str]  # the columns whose numbers or dates were read from text
    undeclared: set[str]  # the categorical columns that are so only because they hold text


@contextlib.contextmanager
def blaming(place: str) -> Iterator[None]:
    """The numbers of rows in a message count from the start of their partition, so it must be named."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {place}: {error}") from error


def weights_of(partition: Partition) -> Array | None:
    if partition.sample_weight is None:
        return None
    weights = read_numbers(partition.sample_weight, partition.X.shape[0], "sample_weight")
    # One partition's weights may well all be zero.
    return read_weights(weights, len(weights)) if weights.any() else weights


def survey(partition: Partition, model: Any, place: str, agreed: Schema | None) -> PartitionSummary | None:
    """Read a partition as a fit would, and keep only what it says of the whole. None if it has no rows.

    The categories of `agreed` stay categories, whatever their text spells here.
    """
    X, y, _, groups = partition
    if not X.shape[0]:
        return None
    with blaming(place), Rereading(agreed):
        weights = weights_of(partition)
        table = model._read(X, y, None, groups)
    source = open_table(X)
    levels = {column: count_levels(source.distinct(column)) for column in table.schema.levels}
    is_empty = np.zeros(X.shape[1], bool) if issparse(X) else np.isnan(table.values).all(axis=0)
    is_empty[list(levels)] = [all(map(is_blank, counts)) for counts in levels.values()]
    kinds = [None if empty else kind for kind, empty in zip(table.schema.kinds, is_empty, strict=True)]
    n_rows = X.shape[0] if weights is None else int(np.count_nonzero(weights))
    return PartitionSummary(
        schema=table.schema,
        kinds=kinds,
        levels=levels,
        classes=table.classes,
        n_rows=n_rows,
        from_text=_read_from_text(table.schema, source),
        undeclared=_undeclared_text(table.schema, source, model),
    )


def _read_from_text(schema: Schema, source: Source) -> set[str]:
    columns = (
        column
        for column, found in enumerate(source.kinds())
        if found in (None, "category") and column not in schema.levels
    )
    names = schema.display_names
    return {names[column] for column in columns if was_text(schema, column, source.distinct(column))}


def _undeclared_text(schema: Schema, source: Source, model: Any) -> set[str]:
    if not (model._reads_text() and is_instance(source.native, "pandas", "DataFrame")):
        return set()
    names, columns = schema.display_names, set(schema.levels)
    if names_columns(chosen := model._named_categories()):
        columns -= set(find_columns(chosen, schema.names, len(names), "categorical_features"))
    return {names[column] for column in columns if not source.is_categorical(column)}


def require_same_columns(names_by_place: Mapping[str, list[str]]) -> None:
    (first, wanted), *others = names_by_place.items()
    for place, names in others:
        if set(names) != set(wanted):
            lacking, extra = sorted({*wanted} - {*names}), sorted({*names} - {*wanted})
            faults = [
                f"{verb} {listed(some)}" for verb, some in (("lacks", lacking), ("also has", extra)) if some
            ]
            raise ValueError(
                f"The partitions have different columns: beside {first}, {place} {' and '.join(faults)}. "
                "Give them all the same columns."
            )


def one_kind(title: str, kinds_by_place: Mapping[str, str | None]) -> Any:
    """What a column holds wherever it holds anything, or None."""
    place_of = {kind: place for place, kind in reversed(list(kinds_by_place.items())) if kind}
    if len(place_of) > 1:
        (kind, place), (other_kind, other_place), *_ = place_of.items()
        raise ValueError(
            f"{title} is a {kind} in {place}, but a {other_kind} in {other_place}. Give it one type in all "
            "the partitions."
        )
    return next(iter(place_of), None)


def _places_by_name(surveys: Mapping[str, PartitionSummary]) -> dict[str, dict[str, int]]:
    """By the name of a column, its position in each partition."""
    require_same_columns({place: one.schema.display_names for place, one in surveys.items()})
    positions: dict[str, dict[str, int]] = {}
    for place, one in surveys.items():
        for position, name in enumerate(one.schema.display_names):
            positions.setdefault(name, {})[place] = position
    return positions


def disputed_text(surveys: Mapping[str, PartitionSummary]) -> Schema | None:
    """A schema whose categories are the columns of text that the partitions read as different kinds.

    Not every filled cell of such a column is a number, or a date. None if there is no such column.
    """
    first = next(iter(surveys.values())).schema
    from_text = set().union(*(one.from_text for one in surveys.values()))
    levels: dict[int, list[Level]] = {}
    for column, (name, positions) in enumerate(_places_by_name(surveys).items()):
        kinds = {surveys[place].kinds[position] for place, position in positions.items()} - {None}
        if name in from_text and len(kinds) > 1:
            levels[column] = []
    return Schema(first.names, first.names_are_text, first.kinds, levels) if levels else None


def _were_truths(name: str, counts: Counter[Level], surveys: Mapping[str, PartitionSummary]) -> bool:
    """Dask makes text of Python's truth values, which is how pandas holds those that have gaps."""
    are_spelt_so = bool(counts) and set(counts) <= set(TRUTHS)
    return are_spelt_so and any(name in one.undeclared for one in surveys.values())


def agree_on_schema(surveys: Mapping[str, PartitionSummary]) -> Schema:
    first = next(iter(surveys.values())).schema
    schema = Schema(first.names, first.names_are_text, list(first.kinds), {})
    level_rows, zones = {}, {}
    for column, (name, positions) in enumerate(_places_by_name(surveys).items()):
        kinds = {place: surveys[place].kinds[position] for place, position in positions.items()}
        counts = Counter[Level]()
        for place, position in positions.items():
            counts.update(surveys[place].levels.get(position, {}))
        kind = one_kind(first.title(column), kinds) or ("category" if counts else first.kinds[column])
        schema.kinds[column] = "number" if _were_truths(name, counts, surveys) else kind
        if schema.kinds[column] == "category":
            schema.levels[column] = sort_levels(counts)
            level_rows[column] = np.array(list(counts.values()))
        its_zones = [surveys[place].schema.zone(at) or "" for place, at in positions.items() if kinds[place]]
        if zone := min(its_zones, default=""):  # Any partition that has none sorts first.
            zones[column] = zone
    schema.remember(zones=zones or None)
    remember_unseen_shares(schema, level_rows)
    from_text = set().union(*(one.from_text for one in surveys.values()))
    warn_of_text(schema, [column for column, name in enumerate(schema.display_names) if name in from_text])
    return schema


def agree_on_classes(model: Any, surveys: Mapping[str, PartitionSummary]) -> Array | None:
    if not is_classifier(model):
        return None
    found: list[Any] = [one.classes for one in surveys.values()]
    # NumPy would make text of numbers, where a mixture must be refused.
    are_alike = len({classes.dtype.kind in "OU" for classes in found}) == 1
    labels = np.concatenate(found, dtype=None if are_alike else object)
    return read_labels(labels, len(labels), "y")[0]
