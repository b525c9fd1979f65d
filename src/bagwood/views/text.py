"""Put a user's text and names into a sentence, safely."""

from collections.abc import Sequence
from typing import Any

_NAMES_SHOWN = 5


def printable(text: object) -> str:
    """Text with its line breaks and terminal codes spelt out, so that they do nothing."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def some_names(names: Sequence[Any]) -> str:
    """The first few, quoted, and how many more there are."""
    shown = ", ".join(map(repr, names[:_NAMES_SHOWN]))
    n_more = len(names) - _NAMES_SHOWN
    return f"{shown} and {n_more} more" if n_more > 0 else shown


def with_article(class_name: str) -> str:
    """As in "a Pipeline" or "an AdaBoostRegressor"."""
    return f"an {class_name}" if class_name[0].lower() in "aeiou" else f"a {class_name}"
