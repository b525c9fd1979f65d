"""A table is often read again: by a model's members, in folds, or for a few of its columns.

Some rows of a column of codes may all look like numbers, so the first reading must bind the later ones.
It also gave the warnings. Those readers may lie deep in another library's pipeline, where no argument
reaches them, so they learn of the first reading from the context.
"""

import contextvars
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bagwood.runtime.arrays import Array

if TYPE_CHECKING:
    from bagwood.tables.schema import Schema

_CURRENT: contextvars.ContextVar["Rereading | None"] = contextvars.ContextVar("rereading", default=None)


class Rereading:
    """A context in which tables are read with no warning, and `schema`'s categories stay categories.

    `columns` are the schema's columns that such a table holds, if not all. It does not reach other threads.
    """

    def __init__(self, schema: "Schema | None" = None, columns: Sequence[int] | Array | None = None) -> None:
        self._schema = schema
        self._columns = columns

    def __enter__(self) -> None:
        self._token = _CURRENT.set(self)

    def __exit__(self, *_: object) -> None:
        _CURRENT.reset(self._token)

    def categories(self, names: list[str] | None, n_columns: int) -> set[int]:
        """The positions of the schema's categorical columns in a table with these names and columns."""
        schema = self._schema
        if schema is None:
            return set()
        if names and schema.names:
            categorical = {schema.names[column] for column in schema.levels}
            return {position for position, name in enumerate(names) if name in categorical}
        columns = range(len(schema.kinds)) if self._columns is None else self._columns
        if len(columns) != n_columns:
            return set()
        return {position for position, column in enumerate(columns) if column in schema.levels}


def is_rereading() -> bool:
    return _CURRENT.get() is not None


def settled_categories(names: list[str] | None, n_columns: int) -> set[int]:
    """The positions of a table's columns that its first reading took as categories."""
    rereading = _CURRENT.get()
    return set() if rereading is None else rereading.categories(names, n_columns)
