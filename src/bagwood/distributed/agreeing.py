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
from bagwood.runtime.compiling import Array
from bagwood.tables.files.options import listed
from bagwood.tables.schema import Schema, count_levels, sort_levels
from bagwood.tables.sources import open_table
from bagwood.tables.training import read_labels, read_numbers, read_weights
from bagwood.tables.values import Kind, Level


@dataclasses.dataclass(frozen=True)
class Survey:
    """What one partition holds."""

    schema: Schema
    kinds: list[Kind | None]  # None for a column of nothing but gaps, which could be of any kind
    levels: dict[int, Counter[Level]]
    classes: Array | None
    n_rows: int  # of positive weight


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


def survey(partition: Partition, model: Any, place: str) -> Survey | None:
    """Read a partition as a fit would, and keep only what it says of the whole. None if it has no rows."""
    X, y, _, groups = partition
    if not X.shape[0]:
        return None
    with blaming(place):
        weights = weights_of(partition)
        table = model._read(X, y, None, groups)
    source = open_table(X)
    levels = {column: count_levels(source.distinct(column)) for column in table.schema.levels}
    is_blank = np.zeros(X.shape[1], bool) if issparse(X) else np.isnan(table.values).all(axis=0)
    is_blank[list(levels)] = [not counts for counts in levels.values()]
    kinds = [None if blank else kind for kind, blank in zip(table.schema.kinds, is_blank, strict=True)]
    n_rows = X.shape[0] if weights is None else int(np.count_nonzero(weights))
    return Survey(table.schema, kinds, levels, table.classes, n_rows)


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


def agree_on_schema(surveys: Mapping[str, Survey]) -> Schema:
    require_same_columns({place: one.schema.display_names for place, one in surveys.items()})
    first = next(iter(surveys.values())).schema
    schema = Schema(first.names, first.names_are_text, list(first.kinds), {})
    positions = {
        place: {name: at for at, name in enumerate(one.schema.display_names)}
        for place, one in surveys.items()
    }
    for column, name in enumerate(first.display_names):
        kinds = {place: one.kinds[positions[place][name]] for place, one in surveys.items()}
        schema.kinds[column] = one_kind(first.title(column), kinds) or first.kinds[column]
        if schema.kinds[column] == "category":
            counts = Counter[Level]()
            for place, one in surveys.items():
                counts.update(one.levels.get(positions[place][name], {}))
            schema.levels[column] = sort_levels(counts)
    return schema


def agree_on_classes(model: Any, surveys: Mapping[str, Survey]) -> Array | None:
    if not is_classifier(model):
        return None
    found: list[Any] = [one.classes for one in surveys.values()]
    # NumPy would make text of numbers, where a mixture must be refused.
    are_alike = len({classes.dtype.kind in "OU" for classes in found}) == 1
    labels = np.concatenate(found, dtype=None if are_alike else object)
    return read_labels(labels, len(labels), "y")[0]
