"""Find the columns that a user names, and say so clearly when they are not there."""

import difflib
from collections import Counter
from typing import Any

import numpy as np

from bagwood.views.text import some_names


def refuse_repeats(names: list[str], needed: list[str]) -> None:
    if len(set(names)) < len(names):
        counts = Counter(names)
        for name in needed:
            if counts[name] > 1:
                raise ValueError(
                    f"The table has {counts[name]} columns named {name!r}. Give each its own name."
                )


def refuse_name(column: Any, argument: str) -> None:
    """For an argument that takes a column's values, and may be given its name by mistake."""
    if isinstance(column, str):
        fix = f"Pass table[{column!r}], and leave that column out of X."
        raise ValueError(f"{argument} must be a column of values, but is the name {column!r}. {fix}")


def missing_columns(wanted: list[str], found: list[str]) -> ValueError:
    """The error for columns that a table lacks, with the names that may have been meant."""
    by_folded = {name.casefold(): name for name in found}
    near = [by_folded[name] for name in difflib.get_close_matches(wanted[0].casefold(), by_folded)]
    hint = (
        f" Did you mean {' or '.join(map(repr, near))}?"
        if near
        else f" It has {', '.join(map(repr, found[:8]))}{' and more' * (len(found) > 8)}."
    )
    return ValueError(f"The table has no column {some_names(wanted)}.{hint if found else ''}")


def find_columns(chosen: Any, names: list[str] | None, n_columns: int, argument: str) -> list[int]:
    """The positions of columns that are given by names, by positions or by a mask."""
    is_list = hasattr(chosen, "__iter__") and not isinstance(chosen, str)
    items: list[Any] = list(chosen) if is_list else [None]
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"{argument} is a mask of {len(items)} values, but the table has {n_columns} columns."
            )
        return np.flatnonzero(items).tolist()
    if all(isinstance(item, int | np.integer) and -n_columns <= item < n_columns for item in items):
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
    if unknown := [item for item in items if item not in position_of]:
        raise ValueError(f"{argument}: {missing_columns(unknown, names)}")
    return [position_of[item] for item in items]


def names_columns(categorical_features: Any) -> bool:
    return not (isinstance(categorical_features, str | None) and categorical_features in (None, "from_dtype"))
