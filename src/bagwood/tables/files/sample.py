"""Read only some of a file's columns, as a sample to resample."""

import dataclasses
import os
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from bagwood.tables.files.infer.column_types import Guesser
from bagwood.tables.files.infer.drop_columns import warn_of_codes
from bagwood.tables.files.options import FileOptions, Notes, counted, listed
from bagwood.tables.files.parse.columns import require_single
from bagwood.tables.files.read.data_rows import RowBlock
from bagwood.tables.files.read.opening import FilePath, OpenFile, open_file
from bagwood.tables.files.summary_rows.search import without_totals
from bagwood.tables.values import Kind


class FileSample(NamedTuple):
    numbers: pl.DataFrame
    groups: pl.Series | None
    notes: Notes


def read_sample(
    path: FilePath, columns: Sequence[str], groups: str | None, options: FileOptions
) -> FileSample:
    """Columns of numbers, less totals and the rows that lack one of them or their group."""
    notes = Notes()
    file = open_file(path, options, notes, wanted=columns)
    names, group_names = file.find_listed(columns), file.find([groups] if groups else [])
    if set(names) & set(group_names):
        raise ValueError(f"Column {listed(group_names)} is named in both --column and --groups.")
    kinds: dict[str, Kind] = {name: "number" if name in names else "category" for name in names + group_names}
    cells, rows = block = file.whole()
    if not len(rows):
        raise ValueError(f"{os.fspath(path)} has a header but no rows of data.")
    for name in kinds:
        require_single(cells[name])
    if file.format != "parquet" and not options.keep_totals:
        cells, rows = _without_totals(file, block, kinds, options, notes)
    typed = Guesser(file, options, kinds, notes).type_columns([cells[name] for name in kinds], rows)
    table = pl.DataFrame(typed.columns).drop_nulls()
    if table.is_empty():
        raise ValueError(f"No row has a value in {listed(kinds)}.")
    if n_gaps := len(rows) - table.height:
        notes.notices.append(f"Left out {counted(n_gaps, 'row')} with a gap in {listed(kinds)}.")
    numbers = pl.DataFrame([table[name] for name in names])
    notes.warnings += warn_of_codes(numbers)
    return FileSample(numbers, table[group_names[0]] if groups else None, notes)


def _without_totals(
    file: OpenFile, block: RowBlock, kinds: dict[str, Kind], options: FileOptions, notes: Notes
) -> RowBlock:
    """All the columns have a say in which rows are totals, as they do in a fit."""
    # Only numbers are summed, so the order of dates need not be asked for.
    options = dataclasses.replace(options, date_order=options.date_order or "dmy")
    guesser = Guesser(file, options, kinds, Notes())
    try:
        typed = guesser.type_columns(block.cells.get_columns(), block.rows)
    except ValueError:  # A column that was not asked for can be read in two ways.
        typed = guesser.type_columns([block.cells[name] for name in kinds], block.rows)
    return without_totals(block, typed.columns, typed.spellings, notes)
