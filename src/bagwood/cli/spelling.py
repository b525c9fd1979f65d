"""Spell the arguments in the library's messages as the command's options."""

import dataclasses
import shlex

from bagwood.runtime.messages import NO_VALUE, Argument, Message
from bagwood.tables.files.options import FileOptions

# An argument that is not listed here is a model's, and is given with --set.
OPTIONS = {
    "block_length": "--block-length",
    "categorical": "--categorical",
    "categorical_features": "--categorical",
    "columns": "--column",
    "cost": "--cost",
    "cv": "--folds",
    "decreasing": "--decreasing",
    "drop": "leave it out with --drop",  # where Python says "drop it"
    "dropped_columns": "--drop",
    "each_weight": "value in the column of --weights",
    "event": "--event",
    "groups": "--groups",
    "increasing": "--increasing",
    "keep": "--keep",
    "n_estimators": "--trees",
    "numeric": "--numeric",
    "of_class": "--of-class",
    "output": "--output",
    "positive": "--positive",
    "precision": "--precision",
    "recall": "--recall",
    "sample_weight": "--weights",
    "sort": "--sort",
    "statistic": "--statistic",
    "target": "--target",
    "task": "--task",
    "weights": "--weights",
    "y": "The target",  # It always opens its sentence.
    **{field.name: "--" + field.name.replace("_", "-") for field in dataclasses.fields(FileOptions)},
}


def for_the_command(text: str) -> str:
    """Only a message's arguments change, so the user's own text in it never does."""
    return text.spelt(_as_option) if isinstance(text, Message) else text


def _as_option(argument: Argument) -> str:
    name, value, _ = argument
    if name not in OPTIONS:
        return "--set " + shlex.quote(name if value is NO_VALUE else f"{name}={value}")
    option = OPTIONS[name]
    if value is NO_VALUE or value is True:
        return option
    if value is False:
        return "--no-" + option.removeprefix("--")
    values = value if isinstance(value, list) else [value]
    return " ".join(f"{option} {_as_shell_word(str(one))}" for one in values)


def _as_shell_word(text: str) -> str:
    # A shell needs no quotes around these, but bare they would read as the sentence's punctuation.
    return f"'{text}'" if text in (".", ",") else shlex.quote(text)
