"""The schema: each column's name, kind and levels at fit. It aligns every later table."""

import dataclasses
import functools
import itertools
import warnings
from collections import Counter
from typing import Any, get_args

import numpy as np
from scipy.sparse import issparse

from bagwood.runtime.compiling import Array
from bagwood.tables.columns import find_columns, missing_columns, names_columns, refuse_repeats
from bagwood.tables.reading import Reading
from bagwood.tables.sources import Distinct, Source, open_table
from bagwood.tables.sparse import read_sparse, refuse_sparse
from bagwood.tables.stored import require
from bagwood.tables.values import Kind, Level, as_level, as_number, kind_of, seconds

# A level's position in a tree's order takes 16 bits.
MAX_LEVELS = 65_000
_HELD = {"number": "numbers", "category": "categories", "date": "dates", "duration": "durations"}


@dataclasses.dataclass(frozen=True)
class Schema:
    """Names are None for an array. They are text even where a frame's labels are not."""

    names: list[str] | None
    names_are_text: bool
    kinds: list[Kind]
    # By categorical column. Those past MAX_LEVELS are its rarest, and share the last number.
    levels: dict[int, list[Level]]
    # How the training file's text was read, if the table came from one.
    reading: Reading | None = dataclasses.field(default=None, compare=False, repr=False)
    # Tells the training rows, in any order, from new ones.
    rows_mark: str | None = dataclasses.field(default=None, compare=False, repr=False)

    def remember(self, **parts: Any) -> None:
        """Add what the features alone cannot tell: `reading`, or `rows_mark`."""
        for name, part in parts.items():
            object.__setattr__(self, name, part)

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

    def to_json(self) -> dict[str, Any]:
        levels = [self.levels[column] for column in sorted(self.levels)]
        return {
            "names": self.names,
            "names_are_text": self.names_are_text,
            "kinds": self.kinds,
            "levels": levels,
            "rows_mark": self.rows_mark,
        } | ({} if self.reading is None else {"reading": self.reading.to_json()})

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
        categorical = (column for column, kind in enumerate(kinds) if kind == "category")
        return cls(
            names,
            bool(stored["names_are_text"]),
            kinds,
            dict(zip(categorical, map(list, levels), strict=True)),
            Reading.from_json(stored["reading"]) if "reading" in stored else None,
            str(stored["rows_mark"]) if stored.get("rows_mark") else None,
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
    return list(map(str, source.labels)), all(isinstance(label, str) for label in source.labels)


def _kind_from_values(values: list[Any], title: str) -> Kind:
    kinds = {kind_of(value): value for value in {type(value): value for value in values}.values()}
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        warnings.warn(
            f"{title} mixes values such as {first!r} and {second!r}, so each value is taken as a category. "
            "If it is meant to hold numbers or dates, convert it. If not, name it in categorical_features.",
            stacklevel=2,
        )
        return "category"
    # Nothing but gaps says nothing of the kind, and a category without levels takes any value later.
    return next(iter(kinds), "category")


def _sorted_levels(column: Distinct) -> list[Level]:
    counts: Counter[Level] = Counter()
    for value, count in zip(column.values, np.bincount(column.codes + 1)[1:].tolist(), strict=True):
        counts[as_level(value)] += count
    levels = sorted(counts, key=lambda level: (isinstance(level, str), level))
    return levels if len(levels) <= MAX_LEVELS else sorted(levels, key=lambda level: -counts[level])


def learn_schema(table: Any, categorical_features: Any = "from_dtype") -> tuple[Schema, Array]:
    """The schema of a training table, and the table as numbers."""
    source = _open_features(table)
    names, names_are_text = _names_of(source)
    refuse_repeats(names or [], names or [])
    found, distinct = source.kinds(), functools.cache(source.distinct)
    schema = Schema(names, names_are_text, [kind or "number" for kind in found], {})
    named = set()
    if names_columns(categorical_features):
        named = set(find_columns(categorical_features, names, len(found), "categorical_features"))
    if named:
        refuse_sparse(table, "categorical_features")
    if issparse(table):
        return schema, read_sparse(source.native)
    for column, kind in enumerate(found):
        if column in named:
            schema.kinds[column] = "category"
        elif kind is None:
            schema.kinds[column] = _kind_from_values(distinct(column).values, schema.title(column))
        if schema.kinds[column] == "category":
            schema.levels[column] = _sorted_levels(distinct(column))
    return schema, _encode(schema, source, found, list(range(len(found))), distinct)


def align(schema: Schema, table: Any, owner: str) -> Array:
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
    if issparse(table) and source.shape[1] == n_columns:
        if not schema.is_numeric:
            refuse_sparse(table, f"This {owner}, which was fitted on categories or times,")
        return read_sparse(source.native)
    return _encode(schema, source, source.kinds(), match_columns(schema, source, owner), source.distinct)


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


def _encode(
    schema: Schema, source: Source, found: list[Kind | None], positions: list[int], distinct: Any
) -> Array:
    numeric = [
        column
        for column, position in enumerate(positions)
        if found[position] == "number" == schema.kinds[column]
    ]
    if len(numeric) == len(positions):
        return source.numbers(positions)
    values = np.empty((source.shape[0], len(positions)), order="F")
    if numeric:
        values[:, numeric] = source.numbers([positions[column] for column in numeric])
    for column in sorted(set(range(len(positions))) - set(numeric)):
        position, kind = positions[column], schema.kinds[column]
        if kind == "category":
            values[:, column] = _encode_levels(schema, column, distinct(position))
        elif kind == found[position]:
            values[:, column] = seconds(source.times(position))
        else:
            values[:, column] = numbers_from(
                distinct(position), kind, f"{schema.title(column)} held {_HELD[kind]} in training"
            )
    return values


def _misfit(column: Distinct, code: int, expectation: str) -> ValueError:
    row = int(np.argmax(column.codes == code))
    return ValueError(
        f"{expectation}, but row {row} holds {column.values[code]!r}. Convert it, or make it missing."
    )


def numbers_from(column: Distinct, kind: Kind, expectation: str) -> Array:
    """A column whose type does not say `kind`, value by value."""
    for code, value in enumerate(column.values):
        if kind_of(value) != kind:
            raise _misfit(column, code, expectation)
    return np.array([*map(as_number, column.values), np.nan])[column.codes]


def roughly(level: Level) -> Level:
    return float(np.float32(level)) if isinstance(level, float) and abs(level) < 1e38 else level


def _encode_levels(schema: Schema, column: int, found: Distinct) -> Array:
    number_of = schema.level_numbers[column]
    if not number_of:  # Only gaps in training. No split reads such a column.
        return np.zeros(len(found.codes))
    levels = list(map(as_level, found.values))
    numbers = [number_of.get(level, 0) for level in levels]
    if any(isinstance(level, float) and not number for level, number in zip(levels, numbers, strict=True)):
        # 0.1 is the same level whether it was held as float32 or as float64.
        rough = {roughly(level): number for level, number in number_of.items()}
        numbers = [
            number or rough.get(roughly(level), 0) for level, number in zip(levels, numbers, strict=True)
        ]
    if levels and not any(numbers):
        # Codes read once as numbers and once as text would otherwise all pass as unseen levels.
        are_text = {isinstance(level, str) for level in number_of}
        if are_text.isdisjoint(isinstance(level, str) for level in levels):
            raise _misfit(
                found,
                0,
                f"{schema.title(column)} held categories such as {schema.levels[column][0]!r} in training",
            )
    return np.array([*numbers, 0], np.float64)[found.codes]
