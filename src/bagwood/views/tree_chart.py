"""A tree as a chart. It grows from left to right, so that each leaf has a row and no labels overlap."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from bagwood.views.canvas import MUTED, prepare_axes
from bagwood.views.text import printable
from bagwood.views.tree_text import CUT_SHORT, Line

_MOST_ROWS, _MOST_COLUMNS, _MOST_BRANCHES, _MOST_LETTERS = 100, 12, 20, 48
_FONT_POINTS = 9.0
# In ems.
_ROW_HEIGHT, _COLUMN_GAP = 2.3, 3.0
_PALE = "#eef1f4"
_CLASS_COLOURS = ["#bcd9ea", "#f6c6b8", "#c9e4c5", "#f5e3a3", "#dccdea", "#b8e4e0", "#f3cde0", "#dfd2bf"]


@dataclasses.dataclass
class _Box:
    line: Line
    children: list["_Box"] = dataclasses.field(default_factory=list)
    row: float = 0.0


def draw_tree(lines: Iterable[Line], ax: Any) -> Any:
    """Draw a tree on the caller's axes, with type that fits them, or on a new figure that fits the tree."""
    root = _nest(lines)
    columns = _fold(root)
    n_rows = _assign_rows(root, 0)
    is_own_figure, ax = ax is None, prepare_axes(ax)
    ax.set_axis_off()
    labels = [[_draw_label(ax, box) for box in column] for column in columns]
    em = _FONT_POINTS * ax.figure.dpi / 72
    widths = [max(label.get_window_extent().width for label in column) / em for column in labels]
    lefts = np.cumsum([0, *(width + _COLUMN_GAP for width in widths)])
    width, height = lefts[-1] - _COLUMN_GAP + 2, n_rows * _ROW_HEIGHT
    ax.set(xlim=(-1, width - 1), ylim=(n_rows - 0.5, -0.5))
    if is_own_figure:
        ax.figure.set_layout_engine("none")
        ax.figure.set_size_inches(width * _FONT_POINTS / 72 / 0.96, height * _FONT_POINTS / 72 / 0.96)
        ax.set_position((0.02, 0.02, 0.96, 0.96))
    # Small type is rounded to whole pixels, which can widen it.
    room = 0.85 * min(ax.bbox.width / (width * em), ax.bbox.height / (height * em))
    scale = 1.0 if is_own_figure else min(room, 1.0)
    for left, next_left, column, column_labels in zip(lefts, lefts[1:], columns, labels, strict=False):
        for box, label in zip(column, column_labels, strict=True):
            label.set(x=left, fontsize=_FONT_POINTS * scale)
            _draw_branches(ax, box, left, next_left)
    return ax


def _nest(lines: Iterable[Line]) -> _Box:
    path = [_Box(Line(-1, "all rows"))]
    for line in lines:
        del path[line.depth + 1 :]
        path[-1].children.append(box := _Box(line))
        path.append(box)
    return path[0]


def _fold(root: _Box) -> list[list[_Box]]:
    """The boxes by column. What does not fit is cut short, the deepest first."""
    columns, n_rows = [[root]], 1
    while any(box.children for box in columns[-1]):
        for box in columns[-1]:
            if (n_hidden := len(box.children) - _MOST_BRANCHES + 1) > 1:
                box.children[-n_hidden:] = [_Box(Line(len(columns), f"{n_hidden} more branches"))]
            n_added = max(len(box.children) - 1, 0)
            if n_added and (n_rows + n_added > _MOST_ROWS or len(columns) >= _MOST_COLUMNS):
                box.children = [_Box(Line(len(columns), CUT_SHORT))]
            else:
                n_rows += n_added
        columns.append([child for box in columns[-1] for child in box.children])
    return columns


def _assign_rows(box: _Box, first: int) -> int:
    """Give leaves the rows from `first` on, and centre each other box on its children. Gives the next row."""
    box.row = first
    for child in box.children:
        first = _assign_rows(child, first)
        box.row = (box.children[0].row + child.row) / 2
    return first + (not box.children)


def _draw_label(ax: Any, box: _Box) -> Any:
    text, half = printable(box.line.text), _MOST_LETTERS // 2
    # A condition's name is at its start and its value at its end.
    text = text if len(text) <= _MOST_LETTERS else f"{text[: half - 1]}…{text[-half:]}"
    fill = "white" if box.children else _PALE
    if box.line.label is not None:
        fill = _CLASS_COLOURS[box.line.label % len(_CLASS_COLOURS)]
    frame = {"boxstyle": "round,pad=0.35", "facecolor": fill, "edgecolor": MUTED, "linewidth": 0.6}
    return ax.text(
        0, box.row, text, va="center", color="black", fontsize=_FONT_POINTS, bbox=frame, parse_math=False
    )


def _draw_branches(ax: Any, box: _Box, left: float, next_left: float) -> None:
    fork = next_left - _COLUMN_GAP / 2
    for child in box.children:
        ax.plot(
            [left, fork, fork, next_left],
            [box.row, box.row, child.row, child.row],
            color=MUTED,
            linewidth=0.8,
        )
