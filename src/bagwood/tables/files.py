"""Read CSV and Parquet files, and write CSV."""

import os
from typing import Any, BinaryIO

import polars as pl

from bagwood.tables.schema import Schema, missing_columns

_MISSING = ["", "NA", "N/A", "NaN", "nan", "null", "NULL"]
# A column of whole numbers with no more values than this is taken as classes.
_MOST_NUMBERED_CLASSES = 10


def read_table(path: str | os.PathLike[str], schema: Schema | None = None) -> pl.DataFrame:
    """Read a CSV or Parquet file as the command does. A model's `schema` settles the columns' kinds."""
    try:
        with open(path, "rb") as file:
            if os.fspath(path).lower().endswith((".parquet", ".pq")):
                return pl.read_parquet(file)
            text = pl.read_csv(file, infer_schema=False)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{os.fspath(path)} cannot be read: {str(error).splitlines()[0]}") from error
    levels = (
        {}
        if schema is None
        else {schema.display_names[column]: found for column, found in schema.levels.items()}
    )
    as_text = {name for name, found in levels.items() if any(isinstance(level, str) for level in found)}
    return pl.DataFrame([column if column.name in as_text else _typed(column) for column in text])


def _typed(column: pl.Series) -> pl.Series:
    cells = column.set(column.is_in(_MISSING), None)
    for dtype in pl.Int64, pl.Float64:
        if (numbers := cells.cast(dtype, strict=False)).null_count() == cells.null_count():
            return numbers
    if cells.str.to_lowercase().is_in(["true", "false"]).all():
        return cells.str.to_lowercase() == "true"
    if cells.str.contains(r"^\d{4}-\d\d-\d\d").all():
        dates = cells.str.to_datetime(strict=False)
        if dates.null_count() == cells.null_count():
            return dates
    # Among two-letter codes, NA is Namibia or North America.
    return column if cells.str.contains("^[A-Z]{2}$").all() else cells


def split_target(table: pl.DataFrame, target: str) -> tuple[pl.DataFrame, pl.Series]:
    """The features and the target of the rows that have one."""
    if target not in table.columns:
        raise missing_columns([target], table.columns)
    y = table[target].fill_nan(None) if table[target].dtype.is_float() else table[target]
    return table.filter(y.is_not_null())[:, [name != target for name in table.columns]], y.drop_nulls()


def holds_classes(y: pl.Series) -> bool:
    if not y.dtype.is_numeric():
        return True
    return y.n_unique() <= _MOST_NUMBERED_CLASSES and bool((y.cast(pl.Float64) % 1 == 0).all())


def write_csv(columns: dict[str, Any], file: BinaryIO) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = pl.col(pl.String)
    would_run = text.str.contains(r"^\s*[-+=@][\s\S]") & text.cast(pl.Float64, strict=False).is_null()
    guarded = pl.when(~would_run).then(text).otherwise("'" + text)
    file.write(pl.DataFrame(columns).with_columns(guarded).write_csv().encode())
