"""`bagwood predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.files import check_times, load_predictor
from bagwood.cli.options import at_option, file_options, jobs_option, json_option, keep_option
from bagwood.cli.paths import INPUT, check_outputs
from bagwood.cli.rows import close_rows, output_option, write_rows
from bagwood.cli.terminal import tell
from bagwood.tables.files.options import FileOptions

if TYPE_CHECKING:
    from bagwood.models.base import Model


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
@at_option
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
    times: tuple[float, ...],
    options: FileOptions,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Write a prediction for each row of a file, in order.

    MODEL is the file that 'bagwood fit --model' saved. DATA needs its columns, in any order.
    """
    check_outputs([output], model_path, data)
    from bagwood.tables.files.with_schema import FileWithSchema
    from bagwood.workflows.predict_file import Extras, predict_blocks, scores_unseen_levels

    model = load_predictor(model_path, jobs)
    _refuse_unsupported(model, coverage, explain)
    check_times(model, times)
    extras = Extras(coverage=coverage, n_reasons=explain, times=times)
    file = FileWithSchema(data, model, options, keep=keep, scores_unseen=scores_unseen_levels(model))
    write_rows(predict_blocks(model, file, extras), output, "predictions" if as_json else None)
    # The file is read as the rows are written, so only now are its notes complete.
    tell(file.notes.notices, file.notes.warnings)
    close_rows({"rows": file.n_rows, "unseen": file.unseen, "notices": file.notes.notices}, output, as_json)


def _refuse_unsupported(model: "Model[Any]", coverage: float | None, explain: int | None) -> None:
    from bagwood.analysis.explain.shap import can_explain
    from bagwood.models.access import fit_of

    fit = fit_of(model)
    name = type(model).__name__
    if coverage is not None and fit.is_survival:
        raise ValueError("--coverage does not go with a survival forest. For its chances, give --at.")
    if coverage is not None and not (hasattr(model, "predict_set") or hasattr(model, "predict_interval")):
        raise ValueError(
            f"--coverage needs held-out rows, which this {name} does not offer. Fit with --method forest, "
            "tuned, extra-trees, boosting or auto."
        )
    if explain and not can_explain(fit):
        raise ValueError(
            f"--explain cannot explain this {name}. Fit with --method forest, tuned, extra-trees, cart, "
            "boosting or auto, or with bagging of cart."
        )
