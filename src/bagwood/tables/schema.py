"""The schema: each column's name, kind and levels at fit. It aligns every later table."""

import dataclasses
import functools
import itertools
from collections import Counter
from copy import deepcopy
from typing import Any, get_args

import numpy as np
from scipy.sparse import issparse

from bagwood.runtime.arrays import Array
from bagwood.runtime.stored_checks import require
from bagwood.tables.columns import find_columns, missing_columns, names_columns, refuse_repeats
from bagwood.tables.encoding import Encoder
from bagwood.tables.kinds import kind_from_values, warn_of_text, was_text, zone_of_values
from bagwood.tables.parse_settings import Reading
from bagwood.tables.rereading import settled_categories
from bagwood.tables.sources import Distinct, Source, open_table
from bagwood.tables.sparse import read_sparse, refuse_sparse
from bagwood.tables.unseen_levels import expected_unseen_share, warn_of_unseen_levels
from bagwood.tables.values import Kind, Level, as_level

# A level's position in a tree's order takes 16 bits.
MAX_LEVELS = 65_000
_RECENT_FRAMES = 3


@dataclasses.dataclass(frozen=True)
class Schema:
    """What a model knows of its training table's columns. It is the estimators' `schema_`.

    Attributes
    ----------
    names : list of str, or None
        None for an array. They are text even where a frame's labels were not.
    names_are_text : bool
        Whether the frame's labels were all text.
    kinds : list of str
        By column, "number", "category", "date" or "duration".
    levels : dict of int to list
        By the position of a categorical column, its levels.
    """

    names: list[str] | None
    names_are_text: bool
    kinds: list[Kind]
    # By categorical column. Those past MAX_LEVELS are its rarest, and share the last number.
    levels: dict[int, list[Level]]
    # How the training file's text was read, if the table came from one.
    reading: Reading | None = dataclasses.field(default=None, compare=False, repr=False)
    # Tells the training rows, in any order, from new ones.
    rows_mark: str | None = dataclasses.field(default=None, compare=False, repr=False)
    # By column of dates that had one, its time zone.
    zones: dict[int, str] | None = dataclasses.field(default=None, compare=False, repr=False)
    # By categorical column, the share of new rows that will ordinarily hold a new level, unless it is 0.
    unseen_shares: dict[int, float] | None = dataclasses.field(default=None, compare=False, repr=False)

    def remember(self, **parts: Any) -> None:
        """Set some of the fields that follow `levels`, which are found later."""
        for name, part in parts.items():
            object.__setattr__(self, name, part)

    def copy(self) -> "Schema":
        """One whose lists may be changed freely."""
        return dataclasses.replace(
            self,
            names=self.names and list(self.names),
            kinds=list(self.kinds),
            levels={column: list(levels) for column, levels in self.levels.items()},
            reading=deepcopy(self.reading),
            zones=deepcopy(self.zones),
            unseen_shares=deepcopy(self.unseen_shares),
        )

    def __getstate__(self) -> dict[str, Any]:
        """What is cached stays behind: it may hold objects of a library that the reader lacks."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def recent_encoders(self) -> list[Encoder]:
        """Those of the last few shapes of frame, since the next frame is likely to have one of them."""
        return []

    @functools.cached_property
    def level_counts(self) -> Array:
        """By column, how many level numbers it takes."""
        counts = np.zeros(len(self.kinds), np.int64)
        counts[list(self.levels)] = [min(len(levels), MAX_LEVELS) for levels in self.levels.values()]
        return counts

    @functools.cached_property
    def level_numbers(self) -> dict[int, dict[Level, int]]:
        """By categorical column, each level's number. They count from 1 through all the columns."""
        firsts = (1 + self.level_counts.cumsum() - self.level_counts).tolist()
        return {
            column: {level: firsts[column] + min(i, MAX_LEVELS - 1) for i, level in enumerate(levels)}
            for column, levels in self.levels.items()
        }

    def level_of(self, column: int, number: float) -> Level:
        """The level that a number other than 0 stands for in an aligned table."""
        return self.levels[column][int(number) - 1 - int(self.level_counts[:column].sum())]

    @functools.cached_property
    def is_numeric(self) -> bool:
        return set(self.kinds) == {"number"}

    @property
    def display_names(self) -> list[str]:
        return self.names or [f"x{column}" for column in range(len(self.kinds))]

    def title(self, column: int) -> str:
        """How a message names a column."""
        return f"Column {self.names[column]!r}" if self.names else f"Column {column}"

    def zone(self, column: int) -> str | None:
        return self.zones.get(column) if self.zones else None

    def to_json(self) -> dict[str, Any]:
        levels = [self.levels[column] for column in sorted(self.levels)]
        stored: dict[str, Any] = {
            "names": self.names,
            "names_are_text": self.names_are_text,
            "kinds": self.kinds,
            "levels": levels,
            "rows_mark": self.rows_mark,
        }
        if self.reading is not None:
            stored["reading"] = self.reading.to_json()
        if self.zones:
            stored["zones"] = list(self.zones.items())
        if self.unseen_shares:
            stored["unseen_shares"] = list(self.unseen_shares.items())
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Schema":
        names, kinds, levels = stored["names"], stored["kinds"], stored["levels"]
        require(
            isinstance(kinds, list) and kinds and set(kinds) <= set(get_args(Kind)),
            "a column's kind is unknown",
        )
        names_fit = names is None or (
            isinstance(names, list)
            and len(set(names)) == len(kinds) == len(names)
            and all(isinstance(name, str) for name in names)
        )
        require(names_fit, "the columns' names do not fit the columns")
        require(
            all(isinstance(level, Level) for level in itertools.chain(*levels)),
            "a level is not a plain value",
        )
        zones, shares = dict(stored.get("zones", [])), dict(stored.get("unseen_shares", []))
        dates = {column for column, kind in enumerate(kinds) if kind == "date"}
        require(set(zones) <= dates, "a time zone is not that of a column of dates")
        require(all(0 <= share <= 1 for share in shares.values()), "a share of unseen levels is out of range")
        require(
            all(type(column) is int and 0 <= column < len(kinds) for column in shares),
            "a share of unseen levels is not that of a column",
        )
        categorical = (column for column, kind in enumerate(kinds) if kind == "category")
        return cls(
            names,
            bool(stored["names_are_text"]),
            kinds,
            dict(zip(categorical, map(list, levels), strict=True)),
            Reading.from_json(stored["reading"]) if "reading" in stored else None,
            str(stored["rows_mark"]) if stored.get("rows_mark") else None,
            zones=zones or None,
            unseen_shares=shares or None,
        )


def _open_features(table: Any) -> Source:
    source = open_table(table)
    if 0 in source.shape:
        what = "feature" if source.shape[0] else "sample"
        raise ValueError(
            f"The table is empty: it has 0 {what}(s) (shape={source.shape}) while a minimum of 1 is required."
        )
    return source


def _names_of(source: Source) -> tuple[list[str] | None, bool]:
    if source.labels is None:
        return None, False
    types = set(map(type, source.labels))
    names = list(source.labels) if types == {str} else list(map(str, source.labels))
    return names, all(issubclass(one, str) for one in types)


def count_levels(column: Distinct) -> Counter[Level]:
    counts: Counter[Level] = Counter()
    for value, count in zip(column.values, np.bincount(column.codes + 1)[1:].tolist(), strict=True):
        counts[as_level(value)] += count
    return counts


def sort_levels(counts: Counter[Level]) -> list[Level]:
    """By value, or with too many by count, so that the rarest come last."""
    levels = sorted(counts, key=lambda level: (isinstance(level, str), level))
    return levels if len(levels) <= MAX_LEVELS else sorted(levels, key=lambda level: -counts[level])


def _levels_of(column: Distinct) -> list[Level]:
    if len(column.values) <= MAX_LEVELS and set(map(type, column.values)) == {str}:
        return sorted(column.values)
    return sort_levels(count_levels(column))


def remember_unseen_shares(schema: Schema, counts: dict[int, Array]) -> None:
    """`counts` has, by categorical column, the training rows of each level."""
    shares = {column: expected_unseen_share(its_counts) for column, its_counts in counts.items()}
    schema.remember(unseen_shares={column: share for column, share in shares.items() if share} or None)


def _settle_by_values(
    schema: Schema, source: Source, named: set[int], reads_text: bool
) -> dict[int, Distinct]:
    """Give the schema the kinds and levels that types do not tell. Gives the columns that were read."""
    found, distinct, counts = source.kinds(), {}, {}
    settled = settled_categories(schema.names, len(found))
    for column in sorted(named | {column for column, kind in enumerate(found) if kind in (None, "category")}):
        cells = distinct[column] = source.distinct(column)
        if column in named or column in settled or source.is_categorical(column):
            schema.kinds[column] = "category"
        else:
            schema.kinds[column] = kind_from_values(cells.values, schema.title(column), reads_text)
        if schema.kinds[column] == "category":
            schema.levels[column] = _levels_of(cells)
            counts[column] = np.bincount(cells.codes + 1)[1:]
    remember_unseen_shares(schema, counts)
    return distinct


def _remember_zones(schema: Schema, source: Source, distinct: dict[int, Distinct]) -> None:
    zones = {
        column: zone_of_values(distinct[column].values) if column in distinct else source.zone(column)
        for column, kind in enumerate(schema.kinds)
        if kind == "date"
    }
    schema.remember(zones={column: zone for column, zone in zones.items() if zone} or None)


def learn_schema(
    table: Any, categorical_features: Any = "from_dtype", reads_text: bool = True
) -> tuple[Schema, Array]:
    """The schema of a training table, and the table as numbers.

    With `reads_text`, a column of text that spells nothing but numbers, or dates, is taken as those.
    """
    source = _open_features(table)
    names, names_are_text = _names_of(source)
    refuse_repeats(names or [], names or [])
    found, columns = source.kinds(), range(source.shape[1])
    is_numeric = found.count("number") == len(found)
    kinds: list[Kind] = ["number"] * len(found)
    schema = Schema(names, names_are_text, kinds if is_numeric else [kind or "number" for kind in found], {})
    named = set()
    if names_columns(categorical_features):
        named = set(find_columns(categorical_features, names, len(found), "categorical_features"))
    if named:
        refuse_sparse(table, "categorical_features")
    if issparse(table):
        return schema, read_sparse(source.native)
    distinct = {}
    if named or not is_numeric:
        distinct = _settle_by_values(schema, source, named, reads_text)
        _remember_zones(schema, source, distinct)
        warn_of_text(schema, [column for column in distinct if was_text(schema, column, distinct[column])])
    return schema, Encoder(schema, source, columns).encode(schema, source, distinct=distinct)


def align(schema: Schema, table: Any, owner: str, n_jobs: int | None = 1) -> Array:
    """A later table as numbers, with the training table's columns and levels."""
    n_columns = len(schema.kinds)
    is_ready = (
        type(table) is np.ndarray
        and table.shape[1:] == (n_columns,)
        and table.dtype in (np.float64, np.float32)
    )
    if is_ready and schema.is_numeric and len(table) and table.flags.aligned:
        return table
    source = _open_features(table)
    recent = schema.recent_encoders
    for encoder in recent:
        if source.adopt(encoder.header):
            return _encode_later(schema, source, encoder, n_jobs)
    if issparse(table) and source.shape[1] == n_columns:
        if not schema.is_numeric:
            refuse_sparse(table, f"This {owner}, which was fitted on categories or times,")
        return read_sparse(source.native)
    encoder = Encoder(schema, source, match_columns(schema, source, owner))
    if source.labels is not None:
        recent[:] = [encoder, *recent][:_RECENT_FRAMES]
    return _encode_later(schema, source, encoder, n_jobs)


def _encode_later(schema: Schema, source: Source, encoder: Encoder, n_jobs: int | None) -> Array:
    values = encoder.encode(schema, source, n_jobs)
    warn_of_unseen_levels(schema, source, encoder.positions, values)
    return values


def _one_is_only_numbered(schema: Schema, names: list[str], names_are_text: bool) -> bool:
    """Labels 0, 1, 2 are what pandas gives a table without names, so they match any others by position."""
    sides = (schema.names or [], schema.names_are_text), (names, names_are_text)
    is_numbered = any(
        not are_text and labels == list(map(str, range(len(labels)))) for labels, are_text in sides
    )
    return is_numbered and set(names).isdisjoint(schema.names or [])


def match_columns(schema: Schema, source: Source, owner: str, columns: Any = None) -> list[int]:
    """Where in a table each of the schema's columns is, or each of some of them."""
    columns = range(len(schema.kinds)) if columns is None else columns
    names, names_are_text = _names_of(source)
    if (
        schema.names is None
        or names is None
        or names == schema.names
        or _one_is_only_numbered(schema, names, names_are_text)
    ):
        if source.shape[1] != len(schema.kinds):
            raise ValueError(
                f"X has {source.shape[1]} features, but {owner} is expecting {len(schema.kinds)} features as "
                "input."
            )
        return list(columns)
    wanted = [schema.names[column] for column in columns]
    refuse_repeats(names, wanted)
    position_of = {name: position for position, name in enumerate(names)}
    if absent := [name for name in wanted if name not in position_of]:
        raise missing_columns(absent, sorted(set(names) - set(schema.names)))
    return [position_of[name] for name in wanted]
