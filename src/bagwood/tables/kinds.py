"""Tell a column's kind by its values, where its type says only that they are text or objects."""

import warnings
from typing import TYPE_CHECKING, Any

from bagwood.runtime.messages import ArgumentWarning, argument
from bagwood.tables.adapters.source import Distinct
from bagwood.tables.plain_text import is_blank, plain_kind, read_plain
from bagwood.tables.rereading import is_rereading
from bagwood.tables.values import HELD, Kind, kind_of, zone_name
from bagwood.views.text import some_names

if TYPE_CHECKING:
    from bagwood.tables.schema import Schema


def kind_from_values(values: list[Any], title: str, reads_text: bool) -> Kind:
    """The kind of a column with these distinct values. `title` names the column in a warning."""
    example_by_type = dict(zip(map(type, values), values, strict=True))
    example_by_kind = {kind_of(value): value for value in example_by_type.values()}
    if reads_text and "category" in example_by_kind:
        spelt_kind = plain_kind(values)
        if spelt_kind:
            return spelt_kind
    if not example_by_kind:
        # Every cell is missing. A category without levels takes any value later.
        return "category"
    if len(example_by_kind) == 1:
        return next(iter(example_by_kind))
    if not is_rereading():
        first, second, *_ = example_by_kind.values()
        warning = ArgumentWarning(
            f"{title} mixes values such as {first!r} and {second!r}, so each value is taken as a category. "
            "If it is meant to hold numbers or dates, convert it. If not, name it in ",
            argument("categorical_features"),
            ".",
        )
        warnings.warn(warning, stacklevel=2)
    return "category"


def zone_of_values(dates: list[Any]) -> str | None:
    """The first of their time zones by name, if every date has one."""
    names = set()
    for cell in dates:
        if is_blank(cell):
            continue
        name = zone_name(getattr(read_plain(cell), "tzinfo", None))
        if not name:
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
        of_kind = [column for column in columns if schema.kinds[column] == kind]
        if of_kind:
            labels = [schema.names[column] for column in of_kind] if schema.names else of_kind
            noun = "column" if len(labels) == 1 else "columns"
            parts.append(f"as {HELD[kind]} in {noun} {some_names(labels)}")
    warning = ArgumentWarning(
        f"Text is read {', and '.join(parts)}, since every filled cell spells one. To keep a column as "
        "categories, name it in ",
        argument("categorical_features"),
        " or give it a categorical type. To do without this warning, convert it.",
    )
    warnings.warn(warning, stacklevel=2)
