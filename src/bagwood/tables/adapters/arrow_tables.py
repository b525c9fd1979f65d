"""Arrow's tables and record batches. Numbers and text are read directly, and the rest through Polars."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bagwood.runtime.arrays import Array
from bagwood.tables.adapters.arrow_types import is_rare, plain_table
from bagwood.tables.adapters.source import Distinct, Header, Source, without_missing
from bagwood.tables.values import Kind

_CELLS_IN_A_BATCH = 1 << 22
# What pandas calls the copy of its index, which is no feature.
_INDEX_NAME = "__index_level_{}__"
_MAX_INDEX_LEVELS = 8
# Types go by their names, less any unit or precision.
_FIT_FLOAT32 = {"bool", "halffloat", "float", "int8", "int16", "uint8", "uint16"}
_PLAIN = _FIT_FLOAT32 - {"bool", "halffloat"} | {"double", "int32", "int64", "uint32", "uint64"}
_TEXT = {"string", "large_string"}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(_FIT_FLOAT32 | _PLAIN | {f"decimal{bits}" for bits in (32, 64, 128)}, "number"),
    **dict.fromkeys(_TEXT | {"dictionary"}, "category"),
    **dict.fromkeys(("date32", "date64", "timestamp"), "date"),
    **dict.fromkeys(("duration", "time32", "time64"), "duration"),
}


class _ArrowKey(NamedTuple):
    """What a header keeps of the table as it was given."""

    schema: Any
    rare_columns: list[int]


def _type_name(arrow_type: Any) -> str:
    """'timestamp' for timestamp[us], 'decimal128' for decimal128(5, 2), and 'list' for list<item: int8>."""
    return str(arrow_type).replace("(", "[").replace("<", "[").split("[")[0]


def _type_names(schema: Any) -> list[str]:
    """By column. Spelling a type takes long, so it is done once for each of Arrow's type ids."""
    types = schema.types
    ids = [one.id for one in types]
    example_of = dict(zip(ids, types, strict=True))
    name_of = {type_id: _type_name(example) for type_id, example in example_of.items()}
    return list(map(name_of.__getitem__, ids))


def _rare_columns(schema: Any) -> list[int]:
    """The columns of rare types. `is_rare` is slow, so plain numbers are passed over by name."""
    return [
        column
        for column, name in enumerate(_type_names(schema))
        if name not in _PLAIN and is_rare(schema.field(column).type)
    ]


def as_arrow_texts(texts: list[str]) -> Any:
    import pyarrow as pa

    return pa.array(texts, pa.large_string())


def find_in_arrow(cells: Any, texts: Any) -> Array:
    """The position of each cell among `texts`, or -1."""
    import pyarrow.compute as pc

    found = pc.index_in(cells, texts)
    return np.asarray(found.fill_null(-1) if found.null_count else found)


def with_plain_types(table: Any) -> Any:
    return plain_table(table, _rare_columns(table.schema))


class ArrowSource(Source):
    def __init__(self, table: Any) -> None:
        import pyarrow as pa

        if isinstance(table, pa.RecordBatch):
            table = pa.Table.from_batches([table])
        # An index is found by its name, since listing a wide table's names takes long.
        schema = table.schema
        found = {schema.get_field_index(_INDEX_NAME.format(level)) for level in range(_MAX_INDEX_LEVELS)}
        for position in sorted(found - {-1}, reverse=True):
            table = table.remove_column(position)
        self.shape = table.shape
        self._given = table

    @classmethod
    def of_column(cls, cells: Any) -> "ArrowSource":
        import pyarrow as pa

        return cls(pa.table([cells], ["column"]))

    @functools.cached_property
    def _table(self) -> Any:
        """The table with plain types in place of the rarer ones."""
        return plain_table(self._given, self.header.key.rare_columns)

    @functools.cached_property
    def native(self) -> Any:
        import polars as pl

        return pl.DataFrame(self._table)

    def _through_polars(self, column: int) -> Source:
        import polars as pl

        from bagwood.tables.adapters.polars_frames import PolarsSource

        return PolarsSource(pl.DataFrame(self._table.select([column])))

    def _read_header(self) -> Header:
        schema = self._given.schema
        rare_columns = _rare_columns(schema)
        self._table = plain_table(self._given, rare_columns)
        types = _type_names(self._table.schema)
        return Header.of(schema.names, types, _KINDS.get, _ArrowKey(schema, rare_columns))

    def _has_header(self, header: Header) -> bool:
        return type(header.key) is _ArrowKey and self._given.schema.equals(header.key.schema)

    def _fits_float32(self, column_type: Any) -> bool:
        return column_type in _FIT_FLOAT32

    def numbers(self, columns: Sequence[int]) -> Array:
        dtype = self.float_type(columns)
        if not _PLAIN.issuperset(self._types_of(columns)):
            values: Array = np.empty((self.shape[0], len(columns)), dtype, order="F")
            for place, column in enumerate(columns):
                values[:, place] = self.number_column(column)
            return values
        chosen = self._table if self._is_all(columns) else self._table.select(columns)
        batches = chosen.to_batches(max(1, _CELLS_IN_A_BATCH // len(columns)))
        parts = (
            batch.to_tensor(null_to_nan=True, row_major=False).to_numpy() for batch in batches if len(batch)
        )
        if len(batches) == 1 and self.shape[0]:
            return np.require(next(parts), dtype, "A")
        values = np.empty(chosen.shape, dtype, order="F")
        start = 0
        for part in parts:
            values[start : start + len(part)] = part
            start += len(part)
        return values

    def number_column(self, column: int) -> Array:
        if self.header.types[column] in _PLAIN:
            return self._table.column(column).to_numpy()
        return self._through_polars(column).number_column(0)

    def times(self, column: int) -> Array:
        return self._through_polars(column).times(0)

    def zone(self, column: int) -> str | None:
        # An offset such as +05:30 is only in the given type, and an extension's zone only in the plain one.
        given = self._given.field(column).type
        plain = self._table.field(column).type
        return getattr(given, "tz", None) or getattr(plain, "tz", None)

    def is_categorical(self, column: int) -> bool:
        return self.header.types[column] == "dictionary"

    def distinct(self, column: int) -> Distinct:
        if self.header.types[column] not in _TEXT or not self.shape[0]:
            return self._through_polars(column).distinct(0)
        # Every chunk comes back with the same dictionary.
        chunks = self._table.column(column).dictionary_encode("encode").chunks
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
        levels = chunks[-1].dictionary
        if not levels.null_count:
            return Distinct(codes, levels.to_pylist())
        return without_missing(codes, levels.to_pylist(), levels.is_valid().to_numpy(zero_copy_only=False))

    def prepare_texts(self, column: int, texts: list[str]) -> Any:
        return as_arrow_texts(texts) if self.header.types[column] in _TEXT else None

    def find_texts(self, column: int, prepared: Any) -> Array:
        return find_in_arrow(self._table.column(column), prepared)

    def cells(self, columns: Sequence[int]) -> list[list[Any]]:
        # Python and Polars may round a decimal to different floats.
        types = self.header.types
        return [
            self._through_polars(column).cells([0])[0]
            if types[column].startswith("decimal")
            else self._table.column(column).to_pylist()
            for column in columns
        ]
