"""A tree as indented text."""

from collections.abc import Iterable
from typing import NamedTuple

from bagwood.views.text import printable

CUT_SHORT = "..."


class Line(NamedTuple):
    """A branch's condition or a leaf's value. A tree is its lines, depth first."""

    depth: int
    text: str
    label: int | None = None  # the position of a leaf's class


def tree_text(lines: Iterable[Line]) -> str:
    return "".join(f"{'|   ' * line.depth}|--- {printable(line.text)}\n" for line in lines)
