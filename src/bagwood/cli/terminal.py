"""How the commands print. Results go to standard output, and notices and warnings to standard error."""

import json
import math
import shlex
import sys
from collections.abc import Iterable
from typing import Any

import click

from bagwood.cli.spelling import for_the_command
from bagwood.views.text import printable

COLUMNS_SHOWN = 40  # in a list of a table's columns


def say(*lines: str) -> None:
    """Print lines of the result."""
    for line in lines:
        click.echo(printable(for_the_command(line)))


def notice(*texts: str) -> None:
    for text in texts:
        click.echo(printable(for_the_command(text)), err=True)


def warn(*texts: str) -> None:
    """Show each warning once, and keep it for `--json` and the report."""
    shown = warnings_so_far()
    for text in map(for_the_command, texts):
        if text not in shown:
            shown.append(text)
            notice(f"Warning: {text}")


def tell(notices: Iterable[str], warnings: Iterable[str]) -> None:
    notice(*notices)
    warn(*warnings)


def warnings_so_far() -> list[str]:
    """This run's warnings, with those that the library raised."""
    return click.get_current_context().meta.setdefault("bagwood.warnings", [])


def as_json_text(result: dict[str, Any]) -> str:
    """One object, which ends with the run's `warnings`. It is ASCII, so that any terminal can show it."""
    return json.dumps(_as_json_value(result | {"warnings": warnings_so_far()}))


def print_json(result: dict[str, Any]) -> None:
    click.echo(as_json_text(result))


def _as_json_value(value: Any) -> Any:
    """JSON has no NumPy arrays, and no NaN."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str):
        return for_the_command(value)
    if isinstance(value, dict):
        return {key: _as_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def shows_progress() -> bool:
    return sys.stderr.isatty()


def remember_command_line(context: click.Context, words: list[str]) -> None:
    context.meta["bagwood.command_line"] = shlex.join(["bagwood", *words])


def command_line() -> str:
    """This run, as it can be typed again."""
    return click.get_current_context().meta["bagwood.command_line"]
