"""Find the columns that a user names, and say so clearly when they are not there."""

import difflib
from collections import Counter
from typing import Any

import numpy as np

from bagwood.views.text import some_names

_NAMES_IN_A_HINT = 8


def refuse_repeats(names: list[str], needed: list[str]) -> None:
    """A name may repeat among `names` only if it is not needed."""
    if len(set(names)) == len(names):
        return
    counts = Counter(names)
    for name in needed:
        if counts[name] > 1:
            raise ValueError(f"The table has {counts[name]} columns named {name!r}. Give each its own name.")


def refuse_name(column: Any, argument: str) -> None:
    """For an argument that takes a column's values, and may be given its name by mistake."""
    if isinstance(column, str):
        fix = f"Pass table[{column!r}], and leave that column out of X."
        raise ValueError(f"{argument} must be a column of values, but is the name {column!r}. {fix}")


def missing_columns(wanted: list[str], found: list[str]) -> ValueError:
    """The error for columns that a table lacks, with the names that may have been meant."""
    return ValueError(f"The table has no column {some_names(wanted)}.{_hint(wanted[0], found)}")


def _hint(wanted: str, found: list[str]) -> str:
    """The names that are nearest to the wanted one, or else the table's first few."""
    if not found:
        return ""
    by_folded = {name.casefold(): name for name in found}
    near = [by_folded[name] for name in difflib.get_close_matches(wanted.casefold(), by_folded)]
    if near:
        return f" Did you mean {' or '.join(map(repr, near))}?"
    more = " and more" if len(found) > _NAMES_IN_A_HINT else ""
    return f" It has {', '.join(map(repr, found[:_NAMES_IN_A_HINT]))}{more}."


def find_columns(chosen: Any, names: list[str] | None, n_columns: int, argument: str) -> list[int]:
    """The positions of columns that are given by names, by positions or by a mask."""
    is_list = hasattr(chosen, "__iter__") and not isinstance(chosen, str)
    items: list[Any] = list(chosen) if is_list else [None]  # None is no column, and is refused below.
    is_mask = bool(items) and all(isinstance(item, bool | np.bool_) for item in items)
    if is_mask:
        if len(items) != n_columns:
            raise ValueError(
                f"{argument} is a mask of {len(items)} values, but the table has {n_columns} columns."
            )
        return np.flatnonzero(items).tolist()
    are_positions = all(
        isinstance(item, int | np.integer) and -n_columns <= item < n_columns for item in items
    )
    if are_positions:
        return [int(item) % n_columns for item in items]
    if not all(isinstance(item, str) for item in items):
        raise ValueError(
            f"{argument} must list columns by name, by position from 0 to {n_columns - 1}, or as a mask, but "
            f"is {chosen!r}."
        )
    if names is None:
        raise ValueError(
            f"{argument} gives names, but the table has none. Give positions, or pass a DataFrame."
        )
    position_of = {name: position for position, name in enumerate(names)}
    unknown = [item for item in items if item not in position_of]
    if unknown:
        raise ValueError(f"{argument}: {missing_columns(unknown, names)}")
    return [position_of[item] for item in items]


def names_columns(categorical_features: Any) -> bool:
    """Whether the argument lists columns, and does not leave it to their types."""
    is_from_dtype = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    return categorical_features is not None and not is_from_dtype
