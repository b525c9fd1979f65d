"""`bagwood predict`."""

import contextlib
import sys
from pathlib import Path

import click

from bagwood.cli.terminal import INPUT, OUTPUT, check_output
from bagwood.runtime.writing import replacing


@click.command(epilog="Example: bagwood predict penguins.bagwood new.csv --output predictions.csv")
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.argument("data", type=INPUT)
@click.option("--output", type=OUTPUT, help="Write to this CSV file, and not to standard output.")
def predict(model_path: Path, data: Path, output: Path | None) -> None:
    """Write a prediction for each row of a CSV or Parquet file, with the classes' probabilities."""
    check_output(output, model_path, data)
    from sklearn.base import is_classifier

    from bagwood.formats.model_file import load
    from bagwood.tables.files import read_table, write_csv

    model = load(model_path)
    table = read_table(data, model.schema_)
    if is_classifier(model):
        shares = model.predict_proba(table)
        columns = {"prediction": model.classes_[shares.argmax(axis=1)].tolist()}
        columns |= {
            f"probability_{label}": share for label, share in zip(model.classes_, shares.T, strict=True)
        }
    else:
        columns = {"prediction": model.predict(table)}
    with replacing(output) if output else contextlib.nullcontext(sys.stdout.buffer) as file:
        write_csv(columns, file)
