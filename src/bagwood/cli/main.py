"""The `bagwood` command."""

import warnings
from typing import Any

import click

from bagwood import __version__
from bagwood.cli.fit import fit
from bagwood.cli.predict import predict
from bagwood.cli.terminal import notice
from bagwood.views.text import printable


class _Commands(click.Group):
    """Shows the library's errors and warnings as plain lines, with no traceback."""

    def invoke(self, context: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: notice(f"Warning: {message}")
            try:
                return super().invoke(context)
            except BrokenPipeError:
                raise  # Click ends quietly when a reader such as `head` has had enough.
            except (ValueError, OSError) as error:
                raise click.ClickException(printable(error)) from error


@click.group(cls=_Commands, commands=[fit, predict])
@click.version_option(__version__, prog_name="bagwood")
def main() -> None:
    """Fit a random forest to a table, see its honest error, and predict from the saved model."""
