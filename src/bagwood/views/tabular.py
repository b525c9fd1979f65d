"""Columns of equal length as a text table, or as HTML for a notebook."""

import html
import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from bagwood.views.text import printable

Columns = Mapping[str, Sequence[Any]]

ROWS_SHOWN = 20
_WIDEST_CELL = 48


def format_number(number: float) -> str:
    """Four significant digits, with no exponent for everyday sizes."""
    if math.isnan(number):
        return "-"
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e12 else f"{number:.4g}"


def format_error(error: float, has_classes: bool) -> str:
    """A percentage for classes, and else a rounded number."""
    return f"{error:z.2%}" if has_classes else format_number(error)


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


def _width(text: str) -> int:
    """Terminals give Chinese and Japanese letters two cells."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _count_hidden(columns: Columns, most_rows: int) -> list[str]:
    hidden = len(next(iter(columns.values()), ())) - most_rows
    return [f"and {hidden:,} more"] if hidden > 0 else []


def text_table(columns: Columns, most_rows: int = ROWS_SHOWN) -> str:
    padded = []
    for name, column in columns.items():
        cells = [format_cell(value) for value in (name, *column[:most_rows])]
        spaces = [" " * (max(map(_width, cells)) - _width(cell)) for cell in cells]
        parts = (spaces, cells) if _holds_numbers(column) else (cells, spaces)
        padded.append(list(map("".join, zip(*parts, strict=True))))
    lines = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
    return "\n".join(lines + _count_hidden(columns, most_rows))


def html_table(columns: Columns, most_rows: int = ROWS_SHOWN) -> str:
    sides = ["right" if _holds_numbers(column) else "left" for column in columns.values()]

    def row(tag: str, values: Any) -> str:
        cells = (
            f'<{tag} style="text-align:{side}">{html.escape(format_cell(value))}</{tag}>'
            for side, value in zip(sides, values, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(
        row("td", values) for values in zip(*(column[:most_rows] for column in columns.values()), strict=True)
    )
    hidden = "".join(f"<p>{line}</p>" for line in _count_hidden(columns, most_rows))
    return f"<table><thead>{row('th', columns)}</thead><tbody>{body}</tbody></table>{hidden}"
