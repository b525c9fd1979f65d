"""The whole table's schema and classes, from the summaries of its partitions."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier

from bagwood.distributed.summary import PartitionSummary
from bagwood.models.base import Model
from bagwood.runtime.arrays import Array
from bagwood.tables.files.options import listed
from bagwood.tables.kinds import warn_of_text
from bagwood.tables.plain_text import TRUTHS
from bagwood.tables.schema import Schema, sort_levels
from bagwood.tables.training.columns import read_labels
from bagwood.tables.unseen_levels import expected_unseen_fractions
from bagwood.tables.values import Kind, Level

AnyKind = TypeVar("AnyKind", bound=str)
# By what messages call each partition.
Summaries = Mapping[str, PartitionSummary]


def require_same_columns(columns_by_partition: Mapping[str, list[str]]) -> None:
    (first, expected), *others = columns_by_partition.items()
    for partition, columns in others:
        differences = []
        if lacking := set(expected) - set(columns):
            differences.append(f"lacks {listed(sorted(lacking))}")
        if extra := set(columns) - set(expected):
            differences.append(f"also has {listed(sorted(extra))}")
        if differences:
            raise ValueError(
                f"The partitions have different columns: beside {first}, {partition} "
                f"{' and '.join(differences)}. Give them all the same columns."
            )


def common_kind(title: str, kind_by_partition: Mapping[str, AnyKind | None]) -> AnyKind | None:
    """A column's kind in the partitions where it has values, which must all be the same. None if none has."""
    first_with = {kind: partition for partition, kind in reversed(list(kind_by_partition.items())) if kind}
    if len(first_with) > 1:
        (kind, partition), (other_kind, other_partition), *_ = first_with.items()
        raise ValueError(
            f"{title} is a {kind} in {partition}, but a {other_kind} in {other_partition}. Give it one type "
            "in all the partitions."
        )
    return next(iter(first_with), None)


def _positions_by_column(summaries: Summaries) -> dict[str, dict[str, int]]:
    """By the name of a column, in the first partition's order, its position in each partition."""
    require_same_columns({partition: one.schema.display_names for partition, one in summaries.items()})
    positions: dict[str, dict[str, int]] = {}
    for partition, summary in summaries.items():
        for position, name in enumerate(summary.schema.display_names):
            positions.setdefault(name, {})[partition] = position
    return positions


def _read_from_text(summaries: Summaries) -> set[str]:
    return set().union(*(summary.from_text for summary in summaries.values()))


def _kinds(summaries: Summaries, positions: dict[str, int]) -> dict[str, Kind | None]:
    return {partition: summaries[partition].kinds[position] for partition, position in positions.items()}


def conflicting_text(summaries: Summaries) -> Schema | None:
    """A schema whose categories are the columns of text that the partitions read as different kinds.

    Not every filled cell of such a column is a number, or a date. None if there is no such column.
    """
    first = next(iter(summaries.values())).schema
    from_text = _read_from_text(summaries)
    levels: dict[int, list[Level]] = {}
    for column, (name, positions) in enumerate(_positions_by_column(summaries).items()):
        kinds = set(_kinds(summaries, positions).values()) - {None}
        if name in from_text and len(kinds) > 1:
            levels[column] = []
    if not levels:
        return None
    return Schema(names=first.names, names_are_text=first.names_are_text, kinds=first.kinds, levels=levels)


def _count_levels(summaries: Summaries, positions: dict[str, int]) -> Counter[Level]:
    counts: Counter[Level] = Counter()
    for partition, position in positions.items():
        counts.update(summaries[partition].level_counts.get(position, {}))
    return counts


def _was_boolean(name: str, counts: Counter[Level], summaries: Summaries) -> bool:
    """pandas holds Booleans with missing values as Python objects, and Dask makes text of those."""
    spells_booleans = bool(counts) and set(counts) <= set(TRUTHS)
    return spells_booleans and any(name in summary.undeclared for summary in summaries.values())


def _common_zone(summaries: Summaries, positions: dict[str, int]) -> str:
    """Empty if any partition has values with no zone, since that sorts first."""
    zones = (
        summaries[partition].schema.zone(position) or ""
        for partition, position in positions.items()
        if summaries[partition].kinds[position]
    )
    return min(zones, default="")


def merge_schemas(summaries: Summaries) -> Schema:
    first = next(iter(summaries.values())).schema
    kinds: list[Kind] = []
    level_counts = {}
    zones = {}
    for column, (name, positions) in enumerate(_positions_by_column(summaries).items()):
        counts = _count_levels(summaries, positions)
        kind = common_kind(first.title(column), _kinds(summaries, positions))
        if _was_boolean(name, counts, summaries):
            kind = "number"
        elif kind is None:
            kind = "category" if counts else first.kinds[column]
        kinds.append(kind)
        if kind == "category":
            level_counts[column] = counts
        if zone := _common_zone(summaries, positions):
            zones[column] = zone
    rows_by_level = {column: np.array(list(counts.values())) for column, counts in level_counts.items()}
    schema = Schema(
        names=first.names,
        names_are_text=first.names_are_text,
        kinds=kinds,
        levels={column: sort_levels(counts) for column, counts in level_counts.items()},
        zones=zones or None,
        unseen_shares=expected_unseen_fractions(rows_by_level),
    )
    from_text = _read_from_text(summaries)
    warn_of_text(schema, [column for column, name in enumerate(schema.display_names) if name in from_text])
    return schema


def merge_classes(model: Model[Any], summaries: Summaries) -> Array | None:
    if not is_classifier(model):
        return None
    found: list[Any] = [summary.classes for summary in summaries.values()]
    # NumPy would make text of numbers, where a mixture must be refused.
    are_alike = len({classes.dtype.kind in "OU" for classes in found}) == 1
    labels = np.concatenate(found, dtype=None if are_alike else object)
    return read_labels(labels, len(labels), "y")[0]
