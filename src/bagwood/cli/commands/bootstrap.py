"""`bagwood bootstrap`."""

from pathlib import Path
from typing import Any

import click

import bagwood
from bagwood.cli.options import column_option, file_options, jobs_option, json_option, seed_option
from bagwood.cli.paths import data_argument
from bagwood.cli.terminal import print_json, tell
from bagwood.tables.files.options import FileOptions

STATISTICS = "mean", "median", "sum", "var", "std", "corr"
INTERVALS = "bca", "percentile", "basic", "normal"


@click.command(epilog="Example: bagwood bootstrap penguins.csv --column body_mass_g --statistic median")
@data_argument
@column_option("--column", "A column of numbers. Repeatable; corr takes two.", multiple=True, required=True)
@click.option(
    "--statistic", type=click.Choice(STATISTICS), default="mean", show_default=True, help="What to estimate."
)
@click.option(
    "--resamples",
    "n_resamples",
    type=click.IntRange(2),
    default=9999,
    show_default=True,
    help="How many to draw.",
)
@click.option(
    "--method", type=click.Choice(INTERVALS), default="bca", show_default=True, help="The kind of interval."
)
@click.option(
    "--confidence",
    "confidence_level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The interval's level.",
)
@click.option(
    "--size", type=click.IntRange(1), help="The rows, or groups, in a resample. By default, as in the data."
)
@column_option("--groups", "Rows that share this column's value are drawn together.")
@click.option(
    "--block-length", type=click.IntRange(1), help="For a time series, draw runs of this many rows."
)
@file_options
@seed_option
@jobs_option
@json_option
def bootstrap(
    data: tuple[Path, ...],
    column: tuple[str, ...],
    statistic: str,
    groups: str | None,
    options: FileOptions,
    seed: int,
    jobs: int | None,
    as_json: bool,
    **resampling: Any,
) -> None:
    """Estimate a statistic, with its confidence interval."""
    from bagwood.tables.files.sample import read_sample

    numbers, row_groups, notes = read_sample(data, column, groups, options)
    if statistic == "corr" and numbers.width != 2:
        raise ValueError(
            f"--statistic corr needs --column twice, for 2 different columns, but has {numbers.width}."
        )
    tell(notes.notices, notes.warnings)
    # In JSON, one column's figures are single numbers and not lists.
    sample = numbers.to_series() if as_json and numbers.width == 1 else numbers
    result = bagwood.bootstrap(
        sample, statistic, groups=row_groups, random_state=seed, n_jobs=jobs, **resampling
    )
    if not as_json:
        click.echo(repr(result))
        return
    print_json(
        {
            "columns": numbers.columns,
            "rows": numbers.height,
            "statistic": statistic,
            "notices": notes.notices,
            "estimate": result.estimate,
            "mean": result.mean,
            "bias": result.bias,
            "variance": result.variance,
            "standard_error": result.standard_error,
            "confidence_interval": result.confidence_interval,
            "confidence_level": result.confidence_level,
            "method": result.method,
            "resamples": len(result.distribution),
        }
    )
