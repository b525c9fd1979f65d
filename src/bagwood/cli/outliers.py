"""`bagwood outliers`."""

from collections.abc import Iterable, Iterator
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
from bagwood.tables.files.options import FileOptions, Roles, counted

if TYPE_CHECKING:
    import polars as pl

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
    from bagwood.analysis.predictions import predict_blocks
    from bagwood.models.isolation_forest import IsolationForest
    from bagwood.tables.files.later import LaterFile, Rows

    forest = configure(
        IsolationForest(contamination=contamination or "auto"), trees or _TREES, seed, jobs, settings
    )
    dataset = read_data(data, roles, options)
    dataset.attach_to(forest.fit(dataset.features))
    rows = LaterFile(data, forest, options, keep=keep) if keep else [Rows(dataset.features, None, [])]
    counts: list[int] = []
    write_rows(_counting(predict_blocks(forest, rows), counts), output, "scores" if as_json else None)
    write_model(forest, model_path)
    close_rows(
        dataset.to_json() | {"task": "outliers", "outliers": sum(counts), "threshold": forest.offset_},
        output,
        as_json,
    )
    notice(
        f"Marked {sum(counts):,} of {counted(dataset.features.height, 'row')} as outliers: those that score "
        f"below {forest.offset_:.3g}. The lower the score, the stranger the row."
        + " To mark a set share, give --contamination."
        * (forest.contamination == "auto")
    )


def _counting(blocks: Iterable["pl.DataFrame"], counts: list[int]) -> Iterator["pl.DataFrame"]:
    for block in blocks:
        counts.append(int(block["outlier"].sum()))
        yield block
