"""`bagwood select`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.files import account_of_run, read_data, write_model, write_page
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
from bagwood.cli.terminal import COLUMNS_SHOWN, INPUT, as_json_text, check_outputs, say, shows_progress, tell
from bagwood.cli.wording import for_the_command
from bagwood.tables.files.options import FileOptions, Roles, counted
from bagwood.views.tabular import text_table

if TYPE_CHECKING:
    from bagwood.analysis.evaluation.metrics import Evaluation
    from bagwood.tables.files.dataset import Dataset

NOT_SELECTED = "not selected"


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

    forest = new_model("forest", dataset.task, trees, seed, jobs, {"verbose": 0} | settings)
    selector = OOBFeatureSelector(forest, cv=folds, verbose=shows_progress(), **elimination)
    selector.fit(dataset.features, dataset.target, dataset.weights, dataset.groups)
    scores = selector._fitted.evaluation
    tell([], list(map(for_the_command, scores.warnings)))
    answer = _as_json(selector, scores, dataset)
    not_kept = dict.fromkeys(answer["eliminated"], NOT_SELECTED)
    dataset.attach_to(selector.estimator_, dropped=dataset.dropped | not_kept, error=selector.nested_error_)
    page = _draw_page(selector, dataset) if report else None
    write_model(selector.estimator_, model_path)
    write_page(page, report)
    if as_json:
        click.echo(as_json_text(dataset.to_json() | answer))
    else:
        _print_summary(answer, scores, dataset, folds)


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


def _draw_page(selector: Any, dataset: "Dataset") -> str:
    from bagwood.report.pages import selection_page

    return selection_page(selector, target=dataset.reading.target, **account_of_run(dataset))


def _print_summary(answer: dict[str, Any], scores: "Evaluation", dataset: "Dataset", folds: int) -> None:
    has_classes, stability = dataset.task == "classification", answer["stability"]
    error, with_all, baseline = (
        scores.format_error(answer[key]) for key in ("error", "error_with_all", "baseline_error")
    )
    kept = sorted(answer["selected"], key=lambda name: -stability[name])
    unit = "of rows misclassified" if has_classes else "mean squared"
    where = "on the earlier rows" if scores.error_source == "later rows" else f"in each of {folds} folds"
    say(
        f"Kept {len(kept):,} of {counted(len(stability), 'column')} for the {dataset.task} of "
        f"{dataset.reading.target}.",
        f"{scores._title('error')}: {error} {unit}, from selecting afresh {where}.",
        f"With every column: {with_all} out of bag. Baseline: {baseline}.",
        *scores._remarks(),
        "",
    )
    times = [f"{round(stability[name] * folds)} of {folds}" for name in kept]
    click.echo(text_table({"column": kept, "folds that kept it": times}, COLUMNS_SHOWN))
