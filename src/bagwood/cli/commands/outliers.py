"""`bagwood outliers`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.files import read_data, write_model
from bagwood.cli.methods import configure
from bagwood.cli.options import (
    explain_option,
    file_options,
    jobs_option,
    json_option,
    keep_all_option,
    keep_option,
    model_option,
    role_options,
    seed_option,
    set_option,
    trees_option,
)
from bagwood.cli.paths import check_outputs, data_argument
from bagwood.cli.rows import close_rows, is_workbook, output_option, write_rows
from bagwood.cli.terminal import notice
from bagwood.tables.files.options import FileOptions, Notes, Roles, counted

if TYPE_CHECKING:
    import polars as pl

    from bagwood.models.isolation.estimator import IsolationForest
    from bagwood.tables.files.dataset import Dataset
    from bagwood.tables.files.read.named_columns import OpenFile
    from bagwood.workflows.predict_file import Extras

_TREES = 300


@click.command(epilog="Example: bagwood outliers penguins.csv --keep species --output scores.csv")
@data_argument
@output_option
@keep_option
@keep_all_option
@explain_option
@click.option("--sort", is_flag=True, help="Put the strangest row first.")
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
    data: tuple[Path, ...],
    output: Path | None,
    keep: tuple[str, ...],
    keep_all: bool,
    explain: int | None,
    sort: bool,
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
    check_outputs([output, model_path], *data)
    can_read_again = all(path.is_file() for path in data)
    if (keep or keep_all) and not can_read_again:
        raise ValueError("--keep reads the data twice, which a pipe does not allow. Save it to a file first.")
    from bagwood.models.isolation.estimator import IsolationForest
    from bagwood.tables.files.read.opening import open_file
    from bagwood.workflows.predict_file import Extras, sort_blocks
    from bagwood.workflows.training_file import set_reading
    from bagwood.workflows.workbook_values import WorkbookValues

    forest = IsolationForest(contamination=contamination or "auto")
    configure(forest, trees or _TREES, seed, jobs, settings)
    dataset = read_data(data, roles, options)
    if is_workbook(output):
        from bagwood.tables.files.write_workbook import check_row_count

        check_row_count(dataset.features.height)
    forest.fit(dataset.features)
    set_reading(forest, dataset.reading)
    file = None
    kept = []
    if can_read_again:
        file = open_file(data, dataclasses.replace(options, keep_totals=True), Notes(), keep_empty=True)
        kept = file.names if keep_all else file.find_listed(keep)
    scores = _score_rows(forest, dataset, file, kept, Extras(n_reasons=explain, renames_kept=keep_all))
    n_outliers = int(scores["outlier"].sum())
    blocks = sort_blocks([scores], "score", descending=False) if sort else [scores]
    values = WorkbookValues(
        schema=forest.schema_,
        spellings=lambda: dataset.reading.spellings,
        n_copied=len(kept),
        file=file,
        options=options,
    )
    write_rows(blocks, output, "scores" if as_json else None, values)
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
    forest: "IsolationForest",
    dataset: "Dataset",
    file: "OpenFile | None",
    kept_names: list[str],
    extras: "Extras",
) -> "pl.DataFrame":
    """A row for each row of the file, if it can be read again. Totals and empty rows have no score."""
    import numpy as np
    import polars as pl

    from bagwood.tables.files.with_schema import FileRows
    from bagwood.workflows.predict_file import predict_blocks

    cells, rows = file.whole() if file else (pl.DataFrame(), dataset.rows)
    # A row that was left out borrows a neighbour's features, and its answers are then blanked.
    places = np.searchsorted(dataset.rows, rows).clip(max=len(dataset.rows) - 1)
    is_data = pl.Series(dataset.rows[places] == rows)
    block = FileRows(features=dataset.features[places], kept=[cells[name] for name in kept_names])
    scores = pl.concat(predict_blocks(forest, [block], extras))
    answers = scores.columns[len(kept_names) :]
    return scores.with_columns(pl.when(is_data).then(pl.col(name)) for name in answers)
