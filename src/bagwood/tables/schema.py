"""The schema: each column's name, kind and levels at fit. It aligns every later table."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterable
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
from bagwood.tables.unseen_levels import expected_unseen_fractions, warn_of_unseen_levels
from bagwood.tables.values import Kind, Level, as_level

# A level's position in a tree's order takes 16 bits.
MAX_LEVELS = 65_000
_CACHED_ENCODERS = 3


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
    # By categorical column. The levels past MAX_LEVELS are the rarest, and all get the last level number.
    levels: dict[int, list[Level]]
    # How the training file's text was read, if the table came from one.
    reading: Reading | None = dataclasses.field(default=None, compare=False, repr=False)
    # A hash that tells the training rows, in any order, from new ones.
    rows_mark: str | None = dataclasses.field(default=None, compare=False, repr=False)
    # Which of "sample_weight" and "groups" the fit was given.
    fitted_with: tuple[str, ...] = dataclasses.field(default=(), compare=False, repr=False)
    # By column of dates, its time zone, if it had one.
    zones: dict[int, str] | None = dataclasses.field(default=None, compare=False, repr=False)
    # By categorical column, the expected fraction of later rows with an unseen level, unless it is 0.
    unseen_shares: dict[int, float] | None = dataclasses.field(default=None, compare=False, repr=False)

    def copy(self) -> "Schema":
        """A copy that shares no list or dict with this one."""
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
        """Only the fields. The caches may hold objects of a library that the reader lacks."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def recent_encoders(self) -> list[Encoder]:
        """The encoders of the last few headers, since the next frame is likely to have one of them."""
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
        return _title(self.names, column)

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
        if self.fitted_with:
            stored["fitted_with"] = list(self.fitted_with)
        if self.zones:
            stored["zones"] = list(self.zones.items())
        if self.unseen_shares:
            stored["unseen_shares"] = list(self.unseen_shares.items())
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Schema":
        names = stored["names"]
        kinds = stored["kinds"]
        levels = stored["levels"]
        zones = dict(stored.get("zones", []))
        unseen_shares = dict(stored.get("unseen_shares", []))
        _check_stored_columns(names, kinds, levels)
        _check_stored_zones(zones, kinds)
        _check_stored_unseen_fractions(unseen_shares, len(kinds))
        return cls(
            names=names,
            names_are_text=bool(stored["names_are_text"]),
            kinds=kinds,
            levels=dict(zip(_columns_of_kind(kinds, "category"), map(list, levels), strict=True)),
            reading=Reading.from_json(stored["reading"]) if "reading" in stored else None,
            rows_mark=str(stored["rows_mark"]) if stored.get("rows_mark") else None,
            fitted_with=tuple(
                name for name in ("sample_weight", "groups") if name in stored.get("fitted_with", ())
            ),
            zones=zones or None,
            unseen_shares=unseen_shares or None,
        )


def _title(names: list[str] | None, column: int) -> str:
    return f"Column {names[column]!r}" if names else f"Column {column}"


def _columns_of_kind(kinds: list[Kind], wanted: Kind) -> list[int]:
    return [column for column, kind in enumerate(kinds) if kind == wanted]


def _check_stored_columns(names: Any, kinds: Any, levels: Any) -> None:
    are_kinds_known = isinstance(kinds, list) and kinds and set(kinds) <= set(get_args(Kind))
    require(are_kinds_known, "a column's kind is unknown")
    names_fit = names is None or (
        isinstance(names, list)
        and len(set(names)) == len(kinds) == len(names)
        and all(isinstance(name, str) for name in names)
    )
    require(names_fit, "the columns' names do not fit the columns")
    are_levels_plain = all(isinstance(level, Level) for level in itertools.chain(*levels))
    require(are_levels_plain, "a level is not a plain value")


def _check_stored_zones(zones: dict[Any, Any], kinds: list[Kind]) -> None:
    require(
        set(zones) <= set(_columns_of_kind(kinds, "date")), "a time zone is not that of a column of dates"
    )


def _check_stored_unseen_fractions(fractions: dict[Any, Any], n_columns: int) -> None:
    are_in_range = all(0 <= fraction <= 1 for fraction in fractions.values())
    require(are_in_range, "a share of unseen levels is out of range")
    are_columns = all(type(column) is int and 0 <= column < n_columns for column in fractions)
    require(are_columns, "a share of unseen levels is not that of a column")


def _open_features(table: Any) -> Source:
    source = open_table(table)
    if 0 in source.shape:
        what = "feature" if source.shape[0] else "sample"
        raise ValueError(
            f"The table is empty: it has 0 {what}(s) (shape={source.shape}) while a minimum of 1 is required."
        )
    return source


def _names_of(source: Source) -> tuple[list[str] | None, bool]:
    """The columns' labels as text, and whether they were all text already."""
    if source.labels is None:
        return None, False
    types = set(map(type, source.labels))
    names = list(source.labels) if types == {str} else list(map(str, source.labels))
    return names, all(issubclass(one, str) for one in types)


def _count_values(column: Distinct) -> Array:
    """The rows of each distinct value. Missing cells, whose code is -1, are not counted."""
    return np.bincount(column.codes + 1)[1:]


def count_levels(column: Distinct) -> Counter[Level]:
    """The rows of each level. Several values may be one level, as 1 and 1.0 are."""
    counts: Counter[Level] = Counter()
    for value, count in zip(column.values, _count_values(column).tolist(), strict=True):
        counts[as_level(value)] += count
    return counts


def sort_levels(counts: Counter[Level]) -> list[Level]:
    """Numbers and then text, ascending. Past MAX_LEVELS they go by count, so that the rarest come last."""
    levels = sorted(counts, key=lambda level: (isinstance(level, str), level))
    return levels if len(levels) <= MAX_LEVELS else sorted(levels, key=lambda level: -counts[level])


def _levels_of(column: Distinct) -> list[Level]:
    if len(column.values) <= MAX_LEVELS and set(map(type, column.values)) == {str}:
        return sorted(column.values)
    return sort_levels(count_levels(column))


def learn_schema(
    table: Any, categorical_features: Any = "from_dtype", reads_text: bool = True
) -> tuple[Schema, Array]:
    """The schema of a training table, and the table as numbers.

    With `reads_text`, a column of text that spells nothing but numbers, or dates, is taken as those.
    """
    source = _open_features(table)
    n_columns = source.shape[1]
    names, names_are_text = _names_of(source)
    refuse_repeats(names or [], names or [])
    declared: set[int] = set()
    if names_columns(categorical_features):
        declared = set(find_columns(categorical_features, names, n_columns, "categorical_features"))
    if declared:
        refuse_sparse(table, "categorical_features")

    is_numeric = not declared and source.kinds().count("number") == n_columns
    if is_numeric or issparse(table):
        distinct = {}
        schema = Schema(names=names, names_are_text=names_are_text, kinds=["number"] * n_columns, levels={})
    else:
        distinct = _read_untyped_columns(source, declared)
        kinds = _infer_kinds(source, names, distinct, declared, reads_text)
        categorical = {column: distinct[column] for column in _columns_of_kind(kinds, "category")}
        counts = {column: _count_values(cells) for column, cells in categorical.items()}
        schema = Schema(
            names=names,
            names_are_text=names_are_text,
            kinds=kinds,
            levels={column: _levels_of(cells) for column, cells in categorical.items()},
            zones=_find_zones(source, kinds, distinct),
            unseen_shares=expected_unseen_fractions(counts),
        )
        warn_of_text(schema, [column for column in distinct if was_text(schema, column, distinct[column])])

    if issparse(table):
        return schema, read_sparse(source.native)
    encoder = Encoder(schema, source, range(n_columns))
    return schema, encoder.encode(schema, source, distinct=distinct)


def _read_untyped_columns(source: Source, declared: set[int]) -> dict[int, Distinct]:
    """The columns whose type does not tell their kind, or their levels."""
    untyped = {column for column, kind in enumerate(source.kinds()) if kind in (None, "category")}
    return {column: source.distinct(column) for column in sorted(untyped | declared)}


def _infer_kinds(
    source: Source,
    names: list[str] | None,
    distinct: dict[int, Distinct],
    declared: set[int],
    reads_text: bool,
) -> list[Kind]:
    """Each column's kind: from its values if they are in `distinct`, and else from its type."""
    kinds: list[Kind] = [kind or "number" for kind in source.kinds()]
    known_categories = declared | settled_categories(names, len(kinds))
    for column, cells in distinct.items():
        if column in known_categories or source.is_categorical(column):
            kinds[column] = "category"
        else:
            kinds[column] = kind_from_values(cells.values, _title(names, column), reads_text)
    return kinds


def _find_zones(source: Source, kinds: list[Kind], distinct: dict[int, Distinct]) -> dict[int, str] | None:
    zones = {}
    for column in _columns_of_kind(kinds, "date"):
        zone = zone_of_values(distinct[column].values) if column in distinct else source.zone(column)
        if zone:
            zones[column] = zone
    return zones or None


def align(schema: Schema, table: Any, owner: str, n_jobs: int | None = 1) -> Array:
    """A later table as numbers, with the training table's columns and levels."""
    n_columns = len(schema.kinds)
    is_float_array = (
        type(table) is np.ndarray
        and table.shape[1:] == (n_columns,)
        and table.dtype in (np.float64, np.float32)
    )
    if is_float_array and schema.is_numeric and len(table) and table.flags.aligned:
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
        recent[:] = [encoder, *recent][:_CACHED_ENCODERS]
    return _encode_later(schema, source, encoder, n_jobs)


def _encode_later(schema: Schema, source: Source, encoder: Encoder, n_jobs: int | None) -> Array:
    values = encoder.encode(schema, source, n_jobs)
    warn_of_unseen_levels(schema, source, encoder.positions, values)
    return values


def _are_default_labels(names: list[str], names_are_text: bool) -> bool:
    """Whether they are 0, 1, 2 and so on, which pandas gives to a table without names."""
    return not names_are_text and names == list(map(str, range(len(names))))


def _differ_by_default_labels(schema: Schema, names: list[str], names_are_text: bool) -> bool:
    """Whether one table has only default labels, and the other has none of those."""
    trained_names = schema.names or []
    was_unnamed = _are_default_labels(trained_names, schema.names_are_text)
    is_unnamed = _are_default_labels(names, names_are_text)
    return (was_unnamed or is_unnamed) and set(names).isdisjoint(trained_names)


def match_columns(
    schema: Schema, source: Source, owner: str, columns: Iterable[int] | None = None
) -> list[int]:
    """Where in a table each of the schema's columns is, or each of some of them.

    Columns are matched by name if both tables have names, and else by position.
    """
    columns = range(len(schema.kinds)) if columns is None else columns
    names, names_are_text = _names_of(source)
    if (
        schema.names is None
        or names is None
        or names == schema.names
        or _differ_by_default_labels(schema, names, names_are_text)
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
    absent = [name for name in wanted if name not in position_of]
    if absent:
        raise missing_columns(absent, sorted(set(names) - set(schema.names)))
    return [position_of[name] for name in wanted]
