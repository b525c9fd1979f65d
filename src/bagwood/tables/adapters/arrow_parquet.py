"""Scan a Parquet file with Polars, or with Arrow if it holds a type that Polars refuses."""

import base64
import io
import re
from pathlib import Path

import polars as pl

from bagwood.tables.adapters.arrow_tables import with_plain_types

# Polars knows offsets only of whole hours.
_PART_HOUR_OFFSET = re.compile(rb"[-+][0-9]{2}:(?!00)[0-9]{2}\0")
# Polars' decimals have 128 bits.
_MAX_DIGITS = 38


def _through_arrow(source: Path | bytes, cause: str) -> pl.LazyFrame:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise ValueError(f"it holds {cause}, which needs Arrow. Run: pip install pyarrow") from error
    with pyarrow.parquet.ParquetFile(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
        return pl.DataFrame(with_plain_types(file.read())).lazy()


def scan_parquet(source: Path | bytes) -> pl.LazyFrame:
    # Polars would panic, and print that, as soon as it was asked for the columns' types.
    stored_types = base64.b64decode(pl.read_parquet_metadata(source).get("ARROW:schema", ""))
    offset = _PART_HOUR_OFFSET.search(stored_types)
    if offset:
        return _through_arrow(source, f"times in the zone {offset[0][:-1].decode()}")
    table = pl.scan_parquet(source, glob=False, hive_partitioning=False)
    try:
        digits = [getattr(dtype, "precision", None) or 0 for dtype in table.collect_schema().dtypes()]
        is_too_long = max(digits, default=0) > _MAX_DIGITS
    except pl.exceptions.PanicException as error:  # as Polars 1 does on any decimal of 256 bits
        if "Decimal256" not in str(error):
            raise
        is_too_long = True
    return _through_arrow(source, "decimals of 256 bits") if is_too_long else table
