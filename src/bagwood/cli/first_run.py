"""Explain the wait of a first run, which would look like a hang."""

import functools

import click

from bagwood.runtime.jit.numba_internals import call_before_compiling


@functools.cache
def _say_compiling_once() -> None:
    click.echo("Compiling for first use. Later runs will not wait for this.", err=True)


@functools.cache
def announce_compiling() -> None:
    """Nothing is said if all the code comes from the cache."""
    call_before_compiling(_say_compiling_once)
