"""A sample of the rows of every Parquet file in a folder."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import dask
import numpy as np
import polars as pl
from distributed import Client

from bagwood.distributed.partitions import naming_errors
from bagwood.distributed.schema import common_kind, require_same_columns
from bagwood.tables.files.infer.drop_columns import STORED_INDEXES
from bagwood.tables.files.options import FileOptions, Notes, quoted
from bagwood.tables.files.parse.columns import is_single
from bagwood.tables.files.read.opening import open_file

_CELLS_IN_THE_SAMPLE = 2_000_000
_MIN_ROWS_IN_THE_SAMPLE = 2000
# A target with more values than this is not taken for numbered classes.
_MAX_DISTINCT_TARGETS = 101
_SPANS_OF_TIME: dict[Any, str] = {pl.Duration: "duration", pl.Time: "time of day"}


class ParquetSample(NamedTuple):
    table: pl.DataFrame
    # Of all the rows that it was drawn from:
    n_rows: int
    n_without_target: int


def sample_files(files: dict[str, Path], target: str, client: Client) -> ParquetSample:
    tasks = [dask.delayed(_sample_file)(path, name, target, len(files)) for name, path in files.items()]
    samples = client.compute(tasks, sync=True)
    return ParquetSample(
        table=_join_tables({name: sample.table for name, sample in zip(files, samples, strict=True)}),
        n_rows=sum(sample.n_rows for sample in samples),
        n_without_target=sum(sample.n_without_target for sample in samples),
    )


def _sample_file(path: Path, name: str, target: str, n_files: int) -> ParquetSample:
    if not path.is_file():
        raise FileNotFoundError(
            f"A worker cannot find {path}. Every worker must see the folder at that path."
        )
    if any(part.startswith(f"{target}=") for part in name.split("/")[:-1]):
        raise ValueError(
            f"The target {quoted(target)} is in the names of folders, as in {name}, and those are not read "
            "as columns. Write the table without partitioning it by the target."
        )
    with naming_errors(name):
        file = open_file(path, FileOptions(), Notes())
        [target] = file.find([target])
        cells = file.whole().cells
    n_rows = cells.height
    cells = cells.drop(name for name in cells.columns if name.startswith(STORED_INDEXES)).drop_nulls(target)
    cells = cells.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    n_wanted = math.ceil(max(_CELLS_IN_THE_SAMPLE // cells.width, _MIN_ROWS_IN_THE_SAMPLE) / n_files)
    return ParquetSample(_sample_rows(cells, target, n_wanted), n_rows, n_rows - cells.height)


def _sample_rows(cells: pl.DataFrame, target: str, n_wanted: int) -> pl.DataFrame:
    """Random rows, and those with each column's extremes, its first missing value and each class."""
    rows = set(np.random.default_rng(0).permutation(cells.height)[:n_wanted].tolist())
    for column in cells:
        if is_single(column.dtype) and column.null_count() < len(column):
            rows |= {column.arg_min(), column.arg_max(), *column.is_null().arg_true()[:1]}
    if is_single(cells[target].dtype):
        rows |= set(cells[target].arg_unique()[:_MAX_DISTINCT_TARGETS])
    return cells[np.array(sorted(rows - {None}), np.intp)]


def _kind(column: pl.Series) -> str | None:
    """As a message names it. None for a column with no values."""
    if column.null_count() == len(column):
        return None
    dtype = column.dtype
    if dtype.is_temporal():
        zone = dtype.time_zone if isinstance(dtype, pl.Datetime) else None
        return _SPANS_OF_TIME.get(dtype.base_type(), f"time in {zone}" if zone else "time with no zone")
    return "number" if dtype.is_numeric() or dtype == pl.Boolean else "text"


def _join_tables(tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    require_same_columns({name: table.columns for name, table in tables.items()})
    columns = next(iter(tables.values())).columns
    for column in columns:
        kinds = {name: _kind(table[column]) for name, table in tables.items()}
        common_kind(f"Column {quoted(column)}", kinds)
    # A file may give any type to a column that it has no values for.
    typed = (
        table.select(
            name if _kind(table[name]) else pl.repeat(None, table.height).alias(name) for name in columns
        )
        for table in tables.values()
    )
    # Signed and unsigned numbers join as 128-bit ones, which NumPy lacks.
    return pl.concat(typed, how="vertical_relaxed").cast({pl.Int128: pl.Float64})
