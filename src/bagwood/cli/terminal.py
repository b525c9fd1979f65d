"""What the commands share: their file arguments, and how they speak."""

import json
import math
import os
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from bagwood.cli.wording import for_the_command
from bagwood.views.text import printable

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
COLUMNS_SHOWN = 40  # in a list of a table's columns


def notice(text: str) -> None:
    click.echo(printable(text), err=True)


def tell(notices: Iterable[str], warnings: Iterable[str] = ()) -> None:
    for text in notices:
        notice(text)
    for text in warnings:
        warn(text)


def warn(text: str) -> None:
    """Show a warning once, and keep it for `--json`."""
    if (text := for_the_command(text)) not in warnings_so_far():
        warnings_so_far().append(text)
        notice(f"Warning: {text}")


def warnings_so_far() -> list[str]:
    """This run's warnings, with those that the library raised."""
    return click.get_current_context().meta.setdefault("bagwood.warnings", [])


def as_json_text(answer: dict[str, Any]) -> str:
    """One object, which ends with the run's `warnings`. It is ASCII, so that any terminal can show it."""
    return json.dumps(_plain(answer | {"warnings": warnings_so_far()}))


def _plain(value: Any) -> Any:
    """JSON has no arrays of NumPy's, and no NaN."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_outputs(outputs: Iterable[Path | None], *inputs: Path) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace another file."""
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


def say(*lines: str) -> None:
    """Print lines of the answer."""
    for line in lines:
        click.echo(printable(line))


def shows_progress() -> bool:
    return sys.stderr.isatty()


def command_line() -> str:
    """This run, as it can be typed again."""
    return shlex.join(["bagwood", *click.get_current_context().meta["bagwood.words"]])
