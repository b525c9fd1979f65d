"""`bagwood predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bagwood.cli.files import check_times, class_named, load_predictor
from bagwood.cli.options import (
    at_option,
    explain_option,
    file_options,
    jobs_option,
    json_option,
    keep_all_option,
    keep_option,
    table_text,
)
from bagwood.cli.paths import INPUT, check_outputs, data_argument
from bagwood.cli.rows import close_rows, is_read_by_people, is_workbook, output_option, write_rows
from bagwood.cli.terminal import tell
from bagwood.tables.files.options import FileOptions

if TYPE_CHECKING:
    from bagwood.models.base import Model
    from bagwood.tables.files.with_schema import FileRows, FileWithSchema


@click.command(epilog="Example: bagwood predict penguins.bagwood new.csv --keep id --output predictions.csv")
@click.argument("model_path", metavar="MODEL", type=INPUT)
@data_argument
@output_option
@keep_option
@keep_all_option
@click.option(
    "--coverage",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Add bounds, or a set of classes, that hold the truth this often, such as 0.9.",
)
@explain_option
@click.option(
    "--of-class",
    type=table_text,
    metavar="CLASS",
    help="The class that --explain and --sort are for. By default, each row's own is explained.",
)
@click.option("--only", type=click.Choice(["for", "against"]), help="Give only the reasons on one side.")
@click.option("--sort", is_flag=True, help="Put the highest prediction, probability or risk first.")
@at_option
@file_options
@jobs_option
@json_option
def predict(
    model_path: Path,
    data: tuple[Path, ...],
    output: Path | None,
    keep: tuple[str, ...],
    keep_all: bool,
    coverage: float | None,
    explain: int | None,
    of_class: str | None,
    only: str | None,
    sort: bool,
    times: tuple[float, ...],
    options: FileOptions,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Write a prediction for each row of a file, in order.

    MODEL is the file that 'bagwood fit --model' saved. DATA needs its columns, in any order. Several
    files are read as one table.
    """
    check_outputs([output], model_path, *data)
    if only and not explain:
        raise ValueError("--only goes with --explain. Add that, as in --explain 3.")
    if of_class is not None and not (explain or sort):
        raise ValueError("--of-class goes with --explain or --sort. Add one of them.")
    from bagwood.tables.files.with_schema import FileWithSchema
    from bagwood.workflows import predict_file
    from bagwood.workflows.workbook_values import WorkbookValues

    model = load_predictor(model_path, jobs)
    _refuse_unsupported(model, coverage, explain)
    check_times(model, times)
    explained = class_named("--of-class", of_class, getattr(model, "classes_", None))
    if sort and explained is None and hasattr(model, "decision_"):
        explained = model.decision_.positive
    extras = predict_file.Extras(
        coverage=coverage,
        n_reasons=explain,
        of_class=explained,
        only=only,
        times=times,
        rounds_probabilities=is_read_by_people(output, as_json),
        renames_kept=keep_all,
    )
    order = predict_file.ranking_column(model, extras.of_class) if sort else None
    scores_unseen = predict_file.scores_unseen_levels(model)
    file = FileWithSchema(data, model, options, keep=keep, keep_all=keep_all, scores_unseen=scores_unseen)
    blocks = predict_file.predict_blocks(
        model, _rows_of_a_sheet(file) if is_workbook(output) else file, extras
    )
    if order:
        blocks = predict_file.sort_blocks(blocks, *order)
    values = WorkbookValues(
        schema=model.schema_,
        spellings=file.spellings,
        n_copied=len(file.kept_names),
        file=file.file,
        options=options,
    )
    write_rows(blocks, output, "predictions" if as_json else None, values)
    # The file is read as the rows are written, so only now are its notes complete.
    tell(file.notes.notices, file.notes.warnings)
    close_rows({"rows": file.n_rows, "unseen": file.unseen, "notices": file.notes.notices}, output, as_json)


def _rows_of_a_sheet(file: "FileWithSchema") -> list["FileRows"]:
    """All are read before any is predicted, so that too many are refused at once."""
    from bagwood.tables.files.write_workbook import check_row_count

    blocks = []
    for block in file:
        check_row_count(file.n_rows)
        blocks.append(block)
    return blocks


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
