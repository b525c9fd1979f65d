"""`bagwood fit`."""

import dataclasses
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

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
    INPUT,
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
    from bagwood.analysis.assessment import Assessment
    from bagwood.tables.files.dataset import Dataset

_FEATURES_SHOWN = 10
_MANY_ROWS_FOR_AN_SVM = 10_000


@click.command(epilog="Example: bagwood fit penguins.csv --target species --model penguins.bagwood")
@click.argument("data", type=INPUT)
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
    as_json: bool,
) -> None:
    """Fit a model, and print its honest error and leading columns.

    DATA is a CSV, Parquet or Excel file. The error is out of bag, or cross-validated for a method
    without bags.
    """
    check_outputs([model_path, report], data)
    method = choose_method(method, learners, model_path is not None)
    dataset = read_data(data, roles, options)
    model = new_model(method, dataset.task, trees, seed, jobs, settings, learners)
    if "svm" in learners and dataset.features.height > _MANY_ROWS_FOR_AN_SVM and not model.max_samples:
        notice("An SVM is slow on this many rows. To give each fewer, add --set max_samples=2000.")
    assessment = _fit_and_assess(model, dataset, seed)
    tell([], assessment.evaluation.warnings)
    # The page is drawn first, so that a failure in it leaves both old files.
    page = _draw_page(model, dataset, assessment) if report else None
    write_model(model, model_path)
    write_page(page, report)
    if as_json:
        click.echo(as_json_text(dataset.to_json() | {"method": method} | _as_json(model, assessment)))
    else:
        _print_summary(method, model, dataset, assessment)


def _fit_and_assess(model: Any, dataset: "Dataset", seed: int) -> "Assessment":
    from sklearn.utils.validation import has_fit_parameter

    from bagwood.analysis.assessment import assess

    X, y = dataset.features, dataset.target
    groups = {"groups": dataset.groups} if has_fit_parameter(model, "groups") else {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* rows were in every bag")  # The evaluation says so too.
        model.fit(X, y, dataset.weights, **groups)
    assessment = assess(model, X, y, dataset.weights, dataset.groups, seed)
    scores = assessment.evaluation
    dataset.attach_to(model, error=scores.error)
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


def _as_json(model: Any, assessment: "Assessment") -> dict[str, Any]:
    from bagwood.analysis.description import count_members, impurity_importance

    ranked = assessment.importance.to_dict()
    return (
        scores_as_json(assessment.evaluation)
        | {
            "members": count_members(model),
            "importance": dict(zip(ranked["feature"], ranked["mean"], strict=True)),
            "impurity_importance": impurity_importance(model),
        }
        | ({"best_params": model.best_params_} if hasattr(model, "best_params_") else {})
    )


def _print_summary(method: str, model: Any, dataset: "Dataset", assessment: "Assessment") -> None:
    from bagwood.analysis.description import count_members

    (n_rows, n_features), (_, title, member) = dataset.features.shape, METHODS[method]
    size = f" of {counted(count_members(model) or 1, member)}" if member else ""
    say(
        f"{title}{size} for the {dataset.task} of {dataset.reading.target}, from {counted(n_rows, 'row')} "
        f"and {counted(n_features, 'feature')}."
    )
    if hasattr(model, "best_params_"):
        say(f"It chose {', '.join(f'{name}={value}' for name, value in model.best_params_.items())}.")
    print_scores(assessment.evaluation)
    ranked = assessment.importance.to_dict()
    rises = [assessment.evaluation.format_error(rise) for rise in ranked["mean"]]
    width = max(map(len, rises[:_FEATURES_SHOWN]))
    say("", "The columns that matter, by the rise in error when each is shuffled:")
    table = {"column": ranked["feature"], "rise".rjust(width): [rise.rjust(width) for rise in rises]}
    click.echo(text_table(table, _FEATURES_SHOWN))
