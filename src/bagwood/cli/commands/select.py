"""`bagwood select`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from bagwood.cli.files import describe_run, read_data, write_model, write_page
from bagwood.cli.methods import new_model
from bagwood.cli.options import (
    file_options,
    folds_option,
    jobs_option,
    json_option,
    model_option,
    report_option,
    role_options,
    seed_option,
    set_option,
    trees_option,
)
from bagwood.cli.paths import INPUT, check_outputs
from bagwood.cli.scores import error_unit
from bagwood.cli.terminal import COLUMNS_SHOWN, print_json, say, shows_progress, warn
from bagwood.tables.files.options import FileOptions, Roles, counted
from bagwood.views.tabular import text_table

if TYPE_CHECKING:
    from bagwood.analysis.evaluation.metrics import Evaluation
    from bagwood.analysis.selection.selector import OOBFeatureSelector
    from bagwood.tables.files.dataset import Dataset

NOT_SELECTED = "not selected"  # as the reason for a dropped column, which the model file keeps


@click.command(epilog="Example: bagwood select penguins.csv --target species --report selection.html")
@click.argument("data", type=INPUT)
@role_options()
@model_option
@report_option
@click.option(
    "--rule",
    type=click.Choice(["min", "1se"]),
    default="min",
    show_default=True,
    help="Keep the columns with the lowest loss, or the fewest within one standard error of it.",
)
@click.option(
    "--scoring",
    type=click.Choice(["loss", "error"]),
    default="loss",
    show_default=True,
    help="Choose by the Brier score or squared error, or by the classical rule: the share misclassified.",
)
@click.option(
    "--min-features", type=click.IntRange(1), default=1, show_default=True, help="The fewest columns to keep."
)
@click.option(
    "--drop-fraction",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.2,
    show_default=True,
    help="The share of the columns to drop in a round.",
)
@folds_option
@trees_option("300")
@set_option
@file_options
@seed_option
@jobs_option
@json_option
def select(
    data: Path,
    roles: Roles,
    options: FileOptions,
    model_path: Path | None,
    report: Path | None,
    folds: int,
    trees: int | None,
    settings: dict[str, Any],
    seed: int,
    jobs: int | None,
    as_json: bool,
    **elimination: Any,
) -> None:
    """Find the few columns that a forest needs.

    It drops the least important, round by round. The error comes from repeating all that in folds.
    """
    check_outputs([model_path, report], data)
    dataset = read_data(data, roles, options)
    from bagwood.analysis.selection.selector import OOBFeatureSelector
    from bagwood.models.access import fit_of
    from bagwood.workflows.training_file import set_reading

    forest = new_model("forest", dataset.task, trees, seed, jobs, {"verbose": 0} | settings)
    selector = OOBFeatureSelector(forest, cv=folds, verbose=shows_progress(), **elimination)
    selector.fit(dataset.features, dataset.target, dataset.weights, dataset.groups)
    scores = cast("Evaluation", fit_of(selector).evaluation)  # --folds is at least 2
    warn(*scores.warnings)
    result = _as_json(selector, scores, dataset)
    not_kept = dict.fromkeys(result["eliminated"], NOT_SELECTED)
    dropped = dataset.dropped | not_kept
    set_reading(selector.estimator_, dataset.reading, dropped=dropped, error=selector.nested_error_)
    page = _draw_page(selector, dataset) if report else None
    write_model(selector.estimator_, model_path)
    write_page(page, report)
    if as_json:
        print_json(dataset.to_json() | result)
    else:
        _print_summary(result, scores, dataset, folds)


def _as_json(selector: Any, scores: "Evaluation", dataset: "Dataset") -> dict[str, Any]:
    is_kept = dict(zip(dataset.features.columns, selector.support_, strict=True))
    return {
        "selected": [name for name, kept in is_kept.items() if kept],
        "eliminated": [name for name, kept in is_kept.items() if not kept],
        "error": selector.nested_error_,
        "nested_error": selector.nested_error_,
        "error_source": scores.error_source,
        "later_error": scores.later_error,
        "error_with_all": selector.path_["oob_error"][0],
        "baseline_error": selector.baseline_error_,
        "stability": dict(zip(is_kept, selector.stability_.tolist(), strict=True)),
        "path": selector.path_,
    }


def _draw_page(selector: "OOBFeatureSelector", dataset: "Dataset") -> str:
    from bagwood.report.pages import selection_page

    return selection_page(selector, target=dataset.reading.target, **describe_run(dataset))


def _print_summary(result: dict[str, Any], scores: "Evaluation", dataset: "Dataset", folds: int) -> None:
    from bagwood.analysis.evaluation.metrics import error_title, remarks_on

    stability = result["stability"]
    kept = sorted(result["selected"], key=lambda name: -stability[name])
    error = scores.format_error(result["error"])
    error_with_all = scores.format_error(result["error_with_all"])
    baseline = scores.format_error(result["baseline_error"])
    unit = error_unit(dataset.task == "classification")
    where = "on the earlier rows" if scores.error_source == "later rows" else f"in each of {folds} folds"
    say(
        f"Kept {len(kept):,} of {counted(len(stability), 'column')} for the {dataset.task} of "
        f"{dataset.reading.target}.",
        f"{error_title(scores)}: {error} {unit}, from selecting afresh {where}.",
        f"With every column: {error_with_all} out of bag. Baseline: {baseline}.",
        *remarks_on(scores),
        "",
    )
    fold_counts = [f"{round(stability[name] * folds)} of {folds}" for name in kept]
    click.echo(text_table({"column": kept, "folds that kept it": fold_counts}, COLUMNS_SHOWN))
