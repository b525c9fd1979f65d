"""Read several files or sheets that have the same columns as one table."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.options import FileOptions, Notes, listed, quoted
from bagwood.tables.files.read.data_rows import RowBlock
from bagwood.tables.files.read.named_columns import OpenFile, name_keys

_PARTS_LISTED = 12
# A sign, a currency or a unit may stand around either.
DECIMAL_COMMA = r"^[^\d,]{0,5}\d[\d. ]*,(\d{1,2}|\d{4,})[^\d,]{0,5}$"
_DECIMALS_OR_THOUSANDS = r"^[^\d.,]{0,5}[1-9]\d{0,2}[.,]\d{3}[^\d.,]{0,5}$"


class TablePart(NamedTuple):
    title: str  # of a file or a sheet, for a message
    file: OpenFile

    def with_blocks(self, blocks: Iterator[RowBlock]) -> "TablePart":
        return TablePart(self.title, dataclasses.replace(self.file, blocks=blocks))


def join_parts(parts: list[TablePart], options: FileOptions, notes: Notes) -> OpenFile:
    """The columns have the names and the order of the first part's. The rows are numbered through all."""
    first = parts[0]
    if len(parts) == 1:
        return first.file
    for part in parts[1:]:
        _require_alike(first, part)
    columns = [_match_columns(first, part) for part in parts]
    if first.file.format == "parquet":
        parts = _in_common_types(parts, columns)
    elif first.file.separator != ";" and (not options.decimal or any(part.file.sheet for part in parts)):
        parts = _watching_decimal_marks(parts)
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
    exact = set(wanted.names).intersection(found.names)
    others = [name for name in found.names if name not in exact]
    by_key = dict(zip(name_keys(others), others, strict=True))
    own_names = {}
    for name, key in zip(wanted.names, name_keys(wanted.names), strict=True):
        if name in exact or key in by_key:
            own_names[name] = name if name in exact else by_key.pop(key)
    matched = set(own_names.values())
    unmatched = {
        "lacks": [name for name in wanted.names if name not in own_names],
        "also has": [name for name in found.names if name not in matched],
    }
    differences = [f"{verb} {listed(names)}" for verb, names in unmatched.items() if names]
    if differences:
        advice = " Choose the sheets with " + argument("sheet") + "." if found.format == "workbook" else ""
        raise ArgumentError(
            f"To be read as one table, all must have the same columns. Beside {first.title}, {part.title} "
            f"{', and '.join(differences)}.",
            advice,
        )
    return own_names


def _in_common_types(parts: list[TablePart], columns: list[dict[str, str]]) -> list[TablePart]:
    """Parquet files may differ in a column's width, or hold whole numbers where others hold fractions."""
    common: dict[str, pl.DataType] = {}
    for part, own_names in zip(parts, columns, strict=True):
        for name, own in own_names.items():
            so_far, dtype = common.get(name, pl.Null()), part.file.dtypes[own]
            if pl.Null not in (so_far, dtype) and _family(so_far) != _family(dtype):
                raise ValueError(
                    f"Column {quoted(name)} holds {so_far} in the files before {part.title}, but {dtype} in "
                    "that one, so they cannot be read as one table."
                )
            both = [pl.DataFrame(schema={"x": one}) for one in (so_far, dtype)]
            is_text = so_far != dtype and _family(dtype) == "text" and so_far != pl.Null
            common[name] = pl.String() if is_text else pl.concat(both, how="vertical_relaxed").dtypes[0]

    def cast_blocks(part: TablePart, own_names: dict[str, str]) -> Iterator[RowBlock]:
        for cells, rows in part.file.blocks:
            cast = [_cast_exactly(cells[own], common[name], part.title) for name, own in own_names.items()]
            yield RowBlock(pl.DataFrame(cast), rows)

    return [part.with_blocks(cast_blocks(part, own)) for part, own in zip(parts, columns, strict=True)]


def _family(dtype: pl.DataType) -> object:
    """Types of one family can be converted to the widest."""
    if dtype.is_numeric():
        return "number"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    return ("time", dtype.time_zone) if isinstance(dtype, pl.Datetime) else dtype


def _cast_exactly(column: pl.Series, dtype: pl.DataType, title: str) -> pl.Series:
    cast = column.cast(dtype)
    if column.dtype.is_integer() and not cast.cast(column.dtype, strict=False).equals(column):
        raise ValueError(
            f"Column {quoted(column.name)} of {title} has whole numbers that the other files' {dtype} cannot "
            "hold exactly. Save the files with one type."
        )
    return cast


def _watching_decimal_marks(parts: list[TablePart]) -> list[TablePart]:
    """One part's decimal commas would make another's 1.125 a thousand times as large."""
    commas: dict[str, str] = {}  # by a part's title, a cell
    unclear: dict[str, str] = {}

    def watched_blocks(part: TablePart) -> Iterator[RowBlock]:
        for block in part.file.blocks:
            for examples, pattern in (commas, DECIMAL_COMMA), (unclear, _DECIMALS_OR_THOUSANDS):
                if part.title not in examples and (cell := _first_match(block.cells, pattern)):
                    examples[part.title] = cell
            yield block
        in_doubt = [title for title in unclear if title not in commas]
        if commas and in_doubt:
            title, cell = next(iter(commas.items()))
            raise ValueError(
                f"{title} has decimal commas, as in {quoted(cell)}, so {quoted(unclear[in_doubt[0]])} in "
                f"{in_doubt[0]} could be read in two ways. Save them with the same decimal mark."
            )

    return [part.with_blocks(watched_blocks(part)) for part in parts]


def _first_match(cells: pl.DataFrame, pattern: str) -> str | None:
    matches = (column.filter(column.str.contains(pattern)) for column in cells)
    return next((found[0] for found in matches if len(found)), None)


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
