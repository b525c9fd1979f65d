"""`bagwood export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import bagwood
from bagwood.cli.files import load_model
from bagwood.cli.options import json_option
from bagwood.cli.paths import INPUT, OUTPUT, check_outputs
from bagwood.cli.terminal import notice, print_json
from bagwood.runtime.atomic_write import replacing

if TYPE_CHECKING:
    from bagwood.models.base import Model

_FORMAT_OF_SUFFIX = {".onnx": "onnx", ".tl": "treelite", ".treelite": "treelite"}


@click.command(epilog="Example: bagwood export penguins.bagwood penguins.onnx")
@click.argument("model_path", metavar="MODEL", type=INPUT)
@click.argument("out", type=OUTPUT)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["onnx", "treelite"]),
    help="By default the end of OUT decides: .onnx, or .tl for Treelite.",
)
@json_option
def export(model_path: Path, out: Path, format_name: str | None, as_json: bool) -> None:
    """Write a saved model as an ONNX or Treelite file.

    OUT is that file, such as model.onnx. It runs without Python.
    """
    check_outputs([out], model_path)
    format_name = format_name or _FORMAT_OF_SUFFIX.get(out.suffix.lower())
    if format_name is None:
        raise ValueError(f"The name {out} does not tell the format. End it in .onnx or .tl, or add --format.")
    from bagwood.formats.export.legend import legend
    from bagwood.models.access import fit_of

    model = load_model(model_path)
    content = _serialized(model, format_name)
    with replacing(out) as file:
        file.write(content)
    if as_json:
        summary = {"output": str(out), "format": format_name, "bytes": len(content)}
        print_json(summary | legend(fit_of(model)))
    else:
        notice(f"Wrote {len(content):,} bytes to {out}.")


def _serialized(model: "Model[Any]", format_name: str) -> bytes:
    try:
        if format_name == "onnx":
            return bagwood.to_onnx(model).SerializeToString()
        return bagwood.to_treelite(model).serialize_bytes()
    except ModuleNotFoundError as error:
        raise click.ClickException(str(error)) from error
