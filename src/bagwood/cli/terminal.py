"""What the commands share: their file arguments, and how they speak."""

from pathlib import Path

import click

from bagwood.views.text import printable

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def notice(text: str) -> None:
    click.echo(printable(text), err=True)


def check_output(output: Path | None, *inputs: Path) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input."""
    if output is None:
        return
    if output.exists() and any(output.samefile(path) for path in inputs):
        raise ValueError(
            f"{output} is an input, and would be overwritten. Choose another name for the output."
        )
    if not output.parent.is_dir():
        raise ValueError(f"{output} cannot be written, since there is no folder {output.parent}.")
