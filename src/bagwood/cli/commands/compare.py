"""`bagwood compare`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.files import describe_run, read_data, write_page
from bagwood.cli.methods import new_model, takes_trees
from bagwood.cli.options import (
    file_options,
    folds_option,
    jobs_option,
    json_option,
    report_option,
    role_options,
    seed_option,
    trees_option,
)
from bagwood.cli.paths import check_outputs, data_argument
from bagwood.cli.spelling import for_the_command
from bagwood.cli.terminal import print_json, say, shows_progress, warn
from bagwood.tables.files.options import FileOptions, Roles
from bagwood.views.shown import heading_of
from bagwood.views.tabular import text_table

if TYPE_CHECKING:
    from bagwood.tables.files.dataset import Dataset
    from bagwood.workflows.compare import Comparison

_COMPARED = "cart", "bagging", "forest", "adaboost", "boosting", "auto"
_LONGEST_BAR = 20


@click.command(epilog="Example: bagwood compare penguins.csv --target species --report comparison.html")
@data_argument
@role_options()
@report_option
@folds_option
@trees_option("each method's own number")
@file_options
@seed_option
@jobs_option
@json_option
def compare(
    data: tuple[Path, ...],
    roles: Roles,
    options: FileOptions,
    report: Path | None,
    folds: int,
    trees: int | None,
    seed: int,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Score several methods on the same folds.

    They are the baseline, one tree, bagging, the forest, AdaBoost, gradient boosting and the blend of auto.
    """
    check_outputs([report], *data)
    dataset = read_data(data, roles, options)
    from bagwood.workflows import compare as workflow

    models = {
        name: new_model(name, dataset.task, trees if takes_trees(name) else None, seed, jobs)
        for name in _COMPARED
    }
    comparison = workflow.compare(
        models,
        dataset.features,
        dataset.target,
        dataset.weights,
        dataset.groups,
        n_folds=folds,
        seed=seed,
        verbose=shows_progress(),
    )
    warn(*comparison.warnings)
    if report:
        write_page(_draw_page(comparison, dataset), report)
    if as_json:
        print_json(dataset.to_json() | _as_json(comparison, folds))
    else:
        _print_table(comparison)


def _draw_page(comparison: "Comparison", dataset: "Dataset") -> str:
    from bagwood.report.pages import comparison_page

    # The page shows the comparison's own warnings too.
    spelt = [for_the_command(text) for text in comparison.warnings]
    comparison = dataclasses.replace(comparison, warnings=spelt)
    return comparison_page(
        comparison, target=dataset.reading.target, **describe_run(dataset.dropped, dataset.notices)
    )


def _as_json(comparison: "Comparison", folds: int) -> dict[str, Any]:
    table = comparison.to_dict() | {"near_best": comparison.near_best}
    rows = zip(*table.values(), strict=True)
    return {
        "folds": folds,
        "error_source": comparison.error_source,
        "best": comparison.best,
        "methods": [dict(zip(table, row, strict=True)) for row in rows],
    }


def _print_table(comparison: "Comparison") -> None:
    from bagwood.analysis.evaluation.metrics import units_of

    errors = [units_of(scores).shown(scores.error) for scores in comparison.evaluations]
    worst = max(errors) or 1.0
    columns = comparison.shown_table() | {"": [_bar(error, worst) for error in errors]}
    say(heading_of(comparison))
    click.echo(text_table(columns))
    say(comparison.verdict())


def _bar(error: float, worst: float) -> str:
    fraction = error / worst if error < worst else 1  # The errors may be infinite.
    return "#" * round(_LONGEST_BAR * fraction)
