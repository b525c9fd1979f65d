"""`bagwood outliers`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.files import close_rows, output_option, read_data, write_model, write_rows
from bagwood.cli.methods import configure
from bagwood.cli.options import (
    file_options,
    jobs_option,
    json_option,
    keep_option,
    model_option,
    role_options,
    seed_option,
    set_option,
    trees_option,
)
from bagwood.cli.terminal import INPUT, check_outputs, notice
from bagwood.tables.files.options import FileOptions, Notes, Roles, counted

if TYPE_CHECKING:
    import polars as pl

    from bagwood.tables.files.dataset import Dataset

_TREES = 300


@click.command(epilog="Example: bagwood outliers penguins.csv --keep species --output scores.csv")
@click.argument("data", type=INPUT)
@output_option
@keep_option
@model_option
@click.option(
    "--contamination",
    type=click.FloatRange(0, 0.5, min_open=True),
    metavar="SHARE",
    help="Mark this share of the rows as outliers. By default, those whose scores stand apart.",
)
@role_options(with_target=False)
@trees_option(str(_TREES))
@set_option
@file_options
@seed_option
@jobs_option
@json_option
def outliers(
    data: Path,
    output: Path | None,
    keep: tuple[str, ...],
    model_path: Path | None,
    contamination: float | None,
    roles: Roles,
    trees: int | None,
    settings: dict[str, Any],
    options: FileOptions,
    seed: int,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Score how unlike the rest each row is.

    An isolation forest gives each row, in order, a score from -1 to 0. The lower, the stranger the row.
    """
    check_outputs([output, model_path], data)
    if keep and not data.is_file():
        raise ValueError("--keep reads the data twice, which a pipe does not allow. Save it to a file first.")
    from bagwood.models.isolation.estimator import IsolationForest

    forest = configure(
        IsolationForest(contamination=contamination or "auto"), trees or _TREES, seed, jobs, settings
    )
    dataset = read_data(data, roles, options)
    dataset.attach_to(forest.fit(dataset.features))
    scores = _score_rows(forest, dataset, data, options, keep)
    n_outliers, n_scored = int(scores["outlier"].sum()), dataset.features.height
    write_rows([scores], output, "scores" if as_json else None)
    write_model(forest, model_path)
    found = {"task": "outliers", "rows": scores.height, "outliers": n_outliers, "threshold": forest.offset_}
    close_rows(dataset.to_json() | found, output, as_json)
    if n_left_out := scores.height - n_scored:
        notice(f"Wrote {counted(n_left_out, 'left-out row')} with no score, to line up with the file.")
    notice(
        f"Marked {n_outliers:,} of {counted(n_scored, 'row')} as outliers: those that score "
        f"below {forest.offset_:.3g}. The lower the score, the stranger the row."
        + " To mark a set share, give --contamination."
        * (forest.contamination == "auto")
    )


def _score_rows(
    forest: Any, dataset: "Dataset", path: Path, options: FileOptions, keep: tuple[str, ...]
) -> "pl.DataFrame":
    """A row for each row of the file. Totals and rows of empty cells have no score."""
    import numpy as np
    import polars as pl

    from bagwood.tables.files.read.opening import open_file
    from bagwood.tables.files.with_schema import FileRows
    from bagwood.workflows.predict_file import predict_blocks

    rows, kept = dataset.rows, []
    if path.is_file():
        file = open_file(path, dataclasses.replace(options, keep_totals=True), Notes(), keep_empty=True)
        cells, rows = file.whole()
        kept = [cells[name] for name in file.find_listed(keep)]
    # A row that was left out borrows a neighbour's features, and its answer is then blanked.
    places = np.searchsorted(dataset.rows, rows).clip(max=len(dataset.rows) - 1)
    is_data = pl.Series(dataset.rows[places] == rows)
    scores = pl.concat(predict_blocks(forest, [FileRows(dataset.features[places], None, kept)]))
    return scores.with_columns(pl.when(is_data).then(pl.col(name)) for name in ("score", "outlier"))
