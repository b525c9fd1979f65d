"""`bagwood evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.commands.select import NOT_SELECTED
from bagwood.cli.files import load_predictor
from bagwood.cli.options import (
    column_option,
    event_option,
    file_options,
    jobs_option,
    json_option,
    positive_option,
)
from bagwood.cli.paths import INPUT
from bagwood.cli.scores import print_scores, scores_as_json
from bagwood.cli.terminal import notice, print_json, say, tell, warn
from bagwood.tables.files.options import FileOptions, counted, quoted
from bagwood.tables.parse_settings import Reading

if TYPE_CHECKING:
    from bagwood.analysis.evaluation.metrics import Evaluation
    from bagwood.models.base import Model
    from bagwood.tables.files.with_schema import FileRows


@click.command(epilog="Example: bagwood evaluate penguins.bagwood next-season.csv")
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.argument("data", type=INPUT)
@column_option("--target", "The column of true answers. By default, the one that the model was fitted to.")
@event_option
@positive_option
@column_option("--weights", "Each row's weight.")
@column_option("--groups", "Rows that share this column's value count as one case in the interval.")
@file_options
@jobs_option
@json_option
def evaluate(
    model_path: Path,
    data: Path,
    target: str | None,
    event: str | None,
    positive: str | None,
    weights: str | None,
    groups: str | None,
    options: FileOptions,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Score a saved model on new rows whose answers are known."""
    from bagwood.tables.files.with_schema import FileWithSchema
    from bagwood.workflows.model_summary import task_of
    from bagwood.workflows.training_file import reading_of

    model = load_predictor(model_path, jobs)
    task = task_of(model)
    if task == "outliers":
        raise ValueError(f"{model_path} finds outliers, so it has no target to score. Use 'bagwood predict'.")
    reading = reading_of(model)
    event = event or reading.event
    if task == "survival" and not event:
        raise ValueError(
            "The model was not fitted from a file, so it does not know its events. Give --event."
        )
    if task != "survival" and (event or positive):
        raise ValueError(f"--event and --positive go with a survival forest, but this model is for {task}.")
    if positive is None and event == reading.event:
        positive = reading.event_value
    file = FileWithSchema(
        data,
        model,
        options,
        target=target or True,
        weights=weights,
        groups=groups,
        event=event,
        positive=positive,
        stream=False,
    )
    rows = file.whole()
    tell(file.notes.notices, file.notes.warnings)
    if rows.features.is_empty():
        raise ValueError(f"{data} has no row with a value of the target.")
    scores = _score(model, rows)
    warn(*scores.warnings)
    n_rows = rows.features.height
    if as_json:
        read = {"task": task, "rows": n_rows, "unseen": file.unseen, "notices": file.notes.notices}
        print_json(read | scores_as_json(scores))
    else:
        say(f"Scored {counted(n_rows, 'row')}.")
        print_scores(scores)


def _score(model: "Model[Any]", rows: "FileRows") -> "Evaluation":
    """The model has seen its training rows, so those are scored out of bag or by cross-validation."""
    from bagwood.workflows.assess import scores_itself
    from bagwood.workflows.score_file import evaluate_later_rows, is_training_table, read_later_table
    from bagwood.workflows.training_file import reading_of

    reading = reading_of(model)
    table = read_later_table(model, rows.features, rows.y, rows.weights, rows.groups)
    if not is_training_table(model, table):
        if reading.weights and rows.weights is None:
            notice(f"The fit was weighted by {quoted(reading.weights)}. To weigh these rows, give --weights.")
        return evaluate_later_rows(model, rows.features, table)
    if scores_itself(model):
        return _score_out_of_bag(model, rows, reading)
    return _cross_validate(model, rows, reading)


def _score_out_of_bag(model: "Model[Any]", rows: "FileRows", reading: Reading) -> "Evaluation":
    from bagwood.analysis.evaluation.oob_evaluation import oob_evaluation
    from bagwood.models.access import fit_of

    # A file of format version 1 does not hold the nested predictions.
    if NOT_SELECTED in reading.dropped.values() and not fit_of(model).oob_scores().is_selected:
        warn("The model's columns were chosen on these rows, so this error is too low. See 'bagwood show'.")
    scores = oob_evaluation(model, rows.features, rows.y)
    warn(*scores.warnings)
    how = "out of bag" if scores.error_source == "oob" else "as they were at the fit"
    warn(f"These are the model's training rows, which it has seen, so they are scored {how}.")
    return scores


def _cross_validate(model: "Model[Any]", rows: "FileRows", reading: Reading) -> "Evaluation":
    from bagwood.workflows.assess import assess

    if reading.weights and rows.weights is None:
        raise _needs_option("--weights", reading.weights)
    if reading.groups and rows.groups is None:
        raise _needs_option("--groups", reading.groups)
    warn("These are the model's training rows, which it has seen, so they are scored by cross-validation.")
    seed = model.random_state or 0
    return assess(model, rows.features, rows.y, rows.weights, rows.groups, seed).evaluation


def _needs_option(option: str, column: str) -> ValueError:
    return ValueError(
        "These are the model's training rows, so they can only be cross-validated as in the fit. For that, "
        f"add {option} {quoted(column)}."
    )
