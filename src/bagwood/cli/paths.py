"""The files that a command is given, checked before any work is done."""

import os
from collections.abc import Iterable
from pathlib import Path

import click

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def check_outputs(outputs: Iterable[Path | None], *inputs: Path) -> None:
    """Refuse an output that cannot be written or would replace another file."""
    named = list(filter(None, outputs))
    for place, output in enumerate(named):
        if output.exists() and any(output.samefile(path) for path in inputs):
            raise ValueError(
                f"{output} is an input, and would be overwritten. Choose another name for the output."
            )
        if output.resolve() in map(Path.resolve, named[:place]):
            raise ValueError(f"{output} is named for two outputs. Give each its own file.")
        if not output.parent.is_dir():
            raise ValueError(f"{output} cannot be written, since there is no folder {output.parent}.")
        if not output.exists() and not os.access(output.parent, os.W_OK):
            raise ValueError(f"{output} cannot be written, since the folder {output.parent} is read-only.")
