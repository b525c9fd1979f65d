"""Columns of equal length as a text table, or as HTML for a notebook."""

import html
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from bagwood.views.text import printable

Columns = Mapping[str, Sequence[Any]]

ROWS_SHOWN = 20
_WIDEST_CELL = 48


def format_number(number: float) -> str:
    """Four significant digits, with no exponent for everyday sizes."""
    if math.isnan(number):
        return "-"
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e12 else f"{number:.4g}"


def format_seconds(seconds: float) -> str:
    if seconds < 0.001:
        return "<1 ms"
    return f"{1000 * seconds:.0f} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def format_cell(value: Any) -> str:
    if isinstance(value, float):
        return format_number(value)
    text = printable(", ".join(map(str, value)) if isinstance(value, list | tuple) else value)
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."


def _holds_numbers(column: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) for value in column)


def _note_hidden_rows(columns: Columns, most_rows: int) -> list[str]:
    """A line that counts the rows past `most_rows`, or no line."""
    n_rows = len(next(iter(columns.values()), ()))
    return [f"and {n_rows - most_rows:,} more"] if n_rows > most_rows else []


def _pad_column(name: str, column: Sequence[Any], most_rows: int) -> list[str]:
    """A column's name and cells at one width: numbers to the right, and the rest to the left."""
    cells = [format_cell(value) for value in (name, *column[:most_rows])]
    # In a terminal a Chinese letter takes two places, and a combining mark takes none.
    width = max(map(cell_len, cells))
    paddings = [" " * (width - cell_len(cell)) for cell in cells]
    if _holds_numbers(column):
        return [padding + cell for cell, padding in zip(cells, paddings, strict=True)]
    return [cell + padding for cell, padding in zip(cells, paddings, strict=True)]


def text_table(columns: Columns, most_rows: int = ROWS_SHOWN) -> str:
    padded = [_pad_column(name, column, most_rows) for name, column in columns.items()]
    lines = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
    return "\n".join(lines + _note_hidden_rows(columns, most_rows))


def html_table(columns: Columns, most_rows: int = ROWS_SHOWN) -> str:
    sides = ["right" if _holds_numbers(column) else "left" for column in columns.values()]

    def html_row(tag: str, values: Iterable[Any]) -> str:
        cells = (
            f'<{tag} style="text-align:{side}">{html.escape(format_cell(value))}</{tag}>'
            for side, value in zip(sides, values, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    rows = zip(*(column[:most_rows] for column in columns.values()), strict=True)
    body = "".join(html_row("td", row) for row in rows)
    note = "".join(f"<p>{line}</p>" for line in _note_hidden_rows(columns, most_rows))
    return f"<table><thead>{html_row('th', columns)}</thead><tbody>{body}</tbody></table>{note}"
