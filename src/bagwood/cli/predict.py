"""`bagwood predict`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bagwood.cli.options import column_option, file_options, jobs_option, json_option
from bagwood.cli.terminal import INPUT, OUTPUT, as_json_text, check_output, notice, tell
from bagwood.runtime.writing import replacing
from bagwood.tables.files.options import FileOptions, counted

if TYPE_CHECKING:
    import polars as pl

_PARQUET = (".parquet", ".pq")
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".tsv", ".gz", ".zip", ".json")


@click.command(epilog="Example: bagwood predict penguins.bagwood new.csv --keep id --output predictions.csv")
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.argument("data", type=INPUT)
@click.option("--output", type=OUTPUT, help="Write to this CSV or .parquet file, and not to standard output.")
@column_option("--keep", "Copy a column to the output. Repeatable.", multiple=True)
@file_options
@jobs_option
@json_option
def predict(
    model_path: Path,
    data: Path,
    output: Path | None,
    keep: tuple[str, ...],
    options: FileOptions,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Write a prediction for each row of a file, in order, with the classes' probabilities."""
    check_output(output, model_path, data)
    if output and output.suffix.lower() in _NOT_WRITTEN:
        raise ValueError(f"Predictions are not written as {output.suffix}. End --output in .csv or .parquet.")
    from bagwood.formats.model_file import load
    from bagwood.tables.files.later import LaterFile
    from bagwood.tables.files.predictions import predict_blocks
    from bagwood.tables.files.writing import write_csv, write_json_rows

    model = load(model_path)
    model._require_one_output("bagwood predict")
    if "n_jobs" in model.get_params(deep=False):
        model.set_params(n_jobs=jobs)
    later = LaterFile(data, model, options, keep=keep)
    blocks = predict_blocks(model, later)
    if output:
        _write_file(blocks, output)
    elif as_json:
        write_json_rows(blocks, sys.stdout.buffer, b'{"predictions": ')
    else:
        write_csv(blocks, sys.stdout.buffer, to_terminal=sys.stdout.isatty())
    sys.stdout.buffer.flush()
    tell(later.notes.notices, later.notes.warnings)
    if output:
        notice(f"Wrote {counted(later.n_rows, 'row')} to {output}.")
    if as_json:
        summary = as_json_text({"rows": later.n_rows, "unseen": later.unseen, "notices": later.notes.notices})
        click.echo(summary if output else ", " + summary.removeprefix("{"))


def _write_file(blocks: Iterable["pl.DataFrame"], output: Path) -> None:
    from bagwood.tables.files.writing import write_csv, write_parquet

    with replacing(output) as file:
        if output.suffix.lower() in _PARQUET:
            write_parquet(blocks, file)
        else:
            write_csv(blocks, file)
