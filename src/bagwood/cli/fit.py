"""`bagwood fit`."""

import sys
from pathlib import Path

import click

from bagwood.cli.terminal import INPUT, OUTPUT, check_output, notice
from bagwood.views.text import printable


@click.command(epilog="Example: bagwood fit penguins.csv --target species --model penguins.bagwood")
@click.argument("data", type=INPUT)
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option("--model", "model_path", type=OUTPUT, help="Save the model to this file.")
@click.option(
    "--task", type=click.Choice(["classification", "regression"]), help="By default the target decides."
)
@click.option("--trees", type=click.IntRange(1), default=300, show_default=True, help="The number of trees.")
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="The same seed gives the same model."
)
@click.option("--jobs", type=click.IntRange(1), help="The threads to use. By default, every core.")
def fit(
    data: Path,
    target: str,
    model_path: Path | None,
    task: str | None,
    trees: int,
    seed: int,
    jobs: int | None,
) -> None:
    """Fit a random forest to a CSV or Parquet file, and print its out-of-bag error."""
    check_output(model_path, data)
    from bagwood.formats.model_file import save
    from bagwood.models.forests import RandomForestClassifier, RandomForestRegressor
    from bagwood.tables.files import holds_classes, read_table, split_target

    table = read_table(data)
    X, y = split_target(table, target)
    if len(y) < len(table):
        notice(f"Left out {len(table) - len(y):,} rows that have no {target}.")
    classify = task == "classification" if task else holds_classes(y)
    forest_class = RandomForestClassifier if classify else RandomForestRegressor
    forest = forest_class(trees, random_state=seed, n_jobs=jobs, verbose=sys.stderr.isatty()).fit(X, y)
    if model_path:
        save(forest.set_params(verbose=0, n_jobs=None), model_path)
    kind = "classification" if classify else "regression"
    click.echo(
        f"A forest of {trees} trees for the {kind} of {printable(target)}, from {len(y):,} rows and "
        f"{X.width:,} features."
    )
    if classify:
        click.echo(f"OOB error: {forest.oob_error_:.2%} of rows misclassified.")
    else:
        click.echo(
            f"OOB error: {forest.oob_error_:.6g} mean squared (RMSE {forest.oob_error_**0.5:.6g}, R2 "
            f"{forest.oob_score_:.3f})."
        )
    if model_path:
        notice(f"Saved the model to {model_path}.")
