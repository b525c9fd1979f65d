"""Write the rows of `predict` and `outliers`: to a file, as CSV to standard output, or inside `--json`."""

import itertools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import click

from bagwood.cli.paths import OUTPUT
from bagwood.cli.terminal import as_json_text, notice
from bagwood.runtime.atomic_write import replacing
from bagwood.tables.files.options import FileOptions, counted

if TYPE_CHECKING:
    import polars as pl

    from bagwood.tables.files.read.named_columns import OpenFile

_PARQUET_SUFFIXES = (".parquet", ".pq")
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsm", ".xlsb", ".ods", ".tsv", ".gz", ".zip", ".json")


class Copied(NamedTuple):
    """The leading columns of the output, which are as the input file has them."""

    n_columns: int
    file: "OpenFile | None"
    options: FileOptions


def _check_suffix(context: click.Context, option: click.Parameter, output: Path | None) -> Path | None:
    if output and output.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise ValueError(f"Rows are not written as {output.suffix}. End --output in .csv, .xlsx or .parquet.")
    return output


output_option = click.option(
    "--output",
    type=OUTPUT,
    callback=_check_suffix,
    help="Write to this CSV, .xlsx or .parquet file, and not to standard output.",
)


def is_workbook(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".xlsx"


def is_read_by_people(output: Path | None, as_json: bool) -> bool:
    """CSV and workbooks are. Parquet and JSON are for programs, and stay exact."""
    return output.suffix.lower() not in _PARQUET_SUFFIXES if output else not as_json


def write_rows(
    blocks: Iterable["pl.DataFrame"], output: Path | None, json_key: str | None, copied: Copied
) -> None:
    """With a `json_key` and no `output`, the rows open a JSON object, which `close_rows` ends."""
    from bagwood.tables.files.write import write_csv, write_json_rows, write_marked_csv, write_parquet

    if output:
        with replacing(output) as file:
            if is_workbook(output):
                _write_workbook(blocks, file, copied)
            elif output.suffix.lower() in _PARQUET_SUFFIXES:
                write_parquet(blocks, file)
            elif output.exists() and not output.is_file():  # Such as /dev/stdout, which gets no mark.
                write_csv(blocks, file)
            else:
                write_marked_csv(blocks, file)
    elif json_key:
        write_json_rows(blocks, sys.stdout.buffer, f'{{"{json_key}": '.encode())
    else:
        write_csv(blocks, sys.stdout.buffer, to_terminal=sys.stdout.isatty())
    sys.stdout.buffer.flush()


def _write_workbook(blocks: Iterable["pl.DataFrame"], file: IO[bytes], copied: Copied) -> None:
    from bagwood.tables.files.write_workbook import Parser, parse_plain, parser_of_copies, write_workbook

    blocks = iter(blocks)
    first = next(blocks)
    parsers: dict[int, Parser] = {
        place: parse_plain for place, name in enumerate(first.columns) if name.startswith("value_")
    }
    if copied.file is not None:
        parsers |= dict.fromkeys(range(copied.n_columns), parser_of_copies(copied.file, copied.options))
    write_workbook(itertools.chain([first], blocks), file, parsers)


def close_rows(summary: dict[str, Any], output: Path | None, as_json: bool) -> None:
    if output:
        notice(f"Wrote {counted(summary['rows'], 'row')} to {output}.")
    if as_json:
        text = as_json_text(summary)
        # Without an output file, the object is already open.
        click.echo(text if output else ", " + text.removeprefix("{"))
