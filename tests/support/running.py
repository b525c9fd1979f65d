"""Run the command inside the test's own process."""

import io
import json

import polars as pl
from click.testing import CliRunner

from bagwood.cli.main import main


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def succeed(*words):
    result = run(*words)
    assert result.exit_code == 0, result.stderr
    return result


def as_json(*words):
    return json.loads(succeed(*words, "--json").stdout)


def as_table(*words):
    return pl.read_csv(io.StringIO(succeed(*words).stdout))


def refusal(*words):
    """The message of a run that fails in one or two lines, and prints no result."""
    result = run(*words)
    message = result.stderr[result.stderr.index("Error: ") :]
    assert result.exit_code
    assert not result.stdout
    assert len(message.splitlines()) <= 2
    return message
