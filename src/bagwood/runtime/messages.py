"""Messages that carry the arguments which they name, so that each interface can spell them.

Python says `n_estimators` where the command says `--trees`.
A `Message` is the Python text, and keeps its parts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

NO_VALUE: Any = ...


class Argument(NamedTuple):
    name: str
    value: Any
    in_python: str


class Message(str):
    """Text in Python's spelling. `+` keeps its arguments, but an f-string and `str.join` lose them."""

    parts: tuple[str | Argument, ...]

    def __new__(cls, *parts: str | Argument) -> "Message":
        flat = tuple(one for part in parts for one in (part.parts if isinstance(part, Message) else [part]))
        message = super().__new__(cls, _spell(flat, lambda argument: argument.in_python))
        message.parts = flat
        return message

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def spelt(self, spell: Callable[[Argument], str]) -> str:
        """The text, with each argument as another interface writes it."""
        return _spell(self.parts, spell)


def _spell(parts: tuple[str | Argument, ...], spell: Callable[[Argument], str]) -> str:
    return "".join(part if isinstance(part, str) else spell(part) for part in parts)


def argument(name: str, value: Any = NO_VALUE, *, in_python: str | None = None) -> Message:
    """`name`, or `name=value`. `in_python` is for what Python does without an argument, as 'a regressor'."""
    as_keyword = name if value is NO_VALUE else f"{name}={value!r}"
    return Message(Argument(name, value, in_python or as_keyword))


class _CarriesMessage(Exception):
    def __init__(self, *parts: str | Argument) -> None:
        self.message = Message(*parts)
        super().__init__(str(self.message))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.message.parts


class ArgumentError(_CarriesMessage, ValueError):
    """An error whose cause or remedy is an argument."""


class ArgumentWarning(_CarriesMessage, UserWarning):
    """A warning whose cause or remedy is an argument."""


def message_of(error: Exception | str) -> str:
    """The text of an error or a warning, with any arguments that it carries. `str` would lose them."""
    if isinstance(error, _CarriesMessage):
        return error.message
    if isinstance(error, MemoryError) and error.args and isinstance(error.args[0], Message):
        return error.args[0]
    return str(error)


def prefixed(prefix: str, error: ValueError) -> ValueError:
    """An error that says `prefix` first, and keeps any arguments."""
    if isinstance(error, ArgumentError):
        return ArgumentError(prefix, error.message)
    return ValueError(f"{prefix}{error}")
