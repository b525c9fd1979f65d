"""The `bagwood` command."""

import io
import sys
import warnings
from typing import Any

import click

from bagwood import __version__
from bagwood.cli.commands.bootstrap import bootstrap
from bagwood.cli.commands.compare import compare
from bagwood.cli.commands.evaluate import evaluate
from bagwood.cli.commands.export import export
from bagwood.cli.commands.fit import fit
from bagwood.cli.commands.outliers import outliers
from bagwood.cli.commands.predict import predict
from bagwood.cli.commands.select import select
from bagwood.cli.commands.show import show
from bagwood.cli.commands.warmup import warmup
from bagwood.cli.spelling import for_the_command
from bagwood.cli.terminal import remember_command_line, warn
from bagwood.runtime.messages import message_of
from bagwood.views.text import printable


class _CommandGroup(click.Group):
    """Shows the library's errors and warnings as plain lines, with no traceback."""

    def list_commands(self, context: click.Context) -> list[str]:
        """In the order given. Click would sort them."""
        return list(self.commands)

    def parse_args(self, context: click.Context, words: list[str]) -> list[str]:
        remember_command_line(context, words)
        try:
            return super().parse_args(context, words)
        except click.NoSuchOption as error:
            raise _in_two_lines(error) from error

    def invoke(self, context: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # for a name that the terminal cannot show
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _show_warning
            try:
                return super().invoke(context)
            except BrokenPipeError:
                raise  # Click ends quietly when a reader such as `head` has had enough.
            except click.UsageError as error:
                raise _in_two_lines(error) from error
            except (ValueError, OSError, ImportError) as error:
                message = for_the_command(message_of(error))
                raise click.ClickException(printable(message)) from error
            except MemoryError as error:
                raise click.ClickException("There is not enough memory. Try fewer rows or trees.") from error


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    # This loads NumPy, which must wait until --jobs has been read.
    from bagwood.tables.unseen_levels import UnseenLevelsWarning

    # The reader of a file counts unseen levels in a notice of its own.
    if not isinstance(message, UnseenLevelsWarning):
        warn(message_of(message))


def _in_two_lines(error: click.UsageError) -> click.ClickException:
    """Click's own form of a usage error takes four lines."""
    command = error.ctx.command_path if error.ctx else "bagwood"
    message = " ".join(error.format_message().split())
    short = click.ClickException(f"{printable(message)}\nSee '{command} --help'.")
    short.exit_code = error.exit_code  # type: ignore[misc]
    return short


@click.group(
    cls=_CommandGroup,
    commands=[fit, predict, evaluate, show, compare, select, outliers, bootstrap, export, warmup],
    epilog="Example: bagwood fit penguins.csv --target species --report penguins.html",
)
@click.version_option(__version__, prog_name="bagwood")
def main() -> None:
    """Fit a model to a table, see its honest error, and predict from the saved model."""
