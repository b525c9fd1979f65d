"""`bagwood fit`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.options import (
    file_options,
    jobs_option,
    json_option,
    role_options,
    seed_option,
    trees_option,
)
from bagwood.cli.terminal import INPUT, OUTPUT, as_json_text, check_output, notice, tell
from bagwood.tables.files.options import FileOptions, Roles, counted
from bagwood.views.text import printable

if TYPE_CHECKING:
    from bagwood.tables.files.dataset import Dataset


@click.command(epilog="Example: bagwood fit penguins.csv --target species --model penguins.bagwood")
@click.argument("data", type=INPUT)
@role_options()
@click.option("--model", "model_path", type=OUTPUT, help="Save the model to this file.")
@trees_option
@file_options
@seed_option
@jobs_option
@json_option
def fit(
    data: Path,
    roles: Roles,
    options: FileOptions,
    model_path: Path | None,
    trees: int,
    seed: int,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Fit a random forest to a CSV, Parquet or Excel file, and print its out-of-bag error."""
    check_output(model_path, data)
    from bagwood.tables.files.dataset import read_dataset

    dataset = read_dataset(data, roles, options)
    tell(dataset.notices, dataset.warnings)

    from bagwood.formats.model_file import save
    from bagwood.models.forests import RandomForestClassifier, RandomForestRegressor

    forest_class = RandomForestClassifier if dataset.task == "classification" else RandomForestRegressor
    forest = forest_class(trees, random_state=seed, n_jobs=jobs, verbose=sys.stderr.isatty())
    forest.fit(dataset.features, dataset.target, dataset.weights, dataset.groups)
    dataset.attach_to(forest)
    if model_path:
        save(forest.set_params(verbose=0, n_jobs=None), model_path)
        notice(f"Saved the model to {model_path}.")
    if as_json:
        click.echo(as_json_text(dataset.to_json() | {"error": forest.oob_error_}))
    else:
        _print_summary(forest, dataset)


def _print_summary(forest: Any, dataset: "Dataset") -> None:
    n_rows, n_features = dataset.features.shape
    click.echo(
        f"A forest of {counted(forest.n_estimators, 'tree')} for the {dataset.task} of "
        f"{printable(dataset.reading.target)}, from {counted(n_rows, 'row')} and "
        f"{counted(n_features, 'feature')}."
    )
    if dataset.task == "classification":
        click.echo(f"OOB error: {forest.oob_error_:.2%} of rows misclassified.")
    else:
        click.echo(
            f"OOB error: {forest.oob_error_:.6g} mean squared (RMSE {forest.oob_error_**0.5:.6g}, R2 "
            f"{forest.oob_score_:.3f})."
        )
