"""`bagwood outliers`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.files import read_data, write_model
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
from bagwood.cli.paths import INPUT, check_outputs
from bagwood.cli.rows import close_rows, output_option, write_rows
from bagwood.cli.terminal import notice
from bagwood.tables.files.options import FileOptions, Notes, Roles, counted

if TYPE_CHECKING:
    import polars as pl

    from bagwood.models.isolation.estimator import IsolationForest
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
    from bagwood.workflows.training_file import set_reading

    forest = IsolationForest(contamination=contamination or "auto")
    configure(forest, trees or _TREES, seed, jobs, settings)
    dataset = read_data(data, roles, options)
    forest.fit(dataset.features)
    set_reading(forest, dataset.reading)
    scores = _score_rows(forest, dataset, data, options, keep)
    n_outliers = int(scores["outlier"].sum())
    write_rows([scores], output, "scores" if as_json else None)
    write_model(forest, model_path)
    result = {"task": "outliers", "rows": scores.height, "outliers": n_outliers, "threshold": forest.offset_}
    close_rows(dataset.to_json() | result, output, as_json)
    n_scored = dataset.features.height
    n_unscored = scores.height - n_scored
    if n_unscored:
        notice(f"Wrote {counted(n_unscored, 'left-out row')} with no score, to line up with the file.")
    advice = " To mark a set share, give --contamination." if forest.contamination == "auto" else ""
    notice(
        f"Marked {n_outliers:,} of {counted(n_scored, 'row')} as outliers: those that score "
        f"below {forest.offset_:.3g}. The lower the score, the stranger the row.{advice}"
    )


def _score_rows(
    forest: "IsolationForest", dataset: "Dataset", path: Path, options: FileOptions, keep: tuple[str, ...]
) -> "pl.DataFrame":
    """A row for each row of the file. Totals and rows of empty cells have no score."""
    import numpy as np
    import polars as pl

    from bagwood.tables.files.read.opening import open_file
    from bagwood.tables.files.with_schema import FileRows
    from bagwood.workflows.predict_file import Extras, predict_blocks

    rows = dataset.rows
    kept = []
    if path.is_file():  # A pipe cannot be read again.
        file = open_file(path, dataclasses.replace(options, keep_totals=True), Notes(), keep_empty=True)
        cells, rows = file.whole()
        kept = [cells[name] for name in file.find_listed(keep)]
    # A row that was left out borrows a neighbour's features, and its score is then blanked.
    places = np.searchsorted(dataset.rows, rows).clip(max=len(dataset.rows) - 1)
    is_data = pl.Series(dataset.rows[places] == rows)
    scores = pl.concat(
        predict_blocks(forest, [FileRows(features=dataset.features[places], kept=kept)], Extras())
    )
    return scores.with_columns(pl.when(is_data).then(pl.col(name)) for name in ("score", "outlier"))
