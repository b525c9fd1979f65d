"""Read several files or sheets that have the same columns as one table."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.options import Notes, listed
from bagwood.tables.files.read.data_rows import RowBlock
from bagwood.tables.files.read.named_columns import OpenFile, name_keys

_PARTS_LISTED = 12


class TablePart(NamedTuple):
    title: str  # of a file or a sheet, for a message
    file: OpenFile


def join_parts(parts: list[TablePart], notes: Notes) -> OpenFile:
    """The columns have the names and the order of the first part's. The rows are numbered through all."""
    first = parts[0]
    if len(parts) == 1:
        return first.file
    for part in parts[1:]:
        _require_alike(first, part)
    columns = [_match_columns(first, part) for part in parts]
    # Numbers in text need more care than a workbook's, so that is the format if there is any.
    model = next((part.file for part in parts if part.file.format == "text"), first.file)
    return dataclasses.replace(
        model,
        names=first.file.names,
        blocks=_joined_blocks(parts, columns, notes),
        unnamed=first.file.unnamed,
        aliases=first.file.aliases,
        sheet=None,
    )


def _require_alike(first: TablePart, other: TablePart) -> None:
    """A column is converted as a whole, so its cells must be written in one way."""
    both = f"{first.title} and {other.title} cannot be read as one table, since only one"
    if (first.file.format == "parquet") != (other.file.format == "parquet"):
        raise ValueError(f"{both} is Parquet. Save them in the same format.")
    if (first.file.separator == ";") != (other.file.separator == ";"):
        raise ValueError(f"{both} has semicolons, and so may write numbers in another way. Save them alike.")


def _match_columns(first: TablePart, part: TablePart) -> dict[str, str]:
    """By the first part's name, the part's own."""
    wanted, found = first.file, part.file
    if wanted.names == found.names:
        return {name: name for name in wanted.names}
    by_key = dict(zip(name_keys(found.names), found.names, strict=True))
    keys = zip(wanted.names, name_keys(wanted.names), strict=True)
    own_names = {name: by_key[key] for name, key in keys if key in by_key}
    own_names |= {name: name for name in set(wanted.names).intersection(found.names)}
    matched = set(own_names.values())
    lacking = [name for name in wanted.names if name not in own_names]
    extra = [name for name in found.names if name not in matched]
    if lacking or extra:
        differences = [f"lacks {listed(lacking)}"] * bool(lacking) + [f"also has {listed(extra)}"] * bool(
            extra
        )
        advice = " Choose the sheets with " + argument("sheet") + "." if found.format == "workbook" else ""
        raise ArgumentError(
            f"To be read as one table, all must have the same columns. Beside {first.title}, {part.title} "
            f"{', and '.join(differences)}.",
            advice,
        )
    return own_names


def _joined_blocks(parts: list[TablePart], columns: list[dict[str, str]], notes: Notes) -> Iterator[RowBlock]:
    rows_before = 0
    counts = []
    for part, own_names in zip(parts, columns, strict=True):
        n_rows = last_row = 0
        for cells, rows in part.file.blocks:
            n_rows += len(rows)
            last_row = int(rows[-1]) if len(rows) else last_row
            yield RowBlock(
                pl.DataFrame({name: cells[own] for name, own in own_names.items()}), rows + rows_before
            )
        numbering = f", whose row 1 counts as row {rows_before + 1:,}" if rows_before else ""
        counts.append(f"{n_rows:,} of {part.title}{numbering}")
        rows_before += last_row
    more = f"; and those of {len(parts) - _PARTS_LISTED:,} more" if len(parts) > _PARTS_LISTED else ""
    notes.notices.append(f"Read these rows as one table: {'; '.join(counts[:_PARTS_LISTED])}{more}.")
