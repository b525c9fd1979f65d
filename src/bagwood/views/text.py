"""Make a user's text safe to print."""

from collections.abc import Sequence
from typing import Any

_NAMES_SHOWN = 5


def printable(text: object) -> str:
    """Text with its line breaks and terminal codes spelt out, so that they do nothing."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def some_names(names: Sequence[Any]) -> str:
    """The first few, quoted, and how many more there are."""
    n_more = len(names) - _NAMES_SHOWN
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + (f" and {n_more} more" if n_more > 0 else "")
