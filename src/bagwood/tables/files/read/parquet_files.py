"""Take a Parquet file's rows in blocks, in the file's own types."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from bagwood.tables.files.options import Notes, listed
from bagwood.tables.files.read.data_rows import RowBlock

# The years 1 to 9999, less a day for time zones, in seconds from 1970. Python's dates hold no others.
_EARLIEST = -62_135_510_400
_LATEST = 253_402_214_400
_SECONDS_IN_A_DAY = 86_400
_TICKS_IN_A_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_FEWEST_ROWS_IN_A_BLOCK = 256


def parquet_blocks(table: pl.LazyFrame, names: list[str], notes: Notes, size: int) -> Iterator[RowBlock]:
    """Blocks of about `size` cells. -1 is the whole file. A file with no rows gives one empty block."""
    n_rows = table.select(pl.len()).collect().item()
    step = max(_FEWEST_ROWS_IN_A_BLOCK, size // len(names)) if size > 0 else n_rows + 1
    out_of_range: list[str] = []  # the columns that lost times
    for start in range(0, max(1, n_rows), step):
        cells = table.slice(start, step).collect()
        if cells.height < min(step, n_rows - start):
            raise ValueError(f"it is damaged: it declares {n_rows:,} rows, but has {start + cells.height:,}.")
        cells.columns = names
        temporal = [name for name, dtype in zip(names, cells.dtypes, strict=True) if dtype.is_temporal()]
        for name in temporal:
            is_beyond = _is_beyond_the_calendar(cells[name])
            if is_beyond.any():
                cells = cells.with_columns(pl.when(~is_beyond).then(cells[name]).alias(name))
                out_of_range.append(name)
        yield RowBlock(cells, np.arange(start + 1, start + 1 + cells.height))
    if out_of_range:
        columns = listed(dict.fromkeys(out_of_range))
        notes.warnings.append(f"Times beyond the years 1 to 9999 became missing in {columns}.")


def _is_beyond_the_calendar(times: pl.Series) -> pl.Series:
    """Databases write 'never' and 'always' as the largest and smallest numbers that they have."""
    ticks = times.to_physical().cast(pl.Float64)
    if times.dtype == pl.Date:
        return ~(ticks * _SECONDS_IN_A_DAY).is_between(_EARLIEST - _SECONDS_IN_A_DAY, _LATEST)
    if times.dtype == pl.Time:
        return ~(ticks / _TICKS_IN_A_SECOND["ns"]).is_between(0, _SECONDS_IN_A_DAY, closed="left")
    has_zone = getattr(times.dtype, "time_zone", None) is not None
    margin = 0 if has_zone else _SECONDS_IN_A_DAY
    seconds = ticks / _TICKS_IN_A_SECOND[getattr(times.dtype, "time_unit", "us")]
    return ~seconds.is_between(_EARLIEST - margin, _LATEST + margin, closed="left")
