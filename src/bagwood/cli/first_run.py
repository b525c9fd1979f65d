"""Explain the wait of a first run, which would look like a hang."""

import functools

import click
from numba.core import event


class _CompilingNotice(event.Listener):
    is_given = False

    def on_start(self, _: event.Event) -> None:
        if not self.is_given:
            self.is_given = True
            click.echo("Compiling for first use. Later runs will not wait for this.", err=True)

    def on_end(self, _: event.Event) -> None:
        """Numba requires both methods."""


@functools.cache
def announce_compiling() -> None:
    """The event does not fire for code that comes from the cache."""
    event.register("numba:compile", _CompilingNotice())
