"""The paths that a command is given, checked before any work is done."""

import os
from collections.abc import Iterable
from pathlib import Path

import click

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
# Several files with the same columns are read as one table.
data_argument = click.argument("data", type=INPUT, nargs=-1, required=True)


def check_outputs(outputs: Iterable[Path | None], *inputs: Path) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output."""
    earlier_outputs = set()
    for output in filter(None, outputs):
        if output.exists() and any(output.samefile(path) for path in inputs):
            raise ValueError(
                f"{output} is an input, and would be overwritten. Choose another name for the output."
            )
        if output.resolve() in earlier_outputs:
            raise ValueError(f"{output} is named for two outputs. Give each its own file.")
        if not output.parent.is_dir():
            raise ValueError(f"{output} cannot be written, since there is no folder {output.parent}.")
        if not output.exists() and not os.access(output.parent, os.W_OK):
            raise ValueError(f"{output} cannot be written, since the folder {output.parent} is read-only.")
        earlier_outputs.add(output.resolve())
