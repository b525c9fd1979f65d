"""Write the rows of `predict` and `outliers`: to a file, as CSV to standard output, or inside `--json`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.paths import OUTPUT
from bagwood.cli.terminal import as_json_text, notice
from bagwood.runtime.atomic_write import replacing
from bagwood.tables.files.options import counted

if TYPE_CHECKING:
    import polars as pl

    from bagwood.tables.files.write_workbook import ValueFinder

_PARQUET_SUFFIXES = (".parquet", ".pq")
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsm", ".xlsb", ".ods", ".tsv", ".gz", ".zip", ".json")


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
    blocks: Iterable["pl.DataFrame"], output: Path | None, json_key: str | None, find_values: "ValueFinder"
) -> None:
    """With a `json_key` and no `output`, the rows open a JSON object, which `close_rows` ends."""
    from bagwood.tables.files.write import write_csv, write_json_rows, write_marked_csv, write_parquet

    if output:
        with replacing(output) as file:
            if is_workbook(output):
                from bagwood.tables.files.write_workbook import write_workbook  # Others need not wait.

                write_workbook(blocks, file, find_values)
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


def close_rows(summary: dict[str, Any], output: Path | None, as_json: bool) -> None:
    if output:
        notice(f"Wrote {counted(summary['rows'], 'row')} to {output}.")
    if as_json:
        text = as_json_text(summary)
        # Without an output file, the object is already open.
        click.echo(text if output else ", " + text.removeprefix("{"))
