"""Arrow's rarer types, which Polars or Arrow itself cannot take, as plain ones of the same values."""

from typing import Any

_RARE = ("decimal256", "run_end_encoded", "string_view", "binary_view", "extension")


def is_rare(arrow_type: Any) -> bool:
    has_offset = str(getattr(arrow_type, "tz", None)).startswith(("+", "-"))
    return has_offset or str(arrow_type).startswith(_RARE)


def plain_column(cells: Any) -> Any:
    """A chunked array with the same values in a plain type."""
    import pyarrow as pa
    import pyarrow.compute as pc

    found = cells.type
    if isinstance(found, pa.BaseExtensionType):
        return plain_column(pa.chunked_array([chunk.storage for chunk in cells.chunks], found.storage_type))
    if pa.types.is_run_end_encoded(found):
        return plain_column(pc.run_end_decode(cells))
    if pa.types.is_decimal256(found):
        # By way of text, each becomes the nearest float.
        return cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_string_view(found):
        return cells.cast(pa.large_string())
    if pa.types.is_binary_view(found):
        return cells.cast(pa.large_binary())
    if pa.types.is_timestamp(found) and is_rare(found):
        return cells.cast(pa.timestamp(found.unit, "UTC"))
    return cells


def plain_table(table: Any, columns: list[int]) -> Any:
    for column in columns:
        table = table.set_column(column, table.field(column).name, plain_column(table.column(column)))
    return table
