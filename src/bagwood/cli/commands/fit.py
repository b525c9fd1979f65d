"""`bagwood fit`."""

import dataclasses
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.cluster import check_cluster_options, connected
from bagwood.cli.files import read_data, write_model, write_page
from bagwood.cli.methods import LEARNERS, METHODS, choose_method, new_model
from bagwood.cli.options import (
    file_options,
    jobs_option,
    json_option,
    model_option,
    report_option,
    role_options,
    seed_option,
    set_option,
    trees_option,
)
from bagwood.cli.scores import print_scores, scores_as_json
from bagwood.cli.terminal import (
    as_json_text,
    check_outputs,
    command_line,
    notice,
    say,
    tell,
    warnings_so_far,
)
from bagwood.cli.wording import for_the_command
from bagwood.tables.files.options import FileOptions, Roles, counted
from bagwood.views.tabular import text_table

if TYPE_CHECKING:
    from bagwood.analysis.evaluation.metrics import Evaluation
    from bagwood.analysis.importance.oob import Importance
    from bagwood.distributed.folders import Folder
    from bagwood.tables.files.dataset import Dataset
    from bagwood.workflows.assess import Assessment

_FEATURES_SHOWN = 10
_MANY_ROWS_FOR_AN_SVM = 10_000


@click.command(epilog="Example: bagwood fit penguins.csv --target species --model penguins.bagwood")
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@role_options()
@model_option
@report_option
@click.option("--method", type=click.Choice(list(METHODS)), help="By default, forest.")
@click.option(
    "--learner",
    "learners",
    type=click.Choice(LEARNERS),
    multiple=True,
    help="What bagging fits to each bag. Repeatable. --set estimator__NAME=VALUE reaches it.",
)
@trees_option("300 for a forest. For bagging it counts members, and for boosting rounds")
@set_option
@file_options
@seed_option
@jobs_option
@click.option("--scheduler", metavar="ADDRESS", help="Fit on the Dask cluster of this scheduler.")
@click.option(
    "--partitions",
    type=click.IntRange(1),
    help="The parts into which a folder's rows are shuffled. By default, one for each file.",
)
@json_option
def fit(
    data: Path,
    roles: Roles,
    options: FileOptions,
    model_path: Path | None,
    report: Path | None,
    method: str | None,
    learners: tuple[str, ...],
    trees: int | None,
    settings: dict[str, Any],
    seed: int,
    jobs: int | None,
    scheduler: str | None,
    partitions: int | None,
    as_json: bool,
) -> None:
    """Fit a model, and print its honest error and leading columns.

    DATA is a CSV, Parquet or Excel file, or with --scheduler a folder of Parquet files. The error is
    out of bag, or cross-validated for a method without bags.
    """
    check_outputs([model_path, report], data)
    method = choose_method(method, learners, model_path is not None)
    check_cluster_options(data, scheduler, method, report, partitions)
    with connected(scheduler) as client:
        folder = _read_folder(data, roles, options, client) if data.is_dir() else None
        dataset = folder.sample if folder else read_data(data, roles, options)
        model = new_model(method, dataset.task, trees, seed, jobs, settings, learners)
        if "svm" in learners and dataset.features.height > _MANY_ROWS_FOR_AN_SVM and not model.max_samples:
            notice("An SVM is slow on this many rows. To give each fewer, add --set max_samples=2000.")
        if folder:
            assessment = None
            n_rows, scores, importance = folder.fit(model, client, partitions)
        else:
            _fit_file(model, dataset, client)
            assessment = _assess(model, dataset, seed)
            n_rows, scores, importance = dataset.features.height, assessment.evaluation, assessment.importance
    dataset.attach_to(model, error=scores.error)
    tell([], scores.warnings)
    # The page is drawn first, so that a failure in it leaves both old files.
    page = _draw_page(model, dataset, assessment) if report and assessment else None
    write_model(model, model_path)
    write_page(page, report)
    if as_json:
        read = dataset.to_json() | {"rows": n_rows, "method": method}
        click.echo(as_json_text(read | _as_json(model, scores, importance, bool(folder))))
    else:
        _print_heading(method, model, dataset, n_rows)
        if folder:
            n_parts = counted(model._fitted.training.n_partitions, "partition")
            say(f"The rows were shuffled into {n_parts}, and each member learnt from one.")
        print_scores(scores)
        _print_leading_columns(scores, importance, bool(folder))


def _read_folder(path: Path, roles: Roles, options: FileOptions, client: Any) -> "Folder":
    from bagwood.distributed.folders import read_folder

    folder = read_folder(path, roles, options, client)
    tell(folder.sample.notices, folder.sample.warnings)
    tell(f"{line} These count a sample of the folder." for line in folder.sample.list_classes())
    return folder


def _fit_file(model: Any, dataset: "Dataset", client: Any) -> None:
    from sklearn.utils.validation import has_fit_parameter

    from bagwood import distributed

    X, y = dataset.features, dataset.target
    groups: dict[str, Any] = {"groups": dataset.groups} if has_fit_parameter(model, "groups") else {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* rows were in every bag")  # The evaluation says so too.
        if client:
            distributed.fit(model, X, y, client, sample_weight=dataset.weights, **groups)
        else:
            model.fit(X, y, dataset.weights, **groups)


def _assess(model: Any, dataset: "Dataset", seed: int) -> "Assessment":
    from bagwood.workflows.assess import assess

    assessment = assess(model, dataset.features, dataset.target, dataset.weights, dataset.groups, seed)
    scores = assessment.evaluation
    reworded = dataclasses.replace(scores, warnings=list(map(for_the_command, scores.warnings)))
    return dataclasses.replace(assessment, evaluation=reworded)


def _draw_page(model: Any, dataset: "Dataset", assessment: "Assessment") -> str:
    from bagwood.report.pages import fit_page

    return fit_page(
        model,
        dataset.features,
        dataset.target,
        assessment,
        dropped=dataset.dropped,
        notices=dataset.notices,
        warnings=warnings_so_far(),
        command=command_line(),
    )


def _as_json(model: Any, scores: "Evaluation", importance: "Importance", is_folder: bool) -> dict[str, Any]:
    from bagwood.workflows.model_summary import count_members, impurity_importance

    ranked = importance.to_dict()
    by_column = dict(zip(ranked["feature"], ranked["mean"], strict=True))
    of_folder = (
        {"partitions": model._fitted.training.n_partitions, "sample_importance": by_column}
        if is_folder
        else {}
    )
    return (
        scores_as_json(scores)
        | {
            "members": count_members(model),
            "importance": None if is_folder else by_column,
            "impurity_importance": impurity_importance(model),
        }
        | ({"best_params": model.best_params_} if hasattr(model, "best_params_") else {})
        | of_folder
    )


def _print_heading(method: str, model: Any, dataset: "Dataset", n_rows: int) -> None:
    from bagwood.workflows.model_summary import count_members

    _, title, member = METHODS[method]
    size = f" of {counted(count_members(model) or 1, member)}" if member else ""
    say(
        f"{title}{size} for the {dataset.task} of {dataset.reading.target}, from {counted(n_rows, 'row')} "
        f"and {counted(dataset.features.width, 'feature')}."
    )
    if hasattr(model, "best_params_"):
        say(f"It chose {', '.join(f'{name}={value}' for name, value in model.best_params_.items())}.")


def _print_leading_columns(scores: "Evaluation", importance: "Importance", is_folder: bool) -> None:
    title, measure = "rise", "the rise in error when each is shuffled, corrected for chance"
    if importance.method == "impurity":
        title, measure = "decrease", "the decrease in impurity that holds on left-out rows"
    say("", f"The columns that matter{' in a sample' * is_folder}, by {measure}:")
    ranked = importance.to_dict()
    figures = list(map(scores.format_error, ranked["mean"]))
    width = max(map(len, figures[:_FEATURES_SHOWN]))
    table = {"column": ranked["feature"], title.rjust(width): [figure.rjust(width) for figure in figures]}
    click.echo(text_table(table, _FEATURES_SHOWN))
