"""`bagwood compare`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bagwood.cli.files import account_of_run, read_data, write_page
from bagwood.cli.methods import METHODS, new_model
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
from bagwood.cli.terminal import INPUT, as_json_text, check_outputs, say, shows_progress, tell
from bagwood.cli.wording import for_the_command
from bagwood.tables.files.options import FileOptions, Roles
from bagwood.views.tabular import format_seconds, text_table

if TYPE_CHECKING:
    from bagwood.tables.files.dataset import Dataset
    from bagwood.workflows.compare import Comparison

_COMPARED = "cart", "bagging", "forest", "adaboost", "boosting"
_LONGEST_BAR = 20


@click.command(epilog="Example: bagwood compare penguins.csv --target species --report comparison.html")
@click.argument("data", type=INPUT)
@role_options()
@report_option
@folds_option
@trees_option("each method's own number")
@file_options
@seed_option
@jobs_option
@json_option
def compare(
    data: Path,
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

    They are the baseline, one tree, bagging, the forest, AdaBoost and gradient boosting.
    """
    check_outputs([report], data)
    dataset = read_data(data, roles, options)
    from bagwood.workflows import compare as comparison

    models = {
        name: new_model(name, dataset.task, trees if METHODS[name].member else None, seed, jobs)
        for name in _COMPARED
    }
    found = comparison.compare(
        models,
        dataset.features,
        dataset.target,
        dataset.weights,
        dataset.groups,
        n_folds=folds,
        seed=seed,
        verbose=shows_progress(),
    )
    found = dataclasses.replace(found, warnings=list(map(for_the_command, found.warnings)))
    tell([], found.warnings)
    write_page(_draw_page(found, dataset) if report else None, report)
    if as_json:
        table = found.to_dict() | {"near_best": found.near_best}
        methods = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
        answer = {"folds": folds, "error_source": found.error_source, "best": found.best, "methods": methods}
        click.echo(as_json_text(dataset.to_json() | answer))
    else:
        _print_table(found)


def _draw_page(found: "Comparison", dataset: "Dataset") -> str:
    from bagwood.report.pages import comparison_page

    return comparison_page(found, target=dataset.reading.target, **account_of_run(dataset))


def _print_table(found: "Comparison") -> None:
    table, written = found.to_dict(), found.evaluations[0].format_error
    worst = max(table["error"]) or 1.0
    columns = {
        "method": table["method"],
        "error": list(map(written, table["error"])),
        "95% interval": [" to ".join(map(written, scores.error_interval)) for scores in found.evaluations],
        **({} if found.later_errors is None else {"later rows": list(map(written, found.later_errors))}),
        "one fit": [format_seconds(took) if took else "" for took in table["seconds"]],
        "": ["#" * round(_LONGEST_BAR * (error / worst if error < worst else 1)) for error in table["error"]],
    }
    say(found._heading())
    click.echo(text_table(columns))
    say(found.verdict())
