"""Tell a column's kind by its values, where its type says only that they are text or objects."""

import warnings
from typing import TYPE_CHECKING, Any

from bagwood.tables.adapters.source import Distinct
from bagwood.tables.plain_text import is_blank, plain_kind, read_plain
from bagwood.tables.rereading import is_rereading
from bagwood.tables.values import HELD, Kind, kind_of, zone_name

if TYPE_CHECKING:
    from bagwood.tables.schema import Schema

_COLUMNS_NAMED = 8


def kind_from_values(values: list[Any], title: str, reads_text: bool) -> Kind:
    examples = dict(zip(map(type, values), values, strict=True)).values()
    example_of = {kind_of(value): value for value in examples}
    if reads_text and "category" in example_of and (kind := plain_kind(values)):
        return kind
    if len(example_of) <= 1:
        # Nothing but gaps says nothing of the kind, and a category without levels takes any value later.
        return next(iter(example_of), "category")
    if not is_rereading():
        first, second, *_ = example_of.values()
        warnings.warn(
            f"{title} mixes values such as {first!r} and {second!r}, so each value is taken as a category. "
            "If it is meant to hold numbers or dates, convert it. If not, name it in categorical_features.",
            stacklevel=2,
        )
    return "category"


def zone_of_values(dates: list[Any]) -> str | None:
    """The first of their time zones by name, if every date has one."""
    names = set()
    for cell in dates:
        if not is_blank(cell):
            if not (name := zone_name(getattr(read_plain(cell), "tzinfo", None))):
                return None
            names.add(name)
    return min(names, default=None)


def was_text(schema: "Schema", column: int, cells: Distinct) -> bool:
    """Whether a column's numbers or dates were read from text."""
    return schema.kinds[column] != "category" and any(isinstance(cell, str) for cell in cells.values)


def warn_of_text(schema: "Schema", columns: list[int]) -> None:
    """One warning for all the columns that were read from text."""
    if not columns or is_rereading():
        return
    parts = []
    for kind in "number", "date":
        labels = [_label(schema, column) for column in columns if schema.kinds[column] == kind]
        if labels:
            n_more = len(labels) - _COLUMNS_NAMED
            listed = ", ".join(labels[:_COLUMNS_NAMED]) + (f" and {n_more:,} more" if n_more > 0 else "")
            parts.append(f"as {HELD[kind]} in column{'s' * (len(labels) > 1)} {listed}")
    warnings.warn(
        f"Text is read {', and '.join(parts)}, since every filled cell spells one. To keep a column as "
        "categories, name it in categorical_features or give it a categorical type. To do without this "
        "warning, convert it.",
        stacklevel=2,
    )


def _label(schema: "Schema", column: int) -> str:
    return repr(schema.names[column]) if schema.names else str(column)
