"""How the commands open and write models, pages and rows."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.terminal import (
    OUTPUT,
    as_json_text,
    command_line,
    notice,
    shows_progress,
    tell,
    warnings_so_far,
)
from bagwood.runtime.atomic_write import replacing
from bagwood.tables.files.options import FileOptions, Roles, counted

if TYPE_CHECKING:
    import polars as pl

    from bagwood.tables.files.dataset import Dataset

_PARQUET = (".parquet", ".pq")
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".tsv", ".gz", ".zip", ".json")
_TABLES = (".csv", ".tsv", ".gz", ".xlsx", ".xls", *_PARQUET)


def _check_ending(context: click.Context, option: click.Parameter, output: Path | None) -> Path | None:
    if output and output.suffix.lower() in _NOT_WRITTEN:
        raise ValueError(f"Rows are not written as {output.suffix}. End --output in .csv or .parquet.")
    return output


output_option = click.option(
    "--output",
    type=OUTPUT,
    callback=_check_ending,
    help="Write to this CSV or .parquet file, and not to standard output.",
)


def read_data(path: Path, roles: Roles, options: FileOptions) -> "Dataset":
    """Read a training file, and say what was decided."""
    from bagwood.tables.files.dataset import read_dataset

    if shows_progress():
        from bagwood.cli.first_run import announce_compiling

        announce_compiling()
    dataset = read_dataset(path, roles, options)
    tell([*dataset.notices, *dataset.list_classes()], dataset.warnings)
    return dataset


def load_model(path: Path) -> Any:
    from bagwood.formats.model_file import load

    try:
        return load(path)
    except ValueError as error:
        if path.suffix.lower() in _TABLES:
            raise ValueError(
                f"{path} is not a bagwood model file. Give the model first, as fit --model saved it."
            ) from error
        raise


def open_model(path: Path, jobs: int | None) -> Any:
    """A saved model, ready to predict."""
    model = load_model(path)
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which predicts nothing.")
    model._require_one_output(f"bagwood {click.get_current_context().info_name}")
    return model.set_params(n_jobs=jobs)


def write_model(model: Any, path: Path | None) -> None:
    """This run's threads and progress bar are no part of the model."""
    if path:
        from bagwood.formats.model_file import save

        quiet = {"verbose": 0} if hasattr(model, "verbose") else {}
        jobs = model.n_jobs
        save(model.set_params(n_jobs=None, **quiet), path)
        model.set_params(n_jobs=jobs)
        notice(f"Saved the model to {path}.")


def account_of_run(dataset: "Dataset") -> dict[str, Any]:
    """What every page tells of how it came about."""
    return {
        "dropped": dataset.dropped,
        "notices": dataset.notices,
        "warnings": warnings_so_far(),
        "command": command_line(),
    }


def write_page(page: str | None, path: Path | None) -> None:
    if page and path:
        from bagwood.report import pages

        pages.write_page(page, path)
        notice(f"Wrote the report to {path}.")


def write_rows(blocks: Iterable["pl.DataFrame"], output: Path | None, json_key: str | None) -> None:
    """To a file, to standard output as CSV, or as the first key of an object that `close_rows` ends."""
    from bagwood.tables.files.write import write_csv, write_json_rows, write_parquet

    if output:
        with replacing(output) as file:
            (write_parquet if output.suffix.lower() in _PARQUET else write_csv)(blocks, file)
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
        click.echo(text if output else ", " + text.removeprefix("{"))
