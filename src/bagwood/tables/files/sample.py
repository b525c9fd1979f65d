"""Read only some of a file's columns, as a sample to resample."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.infer.column_types import ColumnTyper
from bagwood.tables.files.infer.missing_codes import warn_of_codes
from bagwood.tables.files.options import FileOptions, Notes, counted, listed, quoted
from bagwood.tables.files.parse.columns import require_single
from bagwood.tables.files.read.data_rows import RowBlock
from bagwood.tables.files.read.named_columns import OpenFile
from bagwood.tables.files.read.opening import FilePaths, name_of, open_file
from bagwood.tables.files.summary_rows.search import without_totals
from bagwood.tables.values import Kind


class FileSample(NamedTuple):
    numbers: pl.DataFrame
    groups: pl.Series | None
    notes: Notes


def read_sample(
    path: FilePaths, columns: Sequence[str], groups: str | None, options: FileOptions
) -> FileSample:
    """Columns of numbers, less totals and the rows that lack one of them or their group."""
    notes = Notes()
    file = open_file(path, options, notes, wanted=columns)
    names = file.find_listed(columns)
    group_name = file.find([groups])[0] if groups else None
    if group_name in names:
        both = argument("columns") + " and " + argument("groups")
        raise ArgumentError(f"Column {quoted(group_name)} is named in both ", both, ".")
    kinds: dict[str, Kind] = dict.fromkeys(names, "number")
    if group_name is not None:
        kinds[group_name] = "category"
    block = file.whole()
    cells, rows = block
    if not len(rows):
        raise ValueError(f"{name_of(path)} has a header but no rows of data.")
    for name in kinds:
        require_single(cells[name])
    if file.format != "parquet" and not options.keep_totals:
        cells, rows = _without_totals(file, block, kinds, options, notes)
    typer = ColumnTyper(file=file, options=options, fixed=kinds, notes=notes)
    typed = typer.type_columns([cells[name] for name in kinds], rows)
    table = pl.DataFrame(typed.columns).drop_nulls()
    if table.is_empty():
        raise ValueError(f"No row has a value in {listed(kinds)}.")
    n_missing = len(rows) - table.height
    if n_missing:
        notes.notices.append(f"Left out {counted(n_missing, 'row')} with a gap in {listed(kinds)}.")
    numbers = pl.DataFrame([table[name] for name in names])
    notes.warnings += warn_of_codes(numbers)
    return FileSample(numbers, None if group_name is None else table[group_name], notes)


def _without_totals(
    file: OpenFile, block: RowBlock, kinds: dict[str, Kind], options: FileOptions, notes: Notes
) -> RowBlock:
    """Totals are found from all the columns, as they are in a fit."""
    # Only numbers are summed, so the order of dates need not be asked for.
    options = dataclasses.replace(options, date_order=options.date_order or "dmy")
    typer = ColumnTyper(file=file, options=options, fixed=kinds, notes=Notes())
    try:
        typed = typer.type_columns(block.cells.get_columns(), block.rows)
    except ValueError:  # A column that was not asked for can be read in two ways.
        typed = typer.type_columns([block.cells[name] for name in kinds], block.rows)
    return without_totals(block, typed.columns, typed.spellings, notes)
