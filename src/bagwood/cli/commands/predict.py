"""`bagwood predict`."""

from pathlib import Path
from typing import Any

import click

from bagwood.cli.files import close_rows, open_model, output_option, write_rows
from bagwood.cli.options import file_options, jobs_option, json_option, keep_option
from bagwood.cli.terminal import INPUT, check_outputs, tell
from bagwood.tables.files.options import FileOptions


@click.command(epilog="Example: bagwood predict penguins.bagwood new.csv --keep id --output predictions.csv")
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.argument("data", type=INPUT)
@output_option
@keep_option
@click.option(
    "--coverage",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Add bounds, or a set of classes, that hold the truth this often, such as 0.9.",
)
@click.option("--explain", type=click.IntRange(1), metavar="N", help="Add each row's N main reasons.")
@file_options
@jobs_option
@json_option
def predict(
    model_path: Path,
    data: Path,
    output: Path | None,
    keep: tuple[str, ...],
    coverage: float | None,
    explain: int | None,
    options: FileOptions,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Write a prediction for each row of a file, in order.

    MODEL is the file that 'bagwood fit --model' saved. DATA needs its columns, in any order.
    """
    check_outputs([output], model_path, data)
    from bagwood.tables.files.with_schema import FileWithSchema
    from bagwood.workflows.predict_file import predict_blocks

    model = open_model(model_path, jobs)
    _refuse_what_it_lacks(model, coverage, explain)
    later = FileWithSchema(data, model, options, keep=keep)
    write_rows(predict_blocks(model, later, coverage, explain), output, "predictions" if as_json else None)
    tell(later.notes.notices, later.notes.warnings)
    close_rows(
        {"rows": later.n_rows, "unseen": later.unseen, "notices": later.notes.notices}, output, as_json
    )


def _refuse_what_it_lacks(model: Any, coverage: float | None, explain: int | None) -> None:
    from bagwood.models.additive import as_additive

    name = type(model).__name__
    if coverage is not None and not (hasattr(model, "predict_interval") or hasattr(model, "predict_set")):
        raise ValueError(
            f"--coverage needs a forest's out-of-bag rows, which this {name} does not offer. Fit with "
            "--method forest, tuned or extra-trees."
        )
    if explain and as_additive(model) is None:
        raise ValueError(
            f"--explain cannot explain this {name}. Fit with --method forest, tuned, extra-trees, cart or "
            "boosting, or with bagging of cart."
        )
