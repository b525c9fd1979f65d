"""`bagwood evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.commands.select import NOT_SELECTED
from bagwood.cli.files import open_model
from bagwood.cli.options import column_option, file_options, jobs_option, json_option
from bagwood.cli.scores import print_scores, scores_as_json
from bagwood.cli.terminal import INPUT, as_json_text, notice, say, tell, warn
from bagwood.cli.wording import for_the_command
from bagwood.tables.files.options import FileOptions, counted, quoted
from bagwood.tables.parse_settings import Reading

if TYPE_CHECKING:
    from bagwood.analysis.evaluation.metrics import Evaluation
    from bagwood.tables.files.with_schema import FileRows


@click.command(epilog="Example: bagwood evaluate penguins.bagwood next-season.csv")
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.argument("data", type=INPUT)
@column_option("--target", "The column of true answers. By default, the one that the model was fitted to.")
@column_option("--weights", "Each row's weight.")
@column_option("--groups", "Rows that share this column's value count as one case in the interval.")
@file_options
@jobs_option
@json_option
def evaluate(
    model_path: Path,
    data: Path,
    target: str | None,
    weights: str | None,
    groups: str | None,
    options: FileOptions,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Score a saved model on new rows whose answers are known."""
    from bagwood.tables.files.with_schema import FileWithSchema
    from bagwood.workflows.model_summary import task_of

    model = open_model(model_path, jobs)
    if (task := task_of(model)) == "outliers":
        raise ValueError(f"{model_path} finds outliers, so it has no target to score. Use 'bagwood predict'.")
    later = FileWithSchema(
        data, model, options, target=target or True, weights=weights, groups=groups, stream=False
    )
    rows = later.whole()
    tell(later.notes.notices, later.notes.warnings)
    if rows.features.is_empty():
        raise ValueError(f"{data} has no row with a value of the target.")
    scores = _score(model, rows)
    tell([], list(map(for_the_command, scores.warnings)))
    if as_json:
        read = {
            "task": task,
            "rows": rows.features.height,
            "unseen": later.unseen,
            "notices": later.notes.notices,
        }
        click.echo(as_json_text(read | scores_as_json(scores)))
    else:
        say(f"Scored {counted(rows.features.height, 'row')}.")
        print_scores(scores)


def _score(model: Any, rows: "FileRows") -> "Evaluation":
    from bagwood.analysis.evaluation.oob import oob_evaluation
    from bagwood.workflows.assess import assess, has_bags
    from bagwood.workflows.score_file import evaluate_later_rows, is_training_table, read_later_table

    X, y, reading = rows.features, rows.target, model._fitted.schema.reading or Reading()
    table = read_later_table(model, X, y, rows.weights, rows.groups)
    if not is_training_table(model, table):
        if reading.weights and rows.weights is None:
            notice(f"The fit was weighted by {quoted(reading.weights)}. To weigh these rows, give --weights.")
        return evaluate_later_rows(model, X, table)
    if not has_bags(model):
        for role in "weights", "groups":
            if getattr(reading, role) and getattr(rows, role) is None:
                raise ValueError(
                    "These are the model's training rows, so they can only be cross-validated as in the "
                    f"fit. For that, add --{role} {quoted(getattr(reading, role))}."
                )
        warn(
            "These are the model's training rows, which it has seen, so they are scored by cross-validation."
        )
        return assess(model, X, y, rows.weights, rows.groups, model.random_state or 0).evaluation
    # A file of format version 1 does not hold the nested answers.
    if NOT_SELECTED in reading.dropped.values() and not model._out_of_bag.is_selected:
        warn("The model's columns were chosen on these rows, so this error is too low. See 'bagwood show'.")
    scores = oob_evaluation(model, X, y)
    tell([], list(map(for_the_command, scores.warnings)))
    how = "out of bag" if scores.error_source == "oob" else "as they were at the fit"
    warn(f"These are the model's training rows, which it has seen, so they are scored {how}.")
    return scores
