"""How a result shows itself in a terminal and in a notebook."""

import html
from typing import Any

from bagwood.runtime.pickling import reduce_by_public_name
from bagwood.views.tabular import html_table, text_table
from bagwood.views.text import printable


class Shown:
    """The base of results: a heading, a table and notes. Declare them with `repr=False, eq=False`."""

    def to_dict(self) -> dict[str, list[Any]]:
        """Give the printed table.

        Returns
        -------
        dict of str to list
            Columns of equal length, which pandas and Polars both accept.
        """
        raise NotImplementedError

    def _heading(self) -> str:
        raise NotImplementedError

    def _notes(self) -> list[str]:
        return []

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_by_public_name(self)

    def __repr__(self) -> str:
        return "\n".join(
            [printable(self._heading()), text_table(self.to_dict()), *map(printable, self._notes())]
        )

    def _repr_html_(self) -> str:
        heading, *notes = (f"<p>{html.escape(text)}</p>" for text in (self._heading(), *self._notes()))
        return heading + html_table(self.to_dict()) + "".join(notes)


def heading_of(result: Shown) -> str:
    """The sentence above a result's table. As a function, it stays out of the methods that users see."""
    return result._heading()
