"""How the commands read a training file, and open and write models and reports."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.spelling import for_the_command
from bagwood.cli.terminal import command_line, notice, shows_progress, tell, warn, warnings_so_far
from bagwood.tables.files.options import FileOptions, Roles, listed, quoted
from bagwood.views.text import with_article

if TYPE_CHECKING:
    from bagwood.models.base import Model
    from bagwood.tables.files.dataset import Dataset
    from bagwood.workflows.assess import Assessment

_TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".xlsx", ".xls", ".parquet", ".pq")


def read_data(paths: Sequence[Path], roles: Roles, options: FileOptions) -> "Dataset":
    """Read a training file, and say what was decided."""
    from bagwood.tables.files.dataset import read_dataset

    if roles.event and roles.task:
        raise ValueError("--event makes the target a time, so it does not go with --task.")
    if shows_progress():
        from bagwood.cli.first_run import announce_compiling

        announce_compiling()
    dataset = read_dataset(paths, roles, options)
    tell([*dataset.notices, *dataset.list_classes()], dataset.warnings)
    return dataset


def load_model(path: Path) -> "Model[Any]":
    from bagwood.formats.model_file import load

    try:
        return load(path)
    except ValueError as error:
        if path.suffix.lower() in _TABLE_SUFFIXES:
            raise ValueError(
                f"{path} is not a bagwood model file. Give the model first, as fit --model saved it."
            ) from error
        raise


def load_predictor(path: Path, jobs: int | None) -> "Model[Any]":
    """A saved model, ready to predict."""
    from bagwood.models.access import require_one_output

    model = load_model(path)
    if not hasattr(model, "predict"):
        advice = " Save its estimator_ instead." if hasattr(model, "estimator_") else ""
        raise ValueError(
            f"{path} holds {with_article(type(model).__name__)}, which predicts nothing.{advice}"
        )
    require_one_output(model, f"bagwood {click.get_current_context().info_name}")
    return model.set_params(n_jobs=jobs)


def write_model(model: "Model[Any]", path: Path | None) -> None:
    """This run's threads and progress bar are not saved with the model."""
    if path is None:
        return
    from bagwood.formats.model_file import save

    if "verbose" in model.get_params(deep=False):
        model.set_params(verbose=0)
    jobs = model.n_jobs
    save(model.set_params(n_jobs=None), path)
    model.set_params(n_jobs=jobs)
    notice(f"Saved the model to {path}.")


def check_times(model: "Model[Any]", times: Sequence[float]) -> None:
    """Those of `--at`, for a fitted model."""
    if not times:
        return
    if not hasattr(model, "unique_times_"):
        raise ValueError("--at needs a survival forest. Fit one with --target TIME --event COLUMN.")
    last_time = model.unique_times_[-1]
    if max(times) > last_time:
        warn(
            f"No training row was followed past {last_time:,.15g}. "
            f"The chance for a later time is that for this one, and so too high."
        )


def class_named(option: str, word: str | None, classes: Any) -> Any:
    """The class that an option's word names, by the rules for a file's cell."""
    if word is None:
        return None
    if classes is None:
        raise ValueError(f"{option} names a class, but this model has none. Leave it out.")
    import polars as pl

    from bagwood.tables.files.infer.classes import as_known_classes
    from bagwood.tables.files.parse.known_levels import KnownLevels
    from bagwood.tables.values import as_level

    labels = classes.tolist() if hasattr(classes, "tolist") else classes
    levels = list(map(as_level, labels))
    found, _ = KnownLevels(levels, keeps_case=False).match(as_known_classes(pl.Series([word]), levels), na=())
    if found[0] not in levels:
        raise ValueError(
            f"{option} {quoted(word)} is not one of the classes, which are {listed(labels, 20)}."
        )
    return labels[levels.index(found[0])]


def describe_run(dropped: dict[str, str], notices: list[str]) -> dict[str, Any]:
    """The arguments by which every report says how it came about."""
    return {
        "dropped": dropped,
        "notices": [for_the_command(text) for text in notices],
        "warnings": warnings_so_far(),
        "command": command_line(),
    }


def draw_fit_page(
    model: "Model[Any]", X: Any, y: Any, assessment: "Assessment", account: dict[str, Any]
) -> str:
    from bagwood.report.pages import fit_page

    # The page shows the evaluation's own warnings too.
    spelt = [for_the_command(text) for text in assessment.evaluation.warnings]
    evaluation = dataclasses.replace(assessment.evaluation, warnings=spelt)
    return fit_page(model, X, y, dataclasses.replace(assessment, evaluation=evaluation), **account)


def write_page(page: str | None, path: Path | None) -> None:
    if page and path:
        from bagwood.report import pages

        pages.write_page(page, path)
        notice(f"Wrote the report to {path}.")
