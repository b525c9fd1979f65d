"""Read a file's column of events, which says of each time whether it is that of the event or of censoring."""

import re
from collections.abc import Sequence

import polars as pl

from bagwood.runtime.arrays import Array
from bagwood.runtime.messages import ArgumentError, argument
from bagwood.tables.files.infer.classes import NO, YES
from bagwood.tables.files.infer.target import refuse_cells
from bagwood.tables.files.options import listed, quoted
from bagwood.tables.files.parse.cells import is_missing
from bagwood.tables.files.parse.levels import folded

_EVENTS = YES | {"dead", "death", "died", "deceased", "event", "failed", "failure", "churned", "死亡"}
_CENSORED = NO | {"alive", "living", "censored", "active", "存活"}
# Under such a name, a yes would usually mean that the event did not happen.
_OPPOSITE_NAME = re.compile(r"censor|alive|surviv|active", re.IGNORECASE)


def read_events(
    cells: pl.Series, positive: str | None, na: Sequence[str], rows: Array, censored: str | None = None
) -> tuple[pl.Series, str]:
    """By row, whether the event happened; and a value that says so, which is `positive` if that is given.

    `censored` is the other value in the training file, if `positive` is that file's too.
    """
    keys = folded(cells.cast(pl.String))
    refuse_cells(is_missing(keys, na).fill_null(True), rows, "gives the events, but is missing")
    words = set(keys.unique())
    if positive is not None:
        event_word = folded(pl.Series([positive]))[0]
        event_words = _words_like(event_word, words)
    elif words <= _EVENTS | _CENSORED and not (words <= YES | NO and _OPPOSITE_NAME.search(cells.name)):
        event_words = words & _EVENTS
    else:
        event_words = None
    if event_words is not None and censored is not None:
        # Under another coding, as 1 and 2 for 0 and 1, the same value may mean the opposite.
        others = words - event_words | {folded(pl.Series([censored]))[0]}
        if len(others) > 1 and not (others <= _CENSORED or others <= _EVENTS):
            raise _unclear_error(cells, words, None)
    if event_words is None:
        raise _unclear_error(cells, words, positive)
    events = keys.is_in(list(event_words))
    example = cells.filter(events).cast(pl.String).head(1).to_list()
    return events, positive or (example[0] if example else "1")


def _words_like(event_word: str, words: set[str]) -> set[str] | None:
    """Those of the words that mean the same. None unless all the others mean one other thing."""
    if words | {event_word} <= _EVENTS | _CENSORED:
        return words & (_EVENTS if event_word in _EVENTS else _CENSORED)
    return {event_word} if len(words - {event_word}) <= 1 else None


def _unclear_error(cells: pl.Series, words: set[str], positive: str | None) -> ValueError:
    column = f"Column {quoted(cells.name)} gives the events"
    if len(words) > 2:
        return ValueError(
            f"{column}, so it must hold two values: one for the event, and one for a censored time. But it "
            f"holds {len(words):,}: {listed(sorted(words))}."
        )
    lacking = "" if positive is None else f", not {quoted(positive)}"
    return ArgumentError(
        f"{column}, and holds {listed(sorted(words))}{lacking}. Name the value that means the event with ",
        argument("positive"),
        ".",
    )
