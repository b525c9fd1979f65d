"""`bagwood select`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click
from click.core import ParameterSource

import bagwood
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
from bagwood.cli.paths import check_outputs, data_argument
from bagwood.cli.scores import describe_purpose
from bagwood.cli.terminal import COLUMNS_SHOWN, print_json, say, shows_progress, warn
from bagwood.tables.files.options import FileOptions, Roles, counted, listed
from bagwood.views.tabular import text_table

if TYPE_CHECKING:
    from bagwood.analysis.evaluation.metrics import Evaluation
    from bagwood.tables.files.dataset import Dataset

NOT_SELECTED = "not selected"  # as the reason for a dropped column, which the model file keeps


@click.command(epilog="Example: bagwood select penguins.csv --target species --report selection.html")
@data_argument
@role_options(with_event=True)
@model_option
@report_option
@click.option(
    "--rule",
    type=click.Choice(["min", "1se", "boruta"]),
    default="min",
    show_default=True,
    help="Keep those with the lowest loss, the fewest within a standard error of it, or all that matter.",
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
    data: tuple[Path, ...],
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
    """Find the few columns that a forest needs, or all that matter.

    It drops the least important, round by round. With --rule boruta it keeps all that beat shuffled copies of
    the columns. The error comes from repeating all that in folds.
    """
    check_outputs([model_path, report], *data)
    if roles.positive is not None and not roles.event:
        raise ValueError("--positive goes with --event.")
    is_boruta = elimination["rule"] == "boruta"
    if is_boruta:
        _refuse_given(elimination.keys() - {"rule"})
    dataset = read_data(data, roles, options)
    from bagwood.models.access import fit_of
    from bagwood.workflows.training_file import profile_columns, set_reading

    forest = new_model("forest", dataset.task, trees, seed, jobs, {"verbose": 0} | settings)
    selector: Any
    if is_boruta:
        selector = bagwood.BorutaSelector(forest, cv=folds, verbose=shows_progress())
    else:
        selector = bagwood.OOBFeatureSelector(forest, cv=folds, verbose=shows_progress(), **elimination)
    selector.fit(dataset.features, dataset.y, dataset.weights, dataset.groups)
    scores = cast("Evaluation", fit_of(selector).evaluation)  # --folds is at least 2
    warn(*scores.warnings)
    result = _as_json(selector, scores, dataset)
    not_kept = dict.fromkeys(result["eliminated"], NOT_SELECTED)
    dropped = dataset.dropped | not_kept
    page = _draw_page(selector, dataset) if report else None
    if model_path and not result["selected"]:
        write_page(page, report)
        raise ValueError("No column was kept, so there is no model to save. Leave out --model.")
    if model_path:
        profiles = profile_columns(selector.estimator_, dataset.features)
        findings = {"dropped": dropped, "error": selector.nested_error_, "profiles": profiles}
        set_reading(selector.estimator_, dataset.reading, **findings)
        write_model(selector.estimator_, model_path)
    write_page(page, report)
    if as_json:
        print_json(dataset.to_json() | result)
    else:
        _print_summary(result, scores, dataset, folds)


def _refuse_given(names: Iterable[str]) -> None:
    context = click.get_current_context()
    for name in sorted(names):
        if context.get_parameter_source(name) == ParameterSource.COMMANDLINE:
            raise ValueError(f"--{name.replace('_', '-')} does not go with --rule boruta. Leave it out.")


def _as_json(selector: Any, scores: "Evaluation", dataset: "Dataset") -> dict[str, Any]:
    is_kept = dict(zip(dataset.features.columns, selector.support_, strict=True))
    result = {
        "selected": [name for name, kept in is_kept.items() if kept],
        "eliminated": [name for name, kept in is_kept.items() if not kept],
        "error": selector.nested_error_,
        "nested_error": selector.nested_error_,
        "error_source": scores.error_source,
        "later_error": scores.later_error,
        "baseline_error": selector.baseline_error_,
        "stability": dict(zip(is_kept, selector.stability_.tolist(), strict=True)),
    }
    if hasattr(selector, "path_"):
        return result | {"error_with_all": selector.path_["oob_error"][0], "path": selector.path_}
    tentative = [name for name, is_one in zip(is_kept, selector.tentative_, strict=True) if is_one]
    return result | {"tentative": tentative, "results": selector.results_}


def _draw_page(selector: Any, dataset: "Dataset") -> str:
    from bagwood.report.pages import selection_page

    return selection_page(
        selector, target=dataset.reading.target, **describe_run(dataset.dropped, dataset.notices)
    )


def _print_summary(result: dict[str, Any], scores: "Evaluation", dataset: "Dataset", folds: int) -> None:
    from bagwood.analysis.evaluation.metrics import error_title, remarks_on, units_of

    stability = result["stability"]
    kept = sorted(result["selected"], key=lambda name: -stability[name])
    error = scores.format_error(result["error"])
    baseline = scores.format_error(result["baseline_error"])
    unit = units_of(scores).unit
    with_all = ""
    if "error_with_all" in result:
        with_all = f"With every column: {scores.format_error(result['error_with_all'])} out of bag. "
    where = "on the earlier rows" if scores.error_source == "later rows" else f"in each of {folds} folds"
    say(
        f"Kept {len(kept):,} of {counted(len(stability), 'column')} for "
        f"{describe_purpose(dataset.task, dataset.reading.target)}.",
        f"{error_title(scores)}: {error} {unit}, from selecting afresh {where}.",
        f"{with_all}Baseline: {baseline}.",
        *remarks_on(scores),
    )
    if result.get("tentative"):
        say(f"Neither confirmed nor rejected, and not kept: {listed(result['tentative'], COLUMNS_SHOWN)}.")
    if not kept:
        return
    say("")
    fold_counts = [f"{round(stability[name] * folds)} of {folds}" for name in kept]
    click.echo(text_table({"column": kept, "folds that kept it": fold_counts}, COLUMNS_SHOWN))
