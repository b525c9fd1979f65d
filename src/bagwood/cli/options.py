"""The options that several commands share.

`file_options` and `role_options` each pass a command one record in place of their many values.
"""

import ast
import dataclasses
import functools
import math
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from bagwood.cli.paths import OUTPUT
from bagwood.tables.files.options import FileOptions, Roles

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

_CONSTANTS = {"true": "True", "false": "False", "none": "None", "null": "None"}
_THREAD_VARIABLES = (
    "POLARS_MAX_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else.")
seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    show_default=True,
    help="The same seed gives the same answer.",
)
report_option = click.option("--report", type=OUTPUT, help="Write a page of charts to this HTML file.")
folds_option = click.option(
    "--folds", type=click.IntRange(2), default=5, show_default=True, help="The folds of cross-validation."
)
model_option = click.option("--model", "model_path", type=OUTPUT, help="Save the model to this file.")


def trees_option(default: str) -> Decorator:
    return click.option(
        "--trees", type=click.IntRange(1), help=f"The number of trees. By default, {default}."
    )


def _limit_libraries(context: click.Context, option: click.Parameter, jobs: int | None) -> int | None:
    """Polars and the linear algebra libraries size their own pools of threads when they are imported."""
    if jobs and "numpy" not in sys.modules:
        n_threads = min(jobs, os.cpu_count() or 1)
        for variable in _THREAD_VARIABLES:
            os.environ[variable] = str(n_threads)
    return jobs


jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1),
    callback=_limit_libraries,
    help="The threads to use. By default, every core.",
)


def _parse_setting(word: str) -> tuple[str, Any]:
    """The value is a Python literal, or else text."""
    name, equals_sign, text = map(str.strip, table_text(word).partition("="))
    if not (name and equals_sign):
        raise click.BadParameter(f"{word!r} is not of the form NAME=VALUE, such as max_depth=8.")
    try:
        return name, ast.literal_eval(_CONSTANTS.get(text.lower(), text))
    except (ValueError, SyntaxError, TypeError):
        return name, text


set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    callback=lambda context, option, words: dict(map(_parse_setting, words)),
    metavar="NAME=VALUE",
    help="An argument of the model, such as max_depth=8. Repeatable.",
)


def _as_record(record: type[FileOptions | Roles], keyword: str, options: list[Decorator]) -> Decorator:
    """Add the options to a command, which receives their values as one record under `keyword`."""
    field_names = [field.name for field in dataclasses.fields(record)]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_record(**values: Any) -> Any:
            given = {name: values.pop(name) for name in field_names if name in values}
            return command(**values, **{keyword: record(**given)})

        decorated: Command = with_record
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def table_text(word: str) -> str:
    """A word as UTF-8. Under an ASCII locale, Python leaves an argument's other bytes undecoded."""
    return word.encode(errors="surrogateescape").decode(errors="replace")


def column_option(flag: str, text: str, **settings: Any) -> Decorator:
    return click.option(flag, type=table_text, metavar="COLUMN", help=text, **settings)


file_options = _as_record(
    FileOptions,
    "options",
    [
        click.option(
            "--na",
            type=table_text,
            multiple=True,
            metavar="VALUE",
            help="A value that means missing. Repeatable.",
        ),
        click.option(
            "--header/--no-header", default=None, help="With no header, columns are named 1, 2 and so on."
        ),
        click.option(
            "--header-row", type=click.IntRange(1), metavar="N", help="The row that holds the names."
        ),
        click.option(
            "--sheet",
            type=table_text,
            multiple=True,
            metavar="NAME",
            help="A workbook's sheet, by name or by number from 1. Repeatable.",
        ),
        click.option("--all-sheets", is_flag=True, help="Read every visible sheet, as one table."),
        click.option("--separator", metavar="CHARACTER", help="What separates columns, such as ';' or tab."),
        click.option("--encoding", metavar="NAME", help="The text's encoding, such as utf-8 or gb18030."),
        click.option(
            "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,234 is unclear."
        ),
        click.option(
            "--date-order",
            type=click.Choice(["dmy", "mdy", "ymd"]),
            help="The order, where 01/02/03 is unclear.",
        ),
        click.option(
            "--first-year", type=int, metavar="YEAR", help="The earliest that a two-digit year stands for."
        ),
        click.option("--keep-case", is_flag=True, help="Take 'a' and 'A' as different levels."),
        click.option("--keep-totals", is_flag=True, help="Take rows that look like totals as data."),
    ],
)


event_option = column_option(
    "--event", "For survival: whether each time in the target is an event's, or censored."
)
positive_option = click.option(
    "--positive",
    type=table_text,
    metavar="VALUE",
    help="The value of --event that means the event. For a threshold, the class to catch.",
)
at_option = click.option(
    "--at",
    "times",
    type=click.FloatRange(0, math.inf, max_open=True),
    multiple=True,
    metavar="TIME",
    help="For survival: a time at which to give the chance of no event yet. Repeatable.",
)


def role_options(
    *, with_target: bool = True, with_event: bool = False, with_directions: bool = False
) -> Decorator:
    """What each column is for, as the argument `roles`."""
    feature_options = [
        column_option("--drop", "Leave a column out. Repeatable.", multiple=True),
        column_option("--categorical", "Take a column as categories. Repeatable.", multiple=True),
        column_option("--numeric", "Take a column as numbers. Repeatable.", multiple=True),
    ]
    if with_directions:
        feature_options += [
            column_option(
                "--increasing", "The prediction never falls as it rises. Repeatable.", multiple=True
            ),
            column_option(
                "--decreasing", "The prediction never rises as it rises. Repeatable.", multiple=True
            ),
        ]
    if not with_target:
        return _as_record(Roles, "roles", feature_options)
    tasks = click.Choice(["classification", "regression"])
    return _as_record(
        Roles,
        "roles",
        [
            column_option("--target", "The column to predict.", required=True),
            click.option("--task", type=tasks, help="By default the target decides."),
            *([event_option, positive_option] if with_event else []),
            *feature_options,
            column_option("--groups", "Rows that share this column's value are drawn together."),
            column_option("--weights", "Each row's weight."),
        ],
    )


keep_option = column_option("--keep", "Copy a column to the output. Repeatable.", multiple=True)
keep_all_option = click.option("--keep-all", is_flag=True, help="Copy every column to the output.")
explain_option = click.option(
    "--explain", type=click.IntRange(1), metavar="N", help="Add each row's N main reasons."
)
