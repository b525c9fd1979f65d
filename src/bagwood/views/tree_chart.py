"""A tree as a chart. It grows from left to right, so that each leaf has a row and no labels overlap."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from bagwood.views.canvas import MUTED, prepare_axes
from bagwood.views.text import printable
from bagwood.views.tree_text import CUT_SHORT, Line

_MAX_ROWS = 100
_MAX_COLUMNS = 12
_MAX_BRANCHES = 20
_MAX_LETTERS = 48
_FONT_POINTS = 9.0
_POINTS_PER_INCH = 72
# In ems, which are also the units of the horizontal axis.
_ROW_HEIGHT = 2.3
_COLUMN_SPACING = 3.0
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
    columns = _cut_to_fit(root)
    n_rows = _assign_rows(root, 0)
    is_own_figure = ax is None
    ax = prepare_axes(ax)
    ax.set_axis_off()

    # The labels are drawn first, to measure them, and then moved into their columns.
    labels = [[_draw_label(ax, box) for box in column] for column in columns]
    pixels_per_em = _FONT_POINTS * ax.figure.dpi / _POINTS_PER_INCH
    widths = [max(label.get_window_extent().width for label in column) / pixels_per_em for column in labels]
    lefts = np.cumsum([0, *(width + _COLUMN_SPACING for width in widths)])
    width = lefts[-1] - _COLUMN_SPACING + 2  # with a margin of one em on each side
    height = n_rows * _ROW_HEIGHT
    ax.set(xlim=(-1, width - 1), ylim=(n_rows - 0.5, -0.5))

    if is_own_figure:
        _resize_figure(ax, width, height)
        font_scale = 1.0
    else:
        room = min(ax.bbox.width / (width * pixels_per_em), ax.bbox.height / (height * pixels_per_em))
        font_scale = min(0.85 * room, 1.0)  # Small type is rounded to whole pixels, which can widen it.
    for left, next_left, column, column_labels in zip(lefts[:-1], lefts[1:], columns, labels, strict=True):
        for box, label in zip(column, column_labels, strict=True):
            label.set(x=left, fontsize=_FONT_POINTS * font_scale)
            _draw_branches(ax, box, left, next_left)
    return ax


def _resize_figure(ax: Any, width: float, height: float) -> None:
    """Make the axes this many ems wide and high, with a margin of 2% of the figure around them."""
    ax.figure.set_layout_engine("none")
    ax.figure.set_size_inches([ems * _FONT_POINTS / _POINTS_PER_INCH / 0.96 for ems in (width, height)])
    ax.set_position((0.02, 0.02, 0.96, 0.96))


def _nest(lines: Iterable[Line]) -> _Box:
    """The root of a tree of boxes, from lines in depth-first order."""
    path = [_Box(Line(-1, "all rows"))]
    for line in lines:
        box = _Box(line)
        del path[line.depth + 1 :]
        path[-1].children.append(box)
        path.append(box)
    return path[0]


def _cut_to_fit(root: _Box) -> list[list[_Box]]:
    """The boxes by column. What does not fit is cut short, the deepest first."""
    columns = [[root]]
    n_rows = 1
    while any(box.children for box in columns[-1]):
        depth = len(columns)
        for box in columns[-1]:
            if len(box.children) > _MAX_BRANCHES:
                n_hidden = len(box.children) - (_MAX_BRANCHES - 1)
                box.children[-n_hidden:] = [_Box(Line(depth, f"{n_hidden} more branches"))]
            n_added = max(len(box.children) - 1, 0)
            fits = n_rows + n_added <= _MAX_ROWS and depth < _MAX_COLUMNS
            if n_added and not fits:
                box.children = [_Box(Line(depth, CUT_SHORT))]
            else:
                n_rows += n_added
        columns.append([child for box in columns[-1] for child in box.children])
    return columns


def _assign_rows(box: _Box, next_row: int) -> int:
    """Give leaves the rows from `next_row` on, and centre the rest on their children. Gives the next row."""
    if not box.children:
        box.row = next_row
        return next_row + 1
    for child in box.children:
        next_row = _assign_rows(child, next_row)
    box.row = (box.children[0].row + box.children[-1].row) / 2
    return next_row


def _draw_label(ax: Any, box: _Box) -> Any:
    text = printable(box.line.text)
    if len(text) > _MAX_LETTERS:
        # The middle goes, since a condition's name is at its start and its value at its end.
        half = _MAX_LETTERS // 2
        text = f"{text[: half - 1]}…{text[-half:]}"
    fill = "white" if box.children else _PALE
    if box.line.label is not None:
        fill = _CLASS_COLOURS[box.line.label % len(_CLASS_COLOURS)]
    frame = {"boxstyle": "round,pad=0.35", "facecolor": fill, "edgecolor": MUTED, "linewidth": 0.6}
    return ax.text(
        0, box.row, text, va="center", color="black", fontsize=_FONT_POINTS, bbox=frame, parse_math=False
    )


def _draw_branches(ax: Any, box: _Box, left: float, next_left: float) -> None:
    fork = next_left - _COLUMN_SPACING / 2
    for child in box.children:
        ax.plot(
            [left, fork, fork, next_left],
            [box.row, box.row, child.row, child.row],
            color=MUTED,
            linewidth=0.8,
        )
