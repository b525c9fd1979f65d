"""`bagwood fit`."""

import dataclasses
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.cluster import check_cluster_options, connected
from bagwood.cli.files import describe_run, draw_fit_page, read_data, write_model, write_page
from bagwood.cli.methods import LEARNERS, METHODS, choose_method, new_model
from bagwood.cli.monotone import constrain, print_constraints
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
from bagwood.cli.paths import check_outputs
from bagwood.cli.scores import describe_purpose, print_scores, scores_as_json
from bagwood.cli.terminal import notice, print_json, say, tell, warn
from bagwood.cli.threshold import check_demand, name_positive, threshold_options
from bagwood.tables.files.options import FileOptions, Roles, counted
from bagwood.views.tabular import text_table

if TYPE_CHECKING:
    from distributed import Client

    from bagwood.analysis.evaluation.metrics import Evaluation
    from bagwood.analysis.evaluation.threshold import Demand
    from bagwood.analysis.importance.result import Importance
    from bagwood.distributed.folders import Folder
    from bagwood.models.base import Model
    from bagwood.tables.files.dataset import Dataset
    from bagwood.workflows.assess import Assessment

_FEATURES_SHOWN = 10
_MANY_ROWS_FOR_AN_SVM = 10_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class _FitSummary:
    method: str
    n_rows: int
    scores: "Evaluation"
    importance: "Importance"  # of a sample, if the data is a folder
    is_folder: bool


@click.command(epilog="Example: bagwood fit penguins.csv --target species --model penguins.bagwood")
@click.argument("data", type=click.Path(exists=True, path_type=Path), nargs=-1, required=True)
@role_options(with_event=True, with_directions=True)
@model_option
@report_option
@threshold_options
@click.option(
    "--at",
    type=click.FloatRange(0),
    metavar="TIME",
    help="For survival: the time of the report's calibration.",
)
@click.option(
    "--method", type=click.Choice(list(METHODS)), help="By default, forest. The most accurate is auto."
)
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
    data: tuple[Path, ...],
    roles: Roles,
    options: FileOptions,
    model_path: Path | None,
    report: Path | None,
    recall: float | None,
    precision: float | None,
    cost: float | None,
    at: float | None,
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

    DATA is a CSV, Parquet or Excel file, several with the same columns, or with --scheduler a folder of
    Parquet files. The error is out of bag, or cross-validated for a method without bags.
    """
    check_outputs([model_path, report], *data)
    folder_path = next((path for path in data if path.is_dir()), None)
    if folder_path and len(data) > 1:
        raise ValueError(f"{folder_path} is a folder, so it must be the only DATA.")
    demand = check_demand(roles, recall=recall, precision=precision, cost=cost)
    method = choose_method(method, learners, model_path is not None)
    check_cluster_options(data[0], scheduler, method, report, partitions)
    if at is not None and not (report and roles.event):
        raise ValueError(
            "--at goes with --event and --report. For each row's chances, give it to 'bagwood predict'."
        )
    if folder_path and (roles.event or demand):
        raise ValueError(f"--{demand.name if demand else 'event'} needs files, not a folder.")
    from bagwood.workflows.training_file import profile_columns, set_reading

    with connected(scheduler) as client:
        folder = _read_folder(folder_path, roles, options, client) if folder_path else None
        dataset = folder.sample if folder else read_data(data, roles, options)
        _check_time_of_calibration(at, dataset)
        demand = demand and name_positive(demand, roles.positive, dataset)
        model = new_model(method, dataset.task, trees, seed, jobs, settings, learners)
        constrain(model, dataset, method, learners)
        is_slow_svm = "svm" in learners and dataset.features.height > _MANY_ROWS_FOR_AN_SVM
        if is_slow_svm and not model.max_samples:
            notice("An SVM is slow on this many rows. To give each fewer, add --set max_samples=2000.")
        if folder:
            assessment = None
            n_rows, scores, importance = folder.fit(model, client, partitions)
        else:
            _fit_file(model, dataset, client)
            assessment = _assess(model, dataset, seed, demand)
            n_rows = dataset.features.height
            scores = assessment.evaluation
            importance = assessment.importance
    profiles = profile_columns(model, dataset.features, importance.mean) if model_path else {}
    set_reading(model, dataset.reading, error=scores.error, profiles=profiles)
    warn(*scores.warnings)
    # The page is drawn first, so that a failure in it leaves both old files.
    page = None
    if report and assessment:
        account = describe_run(dataset.dropped, dataset.notices) | {"at": at, "row_numbers": dataset.rows}
        page = draw_fit_page(model, dataset.features, dataset.y, assessment, account)
    write_model(model, model_path)
    write_page(page, report)
    summary = _FitSummary(
        method=method, n_rows=n_rows, scores=scores, importance=importance, is_folder=folder is not None
    )
    if as_json:
        print_json(_as_json(model, dataset, summary))
    else:
        _print_heading(model, dataset, summary)
        print_scores(scores)
        _print_leading_columns(summary)


def _check_time_of_calibration(at: float | None, dataset: "Dataset") -> None:
    if at is None or dataset.target is None:
        return
    last_time = dataset.target.to_numpy().max()
    if at > last_time:
        raise ValueError(
            f"--at is {at:,.15g}, but no row was followed past {last_time:,.15g}. Give an earlier time."
        )


def _read_folder(path: Path, roles: Roles, options: FileOptions, client: "Client") -> "Folder":
    from bagwood.distributed.folders import read_folder

    folder = read_folder(path, roles, options, client)
    tell(folder.sample.notices, folder.sample.warnings)
    for line in folder.sample.list_classes():
        notice(f"{line} These count a sample of the folder.")
    return folder


def _fit_file(model: "Model[Any]", dataset: "Dataset", client: "Client | None") -> None:
    from sklearn.utils.validation import has_fit_parameter

    from bagwood import distributed
    from bagwood.models.ensemble.oob_error import UnscoredRowsWarning

    X, y = dataset.features, dataset.y
    groups: dict[str, Any] = {"groups": dataset.groups} if has_fit_parameter(model, "groups") else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnscoredRowsWarning)  # The evaluation says so too.
        if client:
            distributed.fit(model, X, y, client, sample_weight=dataset.weights, **groups)
        else:
            model.fit(X, y, dataset.weights, **groups)


def _assess(model: "Model[Any]", dataset: "Dataset", seed: int, demand: "Demand | None") -> "Assessment":
    from bagwood.workflows.assess import assess

    return assess(model, dataset.features, dataset.y, dataset.weights, dataset.groups, seed, demand)


def _as_json(model: "Model[Any]", dataset: "Dataset", summary: _FitSummary) -> dict[str, Any]:
    from bagwood.workflows.model_summary import (
        count_members,
        count_partitions,
        describe_constraints,
        impurity_importance,
    )

    ranked = summary.importance.to_dict()
    importance = dict(zip(ranked["feature"], ranked["mean"], strict=True))
    result = {
        **dataset.to_json(),
        "rows": summary.n_rows,
        "method": summary.method,
        **scores_as_json(summary.scores),
        "members": count_members(model),
        **describe_constraints(model),
        "importance": None if summary.is_folder else importance,
        "impurity_importance": impurity_importance(model),
    }
    if summary.method == "tuned":
        result["best_params"] = model.best_params_
    if summary.method == "auto":
        result["results"] = model.results_
    if summary.is_folder:
        result["partitions"] = count_partitions(model)
        result["sample_importance"] = importance
    return result


def _print_heading(model: "Model[Any]", dataset: "Dataset", summary: _FitSummary) -> None:
    from bagwood.workflows.model_summary import count_members, count_partitions, describe_constraints

    method = METHODS[summary.method]
    size = f" of {counted(count_members(model) or 1, method.member)}" if method.member else ""
    title = "Random survival forest" if dataset.task == "survival" else method.title
    say(
        f"{title}{size} for {describe_purpose(dataset.task, dataset.reading.target)}, from "
        f"{counted(summary.n_rows, 'row')} and {counted(dataset.features.width, 'feature')}."
    )
    if summary.method == "tuned":
        chosen = ", ".join(f"{name}={value}" for name, value in model.best_params_.items())
        say(f"It chose {chosen}.")
    if summary.method == "auto":
        weights = sorted(zip(model.results_["weight"], model.results_["member"], strict=True), reverse=True)
        say(f"Their weights: {'; '.join(f'{name} {weight:.0%}' for weight, name in weights if weight)}.")
    if summary.is_folder:
        partitions = counted(count_partitions(model), "partition")
        say(f"The rows were shuffled into {partitions}, and each member learnt from one.")
    print_constraints(describe_constraints(model))


def _print_leading_columns(summary: _FitSummary) -> None:
    from bagwood.workflows.shown_importance import ShownImportance

    shown = ShownImportance.of(summary.importance, summary.scores)
    where = " in a sample" if summary.is_folder else ""
    say("", f"The columns that matter{where}, by {shown.meaning}:")
    figures = [shown.units.format_shown(rise) for rise in shown.rises]
    width = max(map(len, figures[:_FEATURES_SHOWN]))
    title = shown.label.split()[0].rjust(width)
    table = {"column": shown.features, title: [figure.rjust(width) for figure in figures]}
    click.echo(text_table(table, _FEATURES_SHOWN))
