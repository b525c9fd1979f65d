"""`bagwood evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.commands.select import NOT_SELECTED
from bagwood.cli.files import describe_run, draw_fit_page, load_predictor, write_page
from bagwood.cli.options import (
    column_option,
    event_option,
    file_options,
    jobs_option,
    json_option,
    positive_option,
    report_option,
)
from bagwood.cli.paths import INPUT, check_outputs, data_argument
from bagwood.cli.scores import print_scores, scores_as_json
from bagwood.cli.terminal import notice, print_json, say, tell, warn
from bagwood.tables.files.options import FileOptions, counted, quoted
from bagwood.tables.parse_settings import Reading

if TYPE_CHECKING:
    from bagwood.analysis.diagnostics.drift import Drift
    from bagwood.analysis.evaluation.metrics import Evaluation
    from bagwood.models.base import Model
    from bagwood.tables.files.with_schema import FileRows
    from bagwood.tables.training.table import TrainingTable
    from bagwood.workflows.assess import Assessment


@click.command(epilog="Example: bagwood evaluate penguins.bagwood next-season.csv")
@click.argument("model_path", metavar="MODEL", type=INPUT)
@data_argument
@column_option("--target", "The column of true answers. By default, the one that the model was fitted to.")
@event_option
@positive_option
@column_option("--weights", "Each row's weight.")
@column_option("--groups", "Rows that share this column's value count as one case in the interval.")
@report_option
@file_options
@jobs_option
@json_option
def evaluate(
    model_path: Path,
    data: tuple[Path, ...],
    target: str | None,
    event: str | None,
    positive: str | None,
    weights: str | None,
    groups: str | None,
    report: Path | None,
    options: FileOptions,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Score a saved model on new rows whose answers are known, and say which columns have drifted."""
    check_outputs([report], model_path, *data)
    from bagwood.analysis.diagnostics.drift import describe_drift, find_drift
    from bagwood.tables.files.read.opening import name_of
    from bagwood.tables.files.with_schema import FileWithSchema
    from bagwood.workflows.model_summary import task_of
    from bagwood.workflows.score_file import is_training_table, read_later_table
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
        raise ValueError(f"{name_of(data)} has no row with a value of the target.")
    if rows.events is not None and not rows.events.any():
        raise ValueError(f"{name_of(data)} has no event, so the order of its times cannot be scored.")
    table = read_later_table(model, rows.features, rows.y, rows.weights, rows.groups)
    drifts = None
    if is_training_table(model, table):
        scores, assessment = _score_training_rows(model, rows, reading, with_assessment=bool(report))
    else:
        scores, assessment = _score_later_rows(model, rows, table, reading, with_assessment=bool(report))
        drifts = find_drift(table.schema, reading.profiles, table.values)
    warn(*scores.warnings)
    if assessment is not None and report:
        account = describe_run(reading.dropped, file.notes.notices) | {
            "row_numbers": rows.rows,
            "drifts": drifts,
        }
        write_page(draw_fit_page(model, rows.features, rows.y, assessment, account), report)
    n_rows = rows.features.height
    if as_json:
        read = {"task": task, "rows": n_rows, "unseen": file.unseen, "notices": file.notes.notices}
        print_json(read | scores_as_json(scores) | _drift_as_json(table.schema.display_names, drifts))
    else:
        say(f"Scored {counted(n_rows, 'row')}.")
        if drifted := describe_drift(table.schema, drifts or []):
            say(drifted)
        print_scores(scores)


def _drift_as_json(names: list[str], drifts: "list[Drift] | None") -> dict[str, Any]:
    if not drifts:
        return {"drifted": None, "shift": None}
    return {
        "drifted": [names[drift.column] for drift in drifts if drift.has_drifted],
        "shift": {names[drift.column]: drift.shift for drift in drifts},
    }


def _score_later_rows(
    model: "Model[Any]", rows: "FileRows", table: "TrainingTable", reading: Reading, with_assessment: bool
) -> "tuple[Evaluation, Assessment | None]":
    from bagwood.workflows.score_file import assess_later_rows, evaluate_later_rows, predict_later_rows

    if reading.weights and rows.weights is None:
        notice(f"The fit was weighted by {quoted(reading.weights)}. To weigh these rows, give --weights.")
    if with_assessment:
        assessment = assess_later_rows(model, rows.features, table)
        return assessment.evaluation, assessment
    return evaluate_later_rows(model, predict_later_rows(model, rows.features, table), table), None


def _score_training_rows(
    model: "Model[Any]", rows: "FileRows", reading: Reading, with_assessment: bool
) -> "tuple[Evaluation, Assessment | None]":
    """The model has seen them, so they are scored out of bag or by cross-validation."""
    from bagwood.analysis.evaluation.oob_evaluation import oob_evaluation
    from bagwood.models.access import fit_of
    from bagwood.workflows.assess import assess, scores_itself

    is_cross_validated = not scores_itself(model)
    if is_cross_validated and reading.weights and rows.weights is None:
        raise _needs_option("--weights", reading.weights)
    if is_cross_validated and reading.groups and rows.groups is None:
        raise _needs_option("--groups", reading.groups)
    assessment = None
    if with_assessment or is_cross_validated:
        assessment = assess(model, rows.features, rows.y, rows.weights, rows.groups, model.random_state or 0)
    scores = assessment.evaluation if assessment else oob_evaluation(model, rows.features, rows.y)
    how = "by cross-validation"
    if not is_cross_validated:
        # A file of format version 1 does not hold the nested predictions.
        if NOT_SELECTED in reading.dropped.values() and not fit_of(model).oob_scores().is_selected:
            warn(
                "The model's columns were chosen on these rows, so this error is too low. See 'bagwood show'."
            )
        warn(*scores.warnings)
        how = "out of bag" if scores.error_source == "oob" else "as they were at the fit"
    warn(f"These are the model's training rows, which it has seen, so they are scored {how}.")
    return scores, assessment


def _needs_option(option: str, column: str) -> ValueError:
    return ValueError(
        "These are the model's training rows, so they can only be cross-validated as in the fit. For that, "
        f"add {option} {quoted(column)}."
    )
